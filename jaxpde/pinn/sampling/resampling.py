"""Rules that move the interior points towards large residuals. Points are indices into a pool."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

RAD_EVERY = 1000


def retain_and_resample(
    key: PRNGKeyArray, chosen: Int[Array, " points"], magnitudes: Float[Array, " points"], pool: int
) -> Int[Array, " points"]:
    """R3 (Daw et al. 2023): keep the points with a residual above the mean, and redraw the rest."""
    redrawn = jax.random.randint(key, chosen.shape, 0, pool, chosen.dtype)
    return jnp.where(magnitudes > magnitudes.mean(), chosen, redrawn)


def draw_by_residual(
    key: PRNGKeyArray, magnitudes: Float[Array, " pool"], count: int
) -> Int[Array, " points"]:
    """RAD (Wu et al. 2023) with k = c = 1: draw without replacement, with odds |r| / mean |r| + 1."""
    odds = magnitudes + magnitudes.mean() + jnp.finfo(magnitudes.dtype).tiny
    return jax.random.choice(key, len(odds), (count,), replace=False, p=odds).astype(jnp.int32)
