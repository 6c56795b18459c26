"""Plane shapes that are given by their edges."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Domain, Faces, Layers, Placed, plain_box
from jaxpde.geometry.pointset import ROUNDING, BoundaryPiece, Bounds, Columns
from jaxpde.geometry.primitives.curves import chains, fitted
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.outline import Outline

# Circles that are fitted to nodes agree to this share of their radius.
_FIT = 1e-13


class Flat(Domain):
    """A plane shape that is given by its edges."""

    _outline: Outline

    def _inside(self, points: Columns) -> np.ndarray:
        return self._outline.inside(*(points[coordinate] for coordinate in self.bounds))

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        axis = self.coordinates.index(coordinate)
        spans = self._outline.spans(axis, value, shift)
        parts = [plain_box({self.coordinates[1 - axis]: span}, "section") for span in spans]
        return Layers.of(parts, [True] * len(parts))

    def _edges(self, reach: Bounds) -> list[Edge]:
        if tuple(reach) == self.coordinates:
            return self._outline.edges
        return [
            Edge(end[::-1], start[::-1], name, radius, center[::-1], quadrant[::-1])
            for start, end, name, radius, center, quadrant in self._outline.edges
        ]

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        names = []
        for x0, x1, y0, y1 in zip(
            *(own[c].tolist() for c in self.bounds for own in (first, second)), strict=True
        ):
            near = self._outline.near(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
            names.append(min(near, key=lambda edge: edge.distance((x0, y0))).name)
        return np.array(names, object)

    def _columns(self, points: np.ndarray) -> Columns:
        return dict(zip(self.bounds, (points.real, points.imag), strict=True))

    def _bounds_of(self, edge: Edge) -> Bounds:
        return {c: (min(a, b), max(a, b)) for c, a, b in zip(self.bounds, edge.start, edge.end, strict=True)}


class Figure(Flat):
    """Closed loops of segments and arcs, with the inside on their left."""

    def __init__(self, coordinates: Sequence[str], edges: Sequence[Edge]) -> None:
        self._outline = Outline(edges)
        low, high = self._outline.low.min(axis=0).tolist(), self._outline.high.max(axis=0).tolist()
        self.bounds = dict(zip(coordinates, zip(low, high, strict=True), strict=True))

    def _pieces(self) -> list[BoundaryPiece]:
        return [
            BoundaryPiece(e.name, e.length, partial(self._on_edge, e), self._bounds_of(e))
            for e in self._outline.edges
        ]

    @cached_property
    def _face_of(self) -> np.ndarray:
        """Each edge's face. Arcs in a row that have one circle and one name share theirs."""
        kinds = [edge[2:5] if edge.radius else index for index, edge in enumerate(self._outline.edges)]
        faces = np.zeros(len(kinds), int)
        for chain in chains([edge[:2] for edge in self._outline.edges], kinds):  # type: ignore[misc]
            faces[chain] = chain[0]
        return faces

    def _faces(self) -> Faces:
        points, normals, edges = super()._faces()
        return points, normals, self._face_of[edges]

    def _with_names(self, names: Mapping[int, str]) -> Domain:
        pairs = zip(self._face_of.tolist(), self._outline.edges, strict=True)
        return Figure(
            self.coordinates, [edge._replace(name=names.get(face, edge.name)) for face, edge in pairs]
        )

    def _on_edge(self, edge: Edge, unit: np.ndarray) -> Placed:
        points, normals = edge.place(unit[:, 0])
        return self._columns(points), self._columns(normals), np.ones(len(unit), bool)

    def _rounding(self) -> float:
        arcs = [edge for edge in self._outline.edges if edge.radius]
        return max((_FIT * arc.radius + ROUNDING * max(map(abs, arc.center)) for arc in arcs), default=0.0)

    def describe(self) -> dict[str, object]:
        edges = [list(edge if edge.radius else edge[:3]) for edge in self._outline.edges]
        return {"kind": "figure", "arguments": {"coordinates": self.coordinates, "edges": edges}}

    def __repr__(self) -> str:
        return f"(an outline of {len(self._outline.edges)} edges within {self.bounds})"


def from_shapely(
    outline: Any,
    coordinates: Sequence[str] = "xy",
    scale: float = 1.0,
    circles: bool = False,
    name: str = "edge",
) -> Domain:
    import shapely

    if outline.geom_type not in ("Polygon", "MultiPolygon") or outline.is_empty:
        kind = "an empty " if outline.is_empty else "a "
        raise ValueError(
            "A Shapely outline must be a Polygon or a MultiPolygon with an area, "
            f"not {kind}{outline.geom_type}."
        )
    if not outline.is_valid:
        raise ValueError(
            f"The outline is not valid: {shapely.is_valid_reason(outline)}. Try shapely.make_valid."
        )
    size = scale * float(np.ptp(shapely.get_coordinates(outline), axis=0).max())
    edges = []
    for polygon in shapely.get_parts(shapely.orient_polygons(shapely.remove_repeated_points(outline))):
        for index, ring in enumerate(shapely.get_rings(polygon)):
            nodes = scale * shapely.get_coordinates(ring) @ [1, 1j]
            edges += fitted(nodes, None, "hole" if index else name, size, circles, loop=True)
    return Figure(coordinates, edges)
