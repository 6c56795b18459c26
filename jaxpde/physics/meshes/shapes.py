"""The shapes that a mesh becomes, other than a polyhedron."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from jaxpde.physics.combinations import Layers
from jaxpde.physics.domain import ROUNDING, Domain, Piece
from jaxpde.physics.geometry.edges import Edge
from jaxpde.physics.geometry.outline import Outline
from jaxpde.physics.shapes import Box, Flat, Placed

# Circles that are fitted to nodes agree to this share of their radius.
_FIT = 1e-13


class Figure(Flat):
    """Closed loops of segments and arcs, with the inside on their left."""

    def __init__(self, coordinates: Sequence[str], edges: Sequence[Edge]) -> None:
        self._outline = Outline(edges)
        low, high = self._outline.low.min(axis=0).tolist(), self._outline.high.max(axis=0).tolist()
        self.bounds = dict(zip(coordinates, zip(low, high, strict=True), strict=True))

    def _pieces(self) -> list[Piece]:
        return [
            Piece(e.name, e.length, partial(self._on_edge, e), self._bounds_of(e))
            for e in self._outline.edges
        ]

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


class Span(Box):
    """A range of one coordinate with a name for each end."""

    def __init__(self, coordinate: str, ends: Sequence[float], names: Sequence[str]) -> None:
        self.bounds, self.name, self._names = (
            {coordinate: (float(ends[0]), float(ends[1]))},
            None,
            tuple(names),
        )

    def _face(self, coordinate: str, side: str) -> str:
        return self._names[side == "max"]

    def describe(self) -> dict[str, object]:
        ((coordinate, ends),) = self.bounds.items()
        return {"kind": "span", "arguments": {"coordinate": coordinate, "ends": ends, "names": self._names}}


class Meshed(Layers):
    """A shape with its coordinates in the file's order, and with the file's regions."""

    def __init__(self, shape: Domain, coordinates: Sequence[str], regions: Mapping[str, Domain]) -> None:
        super().__init__((shape,), (True,), {name: shape.bounds[name] for name in coordinates})
        self._named = dict(regions)

    @property
    def regions(self) -> dict[str, Domain]:
        return dict(self._named)

    def describe(self) -> dict[str, object]:
        regions = [[name, shape.describe()] for name, shape in self._named.items()]
        return {
            "kind": "mesh",
            "shape": self.parts[0].describe(),
            "coordinates": self.coordinates,
            "regions": regions,
        }
