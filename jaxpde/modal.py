"""`jp.modes`: the door to a problem's eigenvalues and their shapes."""

import math
import numbers
import time
from dataclasses import replace

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import History
from jaxpde.drivers.modes.solving import find_modes
from jaxpde.drivers.modes.spectrum import ModeSearch
from jaxpde.drivers.modes.statement import Eigenproblem
from jaxpde.elements.modes import ElementModes, as_second_order, why_no_modes, without_curvatures
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.problem import Problem, formulation_of
from jaxpde.physics.scales.survey import survey_of
from jaxpde.sensitivity import with_adjoint
from jaxpde.solution import Solution
from jaxpde.solving import check_tolerance, default_tolerance
from jaxpde.training.machine import within_memory
from jaxpde.validation import check_count, check_positive

_MOST_MODES = 500
# The share of the time that is kept for the modes' reports.
_TO_REPORT = 0.1


def modes(
    problem: Problem,
    count: int = 6,
    *,
    near: float | None = None,
    tolerance: float | None = None,
    max_seconds: float | None = None,
    progress: bool = True,
) -> list[Solution]:
    """The modes of a problem whose one `Unknown` is an eigenvalue, lowest first, with none skipped.

    The unknown may enter linearly or squared, in the equation or in a condition, and its guess does not
    matter. Each mode has its value in `coefficients`, and that value's relative error in `report.error`.
    A mode's largest value is one, unless an `Integral` or a condition at a point sets its size.

    Args:
        count: How many modes, up to 500. A repeated eigenvalue counts once for each of its shapes.
        near: A value of the unknown. The modes are then the nearest to it, and not the lowest.
        tolerance: The relative error wanted in each value of the unknown. By default it is 1e-6 in up to two
            coordinates, and 1e-3 in three.
        max_seconds: Time for the whole call, after which it returns the best modes so far.

    >>> import jaxpde as jp
    >>> string = jp.Problem(
    ...     jp.Box(x=(0, 0.65)),
    ...     fields="w",
    ...     coefficients={"pitch": jp.Unknown(100.0), "speed": 143.0},
    ...     residual=lambda at, c: c["speed"] ** 2 * at.w_xx + (6.2831853 * c["pitch"]) ** 2 * at.w,
    ...     conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.w)},
    ... )
    >>> [round(mode.coefficients["pitch"], 3) for mode in jp.modes(string, count=3)]
    [110.0, 220.0, 330.0]
    """
    began, stated = time.monotonic(), formulation_of(problem)
    check_count("count", count)
    if count > _MOST_MODES:
        raise ValueError(
            f"count is at most {_MOST_MODES}, not {count}. Find more in several calls, by near=."
        )
    if near is not None and (
        isinstance(near, bool) or not isinstance(near, numbers.Real) or not math.isfinite(near)
    ):
        raise ValueError(f"near must be one finite value of the Unknown, not {near!r}.")
    if max_seconds is not None:
        check_positive("max_seconds", max_seconds)
    check_tolerance(tolerance := default_tolerance(stated) if tolerance is None else tolerance)
    statement = Eigenproblem.of(as_second_order(stated))
    if near is not None and near < 0 and (statement.power == 2 or statement.is_positive):
        raise ValueError(f"The values of {statement.name!r} are zero or more, so near cannot be {near!r}.")
    if why_not := why_no_modes(at_rest := statement.guessing(0.0)):
        raise ValueError(f"Modes are found by elements. {why_not}")
    budget = Budget(began + (1 - _TO_REPORT) * (max_seconds or math.inf))
    with within_memory(), ElementModes.context():
        scheme = ElementModes(survey_of(at_rest, 0), budget, History(ElementModes.name, progress, began))
        found = find_modes(scheme, ModeSearch(statement, int(count), near, float(tolerance), budget))
    return [with_adjoint(_as_stated(mode, stated, time.monotonic() - began)) for mode in found]


def _as_stated(mode: Solution, problem: Formulation, seconds: float) -> Solution:
    errors = {name: mode.report.error[name] for name in (*problem.unknowns, *problem.fields)}
    report = replace(mode.report, error=errors, seconds=seconds)
    return Solution.of(problem, without_curvatures(mode.ansatz, problem.names), report, history=mode.history)
