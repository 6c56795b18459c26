"""Which inputs each row of a recording reads, and in which of them it is linear with a uniform factor."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxpde.physics.recorded.programs import interpret
from jaxpde.physics.recorded.recording import Axis, Input, Recording

_SUMS = {"add", "add_any", "sub", "neg", "reduce_sum", "complex", "real", "imag", "conj"}
_MOVES = {"reshape", "squeeze", "broadcast_in_dim", "slice", "concatenate", "stack", "unstack", "transpose"}
_PRODUCTS = {"mul", "dot_general"}


class Dependence(NamedTuple):
    """Of the inputs that it `reads`, those that are not `local` only add a multiple of themselves."""

    reads: frozenset[Input] = frozenset()
    local: frozenset[Input] = frozenset()

    @classmethod
    def of_all(cls, parts: Iterable["Dependence"]) -> "Dependence":
        return cls(*(frozenset().union(*own) for own in zip(*parts, strict=True)))


# One for each entry of a vector, or one for the whole of an array.
Rows = tuple[Dependence, ...]


def dependences(recording: Recording, varies: Callable[[str], bool]) -> list[Rows]:
    """For each expression, and last for the result. `varies` tells which coefficients are not uniform."""

    def of_input(key: Input) -> Rows:
        own = frozenset([key] if not isinstance(key, str) or varies(key) else [])
        return (Dependence(own, own if isinstance(key, str | Axis) else frozenset()),)

    program = recording.programs["float64"]
    found = interpret(program, list(map(of_input, recording.inputs)), _bind, lambda _: (Dependence(),))
    return [_spread(rows, result.size) for rows, result in zip(found, program.out_avals, strict=True)]


def _spread(rows: Rows, size: int) -> Rows:
    return rows if len(rows) == size else (Dependence.of_all(rows),) * size


def _bind(equation: Any, operands: list[Rows]) -> Any:
    name, result = equation.primitive.name, equation.outvars[0].aval
    if name in ("concatenate", "stack") and result.ndim == 1:
        return sum(
            (_spread(rows, own.aval.size) for rows, own in zip(operands, equation.invars, strict=True)), ()
        )
    if name == "convert_element_type" and jnp.issubdtype(result.dtype, jnp.inexact):
        return operands[0]
    each = list(map(Dependence.of_all, operands))
    whole = Dependence.of_all([Dependence(), *each])
    is_scaled = (
        sum(bool(own.reads) for own in each) < 2 if name in _PRODUCTS else name == "div" and not each[1].reads
    )
    rows = (whole if is_scaled or name in _SUMS | _MOVES else Dependence(whole.reads, whole.reads),)
    return [rows] * len(equation.outvars) if equation.primitive.multiple_results else rows
