"""The function that a march finds: on each step, a polynomial in time of polynomials in the cells."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.elements.ansatz import (
    ElementFields,
    derivatives_in,
    inverse_tangents,
    located_in,
    on_the_host,
    traced_places,
)
from jaxpde.elements.history.epochs import Epoch, Epochs
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names, Read
from jaxpde.physics.expansion import expand
from jaxpde.polynomials import Orders
from jaxpde.solution.ansatz import UnknownForm

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class ElementHistory:
    """The epochs have a column for each field and then, unless they end there, for how much each gained by
    its last degree and stage. This ansatz adds that `gain` times more. It is NaN beyond the last epoch.
    """

    kind: ClassVar[str] = "elements.solution"

    names: Names
    epochs: Epochs
    basis: UnknownBasis
    vector: np.ndarray
    gain: float = 0.0

    @property
    def mesh(self) -> Mesh:
        return self.epochs.mesh

    @property
    def times(self) -> np.ndarray:
        return np.unique(np.concatenate([own.times for own in self.epochs.each]))

    @property
    def lifetimes(self) -> Float[np.ndarray, "cells 2"]:
        ends = np.array([-np.inf, *self.epochs.ends[1:-1], np.inf])
        return np.repeat(np.column_stack([ends[:-1], ends[1:]]), np.diff(self.epochs.first_cells), axis=0)

    @property
    def degree(self) -> int:
        return self.epochs.each[0].space.degree

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]:
        return self.basis.forms

    @property
    def periodic(self) -> tuple[str, ...]:
        periods = self.epochs.each[0].space.mesh.periods
        return tuple(name for name, own in zip(self.names.space, periods, strict=True) if own)

    @property
    def poorer(self) -> "ElementHistory | None":
        has_gains = len(self.epochs.each[0].shapes) > len(self.names.fields)
        return replace(self, gain=-1.0) if has_gains and not self.gain else None

    def columns(self, first: int) -> "ElementHistory":
        """With as many columns as there are fields."""
        own = slice(first, first + len(self.names.fields))
        each = [
            replace(epoch, shapes=epoch.shapes[own], series=epoch.series[own]) for epoch in self.epochs.each
        ]
        return replace(self, epochs=Epochs(each))

    def mixed(self, matrix: Float[np.ndarray, "columns fields"]) -> "ElementHistory":
        """Each field as a sum of the columns."""
        shares = [{n: own[n] for n in np.flatnonzero(own).tolist()} or {0: 0.0} for own in matrix.T]
        return replace(self, epochs=Epochs([epoch.blended(shares) for epoch in self.epochs.each]))

    def alike(
        self, others: Sequence["ElementHistory"], points: np.ndarray, regions: Any
    ) -> Float[np.ndarray, "fields n others"]:
        """The values of some that have its own mesh and steps."""
        times, reads = points[:, self._axis], [(name, ()) for name in self.names.fields]
        places = self.located(np.delete(points, self._axis, axis=1), times, regions)
        return np.transpose([own.values_in(reads, *places, times=times) for own in others])

    def constants(self) -> dict[str, float]:
        return self.basis.constants(self.vector)

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        times, places = points[:, self._axis], np.delete(points, self._axis, axis=1)
        return self.values_in(reads, *self.located(places, times, regions), normals, times=times)

    def located(
        self, places: np.ndarray, times: np.ndarray, regions: Any = None
    ) -> tuple[Int[np.ndarray, " n"], np.ndarray]:
        cells, barycentric = np.empty(len(times), int), np.empty((len(times), places.shape[1] + 1))
        for number, own in _groups(self.epochs.at(times)):
            sides = None if regions is None else np.asarray(regions)[own]
            cells[own], barycentric[own] = located_in(self.epochs.each[number].space.mesh, places[own], sides)
            cells[own] += self.epochs.first_cells[number]
        return cells, barycentric

    def values_in(
        self,
        reads: Sequence[Read],
        cells: np.ndarray,
        barycentric: np.ndarray,
        normals: Any = None,
        *,
        times: np.ndarray,
    ) -> Float[np.ndarray, "n reads"]:
        """A point whose cell does not live at its time is sought anew."""
        epochs, expansion = self.epochs, expand(tuple(reads), self.names, self.names.coordinates)
        numbers = np.searchsorted(epochs.first_cells[1:], cells, "right")
        if (is_stray := (times < epochs.ends[numbers]) | (times > epochs.ends[numbers + 1])).any():
            cells, barycentric, own = cells.copy(), barycentric.copy(), cells[is_stray]
            places = self.mesh.place(barycentric[is_stray, None], own)[:, 0]
            cells[is_stray], barycentric[is_stray] = self.located(
                places, times[is_stray], self.mesh.regions[own]
            )
            numbers = np.searchsorted(epochs.first_cells[1:], cells, "right")
        plain = np.empty((len(expansion.plains), len(cells)))
        for number, points in _groups(numbers):
            epoch = epochs.each[number]
            at_once = max(
                _NUMBERS_AT_ONCE // (epoch.space.nodes.shape[1] * max(own.shape[1] for own in epoch.shapes)),
                1,
            )
            for own in np.split(points, range(at_once, len(points), at_once)):
                there = cells[own] - epochs.first_cells[number], barycentric[own], times[own]
                plain[:, own] = self._plain(epoch, expansion.plains, *there)
        is_unreached = (times > epochs.ends[-1]) & (epochs.ends[-1] < self.basis.high[self._axis])
        return expansion.to_reads(np.where(is_unreached, np.nan, plain), normals).T

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        """The host finds each point's cell, and the Taylor series in time of its coefficients there."""
        axis, count, first = self._axis, len(self.names.fields), self.epochs.each[0]
        nodes, modes = first.space.nodes.shape[1], first.series[0].shape[1]

        def found(given: np.ndarray) -> tuple[np.ndarray, ...]:
            times = given[:, axis].clip(*self.epochs.ends[[0, -1]])
            cells, barycentric = self.located(np.delete(given, axis, axis=1), times)
            series, lengths = np.empty((len(times), modes, nodes, count)), np.empty(len(times))
            for number, own in _groups(self.epochs.at(times)):
                epoch, its = self.epochs.each[number], cells[own] - self.epochs.first_cells[number]
                lengths[own] = np.diff(epoch.times)[epoch.steps_at(times[own])]
                for order in range(modes):
                    scale = lengths[own, None, None] ** order / np.prod(np.arange(1, order + 1))
                    series[own, order] = scale * self._coefficients(
                        epoch, range(count), its, times[own], order
                    )
            return (
                cells,
                barycentric,
                inverse_tangents(self.mesh, cells, barycentric),
                series,
                lengths,
                given[:, axis] - times,
            )

        dimension = self.mesh.dimension
        shapes = (dimension + 1,), (dimension, dimension), (modes, nodes, count), (), ()
        cells, barycentric, inverses, series, lengths, beyond = on_the_host(found, points, *shapes)
        places = traced_places(self.mesh, jnp.delete(points, axis, axis=1), cells, barycentric, inverses)
        shares = (points[:, axis] - jax.lax.stop_gradient(points[:, axis]) + beyond) / lengths
        coefficients = series[:, -1]
        for order in reversed(range(modes - 1)):
            coefficients = coefficients * shares[:, None, None] + series[:, order]
        fields = jnp.sum(simplex.bernstein(places, self.degree, jnp)[:, :, None] * coefficients, axis=1)
        if self.epochs.ends[-1] < self.basis.high[axis]:
            fields = jnp.where(beyond[:, None] > 0, jnp.nan, fields)
        unknown = (self.basis.traced(self.vector, name, points) for name in self.names.unknown_fields)
        return jnp.column_stack([fields, *unknown])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        forms, bounds = self.basis.to_stored()
        description = {"names": asdict(self.names), "boundaries": self.mesh.boundaries, "unknowns": forms}
        return description, {"epochs": self.epochs.to_arrays(), "unknowns": self.vector, "bounds": bounds}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "ElementHistory":
        names = Names(**{name: tuple(value) for name, value in description["names"].items()})
        basis = UnknownBasis.from_stored(description["unknowns"], arrays["bounds"], names.coordinates)
        return cls(
            names, Epochs.from_arrays(arrays["epochs"], description["boundaries"]), basis, arrays["unknowns"]
        )

    @property
    def _axis(self) -> int:
        return self.names.coordinates.index(TIME)

    def _coefficients(
        self, epoch: Epoch, fields: Sequence[int], cells: np.ndarray, times: np.ndarray, order: int
    ) -> Float[np.ndarray, "n nodes fields"]:
        """Bernstein's, of a derivative in time."""
        (moments, which), nodes = np.unique(times, return_inverse=True), epoch.space.nodes[cells]

        def column(number: int) -> np.ndarray:
            mix, shapes = epoch.mix(number, moments, order), epoch.shapes[number]
            if len(moments) * epoch.space.size < 4 * nodes.size:
                return (mix @ shapes.T)[which[:, None], nodes]
            return (shapes[nodes] @ mix[which, :, None])[..., 0]

        count = len(self.names.fields)
        local = np.stack([column(n) + (self.gain and self.gain * column(n + count)) for n in fields], axis=-1)
        return epoch.space.from_local(local)

    def _plain(
        self,
        epoch: Epoch,
        plains: Sequence[tuple[int, Orders]],
        cells: np.ndarray,
        places: np.ndarray,
        times: np.ndarray,
    ) -> np.ndarray:
        axis, count, mesh = self._axis, len(self.names.fields), epoch.space.mesh
        pairs = np.unique(times, return_inverse=True)[1] * len(mesh) + cells
        _, once, which = np.unique(pairs, return_index=True, return_inverse=True)
        found, parts = np.empty((len(plains), len(cells))), mesh.select(cells[once])
        for order in {orders[axis] for field, orders in plains if field < count}:
            rows = [n for n, (field, orders) in enumerate(plains) if field < count and orders[axis] == order]
            fields = sorted({plains[n][0] for n in rows})
            coefficients = self._coefficients(epoch, fields, cells[once], times[once], order)
            in_space = [
                (fields.index(f), own[:axis] + own[axis + 1 :]) for f, own in (plains[n] for n in rows)
            ]
            found[rows] = derivatives_in(parts, coefficients, in_space, which, places)
        for own, (field, orders) in zip(found, plains, strict=True):
            if field >= count:
                name = self.names.unknown_fields[field - count]
                points = np.insert(mesh.place(places[:, None], cells)[:, 0], axis, times, axis=1)
                own[:] = self.vector[self.basis.places[name]] @ self.basis.table(name, points, orders)
        return found


def stored_fields(
    description: Mapping[str, Any], arrays: Mapping[str, Any]
) -> ElementFields | ElementHistory:
    """Steady or in time."""
    return (ElementHistory if "epochs" in arrays else ElementFields).from_stored(description, arrays)


def _groups(numbers: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each number that occurs, with the places where it does."""
    order = np.argsort(numbers, kind="stable")
    kinds, firsts = np.unique(numbers[order], return_index=True)
    return list(zip(kinds.tolist(), np.split(order, firsts[1:]), strict=False))
