"""The search for unknown coefficients, in one problem or in several that share them.

The fields always solve their problem, so noise in the readings cannot bend them. Gauss-Newton moves only the
unknowns, to fit the readings and any conditions beyond those that the fields need.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.budget import EXHAUSTED
from jaxpde.drivers.discretisation import Estimate, SpareConditions
from jaxpde.drivers.fitting.experiment import Experiment
from jaxpde.drivers.fitting.regression import Regression
from jaxpde.drivers.scheme import Outcome
from jaxpde.solution.findings import Cause, Finding, NotConverged

# Steps are measured in each unknown's own size.
_MOST_STEPS, _LONGEST_STEP, _DAMPINGS = 60, 1.0, (0, 1e-6, 1e-4, 1e-2, 0.3, 3, 30)
_LAST_STEP, _ROUNDING = 0.02, 1e-9  # as a share of the tolerance; or where steps stop shrinking
_SETTLED = 1e-3  # after a step this short, the weights stay as they are, so that the search can end
_SAFE_STEP = 1e-4  # one this short is taken on trust, since the fields' own error would blur its gain
_HOPELESS = 0.1  # the error above which a search that has not settled on two meshes is given up
# An unknown's size is its value, or what moves the fields by this share of their variation, up to a limit.
_TELLING_CHANGE, _WIDEST = 0.3, 1e3
_BORROWED_READINGS = 3  # a field with few readings takes so many from the others, to judge its scatter
_SIGNIFICANT = 3.0  # standard deviations by which a scatter must exceed the stated noise to take its place
_LEAST_FREEDOM = 0.5  # readings beyond those that the unknowns use up, for their scatter to say anything
_STRICT = 1e3  # the weight, in standard deviations, of conditions that must all but hold
_SHARE_OF_DEVIATION = 0.05  # an unknown needs no more digits than this of its standard error
_TANGLED = 0.995  # a correlation that is worth a remark


class _Slopes(NamedTuple):
    """How an experiment's fields follow its unknowns, and its misfits."""

    response: Any
    misfits: Float[np.ndarray, "reads m unknowns"]


@dataclass
class Search:
    """`noises` has the deviation of each experiment's readings, by field, and `sizes` the unknowns' scales.

    `freedom` is the number of readings that the unknowns do not use up.
    """

    experiments: list[Experiment]
    tolerance: float

    def __post_init__(self) -> None:
        size = max(each.places.max(initial=-1) for each in self.experiments) + 1
        self.degrees, self.is_logarithm = np.zeros(size, int), np.zeros(size, bool)
        self.names, self.first = np.empty(size, object), np.zeros(size, int)
        for each in self.experiments:
            unknowns = each.parameters.unknowns
            for form, degree in zip(unknowns.forms, unknowns.degrees, strict=True):
                own = each.places[unknowns.places[form.name]]
                self.degrees[own] = polynomials.exponents(len(form.of), degree).sum(axis=1)
                self.is_logarithm[own] = form.positive and not form.of
                self.names[own], self.first[own] = form.name, own[0]
        self.sizes, self.prior, self.freedom = np.ones(size), np.full(size, np.inf), 0.0
        self.noises = [each.sensors.units if each.sensors else np.zeros(0) for each in self.experiments]

    def run(self) -> Iterator[list[Outcome]]:
        """Yields after each round. The last outcomes are within the tolerance, unless it raises."""
        for number in itertools.count():
            slopes, has_settled = self._descend()
            estimates = self._estimates(slopes)
            outcomes, free = self._outcomes(slopes, estimates)
            del slopes  # they hold the Jacobians
            yield outcomes
            if not has_settled and number > 1 and max(own.worst for own in estimates) > _HOPELESS:
                raise NotConverged.of(Cause.UNSETTLED)
            have_settled = [each.settles(own) for each, own in zip(self.experiments, estimates, strict=True)]
            finished = all(have_settled)
            if finished and free:
                raise NotConverged.of(Cause.INSEPARABLE if free[1:] else Cause.UNDETERMINED, unknowns=free)
            if finished:
                return

    @property
    def values(self) -> Float[np.ndarray, " unknowns"]:
        return _gathered(self.experiments, len(self.sizes))

    def _descend(self) -> tuple[list[_Slopes], bool]:
        """Gauss-Newton on the present meshes. The latest slopes, and whether the steps came to an end."""
        length, observed = np.inf, any(each.sensors for each in self.experiments)
        for _ in range(_MOST_STEPS):
            slopes = list(map(_slopes, self.experiments))
            if length > _SETTLED:
                self._choose_sizes(slopes)
                self._choose_noises(slopes)
                self.prior = self._regression(self.experiments, slopes).likeliest_prior()
            now = self._regression(self.experiments, slopes)
            length, before = np.abs(now.step(self.prior)).max(initial=0), length
            if (
                length < _LAST_STEP * max(each.resolution for each in self.experiments)
                or before / 2 < length < _ROUNDING
            ):
                return slopes, True
            # The weights of a problem's own rows change with the unknowns, so only readings can judge a step.
            on_trust, merit = not observed or length < _SAFE_STEP, now.merit(self.prior)
            for damping in _DAMPINGS:
                moved = self._moved(slopes, now.step(self.prior, damping))
                if moved and (on_trust or self._regression(moved, slopes).merit(self.prior) < merit):
                    self.experiments = moved
                    break
            else:
                return slopes, length < _SETTLED
        return list(map(_slopes, self.experiments)), False

    def _moved(self, slopes: Sequence[_Slopes], step: np.ndarray) -> list[Experiment] | None:
        """None if the fields cannot be found there."""
        whole = step * self.sizes * min(1, _LONGEST_STEP / np.abs(step).max())
        halved = (whole / 2**count for count in range(np.finfo(float).nmant))
        change = next((own for own in halved if all(each.allows(own) for each in self.experiments)), None)
        if change is None:
            return None
        try:
            return [
                each.moved(own.response, change) for each, own in zip(self.experiments, slopes, strict=True)
            ]
        except NotConverged as stop:
            if stop.cause in EXHAUSTED:
                raise
            return None

    def _choose_sizes(self, slopes: Sequence[_Slopes]) -> None:
        effects, values = np.zeros(len(self.sizes)), self.values
        for each, (response, _) in zip(self.experiments, slopes, strict=True):
            is_first = self.first[each.places] == each.places
            if is_first.any():
                moves = each.moves(response, np.eye(len(is_first))[:, is_first]) / each.spreads
                np.maximum.at(effects, each.places[is_first], np.linalg.norm(moves, axis=1))
        natural = np.where(values != 0, np.abs(values), 1 / np.where(effects > 0, effects, 1))
        natural = np.maximum(natural, np.minimum(_TELLING_CHANGE / (effects + 1e-300), _WIDEST * natural))
        self.sizes = np.where(self.is_logarithm, 1.0, natural)[self.first]

    def _choose_noises(self, slopes: Sequence[_Slopes]) -> None:
        """Where no noise is stated, it is the readings' scatter. A stated one holds unless that belies it."""
        covariance, _ = self._regression(self.experiments, slopes).covariance(self.prior)
        read = [(n, each.sensors, each.misfits()) for n, each in enumerate(self.experiments) if each.sensors]
        count = sum(own.counts.sum() for _, own, _ in read)
        self.freedom = count - np.sum(1 - np.diag(covariance) / self.prior**2)
        for number, own, misfits in read:
            # Readings can lend to each other only in a common unit: their stated noise, or else their spread.
            alike = [(other, gaps) for _, other, gaps in read if (other.noise is None) == (own.noise is None)]
            pooled = sum(np.sum((gaps / other.units[:, None]) ** 2) for other, gaps in alike)
            pooled /= sum(other.counts.sum() for other, _ in alike)
            squares = np.sum(misfits**2, axis=1) + _BORROWED_READINGS * pooled * own.units**2
            scatter = np.sqrt(squares / (own.counts + _BORROWED_READINGS) * count / max(self.freedom, 1))
            self.noises[number] = np.maximum(scatter, 1e-14 * own.spreads)
            if own.noise is not None:
                is_larger = scatter > own.noise * (1 + _SIGNIFICANT / np.sqrt(2 * np.maximum(own.counts, 1)))
                self.noises[number] = np.where(is_larger, scatter, own.noise)

    def _regression(
        self, experiments: Sequence[Experiment], slopes: Sequence[_Slopes], enriched: bool = False
    ) -> Regression:
        """`enriched` has the rows as they would be if the fields were those of the richer space."""
        residuals, matrices, count = [np.zeros(0)], [np.zeros((0, len(self.sizes)))], 0
        for each, (response, by_unknowns), noise in zip(experiments, slopes, self.noises, strict=True):
            ansatz, conditions = each.enriched(response) if enriched else (None, each.conditions(response))
            parts = [_weighted(own, self.sizes[each.places]) for own in conditions]
            if each.sensors:
                seen = each.sensors.seen != 0
                misfits = each.sensors.misfits(ansatz) if ansatz else each.misfits()
                parts.append(((misfits / noise[:, None])[seen], (by_unknowns / noise[:, None, None])[seen]))
                count += int(seen.sum())
            for own, by_own in parts:
                residuals.append(own)
                matrices.append(np.zeros((len(own), len(self.sizes))))
                np.add.at(matrices[-1].T, each.places, by_own.T)
        values, matrix = _gathered(experiments, len(self.sizes)), np.concatenate(matrices) * self.sizes
        return Regression(
            np.concatenate(residuals), matrix, values / self.sizes, self.degrees, self.first, count
        )

    def _estimates(self, slopes: Sequence[_Slopes]) -> list[Estimate]:
        """Each includes the change that the richer space would make to the unknowns."""
        regression = self._regression(self.experiments, slopes, enriched=True)
        change, (covariance, _) = regression.step(self.prior) * self.sizes, regression.covariance(self.prior)
        deviations = np.sqrt(np.diag(covariance)) * self.sizes * (regression.count > 0)
        sizes = np.where(self.is_logarithm, 1, np.maximum(np.abs(self.values), self.sizes / _WIDEST))
        drifts = np.abs(change) / np.maximum(sizes, _SHARE_OF_DEVIATION * deviations / self.tolerance)
        drifts *= 2 * (self.degrees == 0)  # twice, since the richer space has an error too
        return [
            replace(
                each.estimate(response, change[each.places]), drift=float(drifts[each.places].max(initial=0))
            )
            for each, (response, _) in zip(self.experiments, slopes, strict=True)
        ]

    def _outcomes(
        self, slopes: Sequence[_Slopes], estimates: Sequence[Estimate]
    ) -> tuple[list[Outcome], list[str]]:
        """The outcomes, and the names of the unknowns that the data do not determine."""
        regression = self._regression(self.experiments, slopes)
        covariance, is_free = regression.covariance(self.prior)
        findings = list(self._correlations(covariance)) if regression.count and not is_free.any() else []
        covariance = covariance * np.outer(self.sizes, self.sizes) * (regression.count > 0)
        unstated = any(each.sensors and each.sensors.noise is None for each in self.experiments)
        if unstated and self.freedom < _LEAST_FREEDOM and not is_free.any():
            covariance, findings = np.nan * covariance, [*findings, Finding(Cause.NO_SCATTER)]
        variances = np.where(is_free, np.inf, np.diag(covariance))
        variances *= np.where(self.is_logarithm, np.exp(2 * self.values * self.is_logarithm), 1)
        outcomes = []
        for each, (response, _), estimate in zip(self.experiments, slopes, estimates, strict=True):
            places = each.parameters.unknowns.places
            errors = {name: float(np.sqrt(variances[each.places[own]].sum())) for name, own in places.items()}
            own = covariance[np.ix_(each.places, each.places)]
            noise = _noise(each, response, estimate, own) if each.tables and regression.count else {}
            outcome = each.outcome(estimate)
            remarks = (*outcome.findings, *findings)
            outcomes.append(replace(outcome, findings=remarks, standard_errors=errors, noise=noise))
        return outcomes, list(dict.fromkeys(self.names[is_free]))

    def _correlations(self, covariance: np.ndarray) -> Iterator[Finding]:
        constants = np.flatnonzero(np.bincount(self.first)[self.first] == 1)
        deviations = np.sqrt(np.diag(covariance))[constants]
        shares = np.abs(covariance[np.ix_(constants, constants)]) / (
            np.outer(deviations, deviations) + 1e-300
        )
        for pair in np.argwhere(np.triu(shares, 1) > _TANGLED):
            names = self.names[constants[pair]].tolist()
            yield Finding.of(Cause.CORRELATED, unknowns=names, correlation=shares[tuple(pair)])


def _slopes(each: Experiment) -> _Slopes:
    response = each.response()
    misfits = each.sensors.slopes(response, each.parameters.unknowns) if each.sensors else np.zeros((0, 0, 0))
    return _Slopes(response, misfits)


def _weighted(conditions: SpareConditions, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As few rows as there are unknowns, in standard deviations."""
    basis, triangle = np.linalg.qr(conditions.slopes)
    weight = 1 / (np.abs(triangle * sizes).max() + 1e-300)
    if conditions.strict:
        typical = np.abs(conditions.slopes * sizes).mean(axis=0).max()
        weight = _STRICT / np.sqrt(len(basis)) / (typical + 1e-300)
    return weight * basis.T @ conditions.residual, weight * triangle


def _noise(each: Experiment, response: Any, estimate: Estimate, covariance: np.ndarray) -> dict[str, float]:
    """The relative error that the unknowns' covariance leaves in each field.

    An unknown field's is beside its whole size, since the level of a conductivity or a source is no accident.
    """
    problem, places = each.parameters.problem, each.parameters.unknowns.places
    if not np.isfinite(covariance).all():
        return dict.fromkeys((*problem.fields, *each.tables), np.inf)
    variances, directions = np.linalg.eigh(covariance)
    root = directions * np.sqrt(variances.clip(0))
    spreads = np.linalg.norm(each.moves(response, root), axis=0)
    noise = dict(zip(problem.fields, (spreads / estimate.references).tolist(), strict=True))
    for name, table in each.tables.items():
        size = np.linalg.norm(each.parameters.vector[places[name]] @ table)
        noise[name] = float(np.linalg.norm(root[places[name]].T @ table) / (size + 1e-300))
    return noise


def _gathered(experiments: Sequence[Experiment], count: int) -> np.ndarray:
    values = np.zeros(count)
    for each in experiments:
        values[each.places] = each.parameters.vector
    return values
