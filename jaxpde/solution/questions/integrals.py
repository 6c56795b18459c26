"""The integral of a quantity over a region or a boundary."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jaxpde.physics.conditions import Residual
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.questions.errors import Estimator
from jaxpde.solution.sites import On, Site, edges_named, sections, sites
from jaxpde.solution.sites.boxes import BoxSite
from jaxpde.solution.sites.site import SiteRule, Windows
from jaxpde.solution.sites.switches import Switches

# The relative error that is asked for: a share of the fields' own, and at most a bound. Both are looser on a
# mesh, whose many cells make digits dear. It is at least the floor of its dimension.
_ON_BOXES, _ON_A_MESH = (1e-2, 1e-7), (0.2, 1e-4)
_UNKNOWN_ERROR = 1e-8
_FLOORS = {0: 1e-12, 1: 1e-12, 2: 1e-12, 3: 1e-9, 4: 1e-8}
# Where switches cross each other the rules lose their order, along whole lines if in three dimensions.
_FLOOR_OF_SWITCHED_SOLIDS = 3e-5
_MOST_POINTS, _MOST_ROUNDS, _SAMPLES = 3_000_000, 60, 2**16
# With fewer samples than this on one side of a jump, that side's share is uncertain by 5% or more.
_ENOUGH_SAMPLES = 400


class _Sums(NamedTuple):
    """For each window: whether a switch splits it, the place of its order among the site's, and its sums."""

    windows: Windows
    split: Bool[np.ndarray, " n"]
    rungs: Int[np.ndarray, " n"]
    totals: Float[np.ndarray, "n size"]
    sizes: Float[np.ndarray, "n size"]
    errors: Float[np.ndarray, "n size"]

    def take(self, which: np.ndarray) -> "_Sums":
        return _Sums(self.windows.take(which), *(column[which] for column in self[1:]))

    def __add__(self, other: "_Sums") -> "_Sums":  # type: ignore[override]
        columns = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        return _Sums(Windows.joined([self.windows, other.windows]), *columns)


def integral(
    approximation: Approximation,
    function: Residual,
    on: On,
    fixed: Mapping[str, ArrayLike],
    error: Mapping[str, float],
    with_error: bool,
) -> Any:
    """It is taken well within the fields' own relative `error`."""
    quantity = approximation.quantity(function, on_edges := edges_named(approximation, on))
    shape, places = sections(approximation.domain, fixed)
    estimator = Estimator(approximation, quantity, error) if with_error else None
    if estimator and (obstacle := estimator.obstacle(is_volume=not (on_edges or fixed))):
        raise ValueError(obstacle)
    table = np.zeros((2, len(places), quantity.formula.size))
    for number, at in enumerate(places):
        for site in sites(approximation, on, at, quantity):
            table[:, number] += _integrate(quantity, site, error, estimator)

    def arranged(columns: Iterable[np.ndarray]) -> Any:
        shaped = [column.reshape(shape) if shape else column[0].item() for column in columns]
        return tuple(shaped) if len(shaped) > 1 else shaped[0]

    values, errors = (quantity.formula.joined(own.T) for own in table)
    values, errors = arranged(values), arranged(map(np.abs, errors))
    return (values, errors) if with_error else values


def settled_samples(quantity: Quantity, site: Site, error: Mapping[str, float]) -> SiteRule:
    """The nodes and weights with which the integral over a site settles."""
    switches = Switches(quantity, site)
    return SiteRule.joined([own for _, own in _samples(switches, _settled(quantity, switches, error))])


def _integrate(
    quantity: Quantity, site: Site, error: Mapping[str, float], estimator: Estimator | None
) -> Float[np.ndarray, "2 size"]:
    """The integral, and its error: that of the rule and, with an estimator, that of the solution too."""
    switches = Switches(quantity, site)
    if isinstance(site, BoxSite) and site.is_sampled:
        parts: Any = [samples := site.sample(_SAMPLES)]
        values, measure = quantity.at(samples.nodes), samples.weights.sum()
        # The measure was sampled too, so it is the values' size that counts and not only their scatter.
        found = np.array([samples.weights @ values, measure * np.sqrt(np.mean(values**2, axis=0) / _SAMPLES)])
        if switches.is_seldom_met(samples.nodes, _ENOUGH_SAMPLES):
            warnings.warn(
                f"In so many coordinates an integral is a mean over {_SAMPLES:,} points, and too few of them "
                "lie on one side of a switch in the quantity, such as a jnp.where. Give that side a region.",
                stacklevel=4,
            )
    else:
        sums = _settled(quantity, switches, error)
        parts = (own for _, own in _samples(switches, sums))
        found = np.array([sums.totals.sum(axis=0), sums.errors.sum(axis=0) + 1e-15 * sums.sizes.sum(axis=0)])
    if estimator and quantity.formula.reads:
        changes, measure = np.zeros((3, quantity.formula.size)), 0.0
        for own in (own for own in parts if len(own.weights)):
            changes += estimator.of_integral(own, quantity.at(own.nodes))
            measure += own.weights.sum()
        found[1] += estimator.combined(changes, measure)
    return found


def _settled(quantity: Quantity, switches: Switches, error: Mapping[str, float]) -> _Sums:
    """Raise the order of the windows that change most, or at the top halve them, until the sum settles."""
    site, spent = switches.site, 0
    share, loosest = _ON_BOXES if isinstance(site, BoxSite) else _ON_A_MESH
    tolerance = max(
        _FLOORS[site.dimension], min(loosest, share * min(error.values(), default=_UNKNOWN_ERROR))
    )

    def raised(sums: _Sums) -> _Sums:
        nonlocal spent
        sums = sums._replace(rungs=sums.rungs + 1)
        totals, sizes = np.zeros_like(sums.totals), np.zeros_like(sums.totals)
        for batch, samples in _samples(switches, sums):
            values, spent = quantity.at(samples.nodes), spent + len(samples.weights)
            totals[batch], sizes[batch] = (samples.sums(own, len(batch)) for own in (values, np.abs(values)))
        return sums._replace(totals=totals, sizes=sizes, errors=np.abs(totals - sums.totals))

    def begun(windows: Windows) -> _Sums:
        windows, split = switches.refined(windows)
        zeros = np.zeros((windows.size, quantity.formula.size))
        return raised(raised(_Sums(windows, split, np.full(windows.size, -1), zeros, zeros, zeros)))

    sums = begun(site.windows(quantity.formula.coefficients))
    if site.dimension > 2 and sums.split.any():
        tolerance = _FLOOR_OF_SWITCHED_SOLIDS
    budget = _MOST_POINTS + 4 * spent
    best, patience = np.inf, budget
    for _ in range(_MOST_ROUNDS):
        size = _whole_sizes(quantity, sums.sizes.sum(axis=0))
        errors = (sums.errors / np.where(size > 0, size, 1)).max(axis=1)
        # Rounding in the quantity sets a floor, which shows as much more work for no gain.
        if errors.sum() < best / 2:
            best, patience = errors.sum(), min(3 * spent + 10_000, budget)
        if not errors.sum() > tolerance or spent > patience:
            break
        ranked = np.argsort(-errors)
        left = errors.sum() - np.cumsum(errors[ranked])
        worst, rest = np.split(ranked, [1 + np.argmax(left <= max(tolerance / 2, errors.sum() / 100))])
        at_top = sums.rungs[worst] == len(site.orders) - 1
        halves = sums.windows.take(worst[at_top]).halved()
        sums = sums.take(rest) + raised(sums.take(worst[~at_top])) + begun(halves)
    if errors.sum() > max(min(1e3 * tolerance, 1e-3), 1e-6):
        warnings.warn(
            f"The integral settled only to {errors.sum():.0e} of the integral of its size. "
            "The quantity may jump, be singular or be mere rounding. If it jumps, give each side a region.",
            stacklevel=5,
        )
    return sums


def _whole_sizes(quantity: Quantity, sizes: np.ndarray) -> np.ndarray:
    """One part of a complex value may be mere rounding, so both are measured against the whole."""
    return np.repeat(np.abs(quantity.formula.joined(sizes)), np.add(quantity.formula.is_complex, 1))


def _samples(switches: Switches, sums: _Sums) -> Iterator[tuple[np.ndarray, SiteRule]]:
    """The numbers of a few windows at a time, with their rule."""
    for rung in np.unique(sums.rungs):
        numbers, order = np.flatnonzero(sums.rungs == rung), switches.site.orders[rung]
        for batch in sums.windows.take(numbers).batches(order):
            own = numbers[batch]
            yield own, switches.rule(sums.windows.take(own), sums.split[own], order)
