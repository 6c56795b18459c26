"""The operator's losses. NaN in a target or a forecast is a missing value, and gets no gradient."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpde.training.devices import sharing, summed
from jaxpde.training.machine import on_cpu

_POINTS_ON_A_CPU, _POINTS_ELSEWHERE = 2**15, 2**18
# In standard units, a frame below a hundredth of the usual size weighs no more than one of that size.
_LEAST_SQUARE = 1e-4
# Keeps the gradient of a root finite where a forecast is exact.
_TINY = 1e-20


def microbatch(grid: tuple[int, ...], free: bool, in_cache: int = 2**12) -> int:
    """The windows that fit a small machine's memory, or a CPU's cache if parts are `free` of extra work."""
    points = (in_cache if free else _POINTS_ON_A_CPU) if on_cpu() else _POINTS_ELSEWHERE
    return max(points // math.prod(grid), 1)


def in_parts(function: Callable[..., Array], arrays: Sequence[Array], most_rows: int | None) -> Array:
    """A row-wise function, a few rows at a time. Its gradient recomputes each part, so holds only one."""
    count = len(arrays[0])
    rows = max(size for size in range(1, min(most_rows or count, count) + 1) if count % size == 0)
    if rows == count:
        return function(*arrays)
    parts = [array.reshape(count // rows, rows, *array.shape[1:]) for array in arrays]
    results = jax.lax.map(jax.checkpoint(lambda part: function(*part)), parts)
    return results.reshape(count, *results.shape[2:])


def gradient_in_parts(
    errors: Callable[[Any, Array], Array], weights: Any, batch: int, most_rows: int | None, kind: str
) -> tuple[Array, Any]:
    """The loss of `errors(weights, rows)` and its gradient, by parts that fit a cache and run once."""
    share = -(-batch // sharing())
    parts = -(-share // (most_rows or share))
    size = -(-share // parts)

    def of_part(number: Array) -> tuple[Array, Any]:
        rows = number * size + jnp.arange(size)
        part, counts = jnp.minimum(rows, batch - 1), (rows < batch) / batch
        return jax.value_and_grad(lambda own: jnp.sum(errors(own, part) * counts))(weights)

    error, gradient = summed(of_part, sharing() * parts)
    value, slope = jax.value_and_grad(loss_of)(error, kind)
    return value, jax.tree.map(lambda leaf: slope * leaf, gradient)


def mean_squares(forecast: Array, target: Array, scored: Array | None) -> Float[Array, "batch frames 2"]:
    """Of each frame's error, and of the frame itself, where `scored`."""
    both = jnp.stack([forecast - target, target], axis=2)
    axes = tuple(range(3, both.ndim))
    if scored is None:
        return jnp.mean(both**2, axes)
    scored = scored[:, :, None]
    return jnp.sum(jnp.where(scored, both, 0) ** 2, axes) / jnp.maximum(scored.sum(axes), 1)


def errors_of(squares: Float[Array, "batch frames 2"], kind: str) -> Float[Array, " batch"]:
    errors, sizes = jnp.moveaxis(squares, -1, 0)
    if kind == "relative":
        errors = jnp.sqrt(errors / (sizes + _LEAST_SQUARE) + _TINY)
    return errors.mean(axis=1)


def loss_of(mean_error: Array, kind: str) -> Array:
    return mean_error if kind == "relative" else jnp.sqrt(mean_error + _TINY)
