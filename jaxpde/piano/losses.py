"""The operator's losses. NaN in a target or a forecast is a missing value, and gets no gradient."""

import jax.numpy as jnp
from jaxtyping import Array, Float

# In standard units, a frame below a hundredth of the usual size weighs no more than one of that size.
_LEAST_SQUARE = 1e-4
# Keeps the gradient of a root finite where a forecast is exact.
_TINY = 1e-20


def mean_squares(forecast: Array, target: Array, scored: Array | None) -> Float[Array, "2 batch frames"]:
    """Of each frame's error, and of the frame itself, where `scored`."""
    both = jnp.stack([forecast - target, target])
    axes = tuple(range(3, both.ndim))
    if scored is None:
        return jnp.mean(both**2, axes)
    return jnp.sum(jnp.where(scored, both, 0) ** 2, axes) / jnp.maximum(scored[None].sum(axes), 1)


def loss_of(squares: Float[Array, "2 batch frames"], kind: str) -> Array:
    errors, sizes = squares
    if kind == "relative":
        return jnp.mean(jnp.sqrt(errors / (sizes + _LEAST_SQUARE) + _TINY))
    return jnp.sqrt(jnp.mean(errors) + _TINY)
