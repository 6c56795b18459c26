"""Rounds on ever finer grids, until the estimate is within the tolerance or can get no nearer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.basis import polynomials
from jaxpde.patches.layout.patches import Cutter
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds import refine
from jaxpde.patches.rounds.audit import missed_features
from jaxpde.patches.rounds.causality import check_damping, check_edges
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.estimate import SATURATED, Estimate, blame_for
from jaxpde.patches.rounds.newton import Fit, Goal
from jaxpde.patches.rounds.uniqueness import doubt, many_solutions
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.ties import ENRICHMENT

_PATIENCE, _PATIENCE_WHILE_ROUGH, _ROUGH = 5, 14, 0.05
_ROUNDS_OF_DOUBT = 4
_ROUNDS_OF_CONTRADICTION = 3
_ROUNDING = 1e-11
_MANY_PATCHES, _TOO_MANY_PATCHES = 1000, 50_000
# A front of this share of a field's spread, which a patch of this share of the domain cannot hold, is a
# shock.
_SHOCK_HEIGHT, _SHOCK_WIDTH = 0.01, 1e-3


@dataclass
class Context:
    """What all the rounds of one problem share. `note` hears of each round: its grid, steps and error."""

    survey: Survey
    cutter: Cutter
    workspace: Workspace
    note: Callable[[Grid, int, float], None]


@dataclass
class Refinement:
    """Decides, after each round, what the next grid is.

    `unique` is false until the problem is known to be.
    """

    context: Context
    goal: Goal
    unique: bool = False
    errors: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    doubts: int = 0
    contradictions: int = 0

    def next_cuts(self, fit: Fit, estimate: Estimate, member: Member) -> refine.Cuts | None:
        """None if the fit is good enough. Raises an `Ending` if no cuts can help."""
        system, grid, tolerance = fit.system, fit.system.grid, self.goal.tolerance
        self.context.note(grid, fit.steps, estimate.worst)
        self.errors.append(estimate.worst)
        self.sizes.append(len(grid))
        is_within, stalled = estimate.worst <= tolerance, self._has_stalled()
        self.contradictions = (self.contradictions + 1) * (estimate.saturation > SATURATED and not is_within)
        if len(self.errors) == 1:
            check_damping(fit)
            check_edges(fit, member)
        if not self.unique and (is_within or stalled or len(self.errors) == 1) and (found := doubt(system)):
            self.doubts += is_within
            if found.certain or stalled or self.doubts > _ROUNDS_OF_DOUBT:
                raise _resonance(fit, estimate) or many_solutions(
                    system, found.mode, not (fit.coefficients.any() or fit.residual.any())
                )
            if is_within:
                return refine.choose_cuts(system, blame_for(system, found.mode.own), 10.0)
        if self.contradictions >= _ROUNDS_OF_CONTRADICTION:
            raise _contradiction(fit)
        _check_for_shock(fit, is_within or stalled)
        if is_within:
            allowed = tolerance * float(np.min(estimate.references / system.proportions))
            if not (missed := missed_features(fit, member, allowed)).any():
                self.unique = True
                return None
            self.errors, self.sizes = [], []
            return {int(p): refine.Cut(list(range(grid.plan.dimension))) for p in np.flatnonzero(missed)}
        if stalled:
            raise _stall(fit, estimate)
        self._check_reach(fit, estimate)
        return refine.choose_cuts(system, estimate.blame, estimate.worst / tolerance)

    def next_grid(self, fit: Fit, estimate: Estimate, cuts: refine.Cuts) -> tuple[Grid, Coefficients]:
        grid = fit.system.grid
        if refine.wants_higher_degree(grid, estimate, cuts, self.goal.tolerance):
            patches, parents, degree = list(grid.patches), list(range(len(grid))), grid.degree + ENRICHMENT
        else:
            patches, parents = refine.cut(self.context.cutter, grid, cuts)
            degree = grid.degree
            if len(patches) == len(grid):
                raise _stall(fit, estimate)
        finer = Grid(grid.survey, patches, degree, grid.before)
        for cell in {p.cell for p in grid.patches} - {p.cell for p in patches if degree == grid.degree}:
            cell.forget()
        return finer, refine.transferred(grid, fit.coefficients, finer, parents)

    def _check_reach(self, fit: Fit, estimate: Estimate) -> None:
        """Along a jump, the error falls only as a power of the patches' number.

        Stop if that cannot be enough.
        """
        if (
            len(self.errors) < 5
            or self.sizes[-1] < _MANY_PATCHES
            or self.sizes[-1] < 4 * self.sizes[-4]
            or max(self.errors[-4:]) > _ROUGH
        ):
            return
        power = max(np.log(self.errors[-4] / self.errors[-1]) / np.log(self.sizes[-1] / self.sizes[-4]), 0.1)
        if (
            power < 2
            and self.sizes[-1] * (estimate.worst / self.goal.tolerance) ** (1 / power) > _TOO_MANY_PATCHES
        ):
            raise Ending(
                Cause.STALLED,
                "It falls too slowly to get there, as it does along a jump. Look near "
                f"{_most_blamed(fit, estimate)}. If a source or a material changes there, make that shape "
                "one of the problem's regions.",
            )

    def _has_stalled(self) -> bool:
        least = min(self.errors)
        rounds = 2 if least < _ROUNDING else _PATIENCE if self.errors[-1] < _ROUGH else _PATIENCE_WHILE_ROUGH
        earlier, latest = self.errors[:-rounds], self.errors[-rounds:]
        return bool(earlier) and min(latest) > 0.7 * min(earlier[-2:])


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


def _contradiction(fit: Fit) -> Ending:
    return Ending(
        Cause.NO_SOLUTION,
        "The problem has no solution: its equation and conditions contradict each other, and finer patches "
        f"leave the same residual. The worst is that of {_worst_rows(fit)}. Look for a condition too many, "
        "or for sources and fluxes that do not balance.",
    )


def _resonance(fit: Fit, estimate: Estimate) -> Ending | None:
    """A free mode that is also driven has no steady size."""
    system = fit.system
    driven = system.grid.survey.driven
    size = np.min(np.where(driven > 0, driven, estimate.references) / system.proportions)
    if estimate.saturation > SATURATED and np.linalg.norm(fit.residual) > 1e-5 * size:
        return _contradiction(fit)
    return None


def _stall(fit: Fit, estimate: Estimate) -> Ending:
    if estimate.worst < 1e-9:
        return Ending(
            Cause.STALLED, "Rounding errors keep it from falling further. Ask for a looser tolerance."
        )
    place = _most_blamed(fit, estimate)
    return Ending(
        Cause.STALLED,
        "Finer patches no longer lower it, and more time would not help. Most of it comes from near "
        f"{place}: look there for a singularity, a shock, or conditions that contradict each other.",
    )


def _most_blamed(fit: Fit, estimate: Estimate) -> str:
    grid = fit.system.grid
    return grid.plan.place((grid.low + grid.high)[estimate.blame.shares.argmax()] / 2)


def _check_for_shock(fit: Fit, last_round: bool) -> None:
    """Without diffusion, the speed of a shock is not in the equation as written, and least squares
    may find any.
    """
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
