"""The forecast as a pure function, in standard units. Training and a model share it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, struct
from jaxtyping import Array, Float

from jaxpde.nn.layers import unit_length
from jaxpde.piano.data.scaling import (
    ChangeSizes,
    filled,
    from_features,
    joined,
    separated,
    to_features,
    with_places,
)
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.batches import in_batches

Params = Any
Windows = Float[Array, "batch window *space c"]


def applied(network: linen.Module, params: Params, *inputs: Array) -> Array:
    """In full float32. A GPU would round each product at 5e-4, beside forecast errors of 1e-3."""
    with jax.default_matmul_precision("highest"):
        return network.apply(params, *inputs)  # type: ignore[return-value]


class NetworkWeights(NamedTuple):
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
    places: Float[Any, "*space k"] | None = None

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
        features, parts = with_places(features, self.places if self.architecture.scattered else None), []
        for encoder, params in zip(self.architecture.encoders, encoders, strict=True):
            sizes = (len(windows), *encoder.patch, features.shape[-1])
            tiles = [jax.lax.dynamic_slice(features, (0, *corner, 0), sizes) for corner in encoder.tiles]
            codes = applied(encoder.network(), params, jnp.concatenate(tiles))
            parts.append(unit_length(jnp.concatenate(jnp.split(codes, len(tiles)), axis=-1)))
        return unit_length(jnp.concatenate(parts, axis=-1))

    def advance(self, weights: NetworkWeights, windows: Windows, embedding: Array, given: Array) -> Windows:
        """The next window, in which the inputs are as `given`: one call of the operator."""
        shape, changes = self.architecture, self.changes
        windows, absent = filled(windows) if shape.masked else (windows, None)
        features = to_features(windows, changes)
        if shape.inputs:
            coming = to_features(filled(given)[0] if shape.masked else given)
            features = jnp.concatenate([features, coming], axis=-1)
            changes = changes and changes._replace(after=separated(changes.after, shape.inputs)[0])
        features = with_places(features, self.places)
        output = applied(shape.operator(), weights.operator, features, weights.shifted(embedding))
        following = from_features(output, separated(windows, shape.inputs)[0], changes)
        if absent is not None:
            following = jnp.where(separated(absent, shape.inputs)[0], jnp.nan, following)
        return joined(following, given, shape.inputs)


@struct.dataclass
class Operator:
    """A forecaster with its weights, as a `Stepper`. Its course is the latest window, and the embedding.

    Mixing each sample's own spectral kernel at the start would save arithmetic, but takes three times as
    long on a CPU: every call then reads a kernel for each sample from memory.
    """

    forecaster: Forecaster
    weights: NetworkWeights

    def begin(self, windows: Windows, embeddings: Array) -> tuple[Array, Array]:
        return windows, embeddings

    def advance(self, course: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Windows]:
        return course, self.forecaster.advance(self.weights, *course, given)

    def continued(self, course: tuple[Array, Array], frames: Windows) -> tuple[Array, Array]:
        return frames, course[1]
