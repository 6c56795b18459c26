"""A problem's equations at one degree: their residual, and their Jacobian with its solver."""

import math
import time
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde.drivers.accuracy import Couplings, Sizes
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import linear
from jaxpde.elements.algebra.assembly import MOST_TO_FACTOR, Assembler, incidence_of
from jaxpde.elements.algebra.constraints import Constraints
from jaxpde.elements.algebra.spaces import LagrangeSpace, moments
from jaxpde.elements.algebra.totals import Totals
from jaxpde.elements.weak.form import WeakForm
from jaxpde.geometry.mesh import Mesh
from jaxpde.solution.findings import Cause, Finding, NotConverged

_UNKNOWNS_IN_A_SUBDOMAIN = 800
# The share of its residual that an iterative solve leaves, at least and at most.
_SHARES = 1e-7, 0.2
# Newton's next step undoes whatever a solve has gained beyond this share.
_SHARE_IF_NONLINEAR = 1e-3
# A factor holds about this many numbers for each unknown, times the unknowns to this power, by dimension.
_FILL = {1: (40, 0.0), 2: (15, 0.2), 3: (30, 0.36)}
# A factor cannot be stopped. It takes at least this times the unknowns to the power 1.5.
_SECONDS_TO_FACTOR = 5e-9
# For each node of each cell: the geometry at about as many points, at this degree and those below.
_NUMBERS_AT_A_NODE = 30


class Solver(IntEnum):
    """From the quickest to the surest."""

    CHEBYSHEV, SCHWARZ, FACTOR, PIVOTING = range(4)


@dataclass
class Setup:
    """What all the meshes of a solve share. A solver that has failed is not tried again.

    In time, it `smears` fronts once they have made a step fail, or once it is known that it `has_shocks`.
    """

    form: WeakForm
    budget: Budget
    solver: Solver = Solver.CHEBYSHEV
    began: float = field(default_factory=time.monotonic)
    smears: bool = False
    has_shocks: bool = False


@dataclass(frozen=True, eq=False)
class WeakResidual:
    """`vector` is the weak form's, `misses` are those of the fixed values, and `totals` of the rest."""

    weights: Float[np.ndarray, "size m"]
    parameters: Parameters
    vector: Float[np.ndarray, "size m"] = field(default_factory=lambda: np.zeros(0))
    misses: np.ndarray = field(default_factory=lambda: np.zeros(0))
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0))
    flaw: Finding | None = None


def unknowns_in(mesh: Mesh, degree: int) -> float:
    """For each field, roughly."""
    return len(mesh) * degree**mesh.dimension / {1: 1, 2: 2, 3: 5}[mesh.dimension]


def numbers_needed(form: WeakForm, mesh: Mesh, degree: int) -> float:
    """A low guess at those that a solve holds at once, so that it can be refused before any work."""
    unknowns, nodes = unknowns_in(mesh, degree) * form.fields, math.comb(degree + mesh.dimension, degree)
    entries = len(mesh) * (nodes * form.fields) ** 2 / 2
    if mesh.dimension < 3:
        rest = 3 * entries + _in_factor(unknowns, mesh.dimension)
    else:
        rest = _in_factor(unknowns / degree**3, 3) + 4 * entries * bool(form.has_wind or form.pressures)
    return _NUMBERS_AT_A_NODE * len(mesh) * nodes + rest


def check_factor_fits(budget: Budget, unknowns: int, dimension: int) -> None:
    budget.check_room(_in_factor(unknowns, dimension))
    budget.check_time(_SECONDS_TO_FACTOR * unknowns**1.5 * (dimension > 1))


def _in_factor(unknowns: float, dimension: int) -> float:
    each, power = _FILL[dimension]
    return each * unknowns ** (1 + power)


class GalerkinSystem:
    """Weights are the fields' values at the nodes. A pressure has them too, though it is a degree lower."""

    def __init__(self, setup: Setup, mesh: Mesh, degree: int, time: float | None = None) -> None:
        self.setup, self.form, self.mesh, self.degree, self.time = setup, setup.form, mesh, degree, time
        setup.budget.check_room(numbers_needed(self.form, mesh, degree))
        self.space = LagrangeSpace(mesh, degree)
        self.assembler = Assembler(self.form, self.space, setup.budget)

    @cached_property
    def lower(self) -> "GalerkinSystem | None":
        return GalerkinSystem(self.setup, self.mesh, self.degree - 1, self.time) if self.degree > 1 else None

    @cached_property
    def constraints(self) -> Constraints:
        of_pressures = (self.lower or self).space if self.form.pressures else None
        return Constraints(self.form, self.space, of_pressures, self.time)

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.form, self.space)

    def admissible(self, weights: np.ndarray) -> np.ndarray:
        """With the pressures at their own degree, and each field zero outside its regions."""
        if (scope := self.form.problem.scope).homes:
            weights = weights * scope.presence[self.space.regions]
        if (pressures := list(self.form.pressures)) and self.lower:
            weights, lower = weights.copy(), self.lower.space
            weights[:, pressures] = self.space.converted(
                lower.converted(weights[:, pressures], self.space), lower
            )
        return weights

    def lowered(self, weights: np.ndarray) -> np.ndarray:
        assert self.lower
        return self.lower.admissible(self.lower.space.converted(weights, self.space))

    def squares(self, weights: np.ndarray) -> Float[np.ndarray, "cells m"]:
        """The integral of each field's square over each cell, taken as straight."""
        local = weights.T.take(self.space.nodes, axis=1)
        mass = moments(self.mesh.dimension, self.degree)[0, :, 0]
        return self.mesh.volumes[:, None] * np.abs(np.vecdot(local, local @ mass)).T

    def means(self, weights: np.ndarray) -> Float[np.ndarray, "cells m"]:
        shares = moments(self.mesh.dimension, self.degree)[0, :, 0].sum(axis=0)
        return (weights.T.take(self.space.nodes, axis=1) @ shares).T

    def rms(self, weights: np.ndarray) -> Sizes:
        return np.sqrt(self.squares(weights).sum(axis=0) / self.mesh.volumes.sum())

    def residual(self, weights: np.ndarray, parameters: Parameters) -> WeakResidual:
        try:
            vector, _ = self.assembler.assemble(weights, parameters, with_matrix=False)
            misses, totals = (
                self.constraints.misses(weights, parameters)[0],
                self.totals.linearise(weights, parameters)[0],
            )
        except NotConverged as stop:
            if stop.cause is Cause.TIME:
                raise
            return WeakResidual(weights, parameters, flaw=stop.finding)
        return WeakResidual(weights, parameters, vector, misses, totals)


class GalerkinJacobian:
    """`rate` adds a step of one over that length in pseudo-time, in which every field diffuses at unit speed.

    It has the `residual` at its own weights. A `transposed` one serves an adjoint.
    """

    def __init__(
        self,
        system: GalerkinSystem,
        weights: np.ndarray,
        parameters: Parameters,
        rate: float = 0.0,
        transposed: bool = False,
    ) -> None:
        self.system, self.rate, self.form = system, rate, system.form
        vector, matrix = system.assembler.assemble(weights, parameters, with_matrix=True)
        misses, slopes = system.constraints.misses(weights, parameters)
        totals, rows = system.totals.linearise(weights, parameters)
        self.residual = WeakResidual(weights, parameters, vector, misses, totals)
        self.reduction = system.constraints.reduction(slopes)
        if rate:
            matrix = matrix + rate * self.inertia
        sources, self.transposed = system.totals.sources(rows), transposed
        if transposed:
            matrix, rows, sources = linear.transposed(matrix), sources, rows
            self.reduction = self.reduction._replace(trial=self.reduction.test, test=self.reduction.trial)
        is_pressure = np.tile(np.isin(range(self.form.fields), self.form.pressures), system.space.size)
        pressures = np.flatnonzero(is_pressure @ abs(self.reduction.test))
        self.operator = linear.ReducedMatrix(matrix, self.reduction, pressures, bool(len(rows)))
        self.rows, self.sources = rows, sources
        self.columns = self.sources @ self.operator.test.T
        self._column_sizes = np.linalg.norm(self.columns, axis=1) + 1e-300
        self.columns /= self._column_sizes[:, None]
        self.multipliers = np.zeros(len(rows))

    @property
    def couplings(self) -> Couplings:
        return self.form.survey.couplings

    @cached_property
    def inertia(self) -> Any:
        return sparse.kron(self.system.assembler.mass, sparse.diags_array(self.form.diffusivities), "csr")

    @cached_property
    def lower(self) -> "GalerkinJacobian":
        assert self.system.lower
        weights = self.system.lowered(self.residual.weights)
        return GalerkinJacobian(
            self.system.lower, weights, self.residual.parameters, self.rate, self.transposed
        )

    @property
    def solver(self) -> Solver:
        system = self.system
        if system.mesh.dimension < 3 or len(self.operator) <= MOST_TO_FACTOR or not system.lower:
            return max(system.setup.solver, Solver.FACTOR)
        is_positive = self.operator.is_symmetric and self.operator.signs.min() > 0 and not self.form.pressures
        return max(system.setup.solver, Solver.CHEBYSHEV if is_positive else Solver.SCHWARZ)

    @property
    def factored(self) -> "GalerkinJacobian":
        """The highest degree that has a factor."""
        return self if self.solver >= Solver.FACTOR else self.lower.factored

    @cached_property
    def inverse(self) -> Any:
        operator, budget = self.operator, self.system.setup.budget
        if self.solver >= Solver.FACTOR:
            return self.factor_of(operator.explicit, self.solver is Solver.PIVOTING)
        # On coarse cells, a flow's second degree rings, and does more harm than the stabilised first.
        if self.form.pressures:
            below = self._at_first_degree()
            inverse = linear.SparseFactor(below.operator.explicit, below.operator.shifts_in_cycles)
        else:
            below, inverse = self.lower, self.lower.inverse
        lift = sparse.kron(
            self.system.space.interpolation(below.system.space), sparse.eye_array(self.form.fields)
        )
        unscaled = sparse.diags_array(1 / operator.scales) @ self.reduction.restriction
        up = unscaled @ (lift.tocsr() @ below.operator.trial)
        coarse = linear.Coarse(inverse, up.T, up)
        if self.solver is Solver.CHEBYSHEV:
            return linear.ChebyshevCycle(operator, coarse)
        budget.check_room(4 * operator.explicit.nnz + 2 * _UNKNOWNS_IN_A_SUBDOMAIN * len(operator))
        return linear.SchwarzCycle(operator, coarse, self._subdomains(), budget)

    def factor_of(self, matrix: Any, pivots: bool) -> linear.SparseFactor:
        """Of a matrix on the same free directions."""
        check_factor_fits(self.system.setup.budget, len(self.operator), self.system.mesh.dimension)
        return linear.SparseFactor(matrix, self.operator.shifts, pivots)

    def step(self, residual: WeakResidual, negligible: Sizes) -> np.ndarray:
        """It keeps the `multipliers` of the totals that go with the step."""
        lifted, operator = self.reduction.lift @ residual.misses, self.operator
        vector = residual.vector.ravel() + (operator.full @ lifted if lifted.any() else 0)
        totals = (residual.totals + self.rows @ lifted) / self.row_sizes
        found = self.solve(-np.concatenate([operator.test @ vector, totals]), negligible)
        self.multipliers = found[len(operator) :] / self._column_sizes
        return self.expanded(found) + lifted.reshape(residual.weights.shape)

    def solve(self, vector: np.ndarray, negligible: Sizes) -> np.ndarray:
        """For the operator with its border, until an error with that root mean square is left."""
        while len(vector) and vector.any():
            setup = self.system.setup
            if (solver := self.solver) >= Solver.FACTOR:
                found, is_solved = linear.refined(*self._bordered, vector)
            else:
                found = self._bordered[1](vector)
                share = np.min(negligible / (self.system.rms(self.expanded(found)) + 1e-300))
                is_positive = solver is Solver.CHEBYSHEV and not len(self.rows)
                if share > 1:
                    return found
                is_last = self.form.is_linear or self.transposed
                share = np.clip(max(share, _SHARE_IF_NONLINEAR * (not is_last)), *_SHARES)
                found, is_solved = linear.krylov(
                    *self._bordered, vector, share, is_positive, setup.budget.check_time
                )
            if is_solved or solver is Solver.PIVOTING or (solver is Solver.FACTOR and self.is_singular):
                return found
            setup.solver = Solver(solver + 1)
            self._forget()
        return np.zeros(len(vector))

    def expanded(self, solved: np.ndarray) -> np.ndarray:
        return (self.operator.trial @ solved[: len(self.operator)]).reshape(-1, self.form.fields)

    @cached_property
    def weakest_mode(self) -> tuple[np.ndarray, float]:
        """By inverse iteration with the factor: the fields, and their residual beside their own size."""
        size, (product, inverse) = len(self.operator), self._bordered
        vector = np.pad(np.random.default_rng(0).uniform(-1, 2, size), (0, len(self.rows)))
        for _ in range(3):
            vector[size:] = 0
            vector = inverse(vector)
            vector /= np.linalg.norm(vector[:size]) + 1e-300
        return self.expanded(vector), float(np.linalg.norm(product(vector))) if size else 1.0

    @property
    def is_singular(self) -> bool:
        return not self.weakest_mode[1] > 1e-14

    @property
    def is_stable(self) -> bool:
        """Whether no mode grows faster than the `rate`. A flow's pressures make this say nothing."""
        return not self.factored.inverse.negative_pivots

    def norm(self, residual: WeakResidual) -> float:
        lifted = self.reduction.lift @ residual.misses
        return float(
            np.linalg.norm(self.operator.test @ (residual.vector.ravel() + self.operator.full @ lifted))
        )

    def holds_at(self, residual: WeakResidual) -> bool:
        return self.form.is_linear

    def is_stale(self, weights: np.ndarray) -> bool:
        return False

    @cached_property
    def row_sizes(self) -> np.ndarray:
        return np.linalg.norm(self.rows @ self.operator.trial, axis=1) + 1e-300

    @cached_property
    def _bordered(self) -> tuple[linear.LinearMap, linear.LinearMap]:
        rows = self.rows @ self.operator.trial / self.row_sizes[:, None]
        return linear.bordered(self.operator.__matmul__, self.inverse, rows, self.columns)

    def _at_first_degree(self) -> "GalerkinJacobian":
        first = self.system
        while first.lower:
            first = first.lower
        weights = first.space.converted(self.residual.weights, self.system.space)
        return GalerkinJacobian(first, weights, self.residual.parameters, self.rate, self.transposed)

    def _forget(self) -> None:
        for name in "inverse", "_bordered", "weakest_mode":
            vars(self).pop(name, None)
        if "lower" in vars(self):
            self.lower._forget()

    def _subdomains(self) -> list[np.ndarray]:
        """The unknowns that lie wholly within the cells round each compact group of vertices.

        A pressure that lacked some of the velocities round it would be corrected far too much.
        """
        space, mesh = self.system.space, self.system.mesh
        count = 2 ** int(np.log2(len(self.operator) / _UNKNOWNS_IN_A_SUBDOMAIN))
        groups = np.zeros(mesh.cells.max() + 1, int)
        groups[mesh.cells[mesh.compact_order]] = (np.arange(len(mesh)) * count // len(mesh))[:, None]
        members = incidence_of(groups[mesh.cells], count).T.tocsr()
        members.sum_duplicates()
        by_node = incidence_of(
            np.arange(space.size * self.form.fields).reshape(space.size, -1), self.operator.trial.shape[0]
        )
        supports = (incidence_of(space.nodes, space.size) @ (by_node @ (self.operator.trial != 0))).astype(
            int
        )
        within, cells = members.astype(int) @ supports, supports.sum(axis=0)
        within.sort_indices()
        rows = zip(
            *(np.split(own, within.indptr[1:-1]) for own in (within.indices, within.data)), strict=True
        )
        return [whole for own, counts in rows if len(whole := own[counts == cells[own]])]
