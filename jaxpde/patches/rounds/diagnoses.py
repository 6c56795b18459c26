"""What is wrong, and where, when finer patches do not help."""

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.rounds.endings import Cause, Ending, diverged
from jaxpde.patches.rounds.estimate import SATURATED, Estimate
from jaxpde.patches.rounds.newton import Fit

# A shock is a front this high, beside the field's spread, that a patch this narrow cannot hold.
_SHOCK_HEIGHT, _SHOCK_WIDTH = 0.01, 1e-3


def _worst_rows(fit: Fit) -> str:
    grid = fit.system.grid
    parts = np.split(fit.residual, grid.offsets[1:])[:-1]
    conditions = [
        number for number, block in enumerate(grid.blocks) if number and block.term in grid.plan.terms
    ]
    number = max(conditions or [0], key=lambda n: np.linalg.norm(parts[n]))
    block = grid.blocks[number]
    if block.summed:
        return repr(block.term.name)
    point = block.points[
        np.argmax((np.abs(parts[number]).reshape(block.term.size, -1) / np.sqrt(block.shares)).max(axis=0))
    ]
    return f"{block.term.name!r} near {grid.plan.place(point)}"


def contradiction(fit: Fit) -> Ending:
    return Ending(
        Cause.NO_SOLUTION,
        "The problem has no solution: its equation and conditions contradict each other, and finer patches "
        f"leave the same residual. The worst is that of {_worst_rows(fit)}. Look for a condition too many, "
        "or for sources and fluxes that do not balance.",
    )


def resonance(fit: Fit, estimate: Estimate) -> Ending | None:
    """A free mode that is also driven has no steady size."""
    system = fit.system
    driven = system.grid.survey.driven
    size = np.min(np.where(driven > 0, driven, estimate.references) / system.proportions)
    if estimate.saturation > SATURATED and np.linalg.norm(fit.residual) > 1e-5 * size:
        return contradiction(fit) if fit.linear else diverged()
    return None


def stall(fit: Fit, estimate: Estimate) -> Ending:
    if estimate.worst < 1e-9:
        return Ending(
            Cause.STALLED, "Rounding errors keep it from falling further. Ask for a looser tolerance."
        )
    place = most_blamed(fit, estimate)
    return Ending(
        Cause.STALLED,
        "Finer patches no longer lower it, and more time would not help. Most of it comes from near "
        f"{place}: look there for a singularity, a shock, or conditions that contradict each other.",
    )


def most_blamed(fit: Fit, estimate: Estimate) -> str:
    grid = fit.system.grid
    return grid.plan.place((grid.low + grid.high)[estimate.blame.shares.argmax()] / 2)


def check_for_shock(fit: Fit, last_round: bool) -> None:
    """Without diffusion the equation does not say how fast a shock moves, and a fit may find any speed."""
    system, grid = fit.system, fit.system.grid
    plan, balance = grid.plan, system.balance
    in_space = balance.orders[:, : plan.space_dimension].sum(axis=1)[balance.slopes.any(axis=(0, 1))]
    if in_space.max(initial=0) != 1 or plan.dimension == 1 or not grid.survey.has_nonlinear_transport:
        return
    highest = grid.to_own(fit.coefficients)[:, polynomials.count(plan.dimension, grid.degree - 2) :]
    heights = np.max(np.linalg.norm(highest, axis=1) / system.spreads, axis=1)
    if not last_round:
        heights *= ((grid.high - grid.low) / (plan.high - plan.low))[:, : plan.space_dimension].min(
            axis=1
        ) < _SHOCK_WIDTH
    if heights.max() > _SHOCK_HEIGHT:
        raise Ending(
            Cause.SHOCK,
            f"A shock forms near {plan.place((grid.low + grid.high)[heights.argmax()] / 2)}. Patches cannot "
            "follow one without viscosity, since the equation as written does not say how fast it moves. "
            "Add a small diffusion.",
        )
