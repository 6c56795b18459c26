"""Where the modes' errors lie. That of an eigenvalue is the energy of its shape's, which sums over cells."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Goal, Norms
from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.drivers.modes.comparison import Comparison
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Outcome
from jaxpde.elements.adapt import estimation
from jaxpde.elements.adapt.marking import Marks, marked
from jaxpde.elements.algebra.assembly import incidence_of
from jaxpde.elements.algebra.spaces import shapes
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.ansatz import ElementFields
from jaxpde.elements.modes.pencil import ElementPencil
from jaxpde.geometry.mesh import simplex
from jaxpde.physics.scales.balance import natural_sizes
from jaxpde.solution.findings import Cause, Finding

# An integral or a value below this share of what a mode of that height could have is zero.
_CANCELLED = 1e-3


@dataclass(frozen=True)
class ElementShapes:
    """`weights` has the modes, and then their counterparts of each lower degree.

    `shares` are each cell's of a mode's error. `around` has the energy round each cell of the last change
    and of the one before, and `slopes` the last one's at the vertices, all over the last one's whole energy.
    """

    system: GalerkinSystem
    origin: str
    floor: float
    has_mass: np.ndarray
    weights: Float[np.ndarray, "degrees k size m"]
    shares: Float[np.ndarray, "k cells"]
    around: Float[np.ndarray, "2 k cells"]
    slopes: Float[np.ndarray, "k cells d+1"]
    tails: Float[np.ndarray, " k"]
    ratios: Float[np.ndarray, " k"]

    @classmethod
    def of(cls, pencil: ElementPencil, comparison: Comparison, origin: str, floor: float) -> "ElementShapes":
        system, mesh = pencil.system, pencil.system.mesh
        weights = np.array([pencil.expanded(own) for own in (comparison.vectors, *comparison.counterparts)])
        units = np.array([1 / _sizes(system, own) for own in weights[0]])[:, None]
        levels = weights[0], *map(pencil.expanded, comparison.projections)
        changes = [(one - other) * units for one, other in pairwise(levels)]
        energies = np.array([_energies(system, own) for own in changes]) * estimation.stiffness_of(system)
        whole = energies[0].sum(axis=1, keepdims=True) + 1e-300
        energies = energies / whole
        if len(changes) == 1:
            energies = np.array([energies[0], energies[0] / estimation.USUAL**2])
        incidence = incidence_of(mesh.cells, mesh.cells.max() + 1).astype(float)
        around = np.array([(incidence @ (incidence.T @ own.T)).T for own in energies]) + 1e-300
        tails = estimation.tail((around[0] / around[1])[..., None], np.array([system.degree]), 1)[..., 0]
        shares = energies[0] * tails
        slopes = np.array([estimation.slopes_at_vertices(system, own).sum(axis=2) for own in changes[0]])
        tails = shares.sum(axis=1)
        return cls(
            system,
            origin,
            floor,
            pencil.has_mass,
            weights,
            shares / (tails[:, None] + 1e-300),
            around,
            slopes / whole[..., None],
            np.maximum(tails, tails[tails > 0].min(initial=1)),
            np.minimum(energies[0].sum(axis=1) / (energies[1].sum(axis=1) + 1e-300), 1),
        )

    def place(self, excesses: np.ndarray) -> dict[str, float]:
        return self.system.form.place(
            self.system.mesh.corners[(excesses @ self.shares).argmax()].mean(axis=0)
        )

    def marks(self, excesses: np.ndarray, tolerance: float) -> Marks:
        """Marking takes a norm of the error, which is the root of an eigenvalue's."""
        mesh, votes = self.system.mesh, excesses**2 * (excesses > 0.5) / excesses.max()
        last, before = votes @ self.around + 1e-300
        shares, ratios, one = votes @ self.shares, np.sqrt(last / before), np.ones(1)
        estimate = estimation.CellEstimate(
            absolute=np.sqrt(tolerance * excesses.max()) * one,
            references=one,
            norms=Norms(one, one),
            shares=shares,
            ratios=ratios,
            gain=np.sqrt(shares @ ratios**2 / shares.sum()),
            steepest=mesh.cells[np.arange(len(mesh)), np.tensordot(votes, self.slopes, 1).argmax(axis=1)],
            poorer=one,
            raisers=(nowhere := np.zeros(len(mesh), bool)),
        )
        return marked(mesh, self.system.degree, estimate, np.sqrt(2 * tolerance), nowhere)

    def outcome(self, number: int, parameters: Parameters) -> Outcome:
        system, space, nothing = self.system, self.system.space, np.zeros(self.system.form.fields)
        moving = self.weights[0, number][:, self.has_mass]
        levels = self.weights[:, number] / moving.flat[np.abs(moving).argmax()]
        factor = _stated_size(system, levels[0], parameters)
        remarks = () if factor else (Finding.of(Cause.MODE_NOT_SIZED, term=system.totals.names[0]),)
        weights, *poorer = levels * (factor or 1.0)
        goal = Goal(1.0, _sizes(system, weights))
        result = NewtonResult(None, parameters, goal, weights, None, None, 0 * weights, nothing, 0, True)
        fields = parameters.problem.names, space.mesh, space.coefficients(weights)
        ansatz = ElementFields(
            *fields, parameters.unknowns, parameters.vector, self.origin, space.coefficients(poorer[0])
        )
        errors = estimation.estimated(system, result, poorer, self.floor).errors
        return Outcome(ansatz, parameters, errors, remarks)


def _sizes(system: GalerkinSystem, weights: np.ndarray) -> np.ndarray:
    """That of the whole mode in each field's units, since a field may have no part in it."""
    own = system.rms(weights)
    return np.maximum(own, natural_sizes(system.form.survey.couplings, own)) + 1e-300


def _energies(system: GalerkinSystem, changes: Any) -> Float[np.ndarray, "k cells"]:
    """The integrals of the squared gradients, with the cells taken as straight. A pressure has none."""
    mesh, found = system.mesh, []
    inverses = simplex.inverted(mesh.corners[:, 1:] - mesh.corners[:, :1])[0]
    points, rule = simplex.quadrature(mesh.dimension, 2 * system.degree - 2)
    table = np.concatenate(np.sqrt(rule / rule.sum())[:, None] * shapes(points, system.degree)[1:])
    for own in np.delete(changes, system.form.pressures, axis=2):
        along_edges = (table @ own[system.space.nodes]).reshape(len(mesh), mesh.dimension, -1)
        found.append(mesh.volumes * np.sum((inverses @ along_edges) ** 2, axis=(1, 2)))
    return np.array(found)


def _stated_size(system: GalerkinSystem, weights: np.ndarray, parameters: Parameters) -> float | None:
    """The factor that makes the mode meet the condition on its size, if any does."""
    if not system.form.totals:
        return 1.0
    (start, _), (once, slopes), (twice, _) = (
        [own[0] for own in system.totals.linearise(factor * weights, parameters)] for factor in (0, 1, 2)
    )
    most = np.abs(slopes).reshape(weights.shape).sum(axis=0) @ np.abs(weights).max(axis=0)
    ratio, degree = start / (start - once), np.log2((twice - start) / (once - start))
    factor = np.sign(ratio) * np.abs(ratio) ** (1 / degree)
    if not (abs(once - start) > _CANCELLED * most and np.isfinite(factor)):
        return None
    miss = system.totals.linearise(factor * weights, parameters)[0][0]
    return float(factor) if abs(miss) < _CANCELLED**2 * abs(start) else None
