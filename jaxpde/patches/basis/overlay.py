"""Boxes on which several mosaics are all polynomials, and each mosaic on those boxes, exactly."""

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.basis.mosaic import Mosaic

# Two mosaics may have the same face at places that differ by rounding.
_SLIVER = 1e-9


def overlay(first: Mosaic, second: Mosaic) -> Mosaic:
    """The intersections of their boxes, with no fields."""
    tree, boxes = second.tree, np.arange(len(first.low))
    nodes = tree.roots[first.regions]
    for _ in range(tree.depth):
        axis, plane, is_leaf = tree.axis[nodes], tree.plane[nodes], nodes < len(second.low)
        below = is_leaf | (first.low[boxes, axis] < plane)
        above = ~is_leaf & (first.high[boxes, axis] > plane)
        boxes = np.concatenate([boxes[below], boxes[above]])
        nodes = np.concatenate([tree.children[nodes[below], 0], tree.children[nodes[above], 1]])
    low = np.maximum(first.low[boxes], second.low[nodes])
    high = np.minimum(first.high[boxes], second.high[nodes])
    narrower = np.minimum((first.high - first.low)[boxes], (second.high - second.low)[nodes])
    meet = np.all(high - low > _SLIVER * narrower, axis=1)
    degree = max(first.degree, second.degree)
    return Mosaic(low[meet], high[meet], first.regions[boxes[meet]], np.zeros((meet.sum(), 0, 0)), degree)


def restricted(mosaic: Mosaic, boxes: Mosaic) -> np.ndarray:
    """The mosaic's coefficients on boxes of no lower degree, each of which lies within one of its own."""
    parents = mosaic.select(mosaic.tree.find((boxes.low + boxes.high) / 2, boxes.regions))
    ends = [polynomials.to_unit(end, parents.low, parents.high) for end in (boxes.low, boxes.high)]
    spans, kinds = np.unique(np.stack(ends, axis=2).round(14), axis=0, return_inverse=True)
    groups = np.split(np.argsort(kinds.ravel(), kind="stable"), np.cumsum(np.bincount(kinds.ravel()))[:-1])
    for span, group in zip(spans, groups, strict=True):
        if np.any(span != (-1, 1)):
            maps = [polynomials.restriction(mosaic.degree, *own) for own in span.tolist()]
            parents.coefficients[group] = (
                polynomials.combined(maps, mosaic.degree) @ parents.coefficients[group]
            )
    return parents.at_degree(boxes.degree).coefficients
