"""A solid that is bounded by triangles."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain, Faces, Placed
from jaxpde.geometry.figures import Figure
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.meshes.skin import Skin, grouped
from jaxpde.geometry.meshes.stored import Packed
from jaxpde.geometry.pointset import ROUNDING, BoundaryPiece, Columns
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.outline import Outline, stabbed
from jaxpde.geometry.primitives.surfaces import Surface, cross, dot, unit

# Neighbouring triangles are one face if they leave each other's plane by less than this share of the size.
_COPLANAR = 1e-12
# An edge is sharp if the normals on its two sides are more than about 20 degrees apart.
_SHARP = 0.94


class Polyhedron(Domain):
    """Each triangle lists three `points` anticlockwise from outside, and has a boundary's name."""

    def __init__(
        self, coordinates: Sequence[str], points: ArrayLike, triangles: ArrayLike, names: ArrayLike
    ) -> None:
        used, numbers = np.unique(triangles, return_inverse=True)
        self._skin = Skin(np.asarray(points, float)[used], numbers.reshape(-1, 3), np.asarray(names, object))
        self._corners = self._skin.corners
        self._low, self._high = self._corners.min(axis=1), self._corners.max(axis=1)
        ends = zip(self._low.min(axis=0).tolist(), self._high.max(axis=0).tolist(), strict=True)
        self.bounds = dict(zip(coordinates, ends, strict=True))

    def _inside(self, points: Columns) -> np.ndarray:
        """Whether an odd number of triangles lies above each point."""
        table, normals = self._table(points), self._skin.areas
        odd = np.zeros(len(table), bool)
        least, most = table.min(axis=0, initial=np.inf), table.max(axis=0, initial=-np.inf)
        near = np.flatnonzero(
            ~(self._high < least).any(axis=1)
            & ~(self._low[:, :2] > most[:2]).any(axis=1)
            & (normals[:, 2] != 0)
        )
        for triangle, point in stabbed(self._low[near, 1], self._high[near, 1], table[:, 1]):
            triangle, x = near[triangle], table[point, 0]
            within = (self._low[triangle, 0] <= x) & (x <= self._high[triangle, 0])
            triangle, point = triangle[within], point[within]
            # Corners are in order of y, so that two triangles work out the edge they share in the same way.
            here, (bottom, middle, top) = table[point], self._rising[triangle].transpose(1, 0, 2)
            lower = (here[:, 1] < middle[:, 1])[:, None]
            short = np.where(lower, bottom, middle), np.where(lower, middle, top)
            over = (here[:, 0] < _crossing(bottom, top, here)) != (here[:, 0] < _crossing(*short, here))
            height = here[:, 2] + dot(normals[triangle], bottom - here) / normals[triangle, 2]
            over &= here[:, 2] < height.clip(self._low[triangle, 2], self._high[triangle, 2])
            odd ^= np.bincount(point[over], minlength=len(table)) % 2 == 1
        return odd

    @cached_property
    def _rising(self) -> np.ndarray:
        return np.take_along_axis(self._corners, np.argsort(self._corners[:, :, 1:2], axis=1), axis=1)

    def _pieces(self) -> list[BoundaryPiece]:
        areas, pieces = np.sqrt(dot(self._skin.areas, self._skin.areas)), []
        for name in dict.fromkeys(self._skin.names):
            own = np.flatnonzero((self._skin.names == name) & (areas > 0))
            bounds = zip(self._low[own].min(axis=0), self._high[own].max(axis=0), strict=True)
            place = partial(self._on_triangles, own, np.cumsum(areas[own]) / areas[own].sum())
            pieces.append(
                BoundaryPiece(
                    name, float(areas[own].sum()), place, dict(zip(self.bounds, bounds, strict=True))
                )
            )
        return pieces

    def _on_triangles(self, own: np.ndarray, ends: np.ndarray, shares: np.ndarray) -> Placed:
        index = np.searchsorted(ends[:-1], shares[:, 0], "right")
        out = np.sqrt((1 - (ends[index] - shares[:, 0]) / np.diff(ends, prepend=0)[index]).clip(0, 1))[
            :, None
        ]
        a, b, c = self._corners[own[index]].transpose(1, 0, 2)
        points, normals = a + out * (b - a + shares[:, 1:2] * (c - b)), self._skin.normals[own[index]]
        return self._named_columns(points), self._named_columns(normals), np.ones(len(shares), bool)

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        axis = self.coordinates.index(coordinate)
        rest = [k for k in range(3) if k != axis]
        corners = self._corners[(self._low[:, axis] <= value + shift) & (value + shift < self._high[:, axis])]
        following, above = np.roll(corners, -1, axis=1), corners[:, :, axis] > value + shift
        rises, falls = ~above & np.roll(above, -1, axis=1), above & ~np.roll(above, -1, axis=1)
        ends = []
        for low, high in (following[falls], corners[falls]), (corners[rises], following[rises]):
            share = ((value - low[:, axis]) / (high[:, axis] - low[:, axis]))[:, None]
            point = np.where(high[:, [axis]] <= value + abs(shift), high, low + share * (high - low))
            ends.append(
                map(tuple, np.where(low[:, [axis]] >= value - abs(shift), low, point)[:, rest].tolist())
            )
        edges = [
            Edge(a, b, "section") for a, b in zip(*ends[:: -1 if axis == 1 else 1], strict=True) if a != b
        ]  # type: ignore[arg-type]
        return Figure([self.coordinates[k] for k in rest], edges) if edges else None

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The flat face that each triangle is part of; and each face's normal and one point."""
        skin, size = self._skin, np.abs(self._corners).max()
        own, other = np.repeat(np.arange(len(skin.names)), 3), skin.neighbours.ravel()
        leaves = np.abs(dot(self._corners[other] - self._corners[own, :1], skin.normals[own, None])).max(
            axis=1
        )
        flat = (leaves <= _COPLANAR * size) & (dot(skin.normals[own], skin.normals[other]) > 0.999)
        labels = skin.patches((flat & (skin.names[own] == skin.names[other])).reshape(-1, 3))
        normals = unit(np.column_stack([np.bincount(labels, column) for column in skin.areas.T]))
        return (
            labels,
            np.where(np.abs(normals) < 1e-12, 0, normals),
            self._corners[np.unique(labels, return_index=True)[1], 0],
        )

    def _rounding(self) -> float:
        labels, normals, points = self._planes
        off = np.abs(dot(self._corners - points[labels, None], normals[labels, None])).max()
        return float(max(4 * off, ROUNDING * np.abs(self._corners).max()))

    def _surfaces(self, coordinates: Sequence[str]) -> Iterator[Surface]:
        axes = [self.coordinates.index(name) for name in coordinates]
        labels, normals, points = self._planes
        corners, normals, points = self._corners[:, :, axes], normals[:, axes], points[:, axes]
        for face, own in enumerate(grouped(labels)):
            beyond = labels[self._skin.neighbours[own]]
            starts, ends = corners[own][beyond != face], np.roll(corners[own], -1, axis=1)[beyond != face]
            holds = partial(_on_face, starts, ends, np.argsort(np.abs(normals[face]))[:2])
            box = corners[own].min(axis=(0, 1)), corners[own].max(axis=(0, 1))
            yield Surface(self._skin.names[own[0]], *box, points[face], normals[face], holds=holds)
            beyond = beyond[beyond != face]
            smooth = (beyond > face) & (normals[beyond] @ normals[face] > 1 - 1e-12)
            for start, end in zip(starts[smooth], ends[smooth], strict=True):
                yield Surface(
                    "",
                    np.minimum(start, end),
                    np.maximum(start, end),
                    start,
                    unit(cross(end - start, normals[face])),
                )

    def _vertices(self) -> list[np.ndarray]:
        skin = self._skin
        sharp = dot(skin.normals[:, None], skin.normals[skin.neighbours]) < _SHARP
        return list(skin.points[np.bincount(skin.triangles[sharp], minlength=len(skin.points)) >= 3])

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        """That of the triangle which the step comes nearest to passing through."""
        names = []
        for start, end in zip(self._table(first), self._table(second), strict=True):
            near = np.flatnonzero(
                ((self._low <= np.maximum(start, end)) & (np.minimum(start, end) <= self._high)).all(axis=1)
            )
            spokes, normals = self._corners[near] - start, self._skin.normals[near]
            shares = dot(cross(spokes, np.roll(spokes, -1, axis=1)), normals[:, None])
            outside = (-shares.min(axis=1)).clip(0) ** 0.5 + np.abs(dot(spokes[:, 0], normals))
            names.append(self._skin.names[near[outside.argmin()]])
        return np.array(names, object)

    def _faces(self) -> Faces:
        shares = (simplex.indices(2, 2) + 1e-6) / (2 + 3e-6)
        points, normals = (
            (shares @ self._corners).reshape(-1, 3),
            self._skin.normals.repeat(len(shares), axis=0),
        )
        return self._named_columns(points), self._named_columns(normals), self._planes[0].repeat(len(shares))

    def _with_names(self, names: Mapping[int, str]) -> Domain:
        own = [
            names.get(face, name)
            for face, name in zip(self._planes[0].tolist(), self._skin.names, strict=True)
        ]
        return Polyhedron(self.coordinates, self._skin.points, self._skin.triangles, own)

    def describe(self) -> dict[str, object]:
        names, labels = np.unique(self._skin.names, return_inverse=True)
        arrays = Packed.of(points=self._skin.points, triangles=self._skin.triangles, labels=labels)
        arguments = {"coordinates": self.coordinates, "arrays": arrays, "names": names.tolist()}
        return {"kind": "facets", "arguments": arguments}

    def __repr__(self) -> str:
        return f"(a solid of {len(self._corners)} facets within {self.bounds})"


def _crossing(low: np.ndarray, high: np.ndarray, points: np.ndarray) -> np.ndarray:
    x = low[:, 0] + (points[:, 1] - low[:, 1]) * (high[:, 0] - low[:, 0]) / (high[:, 1] - low[:, 1])
    return x.clip(np.minimum(low[:, 0], high[:, 0]), np.maximum(low[:, 0], high[:, 0]))


def _on_face(starts: np.ndarray, ends: np.ndarray, axes: np.ndarray, points: np.ndarray) -> np.ndarray:
    border = zip(starts[:, axes].tolist(), ends[:, axes].tolist(), strict=True)
    return Outline([Edge(start, end, "") for start, end in border]).inside(*points[:, axes].T)
