"""Where a function passes from one expression to another, found by one walk over its program."""

import math
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr
from jaxtyping import Array

from jaxpde.physics.recorded.programs import interpret, programs_in


class Sources(NamedTuple):
    """The names of what a value depends on."""

    coordinates: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()
    coefficients: frozenset[str] = frozenset()

    @classmethod
    def of_all(cls, parts: Sequence["Sources"]) -> "Sources":
        return cls(*(frozenset().union(*names) for names in zip(*parts, strict=True)))


class Switch(NamedTuple):
    """It flips where its level passes zero or, if it `repeats`, any whole number.

    Unless it `jumps`, only the slope changes there. One that is `hidden` in a loop or a branch has no level.
    """

    sources: Sources
    jumps: bool
    repeats: bool = False
    hidden: bool = False


def _gap(first: Array, second: Array) -> Array:
    return first - second


# For each primitive that is watched: whether it jumps, whether it repeats, and its level.
Rules = dict[str, tuple[bool, bool, Callable[..., Array]]]

_SWITCHES: Rules = {
    **dict.fromkeys(("lt", "le", "gt", "ge"), (True, False, _gap)),
    **dict.fromkeys(("max", "min"), (False, False, _gap)),
    **dict.fromkeys(("floor", "ceil", "convert_element_type"), (True, True, lambda x: x)),
    "sign": (True, False, lambda x: x),
    "abs": (False, False, lambda x: x),
    "round": (True, True, lambda x: x + 0.5),
    "rem": (True, True, lambda x, period: x / period),
    "clamp": (False, False, lambda low, x, high: (x - low) * (high - x)),
    # A value looked up by an index, as in jnp.interp, may jump wherever the index does.
    "gather": (True, True, lambda table, index: index + 0.5),
    "dynamic_slice": (True, True, lambda table, *indices: jnp.stack(indices) + 0.5),
}
# A pole's level is a denominator. A ramp is smooth, but does all its changing where its level is small.
_POLES: Rules = {"div": (True, False, lambda _, below: below), "integer_pow": (True, False, lambda x: x)}
_RAMPS: Rules = dict.fromkeys(
    ("tanh", "logistic", "erf", "erfc", "atan", "exp", "cosh"), (False, False, lambda x: x)
)
_RULES = {"switches": _SWITCHES, "poles": _POLES, "ramps": _RAMPS}
# These are decided by their later operands alone.
_BY_THE_REST = ("gather", "dynamic_slice", "div")


def find_switches(
    program: ClosedJaxpr, sources: Sequence[Sources], kind: str
) -> tuple[tuple[Switch, ...], ClosedJaxpr]:
    """The "switches", "poles" or "ramps", and a program with the same inputs that gives their levels."""
    found: list[tuple[Switch, Array]] = []
    watch = partial(_watch, _RULES[kind], found, _envelopes(program) if kind == "ramps" else ())

    def levels(*inputs: Array) -> Array:
        given = list(zip(inputs, sources, strict=True))
        interpret(program, given, watch, lambda value: (value, Sources()))
        return jnp.array([level for _, level in found], float)

    walked = jax.make_jaxpr(levels)(*program.in_avals)
    return tuple(switch for switch, _ in found), walked


def _envelopes(program: ClosedJaxpr) -> set[int]:
    """The ids of the complex exponentials that may grow or decay, as a wave packet's does. A wave is no ramp.

    In place of each value it follows a number that is real, imaginary or NaN if it may be both.
    """
    found = set()

    def bind(equation: Any, values: list[complex]) -> Any:
        name, result = equation.primitive.name, complex(np.nan)
        if not any(np.iscomplexobj(own.aval) for own in equation.outvars):
            result = 1
        elif name in ("mul", "div", "neg", "convert_element_type"):
            result = math.prod(values)
        elif name in ("add", "sub") and values[0] ** 2 == values[1] ** 2:
            result = values[0]
        elif name == "exp" and values[0].real != 0:
            found.add(id(equation))
        return [result] * len(equation.outvars) if equation.primitive.multiple_results else result

    def lift(value: Any) -> complex:
        if not np.iscomplexobj(value) or not np.asarray(value).imag.any():
            return 1
        return np.nan if np.asarray(value).real.any() else 1j

    interpret(program, [1] * len(program.in_avals), bind, lift)
    return found


def _watch(
    rules: Rules, found: list[Any], envelopes: Container[int], equation: Any, given: list[tuple[Any, Sources]]
) -> Any:
    """Run one equation, with the sources of each value beside it."""
    values, sources = [value for value, _ in given], Sources.of_all([own for _, own in given])
    inner = (own for each in programs_in(tuple(equation.params.values())) for own in each.eqns)
    if _is_watched(equation, rules) or id(equation) in envelopes:
        name = equation.primitive.name
        deciding, (jumps, repeats, level) = (
            Sources.of_all([own for _, own in given[name in _BY_THE_REST :]]),
            rules[name],
        )
        if any(deciding):
            found += [(Switch(deciding, jumps, repeats), own) for own in jnp.ravel(level(*values)).real]
    elif any(sources) and any(_is_watched(own, rules) for own in inner):
        found.append((Switch(sources, True, hidden=True), jnp.nan))
    results = equation.primitive.bind(*values, **equation.params)
    return [(own, sources) for own in results] if equation.primitive.multiple_results else (results, sources)


def _is_watched(equation: Any, rules: Rules) -> bool:
    """Arithmetic on whole numbers only follows the switch that made them."""
    if (name := equation.primitive.name) not in rules:
        return False
    if name in ("gather", "dynamic_slice"):
        return len(equation.invars) > 1
    if name == "convert_element_type" and not jnp.issubdtype(equation.params["new_dtype"], jnp.integer):
        return False
    return jnp.issubdtype(equation.invars[0].aval.dtype, jnp.floating) and equation.params.get("y", -1) < 0
