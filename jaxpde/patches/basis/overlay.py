"""Boxes on which several functions are all polynomials, and each function on those boxes, exactly."""

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.basis.piecewise import Piecewise

# Two functions may have the same face at places that differ by rounding.
_SLIVER = 1e-9


def overlay(first: Piecewise, second: Piecewise) -> Piecewise:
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
    return Piecewise(low[meet], high[meet], first.regions[boxes[meet]], np.zeros((meet.sum(), 0, 0)), degree)


def restricted(piecewise: Piecewise, boxes: Piecewise) -> np.ndarray:
    """Its coefficients on boxes of no lower degree, each of which lies within one of its own."""
    parents = piecewise.select(piecewise.tree.find((boxes.low + boxes.high) / 2, boxes.regions))
    ends = [polynomials.to_unit(end, parents.low, parents.high) for end in (boxes.low, boxes.high)]
    spans, kinds = np.unique(np.stack(ends, axis=2).round(14), axis=0, return_inverse=True)
    groups = np.split(np.argsort(kinds.ravel(), kind="stable"), np.cumsum(np.bincount(kinds.ravel()))[:-1])
    for span, group in zip(spans, groups, strict=True):
        if np.any(span != (-1, 1)):
            maps = [polynomials.restriction(piecewise.degree, *own) for own in span.tolist()]
            parents.coefficients[group] = (
                polynomials.combined(maps, piecewise.degree) @ parents.coefficients[group]
            )
    return parents.at_degree(boxes.degree).coefficients
