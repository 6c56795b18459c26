"""A first look at a problem: the scales that make it dimensionless, and the waves in its solution."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.balance import COUPLING, SampledProblem, find_levels, find_spreads
from jaxpde.physics.scales.linearised import natural_size
from jaxpde.physics.terms import Joint, Seam, share_points
from jaxpde.pinn.network.model import NetworkScales
from jaxpde.pinn.network.waves import Waves, pursue
from jaxpde.pinn.run import stream

# The least share of its balanced spread that a field keeps, by what fixed that spread. The response to
# a rapidly varying source is far smaller than a balance over the whole domain suggests.
_LEAST_SHARE = np.array([0.3, 0.1, 1e-5])
_FLOOR = 0.02


@dataclass(frozen=True)
class Scaling:
    """`sizes` has the typical size of each term's residuals."""

    scales: NetworkScales
    waves: Waves
    sizes: dict[str, np.ndarray]


def periodic_axes(problem: Formulation) -> tuple[int, ...]:
    return tuple(sorted({problem.domain.coordinates.index(name) for name in problem.periodic}))


@lru_cache(maxsize=2)
def survey(problem: Formulation, seed: int) -> Scaling:
    """It takes the fields for smooth across any interface."""
    rng = stream(seed, "survey")
    sampled = sampled_problem(problem, rng)
    levels = find_levels(sampled)
    balanced, sources = find_spreads(sampled, levels, np.full(len(levels), np.nan))
    waves = pursue(sampled, levels, balanced, periodic_axes(problem), rng)

    measured = np.maximum(waves.fields.std(axis=0), _LEAST_SHARE[sources] * balanced)
    rebalanced, _ = find_spreads(sampled, levels, np.where(sources == COUPLING, np.nan, measured))
    coupled = np.maximum(waves.fields.std(axis=0), _LEAST_SHARE[COUPLING] * rebalanced)
    spreads, offsets = np.where(sources == COUPLING, coupled, measured), waves.fields.mean(axis=0)

    # Slopes of gently varying fields, since the waves' may vanish; but the waves' own derivatives.
    parts = [replace(sampled.typical(t, offsets, spreads), values=waves.values[t]) for t in sampled.rows]
    sizes = {p.term.name: p.sizes(sampled.field_scales(spreads)).mean(axis=0) for p in parts}
    for seam in (term for term in problem.terms if isinstance(term, Seam)):
        half = sampled.half[problem.domain.coordinates.index(seam.where[0])]
        sizes[seam.name] = np.array(
            [spreads[problem.fields.index(f)] / half ** len(d) for f, d in seam.reads]
        )
    joints = [term for term in (*problem.terms, *problem.smooth_joints) if isinstance(term, Joint)]
    at_joints = replace(sampled, rows={term: term.draw(problem, 64, rng) for term in joints})
    for term in joints:
        sizes[term.name] = (
            at_joints.typical(term, offsets, spreads).sizes(sampled.field_scales(spreads)).mean(0)
        )
    steps = {
        name: u.guess
        if u.positive
        else max(abs(u.guess), natural_size(name, parts, sampled.field_scales(spreads)))
        for name, u in problem.unknowns.items()
    }
    scales = NetworkScales(
        sampled.center, sampled.half, offsets, spreads, _FLOOR * spreads, dict(sampled.guesses), steps
    )
    return Scaling(scales, waves, {name: np.where(size > 0, size, 1.0) for name, size in sizes.items()})


def sampled_problem(problem: Formulation, rng: np.random.Generator) -> SampledProblem:
    low, high = np.array(list(problem.domain.bounds.values())).T
    terms = tuple(term for term in problem.terms if not isinstance(term, Seam | Joint))
    counts = share_points(problem, terms, 2048, 1024, 2048)
    rows = {term: term.draw(problem, counts[term.name], rng) for term in terms}
    guesses = {name: unknown.guess for name, unknown in problem.unknowns.items()}
    constants = problem.known | {n: np.asarray(guesses[n]) for n in problem.scope.shapes if n in guesses}
    return SampledProblem(problem.names, (low + high) / 2, (high - low) / 2, rows, constants, guesses)
