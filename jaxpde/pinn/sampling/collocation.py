"""The weighted points of one round of Gauss-Newton, chosen by looking at the model on fresh ones."""

from collections.abc import Mapping

import numpy as np

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import EQUATION, OBSERVATIONS, share_points
from jaxpde.physics.terms.rows import Rows, take
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.solution.examination import Examination

CANDIDATES_PER_POINT = 6
_MOST_COPIES = 8
_INSIDE_PER_WEIGHT, _BOUNDARY_PER_INSIDE = 2.8, 3 / 7
_READINGS = 8192


def count_points(
    problem: Formulation, model: NetworkAnsatz, inside: int | None, boundary: int | None
) -> dict[str, int]:
    """Several times more residuals than weights, or the network would fit the points and not between."""
    terms = model.terms_to_fit(problem)
    # A system has several residuals at a point, but they say less than as many points would.
    inside = inside or int(_INSIDE_PER_WEIGHT * np.clip(model.size, 500, 5500) / terms[0].size ** 0.7)
    return share_points(problem, terms, inside, boundary or int(_BOUNDARY_PER_INSIDE * inside), _READINGS)


def choose_rows(
    problem: Formulation,
    found: Examination,
    counts: Mapping[str, int],
    weights: Mapping[str, float],
    determined: bool,
    rng: np.random.Generator,
) -> dict[str, Rows]:
    """Rows of each term, with a "weight" on each residual that leaves it without units.

    `determined` says whether the conditions would fix the solution without any readings.
    """
    chosen = {}
    for part in found.parts:
        term, count, sizes = part.term, counts[part.term.name], part.sizes(found.scales)
        sizes, weight = np.where(np.isfinite(sizes), sizes, 0), np.empty(sizes.shape)
        for own, _ in part.by_region():
            weight[own] = 1 / np.where(sizes[own].any(axis=0), sizes[own].mean(axis=0), 1.0)
        if term.is_global:
            chosen[term.name] = take(part.rows, np.newaxis) | {
                "weight": weight[:1] * weights.get(term.name, 1.0) ** 0.5
            }
            continue
        if term.name == OBSERVATIONS:
            index, weight = (
                np.arange(count),
                _by_noise(weight, part.rows) * _trust_in_readings(found, determined),
            )
        else:
            weight = weight * _huber(part.residuals)
            index = _where_needed(
                part.residuals * weight, count, _MOST_COPIES if term.name == EQUATION else 1, rng
            )
        rows = take(part.rows, index)
        if term.name == EQUATION:
            rows["point"] = _spread_copies(problem, part.rows, index, rng)
        chosen[term.name] = rows | {"weight": weight[index] * np.sqrt(weights.get(term.name, 1.0) / count)}
    return chosen


def _by_noise(weight: np.ndarray, rows: Rows) -> np.ndarray:
    """Stated uncertainties weigh the readings against each other. The natural sizes set their level."""
    return np.mean(weight * rows["noise"]) / rows["noise"] if "noise" in rows else weight


def _huber(residuals: np.ndarray) -> np.ndarray:
    """Factors under which a residual above the mean counts by its size, not its square.

    Large residuals already attract the points. Squared as well, a singular corner would take the whole fit.
    """
    sizes = np.abs(np.nan_to_num(residuals, posinf=0, neginf=0))
    return np.maximum(1, sizes / (sizes.mean(axis=0) + 1e-300)) ** -0.5


def _where_needed(residuals: np.ndarray, count: int, copies: int, rng: np.random.Generator) -> np.ndarray:
    """Half of the rows even, and half drawn by their squared residuals, each up to `copies` times."""
    even = count - count // 2
    squares = np.nan_to_num(np.sum(residuals[even:] ** 2, axis=1), nan=np.inf)
    scores = np.log(squares + 1e-300) + rng.gumbel(size=(copies, len(squares)))
    return np.concatenate(
        [np.arange(even), even + np.argsort(-scores.ravel())[: count - even] % len(squares)]
    )


def _spread_copies(
    problem: Formulation, rows: Rows, index: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The points at `index`, with each repeat moved nearby, so that a thin layer gets more than it caught."""
    domain, points = problem.domain, rows["point"]
    spacing = np.ptp(points, axis=0) * len(points) ** (-1 / points.shape[1])
    moved = points[index] + 0.7 * spacing * rng.normal(size=(len(index), len(spacing)))
    usable = domain.contains(dict(zip(domain.coordinates, moved.T, strict=True)), tolerance=0)
    if problem.regions:
        usable[usable] = problem.scope.locate(moved[usable]) == rows["region"][index[usable]]
    usable[np.unique(index, return_index=True)[1]] = False
    return np.where(usable[:, None], moved, points[index])


def _trust_in_readings(found: Examination, determined: bool) -> float:
    """Readings count for less as the physics comes to hold, so that their noise cannot bend it.

    Without full conditions they alone keep the fit from a trivial solution, so they count for more,
    and a fit that does not yet explain them never lets go of them.
    """
    eased = (2 if determined else 10) * np.sqrt(found.worst[1])
    return float(np.clip(np.fmax(eased, 10 * found.misfit**2), 1e-4, 1))
