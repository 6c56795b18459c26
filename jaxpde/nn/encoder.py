"""PIANO's encoder of physical invariants, and the projector that trains it."""

import jax
import jax.numpy as jnp
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.layers import Linear, gelu, neighbourhoods, with_coordinates
from jaxpde.nn.spectral import SpectralConv

KERNEL_SIZE = 4


class Encoder(linen.Module):
    """Map a patch (batch, *space, inputs) to (batch, features). It is tied to one size of patch.

    Two Fourier layers, two convolutions with the given `stride`, and two dense layers. Coordinates are
    local to the patch, so they do not tell where it was cut.
    """

    width: int
    modes: tuple[int, ...]
    stride: int = 1
    features: int = 64

    @linen.compact
    def __call__(self, patch: Array) -> Float[Array, "batch features"]:
        v = Linear(self.width, name="lift")(with_coordinates(jnp.moveaxis(patch, 0, -2)))
        for layer in range(2):
            spectral = SpectralConv(self.width, self.modes, batch_axis=-2, name=f"spectral_{layer}")
            v = gelu(spectral(v) + Linear(self.width, name=f"pointwise_{layer}")(v))
        for layer in range(2):
            v = gelu(
                Linear(self.width, name=f"convolution_{layer}")(neighbourhoods(v, KERNEL_SIZE, self.stride))
            )
        flat = jnp.moveaxis(v, -2, 0).reshape(len(patch), -1)
        return Linear(self.features, name="output")(gelu(Linear(128, name="hidden")(flat)))


class Projector(linen.Module):
    """The head on which the contrastive loss is taken. It is dropped after training."""

    @linen.compact
    def __call__(self, h: Float[Array, "batch d"]) -> Float[Array, "batch 32"]:
        return Linear(32, use_bias=False)(jax.nn.relu(Linear(64, use_bias=False)(h)))
