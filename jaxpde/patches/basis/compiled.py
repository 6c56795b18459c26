"""Piecewise polynomials as pure JAX, for `jit`, `vmap` and `grad`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde import polynomials
from jaxpde.patches.basis.piecewise import REACH, Piecewise

# So that the coefficients of a chunk's points stay in the processor's cache.
_NUMBERS_AT_ONCE = 2**16
_WORTH_WRITING_OUT = 2**15  # points, from which the longer compilation pays


def fields_at(
    piecewise: Piecewise,
    coefficients: Float[Array, "boxes fields modes"],
    points: Array,
    regions: Array,
    shifts: Array,
) -> Float[Array, "n fields"]:
    """`coefficients` may hold several sets for the boxes. `shifts` is where each point's set begins."""

    def chunk(points: Array, regions: Array, shifts: Array) -> Array:
        boxes, unit = placed(piecewise, points, regions)
        return summed(coefficients[boxes + shifts], unit, piecewise.degree, count)

    count = len(points)
    return in_chunks(chunk, coefficients.size // len(coefficients), points, regions, shifts)


def placed(
    piecewise: Piecewise, points: Array, regions: Array
) -> tuple[Int[Array, " n"], Float[Array, "n d"]]:
    """The box of each point, and the point in that box's own coordinates."""
    arrays = {name: own for name, own in vars(piecewise.tree).items() if isinstance(own, np.ndarray)}
    tree = replace(piecewise.tree, **{name: polynomials.fresh(own) for name, own in arrays.items()})
    still = jax.lax.stop_gradient(points)
    boxes = tree._descend(still, regions, jnp)
    shares = np.prod(
        (piecewise.high - piecewise.low) / (piecewise.high.max(axis=0) - piecewise.low.min(axis=0)), axis=1
    )
    if len(tree.roots) > 1 or shares.sum() < 1 - 1e-12:  # only beside a gap is the dearer search needed
        missed = (tree._gaps(still, boxes, jnp) > 0).any()
        boxes = jax.lax.cond(missed, lambda: tree.find(still, regions, jnp), lambda: boxes)
    unit = polynomials.to_unit(points, jnp.asarray(tree.low)[boxes], jnp.asarray(tree.high)[boxes])
    return boxes, jnp.clip(unit, -REACH, REACH)


def summed(
    coefficients: Float[Array, "n fields modes"], unit: Float[Array, "n d"], degree: int, count: int
) -> Float[Array, "n fields"]:
    """Each point's own polynomial. For a large `count` of points in all, it is written out term by term.

    XLA makes one loop of that, which takes longer to compile and is three times as fast.
    """
    powers = polynomials.exponents(unit.shape[1], degree)
    if count < _WORTH_WRITING_OUT:
        return jnp.sum(coefficients * polynomials.products(unit, powers)[:, None], axis=2)
    gathered = jax.lax.optimization_barrier(coefficients * polynomials.mode_norms(powers))
    lines = [[1.0, along[:, None]] for along in unit.T]
    for line in lines:
        for n in range(1, degree):
            line.append((2 * n + 1) / (n + 1) * line[1] * line[n] - n / (n + 1) * line[n - 1])

    def from_axis(axis: int, modes: np.ndarray) -> Any:
        if axis == len(lines):
            return gathered[:, :, modes.item()]
        own = powers[modes, axis]
        return sum(lines[axis][n] * from_axis(axis + 1, modes[own == n]) for n in np.unique(own))

    return from_axis(0, np.arange(len(powers)))


def in_chunks(function: Callable[..., Array], numbers_per_row: int, *columns: Array) -> Array:
    """Map over a few rows at a time, so that neither the values nor their gradients need much memory."""
    count, size = len(columns[0]), max(_NUMBERS_AT_ONCE // numbers_per_row, 32)
    if count <= 2 * size:
        return function(*columns)
    chunks = [
        jnp.concatenate([own, own[: -count % size]]).reshape(-1, size, *own.shape[1:]) for own in columns
    ]
    found = jax.lax.map(jax.checkpoint(lambda chunk: function(*chunk), prevent_cse=False), chunks)
    return found.reshape(-1, *found.shape[2:])[:count]
