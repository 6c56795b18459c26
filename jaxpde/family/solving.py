"""From a problem with ranges to a judged family, with checkpoints, progress and a deadline."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import SECONDS_BETWEEN_LINES
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.report import relative_residuals
from jaxpde.drivers.solving import SECONDS_BETWEEN_SAVES
from jaxpde.family.ansatz import Blend, Interpolant
from jaxpde.family.assembly import assemble, errors_of
from jaxpde.family.growth import FOR_MEMBERS, Growth
from jaxpde.family.members import Members
from jaxpde.family.solution import Family
from jaxpde.family.space import MemberSpace
from jaxpde.family.sweep import FrequencySweep, may_resonate
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution import Report, Solution
from jaxpde.solution.findings import Cause, Finding, NotConverged, reason
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.interruptions import postponed

# Shares of the time: the most that goes to saves, and what is kept back to put the members together.
_SHARE_FOR_SAVES, _SHARE_TO_ASSEMBLE = 0.1, 0.08
_STAGE = "family"


def solve_family(
    method: Callable[[Survey], MemberSpace],
    problem: Formulation,
    init: Solution | None,
    tolerance: float,
    deadline: float,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
    progress: bool = False,
    flaw: Finding | None = None,
) -> Family:
    """`init` is where the first member starts. The rest is as for the drivers' `solve`."""
    began = printed = time.monotonic()
    survey, budget = Survey(problem, seed=seed), Budget(began + (1 - _SHARE_TO_ASSEMBLE) * (deadline - began))
    members = Members(survey, space := method(survey), FOR_MEMBERS * tolerance, budget, init, flaw)
    steps: list[tuple[float, ...]] = []
    next_save = began + SECONDS_BETWEEN_SAVES
    with space.scheme.context():
        growth = FrequencySweep(members, tolerance) if may_resonate(survey) else Growth(members, tolerance)

    def judged(stop: Sequence[Finding]) -> Family:
        interpolant, report = _judged(growth, stop, tolerance, began)
        history = dict(
            zip(("loss", "members", space.scheme.name, "seconds"), np.reshape(steps, (-1, 4)).T, strict=True)
        )
        return Family.of(problem, interpolant, report, history=history)  # type: ignore[arg-type, return-value]

    def saved(stop: Sequence[Finding]) -> Family:
        with postponed(enabled=bool(checkpoints)):
            if checkpoints and members.solved:
                checkpoints.save_arrays(_STAGE, members.to_arrays())
            family = judged(stop)
            if checkpoints and members.solved:
                checkpoints.save_result(family)
        return family

    stopped = [Finding(Cause.INTERRUPTED)]
    with space.scheme.context():
        if checkpoints and (arrays := checkpoints.restore_arrays(_STAGE)):
            members.restore(arrays)
        try:
            for _ in growth.run():
                now = time.monotonic()
                steps.append((growth.error, len(members.solved), len(space), now - began))
                if progress and now > printed + SECONDS_BETWEEN_LINES:
                    line = f"{now - began:.0f} s: {len(members.solved)} members, error {growth.error:.1e}"
                    print(line, file=sys.stderr)
                    printed = now
                if checkpoints and now > next_save:
                    saved(stopped)
                    next_save = now + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - now) / _SHARE_FOR_SAVES)
        except NotConverged as stop:
            return saved(stop.findings)
        except MemoryError:
            return saved(budget.out_of_memory().findings)
        except (KeyboardInterrupt, SystemExit):
            if checkpoints:
                saved(stopped)
            raise
        return saved([])


def _judged(
    growth: Growth | FrequencySweep, stop: Sequence[Finding], tolerance: float, began: float
) -> tuple[Interpolant, Report]:
    members, subranges, fields = growth.members, growth.subranges, growth.members.problem.fields
    interpolant = assemble(growth) if subranges[0].nodes else _first_attempt(members)
    checked = errors_of(interpolant, growth) if subranges[0].nodes else {}
    # Where a member fails or the solution jumps, a few checks elsewhere say nothing.
    is_known = checked and not (stop and stop[0].cause in (Cause.MEMBER_FAILED, Cause.BRANCH_JUMP))
    errors = np.max(list(checked.values()), axis=0) if is_known else np.full(len(fields), np.inf)
    worst = max(checked, key=lambda place: checked[place].max(), default=(0.0,) * len(growth.ranges))
    problem, values = members.problem_at(worst), members.values(worst)
    residuals = relative_residuals(Survey(problem), interpolant.member(values), Parameters.first(problem))
    if not (stop or errors.max() <= tolerance):
        stop = members.shortfall or [
            Finding.of(Cause.ABOVE_TOLERANCE, error=errors.max(), tolerance=tolerance)
        ]
    findings = (*_checked(growth, errors.max(), tolerance, values), *stop)
    error, seconds = dict(zip(fields, errors.tolist(), strict=True)), time.monotonic() - began
    return interpolant, Report(
        not stop, reason(findings), residuals, members.steps, seconds, interpolant.method, error, findings
    )


def _checked(
    growth: Growth | FrequencySweep, error: float, tolerance: float, where: dict[str, float]
) -> Iterator[Finding]:
    if error < np.inf:
        fitted = len({place for subrange in growth.subranges for place in subrange.nodes.values()})
        counts = {"fitted": fitted, "checks": sum(len(subrange.checks) for subrange in growth.subranges)}
        yield Finding.of(Cause.FAMILY_CHECKED, None, where, error=error, tolerance=tolerance, **counts)
        fields, solved = growth.members.problem.fields, growth.members.solved.values()
        for name in compress(fields, np.any([each.unbounded for each in solved], axis=0)):
            yield Finding(Cause.UNBOUNDED, name)
        yield from growth.remarks()


def _first_attempt(members: Members) -> Interpolant:
    """Whatever came of the middle member, for all values."""
    problem, count, space = members.problem, len(members.problem.ranges), members.space
    member = members.failed or members.scheme_for(problem).blank(Parameters.first(problem))
    ends, series = np.ones((1, count)), np.ones((1, 1, len(problem.fields), 1))
    blend = Blend(-ends, ends, np.zeros((1, count), int), series)
    return Interpolant(
        space.scheme.name, space.reduced_basis([[member]] * len(problem.fields)), blend, problem.ranges
    )
