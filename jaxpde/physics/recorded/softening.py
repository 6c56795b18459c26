"""A recorded program with each comparison blurred, so that its result is continuous in its inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr
from jaxtyping import Array

from jaxpde.physics.recorded.programs import interpret

_SIGNS = {"gt": 1, "ge": 1, "lt": -1, "le": -1}
# On the share of the time that each operand holds.
_LOGIC: dict[str, Callable[..., Array]] = {
    "and": jnp.minimum,
    "or": jnp.maximum,
    "not": lambda share: 1 - share,
}


def softened(program: ClosedJaxpr, inputs: Sequence[Any], neighbours: Sequence[Sequence[Any]]) -> list[Array]:
    """A comparison turns from false to true over the change that it sees in going to the `neighbours`."""
    widths = [_gaps(program, own) for own in (inputs, *neighbours)]
    remaining = iter(sum(jnp.abs(gap - own) for gap in others) for own, *others in zip(*widths, strict=True))

    def bind(equation: Any, values: list[Any]) -> Any:
        name = equation.primitive.name
        is_soft = [
            own.aval.dtype == np.bool_ != jnp.result_type(value)
            for own, value in zip(equation.invars, values, strict=True)
        ]
        if _compares(equation):
            gap, width = _SIGNS[name] * (values[0] - values[1]), next(remaining)
            ramp = jnp.clip(0.5 + gap / jnp.where(width > 0, width, 1), 0, 1)
            return jnp.where(width > 0, ramp**2 * (3 - 2 * ramp), equation.primitive.bind(*values))
        if any(is_soft) and name in _LOGIC:
            return _LOGIC[name](*(1.0 * own for own in values))
        if (
            any(is_soft)
            and name == "convert_element_type"
            and equation.params["new_dtype"] == values[0].dtype
        ):
            return values[0]
        hard = [own > 0.5 if soft else own for own, soft in zip(values, is_soft, strict=True)]
        found = equation.primitive.bind(*hard, **equation.params)
        if name == "select_n" and is_soft[0] and found.dtype == values[0].dtype:
            mixed = values[1] + values[0] * (values[2] - values[1])
            return jnp.where(jnp.isfinite(mixed) & (values[0] > 0) & (values[0] < 1), mixed, found)
        return found

    return interpret(program, inputs, bind)


def _gaps(program: ClosedJaxpr, inputs: Sequence[Any]) -> list[Array]:
    found = []

    def bind(equation: Any, values: list[Any]) -> Any:
        if _compares(equation):
            found.append(values[0] - values[1])
        return equation.primitive.bind(*values, **equation.params)

    interpret(program, inputs, bind)
    return found


def _compares(equation: Any) -> bool:
    return equation.primitive.name in _SIGNS and jnp.issubdtype(equation.invars[0].aval.dtype, jnp.floating)
