"""Small operations on JAX's recorded programs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

PRECISIONS = ("float64", "float32")
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat"}
_RESHAPES = {"reshape", "squeeze", "broadcast_in_dim", "slice", "concatenate", "stack", "unstack"}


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
    calls: Collection[str] = _CALLS,
) -> list[Any]:
    """Run a program and those that it calls by `bind(equation, values)`. Constants pass through `lift`."""
    program = getattr(closed, "jaxpr", closed)
    known = dict(zip(program.constvars, map(lift, getattr(closed, "consts", ())), strict=True))
    known |= zip(program.invars, inputs, strict=True)

    def read(variable: Any) -> Any:
        return lift(variable.val) if isinstance(variable, Literal) else known[variable]

    for equation in program.eqns:
        values = list(map(read, equation.invars))
        if equation.primitive.name in calls:
            results = interpret(next(programs_in(tuple(equation.params.values()))), values, bind, lift, calls)
        else:
            results = (
                bind(equation, values) if equation.primitive.multiple_results else [bind(equation, values)]
            )
        known |= zip(equation.outvars, results, strict=True)
    return list(map(read, program.outvars))


def simplified(program: ClosedJaxpr) -> ClosedJaxpr:
    """Without what it repeats or does not use. Every derivative of a program retraces all of it."""
    done: dict[Any, Any] = {}
    scalars: dict[int, Any] = {}

    def bind(equation: Any, values: list[Any]) -> Any:
        primitive, result = equation.primitive, equation.outvars[0].aval
        is_reshape = (
            primitive.name in _RESHAPES and len(values) == 1 and np.size(values[0]) == result.size == 1
        )
        if is_reshape and np.shape(first := scalars.get(id(values[0]), values[0])) == result.shape:
            return [first] if primitive.multiple_results else first
        operands = (
            id(own) if np.ndim(own) or isinstance(own, jax.core.Tracer) else _literal(own) for own in values
        )
        key = (
            primitive,
            *operands,
            *(id(own) if "jaxpr" in name else repr(own) for name, own in equation.params.items()),
        )
        if key not in done:
            done[key] = values, _bound(equation, values)
        if is_reshape:
            scalars[id(done[key][1])] = first
        return done[key][1]

    run = jax.make_jaxpr(lambda *inputs: interpret(program, inputs, bind, calls={"jit", "pjit"}))
    traced = run(*program.in_avals)
    return ClosedJaxpr(dce_jaxpr(traced.jaxpr, True, instantiate=True)[0], traced.consts)


def staged(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """The function, `simplified` for arguments like these."""
    program, result = jax.make_jaxpr(function, return_shape=True)(*arguments)
    run, structure = jaxpr_as_fun(simplified(program)), jax.tree.structure(result)
    return lambda *given: jax.tree.unflatten(structure, run(*jax.tree.leaves(given)))


def _bound(equation: Any, values: list[Any]) -> Any:
    """By way of JAX's own evaluation, which knows how to bind a call with a custom derivative."""
    if "call_jaxpr" not in equation.params:
        return equation.primitive.bind(*values, **equation.params)
    named = {
        id(own): (own, value)
        for own, value in zip(equation.invars, values, strict=True)
        if not isinstance(own, Literal)
    }
    inputs, given = zip(*named.values(), strict=True) if named else ((), ())
    alone = equation.params["call_jaxpr"].jaxpr.replace(
        constvars=[], invars=inputs, outvars=equation.outvars, eqns=[equation]
    )
    return jaxpr_as_fun(ClosedJaxpr(alone, []))(*given)


def _literal(value: Any) -> tuple[Any, ...]:
    return jax.typeof(value), np.asarray(value).tobytes()
