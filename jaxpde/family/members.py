"""The members that have been solved, each from the nearest one before it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import History
from jaxpde.drivers.newton import newton
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Scheme
from jaxpde.drivers.solving import migrated_errors, solve
from jaxpde.family.space import MemberSpace
from jaxpde.physics.fields import whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution import Report, Solution
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, Finding, NotConverged

# A member's value in each range, from -1 to 1.
Place = tuple[float, ...]

_TIGHTEST = 1e-13  # rounding allows no member less error
_FAILED = 0.05  # a member that stalls above this error has failed, rather than fallen short
_PATIENCE = 6  # Jacobians on a neighbour's mesh, beyond which a full solve is the better use of time


@dataclass(frozen=True, eq=False)
class Member:
    """`errors` are relative. They are within the tolerance `asked`, unless the member stalled."""

    ansatz: Ansatz
    errors: Float[np.ndarray, " fields"]
    asked: float
    unbounded: Bool[np.ndarray, " fields"]


@dataclass
class Members:
    """`tolerance` is for the members still to come. `shortfall` says why it cannot be tighter."""

    survey: Survey
    space: MemberSpace
    tolerance: float
    budget: Budget
    init: Solution | None = None
    flaw: Finding | None = None
    solved: dict[Place, Member] = field(default_factory=dict)
    failed: Ansatz | None = None
    shortfall: tuple[Finding, ...] = ()
    steps: int = 0

    def __post_init__(self) -> None:
        self.problem, self.tolerance = self.survey.problem, max(self.tolerance, _TIGHTEST)

    def values(self, place: Place) -> dict[str, float]:
        ranges = self.problem.ranges.items()
        return {name: float(own.from_unit(unit)) for (name, own), unit in zip(ranges, place, strict=True)}

    def problem_at(self, place: Place) -> Formulation:
        return self.problem.member(self.values(place))

    def scheme_for(self, problem: Formulation) -> Scheme:
        method = self.space.scheme
        return method(Survey(problem, seed=self.survey.seed), self.budget, History(method.name))

    def require(self, place: Place, in_full: bool) -> None:
        """Solve a member, unless that has been done well enough. Raises `NotConverged` if it fails."""
        known = self.solved.get(place)
        if known and min(known.asked, known.errors.max()) <= self.tolerance:
            return
        self.budget.check_time()
        near = self._nearest(place)
        quick = self._on_proven_mesh(place, near) if near and not (in_full or self.survey.evolves) else None
        self.solved[place] = quick or self._solve(place, near)

    def tighten(self, factor: float) -> bool:
        """Whether a tighter tolerance can be tried."""
        if self.tolerance <= _TIGHTEST:
            self.shortfall = self.shortfall or (Finding(Cause.ROUNDING),)
        if not self.shortfall:
            self.tolerance = max(factor * self.tolerance, _TIGHTEST)
        return not self.shortfall

    def to_arrays(self) -> dict[str, Any]:
        solved = list(self.solved.values())
        return self.space.to_arrays([each.ansatz for each in solved]) | {
            "places": np.array(list(self.solved)),
            "estimates": np.array([each.errors for each in solved]),
            "asked": np.array([each.asked for each in solved]),
            "unbounded": np.array([each.unbounded for each in solved]),
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        for number, ansatz in enumerate(self.space.from_arrays(arrays)):
            if "errors" in arrays:
                errors = migrated_errors(arrays["errors"][number], self.survey, ansatz)
                asked = errors.max()
            else:
                errors, asked = arrays["estimates"][number], arrays["asked"][number]
            place = tuple(arrays["places"][number].tolist())
            self.solved[place] = Member(ansatz, errors, asked, arrays["unbounded"][number])

    def _nearest(self, place: Place) -> Member | None:
        if not (places := list(self.solved)):
            return None
        return self.solved[places[np.linalg.norm(np.subtract(places, place), axis=1).argmin()]]

    def _on_proven_mesh(self, place: Place, near: Member) -> Member | None:
        parameters = Parameters.first(self.problem_at(place))
        if not (start := self.space.proven(self.scheme_for(parameters.problem), near.ansatz)):
            return None
        try:
            result = newton(*start, parameters, Goal(self.tolerance), self.budget, _PATIENCE)
            estimate = start[0].estimate(result)
        except NotConverged:
            return None
        if not estimate.worst <= self.tolerance:
            return None
        self.steps += result.steps
        return Member(
            start[0].ansatz(result.weights, parameters), estimate.errors, self.tolerance, near.unbounded
        )

    def _solve(self, place: Place, near: Member | None) -> Member:
        """From a neighbour, and afresh if that fails."""
        problem, asked = self.problem_at(place), self.tolerance
        start = Solution.of(problem, near.ansatz, Report(True, "", {}, 0, 0.0)) if near else self.init
        for init in dict.fromkeys([start, None]):
            limits = asked, self.budget.deadline, self.survey.seed
            (found,), cause = solve(self.space.scheme, [problem], [init], *limits, flaws=[self.flaw])
            self.steps += found.report.steps
            errors = np.array([found.report.error[whole(name)] for name in problem.fields])
            findings = found.report.findings
            if errors.max() < _FAILED or cause in (Cause.TIME, Cause.MISSTATED):
                break
        if cause is Cause.TIME or not errors.max() < _FAILED:
            self.failed = found.ansatz
            failure = Finding.of(Cause.MEMBER_FAILED, place=self.values(place)), *findings
            raise NotConverged.of(cause) if cause is Cause.TIME else NotConverged(*failure)
        if cause:
            self.shortfall = Finding.of(Cause.MEMBER_FELL_SHORT, place=self.values(place)), *findings
            self.tolerance = max(asked, 2 * errors.max())
        unbounded = [finding.field for finding in findings if finding.cause is Cause.UNBOUNDED]
        return Member(found.ansatz, errors, asked, np.array([name in unbounded for name in problem.fields]))
