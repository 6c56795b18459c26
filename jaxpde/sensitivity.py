"""`solution.sensitivity`: checks the call, and hands a solution to the adjoint of its own method."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from jaxpde.classical import CLASSICAL, ELEMENTS, PATCHES, SPECTRAL, gap_between, preferred
from jaxpde.elements import has_too_many_numbers
from jaxpde.physics.coefficients import ByRegion, Table
from jaxpde.physics.conditions import Residual
from jaxpde.solution import Solution
from jaxpde.solution.sites import On, edges_named, sections, sites

# For a solution that a classical method must first solve again.
_TOLERANCE = 1e-6


def with_adjoint(solution: Solution) -> Solution:
    """Every door passes its solutions through this."""
    return replace(solution, adjoint=sensitivity)


def sensitivity(
    solution: Solution, function: Residual, on: On, fixed: Mapping[str, ArrayLike], is_solved: bool
) -> dict[str, Any]:
    """Unless it `is_solved`, the solution is only a start."""
    problem = solution.formulation
    assert problem
    if problem.unknowns:
        raise ValueError(
            f"A sensitivity needs all coefficients, and {next(iter(problem.unknowns))!r} is an Unknown. "
            "Put in the values that were found, by with_coefficients, and solve with init=solution."
        )
    own_method = solution.ansatz.kind.removesuffix(".solution")
    names = [own_method] if own_method in CLASSICAL else preferred([problem])
    if is_dear := names[0] == ELEMENTS and has_too_many_numbers(problem):
        names = [PATCHES]
    if not (
        method := next((CLASSICAL[name] for name in names if not CLASSICAL[name].why_not(problem)), None)
    ):
        raise ValueError(
            f"A sensitivity is found by {' or '.join(CLASSICAL)}. {CLASSICAL[names[0]].why_not(problem)}"
        )
    problem, quantity = (
        problem.with_observations(None),
        solution.approximation.quantity(function, edges_named(solution.approximation, on)),
    )
    if quantity.formula.size != 1:
        raise ValueError(
            f"A sensitivity is of one number, and the quantity gives {quantity.formula.size}. Pick one."
        )
    shape, (place, *_) = sections(solution.domain, fixed)
    if shape:
        raise ValueError(f"A sensitivity is of one number. Give one value for each of {', '.join(fixed)}.")

    if is_dear or not (is_solved and own_method in CLASSICAL):
        known = max(solution.report.error.values()) if own_method in CLASSICAL else math.inf
        tolerance = max(known, 1e-12) if known < 1e-2 else _TOLERANCE
        if own_method == SPECTRAL:  # whose error is often far below what was asked
            tolerance = solution.report.findings[0].figures.get("tolerance", tolerance)
        given = solution
        (solution,), _ = method.solve([problem], [given], tolerance, math.inf, flaws=[method.flaw(problem)])
        if is_dear and is_solved and (gap := gap_between(problem, given, solution, tolerance)):
            raise ValueError(
                f"In time, only patches find a sensitivity to tables this large, and they miss the solution "
                f"by {gap:.0e}. Give the tables fewer entries, or look them up within the residual."
            )
        quantity = solution.approximation.quantity(function, edges_named(solution.approximation, on))
    if not max(solution.report.error.values()) < 1:
        raise ValueError(f"There is no solution to differentiate. {solution.report.reason}")
    if not solution.report.converged:
        warnings.warn(
            f"The sensitivity is of a solution that did not converge. {solution.report.reason}", stacklevel=4
        )

    leaves = method.sensitivities(
        problem, solution, quantity, partial(sites, on=on, fixed=place, of=quantity)
    )
    found = problem.scope.by_coefficient(
        {name: own if own.ndim else float(own) for name, own in leaves.items()}
    )
    return {name: _as_given(problem.coefficients[name], own) for name, own in found.items()}


def _as_given(coefficient: Any, found: Any) -> Any:
    if isinstance(coefficient, ByRegion):
        return {region: _as_given(coefficient[region], own) for region, own in found.items()}
    return coefficient.as_given(found) if isinstance(coefficient, Table) else found
