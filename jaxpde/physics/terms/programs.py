"""Small operations on JAX's recorded programs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

PRECISIONS = ("float64", "float32")
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat"}


def detached(program: ClosedJaxpr) -> ClosedJaxpr:
    """With copies of its NumPy arrays. While a program holds one, every trace takes it in that precision."""
    copies = [np.array(own) if isinstance(own, np.ndarray) else own for own in program.consts]
    return ClosedJaxpr(program.jaxpr, copies)


def only(program: ClosedJaxpr, number: int) -> tuple[ClosedJaxpr, list[bool]]:
    """The part of a program that computes one output, and which of the inputs it needs."""
    output = program.jaxpr.outvars[number]
    live, kept = {id(output)}, []
    for equation in reversed(program.jaxpr.eqns):
        if live & set(map(id, equation.outvars)):
            live |= set(map(id, equation.invars))
            kept.append(equation)
    part = program.jaxpr.replace(eqns=kept[::-1], outvars=[output])
    return ClosedJaxpr(part, program.consts), [id(variable) in live for variable in part.invars]


def programs_in(node: Any) -> Iterator[Any]:
    """A program, or those in an equation's parameters, and all that they call."""
    if isinstance(node, ClosedJaxpr | Jaxpr):  # later versions of JAX have one class for both
        yield node
        for equation in node.eqns:
            yield from programs_in(tuple(equation.params.values()))
    elif isinstance(node, tuple):
        for item in node:
            yield from programs_in(item)


def embedded_arrays(node: Any) -> Iterator[Any]:
    """The arrays that a program closes over, which its text leaves out."""
    if isinstance(node, ClosedJaxpr | Jaxpr):
        yield from getattr(node, "consts", ())
        for equation in node.eqns:
            yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
            yield from embedded_arrays(tuple(equation.params.values()))
    elif isinstance(node, tuple):
        for item in node:
            yield from embedded_arrays(item)


def interpret(
    closed: Any,
    inputs: Sequence[Any],
    bind: Callable[[Any, list[Any]], Any],
    lift: Callable[[Any], Any] = lambda own: own,
) -> list[Any]:
    """Run a program and those that it calls by `bind(equation, values)`. Constants pass through `lift`."""
    program = getattr(closed, "jaxpr", closed)
    known = dict(zip(program.constvars, map(lift, getattr(closed, "consts", ())), strict=True))
    known |= zip(program.invars, inputs, strict=True)

    def read(variable: Any) -> Any:
        return lift(variable.val) if isinstance(variable, Literal) else known[variable]

    for equation in program.eqns:
        values = list(map(read, equation.invars))
        if equation.primitive.name in _CALLS:
            results = interpret(next(programs_in(tuple(equation.params.values()))), values, bind, lift)
        else:
            results = (
                bind(equation, values) if equation.primitive.multiple_results else [bind(equation, values)]
            )
        known |= zip(equation.outvars, results, strict=True)
    return list(map(read, program.outvars))
