"""The integral of a quantity over a region or a boundary, and its peak there."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.quadrature.gauss import Rule, joined
from jaxpde.physics.conditions import Residual
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites import On, Site, divided, edges_named, sections, sites

# By the number of coordinates: the Gauss orders that a box climbs before it is halved; the least number of
# boxes to an axis; and the least relative error that is worth asking for.
_ORDERS = {0: (1, 1), 1: (12, 18, 28), 2: (8, 12, 18, 26), 3: (5, 8, 12, 17), 4: (4, 6, 9, 12)}
_LEAST_BOXES = {0: 1, 1: 16, 2: 4, 3: 2, 4: 2}
_FLOORS = {0: 1e-12, 1: 1e-12, 2: 1e-12, 3: 1e-9, 4: 1e-8}
_MOST_POINTS, _MOST_ROUNDS, _SAMPLES, _BATCH = 3_000_000, 60, 2**16, 256
# The highest few boxes are searched, each down to this share of the domain.
_CLIMBERS, _SHARPNESS = 6, 1e-10


class Peak(NamedTuple):
    """The highest `value` of a quantity, and the `place` of it: a number for each coordinate."""

    value: Any
    place: dict[str, Any]


@dataclass
class _Box:
    low: np.ndarray
    high: np.ndarray
    rung: int = -1
    total: Any = 0.0
    size: Any = 0.0
    error: Any = np.inf


def integral(
    approximation: Approximation,
    function: Residual,
    on: On,
    fixed: Mapping[str, ArrayLike],
    error: Mapping[str, float],
) -> Any:
    """It is taken well within the fields' own relative `error`."""
    quantity = approximation.quantity(function, edges_named(approximation, on))
    shape, places = sections(approximation.domain, fixed)
    totals = [
        sum(_integrate(approximation, quantity, site, error) for site in sites(approximation, on, at))
        for at in places
    ]
    columns = [column.reshape(shape) if shape else float(column[0]) for column in np.array(totals).T]
    return tuple(columns) if len(columns) > 1 else columns[0]


def peak(approximation: Approximation, function: Residual, on: On, fixed: Mapping[str, ArrayLike]) -> Peak:
    quantity = approximation.quantity(function, edges_named(approximation, on))
    if quantity.formula.size != 1:
        raise ValueError(
            f"A peak is of one number, and the quantity gives {quantity.formula.size}. Pick one, "
            "or take their norm."
        )
    shape, places = sections(approximation.domain, fixed)
    rows = []
    for at in places:
        found = np.array([_climb(approximation, quantity, site) for site in sites(approximation, on, at)])
        rows.append(found[np.argmax(found[:, 0])])
    if np.isneginf(np.array(rows)[:, 0]).any():
        raise ValueError(f"No point with {dict(fixed)} lies in the domain.")
    value, *place = (column.reshape(shape) if shape else float(column[0]) for column in np.transpose(rows))
    return Peak(value, dict(zip(approximation.domain.coordinates, place, strict=True)))


def settled_rule(
    approximation: Approximation, quantity: Quantity, site: Site, error: Mapping[str, float]
) -> Rule:
    """The points and weights with which the integral over a site settles."""
    orders, boxes = _ORDERS[len(site.axes)], _settled(approximation, quantity, site, error)
    rules = [site.rule(box.low, box.high, orders[box.rung]) for box in boxes]
    return joined([rule for rule in rules if len(rule)] or rules[:1])


def _integrate(
    approximation: Approximation, quantity: Quantity, site: Site, error: Mapping[str, float]
) -> np.ndarray:
    if site.is_sampled:
        rule = site.sample(_SAMPLES)
        return rule.weights @ site.values(quantity, [rule])[0]
    return np.sum([box.total for box in _settled(approximation, quantity, site, error)], axis=0)


def _settled(
    approximation: Approximation, quantity: Quantity, site: Site, error: Mapping[str, float]
) -> list[_Box]:
    """Raise the order of the boxes that change most, or at the top halve them, until the sum settles."""
    dimension = len(site.axes)
    orders, known = _ORDERS[dimension], min(error.values(), default=1e-7)
    tolerance = max(_FLOORS[dimension], min(1e-7, known / 100))
    boxes = [
        _Box(*ends)
        for ends in site.boxes(approximation, _LEAST_BOXES[dimension], quantity.formula.coefficients)
    ]
    spent = _raise(boxes, site, quantity, orders)
    budget, worst = _MOST_POINTS + 20 * spent, boxes
    best, patience = np.inf, budget
    for _ in range(_MOST_ROUNDS):
        halves = [
            _Box(*ends)
            for box in worst
            if box.rung == len(orders) - 1
            for ends in divided(box.low, box.high, np.full(dimension, 2))
        ]
        halved = {id(box) for box in worst if box.rung == len(orders) - 1}
        boxes = [box for box in boxes if id(box) not in halved] + halves
        spent += _raise(halves, site, quantity, orders)
        spent += _raise([box for box in worst if id(box) not in halved] + halves, site, quantity, orders)
        size = np.sum([box.size for box in boxes], axis=0)
        errors = (np.array([box.error for box in boxes]) / np.where(size > 0, size, 1)).max(axis=1)
        # Rounding in the quantity sets a floor, which shows as much more work for no gain.
        if errors.sum() < best / 2:
            best, patience = errors.sum(), min(3 * spent + 10_000, budget)
        if not errors.sum() > tolerance or spent > patience:
            break
        ranked = np.argsort(-errors)
        left = errors.sum() - np.cumsum(errors[ranked])
        worst = [boxes[i] for i in ranked[: 1 + np.argmax(left <= max(tolerance / 2, errors.sum() / 100))]]
    if errors.sum() > max(1e3 * tolerance, 1e-6):
        warnings.warn(
            f"The integral settled only to {errors.sum():.0e} of the integral of its size. "
            "The quantity may jump, be singular or be mere rounding. If it jumps, give each side a region.",
            stacklevel=6,
        )
    return boxes


def _raise(boxes: list[_Box], site: Site, quantity: Quantity, orders: tuple[int, ...]) -> int:
    """Integrate each box at its next order, and return the number of points."""
    spent = 0
    for start in range(0, len(boxes), _BATCH):
        batch = boxes[start : start + _BATCH]
        rules = [site.rule(box.low, box.high, orders[box.rung + 1]) for box in batch]
        for box, rule, values in zip(batch, rules, site.values(quantity, rules), strict=True):
            total = rule.weights @ values
            box.rung, box.error, box.total = box.rung + 1, np.abs(total - box.total), total
            box.size, spent = rule.weights @ np.abs(values), spent + len(rule)
    return spent


def _climb(approximation: Approximation, quantity: Quantity, site: Site) -> np.ndarray:
    """The highest value and its point: look all over, then close in from the best few boxes."""
    if site.is_sampled:
        return _climb_by_sampling(quantity, site)
    dimension = len(site.axes)
    boxes = site.boxes(approximation, 2 * _LEAST_BOXES[dimension], quantity.formula.coefficients)
    tops = []
    for start in range(0, len(boxes), _BATCH):
        batch = boxes[start : start + _BATCH]
        rules = [site.rule(low, high, _ORDERS[dimension][1], closed=True) for low, high in batch]
        for (low, high), rule, values in zip(batch, rules, site.values(quantity, rules), strict=True):
            if len(rule):
                tops.append((values.max(), rule.points[np.argmax(values)], (high - low) / 4))
    if not tops:
        return np.full(1 + len(site.coordinates), -np.inf)
    ranked = np.argsort([top[0] for top in tops])[::-1][:_CLIMBERS]
    heights, points, reaches = (np.array([tops[i][k] for i in ranked]) for k in range(3))
    extent = np.ptp(np.reshape(list(site.shape.bounds.values()), (-1, 2)), axis=1)
    for _ in range(_MOST_ROUNDS):
        share = (reaches / extent).max(axis=1, initial=0)
        going = np.flatnonzero(
            (share > _SHARPNESS) & ((share > 1e-4) | (np.arange(len(share)) == np.argmax(heights)))
        )
        if not len(going):
            break
        rules = [site.rule(points[i] - reaches[i], points[i] + reaches[i], 6, closed=True) for i in going]
        for i, rule, values in zip(going, rules, site.values(quantity, rules), strict=True):
            moved = np.zeros(dimension)
            if len(rule) and values.max() > heights[i]:
                moved = np.abs(rule.points[np.argmax(values)] - points[i]) / reaches[i]
                heights[i], points[i] = values.max(), rule.points[np.argmax(values)]
            reaches[i] *= np.where(moved > 0.9, 1.5, 0.8 if moved.max() > 0.5 else 1 / 3)
    best = np.argmax(heights)
    return np.array([heights[best], *site.lifted(points[[best]])[0]])


def _climb_by_sampling(quantity: Quantity, site: Site) -> np.ndarray:
    """In many coordinates: the best of an even sample, and then of ever smaller clouds round it."""
    rule, rng = site.sample(_SAMPLES), np.random.default_rng(0)
    low, high = np.transpose(list(site.shape.bounds.values()))
    height, point = -np.inf, low
    for round_ in range(1 if site.edges else _MOST_ROUNDS):
        values = site.values(quantity, [rule])[0]
        if len(rule) and not values.max() <= height:
            height, point = values.max(), rule.points[np.argmax(values)]
        cloud = (point + 0.2 * 0.8**round_ * (high - low) * rng.normal(size=(2048, len(low)))).clip(low, high)
        cloud = cloud[site.shape.contains(dict(zip(site.shape.bounds, cloud.T, strict=True)), 0)]
        rule = Rule(cloud, np.ones(len(cloud)))
    return np.array([height, *site.lifted(point[None])[0]])
