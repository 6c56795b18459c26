"""The points at which each term of a problem is evaluated."""

import numpy as np
from jaxtyping import Array

from jaxpde.physics.domain import TIME, Domain
from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import Term

Rows = dict[str, np.ndarray]


def draw_rows(
    problem: Problem, term: Term, count: int, rng: np.random.Generator, method: str = "halton"
) -> Rows:
    """`count` rows of a term, any run of which is evenly spread. Observations give at most all of theirs."""
    domain = problem.domain
    if term.kind == "equation":
        return {"point": domain.sample(count, seed=rng, method=method)}
    if term.kind == "condition":
        return _on_boundaries(domain, term.where, count, rng, method)
    if term.kind == "seam":
        (coordinate,) = term.where
        points, _ = domain.sample_boundary(f"{coordinate}_min", count, seed=rng, method=method)
        mirror = points.copy()
        mirror[:, domain.coordinates.index(coordinate)] = domain.bounds[coordinate][1]
        return {"point": points, "mirror": mirror}

    assert problem.observations is not None
    chosen = rng.choice(observation_count(problem), min(count, observation_count(problem)), replace=False)
    points, readings = (
        np.column_stack([problem.observations[name][chosen] for name in names])
        for names in (domain.coordinates, [name for name, _ in term.reads])
    )
    return {"point": points, "target": np.nan_to_num(readings), "seen": 1.0 * ~np.isnan(readings)}


def draw_early_rows(
    problem: Problem, term: Term, count: int, rng: np.random.Generator, horizon: float
) -> Rows:
    """`count` rows within the first share `horizon` of the time span."""
    if horizon >= 1:
        return draw_rows(problem, term, count, rng)
    start, end = problem.domain.bounds[TIME]
    rows = draw_rows(problem, term, int(count / horizon) + 1, rng)
    times = rows["point"][:, problem.domain.coordinates.index(TIME)]
    early = np.flatnonzero(times <= max(start + horizon * (end - start), times.min()))
    return take(rows, np.resize(early, count))


def observation_count(problem: Problem) -> int:
    return len(next(iter(problem.observations.values()))) if problem.observations else 0


def share_points(
    problem: Problem, terms: tuple[Term, ...], inside: int, boundary: int, readings: int
) -> dict[str, int]:
    """How many rows each term gets. The conditions share the `boundary` points equally."""
    conditions = sum(term.kind in ("condition", "seam") for term in terms)
    counts = {"equation": inside, "observations": min(readings, observation_count(problem))}
    each = max(boundary // max(conditions, 1), 1)
    if len(problem.domain.coordinates) == 1:  # a boundary is then a point or two
        each = min(each, 8)
    return {term.name: counts.get(term.kind, each) for term in terms}


def take(rows: Rows, index: np.ndarray | Array) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def join(parts: list[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _on_boundaries(
    domain: Domain, names: tuple[str, ...], count: int, rng: np.random.Generator, method: str
) -> Rows:
    # Half by length and half equally, so that a short edge, or one in other units, is never starved.
    measures = np.array([domain.measure(name) for name in names])
    shares = (measures / measures.sum() + 1 / len(names)) / 2
    parts, ranks = [], []
    for name, share in zip(names, shares, strict=True):
        own = int(np.ceil(share * count))
        points, normals = domain.sample_boundary(name, own, seed=rng, method=method)
        parts.append({"point": points, "normal": normals})
        ranks.append(np.arange(own) / share)
    return take(join(parts), np.argsort(np.concatenate(ranks), kind="stable")[:count])
