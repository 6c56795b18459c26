"""A closed surface of named triangles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxpde.geometry.primitives.surfaces import cross, unit


@dataclass(frozen=True, eq=False)
class Skin:
    points: np.ndarray
    triangles: np.ndarray
    names: np.ndarray

    @cached_property
    def corners(self) -> np.ndarray:
        return self.points[self.triangles]

    @cached_property
    def areas(self) -> np.ndarray:
        """Outward normals, each as long as its triangle's area."""
        return cross(self.corners[:, 1] - self.corners[:, 0], self.corners[:, 2] - self.corners[:, 0]) / 2

    @property
    def volume(self) -> float:
        return float(np.sum((self.corners[:, 0] - self.corners[0, 0]) * self.areas) / 3)

    @cached_property
    def normals(self) -> np.ndarray:
        return unit(self.areas)

    @cached_property
    def sides(self) -> np.ndarray:
        """The two nodes of each side: (triangle, side, end)."""
        return np.stack([self.triangles, np.roll(self.triangles, -1, axis=1)], axis=2).astype(np.int64)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The triangle that has each side the other way round, or -1."""
        keys = (self.sides @ [len(self.points), 1]).ravel()
        wanted, order = self.sides @ [1, len(self.points)], np.argsort(keys)
        found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        return np.where(keys[found] == wanted, found // 3, -1)

    def patches(self, joined: np.ndarray) -> np.ndarray:
        """A number for each set of triangles that is connected across the `joined` sides."""
        return components(len(joined), np.nonzero(joined)[0], self.neighbours[joined])


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, which those share that the pairs connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def grouped(labels: np.ndarray) -> list[np.ndarray]:
    """The indices that have each label, from 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
