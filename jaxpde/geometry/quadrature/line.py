"""Rules in one dimension."""

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.primitives.outline import Spans, snapped
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule, empty_rule, joined, tensor_rule

SHIFTS = {"both": (-1, 1), "either": (-1, 1), "below": (-1,), "above": (1,)}
Extent = tuple[Floats, Floats] | None


class Line:
    """Ranges of one coordinate. Each end is (position, outward normal, name)."""

    def __init__(self, ends: list[tuple[float, float, str]], slack: float) -> None:
        self.ends, self.slack = ends, slack
        self.spans = [(start[0], end[0]) for start, end in zip(ends[::2], ends[1::2], strict=True)]

    @staticmethod
    def of(domain: Domain) -> "Line":
        ((name, slack),) = domain._slack.items()
        shapes = {id(shape): shape for shape, _, _ in domain._shapes(domain.bounds)}
        stops = np.unique(snapped(np.ravel([shape.bounds[name] for shape in shapes.values()]), slack))
        below, above, owners = domain._parting({name: stops - slack}, {name: stops + slack})
        joints = domain._joints({name: stops + np.where(below, slack, -slack)})
        ends = []
        for index in np.flatnonzero(below != above):
            shape, stop = shapes[owners[index]], float(stops[index])
            own = min(shape._all_pieces, key=lambda piece: abs(piece.bounds[name][0] - stop)).name
            ends.append(
                (stop, 1.0 if below[index] else -1.0, own if joints is None else joints[index] or own)
            )
        return Line(ends, slack)

    def is_full(self, low: Floats, high: Floats, sides: str) -> bool:
        return self.within(low, high, sides) == [(low[0], high[0])]

    def extent(self, low: Floats, high: Floats, sides: str) -> Extent:
        spans = self.within(low, high, sides)
        return ([spans[0][0]], [spans[-1][1]]) if spans else None

    def volume(self, low: Floats, high: Floats, order: Orders, sides: str) -> Rule:
        rules = [tensor_rule([start], [end], order) for start, end in self.within(low, high, sides)]
        return joined(rules) if rules else empty_rule(1)

    def boundary(self, low: Floats, high: Floats, order: Orders) -> list[tuple[str, Rule]]:
        return [
            (name, Rule(np.array([[position]]), np.ones(1), np.array([[normal]])))
            for position, normal, name in self.ends
            if belongs(position, normal, low[0], high[0], self.slack)
        ]

    def flats(self) -> list[list[float]]:
        return [[position for position, _, _ in self.ends]]

    def within(self, low: Floats, high: Floats, sides: str) -> Spans:
        return within(self.spans, low[0], high[0], self.slack, sides)


def belongs(position: float, normal: float, low: float, high: float, slack: float) -> bool:
    """Whether a face across an axis is in a range of it. At an end, the domain must be on the inner side."""
    if low == high:
        return abs(position - low) <= slack
    return low < position - (slack if normal > 0 else -slack) <= high


def within(spans: Spans, low: float, high: float, slack: float, sides: str) -> Spans:
    """The parts of the spans in a range, which may be a point. Ends snap to the range's."""
    if low == high:
        held = [any(start <= low + sign * slack <= end for start, end in spans) for sign in SHIFTS[sides]]
        return [(low, high)] if (any if sides == "either" else all)(held) else []
    return [
        (low if start <= low + slack else start, high if end >= high - slack else end)
        for start, end in spans
        if min(end, high) - max(start, low) > slack
    ]


def merged(groups: list[Spans], depth: int, slack: float) -> Spans:
    """Where at least `depth` of the groups of spans overlap. Gaps the size of rounding are closed."""
    stops = sorted(
        (end, step) for spans in groups for span in spans for end, step in zip(span, (-1, 1), strict=True)
    )
    result: Spans = []
    level, start = 0, 0.0
    for position, step in stops:
        level -= step
        if (level, step) == (depth, -1):
            start = result.pop()[0] if result and position - result[-1][1] <= slack else position
        elif (level, step) == (depth - 1, 1):
            result.append((start, position))
    return result
