"""Rules on any domain, as products of the rules on its factors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.primitives.outline import snapped
from jaxpde.geometry.quadrature.factors import factors
from jaxpde.geometry.quadrature.gauss import Rule, empty_rule, joined, tensor_rule
from jaxpde.geometry.quadrature.line import SHIFTS
from jaxpde.geometry.quadrature.plane import LEAST_TURN, Corner, Plane
from jaxpde.geometry.quadrature.tracing import trace
from jaxpde.validation import check_choice

Order = int | Sequence[int] | np.ndarray


def volume_rule(domain: Domain, low: ArrayLike, high: ArrayLike, order: Order, sides: str = "both") -> Rule:
    """A rule on the part of a box that is in the domain, with `order` Gauss points for each axis.

    Where `low[k] == high[k]` it is a rule on that flat section, and `sides` says where the domain must
    lie: on "both" sides of it, just "below" or "above" it, or on "either" side.
    """
    start, end = _window(domain, low, high, sides)
    counts = _orders(order, len(start))
    parts = [(axes, factor, _take(start, axes), _take(end, axes)) for axes, factor in factors(domain)]
    if all(factor.is_full(a, b, sides) for _, factor, a, b in parts):
        return tensor_rule(start, end, counts)
    rules = [(axes, factor.volume(a, b, _take(counts, axes), sides)) for axes, factor, a, b in parts]
    return _product(rules, len(start))


def boundary_rules(domain: Domain, low: ArrayLike, high: ArrayLike, order: Order) -> dict[str, Rule]:
    """Rules on the named boundaries within a box, with outward normals.

    An edge on a face of the box belongs to the box on its inner side.
    A flat box has the edges that lie in its plane.
    """
    start, end = _window(domain, low, high)
    counts = _orders(order, len(start))
    parts = [
        (axes, f, _take(start, axes), _take(end, axes), _take(counts, axes)) for axes, f in factors(domain)
    ]
    flat = {axis for axis in range(len(start)) if start[axis] == end[axis]}
    volumes: dict[int, Rule] = {}
    found = defaultdict(list)
    for index, (axes, factor, *window) in enumerate(parts):
        if flat and flat.isdisjoint(axes):
            continue
        named = defaultdict(list)
        for name, rule in factor.boundary(*window):
            named[name].append(rule)
        others = [other for other in range(len(parts)) if other != index] if named else []
        for other in others:
            if other not in volumes:
                volumes[other] = parts[other][1].volume(*parts[other][2:], "either")
        for name, rules in named.items():
            rule = _product([(axes, joined(rules)), *((parts[i][0], volumes[i]) for i in others)], len(start))
            if len(rule):
                found[name].append(rule)
    return {name: joined(rules) for name, rules in found.items()}


def extent(
    domain: Domain, low: ArrayLike, high: ArrayLike, sides: str = "both"
) -> tuple[np.ndarray, np.ndarray] | None:
    """The smallest box that holds the part of this box in the domain; None if that part has no volume."""
    start, end = _window(domain, low, high, sides)
    for axes, factor in factors(domain):
        if (found := factor.extent(_take(start, axes), _take(end, axes), sides)) is None:
            return None
        for axis, least, most in zip(axes, *found, strict=True):
            start[axis], end[axis] = least, most
    return np.array(start), np.array(end)


def is_full(domain: Domain, low: ArrayLike, high: ArrayLike, sides: str = "both") -> bool:
    """Whether the whole box lies in the domain."""
    start, end = _window(domain, low, high, sides)
    return all(
        factor.is_full(_take(start, axes), _take(end, axes), sides) for axes, factor in factors(domain)
    )


def flats(domain: Domain) -> dict[str, np.ndarray]:
    """Where to cut boxes on each coordinate: flat edges across it, sharp vertices and changes of name."""
    found = {
        domain.coordinates[axis]: np.array(positions, float)
        for axes, factor in factors(domain)
        for axis, positions in zip(axes, factor.flats(), strict=True)
    }
    return {name: np.unique(snapped(found[name], slack)) for name, slack in domain._slack.items()}


def corners(domain: Domain, least_turn: float = LEAST_TURN, straight: bool = False) -> list[Corner]:
    """The vertices of a plane domain that turn by more than `least_turn` radians.

    With `straight`, also the points where only the boundary's name changes.
    """
    if len(domain.bounds) != 2:
        raise ValueError(f"Corners are found in two coordinates, and the domain has {domain.coordinates}.")
    (axes, plane), *_ = factors(domain)
    if not isinstance(plane, Plane) or axes != [0, 1]:
        slack = list(domain._slack.values())
        plane = Plane(trace(domain, domain.coordinates, slack), slack)
    return plane.corners(least_turn, straight)


def _window(
    domain: Domain, low: ArrayLike, high: ArrayLike, sides: str = "both"
) -> tuple[list[float], list[float]]:
    if sides not in SHIFTS:
        check_choice("sides", sides, SHIFTS)
    start, end = np.asarray(low, float).tolist(), np.asarray(high, float).tolist()
    fits = isinstance(start, list) and isinstance(end, list) and len(start) == len(end) == len(domain.bounds)
    if not fits or not all(-np.inf < a <= b < np.inf for a, b in zip(start, end, strict=True)):
        raise ValueError(
            f"A box needs finite low <= high for each of {domain.coordinates}, not {start} and {end}."
        )
    return start, end


def _orders(order: Order, dimension: int) -> list[int]:
    counts = [int(order)] * dimension if isinstance(order, int | np.integer) else [int(n) for n in order]
    if len(counts) != dimension or min(counts) < 1:
        raise ValueError(f"The order must be a count of at least 1, or {dimension} such counts, not {order}.")
    return counts


def _take(values: list, axes: list[int]) -> list:
    return [values[axis] for axis in axes]


def _product(rules: list[tuple[list[int], Rule]], dimension: int) -> Rule:
    """The product of rules on separate axes. Only the first may have normals."""
    axes, first = rules[0]
    if axes == list(range(dimension)):
        return Rule(first.points, first.weights, first.normals)
    shape = [len(rule) for _, rule in rules]
    if not all(shape):
        return empty_rule(dimension)
    points, weights = np.empty((*shape, dimension)), np.ones(())
    normals = None if first.normals is None else np.zeros_like(points)
    for index, (axes, rule) in enumerate(rules):
        spread = (len(rule),) + (1,) * (len(rules) - 1 - index)
        weights = weights * rule.weights.reshape(spread)
        for own, axis in enumerate(axes):
            points[..., axis] = rule.points[:, own].reshape(spread)
            if normals is not None and rule.normals is not None:
                normals[..., axis] = rule.normals[:, own].reshape(spread)
    return Rule(
        points.reshape(-1, dimension),
        weights.ravel(),
        None if normals is None else normals.reshape(-1, dimension),
    )
