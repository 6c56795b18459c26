"""A site in boxes that the domain's edges cut, for a solution that has no mesh."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np

from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import Domain, sampled_volume, section_of
from jaxpde.geometry.quadrature.gauss import Rule, empty_rule, joined
from jaxpde.geometry.regions import joint
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.sites.site import Site, SiteRule, Windows

Boxes = list[tuple[np.ndarray, np.ndarray]]

# By the number of coordinates: the Gauss orders, and the least number of boxes to an axis.
_ORDERS = {0: (1, 1), 1: (12, 18, 28), 2: (8, 12, 18, 26), 3: (5, 8, 12, 17), 4: (4, 6, 9, 12)}
_LEAST_BOXES = {0: 1, 1: 16, 2: 4, 3: 2, 4: 2}
# A table with more cells than this is not cut at its knots.
_MOST_KNOTS = 20_000


@dataclass(frozen=True, eq=False)
class BoxSite(Site):
    """One region at the `fixed` coordinates, as a `shape` in the others; or just its boundaries `edges`.

    Its parameters are those coordinates. A window on a flat edge has the chart k + 1 if that faces up the
    axis k, and minus that if down.
    """

    approximation: Approximation = field(repr=False)
    fixed: Mapping[str, float]
    shape: Domain
    region: int | None
    edges: tuple[str, ...]

    @property
    def axes(self) -> list[int]:
        return [self.approximation.domain.coordinates.index(name) for name in self.shape.bounds]

    @property
    def dimension(self) -> int:
        return len(self.shape.bounds)

    @property
    def orders(self) -> tuple[int, ...]:
        return _ORDERS[self.dimension]

    @property
    def limits(self) -> np.ndarray:
        return np.reshape(list(self.shape.bounds.values()), (-1, 2)).T

    @property
    def is_sampled(self) -> bool:
        """Whether it has no Gauss rules, or they would have too many points."""
        return self.dimension not in _ORDERS or not quadrature.supports(self.shape)

    def windows(self, tables: Iterable[str] = (), fineness: int = 1) -> Windows:
        boxes = self.boxes(fineness * _LEAST_BOXES[self.dimension], tables)
        return Windows(np.zeros(len(boxes), int), *map(np.array, zip(*boxes, strict=True)))

    def nodes(self, charts: np.ndarray, parameters: np.ndarray) -> Nodes:
        normals = np.sign(charts)[:, None] * (np.abs(charts)[:, None] == 1 + np.arange(self.dimension))
        return self._lifted(parameters, normals)

    def rule(self, windows: Windows, order: int) -> SiteRule:
        return self._gathered(
            [self._rule(low, high, order, bool(self.edges)) for _, low, high in zip(*windows, strict=True)]
        )

    def rim(self, windows: Windows, order: int) -> SiteRule:
        boxes = () if self.edges else zip(*windows, strict=True)
        return self._gathered([self._rule(low, high, order, True) for _, low, high in boxes])

    def closer(self, windows: Windows, order: int) -> SiteRule:
        return SiteRule.joined([self.rule(windows, order), self.rim(windows, order)])

    def spans(self, windows: Windows) -> np.ndarray:
        spans = np.full((windows.size, len(self.approximation.domain.bounds)), np.inf)
        spans[:, self.axes] = np.where(windows.high > windows.low, windows.high - windows.low, np.inf)
        return spans

    def narrowed(self, windows: Windows) -> tuple[Windows, np.ndarray]:
        windows, held, filled = windows.take(np.arange(windows.size)), [], np.zeros(windows.size, bool)
        for number, (_, low, high) in enumerate(zip(*windows, strict=True)):
            rule = self._rule(low, high, 2, bool(self.edges))
            held += [number] * bool(len(rule))
            filled[number] = rule.full
            if len(rule) and rule.normals is not None:
                axis = np.abs(rule.normals[0]).argmax()
                is_flat = not np.ptp(rule.points[:, axis]) and np.allclose(
                    rule.normals, rule.normals[0].round()
                )
                if is_flat and np.isclose(rule.weights.sum(), np.delete(high - low, axis).prod(), 1e-12, 0):
                    low[axis] = high[axis] = rule.points[0, axis]
                    filled[number], windows.charts[number] = True, (axis + 1) * np.sign(rule.normals[0, axis])
        return windows.take(held), filled[held]

    def sample(self, count: int) -> SiteRule:
        """Even points with equal weights, for a site that `is_sampled`."""
        if self.edges:
            points, normals = self.shape.sample_boundary(self.edges, count)
            measure = sum(map(self.shape.measure, self.edges))
        else:
            points, normals, measure = self.shape.sample(count), None, sampled_volume(self.shape, 4 * count)
        return self._gathered([Rule(points, np.full(count, measure / count), normals)])

    def lifted(self, points: np.ndarray) -> np.ndarray:
        """With every coordinate."""
        table = np.tile(
            [self.fixed.get(name, 0.0) for name in self.approximation.domain.bounds], (len(points), 1)
        )
        table[:, self.axes] = points
        return table

    def boxes(self, least: int, tables: Iterable[str] = ()) -> Boxes:
        """Boxes that cover the site, `least` or more to an axis, cut at every seam and table knot."""
        low, high = self.limits
        boxes = [(low, high)]
        if len(low) and (own := getattr(self.approximation.ansatz, "boxes", None)):
            lows, highs = own()
            for name, value in self.fixed.items():
                axis = self.approximation.domain.coordinates.index(name)
                held = (lows[:, axis] <= value) & (value <= highs[:, axis])
                lows, highs = lows[held], highs[held]
            boxes = list(_overlaid(low, high, lows[:, self.axes], highs[:, self.axes]))
        knots = self.approximation.knots(tables)
        cuts = [knots[axis] for axis in self.axes]
        if np.prod([len(positions) + 1.0 for positions in cuts]) <= _MOST_KNOTS:
            boxes = [
                part
                for a, b in boxes
                for part in cut(a, b, [k[(a[i] < k) & (k < b[i])] for i, k in enumerate(cuts)])
            ]
        return [
            part for a, b in boxes for part in divided(a, b, np.ceil((b - a) / (high - low) * least - 1e-9))
        ]

    def _rule(self, low: np.ndarray, high: np.ndarray, order: int, on_edges: bool) -> Rule:
        if not self.dimension:
            return Rule(np.zeros((1, 0)), np.ones(1))
        if not on_edges:
            return quadrature.volume_rule(self.shape, low, high, order)
        named = quadrature.boundary_rules(self.shape, low, high, order)
        rules = [rule for name, rule in named.items() if name in self.edges or not self.edges]
        return joined(rules or [empty_rule(self.dimension)])

    def _gathered(self, rules: Sequence[Rule]) -> SiteRule:
        whole = joined([rule for rule in rules if len(rule)] or [empty_rule(self.dimension)])
        which = np.repeat(np.arange(len(rules)), np.array(list(map(len, rules)), int))
        return SiteRule(self._lifted(whole.points, whole.normals), whole.weights, which, whole.points)

    def _lifted(self, parameters: np.ndarray, normals: np.ndarray | None) -> Nodes:
        points, outward = self.lifted(parameters), None
        if self.edges:
            outward = np.zeros_like(points)
            outward[:, self.axes] = 0 if normals is None else normals
        return Nodes(points, outward, None if self.region is None else np.full(len(points), self.region))


def box_sites(
    approximation: Approximation,
    names: Sequence[str],
    on_edges: bool,
    fixed: Mapping[str, float],
    home: Sequence[int],
) -> list[BoxSite]:
    """Within `home`: the named boundaries and interfaces, the named regions, or with no names the whole."""
    domain, found = approximation.domain, []
    for index, (region, part) in enumerate(approximation.scope.regions.items() or [("", domain)]):
        edges = [name for name in names if on_edges and name in domain.boundaries and name in part.boundaries]
        for name in names if on_edges else ():
            edges += [
                joint(second) for first, second in approximation.interfaces.get(name, ()) if first == region
            ]
        if index in home and (edges or not names or (not on_edges and region in names)):
            shape = _section(part, fixed, on_edges)
            if shape is not None and (
                not on_edges or (edges := [name for name in edges if name in shape.boundaries])
            ):
                found.append(BoxSite(approximation, fixed, shape, index if region else None, tuple(edges)))
    return found


def divided(low: np.ndarray, high: np.ndarray, counts: np.ndarray) -> Boxes:
    if (counts <= 1).all():
        return [(low, high)]
    return cut(
        low,
        high,
        [np.linspace(a, b, max(int(n), 1) + 1)[1:-1] for a, b, n in zip(low, high, counts, strict=True)],
    )


def cut(low: np.ndarray, high: np.ndarray, positions: Sequence[np.ndarray]) -> Boxes:
    if not any(map(len, positions)):
        return [(low, high)]
    ranges = [pairwise([a, *inner, b]) for a, inner, b in zip(low, positions, high, strict=True)]
    return [(np.array(box)[:, 0], np.array(box)[:, 1]) for box in product(*ranges)]


def _section(part: Domain, fixed: Mapping[str, float], on_edges: bool) -> Domain | None:
    for name, value in fixed.items():
        shape = quadrature.without(part, name)
        if shape is None and on_edges:
            raise ValueError(
                f"A boundary can be taken at one {name} only if the shape is the same at every "
                f"{name}, and has "
                f"another coordinate. Leave {name} out."
            )
        if (shape := shape or section_of(part, name, value)) is None:
            return None
        part = shape
    return part


def _overlaid(
    low: np.ndarray, high: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A box, cut until no face of the given boxes passes through a part. Those of two regions may overlap."""
    slack = 1e-14 * np.maximum(np.abs(low), np.abs(high))
    waiting = [(low, high, lows, highs)]
    while waiting:
        low, high, lows, highs = waiting.pop()
        near = ((lows < high - slack) & (highs > low + slack)).all(axis=1)
        lows, highs = lows[near], highs[near]
        faces = np.concatenate([lows, highs])
        inner = (faces > low + slack) & (faces < high - slack)
        options = []
        for axis in np.flatnonzero(inner.any(axis=0)).tolist():
            positions = faces[inner[:, axis], axis]
            before = np.searchsorted(np.sort(highs[:, axis]), positions + slack[axis])
            after = len(lows) - np.searchsorted(np.sort(lows[:, axis]), positions - slack[axis])
            # The cut that passes through the fewest boxes, and of those the most even.
            cost = (len(lows) - before - after) * (len(lows) + 1) + np.abs(before - after)
            options.append((cost.min(), axis, positions[np.argmin(cost)]))
        if not options:
            yield low, high
            continue
        _, axis, position = min(options)
        across = np.arange(len(low)) == axis
        waiting += [
            (low, np.where(across, position, high), lows, highs),
            (np.where(across, position, low), high, lows, highs),
        ]
