"""From a problem with ranges to a network whose error has been checked on members."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import share_points
from jaxpde.pinn.deepening import WIDTHS, Deepening
from jaxpde.pinn.fitting import FitOptions
from jaxpde.pinn.network.initial import check_fit, fresh_model
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.rounds import scored
from jaxpde.pinn.ranges.ansatz import NetworkFamily
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.verdict.judging import Judgement
from jaxpde.solution.examination import Examination
from jaxpde.solution.findings import Cause, Finding
from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report, with_findings
from jaxpde.training.checkpoints import fingerprint
from jaxpde.training.interruptions import resumable

# Members are screened by their residuals. The worst are solved as checks, and so are two others.
_SCREENED, _POINTS_TO_SCREEN, _WORST = 32, 1024, 4
_DEFAULT_STAGES = 3


def fit_family(problem: Formulation, init: Any, seed: int, options: FitOptions) -> Solution:
    start, middle = _start(problem, init), problem.middle_member
    if total := next((term for term in problem.terms if term.is_global), None):
        raise ValueError(
            f"A network cannot take a family with the integral {total.name!r}. Leave the method out."
        )
    given = fingerprint(start and start.whole)
    recipe = Recipe(tolerance=options.wanted_error)
    run = options.begin(middle, recipe, seed, init=given, ranges=str(problem.ranges))

    reports: list[Report] = []

    def examine(whole: NetworkAnsatz) -> Examination:
        return _screened(problem, NetworkFamily(whole, problem.ranges), run, _WORST)[0][-1]

    def judged(whole: NetworkAnsatz, ending: Finding) -> Report:
        return _judged(problem, NetworkFamily(whole, problem.ranges), run, ending, options)

    def accepts(whole: NetworkAnsatz) -> bool:
        reports.append(judged(whole, Finding.of(Cause.UNFINISHED)))
        return reports[-1].converged

    def with_report(whole: NetworkAnsatz, run: Run, report: Report) -> Solution:
        family = NetworkFamily(whole, problem.ranges)
        report = replace(report, steps=run.steps, seconds=time.monotonic() - options.began)
        return Solution.of(problem, family, report, {}, run.history())  # type: ignore[arg-type]

    def unfinished(models: Sequence[NetworkAnsatz], run: Run) -> Solution:
        report = with_findings(Report(False, "", {}, 0, 0), Finding.of(Cause.UNFINISHED))
        return with_report(models[-1], run, report)

    with resumable(options.checkpoint_dir), jax.enable_x64():
        if start is None:
            first = fresh_model(middle, replace(run, recipe=Recipe(hidden=WIDTHS)))
            start = NetworkFamily.around(first, problem.ranges, run.rng("ranges"))
        deepening = Deepening(problem, replace(run, unfinished=unfinished))
        fits, ending = deepening.descend(start.whole, examine, _DEFAULT_STAGES, accepts)
        whole = fits[-1].model if fits else start.whole
        report = reports[-1] if reports and reports[-1].converged else judged(whole, ending)
        return run.trainer.delivered(with_report(whole, run, report))


def _start(problem: Formulation, init: Any) -> NetworkFamily | None:
    if init is None:
        return None
    start = getattr(init, "ansatz", None)
    if not (isinstance(start, NetworkFamily) and list(start.ranges.items()) == list(problem.ranges.items())):
        raise ValueError("A network for a family starts only from one with the same ranges. Leave init out.")
    check_fit(start.member({name: float(problem.known[name]) for name in problem.ranges}), problem)
    return start


def _judged(
    problem: Formulation, family: NetworkFamily, run: Run, ending: Finding, options: FitOptions
) -> Report:
    """The verdict on the worst of the checked members, with each field's worst error."""
    reports: list[tuple[Report, dict[str, float]]] = []
    screened = _screened(problem, family, run, _SCREENED)
    for values, member, model, _ in screened[:_WORST] + screened[_WORST:][:: -_SCREENED // 2]:
        found = model.examine(member, run.rng("verdict"))
        solution = Solution.of(member, model, Report(False, "", found.residuals, run.steps, 0))
        report = Judgement(member, model, found, {}, run).report(
            solution, ending, options.check, options.deadline
        )
        if not report.error:
            if len(reports) >= _WORST and time.monotonic() > options.deadline:
                break
            return with_findings(report, Finding.of(Cause.MEMBER_FELL_SHORT, None, values), *report.findings)
        reports.append((report, values))
    worst, place = max(reports, key=lambda own: (not own[0].converged, max(own[0].error.values())))
    errors = {name: max(own.error[name] for own, _ in reports) for name in worst.error}
    figures = {"checks": len(reports), "error": max(errors.values()), "tolerance": run.wanted_error}
    checked = Finding.of(Cause.NETWORK_FAMILY_CHECKED, None, place, **figures)
    return with_findings(worst, checked, *[ending] * (not worst.converged), error=errors)


def _screened(
    problem: Formulation, family: NetworkFamily, run: Run, count: int
) -> list[tuple[dict[str, float], Formulation, NetworkAnsatz, Examination]]:
    """Members, the one with the largest residual first. Half of them are corners of the ranges."""
    units = run.rng("checks").uniform(-1, 1, (count, len(problem.ranges)))
    units[::2] = np.sign(units[::2])
    members = []
    for unit in np.unique(units, axis=0):
        values = {
            name: float(own.from_unit(u)) for (name, own), u in zip(problem.ranges.items(), unit, strict=True)
        }
        member, model = problem.member(values), family.member(values)
        counts = share_points(
            member, model.terms_to_fit(member), _POINTS_TO_SCREEN, _POINTS_TO_SCREEN // 2, 0
        )
        members.append((values, member, model, model.examine(member, run.rng("screen"), counts)))
    return sorted(members, key=lambda own: scored(own[-1]), reverse=True)
