"""Gauss-Newton on a fixed grid. A factor serves for as long as the steps that it gives shrink quickly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.patches.algebra.system import System, Workspace
from jaxpde.patches.rounds.endings import Cause, Ending, diverged
from jaxpde.patches.rows.grid import Coefficients, Evaluation, Grid
from jaxpde.patches.rows.member import Member

_SLOWEST_REUSE = 0.3
_SHORTEST_STEP = 1 / 300
_GROWTH = 3.0
_ROUNDING = 1e-9
_ROUGHLY = 0.03
_DAMPED_STEPS = 40


class Goal(NamedTuple):
    """A relative error. A field whose root mean square is below `least` is measured against that instead."""

    tolerance: float
    least: Float[np.ndarray, " fields"] | float = 0.0


@dataclass(frozen=True)
class Fit:
    """`residual` is weighted. `remainder` bounds the relative change that more steps would make."""

    system: System
    coefficients: Coefficients
    residual: Float[np.ndarray, " rows"]
    remainder: float
    steps: int
    linear: bool


def settle(
    grid: Grid,
    coefficients: Coefficients,
    member: Member,
    goal: Goal,
    workspace: Workspace,
    patience: int,
    leeway: float = _ROUGHLY,
) -> Fit:
    """Raises an `Ending` if no step helps, or if the steps are above `leeway` after `patience` factors."""
    evaluation, steps, linear = checked(grid, grid.evaluate(coefficients, member)), 0, True
    for factors in range(1, patience + 1):
        own = grid.to_own(coefficients)
        system = None  # its memory is needed for the next one
        system = System(grid, evaluation, own, workspace)
        step = system.step(system.weights(evaluation.residual), False, _floor(system, own, goal))
        references = references_for(system, np.maximum(grid.rms(own), grid.rms(own + step)), goal)
        size, share, reused, ratio = _relative(grid, step, references), 1.0, False, 0.0
        while True:
            wanted = _ROUGHLY * max(
                goal.tolerance, 0.1 * _relative(grid, _tail(grid, own + step), references)
            )
            if size <= min(wanted, 1e-3):
                return _finished(
                    system, evaluation, coefficients, step, size * max(min(3 * ratio, 1), size), steps, linear
                )
            workspace.budget.check_time()
            moved = coefficients + share * grid.to_legendre(step)
            trial, ratio = grid.evaluate(moved, member), np.inf
            if trial.finite:
                linear = linear and trial.has_slopes_of(evaluation)
                floor = _floor(system, own + step, goal)
                following = system.step(system.weights(trial.residual), False, floor)
                ratio = _relative(grid, following, references) / size
            # A step is good if the next, by the same factor, is shorter. The residual's size is no guide.
            if ratio < 1 - share / 4:
                coefficients, evaluation, own, steps = moved, trial, own + share * step, steps + 1
                step, size, reused = following, size * ratio, True
                if share < 1 or ratio > _SLOWEST_REUSE or workspace.is_stale(system.balance.spreads(own)):
                    break
            elif linear and trial.finite and not steps:  # a free mode is what keeps the steps from shrinking
                return _finished(system, trial, moved, 0 * step, size * min(ratio, 1), steps, linear)
            elif size < _ROUNDING or (linear and trial.finite):
                return _finished(system, evaluation, coefficients, 0 * step, size, steps, linear)
            elif reused:
                break
            elif (share := share * (0.5 if ratio < 4 else 0.2)) < _SHORTEST_STEP:
                # A step that dwarfs the fields, as from a cold start on radiation, says only that they must
                # grow.
                growth = _GROWTH * _relative(grid, own, references) / size
                moved = coefficients + growth * grid.to_legendre(step)
                if not 0 < growth < 10 * _SHORTEST_STEP or not (trial := grid.evaluate(moved, member)).finite:
                    raise diverged()
                coefficients, evaluation, steps = moved, trial, steps + 1
                break
        if factors == patience and size < leeway:
            return _finished(system, evaluation, coefficients, 0 * step, size, steps, linear)
    raise diverged()


def first_step(
    grid: Grid, coefficients: Coefficients, evaluation: Evaluation, workspace: Workspace
) -> Coefficients:
    """The solution of the problem linearised at these fields."""
    system = System(grid, evaluation, grid.to_own(coefficients), workspace)
    return coefficients + grid.to_legendre(system.step(system.weights(evaluation.residual), False))


def descend(grid: Grid, coefficients: Coefficients, member: Member, workspace: Workspace) -> Coefficients:
    """Levenberg-Marquardt steps, which always lower the residual, towards a start that `settle` can use."""
    evaluation, damping = checked(grid, grid.evaluate(coefficients, member)), 1e-2
    for _ in range(_DAMPED_STEPS):
        system = System(grid, evaluation, grid.to_own(coefficients), workspace, damping)
        residual = system.weights(evaluation.residual)
        moved = coefficients + grid.to_legendre(system.step(residual, False))
        trial = grid.evaluate(moved, member)
        if trial.finite and np.linalg.norm(system.weights(trial.residual)) < np.linalg.norm(residual):
            coefficients, evaluation, damping = moved, trial, damping / 5
        else:
            damping *= 8
        if not 1e-11 < damping < 1e4:
            break
    return coefficients


def checked(grid: Grid, evaluation: Evaluation) -> Evaluation:
    if evaluation.finite:
        return evaluation
    for block, linear in zip(grid.blocks, evaluation.blocks, strict=True):
        for what, values in ("", linear.residuals), ("The slope of ", np.sum(linear.slopes, axis=(0, 2))):
            if (bad := np.flatnonzero(~np.isfinite(values).all(axis=0))).size:
                subject = f"{what}{'the' if what else 'The'} term {block.term.name!r}"
                raise Ending(
                    Cause.NOT_FINITE,
                    f"{subject} is not finite near {grid.plan.place(block.points[bad[0]])}. Look for a "
                    "division by zero, or for a root or logarithm of zero or less.",
                )
    raise diverged()


def references_for(system: System, rms: np.ndarray, goal: Goal) -> Float[np.ndarray, " fields"]:
    """What a change in each field is measured against."""
    return np.maximum(np.maximum(rms, goal.least), 1e-2 * system.balance.natural(rms)) + 1e-290


def _relative(grid: Grid, own: Coefficients, references: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(grid.rms(own) / references))


def _floor(system: System, own: Coefficients, goal: Goal) -> float:
    references = references_for(system, system.grid.rms(own), goal)
    return 1e-3 * goal.tolerance * float(np.min(references / system.proportions))


def _tail(grid: Grid, own: Coefficients) -> Coefficients:
    """The highest modes. There is no use in steps far smaller than what the grid cannot hold anyway."""
    return own[:, polynomials.count(grid.plan.dimension, grid.degree - 2) :]


def _finished(
    system: System,
    evaluation: Evaluation,
    coefficients: Coefficients,
    step: Coefficients,
    remainder: float,
    steps: int,
    linear: bool,
) -> Fit:
    """The last step is so short that the linearised rows are as good as true ones."""
    residual = system.weights(evaluation.residual) + system.times(step.reshape(len(step), -1, 1), False)[:, 0]
    return Fit(system, coefficients + system.grid.to_legendre(step), residual, remainder, steps + 1, linear)
