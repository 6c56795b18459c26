"""The domain that a mesh fills."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jaxpde.geometry.domain import Domain, Faces, Placed, Sides
from jaxpde.geometry.figures import Figure
from jaxpde.geometry.mesh import Facets, Mesh, simplex
from jaxpde.geometry.meshes import borders
from jaxpde.geometry.meshes.stored import Packed
from jaxpde.geometry.pointset import BoundaryPiece, Bounds, Columns
from jaxpde.geometry.primitives.curves import ON_CURVE
from jaxpde.geometry.regions import joint

# In barycentric coordinates: rounding, and how far a curved cell may fall short of the true surface.
_ON_SIDE, _SHORT = 1e-13, 1e-3
# A curved boundary is sampled in about this many strips, each by its own area.
_STRIPS_IN_ALL = 20_000
# The degree of the rule that measures a curved side, and of the lattice on which it is searched.
_FINE = 16


class Cad(NamedTuple):
    """Each region's bodies in OpenCascade's own format, with lengths from `origin` in units of `size`."""

    bodies: Sequence[str]
    origin: Sequence[float]
    size: float


class Meshed(Domain):
    """The mesh's tags number its faces, of which several may have one name. `names` are its regions'.

    Points are placed by the cells themselves. Patches, which cut boxes by exact surfaces, see `_plain`.
    """

    _has_rules = False

    def __init__(
        self,
        coordinates: Sequence[str],
        mesh: Mesh,
        names: Sequence[str] = (),
        cad: Cad | None = None,
        plain: Domain | None = None,
    ) -> None:
        self.mesh, self.names, self.cad, self._axes = mesh, tuple(names), cad, tuple(coordinates)
        self._outer = Facets(*np.nonzero(mesh.neighbours < 0))
        if mesh.dimension == 2:
            self._plain = plain or Figure(coordinates, self._outlines[0])
            self.bounds = self._plain.bounds
        else:
            low, high = self._extent()
            self.bounds = dict(zip(coordinates, zip(low.tolist(), high.tolist(), strict=True), strict=True))

    def _extent(self) -> np.ndarray:
        """That of the vertices, except where a curved side bulges beyond them."""
        corners = self.mesh.corners.reshape(-1, 3)
        curved = Facets(*(own[self.mesh.bent[self._outer.cells] >= 0] for own in self._outer))
        points = np.vstack([corners, *self._on(curved, simplex.indices(2, _FINE) / _FINE)[0]])
        plain, whole = (np.array([own.min(axis=0), own.max(axis=0)]) for own in (corners, points))
        return np.where(np.abs(whole - plain) < ON_CURVE * np.ptp(whole, axis=0), plain, whole)

    def _on(self, facets: Facets, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return borders.on_sides(self.mesh, facets, points)

    @cached_property
    def _outlines(self) -> list[list[Any]]:
        return borders.outlines(self.mesh, [*map(joint, self.names or [""])])

    @cached_property
    def _plain(self) -> Domain:
        """Facets would be too rough for a CAD part's coarse cells, so it stands for itself."""
        return self if self.cad else borders.polyhedron(self.mesh, self._outer, self._axes)

    @cached_property
    def _regions(self) -> dict[str, Domain]:
        if len(self.names) < 2:
            return dict.fromkeys(self.names, self)
        mesh, count = self.mesh, self.mesh.dimension + 1
        beyond = mesh.regions[mesh.neighbours // count]
        meets = (mesh.neighbours >= 0) & (beyond != mesh.regions[:, None])
        tags = np.where(meets, len(mesh.boundaries) + beyond, mesh.tags)
        mesh = replace(
            mesh, tags=tags, regions=0 * mesh.regions, boundaries=(*mesh.boundaries, *map(joint, self.names))
        )
        return {
            name: Meshed(
                self._axes,
                mesh.select(self.mesh.regions == k),
                cad=self.cad and self.cad._replace(bodies=[self.cad.bodies[k]]),
                plain=Figure(self._axes, self._outlines[k + 1]) if count == 3 else None,
            )
            for k, name in enumerate(self.names)
        }

    @property
    def regions(self) -> dict[str, Domain]:
        return dict(self._regions)

    def _own_parts(self) -> dict[str, Domain]:
        return self.regions

    def _depths(self, points: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cell, and its least barycentric coordinate there."""
        cells, shares = self.mesh.locate(
            np.column_stack([points[name] for name in self.bounds]), nearest=False
        )
        return cells, shares.min(axis=1)

    def _inside(self, points: Columns) -> np.ndarray:
        return self._depths(points)[1] >= -_ON_SIDE

    def _reaches(self, points: Columns, margins: Mapping[str, float]) -> np.ndarray:
        cells, depths = self._depths(points)
        found = (self.mesh.bent[cells] >= 0) & (depths >= -_SHORT)
        near = np.flatnonzero(~found & np.isfinite(depths))
        found[near] = super()._reaches({name: points[name][near] for name in self.bounds}, margins)
        return found

    def _pieces(self) -> list[BoundaryPiece]:
        names, pieces = np.array(self.mesh.boundaries, object)[self.mesh.tags[self._outer]], []
        rule = simplex.quadrature(self.mesh.dimension - 1, _FINE if len(self.mesh.bends) else 1)
        for name in dict.fromkeys(self.mesh.boundaries):
            if (own := names == name).any():
                facets = Facets(self._outer.cells[own], self._outer.sides[own])
                points, normals = self._on(facets, rule.points)
                measure = float(np.sum(np.linalg.norm(normals, axis=2) @ rule.weights))
                ends = np.concatenate([points, self.mesh.corners[facets.cells]], axis=1)
                low, high = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
                bounds = {
                    c: (a - (b - a) / _FINE, b + (b - a) / _FINE)
                    for c, a, b in zip(self.bounds, low, high, strict=True)
                }
                pieces.append(BoundaryPiece(name, measure, partial(self._placed, name, facets), bounds))
        return pieces

    def _placed(self, name: str, facets: Facets, unit: np.ndarray) -> Placed:
        """The first unit coordinate runs along all the strips in turn."""
        count, strips = self.mesh.dimension - 1, 1
        if len(self.mesh.bends):
            strips = int(np.clip((_STRIPS_IN_ALL / len(facets.cells)) ** 0.5, 1, _FINE))
        grid = np.indices((strips,) * count).reshape(count, -1).T
        if ("areas", name) not in self._cache:
            areas = np.linalg.norm(self._on(facets, _spread((grid + 0.5) / strips))[1], axis=2)
            self._cache["areas", name] = np.append(0, np.cumsum(areas)) / areas.sum()
        ends = self._cache["areas", name]
        index = np.searchsorted(ends[1:-1], unit[:, 0], "right")
        along = ((unit[:, 0] - ends[index]) / (ends[index + 1] - ends[index])).clip(0, 1)
        side, strip = np.divmod(index, len(grid))
        shares = _spread((grid[strip] + np.column_stack([along, unit[:, 1:count]])) / strips)
        points, normals = (
            own[:, 0] for own in self._on(Facets(facets.cells[side], facets.sides[side]), shares[:, None])
        )
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return self._named_columns(points), self._named_columns(normals), np.ones(len(unit), bool)

    def _faces(self) -> Faces:
        """A CAD part's own faces, and otherwise each side of a cell."""
        count = self.mesh.dimension - 1
        lattice = simplex.indices(count, degree := _FINE if self.cad else 2 * self.mesh.degree) / degree
        points, normals = self._on(self._outer, (lattice + 1e-6) / (1 + 1e-6 * (count + 1)))
        faces = self.mesh.tags[self._outer] if self.cad else np.arange(len(points))
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        first, second = (self._named_columns(own.reshape(-1, count + 1)) for own in (points, normals))
        return first, second, np.repeat(faces, len(lattice))

    def _with_names(self, names: Mapping[int, str]) -> Domain:
        boundaries, tags = list(self.mesh.boundaries), self.mesh.tags.copy()
        if self.cad:
            boundaries = [names.get(face, name) for face, name in enumerate(boundaries)]
        else:
            boundaries += dict.fromkeys(names.values())
            tags[self._outer.cells[[*names]], self._outer.sides[[*names]]] = [
                *map(boundaries.index, names.values())
            ]
        return Meshed(
            self._axes, replace(self.mesh, tags=tags, boundaries=tuple(boundaries)), self.names, self.cad
        )

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        cells, shares = self.mesh.locate(self._table(first))
        other_cells, other_shares = self.mesh.locate(self._table(second))
        within = (shares.min(axis=1) >= other_shares.min(axis=1))[:, None]
        cells, shares = np.where(within[:, 0], cells, other_cells), np.where(within, shares, other_shares)
        sides = np.where(self.mesh.neighbours[cells] < 0, shares, np.inf).argmin(axis=1)
        return np.array([*self.mesh.boundaries, ""], object)[self.mesh.tags[cells, sides]]

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple[Domain, Bounds, int]]:
        yield self._plain, reach | self.bounds, sign

    def _parting(self, first: Columns, second: Columns) -> Sides:
        return Domain._parting(self._plain, first, second)

    def _near(self, window: Bounds) -> Domain | None:
        return Domain._near(self._plain, window)

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        plain = borders.polyhedron(self.mesh, self._outer, self._axes) if self._plain is self else self._plain
        return plain._section(coordinate, value, shift)

    @cached_property
    def _packed(self) -> Packed:
        mesh, curved = self.mesh, self.mesh.bent >= 0
        _, first, cells = np.unique(mesh.cells, return_index=True, return_inverse=True)
        return Packed.of(
            points=mesh.corners.reshape(-1, mesh.dimension)[first],
            cells=cells.reshape(mesh.cells.shape).astype(np.int32),
            regions=mesh.regions,
            tags=mesh.tags,
            curved=curved,
            bends=mesh.bends[mesh.bent[curved]],
            bodies=np.array([body.encode() for body in self.cad.bodies] if self.cad else [], bytes),
        )

    def describe(self) -> dict[str, object]:
        arguments = {
            "coordinates": self._axes,
            "arrays": self._packed,
            "boundaries": self.mesh.boundaries,
            "names": self.names,
        }
        return {"kind": "cells", "arguments": arguments | {"cad": self.cad and list(self.cad[1:])}}

    @classmethod
    def unpacked(
        cls,
        coordinates: Sequence[str],
        arrays: str,
        boundaries: Sequence[str],
        names: Sequence[str],
        cad: Any,
    ) -> "Meshed":
        own = Packed(arrays).arrays()
        cells, curved, ones = own["cells"].astype(np.int64), own["curved"], np.ones(len(coordinates))
        bent = np.where(curved, np.cumsum(curved) - 1, -1)
        mesh = Mesh(
            cells,
            own["points"][cells],
            own["regions"],
            own["tags"],
            bent,
            own["bends"],
            0 * ones,
            ones,
            tuple(boundaries),
        )
        return cls(coordinates, mesh, names, cad and Cad([body.decode() for body in own["bodies"]], *cad))

    def __repr__(self) -> str:
        return f"(a mesh of {len(self.mesh):,} cells within {self.bounds})"


def _spread(unit: np.ndarray) -> np.ndarray:
    """From the unit range or square, evenly, to barycentric points of a segment or a triangle."""
    if unit.shape[1] == 1:
        return np.hstack([1 - unit, unit])
    out = np.sqrt(unit[:, 0])
    return np.column_stack([1 - out, out * (1 - unit[:, 1]), out * unit[:, 1]])
