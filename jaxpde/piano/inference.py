"""Embedding and rollout in standard units: the pure functions that training and a model share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.nn.layers import unit_length
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.scaling import Changes, filled, from_features, to_features

Weights = Any

_POINTS_PER_BATCH = 4096


@partial(jax.jit, static_argnames="architecture")
def embed(architecture: Architecture, weights: Sequence[Weights], windows: Array) -> Float[Array, "batch d"]:
    """Split each window into tiles, encode them, and merge the codes into one vector of length 1."""
    features = to_features(filled(windows)[0] if architecture.masked else windows)
    parts = []
    for encoder, own in zip(architecture.encoders, weights, strict=True):
        tiles = [
            jax.lax.dynamic_slice(
                features, (0, *corner, 0), (len(windows), *encoder.patch, features.shape[-1])
            )
            for corner in encoder.tiles
        ]
        codes: Any = encoder.network().apply(own, jnp.concatenate(tiles))
        parts.append(unit_length(jnp.concatenate(jnp.split(codes, len(tiles)), axis=-1)))
    return (
        unit_length(jnp.concatenate(parts, axis=-1)) if parts else jnp.zeros((len(windows), 0), jnp.float32)
    )


def conditions(
    architecture: Architecture, weights: Sequence[Weights], windows: np.ndarray, known: np.ndarray
) -> Float[np.ndarray, "batch d"]:
    """What personalises the operator: the windows' embeddings, their `known` parameters, or nothing."""
    if architecture.encoders:
        return in_batches(partial(embed, architecture, weights), windows)
    return known[:, : architecture.embedding_size]


def advance(
    architecture: Architecture, weights: Weights, changes: Changes | None, windows: Array, **condition: Any
) -> Array:
    """The next window. `condition` is the operator's `embedding` or its `mixed` kernels."""
    windows, absent = filled(windows) if architecture.masked else (windows, None)
    output: Any = architecture.operator().apply(weights, to_features(windows, changes), **condition)
    following = from_features(output, windows, changes)
    return following if absent is None else jnp.where(absent, jnp.nan, following)


@partial(jax.jit, static_argnames=("architecture", "calls"))
def rollout(
    architecture: Architecture,
    calls: int,
    weights: Weights,
    changes: Changes | None,
    windows: Array,
    embeddings: Array,
) -> Float[Array, "batch frames *space c"]:
    """Personalise the operator once, then feed it its own output `calls` times."""
    condition: dict[str, Any] = {}
    if architecture.embedding_size:
        condition["mixed"] = architecture.operator().apply(weights, embeddings, method="mix")

    def call(current: Array, _: None) -> tuple[Array, Array]:
        following = advance(architecture, weights, changes, current, **condition)
        return following, following

    frames = jnp.moveaxis(jax.lax.scan(call, windows, length=calls)[1], 0, 1)
    return frames.reshape(len(windows), -1, *windows.shape[2:])


def in_batches(function: Callable[..., Array], windows: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Apply a jitted function to rows in padded batches, which bounds both memory and compilations."""
    count = len(windows)
    most = max(_POINTS_PER_BATCH // int(np.prod(windows.shape[2:-1])), 1)
    size = min(most, 1 << (count - 1).bit_length())
    batches = (np.minimum(first + np.arange(size), count - 1) for first in range(0, count, size))
    results = [np.asarray(function(*(array[rows] for array in (windows, *others)))) for rows in batches]
    return np.concatenate(results)[:count]
