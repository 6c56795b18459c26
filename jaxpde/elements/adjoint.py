"""The derivatives of an integral in every coefficient, by the transposed equations at two degrees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers import adjoint
from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.adjoint import Derivatives, Leaves
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.history import History
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement
from jaxpde.elements.adapt.features import first_mesh
from jaxpde.elements.adapt.marking import Marks
from jaxpde.elements.algebra.spaces import LagrangeSpace, shapes
from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem, WeakResidual
from jaxpde.elements.discretisation import ElementDiscretisation
from jaxpde.elements.members import at_nodes
from jaxpde.elements.poles import Poles
from jaxpde.elements.pullbacks import Sought, negligible_parts
from jaxpde.elements.scheme import ElementScheme
from jaxpde.elements.tangents import Tangents
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.form import WeakForm
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.expansion import expand
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.polynomials import Orders
from jaxpde.solution import Solution
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites import Site

# The adjoint's cells may be so many times the solution's, and some more.
_MOST_GROWTH, _MOST_FURTHER = 4, 500
_UNMARKED = 0.1  # the share of the two degrees' difference that a round leaves alone
_ROUNDING = 1e-8  # of a slope, beside its field


def sensitivities(
    problem: Formulation,
    solution: Solution,
    quantity: Quantity,
    sites: Callable[[Approximation], Sequence[Site]],
) -> Leaves:
    """The derivative of the integral over the sites, in each leaf that a user gave."""
    kind: Any = Tangents if TIME in problem.domain.bounds else _Adjoint
    made = partial(kind, Sought(problem, solution, quantity, sites))
    with ElementScheme.context():
        return adjoint.sensitivities(problem, quantity, max(solution.report.error.values()), made)


@dataclass
class _Adjoint:
    sought: Sought
    names: Sequence[str]
    budget: Budget

    def __post_init__(self) -> None:
        self.problem, self.solution = self.sought.problem, self.sought.solution
        fields: Any = self.solution.ansatz
        self.parameters, self.rng = Parameters.first(self.problem), np.random.default_rng(0)
        scheme = ElementScheme(Survey(self.problem), self.budget, History(ElementScheme.name))
        goal, mesh = Goal(max(*self.solution.report.error.values(), 1e-12)), fields.mesh
        if stirred := self.sought.stirred:
            mesh = first_mesh(WeakForm(Survey(stirred)), goal.tolerance, self.budget).mesh
        system = GalerkinSystem(scheme.setup, self.sought.cut_at_knots(mesh), fields.degree)
        first = ElementDiscretisation(system, Poles({}), fields.origin, 0.0)
        self.fields = Refinement(scheme, first, at_nodes(fields, system.space), self.parameters, goal)
        while stirred and len(self.fields.discretisation) < len(fields.mesh):
            estimate = self.fields.discretisation.estimate(result := self.fields.solve())
            if estimate.worst <= goal.tolerance:
                break
            self.fields.estimates.append(estimate)
            self.fields.refine(self.fields.discretisation.mark(result, estimate))
        self.most = _MOST_GROWTH * len(self.fields.discretisation) + _MOST_FURTHER

    def derivatives(self) -> Derivatives:
        discretisation: Any = self.fields.discretisation
        system = discretisation.system
        if system.mesh is not self.solution.approximation.mesh:
            self.fields.solve()
        self.fields.result, weights = None, self.fields.weights
        load, direct = self._load(system.space, discretisation.ansatz(weights, self.parameters))
        jacobian = GalerkinJacobian(system, weights, self.parameters, transposed=True)
        high = _Multipliers.of(jacobian, load)
        low = _Multipliers.of(jacobian.lower, system.space.interpolation(system.lower.space).T @ load)
        self.gaps = sum(
            _energies(system, own - system.space.converted(other, system.lower.space), own)
            for own, other in ((high.tests, low.tests), (high.weights, low.weights))
        )
        found = [self._summed([direct, *own.pulled_back(self.parameters, np.ones)]) for own in (high, low)]
        parts = self._summed(
            [*low.pulled_back(self.parameters, lambda n: self.rng.choice([-1.0, 1.0], size=n))]
        )
        least = negligible_parts(self.problem, found[0])
        return Derivatives(found[0], found[1], {name: np.hypot(parts[name], least[name]) for name in parts})

    def refine(self, direction: Mapping[str, np.ndarray]) -> bool:
        """Where the two degrees differ in the fields or in the adjoint, which serves every direction."""
        discretisation: Any = self.fields.discretisation
        if may_grow := len(discretisation) <= self.most:
            order, times = np.argsort(self.gaps), np.zeros(len(discretisation), int)
            times[order[np.cumsum(np.sort(self.gaps)) >= _UNMARKED * np.sum(self.gaps)]] = 2
            marks = Marks(times, None, discretisation.degree)
            self.fields.discretisation, self.fields.weights = discretisation.finer(self.fields.weights, marks)
        return may_grow

    def _summed(self, parts: Sequence[Mapping[str, Any]]) -> Leaves:
        return {name: np.sum([own[name] for own in parts], axis=0) for name in self.names}

    def _load(self, space: LagrangeSpace, ansatz: Any) -> tuple[Float[np.ndarray, "size m"], Leaves]:
        """The integral's slopes in the weights, and its own in the coefficients."""
        names = self.problem.names
        expansion = expand(self.sought.quantity.formula.reads, names, names.coordinates)
        load, direct = np.zeros((space.size, len(names.fields))), []
        for nodes, slopes, own in self.sought.slopes(ansatz, self.parameters):
            direct.append(own)
            plains = expansion.to_plain(slopes.T[None], nodes.normals)[0]
            for (field, orders), factors in zip(expansion.plains, plains, strict=True):
                pulls = factors[:, None] * _shape_derivatives(space, nodes, orders)
                load[:, field] += np.bincount(space.nodes[nodes.cells].ravel(), pulls.ravel(), space.size)
        return load, self._summed(direct)


@dataclass(frozen=True)
class _Multipliers:
    """How much the integral falls as each part of the residual at these `weights` rises."""

    system: GalerkinSystem
    weights: Float[np.ndarray, "size m"]
    tests: Float[np.ndarray, "size m"]
    misses: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, transposed: GalerkinJacobian, load: Float[np.ndarray, "size m"]) -> "_Multipliers":
        own = transposed.residual
        pull = WeakResidual(own.weights, own.parameters, -load, 0 * own.misses, 0 * own.totals)
        tests, totals = transposed.step(pull, np.zeros(load.shape[1])), transposed.multipliers
        reactions = transposed.operator.full @ tests.ravel() + totals @ transposed.sources - load.ravel()
        return cls(transposed.system, own.weights, tests, transposed.reduction.lift.T @ reactions, totals)

    def pulled_back(self, parameters: Parameters, signs: Callable[[Any], np.ndarray]) -> Iterator[Any]:
        """Parts that add up to the derivatives. With random `signs`, their sum has the size of the parts."""
        form, data = self.system.form, self.system.form.coefficients(parameters, self.system.degree)
        for integrand, block, factors in self._factors(parameters):
            batch, factors = block.batch(self.weights, parameters), -factors * signs(factors.shape)
            if any(integrand is edge.integrand for edge in form.edges):
                yield integrand.pull_back(data, batch, factors[:, :, :1])
            else:
                yield kernels.pull_back(integrand, data, batch, factors)

    def _factors(self, parameters: Parameters) -> Iterator[tuple[Any, Any, np.ndarray]]:
        system, done = self.system, 0
        for _, integrand, block in system.assembler.integrations:
            yield integrand, block, block.batch(self.tests, parameters).jets
        for (_, integrand, block), _, kinds in system.constraints.parts:
            own = self.misses[done : (done := done + kinds.fixes.size)].reshape(kinds.fixes.T.shape).T
            yield integrand, block, (own * kinds.fixes)[None, :, None]
        done = 0
        for term, integrations in zip(system.form.totals, system.totals.parts, strict=True):
            own = self.totals[done : (done := done + term.size)]
            for _, integrand, block in integrations:
                yield integrand, block, np.outer(own, np.ones(len(block.cells) * block.count))[None, :, None]


def _shape_derivatives(space: LagrangeSpace, nodes: Nodes, orders: Orders) -> Float[np.ndarray, "n nodes"]:
    """Beyond the first, a derivative is interpolated in its cell, as a solution's is."""
    assert nodes.barycentric is not None
    mesh, axes = space.mesh, np.repeat(np.arange(len(orders)), orders)
    table = shapes(nodes.barycentric, space.degree)
    if not len(axes):
        return table[0]
    inverses = simplex.inverted(mesh.tangents(nodes.barycentric[:, None], nodes.cells))[0]
    found = np.einsum("qa,aqn->qn", inverses[:, 0, axes[0]], table[1:])
    for axis in axes[:0:-1]:
        lattice = simplex.nodes(mesh.dimension, space.degree)
        inverses = simplex.inverted(mesh.tangents(lattice, nodes.cells))[0][:, :, axis]
        found = np.tensordot(found[..., None] * inverses, shapes(lattice, space.degree)[1:], ((2, 1), (0, 1)))
    return found


def _energies(system: GalerkinSystem, gap: np.ndarray, whole: np.ndarray) -> Float[np.ndarray, " cells"]:
    """Roughly, the squared slopes of the gap in each cell, beside the size of each field.

    If it is mere rounding, the degrees differ by their quadrature alone, and each cell counts by its volume.
    """
    shares = system.mesh.volumes / system.mesh.volumes.sum()
    diffusing = ~np.isin(range(system.form.fields), system.form.pressures)
    squares = system.squares(gap) @ (diffusing / (np.var(whole, axis=0) + 1e-300))
    return squares / shares ** (2 / system.mesh.dimension) + _ROUNDING**2 * system.mesh.volumes
