"""The error of a fit, from solving for it in a richer space, and the patches that cause it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.patches.algebra.system import Columns, System
from jaxpde.patches.rounds.newton import Fit, Goal
from jaxpde.patches.rounds.uniqueness import weakest_mode
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member

# The squared residual over the part of it that the richer space removes. Above this, it removes nothing.
SATURATED = 400.0
_FAR_ABOVE = 5.0
_SECOND_OPINION = 3


class Blame(NamedTuple):
    """Each patch's share of an error, its own residual, and the squares of the modes that it lacks."""

    shares: Float[np.ndarray, " patches"]
    defects: Float[np.ndarray, " patches"]
    detail: Float[np.ndarray, "patches modes"]


@dataclass(frozen=True)
class Estimate:
    """`correction` would cancel the error, and `absolute` is that error's root mean square in each field."""

    correction: Coefficients
    absolute: Float[np.ndarray, " fields"]
    references: Float[np.ndarray, " fields"]
    counted: Float[np.ndarray, "patches fields"]  # the weight of each patch in it
    blame: Blame
    saturation: float
    gain: float
    drift: float = 0.0  # the relative error of the unknown constants

    @property
    def errors(self) -> Float[np.ndarray, " fields"]:
        return self.absolute / self.references

    def unbounded(self, grid: Grid) -> tuple[str, ...]:
        """A sentence for the report on each field that is unbounded at some point."""
        discounts = self.counted / grid.volumes[:, None]
        return tuple(
            f"{name!r} is unbounded near {grid.plan.place((grid.low + grid.high)[own.argmin()] / 2)}, so its "
            "error there counts relative to its own size."
            for name, own in zip(grid.plan.names.fields, discounts.T, strict=True)
            if own.min() < 0.99 and self.worst < 0.1
        )

    @property
    def worst(self) -> float:
        return max(float(self.errors.max()), self.drift)


def estimate(fit: Fit, member: Member, goal: Goal, shift: Coefficients | None = None) -> Estimate:
    """`shift` is a further correction, from the unknowns. The fit's residual has its effect already."""
    system, grid = fit.system, fit.system.grid
    rms = grid.rms(own := grid.to_own(fit.coefficients))
    floor = 1e-3 * goal.tolerance * float(np.min(np.maximum(rms, goal.least) / system.proportions))
    correction = system.step(fit.residual, True, floor)
    removed = system.times(_column(correction))[:, 0]
    left = fit.residual + removed
    _, defects, detail = blame_for(system, correction)
    regular = correction if shift is None else correction + shift
    missed = _aliasing(fit, member)
    correction = (
        regular if missed is None else regular + system.solve(None, False, missed).reshape(regular.shape)
    )

    references = _references(system, rms, grid.rms(correction), goal)
    counted = _counted_volumes(grid, own, correction, references)
    pull = correction * (counted / references / references)[:, None]
    pull /= np.abs(pull).max() + 1e-300
    dual = system.solve(None, True, _column(pull)).reshape(pull.shape)
    influences = blame_for(system, dual).defects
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
        correction,
        absolute,
        references,
        counted,
        Blame(blame / (blame.sum() + 1e-300), defects, detail),
        saturation,
        gain,
    )


def _counted_volumes(
    grid: Grid, own: Coefficients, error: Coefficients, references: np.ndarray
) -> np.ndarray:
    """A field may be unbounded at a point, as the pressure is at the end of a moving lid, and then has no
    L2 norm.

    Where such a field is far above its root mean square, its error counts relative to its size there.
    """
    sizes, errors = (np.linalg.norm(part, axis=1) / (_FAR_ABOVE * references) for part in (own, error))
    is_unbounded = np.any((errors > 1) & (errors > 0.05 * sizes), axis=0)
    return grid.volumes[:, None] / np.maximum(np.maximum(sizes, errors) * is_unbounded, 1) ** 2


def _references(system: System, rms: np.ndarray, error: np.ndarray, goal: Goal) -> np.ndarray:
    """A field that cannot be told from zero has no relative error, and is measured by the others."""
    natural = system.balance.natural(rms)
    vanishes = (rms <= 5 * error + 1e-13 * natural) & (rms < 1e-3 * natural)
    return np.maximum(np.where(vanishes, natural, rms), goal.least) + 1e-290


def blame_for(system: System, own: Coefficients) -> Blame:
    """For a function that the grid holds badly."""
    detail = np.sum((own[:, system.grid.low_modes :] / system.weights.sizes[:, None]) ** 2, axis=2)
    return Blame(detail.sum(axis=1), np.sqrt(detail.sum(axis=1)), detail)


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
