"""Embedding and rollout in standard units: the pure functions that training and a model share."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.nn.layers import unit_length
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.scaling import Changes, filled, from_features, to_features
from jaxpde.training.machine import cores, on_cpu

Weights = Any

# A CPU is fastest with what fits its cache, and an accelerator needs far more to be busy.
_POINTS_ON_A_CPU, _POINTS_ELSEWHERE = 2**11, 2**18
_MOST_THREADS = 4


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
    architecture: Architecture, weights: Weights, changes: Changes | None, windows: Array, embedding: Array
) -> Array:
    """The next window."""
    windows, absent = filled(windows) if architecture.masked else (windows, None)
    output: Any = architecture.operator().apply(weights, to_features(windows, changes), embedding)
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
    """Feed the operator its own output `calls` times.

    Mixing each sample's own spectral kernel beforehand would save arithmetic, but takes three times as long
    on a CPU: every call then reads a kernel for each sample from memory.
    """

    def call(current: Array, _: None) -> tuple[Array, Array]:
        following = advance(architecture, weights, changes, current, embeddings)
        return following, following

    frames = jnp.moveaxis(jax.lax.scan(call, windows, length=calls)[1], 0, 1)
    return frames.reshape(len(windows), -1, *windows.shape[2:])


def in_batches(function: Callable[..., Array], windows: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Apply a jitted function to rows in padded batches, which bounds both memory and compilations."""
    count, points = len(windows), _POINTS_ON_A_CPU if on_cpu() else _POINTS_ELSEWHERE
    most = max(points // int(np.prod(windows.shape[2:-1])), 1)
    size = min(most, 1 << (count - 1).bit_length())

    def of_batch(first: int) -> np.ndarray:
        rows = np.minimum(first + np.arange(size), count - 1)
        return np.asarray(function(*(array[rows] for array in (windows, *others))))

    # XLA shares a small batch among cores poorly, so several batches run at once.
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS) if on_cpu() else 1) as threads:
        return np.concatenate(list(threads.map(of_batch, range(0, count, size))))[:count]
