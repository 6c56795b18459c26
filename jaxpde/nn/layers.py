"""Small pieces that the operator networks share, as the PIANO authors set them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` gets it from erfc, which is much slower on a CPU than erf."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def unit_length(vectors: Array) -> Array:
    """Rows of length 1, with a finite gradient at zero."""
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)


def uniform(key: Array, shape: tuple[int, ...], low: float, high: float) -> Array:
    count = math.prod(shape)
    if isinstance(key, jax.core.Tracer) or not jax.config.jax_threefry_partitionable:  # type: ignore[attr-defined]
        return jax.random.uniform(key, (count,), jnp.float32, low, high).reshape(shape)
    # A longer draw begins with the same numbers, so a few lengths serve all shapes and compile once each.
    drawn = jax.random.uniform(
        key, (max(16 ** math.ceil(math.log(count + 1, 16)), 2**16),), jnp.float32, low, high
    )
    return jax.device_put(np.asarray(drawn)[:count].reshape(shape))


def first_weights(module: linen.Module, key: Array, *shapes: tuple[int, ...]) -> Any:
    """What `module.init` gives for inputs of these shapes, with neither the module nor its draws compiled."""
    return module.lazy_init(key, *(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes))


class Linear(linen.Module):
    """A linear map of the last axis, done as one two-dimensional matrix product.

    Its weights start uniform within `gain` over the root of the number of inputs.
    """

    features: int
    use_bias: bool = True
    start_at_zero: bool = False
    gain: float = 1.0

    @linen.compact
    def __call__(self, x: Float[Array, "*lead inputs"]) -> Float[Array, "*lead features"]:
        inputs = x.shape[-1]
        bound = 0.0 if self.start_at_zero else self.gain / math.sqrt(inputs)
        y = x.reshape(-1, inputs) @ self.param("kernel", uniform, (inputs, self.features), -bound, bound)
        if self.use_bias:
            y = y + self.param("bias", uniform, (self.features,), -bound, bound)
        return y.reshape(*x.shape[:-1], self.features)


class Mixing(linen.Module):
    """The base of a layer that mixes kernels by attention to an embedding. `setup` must set that up."""

    @linen.nowrap
    def set_up_attention(self, kernels: int) -> None:
        self.hidden = [Linear(128), Linear(128)]
        self.logits = Linear(kernels)

    def attention(
        self, embedding: Float[Array, "batch d"] | None, temperature: float
    ) -> Float[Array, "batch kernels"]:
        if embedding is None:
            raise ValueError("With several kernels, a call needs an embedding, or what `mix` made from one.")
        for layer in self.hidden:
            embedding = gelu(layer(embedding))
        return jax.nn.softmax(self.logits(embedding) / temperature)


def with_coordinates(x: Float[Array, "*space batch channels"]) -> Array:
    """Append one channel per space axis, running from 0 to 1 (the end is left out above 1-D)."""
    space = x.shape[:-2]
    axes = [np.linspace(0, 1, size, endpoint=len(space) == 1) for size in space]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)[..., None, :]
    return jnp.concatenate([x, jnp.broadcast_to(grid.astype(x.dtype), (*x.shape[:-1], len(space)))], -1)


def pad_to(v: Float[Array, "*space batch channels"], space: Sequence[int]) -> Array:
    """Append zeros to each space axis."""
    return jnp.pad(v, [(0, size - now) for size, now in zip(space, v.shape, strict=False)] + [(0, 0)] * 2)


def crop_to(v: Float[Array, "*space batch channels"], space: Sequence[int]) -> Array:
    return v[tuple(slice(size) for size in space)]


def neighbourhoods(v: Float[Array, "*space batch channels"], size: int, stride: int = 1) -> Array:
    """What an unpadded convolution sees, as channels: XLA's own has a slow gradient on a CPU."""
    taps = []
    for length in v.shape[:-2]:
        reach = min(size, length)
        taps.append([slice(tap, length - reach + tap + 1, stride) for tap in range(reach)])
    return jnp.concatenate([v[where] for where in itertools.product(*taps)], axis=-1)


def adjacent(v: Float[Array, "*space batch channels"]) -> Array:
    """What a convolution of size 3 with zero padding sees, as channels."""
    return neighbourhoods(jnp.pad(v, [(1, 1)] * (v.ndim - 2) + [(0, 0)] * 2), 3)


def to_blocks(v: Float[Array, "*space batch channels"]) -> Float[Array, "*half batch corners channels"]:
    """Group the points of an even grid into blocks of two a side."""
    *space, batch, channels = v.shape
    half = [size // 2 for size in space]
    split = v.reshape(*(count for size in half for count in (size, 2)), batch, channels)
    corners = range(1, 2 * len(space), 2)
    return jnp.moveaxis(split, corners, range(-len(space) - 1, -1)).reshape(*half, batch, -1, channels)


def from_blocks(blocks: Float[Array, "*half batch corners channels"]) -> Array:
    """The inverse of `to_blocks`."""
    *half, batch, _, channels = blocks.shape
    split = blocks.reshape(*half, batch, *[2] * len(half), channels)
    joined = jnp.moveaxis(split, range(-len(half) - 1, -1), range(1, 2 * len(half), 2))
    return joined.reshape(*(2 * size for size in half), batch, channels)
