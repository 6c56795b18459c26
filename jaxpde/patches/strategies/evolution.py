"""An initial value problem, marched again with less error in each slab if the errors add up to too much."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.rounds.adapt import Context
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.newton import Goal
from jaxpde.patches.rows.member import Member
from jaxpde.patches.strategies.march import March, advance
from jaxpde.patches.strategies.outcome import Outcome
from jaxpde.patches.strategies.starts import Guess

_FIRST_SHARE = 0.6  # of the tolerance, for each slab
_TIGHTEST, _LOOSEST = 1e-13, 2e-2


@dataclass
class Evolution:
    """`latest` is the march as it stood after its last whole slab, and `best` the best that reached the end."""

    context: Context
    member: Member
    tolerance: float
    guess: Guess | None = None
    best: Outcome | None = None
    latest: March | None = None

    def so_far(self) -> Outcome | None:
        return self.best or (self.latest and self.latest.outcome(self.member))

    def run(self) -> Iterator[None]:
        """Yields after each slab. It ends with `best` within the tolerance, or raises an `Ending`."""
        plan, budget = self.member.plan, self.context.workspace.budget
        goal = Goal(_FIRST_SHARE * self.tolerance, self.context.survey.driven)
        if plan.dimension > 2 and budget.deadline < np.inf and goal.tolerance < _LOOSEST / 10:
            goal = goal._replace(
                tolerance=_LOOSEST
            )  # so that there is an answer for all times when time runs out
        march = self.latest or March.begin(self.context, goal)
        while True:
            began, first, asked = time.monotonic(), march.time, march.goal.tolerance
            for _ in advance(self.context, march, self.member, self.guess and self.guess.fields):
                self.latest = replace(march, slabs=list(march.slabs))
                yield
                spent, done = time.monotonic() - began, (march.time - first) / (plan.high[-1] - first)
                if (
                    not self.best
                    and spent > 0.3 * budget.seconds_left
                    and spent * (1 - done) > done * budget.seconds_left
                ):
                    march.goal = march.goal._replace(tolerance=min(10 * march.goal.tolerance, _LOOSEST))
                    began, first = time.monotonic(), march.time
                    if first >= plan.high[-1]:
                        break
            outcome, before = march.outcome(self.member), self.best
            self.best = min(outcome, before or outcome, key=lambda each: each.worst)
            if self.best.worst <= self.tolerance:
                return
            if march.stalled:
                raise march.stalled
            if asked <= 2 * _TIGHTEST or (
                before
                and outcome.worst < 1e-2
                and 0.7 * before.worst < outcome.worst < 1.3 * before.worst
                and asked < 1e-10
            ):
                raise Ending(
                    Cause.STALLED,
                    "Even rounding errors grow to that size over this span, as they do in chaos or in a problem that is "
                    "ill-posed in time. More time would not help: solve over a shorter span, or ask for a looser tolerance.",
                )
            tighter = march.goal.tolerance * np.clip(0.4 * self.tolerance / outcome.worst, 1e-5, 0.4)
            tighter = (
                min(tighter, _FIRST_SHARE * self.tolerance)
                if asked < _LOOSEST
                else min(_FIRST_SHARE * self.tolerance, 10 * tighter)
            )
            sizes = np.sqrt(march.squares[1] / (plan.high[-1] - plan.low[-1]))
            march = March.begin(self.context, Goal(max(tighter, _TIGHTEST), sizes))

    def to_arrays(self) -> dict[str, Any]:
        if not (march := self.latest) or not march.front:
            return {}
        numbers = [march.goal.tolerance, march.degree, march.time, march.length, march.calm, march.patience]
        return {
            "numbers": np.array(numbers),
            "least": np.asarray(march.goal.least),
            "squares": march.squares,
            "front": march.front.to_arrays(),
            "slabs": Mosaic.joined(march.slabs).to_arrays(),
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        tolerance, degree, now, length, calm, patience = arrays["numbers"].tolist()
        front, slabs = Mosaic.from_arrays(arrays["front"]), [Mosaic.from_arrays(arrays["slabs"])]
        cutter, span = self.context.cutter, (front.low[:, -1].max(), now)
        cells = [
            patch.cell for patch in cutter.like([Patch(cell, span) for cell in cutter.first_cells(1)], front)
        ]
        goal = Goal(tolerance, arrays["least"])
        self.latest = March(
            goal, cells, int(degree), now, length, arrays["squares"], front, slabs, int(calm), int(patience)
        )
