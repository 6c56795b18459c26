"""The rows that tie neighbours together: each field and its lower derivatives agree on their common face.

A row is one mode of the jump across a face, so there are no more rows than the jump has freedom.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, reduce
from operator import mul
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.geometry import quadrature
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.cells import PatchCell, gram_factor
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.layout.samples import Samples

# The error is solved for with this many degrees more than the solution has.
ENRICHMENT = 2


class Section(NamedTuple):
    """A face that the domain's edge cuts: its share within, and the factor that measures modes there."""

    share: float
    factor: np.ndarray


class Side(NamedTuple):
    """One patch's part in the ties: its traces' modes from its own, and a key to that matrix."""

    matrix: Float[np.ndarray, "modes traces"]
    slots: np.ndarray
    key: tuple


class Ties:
    """A trace is one mode of one derivative on one face.

    It has a slot on each side, and a row for each field.
    """

    def __init__(self, layout: Layout, patches: Sequence[Patch], boxes: Piecewise) -> None:
        degree, depth = boxes.degree, layout.orders.max(axis=0)
        faces: list[tuple] = []
        matrices, keys = defaultdict(list), defaultdict(list)
        for axis in map(int, np.flatnonzero(depth)):
            first, second = _neighbours(layout, boxes, np.array([patch.cell.full for patch in patches]), axis)
            spans, overlaps = _overlaps(boxes, first, second, axis)
            for number, pair in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
                layout.budget.check_time()
                section = _section(layout, patches[pair[0]].cell, patches[pair[1]].cell, axis, degree)
                if section and not section.share:
                    continue
                for side, patch in enumerate(pair):
                    key = (degree, axis, 1 - 2 * side, int(depth[axis]), spans[side][number])
                    matrices[patch].append(
                        (len(faces), side, _on_section(_trace(*key), section, layout, key))
                    )
                    keys[patch].append((key, section and section.factor.tobytes()))
                faces.append((*pair, axis, overlaps[number] * (section.share if section else 1)))

        table = np.array(faces).reshape(-1, 4)
        self.first, self.second, self.axis = table[:, :3].astype(int).T
        self.share = table[:, 3]
        listings = [_listing(layout.dimension, degree, int(depth[axis])) for axis in self.axis]
        self.order, self.degree = np.concatenate([np.zeros((2, 0), int), *listings], axis=1)
        self.is_low = self.order + self.degree <= degree - ENRICHMENT
        sizes = np.array([own.shape[1] for own in listings], int)
        self.face, starts = np.repeat(np.arange(len(faces)), sizes), np.cumsum([0, *sizes])
        self.traces = len(self.face)
        self.tied = self.order < layout.orders[:, self.axis[self.face]]
        self.rows = np.where(self.tied, np.cumsum(self.tied).reshape(self.tied.shape) - 1, -1)
        self.count = int(self.tied.sum())
        widths, axis = boxes.high - boxes.low, self.axis[self.face]
        self.stretches = np.concatenate(
            [(2 / widths[o[self.face], axis]) ** self.order for o in (self.first, self.second)]
        )

        self.sides, joined = [], {}
        modes = polynomials.count(layout.dimension, degree)
        for patch in range(len(patches)):
            own, whole = matrices[patch], tuple(keys[patch])
            if whole not in joined:
                joined[whole] = np.concatenate(
                    [np.zeros((modes, 0)), *(matrix for *_, matrix in own)], axis=1
                )
            slots = [side * self.traces + np.arange(starts[face], starts[face + 1]) for face, side, _ in own]
            self.sides.append(Side(joined[whole], np.concatenate([np.zeros(0, int), *slots]), whole))

    def jumps(self, coefficients: Float[np.ndarray, "patches modes fields"]) -> Float[np.ndarray, " count"]:
        both = np.empty((2 * self.traces, coefficients.shape[2]))
        for side, own in zip(self.sides, coefficients, strict=True):
            both[side.slots] = side.matrix.T @ own
        both *= self.stretches[:, None]
        return (both[: self.traces] - both[self.traces :]).T[self.tied]


def _neighbours(
    layout: Layout, boxes: Piecewise, full: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of one region of which the first ends, along the axis, where the second begins."""
    ends, starts = boxes.high[:, axis], boxes.low[:, axis]
    if axis in layout.periodic:
        ends = np.where(ends == layout.high[axis], layout.low[axis], ends)
    order = np.argsort(starts, kind="stable")
    begin, end = (np.searchsorted(starts[order], ends, side) for side in ("left", "right"))  # type: ignore[call-overload]
    first = np.repeat(np.arange(len(ends)), end - begin)
    second = order[np.arange(len(first)) - np.repeat(np.cumsum(end - begin) - end, end - begin)]
    low, high = (np.delete(corner, axis, axis=1) for corner in (boxes.low, boxes.high))
    common = np.minimum(high[first], high[second]) - np.maximum(low[first], low[second])
    meet = np.all(common > 1e-9 * np.minimum((high - low)[first], (high - low)[second]), axis=1)
    is_seam = (boxes.high[first, axis] != starts[second]) & full[first] & full[second]
    meet &= (boxes.regions[first] == boxes.regions[second]) | is_seam
    return first[meet], second[meet]


def _overlaps(boxes: Piecewise, first: np.ndarray, second: np.ndarray, axis: int) -> tuple[list, np.ndarray]:
    """The common face in each box's own coordinates, and its share of the smaller of their faces."""
    low, high = (np.delete(corner, axis, axis=1) for corner in (boxes.low, boxes.high))
    common = np.maximum(low[first], low[second]), np.minimum(high[first], high[second])
    spans = [
        np.stack([polynomials.to_unit(end, low[own], high[own]) for end in common], axis=2)
        for own in (first, second)
    ]
    shares = np.maximum(*(np.prod((span[..., 1] - span[..., 0]) / 2, axis=1) for span in spans))
    return [[tuple(map(tuple, ends)) for ends in span.round(14).tolist()] for span in spans], shares


def _section(layout: Layout, first: PatchCell, second: PatchCell, axis: int, degree: int) -> Section | None:
    """None where the whole face lies in the domain."""
    across_time = axis == layout.space_dimension
    if (first.full or second.full) if across_time else (first.full and second.full):
        return None

    def cut() -> Section | None:
        assert first.part
        low, high = np.maximum(first.low, second.low), np.minimum(first.high, second.high)
        own, sides = [other for other in range(len(low)) if other != axis], "both"
        if not across_time:
            low[axis] = high[axis] = first.high[axis]
            sides = "below" if first.high[axis] != second.low[axis] else sides  # a periodic seam
        rule = quadrature.volume_rule(first.part, low, high, degree + 2, sides)
        if rule.full or not len(rule):
            return None if rule.full else Section(0.0, np.zeros(0))
        unit = polynomials.to_unit(rule.points[:, own], low[own], high[own])
        factor = gram_factor(Samples(degree, unit, rule.weights, None))
        if layout.time and not across_time:
            factor = polynomials.swept(factor, len(low), degree)
        return Section(float(rule.weights.sum() / np.prod((high - low)[own])), factor)

    return first.keep(("section", second, axis, degree), cut)


def _on_section(trace: np.ndarray, section: Section | None, layout: Layout, key: tuple) -> np.ndarray:
    if section is None:
        return trace
    degree, _, _, depth, _ = key
    sizes = [polynomials.count(layout.dimension - 1, degree - order) for order in range(depth)]
    parts = np.split(trace, np.cumsum(sizes)[:-1], axis=1)
    return np.hstack([part @ section.factor[:size, :size].T for part, size in zip(parts, sizes, strict=True)])


@cache
def _listing(dimension: int, degree: int, depth: int) -> np.ndarray:
    """For each trace of a face, its order of derivative and the degree of its mode."""

    def columns() -> Iterator[tuple[int, int]]:
        for order in range(depth):
            for mode in polynomials.exponents(dimension - 1, degree - order):
                yield order, mode.sum()

    return np.array(list(columns()), int).T


@lru_cache(maxsize=512)
def _trace(degree: int, axis: int, end: int, depth: int, span: tuple) -> Float[np.ndarray, "modes traces"]:
    powers, parts = polynomials.exponents(len(span) + 1, degree), []
    along, at_end = np.delete(powers, axis, axis=1), polynomials.lines(np.full((1, 1), end), degree)[0, :, 0]
    for order in range(depth):
        on_face = polynomials.exponents(len(span), degree - order)
        factors = (
            polynomials.restriction(degree, *ends).T[along[:, a]][:, on_face[:, a]]
            for a, ends in enumerate(span)
        )
        parts.append(
            reduce(mul, factors, (at_end @ polynomials.derivative(degree, order))[powers[:, axis], None])
        )
    return np.hstack(parts)
