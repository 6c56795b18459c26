"""Rounds on ever finer grids, until the estimate is within the tolerance or can get no nearer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.layout.patches import Cutter
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds import diagnoses, refine
from jaxpde.patches.rounds.audit import missed_features
from jaxpde.patches.rounds.causality import check_damping, check_edges
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.estimate import SATURATED, Estimate, blame_for
from jaxpde.patches.rounds.newton import Fit, Goal
from jaxpde.patches.rounds.uniqueness import Doubt, doubt, many_solutions
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.ties import ENRICHMENT

_PATIENCE, _PATIENCE_WHILE_ROUGH, _ROUGH = 5, 14, 0.05
_ROUNDS_OF_DOUBT = 7
_ROUNDS_OF_CONTRADICTION = 3
_ROUNDING = 1e-11
_MANY_PATCHES, _TOO_MANY_PATCHES = 1000, 50_000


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
        if not self.unique and (is_within or stalled or self.doubts or len(self.errors) == 1):
            found, mode = doubt(system)
            self.doubts = (self.doubts + 1) * (found is Doubt.FALLING)
            if found is Doubt.BLURRED:
                self.context.workspace.use_orthogonal_factors()
                self.errors, self.sizes = [], []
                return {}
            if found is Doubt.FREE or self.doubts > _ROUNDS_OF_DOUBT or (self.doubts and stalled):
                undriven = not (fit.coefficients.any() or fit.residual.any())
                raise diagnoses.resonance(fit, estimate) or many_solutions(system, mode, undriven)
            if self.doubts and is_within:
                return refine.choose_cuts(system, blame_for(system, mode.own), 10.0)
        if self.contradictions >= _ROUNDS_OF_CONTRADICTION:
            raise diagnoses.contradiction(fit)
        diagnoses.check_for_shock(fit, is_within or stalled)
        if is_within:
            allowed = tolerance * float(np.min(estimate.references / system.proportions))
            if not (missed := missed_features(fit, member, allowed)).any():
                self.unique = True
                return None
            self.errors, self.sizes = [], []
            return {int(p): refine.Cut(list(range(grid.plan.dimension))) for p in np.flatnonzero(missed)}
        if stalled:
            raise diagnoses.stall(fit, estimate)
        self._check_reach(fit, estimate)
        return refine.choose_cuts(system, estimate.blame, estimate.worst / tolerance)

    def next_grid(self, fit: Fit, estimate: Estimate, cuts: refine.Cuts) -> tuple[Grid, Coefficients]:
        grid = fit.system.grid
        if not cuts:
            return grid, fit.coefficients
        if refine.wants_higher_degree(grid, estimate, cuts, self.goal.tolerance):
            patches, parents, degree = list(grid.patches), list(range(len(grid))), grid.degree + ENRICHMENT
        else:
            patches, parents = refine.cut(self.context.cutter, grid, cuts)
            degree = grid.degree
            if len(patches) == len(grid):
                raise diagnoses.stall(fit, estimate)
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
                f"{diagnoses.most_blamed(fit, estimate)}. If a source or a material changes there, make "
                "that shape one of the problem's regions.",
            )

    def _has_stalled(self) -> bool:
        least = min(self.errors)
        rounds = 2 if least < _ROUNDING else _PATIENCE if self.errors[-1] < _ROUGH else _PATIENCE_WHILE_ROUGH
        earlier, latest = self.errors[:-rounds], self.errors[-rounds:]
        return bool(earlier) and min(latest) > 0.7 * min(earlier[-2:])
