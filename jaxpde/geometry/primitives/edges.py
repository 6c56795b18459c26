"""Straight and circular edges in a plane, and where they meet."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

Point = tuple[float, float]


class Edge(NamedTuple):
    """A segment, or an arc within one quadrant, so that either coordinate is a function of the other.

    The domain lies to its left. A segment has radius zero; `quadrant` is an arc's signs about its center.
    """

    start: Point
    end: Point
    name: str
    radius: float = 0.0
    center: Point = (0.0, 0.0)
    quadrant: Point = (0.0, 0.0)

    def between(self, start: Point, end: Point) -> "Edge":
        return Edge(start, end, *self[2:])

    def across(self, axis: int, value: float) -> float:
        """The other coordinate where the edge has `value` on `axis`."""
        other, start, end = 1 - axis, self.start, self.end
        if self.radius:
            offset = value - self.center[axis]
            rise = math.sqrt(max((self.radius - offset) * (self.radius + offset), 0.0))
            found = self.center[other] + self.quadrant[other] * rise
        else:
            near = start if abs(value - start[axis]) < abs(value - end[axis]) else end
            found = near[other] + (value - near[axis]) / (end[axis] - start[axis]) * (
                end[other] - start[other]
            )
        low, high = (start[other], end[other]) if start[other] < end[other] else (end[other], start[other])
        return low if found < low else high if found > high else found

    def opens(self, axis: int) -> int:
        """1 if a line that crosses the edge towards higher values of `axis` enters the domain, else -1."""
        return 1 if (self.end[1 - axis] > self.start[1 - axis]) == (axis == 1) else -1

    def clipped(self, axis: int, low: float, high: float, slack: float) -> "Edge | None":
        """The part within a range of one axis. An edge that is flat to `slack` is kept or dropped whole."""
        first, last = self.start[axis], self.end[axis]
        least, most = (first, last) if first < last else (last, first)
        if least >= low - slack and most <= high + slack:
            return self
        if most <= low + slack or least >= high - slack:
            return None
        ends = []
        for point in self.start, self.end:
            if not low - slack <= point[axis] <= high + slack:
                value = low if point[axis] < low else high
                point = (self.across(1, value), value) if axis else (value, self.across(0, value))
            ends.append(point)
        return self.between(*ends)

    @property
    def turn(self) -> float:
        """An arc's angle, positive anticlockwise."""
        if not self.radius:
            return 0.0
        (x, y), (dx, dy) = self.quadrant, (self.end[0] - self.start[0], self.end[1] - self.start[1])
        return math.copysign(2 * math.asin(min(math.hypot(dx, dy) / (2 * self.radius), 1.0)), x * dy - y * dx)

    @property
    def length(self) -> float:
        return self.radius * abs(self.turn) if self.radius else math.dist(self.start, self.end)

    def place(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points at shares of the length, and outward normals, as complex numbers."""
        start = complex(*self.start)
        if not self.radius:
            side = complex(*self.end) - start
            return start + side * shares, np.full(len(shares), -1j * side / abs(side))
        spoke, turn = start - complex(*self.center), self.turn
        moved = spoke * np.expm1(1j * turn * shares)
        return start + moved, (spoke + moved) * math.copysign(1 / abs(spoke), turn)

    def normal(self, point: Point) -> complex:
        if self.radius:
            direction = (complex(*point) - complex(*self.center)) * math.copysign(1.0, self.turn)
        else:
            direction = -1j * (complex(*self.end) - complex(*self.start))
        return direction / abs(direction)

    def distance(self, point: Point) -> float:
        """From the edge's whole line or circle."""
        if self.radius:
            return abs(math.dist(point, self.center) - self.radius)
        return abs(((complex(*point) - complex(*self.start)) / self.normal(point)).real)

    def spans(self, point: Point, slack: Sequence[float]) -> bool:
        (x0, y0), (x1, y1) = self.start, self.end
        return (
            min(x0, x1) - slack[0] <= point[0] <= max(x0, x1) + slack[0]
            and min(y0, y1) - slack[1] <= point[1] <= max(y0, y1) + slack[1]
        )

    def carries(self, point: Point, slack: Sequence[float]) -> bool:
        """Whether the edge's whole line or circle passes through the point."""
        if self.radius:
            return abs(math.dist(point, self.center) - self.radius) <= max(slack)
        dx, dy = self.end[0] - self.start[0], self.end[1] - self.start[1]
        area = (point[0] - self.start[0]) * dy - (point[1] - self.start[1]) * dx
        return abs(area) <= slack[0] * abs(dy) + slack[1] * abs(dx)


def arcs(center: Point, radius: float, start: Point, end: Point, turn: float, name: str) -> list[Edge]:
    """The arc from `start` to `end` through the angle `turn`, cut at the ends of the quadrants."""
    quarter = math.pi / 2
    first = math.atan2(start[1] - center[1], start[0] - center[0]) / quarter
    last = first + turn / quarter
    poles = range(math.floor(min(first, last) + 1e-9) + 1, math.ceil(max(first, last) - 1e-9))
    stops: list[tuple[float, Point]] = [(first, start)]
    for pole in poles if turn > 0 else reversed(poles):
        x, y = ((1, 0), (0, 1), (-1, 0), (0, -1))[pole % 4]
        stops.append((pole, (center[0] + radius * x, center[1] + radius * y)))
    signs = (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)
    return [
        Edge(a, b, name, radius, center, signs[math.floor((i + j) / 2) % 4])
        for (i, a), (j, b) in pairwise([*stops, (last, end)])
    ]


def meetings(first: Edge, second: Edge, slack: Sequence[float]) -> list[Point]:
    """Where two edges cross or touch, and the ends of a stretch that they share."""
    touching = [
        point
        for edge, other in ((first, second), (second, first))
        for point in (other.start, other.end)
        if edge.spans(point, slack) and edge.carries(point, slack)
    ]
    if first.radius and second.radius:
        found = _circles_meet(first, second, max(slack))
    elif first.radius or second.radius:
        found = _line_meets_circle(*((second, first) if first.radius else (first, second)), max(slack))
    else:
        found = [] if touching else _lines_meet(first, second)
    return touching + [point for point in found if first.spans(point, slack) and second.spans(point, slack)]


def _lines_meet(first: Edge, second: Edge) -> list[Point]:
    (x, y), (u, v) = first.start, second.start
    dx, dy, du, dv = first.end[0] - x, first.end[1] - y, second.end[0] - u, second.end[1] - v
    if not (determinant := dx * dv - dy * du):
        return []
    share = ((u - x) * dv - (v - y) * du) / determinant
    return [(x + share * dx if du else u, y + share * dy if dv else v)]


def _line_meets_circle(line: Edge, arc: Edge, slack: float) -> list[Point]:
    start, center = complex(*line.start), complex(*arc.center)
    along = (complex(*line.end) - start) / line.length
    offset = ((start - center) / along).imag
    found = _chord(center + 1j * along * offset, along, arc.radius, offset, abs(offset) - arc.radius, slack)
    return [(x if along.real else start.real, y if along.imag else start.imag) for x, y in found]


def _circles_meet(first: Edge, second: Edge, slack: float) -> list[Point]:
    small, large = sorted((first, second), key=lambda edge: edge.radius)
    center = complex(*small.center)
    between = complex(*large.center) - center
    if (distance := abs(between)) <= slack:
        return []
    gap = max(distance - small.radius - large.radius, large.radius - small.radius - distance)
    offset = ((distance - large.radius) * (distance + large.radius) + small.radius**2) / (2 * distance)
    offset = math.copysign(small.radius, offset) if gap >= -slack else offset
    return _chord(
        center + between / distance * offset, 1j * between / distance, small.radius, offset, gap, slack
    )


def _chord(
    foot: complex, along: complex, radius: float, offset: float, gap: float, slack: float
) -> list[Point]:
    """The ends of a chord. Curves that overlap by no more than rounding touch at one point."""
    if gap > slack:
        return []
    half = 0.0 if gap >= -slack else math.sqrt(max((radius - offset) * (radius + offset), 0.0))
    return [(point.real, point.imag) for point in {foot - half * along, foot + half * along}]
