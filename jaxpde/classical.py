"""The classical methods, as the doors know them: which one takes a problem, and their check of a network."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxpde.drivers.solving import solve
from jaxpde.elements import ElementScheme, why_not_elements
from jaxpde.family.space import MemberSpace
from jaxpde.patches import PatchMembers, solve_by_patches, why_not_patches
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution import Solution
from jaxpde.solution.completeness import missing_information
from jaxpde.solution.examination import relative_errors
from jaxpde.solution.findings import MANY_SOLUTIONS, NO_SOLUTION, Cause, NotConverged


class ClassicalMethod(NamedTuple):
    """`why_not` gives the reason that it cannot take a problem, or None if it can."""

    why_not: Callable[[Formulation], str | None]
    solve: Callable[..., tuple[list[Solution], Cause | None]]
    members: Callable[[Survey], MemberSpace]


# In the order in which method="auto" prefers them.
CLASSICAL = {
    "patches": ClassicalMethod(why_not_patches, solve_by_patches, PatchMembers),
    "elements": ClassicalMethod(why_not_elements, partial(solve, ElementScheme), PatchMembers),
}

_FIRST_TOLERANCE, _TIGHTEST = 1e-3, 1e-11
# A reference tells a fit's error once it is this much closer to the solution than the fit is.
_MARGIN = 5.0
_LEAST_SECONDS, _SHARE_OF_FIT = 30.0, 0.3


def obstacle(method: str, problems: Sequence[Formulation]) -> str | None:
    """Why a classical method cannot take these problems, if it cannot."""
    if any(problem.observations is not None and missing_information(problem) for problem in problems):
        return f"The readings stand in for conditions that are missing, and {method} need all the conditions."
    return next(filter(None, map(CLASSICAL[method].why_not, problems)), None)


def check_classically(
    problem: Formulation, solution: Solution, floors: Mapping[str, float], deadline: float
) -> dict[str, float] | None:
    """Each field's error, from solving again with the solution as a start, or None if that tells nothing.

    A field that varies by less than its floor is measured against that.
    """
    method = next((own for name, own in CLASSICAL.items() if not obstacle(name, [problem])), None)
    deadline = min(deadline, time.monotonic() + max(_LEAST_SECONDS, _SHARE_OF_FIT * solution.report.seconds))
    reference, tolerance, errors = solution, _FIRST_TOLERANCE, None
    reads = [(name, ()) for name in problem.fields]

    def correction(points: np.ndarray) -> np.ndarray:
        return reference.ansatz.values(reads, points) - solution.ansatz.values(reads, points)

    while method and time.monotonic() < deadline:
        (reference,), cause = method.solve([problem], [reference], tolerance, deadline)
        if cause in NO_SOLUTION | MANY_SOLUTIONS and problem.observations is None:
            raise NotConverged(*reference.report.findings)
        own = reference.report.error
        if not max(own.values()) < np.inf:
            break
        differences = relative_errors(problem, solution.ansatz, correction, floors)
        is_resolved = max(differences.values()) > _MARGIN * max(own.values())
        if is_resolved or cause is None:
            errors = {name: float(np.hypot(differences[name], own[name])) for name in differences}
        if is_resolved or cause or tolerance <= _TIGHTEST:
            break
        tolerance = max(min(max(differences.values()), tolerance) / (4 * _MARGIN), _TIGHTEST)
    return errors
