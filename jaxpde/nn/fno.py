"""The Fourier neural operator, plain or personalised by an embedding."""

import jax.numpy as jnp
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.layers import Linear, crop_to, gelu, pad_to, with_coordinates
from jaxpde.nn.spectral import DyConv, SpectralConv


class FNO(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features), in any number of space dimensions.

    `modes` is as in `SpectralConv`. `padding` zeros follow each axis, for data that is not periodic.
    With `kernels` above 1 the first spectral layer is a `DyConv`, and a call needs an `embedding`, or
    the `mixed` kernels that `mix` made from it. `start_at_zero` makes the untrained output zero.
    """

    features: int
    width: int
    modes: tuple[int, ...]
    depth: int = 4
    padding: int = 0
    head: int = 128
    kernels: int = 1
    temperature: float = 10.0
    start_at_zero: bool = False

    def setup(self) -> None:
        self.lift = Linear(self.width)
        self.spectral = [
            DyConv(self.width, self.modes, self.kernels, self.temperature, batch_axis=-2)
            if layer == 0 and self.kernels > 1
            else SpectralConv(self.width, self.modes, batch_axis=-2)
            for layer in range(self.depth)
        ]
        self.pointwise = [Linear(self.width) for _ in range(self.depth)]
        self.hidden = Linear(self.head)
        self.output = Linear(self.features, start_at_zero=self.start_at_zero)

    def mix(self, embedding: Float[Array, "batch d"]) -> Array:
        """The weights that depend on the embedding, for calls that share it."""
        return self.spectral[0].mix(embedding)

    def __call__(self, x: Array, embedding: Array | None = None, *, mixed: Array | None = None) -> Array:
        space = x.shape[1:-1]
        v = self.lift(with_coordinates(jnp.moveaxis(x, 0, -2)))
        v = pad_to(v, [size + self.padding for size in space])
        for layer, (spectral, pointwise) in enumerate(zip(self.spectral, self.pointwise, strict=True)):
            v = gelu(v) if layer else v
            filtered = spectral(v, embedding, mixed=mixed) if isinstance(spectral, DyConv) else spectral(v)
            v = filtered + pointwise(v)
        return jnp.moveaxis(self.output(gelu(self.hidden(crop_to(v, space)))), -2, 0)
