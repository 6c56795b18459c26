"""Whether a fit can be trusted, judged on points that training never saw."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import ZERO_SOLVES, hidden_jump, missing_information, zero_solves
from jaxpde.physics.scales.linearised import Linearised, lacks_slope, linearise
from jaxpde.solution.examination import Examination
from jaxpde.solution.findings import Finding

ACCEPTED_RESIDUAL = 0.02
# Readings may be noisy, so only a fit that explains little of them fails.
_ACCEPTED_MISFIT = 0.5


@dataclass(frozen=True)
class Report:
    """The verdict on a fit.

    `residuals` has each term's mean absolute residual on fresh points, relative to the size of the
    parts that should cancel in it, so it has no units. For observations it is the relative misfit.
    `error` has the estimated relative L2 error of each field, where there is an estimate.
    `findings` has the facts of `reason`, each with a `cause`, a `field`, a `place` and `figures`.
    """

    converged: bool
    reason: str
    residuals: dict[str, float]
    steps: int
    seconds: float
    method: str = "network"
    error: dict[str, float] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def __str__(self) -> str:
        verdict = "Converged" if self.converged else "NOT converged"
        lines = [f"{verdict} after {self.steps} steps in {self.seconds:.0f} s. {self.reason}"]
        figures = {f"error of {name}": value for name, value in self.error.items()} | self.residuals
        return "\n".join(lines + [f"  {name}: {value:.1e}" for name, value in figures.items()])


def judge(
    problem: Formulation, found: Examination, ending: str, standard_errors: Mapping[str, float]
) -> tuple[bool, str]:
    """Whether the fit converged, and why. `ending` says why training stopped, and what to do about it."""
    name, worst = found.worst
    if not np.isfinite(worst) and not all(np.isfinite(part.residuals).all() for part in found.parts):
        return False, f"The term {name!r} is not finite at some points. Look for a singularity in it."
    if gap := hidden_jump(problem) or missing_information(problem):
        return False, gap
    if zero_solves(problem) and all(_holds_when_halved(part, found) for part in found.parts):
        return False, ZERO_SOLVES
    if not worst <= ACCEPTED_RESIDUAL:
        return False, f"{_symptom(problem, found)} {_missing_slope(problem, found) or ending}"
    if found.misfit > _ACCEPTED_MISFIT:
        return False, (
            "The equation holds but does not explain the observations. "
            "Check their units, the conditions and the guesses."
        )
    if free := [name for name, error in standard_errors.items() if np.isinf(error)]:
        return False, (
            f"The data do not determine {' and '.join(map(repr, free))}: other values fit as well. "
            "Add readings or a condition that depend on it, or fix one of the unknowns."
        )
    return True, f"The largest relative residual on fresh points is {worst:.1e}, in {name!r}."


def _holds_when_halved(part: Linearised, found: Examination) -> bool:
    """If so, the fit is zero or of an arbitrary size. A nonlinear problem may have other solutions too."""
    halved = linearise(part.term, part.values / 2, part.rows, found.constants).residuals
    return np.abs(halved).sum() <= np.abs(part.residuals).sum()


def _missing_slope(problem: Formulation, found: Examination) -> str | None:
    for part in found.parts:
        if (bad := lacks_slope(part, found.constants, problem.scope.sought)).any():
            place = problem.names.place(part.rows["point"][bad][0], 3)
            return (
                f"The term {part.term.name!r} has no finite slope near {place}, "
                "so no step could be taken. A root or a norm has none at zero, even inside jnp.where: "
                "write jnp.sqrt(v + 1e-12), and start an Unknown away from zero."
            )
    return None


def _symptom(problem: Formulation, found: Examination) -> str:
    name, worst = found.worst
    part = next(part for part in found.parts if part.term.name == name)
    peak = part.rows["point"][np.abs(part.residuals).max(axis=1).argmax()]
    place = problem.names.place(peak, 3)
    subject = "equation" if part is found.parts[0] else f"condition {name!r}"
    symptom = f"The {subject} is off by {worst:.1e} of its size on fresh points, most near {place}."
    if _has_collapsed(problem, found):
        return f"{symptom} The solution seems to have collapsed to a nearly constant field."
    return symptom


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
