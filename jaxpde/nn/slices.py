"""An operator and an encoder for values at scattered points, which exchange information through slices.

As in Transolver (Wu et al., 2024), each point joins a few slices softly, the slices' means attend to each
other, and each point reads them back. So the cost is linear in the points. Here a slice starts as a
neighbourhood in space, and the layers are gated as those of `GatedOperator` are.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.gated import CONTEXT, bounded, gated_change, with_log_size
from jaxpde.nn.layers import Linear, gelu

_OCTAVES, _PLACE_FEATURES = 4, 8
# A slice's first share of a point falls by e to this power at the distance of the next slice.
_SHARPNESS = 2.0


class SliceOperator(linen.Module):
    """Map (batch, points, inputs) to (batch, points, features).

    The last `dimensions` inputs are the coordinates, from -1 to 1. If `masked`, the one before them is 1 for
    a point and 0 for padding. If the points are `fixed`, each learns features of its own. If `personal`, an
    embedding of length 1 scales and shifts every layer, from a start that changes nothing.
    """

    features: int
    width: int
    dimensions: int
    slices: int = 64
    depth: int = 4
    fixed: bool = False
    masked: bool = False
    personal: bool = False
    start_at_zero: bool = False

    @linen.compact
    def __call__(self, x: Array, embedding: Array | None = None) -> Array:
        context = None
        if self.personal:
            if embedding is None:
                raise ValueError("A personal operator needs an embedding.")
            context = gelu(Linear(CONTEXT, name="context")(embedding * math.sqrt(embedding.shape[-1])))[
                :, None
            ]
        where = x[: 1 if self.fixed else None, :, -self.dimensions :]
        there = x[..., -self.dimensions - 1, None] if self.masked else jnp.ones_like(x[..., :1])
        waves = (where[..., None] * np.float32(np.pi / 2 * 2 ** np.arange(_OCTAVES))).reshape(
            *where.shape[:2], -1
        )
        places = [jnp.sin(waves), jnp.cos(waves)]
        if self.fixed:
            places.append(self.param("places", linen.initializers.zeros, (x.shape[1], _PLACE_FEATURES))[None])
        v = Linear(self.width, name="lift")(x) + Linear(self.width, name="where")(jnp.concatenate(places, -1))
        nearness = self._nearness(where)
        for layer in range(self.depth):
            v = v + _SliceLayer(name=f"layer_{layer}")(v, nearness, there, context)
        output = Linear(self.features, start_at_zero=self.start_at_zero, name="output")
        return output(jnp.concatenate([v, x], axis=-1))

    def _nearness(self, where: Array) -> Float[Array, "batch points slices"]:
        """The slices' centres start as an additive sequence, which fills a box evenly for any count."""
        ratio = (1.618034, 1.324718, 1.220744)[self.dimensions - 1]
        spread = (0.5 + np.outer(np.arange(self.slices), ratio ** -np.arange(1.0, self.dimensions + 1))) % 1
        centres = self.param("centres", lambda key: jnp.asarray(2 * spread - 1, jnp.float32))
        sharpness = jnp.exp(self.param("sharpness", linen.initializers.zeros, (self.slices,)))
        squares = (where**2).sum(-1, keepdims=True) - 2 * where @ centres.T + (centres**2).sum(-1)
        return -_SHARPNESS * self.slices ** (2 / self.dimensions) / 4 * sharpness * squares


class SliceEncoder(linen.Module):
    """Map (batch, points, frames * channels + dimensions) to (batch, features), on one set of points."""

    width: int
    channels: int
    dimensions: int
    slices: int = 32
    features: int = 64

    @linen.compact
    def __call__(self, x: Array) -> Float[Array, "batch features"]:
        frames = x[..., : -self.dimensions].reshape(*x.shape[:2], -1, self.channels)
        last, lags = frames[..., -1:, :], np.arange(frames.shape[2] - 1, 0, -1, dtype=np.float32)[:, None]
        changes = ((frames[..., :-1, :] - last) / lags).swapaxes(0, 1)
        parts = [last, *([with_log_size(changes).swapaxes(0, 1)] if changes.size else [])]
        read = jnp.concatenate(parts, axis=-2).reshape(*x.shape[:2], -1)
        layers = SliceOperator(
            2 * self.width, self.width, self.dimensions, self.slices, 2, True, name="layers"
        )
        pooled = gelu(layers(jnp.concatenate([read, x[..., -self.dimensions :]], axis=-1))).mean(axis=1)
        return Linear(self.features, name="output")(gelu(Linear(128, name="hidden")(pooled)))


class _SliceLayer(linen.Module):
    @linen.compact
    def __call__(self, v: Array, nearness: Array, there: Array, context: Array | None) -> Array:
        v, width, slices = bounded(v), v.shape[-1], nearness.shape[-1]
        shares = jax.nn.softmax(nearness + Linear(slices, name="slice")(v))
        sums = shares.mT @ (there * jnp.concatenate([v, jnp.ones_like(there)], axis=-1))
        # A slice's share of the points tells the shape of the domain. The floor calms one that is empty.
        sums = sums * slices / there.sum(axis=1, keepdims=True)
        means = sums[..., :-1] / (sums[..., -1:] + 1e-2)
        tokens = Linear(width, name="token")(jnp.concatenate([means, sums[..., -1:]], axis=-1))
        query, key, value = jnp.split(Linear(3 * width, name="attend")(tokens), 3, axis=-1)
        attended = jax.nn.softmax(query @ key.mT / math.sqrt(width)) @ value
        mixed = Linear(slices, name="mix")(tokens.mT).mT
        far = shares @ Linear(width, name="spread")(jnp.concatenate([means, attended, mixed], axis=-1))
        return gated_change([v, far], context)
