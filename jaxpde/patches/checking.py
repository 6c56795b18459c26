"""The error of another method's solution, from solving the same problem by patches that start at it."""

import time
from dataclasses import replace

import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.patches.rounds.endings import Cause
from jaxpde.patches.solving import solve_by_patches
from jaxpde.physics.formulation import Formulation
from jaxpde.solution import Report, Solution

# A fit that is further than this from the solution is wrong, however small its residuals.
LARGEST_ERROR = 0.05
_FIRST_TOLERANCE, _TIGHTEST = 1e-3, 1e-11
_MARGIN = 5.0
_LEAST_SECONDS, _SHARE_OF_FIT = 30.0, 0.3
_POINTS = 8192
_DEFINITE = (Cause.NO_SOLUTION, Cause.MANY_SOLUTIONS)


def check_by_patches(problem: Formulation, solution: Solution, seconds: float) -> Report:
    """The solution's report with its error, or as it was if patches find no better solution in time."""
    report, reference, tolerance = solution.report, solution, _FIRST_TOLERANCE
    deadline = time.monotonic() + min(seconds, max(_LEAST_SECONDS, _SHARE_OF_FIT * report.seconds))
    errors: dict[str, float] = {}
    while time.monotonic() < deadline:
        (reference,), cause = solve_by_patches([problem], [reference], tolerance, deadline)
        if cause in _DEFINITE and problem.observations is None:
            return replace(
                report,
                converged=False,
                reason=f"The residuals are small, but that proves nothing. {reference.report.reason}",
            )
        own = reference.report.error
        if not max(own.values()) < np.inf:
            break
        differences = _differences(problem, solution, reference)
        if cause is None or max(differences.values()) > _MARGIN * max(own.values()):
            errors = {name: float(np.hypot(differences[name], own[name])) for name in own}
        if cause or tolerance <= _TIGHTEST or max(differences.values()) > _MARGIN * max(own.values()):
            break
        tolerance = max(min(max(differences.values()), tolerance) / (4 * _MARGIN), _TIGHTEST)
    if not errors:
        return report
    if (worst := max(errors.values())) > LARGEST_ERROR:
        reason = (
            f"The residuals are small, but the fit is {worst:.0%} off the solution that patches find from "
            "it. Use jp.solve."
        )
        return replace(report, converged=False, reason=reason, error=errors)
    return replace(report, error=errors)


def _differences(problem: Formulation, solution: Solution, reference: Solution) -> dict[str, float]:
    """In relative L2 norm.

    A field whose level is free is compared without it, and one that is zero is left out.
    """
    names = problem.domain.coordinates
    points = dict(zip(names, problem.domain.sample(_POINTS, method="uniform").T, strict=True))
    fitted, exact = solution(**points), reference(**points)
    differences = {}
    for name in problem.fields:
        gap, size = fitted[name] - exact[name], np.linalg.norm(exact[name])
        if all(
            set(derivative) - {TIME}
            for term in problem.terms
            for own, derivative in term.reads
            if own == name
        ):
            place = {c: column if c == TIME else column[0] for c, column in points.items()}
            gap -= solution(**place)[name] - reference(**place)[name]
            gap -= gap.mean()
        is_zero = size <= 1e-7 * np.linalg.norm(gap)
        differences[name] = 0.0 if is_zero else float(np.linalg.norm(gap) / size)
    return differences
