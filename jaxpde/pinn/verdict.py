"""Whether a fit can be trusted, judged on points that training never saw."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.domain import TIME
from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import OBSERVATIONS, order_along
from jaxpde.pinn.model import Model
from jaxpde.pinn.points import draw_early_rows
from jaxpde.pinn.posedness import missing_information
from jaxpde.pinn.residuals import known_coefficients, trained_terms
from jaxpde.pinn.sensitivity import Linearised, Yardstick, linearise_model, measure

ACCEPTED_RESIDUAL = 0.02
_ROOM_FOR_SMOOTHING = 0.3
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
    """A model's terms on fresh points, and their relative residuals."""

    parts: list[Linearised]
    yardstick: Yardstick
    residuals: dict[str, float]

    @property
    def misfit(self) -> float:
        return self.residuals.get(OBSERVATIONS, 0.0)

    @property
    def worst(self) -> tuple[str, float]:
        """The physical term with the largest relative residual."""
        names = [part.term.name for part in self.parts if part.term.kind != "observations"]
        name = max(names, key=lambda n: np.nan_to_num(self.residuals[n], nan=np.inf))
        return name, self.residuals[name]


def examine(
    problem: Problem,
    model: Model,
    rng: np.random.Generator,
    counts: Mapping[str, int] | None = None,
    horizon: float = 1,
) -> Examination:
    """Look at each term on `counts` new points, within the share `horizon` of the time span."""
    known, parts = known_coefficients(problem), []
    for term in trained_terms(problem, model):
        count = counts[term.name] if counts else _FRESH_POINTS[term.kind]
        parts.append(linearise_model(term, model, known, draw_early_rows(problem, term, count, rng, horizon)))
    yardstick = measure(model, parts, model.scales.floor)
    residuals = {term.name: 0.0 for term in problem._terms}
    for part in parts:
        size = part.sizes(yardstick).mean(axis=0)
        if part.term.kind == "equation":
            if problem.observations is None:
                size = np.fmin(size, _drift_size(part, yardstick))
            size = np.maximum(size, _ROOM_FOR_SMOOTHING * _smoothing_size(part, yardstick))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(part.residuals == 0, 0, np.abs(part.residuals) / size)
        residuals[part.term.name] = float(ratios.mean(axis=0).max())
    return Examination(parts, yardstick, residuals)


def judge(
    problem: Problem, found: Examination, ending: str, standard_errors: Mapping[str, float]
) -> tuple[bool, str]:
    """Whether the fit converged, and why. `ending` says why training stopped, and what to do about it."""
    name, worst = found.worst
    if not np.isfinite(worst) and not all(np.isfinite(part.residuals).all() for part in found.parts):
        return False, f"The term {name!r} is not finite at some points. Look for a singularity in it."
    if gap := missing_information(problem):
        return False, gap
    if not worst <= ACCEPTED_RESIDUAL:
        return False, f"{_symptom(problem, found)} {ending}"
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


def _smoothing_size(part: Linearised, yardstick: Yardstick) -> np.ndarray:
    """The size of the diffusive parts at each row.

    They are unbounded at a corner where conditions jump, and so is the residual of any smooth function.
    It does little harm there, since diffusion keeps it local.
    """
    return np.einsum(
        "nmr,nr->nm", np.abs(part.slopes), part.magnitudes(yardstick) * _is_diffusive(part, yardstick)
    )


def _is_diffusive(part: Linearised, yardstick: Yardstick) -> np.ndarray:
    """Which reads are higher derivatives in space. None are, in a wave equation, which forgets nothing."""
    in_time = np.array([order_along(d, TIME, yardstick.names) for _, d in part.term.reads])
    higher = np.array([d == LAPLACIAN or len(d) in (2, 4) for _, d in part.term.reads])
    return higher & (in_time == 0) & (in_time.max() < 2)


def _drift_size(part: Linearised, yardstick: Yardstick) -> np.ndarray:
    """The residual that would change a field by its whole spread over the time span; NaN if steady.

    An evolution equation accumulates its residual. A wave that wrongly dies out leaves a residual that
    is small beside u_t, but not beside this. Only diffusion, which forgets errors, earns more room.
    """
    names = yardstick.names
    if TIME not in names.coordinates:
        return np.full(part.term.size, np.nan)
    slopes = np.abs(part.slopes).mean(axis=0)
    least = part.gentlest(yardstick).mean(axis=0)
    actual = part.magnitudes(yardstick).mean(axis=0)
    in_time = np.array([order_along(d, TIME, names) for _, d in part.term.reads])
    # For u_tt this is the size of u_t over the time span; for u_t, of u.
    share = 1 / np.maximum(in_time, 1)
    drift = slopes @ np.where(in_time > 0, least**share * actual ** (1 - share), 0)
    return np.where(drift > 0, drift + slopes @ (least * _is_diffusive(part, yardstick)), np.nan)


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
    fields = np.column_stack([table[:, 0] for table in (equation.fields or {}).values()])
    early, late = (
        fields[times < np.quantile(times, 0.05)].std(axis=0),
        fields[times > np.quantile(times, 0.75)].std(axis=0),
    )
    return bool(np.all(late < 0.3 * early))
