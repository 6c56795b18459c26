"""The forecast as a pure function, in standard units. Training and a model share it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxpde.nn.layers import unit_length
from jaxpde.piano.data.scaling import ChangeSizes, filled, from_features, to_features
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.batches import in_batches

Params = Any
Windows = Float[Array, "batch window *space c"]


class Weights(NamedTuple):
    """The Flax parameters of each network, and the `shift` of the embeddings that adaptation can fit."""

    operator: Params
    encoders: Sequence[Params] = ()
    shift: Array | None = None

    def shifted(self, embedding: Array) -> Array:
        return embedding if self.shift is None else embedding + self.shift


@struct.dataclass
class Forecaster:
    """Embed a history once, then advance it a window at a time. It holds nothing that is trained."""

    architecture: Architecture = struct.field(pytree_node=False)
    changes: ChangeSizes | None

    def __call__(self, weights: Weights, history: Windows, known: Array, frames: int) -> Array:
        """The `frames` frames after each history, given its `known` parameters."""
        calls = math.ceil(frames / self.architecture.window)
        return self.rollout(weights, history, self.embed(weights.encoders, history, known), calls)[:, :frames]

    def embed(self, encoders: Sequence[Params], windows: Windows, known: Array) -> Float[Array, "batch d"]:
        """What the operator is told of the physics: the encoders' code, the known parameters, or nothing."""
        shape = self.architecture
        return self.encode(encoders, windows) if shape.encoders else known[:, : shape.embedding_size]

    def embed_in_batches(
        self, encoders: Sequence[Params], windows: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        return in_batches(partial(self.embed, encoders), windows, known)

    @jax.jit
    def encode(self, encoders: Sequence[Params], windows: Windows) -> Float[Array, "batch d"]:
        """Split each window into tiles, encode them, and merge the codes into one vector of length 1."""
        features = to_features(filled(windows)[0] if self.architecture.masked else windows)
        parts = []
        for encoder, params in zip(self.architecture.encoders, encoders, strict=True):
            sizes = (len(windows), *encoder.patch, features.shape[-1])
            tiles = [jax.lax.dynamic_slice(features, (0, *corner, 0), sizes) for corner in encoder.tiles]
            codes: Any = encoder.network().apply(params, jnp.concatenate(tiles))
            parts.append(unit_length(jnp.concatenate(jnp.split(codes, len(tiles)), axis=-1)))
        return unit_length(jnp.concatenate(parts, axis=-1))

    def advance(self, weights: Weights, windows: Windows, embedding: Array) -> Windows:
        """The next window: one call of the operator."""
        windows, absent = filled(windows) if self.architecture.masked else (windows, None)
        features, embedding = to_features(windows, self.changes), weights.shifted(embedding)
        output: Any = self.architecture.operator().apply(weights.operator, features, embedding)
        following = from_features(output, windows, self.changes)
        return following if absent is None else jnp.where(absent, jnp.nan, following)

    @partial(jax.jit, static_argnames="calls")
    def rollout(
        self, weights: Weights, windows: Windows, embedding: Array, calls: int
    ) -> Float[Array, "batch frames *space c"]:
        """Feed the operator its own output `calls` times.

        Mixing each sample's own spectral kernel beforehand would save arithmetic, but takes three times as
        long on a CPU: every call then reads a kernel for each sample from memory.
        """

        def call(current: Array, _: None) -> tuple[Array, Array]:
            following = self.advance(weights, current, embedding)
            return following, following

        frames = jnp.moveaxis(jax.lax.scan(call, windows, length=calls)[1], 0, 1)
        return frames.reshape(len(windows), -1, *windows.shape[2:])
