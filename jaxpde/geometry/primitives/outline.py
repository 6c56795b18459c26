"""The closed edges of a plane figure, indexed for questions about points, lines and boxes."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from jaxpde.geometry.primitives.edges import Edge

Spans = list[tuple[float, float]]

# Up to this many edges, a loop is quicker than NumPy.
_FEW = 16
_PAIRS_AT_ONCE = 2**20


class Outline:
    def __init__(self, edges: Sequence[Edge]) -> None:
        self.edges = list(edges)
        self.ends = np.array([(edge.start, edge.end) for edge in edges], float).reshape(-1, 2, 2)
        self.low, self.high = self.ends.min(axis=1), self.ends.max(axis=1)
        self._reach = np.vstack([self.low.T, -self.high.T]).copy()
        self._boxes = list(zip(*self.low.T.tolist(), *self.high.T.tolist(), self.edges, strict=True))

    def near(self, x0: float, y0: float, x1: float, y1: float) -> list[Edge]:
        """The edges whose bounding boxes touch a box."""
        if len(self.edges) <= _FEW:
            return [edge for a, b, c, d, edge in self._boxes if a <= x1 and c >= x0 and b <= y1 and d >= y0]
        touching = np.logical_and.reduce(self._reach <= np.array([x1, y1, -x0, -y0])[:, None])
        return [self.edges[index] for index in touching.nonzero()[0].tolist()]

    def holds(self, x: float, y: float) -> bool:
        """Whether one point, which is clear of the edges, lies inside."""
        depth = 0
        for edge in self.near(x, -np.inf, x, y):
            (x0, y0), (x1, y1) = edge.start, edge.end
            if (x0 <= x) != (x1 <= x) and ((y0 < y and y1 < y) or edge.across(0, x) < y):
                depth += 1 if x1 > x0 else -1
        return depth > 0

    def spans(self, axis: int, value: float, shift: float) -> Spans:
        """The stretches inside of the line at `value` on `axis`. `shift` picks the side of an edge on it."""
        probe = value + shift
        box = (-np.inf, probe, np.inf, probe) if axis else (probe, -np.inf, probe, np.inf)
        crossings = sorted(
            (_crossing(edge, axis, value, abs(shift)), -edge.opens(1 - axis))
            for edge in self.near(*box)
            if (edge.start[axis] <= probe) != (edge.end[axis] <= probe)
        )
        spans, depth, start = [], 0, 0.0
        for position, closes in crossings:
            depth -= closes
            if (depth, closes) == (1, -1):
                start = position
            elif (depth, closes) == (0, 1) and position > start:
                spans.append((start, position))
        return spans

    def inside(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether an odd number of edges lies to the right of each point."""
        odd = np.zeros(len(x), bool)
        for edge, point in stabbed(self.low[:, 1], self.high[:, 1], y):
            (x0, y0), (x1, y1) = self.ends[edge].transpose(1, 2, 0)
            crossing = x0 + (y[point] - y0) * (x1 - x0) / (y1 - y0)
            if self._circles is not None:
                radius, center_x, center_y, sign = self._circles[edge].T
                offset = y[point] - center_y
                rise = np.sqrt(np.maximum((radius - offset) * (radius + offset), 0))
                crossing = np.where(radius > 0, center_x + sign * rise, crossing)
            odd ^= np.bincount(point[x[point] < crossing], minlength=len(x)) % 2 == 1
        return odd

    @cached_property
    def _circles(self) -> np.ndarray | None:
        rows = np.array([(edge.radius, *edge.center, edge.quadrant[0]) for edge in self.edges])
        return rows if rows[:, 0].any() else None


def _crossing(edge: Edge, axis: int, value: float, slack: float) -> float:
    for point in edge.start, edge.end:
        if abs(point[axis] - value) <= slack:
            return point[1 - axis]
    return edge.across(axis, value)


def stabbed(low: np.ndarray, high: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pairs (range, value) with low <= value < high, as indices, in batches of bounded size."""
    order = np.argsort(values)
    first = np.searchsorted(values[order], low)
    counts = np.searchsorted(values[order], high) - first
    ranges = np.flatnonzero(counts > 0)
    batches = np.cumsum(counts[ranges]) // _PAIRS_AT_ONCE
    for batch in np.split(ranges, np.flatnonzero(np.diff(batches)) + 1) if len(ranges) else ():
        owner, rank = ragged(counts[batch])
        yield batch[owner], order[first[batch][owner] + rank]


def ragged(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of the given lengths laid end to end: each entry's row, and its place in that row."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def overlapping(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each pair of boxes that touch, once, by a sweep along the axis on which the fewest overlap."""
    extent = high.max(axis=0) - low.min(axis=0)
    axis = np.argmin(
        (high - low).sum(axis=0) / np.where(extent > 0, extent, np.inf) + (extent == 0) * len(low)
    )
    for first, second in stabbed(low[:, axis], np.nextafter(high[:, axis], np.inf), low[:, axis]):
        keep = (low[first, axis] < low[second, axis]) | (first < second)
        for other in range(low.shape[1]):
            keep &= (low[first, other] <= high[second, other]) & (low[second, other] <= high[first, other])
        yield first[keep], second[keep]


def snapped(values: np.ndarray, slack: float) -> np.ndarray:
    """Values that differ by rounding all take the value of the first of them."""
    order = np.argsort(values)
    fresh = np.diff(values[order], prepend=-np.inf) > slack
    leaders = np.minimum.reduceat(order, np.flatnonzero(fresh))
    result = np.empty_like(values)
    result[order] = values[leaders][np.cumsum(fresh) - 1]
    return result
