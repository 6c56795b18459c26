"""An outcome as a `Solution`, with the report that says whether to trust it."""

from collections.abc import Iterator

import numpy as np

from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds.audit import relative_residuals
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.strategies.outcome import Outcome
from jaxpde.patches.strategies.readings import Sensors
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.solution import Report, Solution

METHOD = "patches"
# Readings may be noisy, so only a fit that explains little of them fails.
_ACCEPTED_MISFIT = 0.5
# With these, the fields are near no one solution, so their error has no meaning.
_NO_ERROR = (
    Cause.NO_SOLUTION,
    Cause.MANY_SOLUTIONS,
    Cause.SHOCK,
    Cause.DIVERGED,
    Cause.NOT_FINITE,
    Cause.MISSTATED,
)


def solution_of(
    survey: Survey,
    outcome: Outcome,
    ending: Ending | None,
    tolerance: float,
    history: dict[str, np.ndarray],
    seconds: float,
) -> Solution:
    plan, member, mosaic = survey.plan, outcome.member, outcome.mosaic
    residuals = dict(relative_residuals(survey, mosaic, member))
    if sensors := Sensors.of(plan):
        residuals[OBSERVATIONS] = sensors.relative_misfit(mosaic, member)
        if not ending and residuals[OBSERVATIONS] > _ACCEPTED_MISFIT and sensors.counts.max() > 1:
            text = (
                "The equation holds but does not explain the observations. Check their units, the "
                "conditions and the guesses."
            )
            ending = Ending(Cause.UNEXPLAINED, text)
    errors = np.where(
        np.isnan(outcome.errors) | bool(ending and ending.cause in _NO_ERROR), np.inf, outcome.errors
    )
    reason = " ".join(
        [*_verdict(outcome, errors, ending, tolerance), *outcome.remarks, *_mentions(survey, outcome, ending)]
    )
    error = dict(zip(plan.names.fields, errors.tolist(), strict=True))
    report = Report(ending is None, reason, residuals, int(history["steps"].sum()), seconds, METHOD, error)
    ansatz = Patchwork(
        plan.names, mosaic, member.unknowns, member.vector, plan.problem.periodic, dict(plan.regions)
    )
    return Solution.of(plan.problem, ansatz, report, outcome.standard_errors, history)


def _verdict(outcome: Outcome, errors: np.ndarray, ending: Ending | None, tolerance: float) -> Iterator[str]:
    plan, mosaic = outcome.member.plan, outcome.mosaic
    if ending is None:
        yield (
            f"The estimated error is {errors.max():.1e}, within the tolerance of {tolerance:.1e}, "
            f"on {len(mosaic.low):,} patches of degree {mosaic.degree}."
        )
        return
    if tolerance < errors.max() < np.inf:
        yield f"The estimated error is {errors.max():.1e}, above the tolerance of {tolerance:.1e}."
    yield ending.text
    if (blank := np.isnan(mosaic.coefficients[:, 0, 0])).any():
        yield "The fields are NaN" + (
            f" from {plan.time} = {mosaic.low[blank, -1].min():.6g} on." if not blank.all() else "."
        )


def _mentions(survey: Survey, outcome: Outcome, ending: Ending | None) -> Iterator[str]:
    plan = survey.plan
    if ending is None and not outcome.mosaic.coefficients.any():
        yield "Nothing drives the problem, so zero solves it."
    for field in survey.free_levels if ending is None else ():
        place = plan.place(survey.anchor.points[0, : plan.space_dimension])
        yield f"Nothing fixes the level of {plan.names.fields[field]!r}, so it is taken as zero at {place}."
