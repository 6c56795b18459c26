"""Marching through time in slabs, each solved and refined by itself.

The error travels with the solution: each slab's linearised rows carry the error that it began with, and add
their own.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.cells import Cell
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.rounds.adapt import Context, Refinement
from jaxpde.patches.rounds.endings import Cause, Ending, out_of_memory
from jaxpde.patches.rounds.estimate import Estimate, estimate
from jaxpde.patches.rounds.newton import Fit, Goal, settle
from jaxpde.patches.rounds.refine import Cuts, first_degree
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.placing import START
from jaxpde.patches.strategies import starts
from jaxpde.patches.strategies.outcome import Outcome

_FIRST_SLABS = 8
_PATIENCE = 6
_SHARE_OF_TIME = 0.4  # of what is left, for one slab
LOOSEST = 0.3
_MOST_SHORTENINGS = 3
_SHORTEST_SLAB = 1e-12
_LARGEST_LINEAR = 1e-2
_MERGE_BELOW = 0.02


@dataclass
class March:
    """How far one march has got. `front` has the latest patches' fields and then their corrections.

    `squares` has each field's squared error and then its square, integrated over the times so far.
    """

    goal: Goal
    cells: list[Cell]
    degree: int
    time: float
    length: float
    squares: np.ndarray
    front: Mosaic | None = None
    slabs: list[Mosaic] = field(default_factory=list)
    calm: int = 0
    patience: int = 1
    stalled: Ending | None = None
    inherited: float = 0.0  # the relative error that the latest slab took over from the earlier ones
    hurries: bool = False  # whether it must reach the end before the deadline, at whatever accuracy

    @classmethod
    def begin(cls, context: Context, goal: Goal) -> "March":
        plan = context.survey.plan
        length, squares = (plan.high[-1] - plan.low[-1]) / _FIRST_SLABS, np.zeros((2, plan.fields))
        return cls(
            goal,
            context.cutter.first_cells(1),
            first_degree(plan, goal.tolerance),
            plan.low[-1],
            length,
            squares,
        )

    def loosen(self, error: float) -> None:
        self.goal = self.goal._replace(tolerance=max(min(1.5 * error, LOOSEST), self.goal.tolerance))

    def outcome(self, member: Member) -> Outcome:
        """The fields are NaN at the times that have not been reached."""
        if self.time < member.plan.high[-1]:
            rest = Outcome.blank(member, self.time)
            return Outcome(Mosaic.joined([*self.slabs, rest.mosaic]), member, rest.errors)
        return Outcome(
            Mosaic.joined(self.slabs), member, np.sqrt(self.squares[0] / (self.squares[1] + 1e-300))
        )


def advance(context: Context, march: March, member: Member, guess: starts.Fields | None) -> Iterator[None]:
    """Yields after each slab, until the last time is reached."""
    plan = context.survey.plan
    while march.time < plan.high[-1]:
        fit, found, shortened = _slab(context, march, member, guess)
        grid = fit.system.grid
        carried = _carried(fit, member, march.front, found)
        error = found.correction + carried
        elapsed, end = march.time - plan.low[-1], grid.high[:, -1].max()
        rms = grid.rms(grid.to_own(fit.coefficients))
        absolute = np.maximum(found.absolute**2, np.einsum("kf,knf->f", found.counted, error**2))
        vanishes = found.references > np.maximum(rms, _least(march, elapsed)) * 1.001
        march.squares = march.squares + (end - march.time) * np.array(
            [absolute, np.where(vanishes, found.references, rms) ** 2]
        )
        march.inherited = float(np.max(grid.rms(carried) / found.references))
        march.slabs.append(grid.mosaic(fit.coefficients).at_degree(grid.degree))
        last = np.flatnonzero(grid.high[:, -1] == end)
        march.front = grid.mosaic(np.concatenate([fit.coefficients, grid.to_legendre(error)], axis=2)).select(
            last
        )
        march.time, march.degree = end, grid.degree
        _choose_length(march, grid, shortened)
        del fit
        if end < plan.high[-1]:
            march.cells = _merged(
                [grid.patches[patch].cell for patch in last.tolist()], march, found.references
            )
        yield


def _slab(
    context: Context, march: March, member: Member, guess: starts.Fields | None
) -> tuple[Fit, Estimate, bool]:
    """The next slab's last round, and whether the slab is shorter than was planned."""
    plan, cells, shortenings, planned = context.survey.plan, march.cells, 0, march.length
    goal = Goal(march.goal.tolerance, _least(march, march.time - plan.low[-1]))
    budget, began = context.workspace.budget, time.monotonic()
    allowed = _SHARE_OF_TIME * budget.seconds_left if march.hurries else np.inf
    while True:
        span = march.time, _end(context, march)
        grid = Grid(context.survey, [Patch(cell, span) for cell in cells], march.degree, march.front)
        coefficients = _first_guess(grid, member, guess)
        refinement = Refinement(context, goal, bool(march.slabs))
        try:
            while True:
                fit, since = None, time.monotonic()
                fit = settle(grid, coefficients, member, goal, context.workspace, _PATIENCE)
                found = estimate(fit, member, goal)
                if (cuts := refinement.next_cuts(fit, found, member)) is None:
                    return fit, found, march.length < planned
                shortens = shortenings < _MOST_SHORTENINGS and _is_too_long(grid, cuts)
                if shortens:
                    cells = _cut_in_space(context, grid, cuts)
                    growth = len(cells) / len(grid)
                else:
                    finer, coefficients = refinement.next_grid(fit, found, cuts)
                    growth = len(finer) * (finer.modes / grid.modes) ** 1.5 / len(grid)
                now, fits = time.monotonic(), 8 * fit.system.numbers * growth**1.4 < budget.room
                if not fits:
                    raise out_of_memory("Finer patches would not fit in memory.")
                if now - began + (now - since) * growth**1.3 > allowed and found.worst < 1:
                    march.loosen(found.worst)
                    return fit, found, march.length < planned
                if shortens:
                    shortenings += 1
                    break
                grid = finer
                if _is_one_span(grid):
                    cells = [patch.cell for patch in grid.patches]
        except Ending as ending:
            if fit and (
                ending.cause is Cause.MEMORY or (ending.cause is Cause.STALLED and found.worst < 0.1)
            ):
                march.stalled = ending
                march.loosen(found.worst)
                return fit, found, False
            if ending.cause not in (Cause.DIVERGED, Cause.STALLED, Cause.NO_SOLUTION):
                raise
            if ending.cause is Cause.NO_SOLUTION and (not fit or fit.linear):
                raise
            if span[1] - span[0] < _SHORTEST_SLAB * np.abs([plan.low[-1], plan.high[-1]]).max():
                raise _blow_up(plan.axes[-1], march.time) from None
        march.length = min(march.length, 1.0001 * (span[1] - span[0])) / 2


def _is_one_span(grid: Grid) -> bool:
    return len({patch.span for patch in grid.patches}) == 1


def _is_too_long(grid: Grid, cuts: Cuts) -> bool:
    """Whether a shorter slab is cheaper than these cuts in time. Few are cheap on a plane or in space."""
    in_time = sum(grid.plan.space_dimension in cut.axes for cut in cuts.values())
    return _is_one_span(grid) and in_time > len(grid) / (2 if grid.plan.space_dimension < 2 else 6)


def _least(march: March, elapsed: float) -> np.ndarray:
    """A field that has decayed needs no more digits than it had when it was large."""
    return np.maximum(march.goal.least, np.sqrt(march.squares[1] / elapsed) if elapsed else 0.0)


def _end(context: Context, march: March) -> float:
    """The slab ends at the next break, or at a knot if one is near, so that no sliver is left
    before either.
    """
    last, reach = context.survey.plan.high[-1], march.time + 1.3 * march.length
    breaks, knots = context.cutter.breaks[-1], context.cutter.knots[-1]
    near = march.time + 1e-9 * march.length
    if (first := breaks[breaks > near].min(initial=last)) <= reach:
        return float(min(first, last))
    within = knots[(knots > near) & (knots <= reach)]
    return (
        float(within[np.abs(within - march.time - march.length).argmin()])
        if len(within)
        else march.time + march.length
    )


def _first_guess(grid: Grid, member: Member, guess: starts.Fields | None) -> Coefficients:
    if guess:
        return starts.projected(grid, guess)
    return (
        starts.held(grid, starts.Guess.of(grid.before, grid.plan.fields).fields)
        if grid.before
        else starts.level_start(grid, member)
    )


def _carried(fit: Fit, member: Member, front: Mosaic | None, found: Estimate) -> Coefficients:
    """The correction that follows, in this slab, from the one at the end of the slab before."""
    if front is None:
        return np.zeros_like(fit.coefficients)
    system, grid = fit.system, fit.system.grid
    number, block = next((n, b) for n, b in enumerate(grid.blocks) if b.term.name == START)
    plains = [(grid.plan.fields + field, orders) for field, orders in block.expansion.plains]
    rows = np.zeros(len(fit.residual))
    rows[grid.offsets[number] : grid.offsets[number + 1]] = -front.at(
        plains, block.points, block.regions
    ).ravel()
    carried = system.step(system.weights(rows), True)
    # The factor is of earlier fields, and where errors grow and shrink by turns that matters.
    for _ in range(0 if fit.linear else 4):
        size = np.max(grid.rms(carried) / found.references)
        if (
            not size < _LARGEST_LINEAR
            or not (moved := grid.evaluate(fit.coefficients + grid.to_legendre(carried), member)).finite
        ):
            break
        change = system.step(system.weights(moved.residual + rows) - fit.residual, True)
        carried = carried + change
        if np.max(grid.rms(change) / found.references) < 0.02 * size + 1e-14:
            break
    return carried


def _choose_length(march: March, grid: Grid, shortened: bool) -> None:
    """Try twice the length after some slabs that needed no cut in time, and wait longer after each
    failure.
    """
    spans = grid.high[:, -1] - grid.low[:, -1]
    in_parts = np.mean(spans < 0.99 * (grid.high[:, -1].max() - grid.low[:, -1].min()))
    if shortened or in_parts > 0.5:
        march.patience = min(2 * march.patience, 16) if march.calm == 0 and len(march.slabs) > 1 else 1
        march.calm = -1
        if not shortened and np.median(spans) > 0.2 * march.length:
            march.length /= 2
    elif in_parts < 0.2:
        march.patience = 1 if march.calm == 0 else march.patience
        march.calm = max(march.calm, 0) + 1
        if march.calm >= march.patience and spans.max() > 0.5 * march.length:
            march.length, march.calm = 2 * march.length, 0


def _cut_in_space(context: Context, grid: Grid, cuts: Cuts) -> list[Cell]:
    axes = {
        patch: [axis for axis in own.axes if axis < grid.plan.space_dimension] for patch, own in cuts.items()
    }
    return [
        part.cell
        for n, patch in enumerate(grid.patches)
        for part, _ in context.cutter.split(patch, axes.get(n, []))
    ]


def _merged(cells: list[Cell], march: March, references: np.ndarray) -> list[Cell]:
    """Join the halves of each cell on which the fields have become smooth."""
    assert march.front
    dimension, tried = len(cells[0].low), set()
    while True:
        present = set(cells)
        parents = list(
            dict.fromkeys(
                c.parent
                for c in cells
                if c.parent and c.parent not in tried and present.issuperset(c.siblings)
            )
        )
        if not parents:
            return cells
        tried.update(parents)
        own = starts.in_space(
            parents, march.front.degree, march.time, starts.Guess.of(march.front, len(references)).fields
        )
        lost = np.linalg.norm(own[:, polynomials.count(dimension, march.degree) :], axis=1) / references
        joined = {
            parent
            for parent, part in zip(parents, lost, strict=True)
            if part.max() < _MERGE_BELOW * march.goal.tolerance
        }
        for cell in cells:
            if cell.parent in joined:
                cell.forget()
        cells = list(dict.fromkeys(cell.parent if cell.parent in joined else cell for cell in cells))  # type: ignore[misc]


def _blow_up(name: str, when: float) -> Ending:
    return Ending(
        Cause.NO_SOLUTION,
        f"The solution cannot be continued beyond {name} = {when:.6g}, however short the step: it blows up, "
        "or a term has no value there.",
    )
