"""The cell that holds a point, and the point's place in it."""

from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpde.geometry.mesh import simplex

_POINTS_AT_ONCE, _CURVED_AT_ONCE = 2**13, 2**11
# Boxes are widened by this share of themselves, so that a point a little outside finds the cell beside it.
_MARGIN = 0.02
_NEWTON_STEPS = 8
# In barycentric coordinates: the step at which Newton's method has arrived, and how far out it may go.
_ARRIVED, _FARTHEST = 1e-7, 0.5
_NEAREST = 8


class BoxTree:
    """A balanced binary tree of the boxes that bound the cells."""

    def __init__(self, low: np.ndarray, high: np.ndarray, units: np.ndarray) -> None:
        self.middles, self.units, count = (low + high) / (2 * units), units, len(low)
        order, depth = np.arange(count), max(count - 1, 1).bit_length()
        # A leaf that is left over repeats its neighbour.
        leaves = np.arange(2**depth) * count // 2**depth
        for level in range(depth):
            starts = np.unique(leaves[:: 2 ** (depth - level)])
            groups = np.searchsorted(starts, np.arange(count), "right") - 1
            middles = self.middles[order]
            axes = (np.maximum.reduceat(middles, starts) - np.minimum.reduceat(middles, starts)).argmax(
                axis=1
            )
            order = order[np.lexsort([middles[np.arange(count), axes[groups]], groups])]
        self.leaves, margin = order[leaves], _MARGIN * (high - low)
        self.levels = [((low - margin)[self.leaves].T.copy(), (high + margin)[self.leaves].T.copy())]
        self.levels[0][0][:, 1:][:, np.diff(leaves) == 0] = np.inf
        for _ in range(depth - 1):
            low, high = self.levels[0]
            self.levels.insert(
                0, (np.minimum(low[:, ::2], low[:, 1::2]), np.maximum(high[:, ::2], high[:, 1::2]))
            )

    def holding(self, points: Float[np.ndarray, "m d"]) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point and a cell whose box holds it."""
        which, boxes, columns = np.arange(len(points)), np.zeros(len(points), int), points.T.copy()
        for lows, highs in self.levels:
            which, boxes = np.repeat(which, 2), (2 * boxes[:, None] + [0, 1]).ravel()
            held = np.ones(len(which), bool)
            for low, high, column in zip(lows, highs, columns, strict=True):
                held &= (low[boxes] <= (own := column[which])) & (own <= high[boxes])
            which, boxes = which[held], boxes[held]
        return which, self.leaves[boxes]

    def nearest(self, points: Float[np.ndarray, "m d"]) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of each point and a few cells near it."""
        count = min(_NEAREST, len(self.middles))
        cells = self._neighbourhood.query(points / self.units, count)[1]
        return np.repeat(np.arange(len(points)), count), cells.ravel()

    @cached_property
    def _neighbourhood(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.middles)


def locate(
    mesh: Any, tree: BoxTree, points: np.ndarray, regions: np.ndarray | None, nearest: bool
) -> tuple[Int[np.ndarray, " m"], Float[np.ndarray, "m d+1"]]:
    cells, places = np.zeros(len(points), int), np.full((len(points), mesh.dimension + 1), np.nan)
    for search in (tree.holding, tree.nearest)[: 1 + nearest]:
        waiting = np.flatnonzero(np.isnan(places[:, 0]) & np.isfinite(points).all(axis=1))
        for start in range(0, len(waiting), _POINTS_AT_ONCE):
            part = waiting[start : start + _POINTS_AT_ONCE]
            which, tried = search(points[part])
            own, cells[own], places[own] = _best(mesh, points, regions, part[which], tried)
    return cells, places


def _best(
    mesh: Any, points: np.ndarray, regions: np.ndarray | None, which: np.ndarray, tried: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of pairs of a point and a cell, each point's best, with its place there.

    Curved cells are dear, so they are tried in the order of their straight selves until one holds the point.
    """
    corners = mesh.corners[tried]
    wanted = points[which] - corners[:, 0]
    found = _completed((wanted[:, None] @ simplex.inverted(corners[:, 1:] - corners[:, :1])[0])[:, 0])
    astray = 0.0 if regions is None else 2 * _FARTHEST * (mesh.regions[tried] != regions[which])
    order = np.lexsort([astray - found.min(axis=1), which])
    which, tried, wanted, found = which[order], tried[order], wanted[order], found[order]
    astray, is_first = np.broadcast_to(astray, len(order))[order], np.diff(which, prepend=-1) > 0
    owners, is_known = np.cumsum(is_first) - 1, mesh.bent[tried] < 0
    ranks, most = np.arange(len(which)) - np.flatnonzero(is_first)[owners], 1
    while True:
        outside = np.where(is_known, astray - found.min(axis=1), np.inf)
        waiting = ~is_known & (np.bincount(owners, outside <= 0) == 0)[owners]
        if not waiting.any():
            best = np.lexsort([outside, which])[is_first]
            return which[best], tried[best], found[best]
        due = np.flatnonzero(waiting & (ranks < most))
        for part in np.array_split(due, len(due) // _CURVED_AT_ONCE + 1):
            found[part] = _pulled_back(mesh, wanted[part], tried[part], found[part])
        is_known[due], most = True, 2 * most


def _pulled_back(mesh: Any, wanted: np.ndarray, cells: np.ndarray, straight: np.ndarray) -> np.ndarray:
    """In curved cells by Newton's method, which must arrive: a far cell can seem to hold the point."""
    # A thin cell may bend by more than its thickness, so its straight self says little: start within it.
    found, going = straight.clip(0) / straight.clip(0).sum(axis=1, keepdims=True), np.arange(len(cells))
    for _ in range(_NEWTON_STEPS):
        if not len(going):
            break
        now, own = found[going, None], cells[going]
        miss = wanted[going, None] - mesh.offsets(now, own)
        step = np.nan_to_num((miss @ simplex.inverted(mesh.tangents(now, own)[:, 0])[0])[:, 0], nan=1.0)
        found[going] = _completed((now[:, 0, 1:] + step).clip(-_FARTHEST, 1 + _FARTHEST))
        going = going[np.abs(step).max(axis=1) > _ARRIVED]
    worst = straight[going].argmin(axis=1)
    found[going] = straight[going]
    found[going, worst] = np.minimum(straight[going, worst], -_FARTHEST)
    return found


def _completed(rest: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "m d+1"]:
    return np.column_stack([1 - rest.sum(axis=1), rest])
