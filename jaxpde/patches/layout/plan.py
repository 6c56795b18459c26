"""A problem as patches see it: its axes, its regions of space, and the order of each field."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpde.geometry import quadrature, regions
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Read
from jaxpde.physics.expansion import Expansion, expand
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales import kernels
from jaxpde.physics.terms import Boundary, Joint, Pin, Readings, Seam, Term, Total

MOST_SPACE_DIMENSIONS = 3
HIGHEST_ORDER = 4


class Plan:
    """`time` is the coordinate through which a fixed space is swept, if there is one. It is the last axis."""

    def __init__(self, problem: Formulation) -> None:
        self.problem, self.names, domain = problem, problem.names, problem.domain
        self.equation: Term = problem.equation
        stated = (term for term in problem.terms if not isinstance(term, Seam | Readings))
        self.terms: tuple[Term, ...] = (*stated, *problem.smooth_joints)
        self.time = _swept_coordinate(problem)
        self.axes = tuple(sorted(domain.coordinates, key=lambda name: name == self.time))
        self.low, self.high = np.array([domain.bounds[name] for name in self.axes]).T
        self.periodic = tuple(self.axes.index(name) for name in problem.periodic)
        self.fields = len(problem.fields)
        self.regions: Mapping[str, Domain] = problem.regions
        self._to_problem = [self.axes.index(name) for name in domain.coordinates]
        self._from_problem = [domain.coordinates.index(name) for name in self.axes]

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @property
    def space_dimension(self) -> int:
        return len(self.axes) - (self.time is not None)

    @property
    def space_is_uniform(self) -> bool:
        """Whether the axes of a cell share a unit. They do not where the domain changes with time."""
        return TIME not in self.axes[: self.space_dimension]

    @cached_property
    def parts(self) -> tuple[Domain | None, ...]:
        """The space of each region."""
        whole = tuple(self.regions.values()) or (self.problem.domain,)
        if not self.space_dimension:
            return (None,)
        return tuple(quadrature.without(part, self.time) for part in whole) if self.time else whole

    @cached_property
    def orders(self) -> Int[np.ndarray, "fields d"]:
        """The highest derivative that the equation takes of each field along each axis."""
        orders = np.zeros((self.fields, self.dimension), int)
        for field, own in self.expansion(self.equation.reads).plains:
            if field < self.fields:
                orders[field] = np.maximum(orders[field], own)
        return orders

    @cached_property
    def evolves(self) -> bool:
        """Whether what comes later has no say in what comes earlier."""
        if self.time is None or not self.orders[:, -1].any() or self.dimension - 1 in self.periodic:
            return False
        return all(_is_causal(term, self.time, self.low[-1]) for term in self.terms[1:])

    def expansion(self, reads: tuple[Read, ...]) -> Expansion:
        return expand(reads, self.names, self.axes)

    def to_problem(self, columns: Float[np.ndarray, "m d"]) -> np.ndarray:
        return columns[:, self._to_problem]

    def from_problem(self, columns: Float[np.ndarray, "m d"]) -> np.ndarray:
        return columns[:, self._from_problem]

    def locate(self, points: Float[np.ndarray, "m d"]) -> Int[np.ndarray, " m"]:
        """The region of each point."""
        if len(self.regions) < 2:
            return np.zeros(len(points), int)
        return regions.locate(self.regions, self.to_problem(points))

    def linearise(
        self,
        term: Term,
        constants: Mapping[str, Any],
        values: np.ndarray,
        points: np.ndarray,
        normals: np.ndarray | None,
        within: np.ndarray,
    ) -> np.ndarray:
        """`kernels.linearise`, for points and normals in the order of the axes."""
        sought = tuple(name for name, unknown in self.problem.unknowns.items() if not unknown.of)
        turned = None if normals is None else self.to_problem(normals)
        return kernels.linearise(term, constants, sought, values, self.to_problem(points), turned, within)

    def place(self, point: np.ndarray) -> str:
        rounded = np.where(np.abs(point) < 1e-4 * (self.high - self.low), 0.0, point)
        return ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.axes, rounded, strict=False))


def why_not_patches(problem: Formulation) -> str | None:
    if not quadrature.supports(problem.domain):
        return f"Patches take up to {MOST_SPACE_DIMENSIONS} dimensions and time, and this domain has more."
    plan = Plan(problem)
    if plan.space_dimension > MOST_SPACE_DIMENSIONS:
        return (
            f"Patches take up to {MOST_SPACE_DIMENSIONS} dimensions and time, and this has "
            f"{plan.space_dimension}."
        )
    if plan.dimension > MOST_SPACE_DIMENSIONS and any(isinstance(term, Total) for term in plan.terms):
        return "Patches take no Integral over three dimensions and time."
    if plan.orders.max() > HIGHEST_ORDER:
        return (
            f"Patches take derivatives up to order {HIGHEST_ORDER}, and this has order {plan.orders.max()}."
        )
    return None


def _swept_coordinate(problem: Formulation) -> str | None:
    """Time, or the only coordinate if every condition is at its start: that is time by another name."""
    domain = problem.domain
    name = domain.coordinates[0] if len(domain.coordinates) == 1 else TIME
    if not {f"{name}_min", f"{name}_max"} <= set(domain.boundaries):
        return None
    shapes = tuple(problem.regions.values())
    if len(domain.coordinates) > 1:
        return name if all(quadrature.without(shape, name) for shape in (domain, *shapes)) else None
    conditions = [term for term in problem.terms[1:] if not isinstance(term, Readings)]
    is_initial = all(isinstance(term, Boundary) and term.where == (f"{name}_min",) for term in conditions)
    one_range = quadrature.is_full(domain, *np.array([domain.bounds[name]]).T)
    return name if is_initial and conditions and one_range and not shapes else None


def _is_causal(term: Term, time: str, start: float) -> bool:
    if isinstance(term, Pin):
        return dict(term.fixed).get(time, start) == start
    return isinstance(term, Boundary | Joint) and f"{time}_max" not in term.where
