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

_FIRST_SHARE = 0.5  # of the tolerance, for each slab
_TIGHTEST = 1e-13
_SHARE_BETWEEN_LOOKS = 0.1
_AT_EASE = 0.3  # the share of the time left that the rest of the march would need


@dataclass
class Evolution:
    """`latest` is the march as it stood after its last whole slab, and `best` the best that reached
    the end.
    """

    context: Context
    member: Member
    tolerance: float
    guess: Guess | None = None
    best: Outcome | None = None
    latest: March | None = None

    def so_far(self) -> Outcome | None:
        return self.best or (self.latest.outcome(self.member) if self.latest else None)

    def run(self) -> Iterator[None]:
        """Yields after each slab. It ends with `best` within the tolerance, or raises an `Ending`."""
        plan, first = self.member.plan, _FIRST_SHARE * self.tolerance
        march = self.latest or March.begin(self.context, Goal(first, self.context.survey.driven))
        while True:
            asked, march.hurries = march.goal.tolerance, self.best is None
            yield from self._paced(march)
            outcome, before = march.outcome(self.member), self.best
            self.best = min(outcome, before or outcome, key=lambda each: each.worst)
            if self.best.worst <= self.tolerance:
                return
            if march.stalled:
                raise march.stalled
            gained_nothing = before and 0.7 * before.worst < outcome.worst < 1e-2 and asked < 1e-10
            if asked <= 2 * _TIGHTEST or gained_nothing:
                raise Ending(
                    Cause.STALLED,
                    "Even rounding errors grow to that size over this span, as they do in chaos or where a "
                    "problem is ill-posed in time. More time would not help: solve over a shorter span, or "
                    "ask for a looser tolerance.",
                )
            reached = march.goal.tolerance
            least = 0.1 if reached > asked else 1e-5  # after a hurried march, a small step may yet finish
            tighter = max(
                max(reached, asked) * np.clip(0.4 * self.tolerance / outcome.worst, least, 0.4), _TIGHTEST
            )
            sizes = np.sqrt(march.squares[1] / (plan.high[-1] - plan.low[-1]))
            march = March.begin(self.context, Goal(tighter, sizes))

    def _paced(self, march: March) -> Iterator[None]:
        """A march that would miss the deadline gives up accuracy, so that there is an answer at all times."""
        last, budget = self.member.plan.high[-1], self.context.workspace.budget
        start, asked = self.member.plan.low[-1], march.goal.tolerance
        since, first = time.monotonic(), march.time
        for _ in advance(self.context, march, self.member, self.guess and self.guess.fields):
            self.latest = replace(march, slabs=list(march.slabs))
            yield
            # Errors that add up from slab to slab, as a wave's do, would spoil the whole march.
            now, foreseen = march.goal.tolerance, march.inherited * (last - start) / (march.time - start)
            if (
                asked >= now > max(asked / 30, _TIGHTEST)
                and march.inherited > now
                and foreseen > self.tolerance
            ):
                march.goal = march.goal._replace(tolerance=now / 2)
            spent = time.monotonic() - since
            strain = spent * (last - march.time) / (march.time - first) / max(budget.seconds_left, 1e-9)
            if now > asked and strain < _AT_EASE:
                march.goal = march.goal._replace(tolerance=max(now / 4, asked))
                since, first = time.monotonic(), march.time
            elif march.hurries and spent > _SHARE_BETWEEN_LOOKS * budget.seconds_left:
                # The first slab is no guide: it has the start's singularities, and every new factor.
                if len(march.slabs) > 1 and strain > 1:
                    march.loosen(now * min(2 * strain**2, 10))
                since, first = time.monotonic(), march.time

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
