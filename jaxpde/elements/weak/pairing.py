"""Which problems have a weak form, and which of their equations goes with which field."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import Boundary, Pin, Term

# In the choice of a field's equation, a second derivative outweighs a rate, and that all else, in any units.
_FOR_DIFFUSION, _FOR_A_RATE = 1e5, 1e3


class Unsuited(Exception):
    """Why elements cannot take a problem."""


class Pairing(NamedTuple):
    """For each field: its equation, the sign that makes that equation's diffusion positive, and whether it
    has any. `orders` are those of the fields in time, and `inertias` the mean factor, with that sign, on the
    field's highest derivative in time in its own equation.
    """

    equations: tuple[int, ...]
    pressures: tuple[int, ...]
    signs: Float[np.ndarray, " m"]
    diffuses: Bool[np.ndarray, " m"]
    orders: Int[np.ndarray, " m"]
    inertias: Float[np.ndarray, " m"]


def pairing_of(survey: Survey) -> Pairing:
    from scipy.optimize import linear_sum_assignment

    problem, in_space = survey.problem, np.not_equal(survey.problem.domain.coordinates, TIME)
    count, lengths = len(problem.fields), (survey.high - survey.low)[in_space]
    curving = np.zeros((2, count, count, len(lengths)))
    reads, rates = np.zeros((3, count, count), bool), np.zeros((3, count, count))
    for (number, every), slopes in survey.slopes.items():
        if number < count:
            slopes, orders = np.nan_to_num(slopes, posinf=0, neginf=0), np.array(every)[in_space]
            reads[orders.sum(), :, number] |= slopes.any(axis=1)
            rates[sum(every) - orders.sum(), :, number] += slopes.mean(axis=1) * (not orders.any())
            if 2 in orders:
                curving[:, :, number, orders.argmax()] += [(s * slopes).max(axis=1).clip(0) for s in (1, -1)]
    strengths = np.sum(curving / lengths**2, axis=(0, 3))
    scores = np.where(rates[1:].any(axis=0), _FOR_A_RATE, 1.0 * reads[0])
    scores = np.where(strengths > 0, _FOR_DIFFUSION + np.log(strengths + 1e-300), scores)
    equations, fields = linear_sum_assignment(scores.T, maximize=True)[1], np.arange(count)
    owners = {
        name: term
        for term in problem.stated
        for name, own in problem.lumped.items()
        if own.condition == term.name
    }
    in_time = np.array([_order_in_time(owners.get(name, problem.equation), name) for name in problem.fields])
    own: Any = curving[:, equations, fields] > 0
    has_one_sign = ~own.any(axis=2).all(axis=0)
    is_elliptic = has_one_sign & own.any(axis=0).all(axis=1)
    is_pressure = ~reads[2].any(axis=0) & ~reads[1, equations, fields] & ~reads[2, equations].any(axis=1)
    is_pressure &= in_time == 0
    leads = is_elliptic | (has_one_sign & (in_time > 0))
    if not leads.any() or not (leads | is_pressure).all():
        name = problem.fields[np.argmin(leads | (is_pressure & leads.any()))]
        evolve = "to have a derivative in time, " * (TIME in problem.domain.bounds)
        raise Unsuited(f"Elements need {name!r} to diffuse along every axis, {evolve}or to be a pressure.")
    inertias, diffuses = rates[in_time, equations, fields] * (in_time > 0), own.any(axis=(0, 2))
    signs = np.where(np.where(diffuses, own[0].any(axis=1), inertias < 0), -1.0, 1.0)
    pressures = tuple(np.flatnonzero(is_pressure).tolist())
    return Pairing(tuple(equations.tolist()), pressures, signs, diffuses, in_time, signs * inertias)


def is_start(term: Term) -> bool:
    """Whether a condition of a problem that evolves holds at the first time."""
    return TIME in dict(term.fixed) if isinstance(term, Pin) else f"{TIME}_min" in term.where


def check_orders(survey: Survey) -> None:
    problem = survey.problem
    if problem.equation.size != len(problem.fields):
        raise Unsuited("Elements need one equation for each field.")
    if TIME in problem.domain.bounds:
        _check_time(survey)
    for term in problem.stated:
        highest = 2 if term is problem.equation else 1
        recording = term.formula.recording if term.formula else None
        if recording and max(recording.order(key, TIME) for key in recording.needs(-1)) > highest:
            raise Unsuited(f"Elements take derivatives up to order {highest} in {term.name!r}.")
        if isinstance(term, Pin) and not is_start(term) and len(term.fixed) < len(problem.names.space):
            raise Unsuited(f"Elements take a condition at a point, and {term.name!r} holds along a line.")


def _check_time(survey: Survey) -> None:
    problem = survey.problem
    if not survey.evolves or not problem.names.space:
        raise Unsuited(
            "Elements step through time on a fixed space, from a start. No condition may hold at a later "
            "time alone, or be an integral."
        )
    for term in problem.stated:
        for name in (*problem.fields, *problem.names.unknown_fields):
            if _order_in_time(term, name) > (most := 2 * (name in problem.fields)):
                raise Unsuited(f"Elements take derivatives of {name!r} in time up to order {most}.")
    later = [term for term in problem.stated if not is_start(term)]
    for term in filter(is_start, problem.stated):
        _check_start(problem, term, later)


def _check_start(problem: Formulation, start: Term, later: list[Term]) -> None:
    for name, along in start.reads:
        order = max(_order_in_time(term, name) for term in later)
        if set(along) - {TIME, NORMAL} or len(along) >= max(order, 1):
            raise Unsuited(
                f"Elements take no such derivative of {name!r} in {start.name!r}. A start gives values and, "
                "for an equation of second order in time, rates."
            )
    has_own_state = any(TIME in d for term in later if isinstance(term, Boundary) for _, d in term.reads)
    if isinstance(start, Pin) and len(start.fixed) > 1 and not has_own_state:
        raise Unsuited(f"Elements take a start at one place, as {start.name!r}, only for a wall with a rate.")


def _order_in_time(term: Term, field: str) -> int:
    return max((along.count(TIME) for name, along in term.reads if name == field), default=0)
