"""Which constants decide where a formula switches from one expression to another."""

from collections.abc import Iterable, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxpde.physics.terms.tracing import Formula

_SWITCHES = {"lt", "le", "gt", "ge", "sign", "floor", "ceil", "round", "rem"}
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"}
# Stands for whatever varies from point to point.
_PLACE = None

Sources = frozenset[str | None]


def moving_jumps(formulas: Iterable[Formula]) -> set[str]:
    """The constants that are compared with a field or a coordinate, which no derivative can see."""
    found: set[Any] = set()
    for formula in formulas:
        sources = [_PLACE] * 3 + [*formula.constants] + [_PLACE] * formula.regional
        _follow(formula.programs["float64"], [frozenset([source]) for source in sources], found)
    return found - {_PLACE}


def _follow(program: Any, inputs: Sequence[Sources], found: set[Any]) -> list[Sources]:
    """What each output depends on."""
    program = getattr(program, "jaxpr", program)
    sources = dict(zip(program.invars, inputs, strict=False))

    def of(variable: Any) -> Sources:
        return frozenset() if isinstance(variable, Literal) else sources.get(variable, frozenset())

    for equation in program.eqns:
        each = [of(variable) for variable in equation.invars]
        union: Sources = frozenset().union(*each)
        outputs = [union] * len(equation.outvars)
        if equation.primitive.name in _SWITCHES and _PLACE in union:
            found |= union
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, ClosedJaxpr | Jaxpr) and equation.primitive.name in _CALLS:
                    outputs = _follow(inner, each, found)
                elif isinstance(inner, ClosedJaxpr | Jaxpr):
                    _follow(inner, [union] * len(each), found)
        sources.update(zip(equation.outvars, outputs, strict=False))
    return [of(variable) for variable in program.outvars]
