"""The weighted points of one round of Gauss-Newton, chosen by looking at the model on fresh ones."""

from collections.abc import Mapping

import numpy as np

from jaxpde.optim.gauss_newton import K
from jaxpde.physics.domain import Domain
from jaxpde.physics.problem import Problem
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import trained_terms
from jaxpde.pinn.points import Rows, share_points, take
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.sensitivity import Linearised
from jaxpde.pinn.verdict import Examination

CANDIDATES_PER_POINT = int(K("POOL", 6))
_RESIDUALS_PER_WEIGHT = K("OVER", 4)
_BOUNDARY_SHARE = K("BND", 0.3)
_READINGS = 8192



def count_points(problem: Problem, model: Model, recipe: Recipe) -> dict[str, int]:
    """Several times more residuals than weights, or the network would fit the points and not between."""
    terms = trained_terms(problem, model)
    residuals = _RESIDUALS_PER_WEIGHT * max(model.size, 500)
    inside = recipe.points or int((1 - _BOUNDARY_SHARE) * residuals / terms[0].size ** K("SYS", 0.7))
    boundary = recipe.boundary_points or int(inside * _BOUNDARY_SHARE / (1 - _BOUNDARY_SHARE))
    return share_points(problem, terms, inside, boundary, _READINGS)


def choose_rows(
    domain: Domain, found: Examination, counts: Mapping[str, int], recipe: Recipe, determined: bool, rng: np.random.Generator
) -> dict[str, Rows]:
    """Rows of each term, with a "weight" on each residual that leaves it without units."""
    chosen = {}
    for part in found.parts:
        term, sizes = part.term, part.sizes(found.yardstick)
        typical = np.where(sizes.any(axis=0), sizes.mean(axis=0), 1.0)
        count = counts[term.name]
        if term.kind == "observations":
            index = np.arange(count)
            weight = np.tile(_trust_in_readings(found, determined) / typical, (count, 1))
        else:
            weight = 1 / np.maximum(typical, K("LOC", 0) * sizes)
            if K("ROB", 1):
                r = np.abs(part.residuals * weight)
                weight = weight / np.sqrt(np.maximum(1, r / (K("ROB", 1) * r.mean(axis=0) + 1e-300))) ** K("ROBP", 1)
            index = _where_needed(part, weight, count, rng)
            weight = weight[index] * (1 if term.kind == "equation" else K("CB", 1))
        weight = weight * np.sqrt(recipe.weights.get(term.name, 1.0) / count)
        chosen[term.name] = take(part.rows, index) | {"weight": weight}
        if term.kind == "equation":
            chosen[term.name]["point"] = _spread_copies(domain, part.rows["point"], index, rng)
    return chosen


def _where_needed(part: Linearised, weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half of the rows evenly spread, and half drawn in proportion to their squared residuals."""
    even = count - int(count * K("ADAPT" if part.term.kind == "equation" else "BADAPT", 0.5))
    squares = np.nan_to_num(np.sum((part.residuals * weight)[even:] ** 2, axis=1)) ** (K("POW", 2) / 2)
    copies = int(K("CAP", 8)) if part.term.kind == "equation" else 1
    scores = np.log(squares + 1e-300) + rng.gumbel(size=(copies, len(squares)))
    return np.concatenate([np.arange(even), even + np.argsort(-scores.ravel())[: count - even] % len(squares)])


def _spread_copies(domain: Domain, points: np.ndarray, index: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`points[index]`, with each repeat moved to a new place nearby, so a thin layer gets more than it caught."""
    spacing = np.ptp(points, axis=0) * len(points) ** (-1 / points.shape[1])
    moved = points[index] + spacing * rng.normal(size=(len(index), len(spacing))) * K("JIT", 0.7)
    usable = domain.contains(dict(zip(domain.coordinates, moved.T, strict=True)), tolerance=0)
    usable[np.unique(index, return_index=True)[1]] = False
    return np.where(usable[:, None], moved, points[index])


def _trust_in_readings(found: Examination, determined: bool) -> float:
    """Readings count for less as the physics comes to hold, so that their noise cannot bend it.

    Without full conditions they alone keep the fit from a trivial solution, so they count for more,
    and a fit that does not yet explain them never lets go of them.
    """
    eased = (K("KD", 2) if determined else K("KU", 10)) * np.sqrt(found.worst[1])
    return float(np.clip(max(eased, 10 * found.misfit**2), 1e-4, K("CB", 1)))
