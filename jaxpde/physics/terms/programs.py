"""Small operations on JAX's recorded programs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

PRECISIONS = ("float64", "float32")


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
