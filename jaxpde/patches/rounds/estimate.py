"""The error of a fit, from solving for it in a richer space, and the patches that cause it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.patches.algebra.system import Columns, System
from jaxpde.patches.rounds.newton import Fit, Goal
from jaxpde.patches.rounds.uniqueness import weakest_mode
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member

# The squared residual over the part of it that the richer space removes. Above this, it removes nothing.
SATURATED = 400.0
# An error counts up to this many times the field's root mean square, so that a point at which a field is
# unbounded, as the pressure is at the end of a moving lid, counts by the area round it.
_LARGEST_COUNTED = 10.0
_SECOND_OPINION = 3


@dataclass(frozen=True)
class Estimate:
    """`correction` would cancel the error, and `absolute` is that error's root mean square in each field.

    `blame` shares the error among the patches, and `detail` is the part that the solution's degree lacks.
    """

    correction: Coefficients
    absolute: Float[np.ndarray, " fields"]
    references: Float[np.ndarray, " fields"]
    blame: Float[np.ndarray, " patches"]
    detail: Float[np.ndarray, "patches modes"]
    saturation: float
    gain: float
    drift: float = 0.0  # the relative error of the unknown constants

    @property
    def errors(self) -> Float[np.ndarray, " fields"]:
        return self.absolute / self.references

    @property
    def worst(self) -> float:
        return max(float(self.errors.max()), self.drift)


def estimate(fit: Fit, member: Member, goal: Goal, shift: Coefficients | None = None) -> Estimate:
    """`shift` is a further correction, from the unknowns. The fit's residual has its effect already."""
    system, grid = fit.system, fit.system.grid
    rms = grid.rms(grid.to_own(fit.coefficients))
    floor = 1e-3 * goal.tolerance * float(np.min(np.maximum(rms, goal.least) / system.proportions))
    correction = system.step(fit.residual, True, floor)
    removed = system.times(_column(correction))[:, 0]
    left = fit.residual + removed
    detail = _detail(system, correction)
    regular = correction if shift is None else correction + shift
    missed = _aliasing(fit, member)
    correction = (
        regular if missed is None else regular + system.solve(None, False, missed).reshape(regular.shape)
    )

    references = _references(system, rms, grid.rms(correction), goal)
    counted = counted_volumes(grid, correction, references)
    pull = correction * (counted / references / references)[:, None]
    pull /= np.abs(pull).max() + 1e-300
    dual = system.solve(None, True, _column(pull)).reshape(pull.shape)
    defects, influences = (np.sqrt(part.sum(axis=1)) for part in (detail, _detail(system, dual)))
    blame = defects * influences
    if missed is not None:
        blame *= abs(np.vdot(pull, regular)) / (blame.sum() + 1e-300)
        blame += np.abs(np.sum(missed * _column(dual), axis=(1, 2)))

    # At a singularity the richer space removes only a part of the residual, and finds that part of the error.
    whole, part = grid.squares(fit.residual), grid.squares(removed)
    emphases = grid.volumes, influences / (defects + 1e-3 * np.sqrt(part) + 1e-300)
    saturation = max(1.0, *(float(own @ whole / (own @ part + 1e-300)) for own in emphases))
    correction *= min(saturation, SATURATED) ** 0.75
    absolute = np.sqrt(np.einsum("kf,knf->f", counted, correction**2)) + fit.remainder * references
    if saturation > SATURATED:
        bound = np.linalg.norm(left) / weakest_mode(system, True).residual * system.proportions
        absolute, blame = np.maximum(absolute, np.minimum(bound, references)), grid.squares(left)
    gain = float(np.linalg.norm(left) / (np.linalg.norm(fit.residual) + 1e-300))
    return Estimate(
        correction, absolute, references, blame / (blame.sum() + 1e-300), detail, saturation, gain
    )


def counted_volumes(
    grid: Grid, error: Coefficients, references: np.ndarray
) -> Float[np.ndarray, "patches fields"]:
    sizes = np.sqrt(np.sum(error**2, axis=1)) / (_LARGEST_COUNTED * references)
    return grid.volumes[:, None] / np.maximum(sizes, 1) ** 2


def _references(system: System, rms: np.ndarray, error: np.ndarray, goal: Goal) -> np.ndarray:
    """A field that cannot be told from zero has no relative error, and is measured by the others."""
    natural = system.balance.natural(rms)
    vanishes = (rms <= 5 * error + 1e-13 * natural) & (rms < 1e-3 * natural)
    return np.maximum(np.where(vanishes, natural, rms), goal.least) + 1e-290


def _detail(system: System, own: Coefficients) -> Float[np.ndarray, "patches modes"]:
    """The squared residual that each of the richer modes stands for."""
    lengths = np.array([local.lengths for local in system.locals]).reshape(own.shape)
    return np.sum((own * lengths)[:, system.grid.low_modes :] ** 2, axis=2)


def _aliasing(fit: Fit, member: Member) -> Columns | None:
    """How other points would pull at the fit. A jump within a patch makes its Gauss points inexact."""
    system, grid = fit.system, fit.system.grid
    if not grid.survey.rough:
        return None
    other = Grid(grid.survey, grid.patches, grid.degree, grid.before, _SECOND_OPINION)
    other.ties = grid.ties
    evaluation = other.evaluate(fit.coefficients, member)
    if not evaluation.finite:
        return None
    missed = system.transposed(fit.residual[:, None], False) - system.slope_on(other, evaluation)
    missed[:, grid.low_modes * grid.plan.fields :] = 0
    return missed


def _column(own: Coefficients) -> np.ndarray:
    return own.reshape(len(own), -1, 1)
