"""A network in the style of LordNet (Shi et al.), whose code is not published."""

import math

import jax.numpy as jnp
from flax import linen
from jaxtyping import Array

from jaxpde.nn.layers import Linear, gelu, uniform, with_coordinates


class LordNet(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features). Its weights are tied to one grid.

    Each of `depth` residual modules is a pointwise network, then for each channel one dense map along each
    axis, then a mix of the channels.
    """

    features: int
    width: int
    depth: int = 4
    head: int = 128
    start_at_zero: bool = False

    @linen.compact
    def __call__(self, x: Array, embedding: Array | None = None) -> Array:
        """`embedding` is ignored: it is there so that every operator is called alike."""
        v = Linear(self.width, name="lift")(with_coordinates(jnp.moveaxis(x, 0, -2)))
        for module in range(self.depth):
            z = jnp.moveaxis(Linear(self.width)(gelu(Linear(2 * self.width)(v))), -1, 0)
            for axis, size in enumerate(x.shape[1:-1], start=1):
                maps = self.param(f"maps_{module}_{axis}", _near_identity, (self.width, size, size))
                lines = jnp.moveaxis(z, axis, 1)
                z = jnp.moveaxis((maps @ lines.reshape(self.width, size, -1)).reshape(lines.shape), 1, axis)
            v = v + Linear(self.width)(jnp.moveaxis(z, 0, -1))
        v = gelu(Linear(self.head, name="hidden")(v))
        return jnp.moveaxis(Linear(self.features, start_at_zero=self.start_at_zero, name="output")(v), -2, 0)


def _near_identity(key: Array, shape: tuple[int, ...]) -> Array:
    bound = 0.1 / math.sqrt(shape[-1])
    return jnp.eye(shape[-1], dtype=jnp.float32) + uniform(key, shape, -bound, bound)
