"""Whether a problem can be solved from its start onwards, one span of time after another."""

from collections.abc import Mapping

import numpy as np

from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import Boundary, Joint, Pin, Seam, Term


def swept_coordinate(problem: Formulation) -> str | None:
    """The one through which a fixed space is swept.

    It is time, or the only coordinate if every condition is at its start: that is time by another name.
    """
    domain = problem.domain
    name = domain.coordinates[0] if len(domain.coordinates) == 1 else TIME
    if not {f"{name}_min", f"{name}_max"} <= set(domain.boundaries):
        return None
    shapes = tuple(problem.regions.values())
    if len(domain.coordinates) > 1:
        return name if all(quadrature.without(shape, name) for shape in (domain, *shapes)) else None
    conditions = problem.stated[1:]
    is_initial = all(isinstance(term, Boundary) and term.where == (f"{name}_min",) for term in conditions)
    one_range = quadrature.is_full(domain, *np.array([domain.bounds[name]]).T)
    return name if is_initial and conditions and one_range and not shapes else None


def space_of(problem: Formulation) -> tuple[Domain, Mapping[str, Domain]]:
    """The domain and the regions, without the time through which they are swept."""

    def still(shape: Domain) -> Domain:
        return quadrature.without(shape, TIME) or shape

    return still(problem.domain), {name: still(own) for name, own in problem.regions.items()}


def is_causal(problem: Formulation, time: str) -> bool:
    """Whether the fields change along that coordinate, and what comes later has no say in what is earlier."""

    def looks_back(term: Term) -> bool:
        if isinstance(term, Pin):
            start = problem.domain.bounds[time][0]
            return dict(term.fixed).get(time, start) == start
        return isinstance(term, Boundary | Joint | Seam) and not {time, f"{time}_max"} & set(term.where)

    changes = any(name in problem.fields and time in along for name, along in problem.equation.reads)
    return changes and all(map(looks_back, problem.stated[1:]))
