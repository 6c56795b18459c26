"""The error of a fit, from solving for it in a richer space, and the patches that cause it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import FAR_ABOVE, references
from jaxpde.drivers.discretisation import Estimate, NewtonResult
from jaxpde.drivers.newton import NEGLIGIBLE
from jaxpde.patches.algebra.system import Columns, System
from jaxpde.patches.rounds.uniqueness import Uniqueness, weakest_mode
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh
from jaxpde.solution.findings import Cause, Finding

# The squared residual over the part of it that the richer space removes. Above this, it removes nothing.
SATURATED = 400.0
# At a singularity the error is above the correction, by about this power of that ratio.
_POWER_OF_SATURATION = 0.75
_SECOND_OPINION = 3  # further points along each axis
# A patch's error is far above the field's variation, and above this share of its own values, only at a pole.
_UNRESOLVED = 0.05
_WORTH_A_REMARK = 0.1  # above this error, a coarse mesh looks unbounded too


class Indicators(NamedTuple):
    """Each patch's share of an error, its own residual, and the squares of the modes that it lacks."""

    shares: Float[np.ndarray, " patches"]
    defects: Float[np.ndarray, " patches"]
    detail: Float[np.ndarray, "patches modes"]


@dataclass(frozen=True, kw_only=True)
class PatchEstimate(Estimate):
    """`correction` would cancel the error. It leaves the share `gain` of the weighted residual, `rows`.

    The audit adds to `doubts` if it cannot call the solution unique.
    """

    rows: Float[np.ndarray, " rows"]
    correction: Coefficients
    counted: Float[np.ndarray, "patches fields"]  # the weight of each patch in the error
    indicators: Indicators
    saturation: float
    gain: float
    doubts: list[Uniqueness] = field(default_factory=list)


def weighted_residual(result: NewtonResult) -> Float[np.ndarray, " rows"]:
    """The last step is so short that the linearised rows are as good as true ones."""
    system = result.jacobian
    return system.weights(result.residual.residual) + system.change(
        system.mesh.to_own(result.last_step), False
    )


def estimate(result: NewtonResult, rows: np.ndarray, shift: Coefficients | None = None) -> PatchEstimate:
    """`shift` is a further correction, from the unknowns. The weighted `rows` have its effect already."""
    system, mesh, goal = result.jacobian, result.jacobian.mesh, result.goal
    norms = mesh.norms(result.weights)
    floor = NEGLIGIBLE * goal.tolerance * np.min(np.maximum(norms.variation, goal.least) / system.proportions)
    correction = system.cancel(rows, True, floor)
    removed = system.change(correction)
    left = rows + removed
    _, defects, detail = indicators_of(system, correction)
    regular = correction if shift is None else correction + shift
    missed = _aliasing(result, rows)
    correction = (
        regular if missed is None else regular + system.solve(None, False, missed).reshape(regular.shape)
    )

    sizes = references(norms, mesh.rms(correction) + result.algebraic_error, system.couplings, goal.least)
    counted = _counted_volumes(mesh, mesh.centred(result.weights)[1], correction, sizes)
    pull = correction * (counted / sizes / sizes)[:, None]
    pull /= np.abs(pull).max() + 1e-300
    dual = system.solve(None, True, _column(pull)).reshape(pull.shape)
    influences = indicators_of(system, dual).defects
    indicators = defects * influences
    if missed is not None:
        indicators *= abs(np.vdot(pull, regular)) / (indicators.sum() + 1e-300)
        indicators += np.abs(np.sum(missed * _column(dual), axis=(1, 2)))

    # At a singularity the richer space removes only a part of the residual, and finds that part of the error.
    whole, part = mesh.squares(rows), mesh.squares(removed)
    emphases = mesh.volumes, influences / (defects + 1e-3 * np.sqrt(part) + 1e-300)
    saturation = max(1.0, *(float(own @ whole / (own @ part + 1e-300)) for own in emphases))
    correction *= min(saturation, SATURATED) ** _POWER_OF_SATURATION
    absolute = np.sqrt(np.einsum("kf,knf->f", counted, correction**2)) + result.algebraic_error
    if saturation > SATURATED:
        bound = np.linalg.norm(left) / weakest_mode(system, True).residual * system.proportions
        absolute, indicators = np.maximum(absolute, np.minimum(bound, sizes)), mesh.squares(left)
    middles, discounts = (mesh.low + mesh.high) / 2, counted.T / mesh.volumes
    unbounded = (
        Finding.of(Cause.UNBOUNDED, name, mesh.layout.place(middles[own.argmin()]))
        for name, own in zip(mesh.layout.names.fields, discounts, strict=True)
        if own.min() < 0.99 and np.max(absolute / sizes) < _WORTH_A_REMARK
    )
    return PatchEstimate(
        absolute=absolute,
        references=sizes,
        norms=norms,
        place=mesh.layout.place(middles[indicators.argmax()]),
        findings=tuple(unbounded),
        rows=rows,
        correction=correction,
        counted=counted,
        indicators=Indicators(indicators / (indicators.sum() + 1e-300), defects, detail),
        saturation=saturation,
        gain=float(np.linalg.norm(left) / (np.linalg.norm(rows) + 1e-300)),
    )


def _counted_volumes(
    mesh: PatchMesh, own: Coefficients, error: Coefficients, references: np.ndarray
) -> np.ndarray:
    """A field may be unbounded at a point, as the pressure is at the end of a moving lid, and then has no
    L2 norm.

    Where such a field is far above its variation, its error counts relative to its size there.
    """
    sizes, errors = (np.linalg.norm(part, axis=1) / (FAR_ABOVE * references) for part in (own, error))
    is_unbounded = np.any((errors > 1) & (errors > _UNRESOLVED * sizes), axis=0)
    return mesh.volumes[:, None] / np.maximum(np.maximum(sizes, errors) * is_unbounded, 1) ** 2


def indicators_of(system: System, own: Coefficients) -> Indicators:
    """For a function that the mesh holds badly."""
    detail = np.sum((own[:, system.mesh.low_modes :] / system.weights.sizes[:, None]) ** 2, axis=2)
    return Indicators(detail.sum(axis=1), np.sqrt(detail.sum(axis=1)), detail)


def _aliasing(result: NewtonResult, rows: np.ndarray) -> Columns | None:
    """How other points would pull at the fit. A jump within a patch makes its Gauss points inexact."""
    system, mesh = result.jacobian, result.jacobian.mesh
    if not mesh.layout.survey.rough:
        return None
    other = PatchMesh(mesh.layout, mesh.patches, mesh.degree, mesh.before, _SECOND_OPINION)
    other.ties = mesh.ties
    evaluation = other.evaluate(result.weights, result.parameters)
    if evaluation.flaw:
        return None
    missed = system.transposed(rows[:, None], False) - system.slope_on(other, evaluation)
    missed[:, mesh.low_modes * mesh.layout.fields :] = 0
    return missed


def _column(own: Coefficients) -> np.ndarray:
    return own.reshape(len(own), -1, 1)
