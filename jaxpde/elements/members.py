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

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import History
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.ansatz import ElementFields, located_in
from jaxpde.elements.scheme import ElementScheme
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.refinement import bisected
from jaxpde.physics.at import Names, Read
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import values_by_column

# Points all over the domain, and some in every cell so that none misses a thin layer.
_EVEN_POINTS_PER_AXIS, _POINTS_PER_CELL, _MOST_POINTS = 1024, 8, 20_000
# A cell is coarser than another if its volume is this many times as great. A bisection makes it two.
_COARSER = 1.5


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

    def blended(self, shares: Float[np.ndarray, "fields rank"]) -> ElementFields:
        basis = self.kept.coefficients.reshape(*self.kept.coefficients.shape[:2], *shares.shape)
        return replace(self.kept, coefficients=np.einsum("cnfr,fr->cnf", basis, shares))

    def values(self, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any) -> np.ndarray:
        rank = self.kept.coefficients.shape[2] // len(self.names.fields)
        return values_by_column(self.kept, rank, reads, points, normals, regions)

    def traced(self, points: Array, shares: Callable[[Array], Array], given: Array, members: Array) -> Array:
        own = shares(given)[members]
        return jnp.sum(self.kept.traced(points).reshape(own.shape) * own, axis=2)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.kept.to_stored()

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "ElementBasis":
        return cls(ElementFields.from_stored(description, arrays))


class ElementMembers:
    """`mesh` is as fine as that of each member so far, and `degree` as high."""

    scheme = ElementScheme

    def __init__(self, survey: Survey) -> None:
        self.parameters = Parameters.first(survey.problem)
        self.storing = ElementScheme(survey, Budget(), History(ElementScheme.name))
        self.mesh, self.degree = self.storing.blank(self.parameters).mesh, 0

    def __len__(self) -> int:
        return len(self.mesh)

    def include(self, member: ElementFields) -> None:
        self.mesh = _as_fine_as(self.mesh, member.mesh) if self.degree else member.mesh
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
        mesh = reduce(_as_fine_as, meshes := dict.fromkeys(member.mesh for member in members), base.mesh)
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


def at_nodes(fields: ElementFields, space: LagrangeSpace) -> Float[np.ndarray, "size m"]:
    """On any mesh of the same domain. Each node is read in its own region."""
    return fields.values([(name, ()) for name in fields.names.fields], space.places, None, space.regions)


def _as_fine_as(mesh: Mesh, other: Mesh) -> Mesh:
    """Bisected until no cell is coarser than one of the other's whose middle lies in it."""
    middle, waiting = np.full((1, mesh.dimension + 1), 1 / (mesh.dimension + 1)), np.arange(len(other))
    while mesh is not other:
        cells = mesh.locate(other.place(middle, waiting)[:, 0], other.regions[waiting])[0]
        if not (is_coarser := mesh.volumes[cells] > _COARSER * other.volumes[waiting]).any():
            break
        mesh = bisected(mesh, np.isin(np.arange(len(mesh)), cells[is_coarser])).mesh
        waiting = waiting[is_coarser]
    return mesh
