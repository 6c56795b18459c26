"""Small pieces that the operator networks share, as the PIANO authors set them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` gets it from erfc, which is much slower on a CPU than erf."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def uniform(key: Array, shape: tuple[int, ...], low: float, high: float) -> Array:
    # Drawn flat, which compiles twice as fast.
    return jax.random.uniform(key, (math.prod(shape),), jnp.float32, low, high).reshape(shape)


class Linear(linen.Module):
    """A linear map of the last axis, done as one two-dimensional matrix product."""

    features: int
    use_bias: bool = True
    start_at_zero: bool = False

    @linen.compact
    def __call__(self, x: Float[Array, "*lead inputs"]) -> Float[Array, "*lead features"]:
        inputs = x.shape[-1]
        bound = 0.0 if self.start_at_zero else 1 / math.sqrt(inputs)
        y = x.reshape(-1, inputs) @ self.param("kernel", uniform, (inputs, self.features), -bound, bound)
        if self.use_bias:
            y = y + self.param("bias", uniform, (self.features,), -bound, bound)
        return y.reshape(*x.shape[:-1], self.features)


def with_coordinates(x: Float[Array, "*space batch channels"]) -> Array:
    """Append one channel per space axis, running from 0 to 1 (the end is left out above 1-D)."""
    space = x.shape[:-2]
    axes = [np.linspace(0, 1, size, endpoint=len(space) == 1) for size in space]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)[..., None, :]
    return jnp.concatenate([x, jnp.broadcast_to(grid.astype(x.dtype), (*x.shape[:-1], len(space)))], -1)
