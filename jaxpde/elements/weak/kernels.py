"""All that is compiled for a user's equation: an integrand and its slopes, on a fixed number of points."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.elements.weak.integrands import Integrand, Interior, Multipliers, StoredAmounts
from jaxpde.elements.weak.points import Point
from jaxpde.physics.recorded.programs import staged
from jaxpde.training.machine import on_cpu

# Points in one call: few enough to stay in a CPU's cache, or enough to keep a GPU busy. Edges have few.
_IN_CELLS, _IN_CELLS_ON_A_GPU, _ELSEWHERE = 2**11, 2**16, 2**8
# Optimising these small programs further takes longer than it saves.
OPTIONS = {"xla_backend_optimization_level": 1}


class PointBatch(NamedTuple):
    """Points along the last axis of each array.

    A jet is a field's value and then its derivatives along a cell's edges, which `inverses` turn into its
    gradient. The unknown fields, which are the `given` ones, have their gradients in space.

    In time there are the `times` too, and the jets of the fields' derivatives, one order after another. Those
    may have values alone. Without the rates of what is `stored`, the chain rule gives them.
    """

    places: Float[np.ndarray, "d n"]
    normals: Float[np.ndarray, "d n"]
    weights: Float[np.ndarray, " n"]
    regions: Float[np.ndarray, "sides n"]
    inverses: Float[np.ndarray, "sides d d n"]
    jets: Float[np.ndarray, "sides m 1+d n"]
    given: Float[np.ndarray, "unknown 1+d n"]
    times: Float[np.ndarray, " n"] | None = None
    rates: Float[np.ndarray, "sides order*m 1+d n"] | None = None
    stored: Float[np.ndarray, "k n"] | None = None


class KernelData(NamedTuple):
    constants: Mapping[str, Any]
    scales: Multipliers


def chunk_of(integrand: Integrand) -> int:
    if not (isinstance(integrand, Interior) or (isinstance(integrand, StoredAmounts) and integrand.in_cells)):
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
        yield PointBatch(*(None if own is None else padded(own[..., start:], size) for own in batch))  # type: ignore[arg-type]


def padded(array: np.ndarray, size: int) -> np.ndarray:
    found, count = np.empty((*array.shape[:-1], size), array.dtype), array.shape[-1]
    found[..., :count], found[..., count:] = array[..., :size], array[..., -1:]
    return found


def values_of(integrand: Integrand, data: KernelData, batch: PointBatch) -> np.ndarray:
    """As `evaluate`, without the slopes."""
    parts = [weighted(integrand, data, piece) for piece in pieces(batch, chunk_of(integrand))]
    return np.concatenate(parts, axis=-1)[..., : len(batch.weights)]


@partial(jax.jit, static_argnums=0, compiler_options=OPTIONS)
def weighted(integrand: Integrand, data: KernelData, batch: PointBatch) -> Array:
    function, still = _staged(integrand, data, batch)
    values = jax.lax.optimization_barrier(jax.vmap(lambda row: function(data, row, still), -1, -1)(batch))
    return batch.weights * _turned(values, batch.inverses[:, None])


@partial(jax.jit, static_argnums=0, compiler_options=OPTIONS)
def linearise(integrand: Integrand, data: KernelData, batch: PointBatch) -> tuple[Array, Array]:
    """The slopes are taken in space, where they are often constant, and only then turned to the cells."""
    function, still = _staged(integrand, data, batch)

    def one(row: PointBatch) -> tuple[Array, Array]:
        return jax.jacfwd(lambda change: (function(data, row, change),) * 2, has_aux=True)(still)[::-1]

    values, slopes = jax.lax.optimization_barrier(jax.vmap(one, -1, -1)(batch))
    slopes = jax.lax.optimization_barrier(_turned(slopes, batch.inverses[:, None]))
    by_side = batch.inverses[:, None, :, :, None, None, None]
    return batch.weights * _turned(values, batch.inverses[:, None]), batch.weights * _turned(
        slopes, by_side, 2
    )


def pull_back(
    integrand: Integrand, data: KernelData, batch: PointBatch, factors: np.ndarray
) -> dict[str, Any]:
    """The slopes in the constants of the weighted integrand, times `factors` and summed."""
    size = chunk_of(integrand)
    factors = np.pad(factors, [(0, 0)] * 3 + [(0, -len(batch.weights) % size)])
    each = zip(pieces(batch, size), np.split(factors, factors.shape[-1] // size, axis=-1), strict=True)
    return jax.tree.map(
        lambda *parts: np.sum(parts, axis=0), *(_pull_back(integrand, data, *own) for own in each)
    )


@partial(jax.jit, static_argnums=0, compiler_options=OPTIONS)
def _pull_back(integrand: Integrand, data: KernelData, batch: PointBatch, factors: Array) -> Any:
    function, still = _staged(integrand, data, batch)

    def total(constants: Mapping[str, Array]) -> Array:
        values = jax.vmap(lambda row: function(data._replace(constants=constants), row, still), -1, -1)(batch)
        return jnp.sum(batch.weights * _turned(values, batch.inverses[:, None]) * factors)

    return jax.grad(total)(data.constants)


def _staged(integrand: Integrand, data: KernelData, batch: PointBatch) -> tuple[Any, Array]:
    """The integrand at one point, and a change of nothing to its fields."""
    row, still = jax.tree.map(lambda own: own[..., 0], batch), jnp.zeros(batch.jets.shape[:-1])
    return staged(partial(_in_space, integrand), data, row, still), still


def _in_space(integrand: Integrand, data: KernelData, row: Any, changes: Array) -> Array:
    """`changes` are added to each field's value and to its gradient in space."""
    sides, given = [], {}
    if row.stored is not None:
        keys = [(own.digest, key) for own in integrand.functions for key in own.stored]  # type: ignore[attr-defined]
        given = dict(zip(keys, row.stored, strict=True))
    for side, (inverse, jets, change) in enumerate(zip(row.inverses, row.jets, changes, strict=True)):
        own = _changed(jets, inverse, change)
        values, gradients = [*own[0], *row.given[:, 0]], [*own[1], *row.given[:, 1:]]
        for rates in () if row.rates is None else row.rates[side].reshape(-1, len(jets), row.rates.shape[2]):
            own = _changed(rates, inverse, change := data.scales.shift * change)
            values, gradients = [*values, *own[0]], [*gradients, *own[1]]
        along_edges = jets.T[1:] + _inverted(inverse) @ changes[side].T[1:]
        nearby = [[*data.scales.spacing * along] for along in along_edges]
        where = row.places, row.normals, row.times, row.regions[side].astype(jnp.int32)
        sides.append(Point(*where, values, gradients, data.constants, nearby, given))
    return integrand(sides, data.scales)


def _changed(jets: Array, inverse: Array, change: Array) -> tuple[Array, Array]:
    """Values and gradients in space."""
    gradients = sum(along[:, None] * column for along, column in zip(jets.T[1:], inverse.T, strict=False))
    return jets[:, 0] + change[:, 0], gradients + change[:, 1:]


def _inverted(matrix: Array) -> Array:
    """By cofactors, which need no call to LAPACK at each point."""
    if len(matrix) == 1:
        return 1 / matrix
    if len(matrix) == 2:
        cofactors = matrix[::-1, ::-1] * np.array([[1, -1], [-1, 1]])
    else:
        cofactors = jnp.cross(jnp.roll(matrix, -1, 0), jnp.roll(matrix, 1, 0))
    return cofactors.T / (matrix[0] @ cofactors[0])


def _turned(array: Array, inverses: Any, axis: int = -2) -> Array:
    """From a jet in space to one along the cell's edges. `inverses` has two axes where the jet has one."""
    if array.shape[axis] == 1:
        return array
    value, *parts = jnp.split(array, array.shape[axis], axis)
    rows = jnp.unstack(inverses, axis=axis - (axis < 0))
    return jnp.concatenate([value, sum(part * row for part, row in zip(parts, rows, strict=True))], axis)
