"""All that is compiled for a user's equation: an integrand and its slopes, on a fixed number of points."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.elements.weak.integrands import Integrand, Interior, Multipliers
from jaxpde.elements.weak.points import Point
from jaxpde.physics.terms.programs import staged
from jaxpde.training.machine import on_cpu

# Points in one call: few enough to stay in a CPU's cache, or enough to keep a GPU busy. Edges have few.
_IN_CELLS, _IN_CELLS_ON_A_GPU, _ELSEWHERE = 2**11, 2**16, 2**8
# Optimising these small programs further takes longer than it saves.
OPTIONS = {"xla_backend_optimization_level": 1}


class PointBatch(NamedTuple):
    """Points along the last axis of each array.

    A jet is a field's value and then its derivatives along a cell's edges, which `inverses` turn into its
    gradient. The unknown fields, which are the `given` ones, have their gradients in space.
    """

    places: Float[np.ndarray, "d n"]
    normals: Float[np.ndarray, "d n"]
    weights: Float[np.ndarray, " n"]
    regions: Float[np.ndarray, "sides n"]
    inverses: Float[np.ndarray, "sides d d n"]
    jets: Float[np.ndarray, "sides m 1+d n"]
    given: Float[np.ndarray, "unknown 1+d n"]


class KernelData(NamedTuple):
    constants: Mapping[str, Any]
    scales: Multipliers


def chunk_of(integrand: Integrand) -> int:
    if not isinstance(integrand, Interior):
        return _ELSEWHERE
    return _IN_CELLS if on_cpu() else _IN_CELLS_ON_A_GPU


def evaluate(integrand: Integrand, data: KernelData, batch: PointBatch) -> tuple[np.ndarray, np.ndarray]:
    """Weighted: the integrand (sides, rows, tests, n), and its slopes with the jets' axes before the last."""
    parts = [linearise(integrand, data, piece) for piece in pieces(batch, chunk_of(integrand))]
    count = len(batch.weights)
    values, slopes = (np.concatenate(own, axis=-1)[..., :count] for own in zip(*parts, strict=True))
    return values, slopes


def pieces(batch: PointBatch, size: int) -> Iterator[PointBatch]:
    """Of that size, the last filled up with copies of its last point."""
    count = len(batch.weights)
    for start in range(0, count, size):
        piece = PointBatch(*(np.empty((*array.shape[:-1], size), array.dtype) for array in batch))
        for own, array in zip(piece, batch, strict=True):
            own[..., : count - start], own[..., count - start :] = (
                array[..., start : start + size],
                array[..., -1:],
            )
        yield piece


@partial(jax.jit, static_argnums=0, compiler_options=OPTIONS)
def linearise(integrand: Integrand, data: KernelData, batch: PointBatch) -> tuple[Array, Array]:
    weighted = staged(partial(_weighted, integrand), data, jax.tree.map(lambda own: own[..., 0], batch))

    def one(row: PointBatch) -> tuple[Array, Array]:
        def both(jets: Any) -> tuple[Array, Array]:
            return (weighted(data, row._replace(jets=jets)),) * 2

        return jax.jacfwd(both, has_aux=True)(row.jets)[::-1]

    return jax.vmap(one, -1, -1)(batch)


def pull_back(integrand: Integrand, data: KernelData, batch: PointBatch, factors: np.ndarray) -> Any:
    """The slope in each constant of the weighted integrand, times `factors` and summed."""
    size = chunk_of(integrand)
    factors = np.pad(factors, [(0, 0)] * 3 + [(0, -len(batch.weights) % size)])
    each = zip(pieces(batch, size), np.split(factors, factors.shape[-1] // size, axis=-1), strict=True)
    return jax.tree.map(
        lambda *parts: np.sum(parts, axis=0), *(_pull_back(integrand, data, *own) for own in each)
    )


@partial(jax.jit, static_argnums=0, compiler_options=OPTIONS)
def _pull_back(integrand: Integrand, data: KernelData, batch: PointBatch, factors: Array) -> Any:
    weighted = staged(partial(_weighted, integrand), data, jax.tree.map(lambda own: own[..., 0], batch))

    def total(constants: Mapping[str, Array]) -> Array:
        return jnp.sum(
            jax.vmap(partial(weighted, data._replace(constants=constants)), -1, -1)(batch) * factors
        )

    return jax.grad(total)(data.constants)


def _weighted(integrand: Integrand, data: KernelData, row: Any) -> Array:
    sides = []
    for region, inverse, jets in zip(row.regions, row.inverses, row.jets, strict=True):
        values = [*jets[:, 0], *row.given[:, 0]]
        gradients = [*jnp.sum(inverse * jets[:, None, 1:], axis=2), *row.given[:, 1:]]
        nearby = [[*jets[:, 0] + data.scales.spacing * own, *row.given[:, 0]] for own in jets.T[1:]]
        sides.append(
            Point(
                row.places, row.normals, region.astype(jnp.int32), values, gradients, data.constants, nearby
            )
        )
    found = row.weights * integrand(sides, data.scales)
    if found.shape[2] == 1:
        return found
    along_edges = jnp.sum(found[:, :, 1:, None] * row.inverses[:, None], axis=2)
    return jnp.concatenate([found[:, :, :1], along_edges], axis=2)
