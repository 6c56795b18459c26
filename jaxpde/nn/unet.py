"""The U-Net of PDEBench, plain or personalised by an embedding."""

import math
from functools import reduce

import jax
import jax.numpy as jnp
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.layers import Linear, Mixing, adjacent, crop_to, from_blocks, pad_to, to_blocks, uniform

_RELU_GAIN, _LINEAR_GAIN = math.sqrt(6), math.sqrt(3)  # each keeps the variance from layer to layer


class UNet(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features), in any number of space dimensions.

    Each of `depth` levels halves the grid and doubles the `width`; odd sizes are padded. A learned scale
    and shift stand in for batch normalisation, so that a forecast never depends on its batch.

    With `kernels` above 1 the first block is a mixed pointwise layer, and `inputs` must be given. The rest
    is as in `FNO`.
    """

    features: int
    width: int
    depth: int = 4
    kernels: int = 1
    inputs: int | None = None
    temperature: float = 10.0
    start_at_zero: bool = False

    def setup(self) -> None:
        widths = [self.width * 2**level for level in range(self.depth + 1)]
        if self.kernels == 1:
            self.first: linen.Module = _Block(self.width)
        elif self.inputs is None:
            raise ValueError("A UNet with several kernels needs `inputs`, its number of input channels.")
        else:
            self.first = _MixedLinear(self.inputs, self.width, self.kernels, self.temperature)
        self.down = [_Block(width) for width in widths[1:]]
        self.spread = [_Spread(width) for width in widths[:-1]]
        self.up = [_Block(width) for width in widths[:-1]]
        self.output = Linear(self.features, start_at_zero=self.start_at_zero)

    def mix(self, embedding: Float[Array, "batch d"] | None) -> Array:
        """The weights that depend on the embedding, for calls that share it."""
        return self.first.mix(embedding)

    def __call__(self, x: Array, embedding: Array | None = None, *, mixed: Array | None = None) -> Array:
        v = jnp.moveaxis(x, 0, -2)
        if self.kernels > 1:
            v = self.first(v, self.mix(embedding) if mixed is None else mixed)
        else:
            v = self.first(v)
        skips = []
        for block in self.down:
            skips.append(v)
            corners = to_blocks(pad_to(v, [size + size % 2 for size in v.shape[:-2]]))
            # The gradient of `max` is 0 / 0 if the compiler recomputes its input with other rounding.
            v = block(reduce(jnp.maximum, jnp.unstack(corners, axis=-2)))
        for spread, block, skip in reversed(list(zip(self.spread, self.up, skips, strict=True))):
            v = block(jnp.concatenate([crop_to(spread(v), skip.shape[:-2]), skip], axis=-1))
        return jnp.moveaxis(self.output(v), -2, 0)


class _Block(linen.Module):
    width: int

    @linen.compact
    def __call__(self, v: Array) -> Array:
        for layer in range(2):
            v = Linear(self.width, use_bias=False, gain=_RELU_GAIN)(adjacent(v))
            scale = self.param(f"scale_{layer}", linen.initializers.ones, (self.width,))
            v = jax.nn.relu(scale * v + self.param(f"shift_{layer}", linen.initializers.zeros, (self.width,)))
        return v


class _Spread(linen.Module):
    """A transposed convolution of size and stride 2."""

    width: int

    @linen.compact
    def __call__(self, v: Array) -> Array:
        corners = Linear(2 ** (v.ndim - 2) * self.width, use_bias=False, gain=_LINEAR_GAIN)(v)
        bias = self.param("bias", linen.initializers.zeros, (self.width,))
        return from_blocks(corners.reshape(*v.shape[:-1], -1, self.width)) + bias


class _MixedLinear(Mixing):
    inputs: int
    features: int
    kernels: int
    temperature: float

    def setup(self) -> None:
        bound = _RELU_GAIN / math.sqrt(self.inputs)
        self.kernel = self.param("kernel", uniform, (self.kernels, self.inputs, self.features), -bound, bound)
        self.bias = self.param("bias", linen.initializers.normal(1), (self.kernels, 1, self.features))
        self.set_up_attention(self.kernels)

    def mix(self, embedding: Array | None) -> Array:
        """Each sample's own matrix, with its bias as the last row."""
        affine = jnp.concatenate([self.kernel, self.bias], axis=1)
        return jnp.einsum("bk,kio->bio", self.attention(embedding, self.temperature), affine)

    def __call__(self, v: Array, mixed: Array) -> Array:
        return jnp.einsum("...bi,bio->...bo", v, mixed[:, :-1]) + mixed[:, -1]
