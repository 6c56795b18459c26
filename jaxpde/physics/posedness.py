"""What the shape of a problem says, before any fit, about its solutions."""

import numpy as np

from jaxpde.physics.domain import TIME
from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import Boundary


def is_initial_value_problem(problem: Problem) -> bool:
    """Whether the start alone decides what follows, so that early times can be solved without later ones."""
    edges = {edge for term in problem._terms for edge in term.where}
    evolves = any(TIME in derivative for _, derivative in problem._terms[0].reads)
    forward = problem.observations is None and not problem._unknowns
    return evolves and forward and f"{TIME}_min" in edges and not edges & {f"{TIME}_max", TIME}


def missing_information(problem: Problem) -> str | None:
    """A small residual proves nothing if other functions satisfy the problem too."""
    if problem.observations is not None:
        return None
    equation, *conditions = problem._terms
    if equation.size < len(problem.fields):
        return (
            f"There are {len(problem.fields)} fields but only {equation.size} equations, and no observations."
        )
    domain, names = problem.domain, problem._names
    covered = {edge for term in conditions if isinstance(term, Boundary) for edge in term.where}
    covered |= {f"{coordinate}_{side}" for coordinate in problem._periodic for side in ("min", "max")}
    orders = {c: max(names.order(d, c) for _, d in equation.reads) for c in domain.coordinates}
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
