"""From a problem with ranges to a judged family, with checkpoints, progress and a deadline."""

import sys
import time
from collections.abc import Iterator
from itertools import compress

import numpy as np

from jaxpde.family.ansatz import Blend, Interpolant
from jaxpde.family.assembly import assemble, errors_of
from jaxpde.family.growth import FOR_MEMBERS, Growth
from jaxpde.family.members import Members
from jaxpde.family.solution import Family
from jaxpde.patches import Cause
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rebuilding import patchwork_of, residuals_of
from jaxpde.patches.report import METHOD
from jaxpde.patches.rounds.endings import Ending
from jaxpde.patches.rows.member import Member
from jaxpde.patches.solving import on_the_host
from jaxpde.patches.strategies.outcome import Outcome
from jaxpde.physics.formulation import Formulation
from jaxpde.solution import Report, Solution
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.interruptions import postponed

_SECONDS_BETWEEN_SAVES, _SHARE_FOR_SAVES = 30.0, 0.1
_SECONDS_BETWEEN_LINES = 5.0
_SHARE_TO_ASSEMBLE = 0.08
_STAGE = "family"


def solve_family(
    problem: Formulation,
    init: Solution | None,
    tolerance: float,
    deadline: float,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
    progress: bool = False,
    flaw: str | None = None,
) -> Family:
    """`init` is where the first member starts. The rest is as for `solve_by_patches`."""
    began = printed = time.monotonic()
    members = Members(
        problem,
        FOR_MEMBERS * tolerance,
        began + (1 - _SHARE_TO_ASSEMBLE) * (deadline - began),
        seed,
        init,
        flaw,
    )
    if checkpoints and (arrays := checkpoints.restore_arrays(_STAGE)):
        members.restore(arrays)
    steps: list[tuple[float, ...]] = []
    growth, next_save = Growth(members, tolerance), began + _SECONDS_BETWEEN_SAVES

    def judged(ending: Ending | None) -> Family:
        interpolant, report = _judged(growth, ending, tolerance, began)
        history = dict(
            zip(("loss", "members", "patches", "seconds"), np.reshape(steps, (-1, 4)).T, strict=True)
        )
        return Family.of(problem, interpolant, report, history=history)  # type: ignore[arg-type, return-value]

    def saved(ending: Ending | None) -> Family:
        with postponed(enabled=bool(checkpoints)):
            if checkpoints and members.solved:
                checkpoints.save_arrays(_STAGE, members.to_arrays())
            family = judged(ending)
            if checkpoints and members.solved:
                checkpoints.save_result(family)
        return family

    stopped = Ending(Cause.TIME, "The solve was stopped. Run the same again to resume it.")
    with on_the_host():
        try:
            for _ in growth.run():
                now, boxes = time.monotonic(), growth.snapshots.boxes
                steps.append((growth.error, len(members.solved), len(boxes.low) if boxes else 0, now - began))
                if progress and now > printed + _SECONDS_BETWEEN_LINES:
                    line = f"{now - began:.0f} s: {len(members.solved)} members, error {growth.error:.1e}"
                    print(line, file=sys.stderr)
                    printed = now
                if checkpoints and now > next_save:
                    saved(stopped)
                    next_save = now + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - now) / _SHARE_FOR_SAVES)
        except Ending as ending:
            return saved(ending.with_traceback(None))
        except (KeyboardInterrupt, SystemExit):
            if checkpoints:
                saved(stopped)
            raise
        return saved(None)


def _judged(
    growth: Growth, ending: Ending | None, tolerance: float, began: float
) -> tuple[Interpolant, Report]:
    members, pieces, fields = growth.members, growth.pieces, growth.members.problem.fields
    interpolant = assemble(pieces, growth.goal) if pieces[0].nodes else _first_attempt(members)
    checked = errors_of(interpolant, pieces) if pieces[0].nodes else {}
    # Where a member fails or the solution jumps, a few checks elsewhere say nothing.
    is_known = checked and not (ending and ending.cause in (Cause.NO_SOLUTION, Cause.SHOCK))
    errors = np.max(list(checked.values()), axis=0) if is_known else np.full(len(fields), np.inf)
    worst = max(checked, key=lambda place: checked[place].max(), default=(0.0,) * len(growth.ranges))
    residuals = residuals_of(members.problem_at(worst), interpolant.member(members.values(worst)).mosaic)
    converged = ending is None and bool(errors.max() <= tolerance)
    reason = " ".join(_sentences(growth, ending, errors.max(), tolerance, members.describe(worst)))
    error = dict(zip(fields, errors.tolist(), strict=True))
    return interpolant, Report(
        converged, reason, residuals, members.steps, time.monotonic() - began, METHOD, error
    )


def _sentences(
    growth: Growth, ending: Ending | None, error: float, tolerance: float, where: str
) -> Iterator[str]:
    fitted = {place for piece in growth.pieces for place in piece.nodes.values()}
    if error < np.inf:
        side = "within" if error <= tolerance else "above"
        checks = sum(len(piece.checks) for piece in growth.pieces)
        yield (
            f"The family is fitted to {len(fitted)} members. On {checks} more, its worst error is "
            f"{error:.1e}, at {where}, {side} the tolerance of {tolerance:.1e}."
        )
        fields, solved = growth.members.problem.fields, growth.members.solved.values()
        for name in compress(fields, np.any([each.unbounded for each in solved], axis=0)):
            yield f"{name!r} is unbounded, so where it is large its error counts relative to its own size."
    if ending:
        yield ending.text
        if ending.cause is Cause.NO_SOLUTION and fitted:
            yield "Narrow the Range to leave that member out."
    elif error > tolerance:
        yield growth.members.shortfall or "Ask for a looser tolerance."


def _first_attempt(members: Members) -> Interpolant:
    """Whatever came of the middle member, for all values."""
    problem, count = members.problem, len(members.problem.ranges)
    mosaic = members.failed or Outcome.blank(Member.first(Plan(problem))).mosaic
    ends, series = np.ones((1, count)), np.ones((1, 1, len(problem.fields), 1))
    return Interpolant(
        patchwork_of(problem, mosaic), Blend(-ends, ends, np.zeros((1, count), int), series), problem.ranges
    )
