"""Where patches are cut: in pairs for contrastive training, and as tiles for an embedding.

Invariant        The hidden physics is               The two patches of a pair
temporal         fixed in time, varying in space     share a position
spatiotemporal   the same everywhere                 lie anywhere
boundary         at the walls                        share a position at a wall
global           fixed in time; nothing else known   are the whole grid
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

Shape = tuple[int, ...]

_PATCH_SHARES = {"temporal": 1 / 2, "spatiotemporal": 1 / 2, "boundary": 20 / 64, "global": 1}
INVARIANTS = tuple(_PATCH_SHARES)


def patch_shape(invariant: str, grid: Shape) -> Shape:
    return tuple(math.ceil(size * _PATCH_SHARES[invariant]) for size in grid)


def tile_corners(invariant: str, grid: Shape, patch: Shape) -> tuple[Shape, ...]:
    """The fewest evenly spread patches that cover the grid, or for a boundary those at a wall."""
    last = np.subtract(grid, patch)
    per_axis = [
        np.linspace(0, end, math.ceil(size / side)).astype(int).tolist()
        for end, size, side in zip(last, grid, patch, strict=True)
    ]
    return tuple(
        corner
        for corner in itertools.product(*per_axis)
        if invariant != "boundary" or 0 in corner or (last == corner).any()
    )


def pair_corners(
    key: PRNGKeyArray, invariant: str, grid: Shape, patch: Shape, count: int
) -> Int[Array, "2 count dimensions"]:
    """The corners of `count` random pairs of patches."""
    corner_key, wall_key = jax.random.split(key)
    last = np.subtract(grid, patch)
    views = 2 if invariant == "spatiotemporal" else 1
    corners = jax.random.randint(corner_key, (views, count, len(grid)), 0, last + 1)
    if invariant == "boundary":
        axis, far_side = jnp.divmod(jax.random.randint(wall_key, (count, 1), 0, 2 * len(grid)), 2)
        corners = jnp.where(axis == np.arange(len(grid)), far_side * last, corners)
    return jnp.broadcast_to(corners, (2, count, len(grid)))


def random_starts(key: PRNGKeyArray, shape: Shape, choices: int | Array, favor_early: bool) -> Array:
    """Frames below `choices`: uniform, or with half of them in the first quarter."""
    share = jax.random.uniform(key, shape) ** (2 if favor_early else 1)
    return jnp.minimum((share * choices).astype(int), choices - 1)


def cut(
    values: Float[Array, "n t *space c"],
    runs: Array,
    starts: Array,
    frames: int,
    corners: Array | None = None,
    patch: Shape | None = None,
) -> Float[Array, "batch frames *patch c"]:
    """`frames` frames of each run from its start: the whole grid, or a patch at each corner."""
    space = values.shape[2:-1]
    corners = jnp.zeros((len(runs), len(space)), int) if corners is None else corners
    sizes = (1, frames, *(patch or space), values.shape[-1])
    origins = jnp.column_stack([runs, starts, corners, jnp.zeros_like(runs)])
    return jax.vmap(lambda origin: jax.lax.dynamic_slice(values, list(origin), sizes)[0])(origins)
