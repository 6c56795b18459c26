"""What is wrong, and where, when finer patches do not help."""

import numpy as np

from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.patches.rounds.estimate import SATURATED, PatchEstimate
from jaxpde.patches.rows.mesh import PatchMesh
from jaxpde.solution.findings import Cause, NotConverged

# A shock is a front this high, beside the field's spread, that a patch this narrow cannot hold.
_SHOCK_HEIGHT, _SHOCK_WIDTH = 0.01, 1e-3
_DRIVEN = 1e-5  # a residual above this share of the drive is not rounding


def contradiction(mesh: PatchMesh, estimate: PatchEstimate) -> NotConverged:
    """It names the condition with the largest residual, and where that is."""
    parts = np.split(estimate.rows, mesh.offsets[1:])[:-1]
    conditions = [n for n, block in enumerate(mesh.blocks) if n and block.term in mesh.layout.terms]
    number = max(conditions or [0], key=lambda n: np.linalg.norm(parts[n]))
    block, place = mesh.blocks[number], None
    if not block.summed:
        sizes = np.abs(parts[number]).reshape(block.term.size, -1) / np.sqrt(block.shares)
        place = mesh.layout.place(block.points[sizes.max(axis=0).argmax()])
    return NotConverged.of(Cause.CONTRADICTION, None, place, term=block.term.name)


def resonance(result: NewtonResult, estimate: PatchEstimate) -> NotConverged | None:
    """A free mode that is also driven has no steady size."""
    system, driven = result.jacobian, result.jacobian.mesh.layout.survey.driven
    size = np.min(np.where(driven > 0, driven, estimate.references) / system.proportions)
    if estimate.saturation > SATURATED and np.linalg.norm(estimate.rows) > _DRIVEN * size:
        return contradiction(system.mesh, estimate) if result.linear else NotConverged.of(Cause.DIVERGED)
    return None


def check_for_shock(result: NewtonResult, last_round: bool) -> None:
    """Without diffusion the equation does not say how fast a shock moves, and a fit may find any speed."""
    system, mesh = result.jacobian, result.jacobian.mesh
    layout, balance = mesh.layout, system.balance
    in_space = balance.orders[:, : layout.space_dimension].sum(axis=1)[balance.slopes.any(axis=(0, 1))]
    if (
        in_space.max(initial=0) != 1
        or layout.dimension == 1
        or not mesh.layout.survey.has_nonlinear_transport
    ):
        return
    heights = np.max(np.linalg.norm(mesh.highest_modes(result.weights), axis=1) / system.spreads, axis=1)
    if not last_round:
        heights *= ((mesh.high - mesh.low) / (layout.high - layout.low))[:, : layout.space_dimension].min(
            axis=1
        ) < _SHOCK_WIDTH
    if heights.max() > _SHOCK_HEIGHT:
        raise NotConverged.of(Cause.SHOCK, place=layout.place((mesh.low + mesh.high)[heights.argmax()] / 2))
