"""Mosaics as pure JAX, for `jit`, `vmap` and `grad`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde.patches.basis import polynomials
from jaxpde.patches.basis.mosaic import REACH, Mosaic

# So that the coefficients of a chunk's points stay in the processor's cache.
_NUMBERS_AT_ONCE = 2**16


def fields_at(
    mosaic: Mosaic,
    coefficients: Float[Array, "boxes fields modes"],
    points: Array,
    regions: Array,
    shifts: Array,
) -> Float[Array, "n fields"]:
    """`coefficients` may hold several sets for the mosaic's boxes. `shifts` is where each point's set begins."""

    def chunk(points: Array, regions: Array, shifts: Array) -> Array:
        boxes, modes = modes_at(mosaic, points, regions)
        return jnp.sum(coefficients[boxes + shifts] * modes[:, None], axis=2)

    return in_chunks(chunk, coefficients.size // len(coefficients), points, regions, shifts)


def modes_at(
    mosaic: Mosaic, points: Array, regions: Array
) -> tuple[Int[Array, " n"], Float[Array, "n modes"]]:
    """The box of each point, and the values of that box's modes there."""
    tree, still = mosaic.tree, jax.lax.stop_gradient(points)
    boxes = tree._descend(still, regions, jnp)
    shares = np.prod((mosaic.high - mosaic.low) / (mosaic.high.max(axis=0) - mosaic.low.min(axis=0)), axis=1)
    if len(tree.roots) > 1 or shares.sum() < 1 - 1e-12:  # only beside a gap is the dearer search needed
        missed = (tree._gaps(still, boxes, jnp) > 0).any()
        boxes = jax.lax.cond(missed, lambda: tree.find(still, regions, jnp), lambda: boxes)
    unit = polynomials.to_unit(points, jnp.asarray(mosaic.low)[boxes], jnp.asarray(mosaic.high)[boxes])  # type: ignore[arg-type]
    return boxes, products(
        jnp.clip(unit, -REACH, REACH), polynomials.exponents(points.shape[1], mosaic.degree)
    )


def products(unit: Float[Array, "n d"], powers: Int[np.ndarray, "modes d"]) -> Float[Array, "n modes"]:
    """Products of the Legendre polynomials of `polynomials`, one factor for each axis."""

    def following(pair: tuple[Array, Array], n: Array) -> tuple[tuple[Array, Array], Array]:
        return (pair[1], ((2 * n + 1) * unit * pair[1] - n * pair[0]) / (n + 1)), pair[1]

    # Unrolled, the recurrence would be fused into every mode, and repeated for each.
    degrees = jnp.arange(powers.max() + 1, dtype=unit.dtype)
    _, lines = jax.lax.scan(following, (jnp.zeros_like(unit), jnp.ones_like(unit)), degrees)
    result = jnp.asarray(np.sqrt(2 * powers + 1.0).prod(axis=1)[:, None], unit.dtype)
    for axis, own in enumerate(powers.T):
        result = result * lines[:, :, axis][own]
    return result.T


def in_chunks(function: Callable[..., Array], numbers_per_row: int, *columns: Array) -> Array:
    """Map over a few rows at a time, so that neither the values nor their gradients need much memory."""
    count, size = len(columns[0]), max(_NUMBERS_AT_ONCE // numbers_per_row, 64)
    if count <= 2 * size:
        return function(*columns)
    chunks = [
        jnp.concatenate([own, own[: -count % size]]).reshape(-1, size, *own.shape[1:]) for own in columns
    ]
    found = jax.lax.map(jax.checkpoint(lambda chunk: function(*chunk), prevent_cse=False), chunks)
    return found.reshape(-1, *found.shape[2:])[:count]
