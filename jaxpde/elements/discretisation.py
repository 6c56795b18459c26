"""One mesh with its degree, as the drivers see it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Norms, Sizes
from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.adapt.estimation import CellEstimate, estimated, lower_solutions, norms_of
from jaxpde.elements.adapt.marking import Marks, marked
from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem, WeakResidual
from jaxpde.elements.ansatz import ElementFields
from jaxpde.elements.audit import check_balance, check_unique, is_near_resonance
from jaxpde.elements.poles import Poles, at_fronts
from jaxpde.elements.reactions import wall_bends
from jaxpde.elements.response import ElementResponse
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.refinement import Refined, bisected
from jaxpde.solution.findings import Cause, Finding, NotConverged

# Coordinates have too few digits for a cell that is a smaller share of them than this.
_SMALLEST_CELL = 1e-13
_CELLS_AT_ONCE = 2048
# A round whose error is within this many tolerances may be the last, and gets its reactions.
_NEARLY = 10.0
# With more unknowns than this, a round is not spent on the stresses alone.
_MOST_FOR_STRESSES = 200_000


@dataclass(eq=False)
class ElementDiscretisation:
    """`origin` names the first mesh, and `floor` is its error. `must_be_stable` is for a start that never
    settled. `latest` has the weights that were last estimated, their estimate and its tolerance.
    """

    system: GalerkinSystem
    poles: Poles
    origin: str
    floor: float
    must_be_stable: bool = False
    is_unique: bool = False
    latest: tuple[np.ndarray, CellEstimate, float] | None = None

    @property
    def degree(self) -> int:
        return self.system.degree

    def __len__(self) -> int:
        return len(self.system.mesh)

    def residual(self, weights: np.ndarray, parameters: Parameters) -> WeakResidual:
        if (clearances := self.poles.clearances(self.system, weights, parameters)).min() <= 0:
            place = self.system.form.place(self.system.mesh.corners[clearances.argmin(), 0])
            flaw = Finding.of(Cause.NOT_FINITE, place=place, term=parameters.problem.equation.name)
            return WeakResidual(weights, parameters, flaw=flaw)
        return self.system.residual(weights, parameters)

    def jacobian(self, residual: WeakResidual, damping: float = 0.0) -> GalerkinJacobian:
        cell = np.median(self.system.mesh.volumes) ** (1 / self.system.mesh.dimension) / self.degree
        jacobian = GalerkinJacobian(self.system, residual.weights, residual.parameters, damping / cell**2)
        if self.system.form.is_linear and not self.is_unique:  # before any iteration is spent on it
            check_unique(jacobian)
            self.is_unique = True
        return jacobian

    def norms(self, weights: np.ndarray) -> Norms:
        return norms_of(self.system, weights)

    def unresolved(self, weights: np.ndarray) -> Sizes:
        """A share of what the degree below cannot interpolate."""
        assert self.system.lower
        space, lower = self.system.space, self.system.lower.space
        return self.system.rms(weights - space.converted(lower.converted(weights, space), lower)) / 30

    def peclet(self, weights: np.ndarray, parameters: Parameters) -> float:
        return 0.0

    def estimate(self, result: NewtonResult) -> CellEstimate:
        estimate = estimated(self.system, result, lower_solutions(self.system, result), self.floor)
        self.latest = result.weights, estimate, result.goal.tolerance
        return estimate

    def audit(self, result: NewtonResult, estimates: Sequence[Any], stalled: bool) -> Marks | None:
        estimate, tolerance = estimates[-1], result.goal.tolerance
        if tolerance < self.floor and estimate.worst < 5 * self.floor:
            raise NotConverged.of(Cause.SLOW_CONVERGENCE, place=estimate.place)
        if result.parameters.diffusion != 1 or not (stalled or estimate.worst <= tolerance):
            return None
        jacobian = (
            result.jacobian
            if result.linear
            else GalerkinJacobian(self.system, result.weights, result.parameters)
        )
        check_unique(jacobian)
        check_balance(jacobian, result, estimate)
        if self.must_be_stable and not jacobian.is_stable:
            raise NotConverged.of(Cause.UNSTABLE)
        if is_near_resonance(jacobian):
            return Marks(np.full(len(self), self.system.mesh.dimension), None, self.degree)
        budget = self.system.setup.budget
        is_cheap = result.weights.size < _MOST_FOR_STRESSES and budget.seconds_left > 4 * (
            time.monotonic() - self.system.setup.began
        )
        if estimate.raisers.any() and is_cheap and not stalled:
            return Marks(2 * estimate.raisers, None, self.degree)
        return None

    def mark(self, result: NewtonResult, estimate: CellEstimate) -> Marks:
        fronts = at_fronts(self.system, result.weights, result.parameters)
        return marked(self.system.mesh, self.degree, estimate, result.goal.tolerance, fronts)

    def refined(
        self, result: NewtonResult, estimate: Any, marks: Marks
    ) -> "tuple[ElementDiscretisation, np.ndarray] | None":
        finer, weights = self.finer(result.weights, marks)
        return None if is_too_fine(finer.system.mesh) else (finer, weights)

    def finer(self, weights: np.ndarray, marks: Marks) -> "tuple[ElementDiscretisation, np.ndarray]":
        refined = bisected(self.system.mesh, marks.times, marks.towards)
        system = GalerkinSystem(self.system.setup, refined.mesh, marks.degree)
        moved = transferred(self.system.space.coefficients(weights), refined, marks.degree)
        return replace(self, system=system, latest=None), system.admissible(system.space.gathered(moved))

    def response(self, result: NewtonResult) -> ElementResponse:
        return ElementResponse(self, result)

    def ansatz(self, weights: np.ndarray, parameters: Parameters) -> ElementFields:
        system, space = self.system, self.system.space
        fields = parameters.problem.names, space.mesh, space.coefficients(weights)
        plain = ElementFields(*fields, parameters.unknowns, parameters.vector, self.origin)
        if not (self.latest and self.latest[0] is weights):
            return plain
        _, estimate, tolerance = self.latest
        walls = []
        if estimate.worst <= _NEARLY * tolerance and system.lower:
            each = (system, weights), (system.lower, system.lowered(estimate.poorer))
            walls = [wall_bends(*own, parameters) for own in each]
        return replace(plain, below=space.coefficients(estimate.poorer), walls=tuple(filter(None, walls)))


def is_too_fine(mesh: Mesh) -> bool:
    shares = np.ptp(mesh.corners, axis=1) / np.abs(mesh.corners).max(axis=1)
    return bool(shares.max(axis=1).min() < _SMALLEST_CELL)


def transferred(coefficients: np.ndarray, refined: Refined, degree: int) -> np.ndarray:
    """The values, at each new cell's nodes of that degree, of the polynomials in their parents."""
    dimension = refined.mesh.dimension
    nodes, own = simplex.nodes(dimension, degree), simplex.degree_of(dimension, coefficients.shape[1])
    values = simplex.bernstein(nodes, own) @ coefficients[refined.parents]
    changed = np.flatnonzero(np.bincount(refined.parents)[refined.parents] > 1)
    for part in np.array_split(changed, len(changed) // _CELLS_AT_ONCE + 1):
        values[part] = (
            simplex.bernstein(nodes @ refined.shares[part], own) @ coefficients[refined.parents[part]]
        )
    return values
