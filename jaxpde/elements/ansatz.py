"""The function that elements find: a polynomial in each cell of a mesh, and the unknown coefficients."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.physics.at import Names, Read
from jaxpde.physics.expansion import expand
from jaxpde.polynomials import Orders
from jaxpde.solution.ansatz import UnknownForm

_POINTS_AT_ONCE = 2**13
# A point outside takes the value of its nearest cell at no more than this share of it beyond.
_REACH = 0.1
_ON_A_SIDE = 1e-9


class WallBends(NamedTuple):
    """What is added on some sides, numbered as `cell * (d + 1) + side`, to each field's outward derivative.

    For a field that `is_value`, it is added to the value.
    """

    sides: Int[np.ndarray, " m"]
    coefficients: Float[np.ndarray, "m nodes fields"]
    is_value: np.ndarray

    def at(self, cells: np.ndarray, places: np.ndarray) -> Float[np.ndarray, "n fields"]:
        sides = cells * places.shape[1] + places.argmin(axis=1)
        rows = np.searchsorted(self.sides, sides).clip(max=len(self.sides) - 1)
        degree = simplex.degree_of(places.shape[1] - 1, self.coefficients.shape[1])
        found = (simplex.bernstein(places[:, None], degree) @ self.coefficients[rows])[:, 0]
        return found * ((self.sides[rows] == sides) & (places.min(axis=1) < _ON_A_SIDE))[:, None]


@dataclass(frozen=True, eq=False)
class ElementFields:
    """`coefficients` are Bernstein's. Those `below` are the solution of one degree less, if it is known.

    `origin` names the first mesh, from which this one was refined. `walls` correct the fluxes through walls
    with given values, for this solution and then for the one below.
    """

    kind: ClassVar[str] = "elements.solution"

    names: Names
    mesh: Mesh
    coefficients: Float[np.ndarray, "cells nodes fields"]
    basis: UnknownBasis
    vector: np.ndarray
    origin: str
    below: Float[np.ndarray, "cells nodes fields"] | None = None
    walls: tuple[WallBends, ...] = ()

    @property
    def degree(self) -> int:
        return simplex.degree_of(self.mesh.dimension, self.coefficients.shape[1])

    @property
    def unknowns(self) -> tuple[UnknownForm, ...]:
        return self.basis.forms

    @property
    def periodic(self) -> tuple[str, ...]:
        return tuple(name for name, own in zip(self.names.coordinates, self.mesh.periods, strict=True) if own)

    @property
    def poorer(self) -> "ElementFields | None":
        return (
            None
            if self.below is None
            else replace(self, coefficients=self.below, below=None, walls=self.walls[1:])
        )

    def carrying(
        self, coefficients: Float[np.ndarray, "cells nodes fields"], names: Names
    ) -> "ElementFields":
        return replace(self, names=names, coefficients=coefficients, below=None, walls=())

    def constants(self) -> dict[str, float]:
        return self.basis.constants(self.vector)

    def values(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any = None, regions: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        return self.values_in(reads, *located_in(self.mesh, points, regions), normals)

    def values_in(
        self, reads: Sequence[Read], cells: np.ndarray, barycentric: np.ndarray, normals: Any = None
    ) -> Float[np.ndarray, "n reads"]:
        expansion = expand(tuple(reads), self.names, self.names.coordinates)
        plain = np.empty((len(expansion.plains), len(cells)))
        for start in range(0, len(cells), _POINTS_AT_ONCE):
            part = slice(start, start + _POINTS_AT_ONCE)
            plain[:, part] = self._plain(expansion.plains, cells[part], barycentric[part])
            if self.walls and normals is not None:
                bends, is_value = self.walls[0].at(cells[part], barycentric[part]), self.walls[0].is_value
                for own, (field, orders) in zip(plain, expansion.plains, strict=True):
                    if field < len(is_value) and sum(orders) == 1 - is_value[field]:
                        own[part] += bends[:, field] * np.prod(normals[part] ** np.array(orders), axis=1)
        return expansion.to_reads(plain, normals).T

    def traced(self, points: Float[Array, "n d"]) -> Float[Array, "n fields"]:
        def found(given: np.ndarray) -> tuple[np.ndarray, ...]:
            return *(own := self.mesh.locate(given)), inverse_tangents(self.mesh, *own)

        dimension = self.mesh.dimension
        cells, *there = on_the_host(found, points, (dimension + 1,), (dimension, dimension))
        basis = simplex.bernstein(traced_places(self.mesh, points, cells, *there), self.degree, jnp)
        fields = jnp.sum(basis[:, :, None] * jnp.asarray(self.coefficients, points.dtype)[cells], axis=1)
        return jnp.column_stack(
            [fields, *(self.basis.traced(self.vector, n, points) for n in self.names.unknown_fields)]
        )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        forms, bounds = self.basis.to_stored()
        arrays = {"mesh": self.mesh.to_arrays(), "coefficients": self.coefficients, "unknowns": self.vector}
        arrays |= {"bounds": bounds}
        description = {"names": asdict(self.names), "boundaries": self.mesh.boundaries, "unknowns": forms}
        arrays |= {f"walls {number}": own._asdict() for number, own in enumerate(self.walls)}
        description["origin"] = self.origin
        return description, arrays | ({} if self.below is None else {"below": self.below})

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "ElementFields":
        names = Names(**{name: tuple(value) for name, value in description["names"].items()})
        basis = UnknownBasis.from_stored(description["unknowns"], arrays["bounds"], names.coordinates)
        mesh = Mesh.from_arrays(arrays["mesh"], description["boundaries"])
        return cls(
            names,
            mesh,
            arrays["coefficients"],
            basis,
            arrays["unknowns"],
            description["origin"],
            arrays.get("below"),
            tuple(WallBends(**arrays[name]) for name in ("walls 0", "walls 1") if name in arrays),
        )

    def _plain(
        self, plains: Sequence[tuple[int, Orders]], cells: np.ndarray, places: np.ndarray
    ) -> list[np.ndarray]:
        count = len(self.names.fields)
        own = derivatives_in(self.mesh, self.coefficients, [p for p in plains if p[0] < count], cells, places)
        return [
            own.pop(0) if field < count else self._unknown(field - count, orders, cells, places)
            for field, orders in plains
        ]

    def _unknown(self, number: int, orders: Orders, cells: np.ndarray, places: np.ndarray) -> np.ndarray:
        name, points = self.names.unknown_fields[number], self.mesh.place(places[:, None], cells)[:, 0]
        return self.vector[self.basis.places[name]] @ self.basis.table(name, points, orders)


def located_in(
    mesh: Mesh, points: np.ndarray, regions: Any = None
) -> tuple[Int[np.ndarray, " n"], np.ndarray]:
    cells, places = mesh.locate(points, None if regions is None else np.asarray(regions))
    places = places.clip(-_REACH)
    return cells, places / places.sum(axis=1, keepdims=True)


def derivatives_in(
    mesh: Mesh,
    coefficients: np.ndarray,
    plains: Sequence[tuple[int, Orders]],
    cells: np.ndarray,
    places: np.ndarray,
) -> list[np.ndarray]:
    """For each field's number with its orders along the axes, the values at barycentric places."""
    degree, found = simplex.degree_of(mesh.dimension, coefficients.shape[1]), dict[Orders, np.ndarray]()
    for orders in {orders for _, orders in plains}:
        if not any(orders):
            found[orders] = (simplex.bernstein(places[:, None], degree) @ coefficients[cells])[:, 0]
        elif orders not in found:
            axes = np.repeat(np.arange(len(orders)), orders)[1:]
            gradients = _gradients(
                mesh, cells, _differentiated(mesh, coefficients, cells, axes), places[:, None]
            )
            for axis, own in enumerate(
                np.eye(len(orders), dtype=int) + np.bincount(axes, minlength=len(orders))
            ):
                found[tuple(own.tolist())] = gradients[:, 0, axis]
    return [found[orders][:, field] for field, orders in plains]


def on_the_host(
    function: Callable[[np.ndarray], Sequence[np.ndarray]],
    points: Float[Array, "n d"],
    *shapes: tuple[int, ...],
) -> tuple[Array, ...]:
    """What a function of NumPy's gives for each point: a cell, and arrays of these shapes, as constants."""
    dtype, count, sizes = points.dtype, len(points), [math.prod(own) for own in shapes]

    def called(words: np.ndarray) -> tuple[np.ndarray, ...]:
        given = np.ascontiguousarray(words).view(dtype).astype(float)
        cells, *parts = function(np.nan_to_num(given).reshape(-1, given.shape[-1]))
        numbers = np.hstack([own.reshape(len(cells), -1) for own in parts]).astype(dtype)
        found = cells.astype(np.int32), numbers.view(np.uint16).reshape(*numbers.shape, -1)
        return tuple(own.reshape(*given.shape[:-1], *own.shape[1:]) for own in found)

    results = ((count,), np.int32), ((count, sum(sizes), dtype.itemsize // 2), np.uint16)
    # As raw words, since a thread that runs the callback may not know that x64 is on, and would round them.
    words = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(points), np.uint16).reshape(count, -1)
    structures = tuple(jax.ShapeDtypeStruct(*own) for own in results)
    cells, words = jax.pure_callback(called, structures, words, vmap_method="expand_dims")
    parts = jnp.split(jax.lax.bitcast_convert_type(words, dtype), np.cumsum(sizes)[:-1], axis=1)
    return cells, *(own.reshape(count, *shape) for own, shape in zip(parts, shapes, strict=True))


def inverse_tangents(mesh: Mesh, cells: np.ndarray, places: np.ndarray) -> Float[np.ndarray, "n d d"]:
    return simplex.inverted(mesh.tangents(places[:, None], cells)[:, 0])[0]


def traced_places(
    mesh: Mesh, points: Float[Array, "n d"], cells: Array, found: Array, inverses: Array
) -> Float[Array, "n d+1"]:
    """The barycentric coordinates that the host has `found`, as a function of the points."""
    dtype, fixed = points.dtype, jax.lax.stop_gradient(points)
    bends = jnp.asarray(np.concatenate([mesh.bends, np.zeros((1, *mesh.bends.shape[1:]))]), dtype)
    own = bends[jnp.asarray(mesh.bent, np.int32)[cells]]
    edges = jnp.asarray(mesh.corners[:, 1:] - mesh.corners[:, :1], dtype)[cells]

    def offsets(places: Array) -> Array:
        curved = jnp.sum(simplex.bernstein(places, mesh.degree, jnp)[:, :, None] * own, axis=1)
        return jnp.sum(places[:, 1:, None] * edges, axis=1) + curved

    # Each step of Newton's method leaves the value as it is, and makes one more derivative exact.
    places = found
    for _ in range(3 if len(mesh.bends) else 1):
        step = jnp.sum((points - fixed - (offsets(places) - offsets(found)))[:, :, None] * inverses, axis=1)
        places += jnp.column_stack([-step.sum(axis=1), step])
    return places


def _differentiated(mesh: Mesh, coefficients: np.ndarray, cells: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """In a curved cell a derivative is no polynomial, and is interpolated."""
    if not len(axes):
        return coefficients[cells]
    cells, back = np.unique(cells, return_inverse=True)
    own, shape = (
        coefficients[cells],
        (mesh.dimension, simplex.degree_of(mesh.dimension, coefficients.shape[1])),
    )
    for axis in axes:
        own = simplex.from_nodes(*shape) @ _gradients(mesh, cells, own, simplex.nodes(*shape))[:, :, axis]
    return own[back]


def _gradients(
    mesh: Mesh, cells: np.ndarray, coefficients: np.ndarray, places: np.ndarray
) -> Float[np.ndarray, "n q d m"]:
    dimension = mesh.dimension
    degree = simplex.degree_of(dimension, coefficients.shape[1])
    slopes = simplex.derivatives(dimension, degree) @ coefficients[:, None]
    along_edges = (simplex.bernstein(places, degree - 1)[..., None, :, :] @ slopes).swapaxes(1, 2)
    return simplex.inverted(mesh.tangents(places, cells))[0] @ along_edges
