"""A problem as patches see it: its axes, its regions of space, and the order of each field."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.unknowns import UnknownBasis
from jaxpde.geometry import quadrature, regions
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.physics.at import Read
from jaxpde.physics.expansion import Expansion, expand
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey, TermPoints
from jaxpde.physics.terms import Seam, Term, Total

MOST_SPACE_DIMENSIONS = 3  # the most that quadrature can cut a cell in
HIGHEST_ORDER = 4  # beyond which the normal equations keep too few digits


class Layout:
    """`time` is the coordinate through which a fixed space is swept, if there is one. It is the last axis."""

    def __init__(self, survey: Survey, budget: Budget | None = None) -> None:
        self.survey, self.budget, problem = survey, budget or Budget(), survey.problem
        self.problem, self.names, domain = problem, problem.names, problem.domain
        self.equation: Term = problem.equation
        stated = (term for term in problem.stated if not isinstance(term, Seam))
        self.terms: tuple[Term, ...] = (*stated, *problem.smooth_joints)
        self.time = survey.time
        self.axes = tuple(sorted(domain.coordinates, key=lambda name: name == self.time))
        self.low, self.high = np.array([domain.bounds[name] for name in self.axes]).T
        self.periodic = tuple(self.axes.index(name) for name in problem.periodic)
        self.fields = len(problem.fields)
        self.regions: Mapping[str, Domain] = problem.regions
        self.unknowns = UnknownBasis.of(problem, self.axes)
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

    def term_points(self, points: np.ndarray, normals: np.ndarray | None, within: np.ndarray) -> TermPoints:
        """From the order of the axes to that of the problem."""
        return TermPoints(
            self.to_problem(points), None if normals is None else self.to_problem(normals), within
        )

    def place(self, point: np.ndarray) -> dict[str, float]:
        return self.survey.place(dict(zip(self.axes, point.tolist(), strict=True)))

    def blank(self, since: float | None = None) -> Piecewise:
        """NaN everywhere, or from a time on."""
        count = len(self.parts)
        low = np.tile(self.low if since is None else [*self.low[:-1], since], (count, 1))
        nothing = np.full((count, 1, self.fields), np.nan)
        return Piecewise(low, np.tile(self.high, (count, 1)), np.arange(count), nothing, 0)


def why_not_patches(problem: Formulation) -> str | None:
    if problem.lumped:
        return problem.only_for_elements
    layout = Layout(Survey(problem)) if quadrature.supports(problem.domain) else None
    if not layout or layout.space_dimension > MOST_SPACE_DIMENSIONS:
        return f"Patches take up to {MOST_SPACE_DIMENSIONS} dimensions and time, and this domain has more."
    if layout.dimension > MOST_SPACE_DIMENSIONS and any(isinstance(term, Total) for term in layout.terms):
        return "Patches take no Integral over three dimensions and time."
    if layout.orders.max() > HIGHEST_ORDER:
        return (
            f"Patches take derivatives up to order {HIGHEST_ORDER}, and this has order {layout.orders.max()}."
        )
    return None
