"""Rules in two dimensions."""

import cmath
import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.outline import Outline, Spans
from jaxpde.geometry.quadrature.cells import FEW_CELLS, cells_along, edge_rule, fill, flattest_axis, stations
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule, empty_rule, joined, tensor_rule
from jaxpde.geometry.quadrature.line import SHIFTS, Extent, belongs, merged, within
from jaxpde.geometry.quadrature.thinning import thinned

# A vertex that turns by less, in radians, is taken to be part of a faceted curve.
LEAST_TURN = 0.1


class Corner(NamedTuple):
    """A vertex, its interior angle in radians, and the names of the edges that arrive and leave."""

    point: np.ndarray
    angle: float
    names: tuple[str, str]


class Plane:
    def __init__(self, outline: Outline, slack: Floats) -> None:
        self.outline, self.slack = outline, slack

    def is_full(self, low: Floats, high: Floats, sides: str) -> bool:
        if low[0] == high[0] or low[1] == high[1]:
            return self._stretches(low, high, sides) == [(list(low), list(high))]
        return not self.cutting(low, high, 1) and self._holds_center(low, high)

    def extent(self, low: Floats, high: Floats, sides: str) -> Extent:
        if low[0] == high[0] or low[1] == high[1]:
            stretches = self._stretches(low, high, sides)
            return (stretches[0][0], stretches[-1][1]) if stretches else None
        if edges := self.cutting(low, high):
            return self._extent(
                edges, cells_along(0, edges, self.outline, low, high, self.slack), 0, low, high
            )
        return (low, high) if self._holds_center(low, high) else None

    def volume(self, low: Floats, high: Floats, order: Orders, sides: str) -> Rule:
        if low[0] == high[0] or low[1] == high[1]:
            rules = [tensor_rule(start, end, order) for start, end in self._stretches(low, high, sides)]
            return joined(rules) if rules else empty_rule(2)
        if not (edges := self.cutting(low, high)):
            return tensor_rule(low, high, order) if self._holds_center(low, high) else empty_rule(2)
        # With a few edges both directions are tried. With many, lines run across them.
        axes = [0, 1] if len(edges) <= FEW_CELLS else [flattest_axis(edges, low, high)]
        cells = {axis: cells_along(axis, edges, self.outline, low, high, self.slack) for axis in axes}
        if not all(cells.values()) or not (extent := self._extent(edges, cells[axes[0]], axes[0], low, high)):
            return empty_rule(2)
        size = [end - start for start, end in zip(*extent, strict=True)]
        lines = {axis: stations(axis, cells[axis], order, size, self.slack[axis]) for axis in axes}
        axis = min(axes, key=lambda k: order[1 - k] * sum(len(positions) for positions, _ in lines[k]))
        rule = fill(axis, cells[axis], lines[axis], order[1 - axis])
        return rule if len(axes) > 1 else thinned(rule, axis, cells[axis], order, *extent)

    def boundary(self, low: Floats, high: Floats, order: Orders) -> list[tuple[str, Rule]]:
        edges = [edge for edge in self._clipped(low, high, self.slack) if self._owns(edge, low, high)]
        size = [high[0] - low[0], high[1] - low[1]]
        counts = Counter(edge.name for edge in edges)
        if max(counts.values(), default=0) > FEW_CELLS:
            size = np.ptp([point for edge in edges for point in edge[:2]], axis=0).tolist()
        return [(edge.name, edge_rule(edge, order, size, counts[edge.name] <= FEW_CELLS)) for edge in edges]

    def corners(self, least_turn: float = LEAST_TURN, straight: bool = False) -> list[Corner]:
        leaving = defaultdict(list)
        for edge in self.outline.edges:
            leaving[edge.start].append(edge)
        found = []
        for edge in self.outline.edges:
            if options := [(_interior_angle(edge, other), other.name) for other in leaving[edge.end]]:
                angle, name = min(options)
                if abs(angle - math.pi) > least_turn or (straight and name != edge.name):
                    found.append(Corner(np.array(edge.end), angle, (edge.name, name)))
        return found

    def flats(self) -> list[list[float]]:
        points = [corner.point for corner in self.corners(straight=True)]
        return [
            [point[k] for point in points]
            + [e.start[k] for e in self.outline.edges if e.start[k] == e.end[k]]
            for k in (0, 1)
        ]

    def _holds_center(self, low: Floats, high: Floats) -> bool:
        return self.outline.holds((low[0] + high[0]) / 2, (low[1] + high[1]) / 2)

    def _clipped(self, low: Floats, high: Floats, margin: Floats) -> list[Edge]:
        found = []
        for edge in self.outline.near(
            low[0] - margin[0], low[1] - margin[1], high[0] + margin[0], high[1] + margin[1]
        ):
            if (part := self._clip(edge, low, high)) is not None:
                found.append(part)
        return found

    def _clip(self, edge: Edge, low: Floats, high: Floats) -> Edge | None:
        # First along the edge: across it, a cut near a tangent is far less exact.
        if edge.radius:
            first = int(
                abs(low[0] + high[0] - 2 * edge.center[0]) > abs(low[1] + high[1] - 2 * edge.center[1])
            )
        else:
            first = int(
                abs(edge.end[1] - edge.start[1]) * self.slack[0]
                > abs(edge.end[0] - edge.start[0]) * self.slack[1]
            )
        part = edge.clipped(first, low[first], high[first], self.slack[first])
        part = part and part.clipped(1 - first, low[1 - first], high[1 - first], self.slack[1 - first])
        if part and (
            abs(part.end[0] - part.start[0]) > self.slack[0]
            or abs(part.end[1] - part.start[1]) > self.slack[1]
        ):
            return part
        return None

    def cutting(self, low: Floats, high: Floats, most: int = -1) -> list[Edge]:
        """The edges within the box that do not lie on its faces."""
        x0, y0, x1, y1 = (
            low[0] + self.slack[0],
            low[1] + self.slack[1],
            high[0] - self.slack[0],
            high[1] - self.slack[1],
        )
        found = []
        for edge in self.outline.near(x0, y0, x1, y1):
            if (part := self._clip(edge, low, high)) is not None:
                (a, b), (c, d) = part.start, part.end
                if max(a, c) > x0 and min(a, c) < x1 and max(b, d) > y0 and min(b, d) < y1:
                    found.append(part)
                    if len(found) == most:
                        break
        return found

    def _owns(self, edge: Edge, low: Floats, high: Floats) -> bool:
        for axis in 0, 1:
            first, last = edge.start[axis], edge.end[axis]
            if abs(first - last) <= self.slack[axis]:
                flat_along = low[1 - axis] == high[1 - axis]
                return not flat_along and belongs(
                    first, -edge.opens(axis), low[axis], high[axis], self.slack[axis]
                )
        return low[0] < high[0] and low[1] < high[1]

    def _extent(self, edges: list[Edge], cells: list, axis: int, low: Floats, high: Floats) -> Extent:
        if not cells:
            return None
        heights = [height for cell in cells for height in (*cell.first, *cell.last)]
        heights += [point[1 - axis] for edge in edges if edge.radius for point in edge[:2]]
        ranges = [(cells[0].start, max(cell.end for cell in cells)), (min(heights), max(heights))]
        spans = [within([ranges[k != axis]], low[k], high[k], self.slack[k], "both") for k in (0, 1)]
        return ([span[0][0] for span in spans], [span[0][1] for span in spans]) if all(spans) else None

    def _stretches(self, low: Floats, high: Floats, sides: str) -> list[tuple[list[float], list[float]]]:
        """The parts inside of a window that is a line or a point."""
        axis = 0 if low[0] == high[0] else 1
        other, value = 1 - axis, low[axis]
        groups: list[Spans] = [
            self.outline.spans(axis, value, sign * self.slack[axis]) for sign in SHIFTS[sides]
        ]
        spans = merged(groups, 2 if sides == "both" else 1, self.slack[other])
        return [
            ([start, value], [end, value]) if axis else ([value, start], [value, end])
            for start, end in within(spans, low[other], high[other], self.slack[other], sides)
        ]


def _interior_angle(arriving: Edge, leaving: Edge) -> float:
    angle = math.pi - cmath.phase(leaving.normal(leaving.start) / arriving.normal(arriving.end))
    if abs(angle - math.pi) < math.pi - 1e-7:
        return angle
    # A cusp: the curvatures say whether the thin side is the domain or a crack in it.
    bend = sum(math.copysign(1 / edge.radius, edge.turn) for edge in (arriving, leaving) if edge.radius)
    return 0.0 if bend < 0 else 2 * math.pi
