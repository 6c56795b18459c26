"""Whether a fit can be trusted, judged on points that training never saw."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.domain import TIME
from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import order_along
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import known_coefficients, trained_terms
from jaxpde.pinn.points import draw_rows
from jaxpde.pinn.sensitivity import Linearised, field_spreads, linearise_model

ACCEPTED_RESIDUAL = 0.02
# Readings may be noisy, so only a fit that explains little of them fails.
_ACCEPTED_MISFIT = 0.5
_FRESH_POINTS = {"equation": 8192, "condition": 2048, "seam": 1024, "observations": 8192}


@dataclass(frozen=True)
class Report:
    """The verdict on a fit.

    `residuals` has each term's mean absolute residual on fresh points, relative to the size of the
    parts that should cancel in it, so it has no units. For observations it is the relative misfit.
    """

    converged: bool
    reason: str
    residuals: dict[str, float]
    steps: int
    seconds: float

    def __str__(self) -> str:
        verdict = "Converged" if self.converged else "NOT converged"
        lines = [f"{verdict} after {self.steps} steps in {self.seconds:.0f} s. {self.reason}"]
        return "\n".join(lines + [f"  {name}: {value:.1e}" for name, value in self.residuals.items()])


@dataclass(frozen=True)
class Examination:
    """A model's terms on fresh points, and the fields' spreads there."""

    parts: list[Linearised]
    spreads: dict[str, float]
    residuals: dict[str, float]

    @property
    def worst(self) -> tuple[str, float]:
        """The physical term with the largest relative residual."""
        names = [part.term.name for part in self.parts if part.term.kind != "observations"]
        name = max(names, key=lambda n: np.nan_to_num(self.residuals[n], nan=np.inf))
        return name, self.residuals[name]


def examine(problem: Problem, model: Model, rng: np.random.Generator) -> Examination:
    known = known_coefficients(problem)
    parts = [
        linearise_model(term, model, known, draw_rows(problem, term, _FRESH_POINTS[term.kind], rng))
        for term in trained_terms(problem, model)
    ]
    spreads = field_spreads(parts, spread_floors(model))
    residuals = {term.name: 0.0 for term in problem._terms}
    for part in parts:
        size = part.sizes(model.names, model.scales.half, spreads).mean(axis=0)
        if part.term.kind == "equation" and problem.observations is None:
            size = np.fmin(size, _drift_size(part, model, spreads))
        error = np.abs(part.residuals).mean(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals[part.term.name] = float(np.max(np.where(error == 0, 0, error / size)))
    return Examination(parts, spreads, residuals)


def spread_floors(model: Model) -> dict[str, float]:
    floors = dict(zip(model.names.fields, map(float, model.scales.floor), strict=True))
    return floors | {name: 0.1 * float(model.scales.step[name]) for name in model.names.unknown_fields}


def judge(
    problem: Problem, found: Examination, ending: str, standard_errors: Mapping[str, float]
) -> tuple[bool, str]:
    """Whether the fit converged, and why. `ending` says why training stopped, and what to do about it."""
    name, worst = found.worst
    if not np.isfinite(worst) and not all(np.isfinite(part.residuals).all() for part in found.parts):
        return False, f"The term {name!r} is not finite at some points. Look for a singularity in it."
    if gap := _missing_information(problem):
        return False, gap
    if not worst <= ACCEPTED_RESIDUAL:
        return False, f"{_symptom(problem, found)} {ending}"
    if found.residuals.get("observations", 0.0) > _ACCEPTED_MISFIT:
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


def _drift_size(part: Linearised, model: Model, spreads: Mapping[str, float]) -> np.ndarray:
    """The residual that would change a field by its whole spread over the time span; NaN if steady.

    An evolution equation accumulates its residual. A wave that wrongly dies out leaves a residual that
    is small beside u_t, but not beside this. Only diffusion, which forgets errors, earns more room.
    """
    names, half = model.names, model.scales.half
    if TIME not in names.coordinates:
        return np.full(part.term.size, np.nan)
    slopes = np.abs(part.slopes).mean(axis=0)
    least = part.gentlest(names, half) * [spreads[name] for name, _ in part.term.reads]
    actual = part.magnitudes(names, half, spreads).mean(axis=0)
    in_time = np.array([order_along(d, TIME, names) for _, d in part.term.reads])
    diffusive = np.array([d == LAPLACIAN or len(d) > 1 for _, d in part.term.reads]) & (in_time == 0)
    # For u_tt this is the size of u_t over the time span; for u_t, of u.
    share = 1 / np.maximum(in_time, 1)
    drift = slopes @ np.where(in_time > 0, least**share * actual ** (1 - share), 0)
    oscillates = slopes @ (in_time > 1) > 0
    return np.where(drift > 0, drift + ~oscillates * (slopes @ (least * diffusive)), np.nan)


def _symptom(problem: Problem, found: Examination) -> str:
    name, worst = found.worst
    part = next(part for part in found.parts if part.term.name == name)
    peak = part.rows["point"][np.abs(part.residuals).max(axis=1).argmax()]
    place = ", ".join(f"{c} = {value:.3g}" for c, value in zip(problem.domain.coordinates, peak, strict=True))
    subject = "equation" if part.term.kind == "equation" else f"condition {name!r}"
    symptom = f"The {subject} is off by {worst:.1e} of its size on fresh points, most near {place}."
    if _has_collapsed(problem, found):
        return f"{symptom} The solution seems to have collapsed to a nearly constant field."
    return symptom


def _has_collapsed(problem: Problem, found: Examination) -> bool:
    """Whether the fields are flat beside the forcing, or fade to nothing after the start."""
    equation = found.parts[0]
    if found.residuals[equation.term.name] > 1:
        return True
    if TIME not in problem.domain.coordinates:
        return False
    times = equation.rows["point"][:, problem.domain.coordinates.index(TIME)]
    early, late = (
        np.std(equation.values[side], axis=0)
        for side in (times < np.quantile(times, 0.05), times > np.quantile(times, 0.75))
    )
    return bool(np.all(late < 0.3 * early))


def _missing_information(problem: Problem) -> str | None:
    """A small residual proves nothing if other functions satisfy the problem too."""
    if problem.observations is not None:
        return None
    equation, *conditions = problem._terms
    if equation.size < len(problem.fields):
        return (
            f"There are {len(problem.fields)} fields but only {equation.size} equations, and no observations."
        )
    domain, names = problem.domain, problem._names
    covered = {edge for term in conditions if term.kind == "condition" for edge in term.where}
    covered |= {f"{coordinate}_{side}" for coordinate in problem._periodic for side in ("min", "max")}
    orders = {c: max(order_along(d, c, names) for _, d in equation.reads) for c in domain.coordinates}
    faces = {e: np.abs(domain.sample_boundary(e, 16)[1]).max(axis=0) > 0 for e in domain.boundaries}
    crossed = {
        e: [c for c, crosses in zip(orders, face, strict=True) if crosses] for e, face in faces.items()
    }
    if orders.get(TIME) and not any(TIME in crossed[edge] for edge in covered):
        return (
            "There is no initial condition, so many functions satisfy the problem. Add a Condition on t_min."
        )
    if not conditions and any(orders.values()):
        return "There is no condition and no observation, so many functions satisfy the problem."
    for edge in domain.boundaries:
        if (
            edge not in covered
            and any(orders[c] > 1 for c in crossed[edge] if c != TIME)
            and orders.keys() - {TIME}
        ):
            if len(orders) == 1 and sum(term.size for term in conditions) >= max(orders.values()):
                continue  # an ODE may have all its conditions at one end
            return (
                f"The boundary {edge!r} has no condition, so many functions satisfy the problem. "
                "For an insulated edge or an axis of symmetry, add a Condition with the outward derivative."
            )
    return None
