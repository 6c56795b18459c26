"""From the short sides of a mesh to few long segments and arcs."""

import cmath
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from jaxpde.geometry.primitives.edges import Edge, arcs

# Nodes are on a line or a circle if they are within this share of the mesh's size of it.
ON_CURVE = 1e-9
# Facets that turn by more are corners. Gmsh's coarsest circle has seven sides.
MOST_TURN = math.radians(52)
# A flatter arc has a center too far away to compute with.
_LEAST_SWEEP = 1e-3


def chains(sides: Sequence[Sequence[int]], kinds: Sequence[Hashable]) -> Iterator[list[int]]:
    """The directed sides, end to end for as long as the kind stays the same and no other side joins."""
    arriving, leaving = defaultdict(list), defaultdict(list)
    for index, (start, end) in enumerate(sides):
        leaving[start].append(index)
        arriving[end].append(index)
    following = {
        before[0]: leaving[node][0]
        for node, before in arriving.items()
        if len(before) == len(leaving[node]) == 1 and kinds[before[0]] == kinds[leaving[node][0]]
    }
    continued, seen = set(following.values()), set()
    for index in sorted(range(len(sides)), key=continued.__contains__):
        chain = []
        while index >= 0 and index not in seen:
            seen.add(index)
            chain.append(index)
            index = following.get(index, -1)
        if chain:
            yield chain


def fitted(
    nodes: np.ndarray, middles: np.ndarray | None, name: str, size: float, circles: bool, loop: bool
) -> list[Edge]:
    """Edges through a chain of nodes, given as complex numbers. A `loop` is closed and may start anywhere.

    `middles` are the second-order nodes. Without them, `circles` says whether to take even facets for an arc.
    """
    if loop:
        first = _natural_start(nodes)
        nodes = np.append(np.roll(nodes[:-1], -first), nodes[first])
        middles = None if middles is None else np.roll(middles, -first)
    step, tolerance = 1 if middles is None else 2, ON_CURVE * size
    points = nodes if middles is None else np.append(np.column_stack([nodes[:-1], middles]), nodes[-1])
    edges: list[Edge] = []
    while len(points) > 1:
        most = (len(points) - 1) // step
        count = _longest(lambda n, p=points: _is_straight(p[: n * step + 1], tolerance), 1, most)
        bent = 0
        if count < 3 - step and (circles or middles is not None):
            least = 3 if middles is None else 1
            bent = _longest(lambda n, p=points: _is_arc(p[: n * step + 1], tolerance, step == 1), least, most)
        run = points[: max(bent, count, 1) * step + 1]
        edges += _arc(run, name) if bent else _segments(run[[0, -1]] if count else run, name)
        points = points[len(run) - 1 :]
    return edges


def circle_through(a: complex, b: complex, c: complex) -> tuple[complex, float]:
    """The center and the radius, which is infinite if the points are in line."""
    ratio = (c - a) / (b - a) if b != a else 0j
    if not ratio.imag:
        return a, math.inf
    spoke = (b - a) * (ratio - abs(ratio) ** 2) / (2j * ratio.imag)
    return a + spoke, abs(spoke)


def _natural_start(nodes: np.ndarray) -> int:
    """A corner of the loop, or else where its bending changes most."""
    sides = np.diff(nodes)
    turns = np.abs(np.angle(sides / np.roll(sides, 1)))
    return int(
        np.argmax(turns if turns.max() > MOST_TURN else np.abs(np.roll(turns, 1) - np.roll(turns, -1)))
    )


def _longest(fits: Callable[..., bool], least: int, most: int) -> int:
    """The largest count from `least` to `most` that fits, or 0; by doubling and then halving."""
    good, trial = 0, least
    while trial <= most and fits(trial):
        good, trial = trial, 2 * trial
    bad = min(trial, most + 1)
    while good and bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good


def _is_straight(points: np.ndarray, tolerance: float) -> bool:
    if not (chord := points[-1] - points[0]):
        return False
    turned = (points - points[0]) * (abs(chord) / chord)
    return bool(np.abs(turned.imag).max() <= tolerance and (np.diff(turned.real) > 0).all())


def _circle(points: np.ndarray) -> tuple[complex, float]:
    last = len(points) - 1
    picks = [0, last // 3, 2 * last // 3] if points[0] == points[-1] else [0, last // 2, last]
    return circle_through(*points[picks].tolist())


def _is_arc(points: np.ndarray, tolerance: float, even: bool) -> bool:
    center, radius = _circle(points)
    if (
        radius * _LEAST_SWEEP > np.abs(np.diff(points)).sum()
        or np.abs(np.abs(points - center) - radius).max() > tolerance
    ):
        return False
    steps = np.abs(np.angle((points[1:] - center) / (points[:-1] - center)))
    return not even or bool(steps.max() <= MOST_TURN and np.abs(np.diff(np.log(steps))).max() < math.log(2))


def _arc(points: np.ndarray, name: str) -> list[Edge]:
    center, radius = _circle(points)
    turn = sum(map(cmath.phase, ((points[1:] - center) / (points[:-1] - center)).tolist()))
    start, end = ((point.real, point.imag) for point in points[[0, -1]].tolist())
    return arcs((center.real, center.imag), radius, start, end, turn, name)


def _segments(points: np.ndarray, name: str) -> list[Edge]:
    pairs = [(point.real, point.imag) for point in points.tolist()]
    return list(map(Edge, pairs[:-1], pairs[1:], [name] * len(pairs)))
