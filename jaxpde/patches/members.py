"""The members of a family on common patches, as `family/space.py` asks for them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde import polynomials
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis import compiled
from jaxpde.patches.basis.overlay import overlay, restricted
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.discretisation import Collocation
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter
from jaxpde.patches.layout.rebuilding import patches_of
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh
from jaxpde.patches.scheme import PatchScheme
from jaxpde.physics.at import Names, Read
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import values_by_column

# A mesh is trusted once so many members have ended on it. A feature that moves from member to member changes
# the mesh each time, and so never gets this far.
_PROOFS, _MESHES_KEPT = 3, 4
# Points all over the domain, and some in every box so that none misses a thin layer.
_EVEN_POINTS_PER_AXIS, _POINTS_PER_BOX, _MOST_POINTS = 1024, 12, 40_000
_MOST_BLENDED_BOXES = 2**15  # beyond which their coefficients leave the processor's cache


@dataclass(frozen=True, eq=False)
class PatchBasis:
    """`kept` has `rank` columns for each field."""

    kept: Patchwork

    @property
    def names(self) -> Names:
        return self.kept.names

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.kept.periodic

    def blended(self, shares: Float[np.ndarray, "fields rank"]) -> Patchwork:
        coefficients = np.einsum("bmfr,fr->bmf", self._basis, shares)
        return replace(self.kept, piecewise=self.kept.piecewise.with_coefficients(coefficients))

    def values(self, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any) -> np.ndarray:
        return values_by_column(self.kept, self._basis.shape[3], reads, points, normals, regions)

    def traced(self, points: Array, shares: Callable[[Array], Array], given: Array, members: Array) -> Array:
        piecewise, (points, regions) = self.kept.piecewise, self.kept.located(points)
        basis = jnp.asarray(self._basis.transpose(0, 2, 3, 1))
        if len(given) * len(basis) <= min(len(points), max(_MOST_BLENDED_BOXES, len(basis))):
            # With many points for each member, it is cheaper to blend each box once.
            blended = jnp.einsum("kfr,bfrm->kbfm", shares(given), basis, precision="highest")
            sets = blended.reshape(-1, *blended.shape[2:])
            return compiled.fields_at(piecewise, sets, points, regions, members * len(basis))

        def chunk(points: Array, regions: Array, given: Array) -> Array:
            boxes, place = compiled.placed(piecewise, points, regions)
            own = jnp.einsum("nfrm,nfr->nfm", basis[boxes], shares(given), precision="highest")
            return compiled.summed(own, place, piecewise.degree, len(members))

        return compiled.in_chunks(chunk, basis.size // len(basis), points, regions, given[members])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.kept.to_stored()

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "PatchBasis":
        return cls(Patchwork.from_stored(description, arrays))

    @property
    def _basis(self) -> Float[np.ndarray, "boxes modes fields rank"]:
        coefficients = self.kept.piecewise.coefficients
        return coefficients.reshape(*coefficients.shape[:2], len(self.names.fields), -1)


class PatchMembers:
    """`boxes` are the intersections of all the members' boxes so far."""

    scheme = PatchScheme

    def __init__(self, survey: Survey) -> None:
        self.layout = Layout(survey)
        self.boxes: Piecewise = self.layout.blank()
        self.proofs: Counter[bytes] = Counter()
        self.meshes: dict[bytes, tuple[PatchMesh, Cutter]] = {}

    def __len__(self) -> int:
        return len(self.boxes.low)

    def include(self, member: Patchwork) -> None:
        self.boxes = overlay(self.boxes if self.proofs else member.piecewise, member.piecewise)
        self.proofs[_key(member.piecewise)] += 1

    def numbers(self, member: Patchwork | None = None) -> int:
        piecewise = member.piecewise if member else self.boxes
        return (
            len(piecewise.low)
            * polynomials.count(self.layout.dimension, piecewise.degree)
            * self.layout.fields
        )

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        layout, boxes = self.layout, self.boxes
        volumes = np.prod((boxes.high - boxes.low) / (layout.high - layout.low), axis=1)
        expected = min(_POINTS_PER_BOX, _MOST_POINTS / len(volumes))
        expected += _EVEN_POINTS_PER_AXIS * layout.dimension * volumes / volumes.sum()
        own = np.repeat(np.arange(len(volumes)), (expected + rng.random(len(volumes))).astype(int))
        unit = rng.uniform(-1, 1, (len(own), layout.dimension))
        points = polynomials.from_unit(unit, boxes.low[own], boxes.high[own])
        inside = layout.problem.domain.contains(dict(zip(layout.axes, points.T, strict=True)))
        inside &= layout.locate(points) == boxes.regions[own]
        return (
            layout.to_problem(points[inside]),
            boxes.regions[own[inside]],
            (volumes / expected)[own[inside]],
        )

    def proven(self, scheme: PatchScheme, near: Patchwork) -> tuple[Collocation, Coefficients] | None:
        """It spares the geometry, the survey and the audit, which are most of the work on a small mesh."""
        start, layout = near.piecewise, scheme.layout
        if self.proofs[key := _key(start)] < _PROOFS:
            return None
        if key not in self.meshes:
            self.meshes[key] = PatchMesh(layout, patches_of(layout, start), start.degree), scheme.cutter
        mesh, cutter = self.meshes.pop(key)
        self.meshes = dict([*self.meshes.items(), (key, (mesh, cutter))][-_MESHES_KEPT:])
        order = start.tree.find((mesh.low + mesh.high) / 2, mesh.boxes.regions)
        return Collocation(mesh, cutter, Workspace()), start.at_degree(mesh.boxes.degree).coefficients[order]

    def mixed(self, member: Patchwork, matrix: np.ndarray) -> Patchwork:
        return replace(
            member, piecewise=member.piecewise.with_coefficients(member.piecewise.coefficients @ matrix)
        )

    def reduced_basis(self, columns: Sequence[Sequence[Patchwork]]) -> PatchBasis:
        functions = list(dict.fromkeys(member.piecewise for own in columns for member in own))
        boxes = reduce(overlay, functions, functions[0])
        modes = polynomials.count(self.layout.dimension, boxes.degree)
        basis = np.zeros((len(boxes.low), modes, len(columns), max(map(len, columns))))
        for piecewise in functions:
            coefficients = restricted(piecewise, boxes)
            for field, own in enumerate(columns):
                chosen = [number for number, member in enumerate(own) if member.piecewise is piecewise]
                basis[:, :, field, chosen] = coefficients[..., field, None]
        return PatchBasis(
            Patchwork.of(self.layout, boxes.with_coefficients(basis.reshape(len(basis), modes, -1)))
        )

    def to_arrays(self, members: Sequence[Patchwork]) -> dict[str, Any]:
        functions = [member.piecewise for member in members]
        shapes = np.array([(len(piecewise.low), piecewise.degree) for piecewise in functions])
        return {"mosaic": Piecewise.joined(functions).to_arrays(), "shapes": shapes}

    def from_arrays(self, arrays: Mapping[str, Any]) -> list[Patchwork]:
        whole, (counts, degrees) = Piecewise.from_arrays(arrays["mosaic"]), arrays["shapes"].T
        parts = zip(np.split(np.arange(counts.sum()), np.cumsum(counts)[:-1]), degrees.tolist(), strict=True)
        return [Patchwork.of(self.layout, whole.select(boxes).at_degree(degree)) for boxes, degree in parts]


def _key(piecewise: Piecewise) -> bytes:
    """The same for the same boxes in any order."""
    rows = np.column_stack([piecewise.low, piecewise.high, piecewise.regions])
    return bytes([piecewise.degree]) + np.unique(rows, axis=0).tobytes()
