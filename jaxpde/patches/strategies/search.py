"""The search for unknown coefficients, in one problem or in several that share them.

The fields always solve their problem, so noise in the readings cannot bend them. Gauss-Newton moves only the
unknowns, to fit the readings and any conditions beyond those that the fields need.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.estimate import Estimate, estimate
from jaxpde.patches.strategies.experiment import Experiment, Response
from jaxpde.patches.strategies.outcome import Outcome
from jaxpde.patches.strategies.regression import Regression
from jaxpde.patches.strategies.steady import Position

_MOST_STEPS = 60
_LONGEST_STEP = 1.0  # in each unknown's own size
_SETTLED_WEIGHTS = 1e-3
_BORROWED_READINGS = 3
_TANGLED = 0.995


@dataclass
class Search:
    """`noises` has the deviation of each experiment's readings of each field, and `sizes` each
    unknown's scale.
    """

    experiments: list[Experiment]
    tolerance: float

    def __post_init__(self) -> None:
        count = max(each.places.max(initial=-1) for each in self.experiments) + 1
        self.degrees, self.is_logarithm = np.zeros(count, int), np.zeros(count, bool)
        self.names, self.first = np.empty(count, object), np.zeros(count, int)
        for each in self.experiments:
            unknowns = each.member.unknowns
            for form, degree in zip(unknowns.forms, unknowns.degrees, strict=True):
                own = each.places[unknowns.places[form.name]]
                self.degrees[own] = polynomials.exponents(len(form.of), degree).sum(axis=1)
                self.is_logarithm[own], self.names[own], self.first[own] = (
                    form.positive and not form.of,
                    form.name,
                    own[0],
                )
        self.sizes, self.prior = np.ones(count), np.full(count, np.inf)
        self.noises = [each.sensors.spreads if each.sensors else np.zeros(0) for each in self.experiments]

    def run(self) -> Iterator[list[Outcome]]:
        """Yields after each round.

        The last outcomes are within the tolerance, unless an `Ending` is raised.
        """
        while True:
            self.experiments = [
                e if e.fit else e.settled(e.member, e.position.coefficients) for e in self.experiments
            ]
            responses, has_settled = self._descend()
            estimates = self._estimates(responses)
            outcomes, free = self._outcomes(responses, estimates)
            yield outcomes
            if not has_settled and max(found.worst for found in estimates) > 0.1 and self._stuck():
                raise Ending(
                    Cause.DIVERGED,
                    "The search for the unknowns did not settle. Give guesses nearer the truth.",
                )
            finished = True
            for each, found in zip(self.experiments, estimates, strict=True):
                assert each.fit
                if (cuts := each.refinement.next_cuts(each.fit, found, each.member)) is not None:
                    each.position = Position(*each.refinement.next_grid(each.fit, found, cuts))
                    each.fit, finished = None, False
            if finished and free:
                raise _inseparable(free)
            if finished:
                return

    def _stuck(self) -> bool:
        return any(len(each.refinement.errors) > 1 for each in self.experiments)

    @property
    def values(self) -> Float[np.ndarray, " unknowns"]:
        return _gathered(self.experiments, len(self.sizes))

    def _descend(self) -> tuple[list[Response], bool]:
        """Gauss-Newton on the present grids. The latest responses, and whether the steps came to an end."""
        length, observed = np.inf, any(each.sensors for each in self.experiments)
        for _ in range(_MOST_STEPS):
            responses = [each.response() for each in self.experiments]
            if length > _SETTLED_WEIGHTS:
                self._choose_weights(responses)
            now = self._regression(self.experiments, responses)
            step, before = now.step(self.prior), length
            length = np.abs(step).max(initial=0)
            if length < 0.02 * self.tolerance or before / 2 < length < 1e-9:
                return responses, True
            for damping in 0, 1e-6, 1e-4, 1e-2, 0.3, 3, 30:
                step = now.step(self.prior, damping)
                change = step * self.sizes * min(1, _LONGEST_STEP / np.abs(step).max())
                while not all(each.allows(change) for each in self.experiments):
                    change /= 2
                try:
                    moved = [
                        each.moved(own, change) for each, own in zip(self.experiments, responses, strict=True)
                    ]
                except Ending:
                    continue
                # The weights of a problem's own rows change with the unknowns, so only readings can judge a
                # step.
                if (
                    not observed
                    or length < 1e-4
                    or self._regression(moved, responses).merit(self.prior) < now.merit(self.prior)
                ):
                    self.experiments = moved
                    break
            else:
                return responses, length < 1e-3
        return [each.response() for each in self.experiments], False

    def _choose_weights(self, responses: Sequence[Response]) -> None:
        effects, values = np.zeros(len(self.sizes)), self.values
        for each, response in zip(self.experiments, responses, strict=True):
            assert each.fit
            system = each.fit.system
            moves = (
                system.size(response.fields.reshape(len(response.fields), -1, len(each.places)))
                / system.spreads[0]
            )
            effects[each.places] = np.maximum(effects[each.places], moves)
        natural = np.where(values != 0, np.abs(values), 1 / np.where(effects > 0, effects, 1))
        natural = np.maximum(natural, np.minimum(0.3 / (effects + 1e-300), 1e3 * natural))
        self.sizes = np.where(self.is_logarithm, 1.0, natural)[self.first]

        # Where no noise is stated it is the readings' scatter. A field with few readings borrows from the
        # others.
        regression = self._regression(self.experiments, responses)
        covariance, _ = regression.covariance(self.prior)
        used = np.sum(1 - np.diag(covariance) / self.prior**2)
        sensors = [
            (number, each.sensors, each.misfits())
            for number, each in enumerate(self.experiments)
            if each.sensors
        ]
        count = sum(own.counts.sum() for _, own, _ in sensors)
        freedom = max(count - used, 1) / max(count, 1)
        pooled = sum(np.sum((misfits / own.spreads[:, None]) ** 2) for _, own, misfits in sensors) / max(
            count, 1
        )
        for number, own, misfits in sensors:
            squares = np.sum(misfits**2, axis=1) + _BORROWED_READINGS * pooled * own.spreads**2
            scatter = np.sqrt(squares / (own.counts + _BORROWED_READINGS) / freedom)
            self.noises[number] = np.maximum(scatter, 1e-14 * own.spreads)
            if own.noise is not None:  # what was stated holds, unless the scatter is clearly larger
                is_larger = scatter > own.noise * (1 + np.sqrt(2 / np.maximum(own.counts, 1)))
                self.noises[number] = np.where(is_larger, scatter, own.noise)
        self.prior = self._regression(self.experiments, responses).likeliest_prior()

    def _regression(
        self, experiments: Sequence[Experiment], responses: Sequence[Response], enriched: bool = False
    ) -> Regression:
        """`enriched` has the rows as they would be if the fields had the richer degree."""
        residuals, slopes, count = [], [], 0
        for each, response, noise in zip(experiments, responses, self.noises, strict=True):
            assert each.fit
            system, rows, misfits = each.fit.system, each.fit.residual, each.misfits()
            if enriched:
                correction = system.step(rows, True)
                rows = rows + system.times(correction.reshape(len(correction), -1, 1))[:, 0]
                if each.sensors:
                    misfits = misfits + each.sensors.changes(system.grid, correction[..., None])[..., 0]
            parts = [each.constraints(self.sizes)]
            if response.rows.any():  # beside readings, these decide only what the readings cannot
                basis, triangle = np.linalg.qr(response.rows)
                unit = 1 / np.abs(triangle * self.sizes[each.places]).max()
                parts.append((unit * basis.T @ rows, unit * triangle))
            if each.sensors:
                seen = each.sensors.seen != 0
                parts.append(
                    ((misfits / noise[:, None])[seen], (response.readings / noise[:, None, None])[seen])
                )
                count += int(seen.sum())
            for own, by_own in parts:
                residuals.append(own)
                slopes.append(np.zeros((len(own), len(self.sizes))))
                np.add.at(slopes[-1].T, each.places, by_own.T)
        values = _gathered(experiments, len(self.sizes)) / self.sizes
        return Regression(
            np.concatenate(residuals),
            np.concatenate(slopes) * self.sizes,
            values,
            self.degrees,
            self.first,
            count,
        )

    def _estimates(self, responses: Sequence[Response]) -> list[Estimate]:
        """Each includes the change that the richer degree would make to the unknowns."""
        regression = self._regression(self.experiments, responses, enriched=True)
        change, estimates = regression.step(self.prior) * self.sizes, []
        deviations = (
            np.sqrt(np.diag(regression.covariance(self.prior)[0])) * self.sizes * (regression.count > 0)
        )
        references = np.where(self.is_logarithm, 1, np.maximum(np.abs(self.values), 1e-3 * self.sizes))
        # An unknown needs no more digits than the readings can give it.
        drift = (
            np.abs(change) / np.maximum(references, 0.05 * deviations / self.tolerance) * (self.degrees == 0)
        )
        for each, response in zip(self.experiments, responses, strict=True):
            assert each.fit
            own = change[each.places]
            fit = replace(each.fit, residual=each.fit.residual + response.rows @ own)
            found = estimate(fit, each.member, each.refinement.goal, response.fields @ own)
            estimates.append(replace(found, drift=2 * float(drift[each.places].max(initial=0))))
        return estimates

    def _outcomes(
        self, responses: Sequence[Response], estimates: Sequence[Estimate]
    ) -> tuple[list[Outcome], list[str]]:
        """The outcomes, and the names of the unknowns that the data do not determine."""
        regression = self._regression(self.experiments, responses)
        covariance, is_free = regression.covariance(self.prior)
        deviations = np.sqrt(np.diag(covariance))
        variances = np.where(is_free, np.inf, (deviations * self.sizes) ** 2 * (regression.count > 0))
        variances *= np.where(self.is_logarithm, np.exp(2 * self.values * self.is_logarithm), 1)
        constants = np.flatnonzero(np.bincount(self.first)[self.first] == 1)
        correlations = np.triu(np.abs(covariance) / (np.outer(deviations, deviations) + 1e-300), 1)[
            constants
        ][:, constants]
        remarks = tuple(
            f"The data can hardly separate {self.names[constants[i]]!r} from {self.names[constants[j]]!r}: "
            f"their correlation is {correlations[i, j]:.4f}."
            for i, j in np.argwhere(correlations > _TANGLED)
            if regression.count and not is_free.any()
        )
        outcomes = []
        for each, found in zip(self.experiments, estimates, strict=True):
            places = each.member.unknowns.places
            errors = {name: float(np.sqrt(variances[each.places[own]].sum())) for name, own in places.items()}
            outcomes.append(Outcome(each.position.mosaic(), each.member, found.errors, errors, remarks))
        return outcomes, list(dict.fromkeys(self.names[is_free]))


def _gathered(experiments: Sequence[Experiment], count: int) -> np.ndarray:
    values = np.zeros(count)
    for each in experiments:
        values[each.places] = each.member.vector
    return values


def _inseparable(names: list[str]) -> Ending:
    listed = " and ".join(map(repr, names))
    what = f"do not determine {listed}" if len(names) == 1 else f"cannot separate {listed}"
    return Ending(
        Cause.UNDETERMINED,
        f"The data {what}: other values fit as well. Add readings, an experiment or a condition that "
        f"depends on {'it' if len(names) == 1 else 'them in another way'}, or give one of the unknowns a "
        "value.",
    )
