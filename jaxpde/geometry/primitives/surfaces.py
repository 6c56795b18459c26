"""Planes, spheres and axis-aligned cylinders in space, and where they meet."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Surface(NamedTuple):
    """The part within a box of `sum(squares * (x - point)**2) + normal @ (x - point) == radius**2`.

    A plane has no squares and a round surface no normal. `holds` tells the points of a face that does not
    fill its box. A surface with no name is a fence: it only marks where two smooth faces join.
    """

    name: str
    low: ArrayLike
    high: ArrayLike
    point: ArrayLike
    normal: ArrayLike = (0.0, 0.0, 0.0)
    squares: ArrayLike = (0.0, 0.0, 0.0)
    radius: float = 0.0
    holds: Callable[[np.ndarray], np.ndarray] | None = None


class Surfaces:
    """Many surfaces as one array, whose rows are low, high, point, normal, squares and radius."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self.low, self.high, self.point, self.normal, self.squares = (table[:, row] for row in range(5))
        self.radius = table[:, 5, 0]

    @staticmethod
    def of(surfaces: Sequence[Surface]) -> "Surfaces":
        return Surfaces(
            np.array([[*each[1:6], [each.radius] * 3] for each in surfaces], float).reshape(-1, 6, 3)
        )

    @staticmethod
    def planes(point: np.ndarray, normal: np.ndarray) -> "Surfaces":
        table = np.zeros((len(point), 6, 3))
        table[:, 0], table[:, 1], table[:, 2], table[:, 3] = -np.inf, np.inf, point, unit(normal)
        return Surfaces(table)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Surfaces":
        return Surfaces(self.table[rows])

    def __add__(self, other: "Surfaces") -> "Surfaces":
        return Surfaces(np.concatenate([self.table, other.table]))

    def local(self, origin: np.ndarray, size: np.ndarray, axes: Sequence[int]) -> "Surfaces":
        """In coordinates in which a box is the unit cube, with the axes in a new order."""
        table = self.table.copy()
        table[:, :3] = (table[:, :3] - origin) / size
        table[:, 3] = unit(table[:, 3] * size)
        table[:, 4] *= size**2
        return Surfaces(table[:, :, axes])

    def level(self, points: np.ndarray) -> np.ndarray:
        """The left side of each surface's equation less the right."""
        offset = points - self.point
        return dot(self.squares * offset + self.normal, offset) - self.radius**2

    def gradient(self, points: np.ndarray) -> np.ndarray:
        return 2 * self.squares * (points - self.point) + self.normal

    def cross(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Whether each surface may pass through a box."""
        start, end = np.maximum(self.low, low) - self.point, np.minimum(self.high, high) - self.point
        nearest, furthest = np.minimum(np.maximum(start, 0), end), np.maximum(-start, end)
        start, end = self.normal * start, self.normal * end
        least = (self.squares * nearest**2 + np.minimum(start, end)).sum(axis=1)
        most = (self.squares * furthest**2 + np.maximum(start, end)).sum(axis=1)
        return (least <= self.radius**2) & (self.radius**2 <= most)

    def hits(self, origin: np.ndarray, direction: np.ndarray, graze: float = 0.0) -> np.ndarray:
        """The two places, in steps of `direction`, where a line meets each surface; NaN where it does not.

        A line within `graze` of a tangent touches at one point.
        """
        offset = origin - self.point
        steps = np.full((2, *offset.shape[:-1]), np.nan)
        with np.errstate(all="ignore"):
            if (flat := self.radius == 0).any():
                slope = dot(self.normal, direction)
                steps[0] = np.where(flat & (np.abs(slope) > 1e-13), -dot(self.normal, offset) / slope, np.nan)
            if not flat.all():
                pull = self.squares * direction
                bend = dot(pull, direction)
                foot = -dot(pull, offset) / bend
                nearest = offset + foot[..., None] * direction
                rest = self.radius**2 - dot(self.squares * nearest, nearest)
                half = np.sqrt(np.where(np.abs(rest) < 2 * graze * self.radius, 0, rest) / bend)
                steps[0], steps[1] = (
                    np.where(flat, steps[0], foot - half),
                    np.where(flat, np.nan, foot + half),
                )
        return steps

    def radical(self, other: "Surfaces") -> "Surfaces":
        """The planes in which round surfaces with the same squares meet."""
        normal = 2 * self.squares * (other.point - self.point)
        with np.errstate(all="ignore"):
            step = (self.radius**2 + other.level(self.point)) / dot(normal, normal)
            return Surfaces.planes(self.point + step[:, None] * normal, normal)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first * second
    return product[..., 0] + product[..., 1] + product[..., 2]


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., [1, 2, 0]] * second[..., [2, 0, 1]] - first[..., [2, 0, 1]] * second[..., [1, 2, 0]]


def unit(vectors: np.ndarray) -> np.ndarray:
    length = np.sqrt(dot(vectors, vectors))[..., None]
    return vectors / np.where(length > 0, length, 1)


def common_line(
    normal: np.ndarray, offset: np.ndarray, other: np.ndarray, other_offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point and the direction of the line in both planes `normal @ x == offset`; NaN if parallel."""
    along = cross(normal, other)
    length = np.sqrt(dot(along, along))[..., None]
    length = np.where(length > 1e-13, length, np.nan)
    along = along / length
    return (
        offset[..., None] * cross(other, along) + other_offset[..., None] * cross(along, normal)
    ) / length, along


def common_points(triples: Sequence[Surfaces], graze: float) -> tuple[np.ndarray, np.ndarray]:
    """The points on all three of each triple of surfaces, and the triple that each belongs to."""
    table = np.stack([each.table for each in triples], axis=1)
    for one, other in (0, 1), (0, 2), (1, 2):
        alike = (table[:, one, 5, 0] > 0) & (table[:, one, 4] == table[:, other, 4]).all(axis=1)
        if alike.any():
            table[alike, other] = Surfaces(table[alike, one]).radical(Surfaces(table[alike, other])).table
    table = table[np.arange(len(table))[:, None], np.argsort(table[:, :, 5, 0], axis=1)]
    first, second, third = (Surfaces(table[:, k]) for k in range(3))
    origin, along = common_line(
        first.normal, dot(first.normal, first.point), second.normal, dot(second.normal, second.point)
    )
    points = (origin + third.hits(origin, along, graze)[..., None] * along).reshape(-1, 3)
    owners = np.tile(np.arange(len(table)), 2)
    if len(hard := np.flatnonzero(second.radius > 0)):
        found, which = _by_newton(table[hard])
        return np.vstack([points, found]), np.concatenate([owners, hard[which]])
    return points, owners


def _by_newton(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unlike round surfaces meet in up to eight points, which are sought from all over their box."""
    low, high = table[:, :, 0].max(axis=1).clip(-1, 2), table[:, :, 1].min(axis=1).clip(-1, 2)
    starts = (np.indices((3, 3, 3)).reshape(3, -1).T + np.array([0.43, 0.52, 0.61])) / 3
    points = (low[:, None] + (high - low)[:, None] * starts).reshape(-1, 3)
    owners = np.repeat(np.arange(len(table)), len(starts))
    found, whose = [], []
    with np.errstate(all="ignore"):
        for _ in range(30):
            surfaces = [Surfaces(table[owners, k]) for k in range(3)]
            a, b, c = (each.gradient(points) for each in surfaces)
            duals = cross(b, c), cross(c, a), cross(a, b)
            step = sum(each.level(points)[:, None] * dual for each, dual in zip(surfaces, duals, strict=True))
            step = step / dot(a, duals[0])[:, None]
            points, length = points - step, np.abs(step).max(axis=1)
            found.append(points[length < 1e-7])
            whose.append(owners[length < 1e-7])
            if not (going := (length >= 1e-7) & (length < 30)).any():
                break
            points, owners = points[going], owners[going]
    points, owners = np.vstack(found), np.concatenate(whose)
    once = np.unique(np.column_stack([owners, points.round(5) + 0.0]), axis=0, return_index=True)[1]
    return points[once], owners[once]
