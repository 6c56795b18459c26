"""The classical methods, as the doors know them: which one takes a problem, and their check of a network."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxpde import elements, patches
from jaxpde.drivers.adjoint import Leaves
from jaxpde.drivers.scheme import Scheme
from jaxpde.drivers.solving import solve
from jaxpde.family.space import MemberSpace
from jaxpde.geometry.domain import is_box
from jaxpde.geometry.meshing.csg import meshes_in
from jaxpde.geometry.pointset import TIME
from jaxpde.geometry.quadrature.tracing import plain_shapes
from jaxpde.geometry.shapes import Box, Disk
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.fields import whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import hidden_jump, is_linear, is_smooth, moving_ranges, starts_abruptly
from jaxpde.physics.scales.survey import Survey, survey_of
from jaxpde.solution import Solution
from jaxpde.solution.completeness import missing_information, misstatement
from jaxpde.solution.examination import relative_errors
from jaxpde.solution.findings import MANY_SOLUTIONS, NO_SOLUTION, Cause, Finding, NotConverged
from jaxpde.spectral.scheme import solve_by_modes, why_not_spectral


class ClassicalMethod(NamedTuple):
    """`why_not` gives the reason that it cannot take a problem, and `hidden_jump` a jump that it misses."""

    why_not: Callable[[Formulation], str | None]
    hidden_jump: Callable[[Formulation], str | None]
    solve: Callable[..., tuple[list[Solution], Cause | None]]
    members: Callable[[Survey], MemberSpace]
    sensitivities: Callable[..., Leaves]

    def flaw(self, problem: Formulation) -> Finding | None:
        return misstatement(problem, self.hidden_jump(problem))


class SpecialMethod(NamedTuple):
    """One that solves a kind of problem, and leaves its families and sensitivities to the others."""

    why_not: Callable[[Formulation], str | None]
    solve: Callable[..., tuple[list[Solution], Cause | None]]

    def flaw(self, problem: Formulation) -> None:
        """It has checked the whole statement before it takes a problem."""


PATCHES, ELEMENTS, SPECTRAL = "patches", "elements", "spectral"
CLASSICAL = {
    PATCHES: ClassicalMethod(
        patches.why_not_patches,
        hidden_jump,
        patches.solve_by_patches,
        patches.PatchMembers,
        patches.sensitivities,
    ),
    ELEMENTS: ClassicalMethod(
        elements.why_not_elements,
        elements.jump_outside_fluxes,
        partial(solve, elements.SteppingScheme),
        elements.members_of,
        elements.sensitivities,
    ),
}
SOLVERS: Mapping[str, ClassicalMethod | SpecialMethod] = ChainMap(
    {SPECTRAL: SpecialMethod(why_not_spectral, solve_by_modes)},  # type: ignore[dict-item]
    CLASSICAL,  # type: ignore[arg-type]
)

_FIRST_TOLERANCE, _TIGHTEST = 1e-3, 1e-11
# A reference tells a fit's error once it is this much closer to the solution than the fit is.
_MARGIN = 5.0
# A method is wrong if it is off by this many times the errors that were estimated.
_MISLED = 10.0
_LEAST_SECONDS, _SHARE_OF_FIT = 30.0, 0.3
# The ratio of the rates of diffusion across a domain's two axes, beyond which it is layered.
_LAYERED = 1e5


def preferred(problems: Sequence[Formulation]) -> list[str]:
    """The methods in the order in which "auto" asks them. Patches are the quicker wherever they suit.

    A ramp that moves from member to member would give each a first mesh of elements of its own.
    """
    if any(TIME in problem.domain.bounds for problem in problems):
        return [PATCHES, ELEMENTS] if all(map(_suits_patches, problems)) else [ELEMENTS, PATCHES]
    suit = all(_suits_patches(own) or (_is_drawn(own) and moving_ranges(own, "ramps")) for own in problems)
    suit = suit and all(own.ranges or not _may_be_singular(own) for own in problems)
    return [PATCHES, ELEMENTS] if suit else [ELEMENTS, PATCHES]


def can_take_over(method: str, problems: Sequence[Formulation], is_near: bool) -> bool:
    """Whether it is to be trusted where the other has stopped, with fields that are `is_near` or of no use.

    Patches end on whichever branch is nearest their start.
    """
    is_right = method == ELEMENTS or all(map(_is_plain if is_near else _suits_patches, problems))
    return is_right and not obstacle(method, problems)


def refusal(problems: Sequence[Formulation]) -> str | None:
    """Why elements refuse a problem that no other method takes, or a solid on which they take minutes."""
    for problem in (own for own in problems if not _needs_readings(own)):
        solids = [own for own in meshes_in(problem.domain) if own.mesh.dimension == 3]
        is_for_elements = any(own.cad or TIME not in problem.domain.bounds for own in solids)
        if (is_for_elements or problem.lumped) and (why_not := elements.why_not_elements(problem)):
            others = (
                problem.only_for_elements
                or "Another method must be asked for by name, and is slow on a solid."
            )
            return f"{missing_information(problem) or why_not} {others}"
    return None


def patches_misled(family: Formulation, tolerance: float, deadline: float) -> str | None:
    """Why patches cannot be trusted with a family, if elements take its middle member and show that."""
    member = family.middle_member
    if _suits_patches(member) or obstacle(ELEMENTS, [member]):
        return None
    if hidden_jump(member):
        return "Patches do not keep the flux continuous across a jump."
    (own,), (right,) = (way.solve([member], [None], tolerance, deadline)[0] for way in CLASSICAL.values())
    gap = gap_between(member, right, own, tolerance)
    return f"Patches miss its middle member by {gap:.0e}, as they may if a load is small." if gap else None


def gap_between(problem: Formulation, right: Solution, other: Solution, tolerance: float) -> float:
    """Zero, unless it is far more than their errors explain."""
    gap = max(_differences(problem, right, other, dict.fromkeys(problem.fields, 0.0)).values())
    explained = _MISLED * max(tolerance, *other.report.error.values(), *right.report.error.values())
    return gap if gap > explained else 0.0


def obstacle(method: str, problems: Sequence[Formulation]) -> str | None:
    """Why a classical method cannot take these problems, if it cannot."""
    if any(map(_needs_readings, problems)):
        return f"The readings stand in for conditions that are missing, and {method} need all the conditions."
    return next(filter(None, map(SOLVERS[method].why_not, problems)), None)


def check_classically(
    problem: Formulation, solution: Solution, floors: Mapping[str, float], deadline: float
) -> dict[str, float] | None:
    """Each field's error, from solving again with the solution as a start, or None if that tells nothing.

    A field that varies by less than its floor is measured against that.
    """
    method = next((CLASSICAL[name] for name in preferred([problem]) if not obstacle(name, [problem])), None)
    deadline = min(deadline, time.monotonic() + max(_LEAST_SECONDS, _SHARE_OF_FIT * solution.report.seconds))
    reference, tolerance, errors = solution, _FIRST_TOLERANCE, None
    while method and time.monotonic() < deadline:
        try:
            (reference,), cause = method.solve([problem], [reference], tolerance, deadline)
        except ValueError:  # a refusal, for want of a mesh or of memory, must not cost the user their fit
            break
        if cause in NO_SOLUTION | MANY_SOLUTIONS and problem.observations is None:
            raise NotConverged(*reference.report.findings)
        own = reference.report.error
        if not max(own.values()) < np.inf:
            break
        differences = _differences(problem, solution, reference, floors)
        is_resolved = max(differences.values()) > _MARGIN * max(own.values())
        if is_resolved or cause is None:
            errors = {name: float(np.hypot(differences[name], own[whole(name)])) for name in differences}
        if is_resolved or cause or tolerance <= _TIGHTEST:
            break
        tolerance = max(min(max(differences.values()), tolerance) / (4 * _MARGIN), _TIGHTEST)
    return errors


def _differences(
    problem: Formulation, solution: Solution, reference: Solution, floors: Mapping[str, float]
) -> dict[str, float]:
    reads = [(name, ()) for name in problem.fields]

    def correction(points: np.ndarray) -> np.ndarray:
        return reference.ansatz.values(reads, points) - solution.ansatz.values(reads, points)

    return relative_errors(problem, solution.ansatz, correction, floors)


def _needs_readings(problem: Formulation) -> bool:
    return problem.observations is not None and bool(missing_information(problem))


def _is_drawn(problem: Formulation) -> bool:
    """On shapes in at most two coordinates. In more, the patches' cut cells are dear."""
    return len(problem.domain.coordinates) < 3 and not meshes_in(problem.domain)


def _is_plain(problem: Formulation) -> bool:
    """Patches sample the loads and differentiate the fluxes, so those must be smooth."""
    return _is_drawn(problem) and is_smooth(problem)


def _is_layered(problem: Formulation) -> bool:
    """A smooth problem in a rectangle and time, which diffuses far less along one axis.

    Patches are cut along that axis alone, where triangles shrink along both.
    """
    if (
        len(problem.names.space) != 2
        or not is_box(problem.domain)
        or problem.regions
        or not is_smooth(problem)
    ):
        return False
    with Scheme.context():
        survey = survey_of(problem, 0)
        rates, is_space = np.zeros(3), np.not_equal(problem.domain.coordinates, TIME)
        for (_, orders), slopes in survey.slopes.items():
            rates += np.equal(orders, 2) * np.abs(slopes).mean() / (survey.high - survey.low) ** 2
    return bool(0 < _LAYERED * rates[is_space].min() < rates[is_space].max()) and is_linear(problem)


def _may_be_singular(problem: Formulation) -> bool:
    """Where materials or straight edges meet, the patches' estimate can be ten times too low."""
    cornered = [shape for shape, _ in plain_shapes(problem.domain) if not isinstance(shape, Disk)]
    return bool(problem.regions) or len(cornered) > 1 or not all(isinstance(own, Box) for own in cornered)


def _suits_patches(problem: Formulation) -> bool:
    """One linear equation, a flow, which has a field that does not diffuse, or a smooth course in time.

    Elements are quicker for a linear system, and only they find the stable one among several solutions.
    """
    diffusing = {name for name, along in problem.equation.reads if along == LAPLACIAN or len(along) > 1}
    if TIME in problem.domain.bounds and (_is_plain(problem) or _is_layered(problem)):
        with Scheme.context():
            survey = survey_of(problem, 0)
            may_shock = not diffusing and survey.has_nonlinear_transport
            return not (problem.lumped or may_shock or starts_abruptly(survey))
    is_flow = len(diffusing) < len(problem.fields)
    return _is_plain(problem) and (is_flow or (len(problem.fields) == 1 and is_linear(problem)))
