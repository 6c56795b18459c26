"""A mesh of patches as the drivers take it. Weights are Legendre coefficients, up to the richer degree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.accuracy import Norms, Sizes
from jaxpde.drivers.continuation import MOST_PECLET
from jaxpde.drivers.discretisation import NewtonResult, SpareConditions
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.algebra.system import System, Workspace
from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.overlay import restricted
from jaxpde.patches.basis.piecewise import REACH
from jaxpde.patches.layout.patches import Cutter
from jaxpde.patches.rounds import refine
from jaxpde.patches.rounds.audit import audit
from jaxpde.patches.rounds.estimate import PatchEstimate, estimate, weighted_residual
from jaxpde.patches.rows.mesh import Coefficients, Evaluation, PatchMesh
from jaxpde.patches.rows.ties import ENRICHMENT
from jaxpde.patches.rows.weights import Balance

# Below this share, what the fields cannot absorb of an unknown's change is only the mesh's own error.
_OVERDETERMINED = 0.02


@dataclass(frozen=True)
class Collocation:
    """The strong form at each patch's Gauss points, met by least squares."""

    mesh: PatchMesh
    cutter: Cutter
    workspace: Workspace

    @property
    def degree(self) -> int:
        return self.mesh.degree

    def __len__(self) -> int:
        return len(self.mesh)

    def residual(self, weights: Coefficients, parameters: Parameters) -> Evaluation:
        return self.mesh.evaluate(weights, parameters)

    def jacobian(self, residual: Evaluation, damping: float = 0.0) -> System:
        return System(residual, self.workspace, damping)

    def norms(self, weights: Coefficients) -> Norms:
        return self.mesh.norms(weights)

    def unresolved(self, weights: Coefficients) -> Sizes:
        return self.mesh.rms(self.mesh.highest_modes(weights))

    def peclet(self, weights: Coefficients, parameters: Parameters) -> float:
        """Transport by the fields needs a first guess at them, which one Newton step gives."""
        if (evaluation := self.residual(weights, parameters)).flaw:
            return 0.0
        peclet = Balance.of(evaluation).peclet
        is_carried = np.any(
            self.mesh.blocks[0].orders[:, : self.mesh.layout.space_dimension].sum(axis=1) == 1
        )
        if peclet > MOST_PECLET or not (is_carried and self.mesh.layout.survey.has_nonlinear_transport):
            return peclet
        step = self.jacobian(evaluation).step(evaluation, np.zeros(self.mesh.layout.fields))
        evaluation = self.residual(weights + step, parameters)
        return 0.0 if evaluation.flaw else Balance.of(evaluation).peclet

    def estimate(self, result: NewtonResult) -> PatchEstimate:
        return estimate(result, weighted_residual(result))

    def audit(
        self, result: NewtonResult, estimates: Sequence[PatchEstimate], stalled: bool
    ) -> refine.Cuts | None:
        return audit(result, estimates, stalled)

    def mark(self, result: NewtonResult, estimate: PatchEstimate) -> refine.Cuts:
        return refine.choose_cuts(
            result.jacobian, estimate.indicators, estimate.worst / result.goal.tolerance
        )

    def refined(
        self, result: NewtonResult, estimate: PatchEstimate, marks: refine.Cuts
    ) -> "tuple[Collocation, Coefficients] | None":
        mesh = self.mesh
        if not marks:
            return self, result.weights
        if refine.wants_higher_degree(mesh, estimate, marks, result.goal.tolerance):
            patches, degree = list(mesh.patches), mesh.degree + ENRICHMENT
        else:
            patches, degree = list(refine.cut(self.cutter, mesh, marks)), mesh.degree
            if len(patches) == len(mesh):
                return None
        finer = PatchMesh(mesh.layout, patches, degree, mesh.before)
        for cell in {p.cell for p in mesh.patches} - {p.cell for p in patches if degree == mesh.degree}:
            cell.forget()
        return replace(self, mesh=finer), restricted(mesh.piecewise(result.weights), finer.boxes)

    def response(self, result: NewtonResult) -> "_Response":
        system, mesh = result.jacobian, self.mesh
        direct = system.weights(mesh.evaluate(result.weights, result.parameters).by_unknowns())
        vectors = system.solve(-direct, False)
        rows = direct + system.times(vectors, False)
        rows *= np.linalg.norm(rows, axis=0) > _OVERDETERMINED * np.linalg.norm(direct, axis=0)
        return _Response(mesh, result, vectors.reshape(*result.weights.shape, -1), rows)

    def ansatz(self, weights: Coefficients, parameters: Parameters) -> Patchwork:
        return Patchwork.of(
            self.mesh.layout, self.mesh.piecewise(weights).at_degree(self.degree), parameters.vector
        )


@dataclass(frozen=True)
class _Response:
    """`rows` is the change in the weighted rows that the fields cannot absorb."""

    mesh: PatchMesh
    result: NewtonResult
    own: Float[np.ndarray, "patches modes fields unknowns"]
    rows: Float[np.ndarray, "rows unknowns"]

    @cached_property
    def weights(self) -> Float[np.ndarray, "patches modes fields unknowns"]:
        return self.mesh.to_legendre(self.own.reshape(*self.own.shape[:2], -1)).reshape(self.own.shape)

    def at(self, points: np.ndarray, regions: np.ndarray) -> Float[np.ndarray, "fields m unknowns"]:
        mesh, points = self.mesh, self.mesh.layout.from_problem(points)
        boxes = mesh.boxes.tree.find(points, regions)
        unit = polynomials.to_unit(points, mesh.low[boxes], mesh.high[boxes]).clip(-REACH, REACH)
        modes = polynomials.table(polynomials.lines(unit, mesh.boxes.degree), (0,) * mesh.layout.dimension)
        values = np.zeros((len(points), *self.own.shape[2:]))
        for box in np.unique(boxes):
            values[boxes == box] = np.tensordot(modes[:, boxes == box].T, self.weights[box], 1)
        return values.swapaxes(0, 1)

    def conditions(self, result: NewtonResult) -> list[SpareConditions]:
        spare = [SpareConditions(weighted_residual(result), self.rows, False)] if self.rows.any() else []
        return self._on_unknowns_alone(result) + spare

    def enriched(self) -> tuple[Patchwork, list[SpareConditions]]:
        result, mesh, system = self.result, self.mesh, self.result.jacobian
        correction = system.cancel(rows := weighted_residual(result), True)
        spare = (
            [SpareConditions(rows + system.change(correction), self.rows, False)] if self.rows.any() else []
        )
        richer = mesh.piecewise(result.weights + mesh.to_legendre(correction))
        return Patchwork.of(mesh.layout, richer, result.parameters.vector), self._on_unknowns_alone(
            result
        ) + spare

    def estimate(self, change: np.ndarray) -> PatchEstimate:
        return estimate(self.result, weighted_residual(self.result) + self.rows @ change, self.own @ change)

    def _on_unknowns_alone(self, result: NewtonResult) -> list[SpareConditions]:
        pairs = zip(self.mesh.blocks, result.jacobian.weights.blocks, strict=True)
        found = (block.linearise(result.weights, result.parameters) for block, own in pairs if not own.any())
        return [
            SpareConditions(own.residuals.ravel(), own.by_unknowns.reshape(own.residuals.size, -1), True)
            for own in found
        ]
