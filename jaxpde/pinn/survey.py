"""A first look at a problem: the scales that make it dimensionless, and the waves in its solution."""

from dataclasses import dataclass, replace

import numpy as np

from jaxpde.physics.problem import Problem
from jaxpde.pinn.balance import COUPLING, Setting, find_levels, find_spreads
from jaxpde.pinn.model import Scales
from jaxpde.pinn.points import draw_rows, share_points
from jaxpde.pinn.residuals import known_coefficients
from jaxpde.pinn.sensitivity import natural_size
from jaxpde.pinn.waves import Waves, pursue

# The least share of its balanced spread that a field keeps, by what fixed that spread. The response to
# a rapidly varying source is far smaller than a balance over the whole domain suggests.
_LEAST_SHARE = np.array([0.3, 0.1, 1e-5])
_FLOOR = 0.02


@dataclass(frozen=True)
class Survey:
    """`sizes` has the typical size of each term's residuals."""

    scales: Scales
    waves: Waves
    sizes: dict[str, np.ndarray]


def periodic_axes(problem: Problem) -> tuple[int, ...]:
    return tuple(sorted({problem.domain.coordinates.index(name) for name in problem._periodic}))


def survey(problem: Problem, rng: np.random.Generator) -> Survey:
    setting = _setting(problem, rng)
    levels = find_levels(setting)
    balanced, sources = find_spreads(setting, levels, np.full(len(levels), np.nan))
    waves = pursue(setting, levels, balanced, periodic_axes(problem), rng)

    measured = np.maximum(waves.fields.std(axis=0), _LEAST_SHARE[sources] * balanced)
    rebalanced, _ = find_spreads(setting, levels, np.where(sources == COUPLING, np.nan, measured))
    coupled = np.maximum(waves.fields.std(axis=0), _LEAST_SHARE[COUPLING] * rebalanced)
    spreads, offsets = np.where(sources == COUPLING, coupled, measured), waves.fields.mean(axis=0)

    # Slopes of gently varying fields, since the waves' may vanish; but the waves' own derivatives.
    parts = [replace(setting.typical(t, offsets, spreads), values=waves.values[t]) for t in setting.rows]
    sizes = {p.term.name: p.sizes(setting.yardstick(spreads)).mean(axis=0) for p in parts}
    for seam in (term for term in problem._terms if term.kind == "seam"):
        half = setting.half[problem.domain.coordinates.index(seam.where[0])]
        sizes[seam.name] = np.array(
            [spreads[problem.fields.index(f)] / half ** len(d) for f, d in seam.reads]
        )
    steps = {
        name: u.guess
        if u.positive
        else max(abs(u.guess), natural_size(name, parts, setting.yardstick(spreads)))
        for name, u in problem._unknowns.items()
    }
    scales = Scales(
        setting.center, setting.half, offsets, spreads, _FLOOR * spreads, dict(setting.guesses), steps
    )
    return Survey(scales, waves, {name: np.where(size > 0, size, 1.0) for name, size in sizes.items()})


def _setting(problem: Problem, rng: np.random.Generator) -> Setting:
    low, high = np.array(list(problem.domain.bounds.values())).T
    terms = tuple(term for term in problem._terms if term.kind != "seam")
    counts = share_points(problem, terms, 2048, 1024, 2048)
    rows = {term: draw_rows(problem, term, counts[term.name], rng) for term in terms}
    guesses = {name: unknown.guess for name, unknown in problem._unknowns.items()}
    constants = known_coefficients(problem) | {
        n: np.asarray(guesses[n]) for n in problem._shapes() if n in guesses
    }
    return Setting(problem._names, (low + high) / 2, (high - low) / 2, rows, constants, guesses)
