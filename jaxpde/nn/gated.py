"""jaxpde's own operator and encoder. Their gated layers multiply local and far features, as PDEs do."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.ffno import filter_along
from jaxpde.nn.layers import Linear, gelu, uniform

CONTEXT, _CONTEXT_FIELDS, _PLACE_FEATURES = 64, 4, 4
_LARGE = 2**20
# By the number of space dimensions: cosines that tell a point where it is, and cells that an encoder pools.
_COSINES, _CELLS = (16, 8, 4), (4, 2, 2)


class GatedOperator(linen.Module):
    """Map (batch, *space, inputs) to (batch, *space, features), on the grid that it was made for.

    Each layer reads a point, its neighbours and a Fourier filter along each axis. An axis that is not
    `periodic` gets `padding` zeros. If `personal`, an embedding of length 1 scales and shifts every layer,
    and adds a smooth field to the input. All that starts at zero, so the weights of a plain operator
    give the same output here.
    """

    features: int
    width: int
    modes: tuple[int, ...]
    periodic: tuple[bool, ...]
    depth: int = 4
    padding: int = 8
    personal: bool = False
    start_at_zero: bool = False

    def setup(self) -> None:
        self.context = Linear(CONTEXT)

    def mix(self, embedding: Float[Array, "batch d"]) -> Array:
        """What the layers read of an embedding, for calls that share it."""
        return gelu(self.context(embedding * math.sqrt(embedding.shape[-1])))

    @linen.compact
    def __call__(self, x: Array, embedding: Array | None = None, *, mixed: Array | None = None) -> Array:
        if self.personal and mixed is None:
            if embedding is None:
                raise ValueError("A personal operator needs an embedding, or what `mix` made from one.")
            mixed = self.mix(embedding)
        x = jnp.moveaxis(x, 0, -2)
        cosines = place_cosines(x.shape[:-2])
        places = self.param("places", linen.initializers.zeros, (*x.shape[:-2], 1, _PLACE_FEATURES))
        where = Linear(self.width, name="where")(jnp.concatenate([cosines[..., None, :], places], axis=-1))
        v = Linear(self.width, name="lift")(x) + where
        if mixed is not None:
            amplitudes = Linear(cosines.shape[-1] * _CONTEXT_FIELDS, name="amplitudes")(mixed)
            fields = jnp.einsum(
                "...p,bpk->...bk", cosines, amplitudes.reshape(len(mixed), -1, _CONTEXT_FIELDS)
            )
            v = v + Linear(self.width, start_at_zero=True, name="fields")(fields)
        v = through_layers(self, (self.modes, self.periodic, self.padding), self.depth, v, mixed)
        output = Linear(self.features, start_at_zero=self.start_at_zero, name="output")
        return jnp.moveaxis(output(jnp.concatenate([v, x], axis=-1)), -2, 0)


class GatedEncoder(linen.Module):
    """Map a patch (batch, *space, frames * channels) to (batch, features).

    It reads the patch's changes and slopes at unit size, so that the same law looks alike in a violent
    start and in a faint end.
    """

    width: int
    channels: int
    features: int = 64

    @linen.compact
    def __call__(self, patch: Array) -> Float[Array, "batch features"]:
        frames = jnp.moveaxis(patch, 0, -2).reshape(*patch.shape[1:-1], len(patch), -1, self.channels)
        *space, _, window, _ = frames.shape
        last = frames[..., -1:, :]
        changes = (frames[..., :-1, :] - last) / np.arange(window - 1, 0, -1, dtype=np.float32)[:, None]
        slopes = [jnp.asarray(jnp.gradient(last, axis=axis)) for axis, size in enumerate(space) if size > 1]
        parts = [last, *(with_log_size(part) for part in (changes, *slopes) if part.size)]
        v = Linear(self.width, name="lift")(jnp.concatenate(parts, axis=-2).reshape(*space, len(patch), -1))
        v = bounded(through_layers(self, ((), (False,) * len(space), 0), 3, v, None))
        for axis, size in enumerate(space):
            cells = min(_CELLS[len(space) - 1], size)
            member = np.float32(np.arange(size) * cells // size == np.arange(cells)[:, None])
            v = jnp.moveaxis(jnp.tensordot(member / member.sum(1, keepdims=True), v, (1, axis)), 0, axis)
        flat = jnp.moveaxis(v, -2, 0).reshape(len(patch), -1)
        return Linear(self.features, name="output")(gelu(Linear(128, name="hidden")(flat)))


class _Layer(linen.Module):
    modes: tuple[int, ...]
    periodic: tuple[bool, ...]
    padding: int

    @linen.compact
    def __call__(self, v: Float[Array, "*space batch width"], context: Array | None) -> Array:
        v = bounded(v)
        parts = [v]
        for axis, periodic in enumerate(self.periodic):
            ringed = _padded(v, axis, (1, 1), "wrap" if periodic else "constant")
            parts += [jax.lax.slice_in_dim(ringed, at, at + v.shape[axis], axis=axis) for at in (0, 2)]
        if self.modes:
            parts.append(reduce(jnp.add, (self._filtered(v, axis) for axis in range(len(self.modes)))))
        return gated_change(parts, context)

    def _filtered(self, v: Array, axis: int) -> Array:
        width = v.shape[-1]
        kernel = self.param(
            f"kernel_{axis}", uniform, (self.modes[axis], width, 2 * width), -1 / width, 1 / width
        )
        padded = _padded(v, axis, (0, 0 if self.periodic[axis] else self.padding), "constant")
        return jax.lax.slice_in_dim(filter_along(padded, axis, kernel), 0, v.shape[axis], axis=axis)


def gated_change(parts: Sequence[Array], context: Array | None) -> Array:
    """What a layer adds, from the `parts` that it reads. Its weights belong to the calling module."""
    width = parts[0].shape[-1]
    h = Linear(2 * width, name="read")(jnp.concatenate(parts, axis=-1))
    if context is not None:
        scale, shift = jnp.split(Linear(4 * width, start_at_zero=True, name="film")(context), 2, axis=-1)
        h = h * (1 + scale) + shift
    gate, value = jnp.split(h, 2, axis=-1)
    return Linear(width, name="write")(gelu(gate) * value)


def through_layers(owner: linen.Module, sizes: tuple, depth: int, v: Array, context: Array | None) -> Array:
    """On a large grid they run as a loop whose gradient keeps one layer at a time."""
    names = [f"layer_{layer}" for layer in range(depth)]
    if owner.is_initializing() or v.size < _LARGE:
        return reduce(lambda v, name: v + _Layer(*sizes, name=name)(v, context), names, v)

    def through(v: Array, params: Any) -> tuple[Array, None]:
        change: Any = _Layer(*sizes, parent=None).apply({"params": params}, v, context)
        return v + change, None

    stacked = jax.tree.map(
        lambda *own: jnp.stack(own), *(owner.get_variable("params", name) for name in names)
    )
    return jax.lax.scan(jax.checkpoint(through), v, stacked)[0]


def bounded(v: Array) -> Array:
    """Small vectors as they are and large ones at unit size: products of products would overflow."""
    return v * jax.lax.rsqrt(1 + jnp.mean(v * v, axis=-1, keepdims=True))


def with_log_size(part: Float[Array, "*space batch frames c"]) -> Array:
    size = jnp.sqrt(jnp.mean(part**2, (*range(part.ndim - 3), -2), keepdims=True) + 1e-10)
    level = jnp.broadcast_to(1 + jnp.log(size) / 4, part[..., :1, :].shape)
    return jnp.concatenate([part / size, level], axis=-2)


def _padded(v: Array, axis: int, widths: tuple[int, int], mode: str) -> Array:
    return jnp.pad(v, [widths if other == axis else (0, 0) for other in range(v.ndim)], mode)


def place_cosines(space: Sequence[int]) -> Float[Array, "*space count"]:
    product = jnp.ones(1, jnp.float32)
    for size in space:
        count = min(_COSINES[len(space) - 1], size)
        waves = np.float32(np.cos(np.pi * np.outer(np.arange(size) + 0.5, np.arange(count)) / size))
        product = jnp.einsum("...p,xq->...xpq", product, waves).reshape(*product.shape[:-1], size, -1)
    return product
