"""Solving on the whole domain at once, from cold if need be.

A problem that is too hard to start on is first solved with more diffusion, which is then taken away in steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.algebra.budget import OutOfTime
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.rounds.adapt import Context, Refinement
from jaxpde.patches.rounds.endings import Cause, Ending
from jaxpde.patches.rounds.estimate import estimate
from jaxpde.patches.rounds.newton import Fit, Goal, descend, first_step, settle
from jaxpde.patches.rounds.refine import first_resolution
from jaxpde.patches.rows.grid import Coefficients, Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.weights import Balance
from jaxpde.patches.strategies import starts
from jaxpde.patches.strategies.outcome import Outcome

PATIENCE = 25
_ON_THE_WAY = Goal(0.05)
# The ratio of transport to diffusion across the domain: the most that is tried directly, and where to begin.
_MOST_PECLET, _FIRST_PECLET = 40.0, 12.0
_LONGEST_STRIDE, _SHORTEST_STRIDE = 4.0, 1.03
_MILD = (10.0, 1e3, 1e6)


@dataclass
class Position:
    """A grid, and the fields on it."""

    grid: Grid
    coefficients: Coefficients

    @classmethod
    def first(cls, context: Context, member: Member, goal: Goal, guess: starts.Guess | None) -> "Position":
        plan, cutter = member.plan, context.cutter
        halvings, degree = first_resolution(context.survey, goal.tolerance)
        count = float(np.prod(2.0**halvings))
        context.workspace.budget.check_room(
            count * (plan.fields * polynomials.count(plan.dimension, degree)) ** 2, int(count)
        )
        cells = cutter.first_cells(halvings)
        spans = list(pairwise(_first_times(context, guess))) if plan.time else [()]
        patches = [Patch(cell, span) for span in spans for cell in cells]
        if guess and guess.mosaic:
            patches, degree = cutter.like(patches, guess.mosaic), max(degree, guess.mosaic.degree)
        grid = Grid(context.survey, patches, degree)
        return cls(grid, starts.projected(grid, guess.fields) if guess else starts.level_start(grid, member))

    def mosaic(self) -> Mosaic:
        return self.grid.mosaic(self.coefficients).at_degree(self.grid.degree)


def solve_steady(
    context: Context, member: Member, goal: Goal, guess: starts.Guess | None
) -> Iterator[Outcome]:
    """Yields after each round. The last outcome is within the goal, unless an `Ending` is raised."""
    position = Position.first(context, member, goal, guess)
    try:
        first = [reach(context, position, member, goal, guess is not None)]
    except OutOfTime:
        remark = "The fields are only a first guess."
        yield Outcome(position.mosaic(), member, np.full(member.plan.fields, np.inf), remarks=(remark,))
        raise
    yield from rounds(context, position, member, goal, first)


def reach(context: Context, position: Position, member: Member, goal: Goal, warm: bool) -> Fit | None:
    """Move the position to where Newton's method converges for this member.

    Returns the fit there, if one was made.
    """
    grid, start = position.grid, position.coefficients
    diffusive = member.is_diffusive.any() and not grid.plan.evolves
    if not warm and diffusive and (peclet := _peclet(context, position, member)) > _MOST_PECLET:
        _follow(context, position, member, peclet / _FIRST_PECLET)
        return None
    try:
        return settle(grid, start, member, goal, context.workspace, PATIENCE)
    except Ending as ending:
        if ending.cause is not Cause.DIVERGED:
            raise
    for diffusion in _MILD if diffusive else ():
        try:
            settle(
                grid, start, replace(member, diffusion=diffusion), _ON_THE_WAY, context.workspace, PATIENCE
            )
        except Ending:
            continue
        _follow(context, position, member, diffusion)
        return None
    position.coefficients = descend(grid, start, member, context.workspace)
    return None


def rounds(
    context: Context,
    position: Position,
    member: Member,
    goal: Goal,
    first: list[Fit | None],
    unique: bool = False,
) -> Iterator[Outcome]:
    """`first` may hold the first round's fit. It is taken out, so that its memory can be freed."""
    refinement, fit = Refinement(context, goal, unique), first.pop()
    while True:
        fit = fit or settle(position.grid, position.coefficients, member, goal, context.workspace, PATIENCE)
        position.coefficients, found = fit.coefficients, estimate(fit, member, goal)
        yield Outcome(position.mosaic(), member, found.errors, remarks=found.unbounded(position.grid))
        if (cuts := refinement.next_cuts(fit, found, member)) is None:
            return
        position.grid, position.coefficients = refinement.next_grid(fit, found, cuts)
        fit = None


def _first_times(context: Context, guess: starts.Guess | None) -> list[float]:
    """The ends of the first slabs: those of the guess, if it spans the same times."""
    low, high = context.survey.plan.low[-1], context.survey.plan.high[-1]
    if (
        guess
        and guess.mosaic
        and (guess.mosaic.low[:, -1].min(), guess.mosaic.high[:, -1].max()) == (low, high)
    ):
        begins, ends = np.sort(guess.mosaic.low[:, -1]), np.sort(guess.mosaic.high[:, -1])
        times = [low, *ends[:-1][ends[:-1] <= begins[1:]], high]
        if len(times) > 2:
            return times
    breaks = context.cutter.breaks[-1]
    return np.union1d([low, (low + high) / 2, high], breaks[(low < breaks) & (breaks < high)]).tolist()


def _follow(context: Context, position: Position, member: Member, diffusion: float) -> None:
    """Solve roughly at that diffusion, and then at ever less, down to the user's own."""
    stride, reached = _LONGEST_STRIDE, None
    while True:
        trial, milder = replace(position), replace(member, diffusion=diffusion)
        try:
            if diffusion == 1:
                trial.coefficients = settle(
                    trial.grid, trial.coefficients, member, _ON_THE_WAY, context.workspace, PATIENCE
                ).coefficients
            else:
                for _ in rounds(context, trial, milder, _ON_THE_WAY, [None], unique=True):
                    pass
        except Ending as ending:
            if ending.cause is Cause.NO_SOLUTION and reached is None:
                return  # the user's own problem will say so, in its own terms
            if reached is None or ending.cause not in (Cause.DIVERGED, Cause.NO_SOLUTION):
                raise
            if (stride := np.sqrt(reached / diffusion)) < _SHORTEST_STRIDE:
                raise _fold(reached) from None
        else:
            position.grid, position.coefficients, reached = trial.grid, trial.coefficients, diffusion
            if diffusion == 1:
                return
            stride = min(stride**1.3, _LONGEST_STRIDE)
        diffusion = reached / stride if reached > stride**1.2 else 1.0


def _peclet(context: Context, position: Position, member: Member) -> float:
    """How much the odd derivatives outweigh the diffusive ones.

    Transport by the fields needs a first guess at them.
    """
    grid, coefficients = position.grid, position.coefficients
    for guessed in False, True:
        evaluation = grid.evaluate(coefficients, member)
        if not evaluation.finite:
            return 0.0
        balance = Balance.of(grid, evaluation)
        orders = balance.orders[:, : grid.plan.space_dimension].sum(axis=1)
        ratios = [0.0]
        for own in balance.owners.T:
            top = orders[own > 0].max(initial=0)
            highest, odd = (
                balance.gentle_parts @ (own * kind)
                for kind in (orders == top, (orders % 2 == 1) & (orders < top))
            )
            ratios += list(odd[highest > 0] / highest[highest > 0])
        if (
            guessed
            or max(ratios) > _MOST_PECLET
            or not grid.survey.has_nonlinear_transport
            or 1 not in orders
        ):
            break
        coefficients = first_step(grid, coefficients, evaluation, context.workspace)
    return max(ratios)


def _fold(diffusion: float) -> Ending:
    return Ending(
        Cause.NO_SOLUTION,
        f"No solution was found, and more time would not help. There is one with {diffusion:.3g} times the "
        "diffusion, but it ends there, as at a runaway or a buckling load. If you expect another, pass a "
        "guess as init.",
    )
