"""The highest value of a quantity, and whether the true solution has one."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.conditions import Residual
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.questions.errors import Estimator
from jaxpde.solution.sites import On, Site, edges_named, sections, sites
from jaxpde.solution.sites.boxes import BoxSite
from jaxpde.solution.sites.site import SiteRule, Windows
from jaxpde.solution.sites.switches import Switches

# The highest few windows are searched, each down to this share of its size.
_CLIMBERS, _PRECISION, _MOST_ROUNDS, _SAMPLES = 8, 1e-10, 60, 2**16
_MOST_SUMMITS, _NEIGHBOURS = 48, 32
# Signs of a singularity. A peak's error is a share of the quantity's range. Its sharpness is its fall over
# the first cell beside that over the next: 1 on a slope, 4 at a coarsely meshed hole, and about 10 at a pole.
# At a re-entrant corner it is enough that the peak has not settled. Elsewhere it must be sharp as well, and
# a small error counts only on cells that were made small, as a share of the domain, and still did not do.
_ERROR_AT_A_CORNER, _ERROR_ON_SMALL_CELLS, _ERROR = 0.01, 0.03, 0.15
_SMALL, _SHARP, _VERY_SHARP = 0.02, 4.5, 6.5
# The least share of the range that it falls by. On a smooth face a singularity is at least 1 / sqrt(r).
_FALL, _FALL_ON_A_FACE = 0.35, 0.6
# The share of short chords near a point that leave the material. A corner of 205 degrees has so many.
_RE_ENTRANT = 0.015


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Peak:
    """The highest `value` of a quantity, and the `place` of it. It unpacks as `value, place`.

    Where the quantity grows without bound, the value is infinite. `bounded` is the highest local peak that
    does not, with NaN if there is none.
    """

    value: Any
    place: dict[str, Any]
    _error: Any = field(repr=False)
    bounded: "Peak | None" = field(default=None, repr=False)
    _obstacle: str | None = field(default=None, repr=False, metadata={"static": True})

    @property
    def error(self) -> Any:
        """The estimated absolute error of the value."""
        if self._obstacle:
            raise ValueError(self._obstacle)
        return self._error

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.place))

    def __getitem__(self, index: int) -> Any:
        return (self.value, self.place)[index]


class _Summit(NamedTuple):
    value: float
    point: np.ndarray
    error: float


def peak(
    approximation: Approximation,
    function: Residual,
    on: On,
    fixed: Mapping[str, ArrayLike],
    error: Mapping[str, float],
) -> Peak:
    quantity = approximation.quantity(function, edges_named(approximation, on))
    if quantity.formula.is_complex == (True,):
        raise ValueError("A complex quantity has no highest value. Take its size by jnp.abs, or its .real.")
    if quantity.formula.size != 1:
        raise ValueError(
            f"A peak is of one number, and the quantity gives {quantity.formula.size}. Pick one, "
            "or take their norm."
        )
    shape, places = sections(approximation.domain, fixed)
    estimator = Estimator(approximation, quantity, error)
    found = [_Search(estimator, sites(approximation, on, at, quantity)).run() for at in places]
    if unbounded := next((pair for pair in found if pair[0].value == np.inf), None):
        place, (value, point, _) = approximation.scope.names.place, unbounded[1]
        rest = (
            f"The highest bounded peak is {value:.4g}, at {place(point, 4)}, and is in the result's .bounded"
        )
        warnings.warn(
            f"The quantity is unbounded at {place(unbounded[0].point, 4)}, as a stress or a flux is at a "
            "re-entrant corner or where a condition changes: a finer solution would only give more. "
            f"{'It has no bounded peak elsewhere' if np.isnan(value) else rest}. Round the corner, or name "
            "another part with on=.",
            stacklevel=3,
        )

    def arranged(summits: Sequence[_Summit]) -> Peak:
        table = np.array([[own.value, own.error, *own.point] for own in summits]).T
        value, error, *place = (column.reshape(shape) if shape else float(column[0]) for column in table)
        named = dict(zip(approximation.domain.coordinates, place, strict=True))
        return Peak(value, named, error, None, estimator.obstacle(is_volume=False))

    highest, bounded = map(arranged, zip(*found, strict=True))
    return replace(highest, bounded=bounded)


class _Top(NamedTuple):
    """The highest point found from one window of a site. `spans` is how finely it is resolved there."""

    value: float
    sample: SiteRule
    site: Site
    window: Windows
    spans: np.ndarray

    @property
    def point(self) -> np.ndarray:
        return self.sample.nodes.points[0]


class _Search:
    """Look all over, close in from the best few windows, and go on to the next summit if that is singular."""

    def __init__(self, estimator: Estimator, sites: Sequence[Site]) -> None:
        self.estimator, self.sites = estimator, sites
        self.quantity, self.approximation = estimator.quantity, estimator.approximation

    def run(self) -> tuple[_Summit, _Summit]:
        """The highest peak, and the highest bounded one."""
        boxed = [site for site in self.sites if isinstance(site, BoxSite)]
        if any(site.is_sampled for site in boxed):
            found = max((_by_sampling(self.estimator, site) for site in boxed), key=lambda own: own.value)
            return found, found
        self._survey()
        if len(undefined := np.flatnonzero(np.isnan(self.values) & (self.weights > 0))):
            return (_Summit(np.nan, self.nodes.points[undefined[0]], np.nan),) * 2  # type: ignore[return-value]
        starts = np.argsort(-self.values[self.best])[:_CLIMBERS]
        top = max((self._climb(self._top(start), 1e-4) for start in starts), key=lambda own: own.value)
        if not self._is_singular(top := self._climb(top, _PRECISION)):
            return (self._summit(top),) * 2  # type: ignore[return-value]
        return _Summit(np.inf, top.point, np.inf), self._next_bounded(top)

    def _survey(self) -> None:
        """Sample every window of every site. `best` has the highest sample of each."""
        parts, self.windows, count = [], [], 0
        for site in self.sites:
            switches, order = Switches(self.quantity, site), site.orders[1] - 1
            windows, split = switches.refined(site.windows(self.quantity.formula.coefficients, 2))
            for batch in windows.batches(order):
                own = windows.take(batch)
                for samples in switches.rule(own, split[batch], order), site.rim(own, order):
                    parts.append((samples.among(count + batch), self.quantity.at(samples.nodes)[:, 0]))
            self.windows.append((count, site, windows))
            count += windows.size
        if not (parts := [part for part in parts if len(part[1])]):
            raise ValueError(f"No point with {dict(self.sites[0].fixed)} lies in the domain.")
        self.nodes = Nodes.joined([own.nodes for own, _ in parts])
        self.weights = np.concatenate([own.weights for own, _ in parts])
        self.owners = np.concatenate([own.windows for own, _ in parts])
        self.parameters = np.concatenate([own.parameters for own, _ in parts])
        self.values = np.concatenate([values for _, values in parts])
        ranked = np.lexsort([-self.values, self.owners])
        self.best = ranked[np.diff(self.owners[ranked], prepend=-1) > 0]
        self.spans = np.concatenate([site.spans(windows) for _, site, windows in self.windows])

    def _top(self, number: int) -> _Top:
        index, owner = self.best[[number]], self.owners[self.best[number]]
        first, site, windows = next(own for own in reversed(self.windows) if own[0] <= owner)
        sample = SiteRule(self.nodes.take(index), self.weights[index], 0 * index, self.parameters[index])
        return _Top(self.values[index[0]], sample, site, windows.take([owner - first]), self.spans[owner])

    def _round(self, top: _Top, reach: np.ndarray) -> tuple[SiteRule, np.ndarray]:
        """Points whose parameters are within reach of the top's, and the values there."""
        middle = top.sample.parameters
        samples = top.site.closer(Windows(top.window.charts, middle - reach, middle + reach), 7)
        return samples, self.quantity.at(samples.nodes)[:, 0]

    def _climb(self, top: _Top, precision: float) -> _Top:
        widths = (top.window.high - top.window.low)[0]
        reach = np.full(len(widths), 0.25)
        for _ in range(_MOST_ROUNDS):
            if not reach.max(initial=0) > precision:
                break
            (samples, values), moved = self._round(top, reach * widths), 0 * reach
            if (values > top.value).any():
                sample = samples.take([np.nanargmax(values)])
                moved = np.abs(sample.parameters - top.sample.parameters)[0] / (reach * widths + 1e-300)
                top = top._replace(value=np.nanmax(values), sample=sample)
            reach *= np.where(moved > 0.9, 1.5, 0.8 if moved.max() > 0.5 else 1 / 3)
        return top

    def _distances(self, top: _Top) -> np.ndarray:
        """Of each sample, in the sizes of the top's cell."""
        return (np.abs(self.nodes.points - top.point) / top.spans).max(axis=1)

    def _near(self, top: _Top) -> tuple[Nodes, np.ndarray]:
        """The top, and then the higher half of the samples within half a cell of it."""
        near = np.flatnonzero(self._distances(top) <= 0.5)
        near = near[np.argsort(-self.values[near])[: (len(near) + 1) // 2]]
        return Nodes.joined([top.sample.nodes, self.nodes.take(near)]), np.r_[top.value, self.values[near]][
            :, None
        ]

    def _summit(self, top: _Top) -> _Summit:
        return _Summit(top.value, top.point, self.estimator.of_peak(*self._near(top)))

    def _next_bounded(self, singular: _Top) -> _Summit:
        from scipy.spatial import KDTree

        points, values = self.nodes.points[self.best], self.values[self.best]
        lengths = np.ptp(list(self.approximation.domain.bounds.values()), axis=1)
        _, near = KDTree(points / lengths).query(
            points / lengths, range(1, min(_NEIGHBOURS, len(points)) + 1)
        )
        close = (np.abs(points[near] - points[:, None]) <= self.spans[self.owners[self.best], None]).all(
            axis=2
        )
        summits = np.flatnonzero(~(close & (values[near] > values[:, None])).any(axis=1))
        poles = [singular]
        for number in summits[np.argsort(-values[summits])][:_MOST_SUMMITS]:
            top = self._climb(self._top(number), 1e-4)
            # Polynomials wave in the cells next to a singularity, which makes summits that are none.
            is_beside = any((np.abs(top.point - own.point) <= 2 * own.spans).all() for own in poles)
            if is_beside or (self.values[self._distances(top) <= 0.5] > top.value + 1e-9 * self._range).any():
                continue
            if not self._is_singular(top := self._climb(top, _PRECISION)):
                return self._summit(top)
            poles.append(top)
        return _Summit(np.nan, np.nan * singular.point, np.nan)

    @cached_property
    def _range(self) -> float:
        return float(np.ptp(self.values[np.isfinite(self.values)]))

    def _is_singular(self, top: _Top) -> bool:
        """A solution is finite everywhere, so this is judged by how it behaves as it is resolved better."""
        if not top.site.dimension:
            return False
        if top.value == np.inf or self._grows(top):
            return True
        if not (reads := self.quantity.formula.reads):
            return False
        first, second, middle = labels = self._materials(top)
        if not np.ptp(labels):  # inside one material a solution is as smooth as its loads
            return False
        chords = (first == second) & (first >= 0)
        is_re_entrant = np.sum(chords & (middle != first)) > _RE_ENTRANT * chords.sum()
        at_corner = bool(is_re_entrant) and any(derivative for _, derivative in reads)
        if self.estimator.rival is None:
            return at_corner
        error = self.estimator.distance(*self._near(top)) / max(self._range, 1e-6 * abs(top.value), 1e-300)
        if at_corner:
            return error > _ERROR_AT_A_CORNER
        lengths = np.ptp(list(self.approximation.domain.bounds.values()), axis=1)
        is_graded = (top.spans / lengths < _SMALL).sum() >= min(2, top.site.dimension)
        fall, sharpness = self._fall(top)
        is_smooth = len(np.unique(labels)) == 2 and labels.min() < 0 and abs(np.mean(first < 0) - 0.5) < 0.05
        if fall < (_FALL_ON_A_FACE if is_smooth else _FALL) * self._range:
            return False
        if is_graded and sharpness > _VERY_SHARP:
            return error > _ERROR_ON_SMALL_CELLS
        return error > _ERROR and sharpness > _SHARP

    def _grows(self, top: _Top) -> bool:
        """Whether the function itself has a pole: its steps do not shrink as it is seen from ever closer."""
        widths = (top.window.high > top.window.low) * np.ptp(top.site.limits, axis=0)
        rounds = [self._round(top, share * widths)[1] for share in (1e-4, 1e-6, 1e-8)]
        if not all(map(len, rounds)):
            return False
        far, middle, close = (np.nanmedian(own) for own in rounds)
        # Rounding errors have no trend, but may seem to. They do not stand above nearly all the rest.
        stands_out = self.weights[self.values > middle].sum() < 1e-2 * self.weights.sum()
        return bool(stands_out and close - middle >= 0.9 * (middle - far) > 1e-3 * abs(middle) + 1e-300)

    def _fall(self, top: _Top) -> tuple[float, float]:
        """Over the first cell; and that beside the fall over the next."""
        distances = self._distances(top)
        shells = [self.values[(outer / 2 <= distances) & (distances <= outer)] for outer in (1, 2)]
        if not all(map(len, shells)):
            return 0.0, 0.0
        first, second = map(np.nanmedian, shells)
        return top.value - first, (top.value - first) / max(abs(first - second), 1e-9 * self._range, 1e-300)

    def _materials(self, top: _Top) -> np.ndarray:
        """The region, or -1 outside, at both ends and in the middle of many short chords round the top."""
        domain, mesh = self.approximation.domain, self.approximation.mesh
        space = np.not_equal(domain.coordinates, TIME)
        if not np.isfinite(radius := top.spans[space].min(initial=np.inf) / 20):
            return np.zeros((3, 1))
        ends = np.random.default_rng(0).normal(size=(2, 4096, len(space))) * space
        ends *= radius / np.linalg.norm(ends, axis=2, keepdims=True)
        points = top.point + np.concatenate([*ends, ends.mean(axis=0)])
        if mesh is None:
            inside = domain.contains(dict(zip(domain.coordinates, points.T, strict=True)), 0)
            labels = np.zeros(len(points), int)
            if self.approximation.scope.regions:
                labels[inside] = self.approximation.scope.locate(points[inside])
        else:
            cells, barycentric = mesh.locate(points if mesh.dimension == len(space) else points[:, space])
            inside, labels = barycentric.min(axis=1) > -1e-9, mesh.regions[cells]
        return np.where(inside, labels, -1).reshape(3, -1)


def _by_sampling(estimator: Estimator, site: BoxSite) -> _Summit:
    """In many coordinates: the best of an even sample, and then of ever smaller clouds round it."""
    quantity = estimator.quantity
    nodes, rng = site.sample(_SAMPLES).nodes, np.random.default_rng(0)
    low, high = site.limits
    height, best = -np.inf, nodes.take([0])
    for round_ in range(1 if site.edges else _MOST_ROUNDS):
        values = quantity.at(nodes)
        if len(values) and not values.max() <= height:
            height, best = values.max(), nodes.take([np.argmax(values)])
        steps = 0.2 * 0.8**round_ * (high - low) * rng.normal(size=(2048, len(low)))
        cloud = (best.points[0, site.axes] + steps).clip(low, high)
        cloud = cloud[site.shape.contains(dict(zip(site.shape.bounds, cloud.T, strict=True)), 0)]
        nodes = site.nodes(np.zeros(len(cloud), int), cloud)
    return _Summit(height, best.points[0], estimator.of_peak(best, np.array([[height]])))
