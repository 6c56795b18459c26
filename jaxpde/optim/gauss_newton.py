"""Damped Gauss-Newton (Levenberg-Marquardt) for any sum of squares over rows, and any pytree."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from jaxpde.training.devices import by_rows, in_common, on_all, sharing, summed
from jaxpde.training.machine import on_cpu

# By name: `function(params, row) -> residuals`, and the rows, stacked along their first axis.
Blocks = Mapping[str, tuple[Callable[[PyTree, PyTree], Array], PyTree]]

# A piece of the Jacobian fits a CPU's cache, and is large enough to keep a GPU busy.
_ENTRIES_ON_A_CPU, _ENTRIES_ELSEWHERE = 2**20, 2**26
_STRIPS = 5
_CORRECTIONS = 4
_WORTH_A_PASS = 0.02
_ATTEMPTS = 8
_LEAST_DAMPING = 1e-17


class GaussNewtonState(NamedTuple):
    """`damping` is relative to the largest diagonal entry of the Gauss-Newton matrix."""

    params: PyTree
    damping: Float[Array, ""] | float = 1e-2


class LinearModel(NamedTuple):
    """Residuals r with their Jacobian J, at some weights.

    `after(step)` gives the true residuals, and `gradient(r)` is J^T r. `largest` is the largest entry of
    J^T J. `factorised(shift)(r, step)` solves (J^T J + shift) x = J^T r + shift * step.
    """

    residuals: Any
    after: Callable[[Any], Any]
    gradient: Callable[[Any], Any]
    largest: Any
    factorised: Callable[[Any], Callable[[Any, Any], Any]]


class _Attempt(NamedTuple):
    """A step at one damping. The damping rises until a step lowers the loss."""

    damping: Array
    step: Array
    accepted: Any
    number: Any = 0


class _Passes(NamedTuple):
    """The latest step with its residuals, the best with its loss, and the fall that the first predicted."""

    step: Array
    residuals: Any
    best: Array
    least: Any = np.inf
    predicted: Any = 0.0
    go_on: Any = True
    number: Any = 0


def gauss_newton_step(blocks: Blocks, state: GaussNewtonState) -> tuple[GaussNewtonState, dict[str, Array]]:
    """One step on the sum of all squared residuals. It never raises that sum, and needs float64.

    The info has the "loss" before the step and each block's share of it. Where the Jacobian is not finite,
    as for a root at zero, no step can be taken, and the "loss" is NaN.
    """
    weights, unravel = ravel_pytree(state.params)

    @jax.jit  # traced once for its several uses
    def residuals(weights: Array) -> dict[str, Array]:
        params = unravel(in_common(weights))
        return {name: by_rows(jax.vmap(partial(f, params)), rows) for name, (f, rows) in blocks.items()}

    start, pull_back = jax.vjp(residuals, weights)
    matrix = gauss_newton_matrix(blocks, state.params)

    def factorised(shift: Array) -> Callable[[Any, Array], Array]:
        factor = jax.lax.linalg.cholesky(matrix + shift * jnp.eye(len(weights)), symmetrize_input=False)
        return lambda r, step: jax.scipy.linalg.cho_solve((factor, True), pull_back(r)[0] + shift * step)

    model = LinearModel(
        start,
        lambda step: residuals(weights + step),
        lambda r: pull_back(r)[0],
        jnp.diag(matrix).max(),
        factorised,
    )
    step, damping = damped_step(model, jnp.asarray(state.damping, weights.dtype))
    shares = {name: jnp.sum(part**2) for name, part in start.items()}
    loss = jnp.where(jnp.isfinite(model.largest), _sum_of_squares(start), jnp.nan)
    return GaussNewtonState(unravel(weights + step), damping), {"loss": loss, **shares}


def damped_step(model: LinearModel, damping: Any, library: Any = jnp) -> tuple[Any, Any]:
    """A step that lowers the sum of squares, or else zero, and the next damping. `library` may be NumPy."""
    loop = jax.lax.while_loop if library is jnp else _while_loop
    loss, gradient = _sum_of_squares(model.residuals), model.gradient(model.residuals)
    zero = library.zeros_like(gradient)

    def attempt(last: _Attempt) -> _Attempt:
        shift = last.damping * model.largest
        solve = model.factorised(shift)

        # The first pass is the classical step. Each further one reuses the factor to bend the step
        # along the valley that the residuals' curvature makes, at a small part of a Jacobian's cost.
        def refine(so_far: _Passes) -> _Passes:
            step, first = so_far.step - solve(so_far.residuals, so_far.step), so_far.number == 0
            current = model.after(step)
            reached = _sum_of_squares(current)
            lower = reached < so_far.least
            return _Passes(
                step=step,
                residuals=current,
                best=library.where(lower, step, so_far.best),
                least=library.fmin(reached, so_far.least),
                predicted=library.where(first, shift * step @ step - gradient @ step, so_far.predicted),
                go_on=lower & (first | (so_far.least - reached > _WORTH_A_PASS * (loss - reached))),
                number=so_far.number + 1,
            )

        begun = _Passes(zero, model.residuals, zero)
        passes = loop(lambda p: on_all(p.go_on & (p.number <= _CORRECTIONS)), refine, begun)
        gain, accepted = (loss - passes.least) / passes.predicted, on_all(passes.least < loss)
        change = library.select([~accepted, gain > 0.6, gain > 0.3], [4.0, 1 / 3, 1.0], 2.0)
        damping = library.clip(last.damping * change, _LEAST_DAMPING, 1e4)
        return _Attempt(damping, library.where(accepted, passes.best, 0), accepted, last.number + 1)

    final = loop(lambda a: ~a.accepted & (a.number < _ATTEMPTS), attempt, _Attempt(damping, zero, np.False_))
    return final.step, final.damping


def _while_loop(goes_on: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    while goes_on(state):
        state = body(state)
    return state


def gauss_newton_matrix(blocks: Blocks, params: PyTree) -> Float[Array, "weights weights"]:
    """The lower triangle of J^T J, in the order of `ravel_pytree`. J never exists whole."""
    count = sum(np.size(leaf) for leaf in jax.tree.leaves(params))
    lengths = {name: len(jax.tree.leaves(rows)[0]) for name, (_, rows) in blocks.items()}
    residuals = sum(
        jax.eval_shape(jax.vmap(function, (None, 0)), params, rows).size for function, rows in blocks.values()
    )
    pieces = -(-residuals // max((_ENTRIES_ON_A_CPU if on_cpu() else _ENTRIES_ELSEWHERE) // count, 512))
    pieces += -pieces % sharing()
    edges = np.unique(np.linspace(0, count, _STRIPS + 1).astype(int))

    def transposed_jacobian(name: str, piece: Array) -> Array:
        function, rows = blocks[name]
        width = -(-lengths[name] // pieces)
        index = piece * width + jnp.arange(width)
        chosen = jax.tree.map(lambda column: column[jnp.minimum(index, lengths[name] - 1)], rows)

        def of_row(row: PyTree, real: Array) -> PyTree:
            return jax.jacrev(lambda params: jnp.ravel(function(params, row)) * real)(params)

        leaves = jax.tree.leaves(jax.vmap(of_row)(chosen, index < lengths[name]))
        return jnp.concatenate([leaf.reshape(leaf.shape[0] * leaf.shape[1], -1).T for leaf in leaves])

    # With the rows last, XLA's product runs twice as fast; in strips, it skips the upper triangle.
    def strips_of(piece: Array) -> list[Array]:
        jacobian = jnp.concatenate([transposed_jacobian(name, piece) for name in blocks], axis=1)
        jacobian = jax.lax.optimization_barrier(jacobian)
        return [
            jnp.einsum("ir,jr->ij", jacobian[low:high], jacobian[:high], precision="highest")
            for low, high in pairwise(edges)
        ]

    strips = summed(strips_of, pieces)
    return jnp.concatenate([jnp.pad(strip, ((0, 0), (0, count - strip.shape[1]))) for strip in strips])


def _sum_of_squares(parts: Any) -> Any:
    return sum((part**2).sum() for part in jax.tree.leaves(parts))
