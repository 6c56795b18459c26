"""The parts of a domain or of its edges that a quantity is asked for, in boxes on which it is smooth."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import Domain, sampled_volume, section_of
from jaxpde.geometry.quadrature.gauss import Rule, empty_rule, joined
from jaxpde.geometry.regions import joint
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
from jaxpde.validation import check_choice

On = str | Sequence[str] | None
Boxes = list[tuple[np.ndarray, np.ndarray]]

# A table with more cells than this is not cut at its knots.
_MOST_KNOTS = 20_000


@dataclass(frozen=True, eq=False)
class Site:
    """One region at the `fixed` coordinates, as a `shape` in the others; or just its boundaries `edges`."""

    coordinates: tuple[str, ...]
    fixed: Mapping[str, float]
    shape: Domain
    region: int | None
    edges: tuple[str, ...]

    @property
    def axes(self) -> list[int]:
        return [self.coordinates.index(name) for name in self.shape.bounds]

    @property
    def is_sampled(self) -> bool:
        """Whether it has no Gauss rules, or they would have too many points."""
        return len(self.shape.bounds) > 4 or not quadrature.supports(self.shape)

    def rule(self, low: np.ndarray, high: np.ndarray, order: int, closed: bool = False) -> Rule:
        """With `closed`, a volume's points include some on its edges, and the weights mean nothing."""
        if not len(low):
            return Rule(np.zeros((1, 0)), np.ones(1))
        rules = [] if self.edges else [quadrature.volume_rule(self.shape, low, high, order)]
        if self.edges or closed:
            named = quadrature.boundary_rules(self.shape, low, high, order)
            rules += [rule for name, rule in named.items() if name in self.edges or not self.edges]
        rule = joined(rules) if rules else empty_rule(len(low))
        return rule if self.edges else Rule(rule.points, rule.weights)

    def sample(self, count: int) -> Rule:
        if self.edges:
            points, normals = self.shape.sample_boundary(self.edges, count)
            return Rule(points, np.full(count, sum(map(self.shape.measure, self.edges)) / count), normals)
        volume = sampled_volume(self.shape, 4 * count)
        return Rule(self.shape.sample(count), np.full(count, volume / count))

    def lifted(self, points: np.ndarray) -> np.ndarray:
        """With every coordinate."""
        table = np.tile([self.fixed.get(name, 0.0) for name in self.coordinates], (len(points), 1))
        table[:, self.axes] = points
        return table

    def regions(self, count: int) -> np.ndarray | None:
        return None if self.region is None else np.full(count, self.region)

    def values(self, quantity: Quantity, rules: Sequence[Rule]) -> list[np.ndarray]:
        """The quantity at each rule's points, from one call."""
        whole = joined([rule for rule in rules if len(rule)] or [empty_rule(len(self.axes))])
        normals = None
        if whole.normals is not None:
            normals = np.zeros((len(whole), len(self.coordinates)))
            normals[:, self.axes] = whole.normals
        values = quantity(self.lifted(whole.points), normals, self.regions(len(whole)))
        return np.split(values, np.cumsum([len(rule) for rule in rules])[:-1])

    def boxes(self, approximation: Approximation, least: int, tables: Iterable[str] = ()) -> Boxes:
        """Boxes that cover the site, `least` or more to an axis, cut at every seam and table knot."""
        low, high = np.reshape(list(self.shape.bounds.values()), (-1, 2)).T
        boxes = [(low, high)]
        if len(low) and (own := getattr(approximation.ansatz, "boxes", None)):
            lows, highs = own()
            for name, value in self.fixed.items():
                axis = self.coordinates.index(name)
                held = (lows[:, axis] <= value) & (value <= highs[:, axis])
                lows, highs = lows[held], highs[held]
            boxes = list(_overlaid(low, high, lows[:, self.axes], highs[:, self.axes]))
        knots = [np.empty(0) for _ in self.coordinates]
        for name in tables:
            for axis, positions in approximation.scope.lookups[name].knots(approximation.scope.known):
                knots[axis] = np.union1d(knots[axis], positions)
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


def sections(
    domain: Domain, fixed: Mapping[str, ArrayLike]
) -> tuple[tuple[int, ...], list[dict[str, float]]]:
    """The shape to which the fixed coordinates broadcast, and their values at each place in it."""
    given = columns_of(domain, fixed)
    for name, values in given.items():
        low, high = domain.bounds[name]
        if not values.size:
            raise ValueError(f"{name} has no values. Give a number, or a list of them.")
        if (beyond := ~(np.abs(values - (low + high) / 2) <= (0.5 + 1e-9) * (high - low))).any():
            raise ValueError(
                f"{name} = {values[beyond][0]:.6g} lies beyond the domain's {low:.6g} to {high:.6g}."
            )
        given[name] = values.clip(low, high)
    columns = np.broadcast_arrays(*given.values())
    shape = columns[0].shape if columns else ()
    return shape, [
        {name: float(c[at]) for name, c in zip(given, columns, strict=True)} for at in np.ndindex(shape)
    ]


def edges_named(approximation: Approximation, on: On) -> bool:
    """Whether `on` names boundaries and interfaces, not regions."""
    edges, regions = (
        [*approximation.domain.boundaries, *approximation.interfaces],
        list(approximation.scope.regions),
    )
    if on is not None and not (isinstance(on, str) or (isinstance(on, Sequence) and len(on))):
        raise ValueError(
            f"on must be the name of a boundary, an interface or a region, or a list of them, not {on!r}."
        )
    for name in (names := _listed(on)):
        check_choice("boundary, interface or region", name, dict.fromkeys(edges + regions))
    kinds = all(name in edges for name in names), all(name in regions for name in names)
    if names and kinds[0] == kinds[1]:
        cause = (
            "names both a boundary and a region. Rename one"
            if kinds[0]
            else "mixes boundaries and regions. Ask for each kind apart"
        )
        raise ValueError(f"on={on!r} {cause}.")
    return not kinds[1]


def sites(approximation: Approximation, on: On, fixed: Mapping[str, float]) -> list[Site]:
    names, on_edges, domain = _listed(on), edges_named(approximation, on), approximation.domain
    found = []
    for index, (region, part) in enumerate(approximation.scope.regions.items() or [("", domain)]):
        edges = [name for name in names if on_edges and name in domain.boundaries and name in part.boundaries]
        for name in names if on_edges else ():
            edges += [
                joint(second) for first, second in approximation.interfaces.get(name, ()) if first == region
            ]
        if edges or not names or (not on_edges and region in names):
            shape = _section(part, fixed, on_edges)
            if shape is not None and (
                not on_edges or (edges := [name for name in edges if name in shape.boundaries])
            ):
                found.append(Site(domain.coordinates, fixed, shape, index if region else None, tuple(edges)))
    if not found:
        raise ValueError(f"Nothing of {'the domain' if on is None else repr(on)} lies across {dict(fixed)}.")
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


def _listed(on: On) -> list[str]:
    return [] if on is None else [on] if isinstance(on, str) else list(dict.fromkeys(on))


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
