"""Which box holds a point, by a tree of planes that cut no box."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Float, Int

# Shares of the extent by which a point in no box is moved to find one: for rounding, and for a coarse file.
_NUDGES = (1e-13, 2e-3)


@dataclass(frozen=True)
class Tree:
    """A node sends a point to `children[node, point[axis] >= plane]`. Box k is the leaf k, its own child.

    There is a root for each region, since the boxes of different regions may overlap.
    """

    axis: Int[np.ndarray, " nodes"]
    plane: Float[np.ndarray, " nodes"]
    children: Int[np.ndarray, "nodes 2"]
    roots: Int[np.ndarray, " regions"]
    depth: int
    low: Float[np.ndarray, "boxes d"]
    high: Float[np.ndarray, "boxes d"]

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray, regions: np.ndarray) -> "Tree":
        nodes = [(0, 0.0, box, box) for box in range(len(low))]

        def build(boxes: np.ndarray) -> tuple[int, int]:
            if len(boxes) < 2:
                return int(boxes.sum()), 0
            axis, plane, below, above = _evenest_cut(boxes, low, high)
            (first, depth), (second, other) = build(below), build(above)
            nodes.append((axis, plane, first, second))
            return len(nodes) - 1, max(depth, other) + 1

        roots, depths = zip(
            *(build(np.flatnonzero(regions == r)) for r in range(regions.max() + 1)), strict=True
        )
        table = np.array(nodes)
        return cls(
            table[:, 0].astype(int),
            table[:, 1],
            table[:, 2:].astype(int),
            np.array(roots),
            max(depths),
            low,
            high,
        )

    def find(self, points: Any, regions: Any, library: Any = np) -> Any:
        """The box of each point, or one nearby for a point outside all. `library` is NumPy or jax.numpy."""
        if library is not np:
            return self._nearest(points, regions, library)
        found = self._descend(points, regions, np)
        if (missed := self._gaps(points, found, np) > 0).any():
            found[missed] = self._nearest(points[missed], regions[missed], np)
        return found

    def _nearest(self, points: Any, regions: Any, library: Any) -> Any:
        """A point on the domain's edge may lie in a plane with only distant boxes on its far side."""
        corners = np.array(list(product((-1, 1), repeat=points.shape[1])))
        extent = self.high.max(axis=0) - self.low.min(axis=0)
        shifts = np.concatenate([0 * corners[:1], *(corners * extent * share for share in _NUDGES)])
        tried = (points[:, None] + shifts).reshape(-1, points.shape[1])
        boxes = self._descend(tried, library.repeat(regions, len(shifts)), library).reshape(len(points), -1)
        return boxes[library.arange(len(points)), self._gaps(points[:, None], boxes, library).argmin(axis=1)]

    def _gaps(self, points: Any, boxes: Any, library: Any) -> Any:
        low, high = library.asarray(self.low)[boxes], library.asarray(self.high)[boxes]
        beyond = library.maximum(library.maximum(low - points, points - high), 0)
        return (beyond / (self.high.max(axis=0) - self.low.min(axis=0))).sum(axis=-1)

    def _descend(self, points: Any, regions: Any, library: Any) -> Any:
        axis, plane, children = (library.asarray(part) for part in (self.axis, self.plane, self.children))
        node, rows = library.asarray(self.roots)[regions], library.arange(len(points))
        for _ in range(self.depth):
            node = children[node, 1 * (points[rows, axis[node]] >= plane[node])]
        return node


def _evenest_cut(boxes: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[int, float, Any, Any]:
    order = np.argsort(low[boxes], axis=0, kind="stable")
    starts = np.take_along_axis(low[boxes], order, 0)[1:]
    reach = np.maximum.accumulate(np.take_along_axis(high[boxes], order, 0))[:-1]
    before = np.arange(1, len(boxes))[:, None]
    evenness = np.minimum(before, len(boxes) - before) * (reach <= starts)
    last, axis = np.unravel_index(evenness.argmax(), evenness.shape)
    assert evenness[last, axis], "Boxes come from cutting boxes in two, so some plane parts them."
    plane = (reach[last, axis] + starts[last, axis]) / 2
    return int(axis), plane, boxes[order[: last + 1, axis]], boxes[order[last + 1 :, axis]]
