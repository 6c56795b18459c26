"""The exact outline of a plane domain, from the edges of its shapes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from jaxpde.geometry.domain import Domain, hull
from jaxpde.geometry.pointset import Bounds
from jaxpde.geometry.primitives.edges import Edge, Point, meetings
from jaxpde.geometry.primitives.outline import Outline, overlapping, snapped

# Where along an edge its two sides are looked at: not the middle, where another edge is likely to touch.
_PROBE = np.array([0.4371])


def plain_shapes(domain: Domain) -> list[tuple[Domain, Bounds]]:
    """Each shape once, with the bounds within which it has an effect."""
    found: dict[int, tuple[Domain, Bounds]] = {}
    for shape, reach, _ in domain._shapes(domain.bounds):
        found[id(shape)] = shape, hull([reach, found[id(shape)][1]]) if id(shape) in found else reach
    return list(found.values())


def trace(domain: Domain, coordinates: Sequence[str], slack: Sequence[float]) -> Outline:
    """Cut the shapes' edges where they meet, and keep the pieces with the domain on one side only."""
    edges: list[Edge] = []
    owners: list[int] = []
    for shape, reach in plain_shapes(domain):
        own = shape._edges({name: reach[name] for name in coordinates})
        edges += own
        owners += [id(shape)] * len(own)
    pieces, sources = _cut(edges, np.array(owners), slack)
    if set(owners) == {id(domain)} or not pieces:
        return Outline(_straightened(pieces, slack))
    placed = np.array([piece.place(_PROBE) for piece in pieces])[:, :, 0]
    points, normals = (np.column_stack([part.real, part.imag]) for part in placed.T)
    step = normals * slack
    step *= np.array(slack) / np.hypot(*step.T)[:, None]
    left, right = (dict(zip(coordinates, (points + sign * step).T, strict=True)) for sign in (-1, 1))
    on_left, on_right, owner = domain._parting(left, right)
    joints = domain._joints({name: np.where(on_left, right[name], left[name]) for name in coordinates})
    kept = []
    for index in np.flatnonzero((on_left != on_right) & (owner == np.array(owners)[sources])).tolist():
        piece = pieces[index]
        if joints is not None and joints[index]:
            piece = piece._replace(name=joints[index])
        kept.append(piece if on_left[index] else piece.between(piece.end, piece.start))
    return Outline(_straightened(kept, slack))


def _cut(edges: list[Edge], owners: np.ndarray, slack: Sequence[float]) -> tuple[list[Edge], list[int]]:
    """The pieces, whose ends agree exactly where they meet, and the edge that each is from."""
    ends = np.array([(edge.start, edge.end) for edge in edges])
    stops: list[Point] = []
    stops_of = defaultdict(list)
    pairs = overlapping(ends.min(axis=1) - slack, ends.max(axis=1) + slack) if np.ptp(owners) else ()
    for first, second in pairs:
        apart = owners[first] != owners[second]
        for one, other in zip(first[apart].tolist(), second[apart].tolist(), strict=True):
            for point in meetings(edges[one], edges[other], slack):
                stops_of[one].append(2 * len(edges) + len(stops))
                stops_of[other].append(2 * len(edges) + len(stops))
                stops.append(point)
    table = np.vstack([ends.reshape(-1, 2), np.reshape(stops, (-1, 2))])
    points = list(zip(*(snapped(table[:, k], slack[k]).tolist() for k in (0, 1)), strict=True))
    pieces, sources = [], []
    for index, edge in enumerate(edges):
        start, end = points[2 * index], points[2 * index + 1]
        inner = {points[stop] for stop in stops_of.get(index, ())} - {start, end}
        dx, dy = (np.sign(end[k] - start[k]) / slack[k] for k in (0, 1)) if inner else (0, 0)
        for a, b in pairwise([start, *sorted(inner, key=lambda point: point[0] * dx + point[1] * dy), end]):
            if a != b:
                pieces.append(edge.between(a, b))
                sources.append(index)
    return pieces, sources


def _straightened(edges: list[Edge], slack: Sequence[float]) -> list[Edge]:
    """Edges that continue one another under one name, as one edge."""
    leaving = defaultdict(list)
    for index, edge in enumerate(edges):
        leaving[edge.start].append(index)
    following = {}
    for index, edge in enumerate(edges):
        if len(options := leaving[edge.end]) == 1 and edge[2:] == (other := edges[options[0]])[2:]:
            whole = edge.between(edge.start, other.end)
            if whole.spans(edge.end, (0, 0)) and whole.carries(edge.end, slack):
                following[index] = options[0]
    result, continued = [], set(following.values())
    for index, edge in enumerate(edges):
        if index not in continued:
            while index in following:
                index = following.pop(index)
            result.append(edge.between(edge.start, edges[index].end))
    return result
