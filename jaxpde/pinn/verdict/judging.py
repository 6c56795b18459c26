"""The verdict on a network: its residuals on fresh points, that it is the only answer, and its error."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import hidden_jump, pressures, zero_solves
from jaxpde.physics.scales.linearised import Linearised, lacks_slope, linearise
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.run import Run
from jaxpde.pinn.verdict.estimate import SECONDS_TO_COMPILE, estimate_error
from jaxpde.pinn.verdict.uniqueness import EXACTLY, ROUGHLY, Perturbations
from jaxpde.solution.completeness import missing_information, too_few_readings
from jaxpde.solution.examination import ACCEPTED_RESIDUAL, Examination
from jaxpde.solution.findings import Cause, Finding, NotConverged
from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report, with_findings

# `check(problem, solution, floors, deadline)` gives each field's error by a classical method, or None if it
# cannot. It raises NotConverged if it finds that the problem has no one answer.
Check = Callable[[Formulation, Solution, Mapping[str, float], float], dict[str, float] | None]

# Readings may be noisy, so only a fit that explains little of them fails.
_ACCEPTED_MISFIT = 0.5
# A fit that is further than this from the solution is wrong, however small its residuals.
_LARGEST_ERROR = 0.05
# Conditions leave no function free at all. Readings always leave some free between and beyond the sensors.
_FREE_UNDER_CONDITIONS = 1e-3


@dataclass(frozen=True)
class Judgement:
    """Of a `model`, from what was `found` on points that its training never saw."""

    problem: Formulation
    model: NetworkAnsatz
    found: Examination
    standard_errors: Mapping[str, float]
    run: Run

    def report(self, solution: Solution, ending: Finding, check: Check, deadline: float) -> Report:
        """`ending` says why training stopped. A run with a wanted error needs an estimate too."""
        report = solution.report
        try:
            self._test_residuals(ending)
            self._test_uniqueness()
            errors = check(self.problem, solution, self.model.floors, deadline)
        except NotConverged as failure:
            return with_findings(report, *failure.findings, converged=False)
        seconds = deadline - time.monotonic()
        has_time = seconds > SECONDS_TO_COMPILE + 1
        if errors is None and self.run.wanted_error and has_time:
            errors = self._estimate(seconds)
        verdict, remarks = self._verdict(errors, has_time), self._remarks()
        converged = verdict[0].cause in (Cause.SMALL_RESIDUALS, Cause.WITHIN_TOLERANCE)
        return with_findings(report, *verdict, *remarks, converged=converged, error=errors or {})

    def _verdict(self, errors: Mapping[str, float] | None, has_time: bool) -> list[Finding]:
        (term, residual), tolerance = self.found.worst, self.run.wanted_error
        small = Finding.of(Cause.SMALL_RESIDUALS, term=term, residual=residual)
        error = max((errors or {}).values(), default=0.0)
        if not tolerance:
            return [small if error <= _LARGEST_ERROR else Finding.of(Cause.FAR_OFF, error=error)]
        if errors is None:
            why = Cause.UNRESOLVED_ERROR if has_time else Cause.TIME
            return [Finding.of(Cause.NOT_VERIFIED), small, Finding.of(why)]
        if error <= tolerance:
            mesh = f"a network of {self.model.size:,} weights"
            return [Finding.of(Cause.WITHIN_TOLERANCE, error=error, tolerance=tolerance, mesh=mesh)]
        return [
            Finding.of(Cause.ABOVE_TOLERANCE, error=error, tolerance=tolerance),
            Finding.of(Cause.FEW_DIGITS),
        ]

    def _test_residuals(self, ending: Finding) -> None:
        problem, found = self.problem, self.found
        name, worst = found.worst
        if not np.isfinite(worst) and not all(np.isfinite(part.residuals).all() for part in found.parts):
            raise NotConverged.of(Cause.NOT_FINITE, term=name)
        if jump := hidden_jump(problem):
            raise NotConverged.of(Cause.MISSTATED, flaw=jump)
        if problem.observations is None and self._gap:
            raise NotConverged(self._gap)
        if self._gap and (shortage := too_few_readings(problem)):
            raise NotConverged(self._gap, shortage)
        if zero_solves(problem) and all(_holds_when_halved(part, found) for part in found.parts):
            raise NotConverged.of(Cause.ZERO_SOLVES)
        if not worst <= ACCEPTED_RESIDUAL:
            raise NotConverged(*_symptoms(problem, found), _missing_slope(problem, found) or ending)
        if found.misfit > _ACCEPTED_MISFIT:
            raise NotConverged.of(Cause.UNEXPLAINED)

    def _test_uniqueness(self) -> None:
        problem = self.problem
        free = [name for name, error in self.standard_errors.items() if np.isinf(error)]
        if not free:
            has_readings = problem.observations is not None
            changes = self._perturbations.free_changes(ROUGHLY if self._rests_on_readings else EXACTLY)
            most = _LARGEST_ERROR if has_readings else _FREE_UNDER_CONDITIONS
            free = [name for name, change in changes.items() if not change.share <= most]
            if field := next((name for name in free if name in problem.fields), None):
                cause = Cause.UNOBSERVED_MODE if self._gap else Cause.FREE_MODE
                raise NotConverged.of(cause, field, _place(problem, changes[field].point))
        if free:
            raise NotConverged.of(Cause.UNDETERMINED, unknowns=free)

    def _estimate(self, seconds: float) -> dict[str, float] | None:
        """By a second network. Where readings fix a function, their noise and what they miss count too."""
        errors = estimate_error(self.problem, self.model, seconds, self.run.rng("estimate"))
        if errors is None or not self._rests_on_readings:
            return errors
        free = self._perturbations.free_changes(EXACTLY)
        return {
            name: math.hypot(error, free[name].share, self.found.misfit) for name, error in errors.items()
        }

    def _remarks(self) -> Iterator[Finding]:
        if any(map(math.isnan, self.standard_errors.values())):
            yield Finding.of(Cause.NO_SCATTER)
        for name in pressures(self.problem):
            yield Finding.of(Cause.ARBITRARY_LEVEL, name)

    @cached_property
    def _gap(self) -> Finding | None:
        return missing_information(self.problem, self.model)

    @cached_property
    def _perturbations(self) -> Perturbations:
        return Perturbations(self.problem, self.found)

    @property
    def _rests_on_readings(self) -> bool:
        return self.problem.observations is not None and bool(self._gap or self.problem.names.unknown_fields)


def _place(problem: Formulation, point: Any) -> dict[str, float]:
    return dict(zip(problem.names.coordinates, point, strict=True))


def _holds_when_halved(part: Linearised, found: Examination) -> bool:
    """If so, the fit is zero or of an arbitrary size. A nonlinear problem may have other solutions too."""
    halved = linearise(part.term, part.values / 2, part.rows, found.constants).residuals
    return np.abs(halved).sum() <= np.abs(part.residuals).sum()


def _missing_slope(problem: Formulation, found: Examination) -> Finding | None:
    for part in found.parts:
        if (bad := lacks_slope(part, found.constants, problem.scope.sought)).any():
            place = _place(problem, part.rows["point"][bad][0])
            return Finding.of(Cause.NO_FINITE_SLOPE, place=place, term=part.term.name)
    return None


def _symptoms(problem: Formulation, found: Examination) -> Iterator[Finding]:
    name, worst = found.worst
    part = next(part for part in found.parts if part.term.name == name)
    place = _place(problem, part.rows["point"][np.abs(part.residuals).max(axis=1).argmax()])
    cause = Cause.EQUATION_UNMET if part is found.parts[0] else Cause.CONDITION_UNMET
    yield Finding.of(cause, place=place, term=name, residual=worst)
    if _has_collapsed(problem, found):
        yield Finding.of(Cause.COLLAPSED)


def _has_collapsed(problem: Formulation, found: Examination) -> bool:
    """Whether the fields are flat beside the forcing, or fade to nothing after the start."""
    equation = found.parts[0]
    if found.residuals[equation.term.name] > 1:
        return True
    if TIME not in problem.domain.coordinates:
        return False
    times = equation.rows["point"][:, problem.domain.coordinates.index(TIME)]
    fields = np.column_stack([table[:, 0] for table in (equation.fields or {}).values()])
    early, late = (
        fields[times < np.quantile(times, 0.05)].std(axis=0),
        fields[times > np.quantile(times, 0.75)].std(axis=0),
    )
    return bool(np.all(late < 0.3 * early))
