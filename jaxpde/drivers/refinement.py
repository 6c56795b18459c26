"""Solve, estimate, refine: until the estimate is within the tolerance, or can get no nearer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.discretisation import Discretisation, Estimate, Marks, NewtonResult, Weights
from jaxpde.drivers.newton import newton
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Outcome, Scheme
from jaxpde.solution.findings import Cause, NotConverged

# The error has stalled if so many rounds leave this share of it. A coarse mesh gets longer, since its error
# need not fall before it sees the solution's features, and one at the level of rounding errors gets less.
_PATIENCE, _PATIENCE_WHILE_ROUGH, _PATIENCE_AT_ROUNDING, NO_GAIN = 5, 14, 2, 0.7
_ROUGH, _ROUNDING = 0.05, 1e-11
# Rounds that add only a few cells at a corner are cheap and gain little each, so they get longer too.
_PATIENCE_WHILE_CHEAP, _CHEAP_GROWTH = 10, 2.0
_BLAMED_ON_ROUNDING = 1e-9  # an error that stalls below this, since poor conditioning costs some digits
# Over the last rounds, in which a large mesh has grown severalfold, the error falls as a power of its cells.
# If that power is low, as along a jump, it foretells the cells that the tolerance would need.
_ROUNDS_OF_TREND, _GROWTH_OF_TREND, _POWERS = 4, 4.0, (0.1, 2.0)
_MANY_CELLS, _TOO_MANY_CELLS = 1000, 50_000


@dataclass
class Refinement:
    """The fields on the latest mesh. `result` is Newton's there, once it has been solved.

    `estimates` are those of all rounds. `trend` has the cells and errors of the rounds that can be compared.
    """

    scheme: Scheme
    discretisation: Discretisation
    weights: Weights
    parameters: Parameters
    goal: Goal
    result: NewtonResult | None = None
    estimates: list[Estimate] = field(default_factory=list)
    trend: list[tuple[int, float]] = field(default_factory=list)

    def run(self) -> Iterator[Outcome]:
        """Yields after each round. The last outcome is within the goal, unless it raises `NotConverged`."""
        while True:
            estimate = self.discretisation.estimate(self.result or self.solve())
            yield self.outcome(estimate)
            if (marks := self.judge(estimate)) is None:
                return
            self.refine(marks)

    def solve(self, **options: Any) -> NewtonResult:
        """`options` are `newton`'s."""
        self.result = None  # its memory is needed for the next one
        start = self.discretisation, self.weights, self.parameters
        self.result = newton(*start, self.goal, self.scheme.budget, **options)
        self.weights = self.result.weights
        return self.result

    def afresh(self, **changes: Any) -> "Refinement":
        """From the same fields, with no rounds behind it."""
        return replace(self, result=None, estimates=[], trend=[], **changes)

    def outcome(self, estimate: Estimate) -> Outcome:
        ansatz = self.discretisation.ansatz(self.weights, self.parameters)
        return Outcome(ansatz, self.parameters, estimate.errors, estimate.findings)

    def judge(self, estimate: Estimate) -> Marks | None:
        """What to refine, or None if the result is good enough. Raises if no finer mesh can help."""
        assert self.result
        discretisation, tolerance = self.discretisation, self.goal.tolerance
        self.scheme.history.note(
            len(discretisation), discretisation.degree, self.result.steps, estimate.worst
        )
        is_within = estimate.worst <= tolerance
        if self.trend and self.trend[-1][1] <= tolerance and not is_within:  # an audit has found something
            self.trend = []
        self.trend.append((len(discretisation), estimate.worst))
        self.estimates.append(estimate)
        stalled = self._has_stalled()
        if (marks := discretisation.audit(self.result, self.estimates, stalled)) is not None:
            self.trend = self.trend if is_within else []
            return marks
        if is_within:
            return None
        if stalled:
            raise self._stall()
        if self._falls_too_slowly():
            raise NotConverged.of(Cause.SLOW_CONVERGENCE, place=estimate.place)
        return discretisation.mark(self.result, estimate)

    def refine(self, marks: Marks) -> None:
        assert self.result
        if (finer := self.discretisation.refined(self.result, self.estimates[-1], marks)) is None:
            raise self._stall()
        (self.discretisation, self.weights), self.result = finer, None

    def _has_stalled(self) -> bool:
        cells, errors = map(list, zip(*self.trend, strict=True))
        is_cheap = cells[-1] < _CHEAP_GROWTH * cells[-1 - _PATIENCE :][0]
        rounds = (
            _PATIENCE_WHILE_ROUGH if errors[-1] > _ROUGH else _PATIENCE_WHILE_CHEAP if is_cheap else _PATIENCE
        )
        if self.estimates[-1].worst < _ROUGH and self._least_beside_level() < _ROUNDING:
            rounds = _PATIENCE_AT_ROUNDING
        earlier, latest = errors[:-rounds], errors[-rounds:]
        return bool(earlier) and min(latest) > NO_GAIN * min(earlier[-2:])

    def _least_beside_level(self) -> float:
        return min(estimate.beside_level for estimate in self.estimates[-len(self.trend) :])

    def _stall(self) -> NotConverged:
        if self.estimates[-1].beside_level < _BLAMED_ON_ROUNDING:
            return NotConverged.of(Cause.ROUNDING)
        return NotConverged.of(Cause.SINGULARITY, place=self.estimates[-1].place)

    def _falls_too_slowly(self) -> bool:
        if len(self.trend) <= _ROUNDS_OF_TREND:
            return False
        cells, errors = np.transpose(self.trend[-_ROUNDS_OF_TREND:])
        if cells[-1] < max(_MANY_CELLS, _GROWTH_OF_TREND * cells[0]) or errors.max() > _ROUGH:
            return False
        power = max(np.log(errors[0] / errors[-1]) / np.log(cells[-1] / cells[0]), _POWERS[0])
        needed = cells[-1] * (errors[-1] / self.goal.tolerance) ** (1 / power)
        return bool(power < _POWERS[1] and needed > _TOO_MANY_CELLS)
