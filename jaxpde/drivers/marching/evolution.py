"""An initial value problem, marched again with less error in each step if the errors add up to too much."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxpde.drivers.accuracy import DefaultTolerance, Goal
from jaxpde.drivers.marching.pacing import Pacing
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import NO_GAIN
from jaxpde.drivers.scheme import Guess, March, MarchingScheme, Outcome, ShockFound
from jaxpde.solution.findings import Cause, Finding, NotConverged

_FIRST_SHARE = 0.5  # of the tolerance, for each step, since most errors fade rather than add up
# The share of the tolerance that a further march aims for. At a shock the error follows it closely.
_AIM, _AIM_AT_SHOCKS = 0.4, 0.8
# The least factor on the steps' tolerance from one march to the next. After a hurried one it is milder, since
# a small gain may yet finish in time.
_MOST_TIGHTENING, _MOST_AFTER_HURRY = 1e-5, 0.1
_MOST_ON_THE_WAY = 30.0  # the same within one march, beyond which it is cheaper to begin again
_EASING = 1.4
_AT_SHOCKS = 1e-2, 1e-1  # the default tolerances, on a line and beyond
_TIGHTEST = 1e-13  # rounding allows no step less error
# A march with steps this tight, and an error this small that is no less than the last's, is at that limit.
_NEARLY_TIGHTEST, _SETTLED = 1e-10, 1e-2


@dataclass
class Evolution:
    """`latest` is the march after its last whole step, and `best` the best of those that reached the end."""

    scheme: MarchingScheme
    parameters: Parameters
    tolerance: float
    guess: Guess | None = None
    best: Outcome | None = None
    latest: March | None = None
    remarks: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        self.coordinate = str(self.scheme.survey.time)
        self.end = self.parameters.problem.domain.bounds[self.coordinate][1]

    def first_march(self) -> March:
        goal = Goal(_FIRST_SHARE * self.tolerance, self.scheme.survey.driven)
        return self.scheme.march(self.parameters, goal, self.guess)

    def so_far(self) -> Outcome | None:
        return self.best or (self._outcome(self.latest) if self.latest else None)

    def run(self) -> Iterator[None]:
        """Yields after each step. It ends with `best` within the tolerance, or raises `NotConverged`."""
        try:
            if self.latest and self.latest.has_shocks:
                self._allow_for_shocks({})
            yield from self._marches()
        except ShockFound as found:
            self.best = self.latest = None
            self._allow_for_shocks(found.args[0])
            yield from self._marches()

    def _allow_for_shocks(self, place: dict[str, float]) -> None:
        self.remarks = (Finding.of(Cause.SMEARED, place=place),)
        if isinstance(self.tolerance, DefaultTolerance):
            self.tolerance = _AT_SHOCKS[len(self.parameters.problem.names.space) > 1]

    def _marches(self) -> Iterator[None]:
        march = copy.copy(self.latest) or self.first_march()
        while True:
            asked, march.hurries, began = march.goal.tolerance, self.best is None, time.monotonic()
            yield from self._paced(march)
            outcome, before = self._outcome(march), self.best
            self.best = min(outcome, before or outcome, key=lambda each: each.worst)
            if self.best.worst <= self.tolerance:
                return
            if march.stalled:
                raise march.stalled
            gained_nothing = before and NO_GAIN * before.worst < outcome.worst < _SETTLED
            if asked <= 2 * _TIGHTEST or (gained_nothing and asked < _NEARLY_TIGHTEST):
                raise NotConverged.of(Cause.CHAOS)
            self.scheme.budget.check_time(time.monotonic() - began)  # which a tighter march takes at least
            reached = march.goal.tolerance
            least = _MOST_AFTER_HURRY if reached > asked else _MOST_TIGHTENING
            aim = _AIM_AT_SHOCKS if march.has_shocks else _AIM
            tighter = max(reached, asked) * np.clip(
                aim * self.tolerance / outcome.worst, least, min(aim, 0.5)
            )
            goal = Goal(max(tighter, _TIGHTEST), march.references)
            march = self.scheme.march(self.parameters, goal, self.guess)

    def _outcome(self, march: March) -> Outcome:
        if march.time < self.end:
            missing = Finding.of(Cause.NO_VALUES_FROM, place={self.coordinate: march.time})
            return Outcome(march.ansatz(), self.parameters, np.full_like(march.squares, np.inf), (missing,))
        return Outcome(march.ansatz(), self.parameters, march.absolute / march.references, self.remarks)

    def _paced(self, march: March) -> Iterator[None]:
        """A march that would miss the deadline gives up accuracy, so that there is an answer at all times."""
        asked = wanted = march.goal.tolerance
        pace = Pacing(self.scheme.budget, march.time, self.end)
        while march.time < self.end:
            self.scheme.history.reached = f"{self.coordinate} = {march.time:.4g}"
            march.advance()
            self.latest = copy.copy(march)
            yield
            # Errors that add up from step to step, as a wave's do, would spoil the whole march.
            now = march.goal.tolerance
            foreseen = march.inherited * (self.end - march.start) / (march.time - march.start)
            may_tighten = asked >= now > max(asked / _MOST_ON_THE_WAY, _TIGHTEST)
            if may_tighten and march.inherited > now and foreseen > self.tolerance:
                wanted = now / 2
            affordable = pace.affordable(march.time, now) * march.hurries
            # One that a step could not reach is eased back to, a little at a time.
            march.goal = march.goal._replace(tolerance=max(wanted, affordable, now / _EASING))
        self.scheme.history.reached = ""
