"""The members of a family on a common mesh, as `family/space.py` asks for them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import block_diag

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import History
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.ansatz import ElementFields, located_in
from jaxpde.elements.history.ansatz import ElementHistory
from jaxpde.elements.history.common import side_by_side
from jaxpde.elements.history.schedule import Schedule
from jaxpde.elements.scheme import ElementScheme
from jaxpde.elements.stepping.scheme import SteppingScheme
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.mesh.refinement import as_fine_as
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names, Read
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import values_by_column

# Points all over the domain, and some in every cell so that none misses a thin layer.
_EVEN_POINTS_PER_AXIS, _POINTS_PER_CELL, _MOST_POINTS = 1024, 8, 20_000
# A guess at the shapes that a field takes in time, for its memory.
_USUAL_SHAPES = 10


@dataclass(frozen=True, eq=False)
class ElementBasis:
    """`kept` has `rank` columns for each field."""

    kept: ElementFields

    @property
    def names(self) -> Names:
        return self.kept.names

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.kept.periodic

    @property
    def _rank(self) -> int:
        return self.kept.coefficients.shape[2] // len(self.names.fields)

    def blended(self, shares: Float[np.ndarray, "fields rank"]) -> ElementFields:
        basis = self.kept.coefficients.reshape(*self.kept.coefficients.shape[:2], *shares.shape)
        return replace(self.kept, coefficients=np.einsum("cnfr,fr->cnf", basis, shares))

    def values(self, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any) -> np.ndarray:
        return values_by_column(self.kept, self._rank, reads, points, normals, regions)

    def traced(self, points: Array, shares: Callable[[Array], Array], given: Array, members: Array) -> Array:
        own = shares(given)[members]
        return jnp.sum(self.kept.traced(points).reshape(own.shape) * own, axis=2)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.kept.to_stored()

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "ElementBasis":
        if "epochs" in arrays:
            return HistoryBasis(ElementHistory.from_stored(description, arrays))
        return cls(ElementFields.from_stored(description, arrays))


@dataclass(frozen=True, eq=False)
class HistoryBasis(ElementBasis):
    kept: Any

    @property
    def _rank(self) -> int:
        return len(self.kept.epochs.each[0].shapes) // len(self.names.fields)

    def blended(self, shares: Float[np.ndarray, "fields rank"]) -> Any:
        return self.kept.mixed(block_diag(*shares).T)

    def traced(self, points: Array, shares: Callable[[Array], Array], given: Array, members: Array) -> Array:
        own, labels = shares(given)[members], tuple(map(str, range(self._rank * len(self.names.fields))))
        columns = replace(self.kept, names=replace(self.names, fields=labels))
        return jnp.sum(columns.traced(points).reshape(own.shape) * own, axis=2)


class ElementMembers:
    """`mesh` is as fine as that of each member so far, and `degree` as high."""

    scheme: Any = ElementScheme

    def __init__(self, survey: Survey) -> None:
        self.parameters = Parameters.first(survey.problem)
        self.storing = self.scheme(survey, Budget(), History(ElementScheme.name))
        self.mesh, self.degree = self.storing.blank(self.parameters).mesh, 0

    def __len__(self) -> int:
        return len(self.mesh)

    def include(self, member: ElementFields) -> None:
        self.mesh = as_fine_as(self.mesh, member.mesh) if self.degree else member.mesh
        self.degree = max(self.degree, member.degree)

    def numbers(self, member: ElementFields | None = None) -> int:
        if member:
            return member.coefficients.size
        nodes = len(simplex.indices(self.mesh.dimension, self.degree))
        return len(self.mesh) * nodes * len(self.parameters.problem.fields)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mesh, volumes = self.mesh, self.mesh.volumes / self.mesh.volumes.sum()
        expected = min(_POINTS_PER_CELL, _MOST_POINTS / len(mesh))
        expected += _EVEN_POINTS_PER_AXIS * mesh.dimension * volumes
        cells = np.repeat(np.arange(len(mesh)), (expected + rng.random(len(mesh))).astype(int))
        points = mesh.place(rng.dirichlet(np.ones(mesh.dimension + 1), (len(cells), 1)), cells)[:, 0]
        return points, mesh.regions[cells], (volumes / expected)[cells]

    def proven(self, scheme: ElementScheme, near: ElementFields) -> None:
        """A solve from a neighbour begins on its mesh anyway."""

    def mixed(self, member: ElementFields, matrix: np.ndarray) -> ElementFields:
        return replace(member, coefficients=member.coefficients @ matrix, below=None, walls=())

    def reduced_basis(self, columns: Sequence[Sequence[ElementFields]]) -> ElementBasis:
        """Members of the commonest origin are held exactly, and any others are interpolated."""
        members = list(dict.fromkeys(member for own in columns for member in own))
        origins = Counter(member.origin for member in members)
        base = max(members, key=lambda member: (origins[member.origin], len(member.mesh)))
        mesh = reduce(as_fine_as, meshes := dict.fromkeys(member.mesh for member in members), base.mesh)
        space = LagrangeSpace(mesh, max(member.degree for member in members))
        basis = np.zeros((space.size, len(columns), max(map(len, columns))))
        for shared in ([member for member in members if member.mesh is own] for own in meshes):
            places = located_in(shared[0].mesh, space.places, space.regions)
            for member in shared:
                values = member.values_in([(name, ()) for name in member.names.fields], *places)
                for field, own in enumerate(columns):
                    basis[:, field, [n for n, other in enumerate(own) if other is member]] = values[
                        :, [field]
                    ]
        coefficients = space.coefficients(basis.reshape(space.size, -1))
        return ElementBasis(
            ElementFields(base.names, mesh, coefficients, base.basis, base.vector, base.origin)
        )

    def to_arrays(self, members: Sequence[ElementFields]) -> dict[str, Any]:
        def joined(*arrays: np.ndarray) -> dict[str, np.ndarray]:
            shapes = np.array([own.shape for own in arrays])
            return {"joined": np.concatenate([own.ravel() for own in arrays]), "shapes": shapes}

        return {"members": jax.tree.map(joined, *map(self.storing.to_arrays, members))}

    def from_arrays(self, arrays: Mapping[str, Any]) -> list[ElementFields]:
        def member(number: int) -> ElementFields:
            def part(own: Mapping[str, np.ndarray]) -> np.ndarray:
                start, shape = own["shapes"][:number].prod(axis=1).sum(), own["shapes"][number]
                return own["joined"][start : start + shape.prod()].reshape(shape)

            stored = jax.tree.map(part, arrays["members"], is_leaf=lambda own: "joined" in own)
            return self.storing.from_arrays(stored, self.parameters)

        return [member(number) for number in range(len(arrays["places"]))]


class HistoryMembers(ElementMembers):
    """In time."""

    scheme = SteppingScheme
    schedule: Schedule | None = None

    def include(self, member: Any) -> None:
        own = Schedule.of(member.epochs)
        self.schedule = self.schedule.joined(own) if self.schedule else own
        self.mesh, self.degree = self.schedule.mesh, self.schedule.degree

    def numbers(self, member: Any = None) -> int:
        if member:
            return sum(own.size for epoch in member.epochs.each for own in epoch.shapes)
        return _USUAL_SHAPES * super().numbers()

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Half of the times are even, and half have every step alike."""
        assert self.schedule
        places, regions, volumes = map(
            np.concatenate, zip(*(ElementMembers.sample(self, rng) for _ in "12"), strict=True)
        )
        lengths = np.diff(times := self.schedule.times)
        chances = (lengths / lengths.sum() + 1 / len(lengths)) / 2
        steps = rng.choice(len(lengths), len(places), p=chances)
        axis = self.parameters.problem.domain.coordinates.index(TIME)
        points = np.insert(places, axis, times[steps] + lengths[steps] * rng.random(len(steps)), axis=1)
        return points, regions, volumes * (lengths / chances)[steps]

    def mixed(self, member: Any, matrix: np.ndarray) -> Any:
        return member.mixed(matrix)

    def reduced_basis(self, columns: Sequence[Sequence[Any]]) -> HistoryBasis:
        rank = max(map(len, columns))
        each = [
            (own[n], field) if n < len(own) else None
            for field, own in enumerate(columns)
            for n in range(rank)
        ]
        return HistoryBasis(replace(columns[0][0], epochs=side_by_side(each)))


def members_of(survey: Survey) -> ElementMembers:
    return (HistoryMembers if TIME in survey.problem.domain.bounds else ElementMembers)(survey)


def at_nodes(fields: ElementFields, space: LagrangeSpace) -> Float[np.ndarray, "size m"]:
    """On any mesh of the same domain. Each node is read in its own region."""
    return fields.values([(name, ()) for name in fields.names.fields], space.places, None, space.regions)
