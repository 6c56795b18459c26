"""The default solver's strategy: where to start, when to march in time, when to widen, when to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import is_initial_value_problem
from jaxpde.pinn.network.initial import adopt, begin_from, fresh_model, on_the_way_to
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.network.seeding import next_widths, widen
from jaxpde.pinn.newton.rounds import (
    HORIZON_STEP,
    STEPS_PER_ROUND,
    NewtonStage,
    Next,
    Progress,
    ScoredNetwork,
    best,
    scored,
)
from jaxpde.pinn.run import Run
from jaxpde.pinn.tasks import members_for
from jaxpde.solution.examination import ACCEPTED_RESIDUAL
from jaxpde.solution.findings import Cause, Finding
from jaxpde.training.checkpoints import Result
from jaxpde.training.machine import memory

_MOST_WEIGHTS = 7000
_MOST_STEPS = 100_000
_ROUNDING = 1e-13
_ROUGH = 1e-3
_TRIAL_STEPS = 2 * STEPS_PER_ROUND
# The damping falls only threefold in a step, but rises as far as it must within one.
_COLD_DAMPING, _WARM_DAMPING = 1e-2, 1e-8
_MARCH_ABOVE, _ADVANCE_BELOW = 0.1, 0.01
# An evolution accumulates its residual and may amplify it. A steady problem smooths it.
_ROOM_WHEN_STEADY = 10
# Where it is the error that must meet a tolerance, the residual is taken this much lower.
_ERROR_PER_RESIDUAL = 4
# A wider network has twice the weights and twice the points, and off the host it must be compiled.
_COST_OF_WIDER, _SECONDS_TO_COMPILE = 7, 15
# A step holds about five matrices of float64.
_BYTES_PER_PAIR_OF_WEIGHTS = 40

# The best model found, and why training ended.
Outcome = tuple[NetworkAnsatz, Finding]
# Another way on from the first network than widening it. It returns None where it does not suit.
Alternative = Callable[[ScoredNetwork], Outcome | None]


@dataclass(frozen=True)
class _Effort:
    """What networks of up to so many `weights` get by default: a cheap one is pushed further than a dear one.

    It stops at the relative residual `goal`, after `steps`, or after `patience` rounds of little gain.
    It is then widened if the residual is above `widen_above`.
    """

    weights: float
    goal: float
    steps: int
    patience: int
    widen_above: float


_EFFORTS = (
    _Effort(weights=1000, goal=1e-7, steps=600, patience=4, widen_above=3e-5),
    _Effort(weights=2100, goal=3e-5, steps=240, patience=3, widen_above=1e-3),
    _Effort(weights=math.inf, goal=3e-4, steps=100, patience=2, widen_above=math.inf),
)


@dataclass
class _Search:
    """It `is_warm` while it goes on from a start that was given."""

    problem: Formulation
    run: Run
    fits: list[ScoredNetwork] = field(default_factory=list)
    is_warm: bool = False

    @property
    def timed(self) -> bool:
        return self.run.trainer.deadline < math.inf

    @property
    def steps_left(self) -> int:
        return (self.run.recipe.steps or _MOST_STEPS) - self.run.steps

    def saved(self, stage: str) -> bool:
        """A resumed run takes up every stage that has a checkpoint, whatever time it has been given."""
        return self.run.trainer.has_saved(self.run.prefix + stage)

    def allows(self, stage: str) -> bool:
        return self.steps_left > 0 and (self.run.trainer.seconds_left > 0 or self.saved(stage))

    def tried(self, start: NetworkAnsatz | None) -> ScoredNetwork:
        """A short trial, from the start or afresh."""
        self.is_warm = start is not None
        fit = self.trial(start or fresh_model(self.problem, self.run), "trial")
        if (
            start
            and fit.error > ACCEPTED_RESIDUAL
            and self.run.recipe.auto_scale
            and self.allows("trial afresh")
        ):
            # A start from far away can be a trap.
            self.is_warm = False
            fit = best(fit, self.trial(fresh_model(self.problem, self.run), "trial afresh"))
        return fit

    def first_fit(self, fit: ScoredNetwork) -> ScoredNetwork:
        """The trial's `fit` decides how the first network goes on: over all times, or marching."""
        if fit.error < self.effort(fit.model).goal and not (self.problem.observations or self.saved("solve")):
            return fit
        marched = self.march() if fit.error > _MARCH_ABOVE else None
        if not (marched and marched.horizon == 1 and marched.error < ACCEPTED_RESIDUAL):
            fit = best(fit, self.train(fit, "solve"))
            if fit.error < ACCEPTED_RESIDUAL:
                return fit
            marched = marched or self.march()
        # A march that got stuck on the way, and not at once, needs only a wider network.
        if marched and HORIZON_STEP < marched.horizon < 1 and self.wider(marched.model):
            return marched
        return best(fit, marched) if marched else fit

    def march(self) -> ScoredNetwork | None:
        """Early times first. Fitting all at once can settle on a late state that never followed from them."""
        enough_steps = self.steps_left > STEPS_PER_ROUND / HORIZON_STEP
        if not (self.allows("march") and enough_steps and is_initial_value_problem(self.problem)):
            return None
        return self.train(
            ScoredNetwork(fresh_model(self.problem, self.run), math.inf, math.inf, HORIZON_STEP), "march"
        )

    def grow(self, fit: ScoredNetwork) -> ScoredNetwork:
        while widths := self.wider(fit.model):
            name = _stage_of(widths)
            if fit.horizon == 1 and fit.error < self.effort(fit.model).widen_above and not self.saved(name):
                break
            wide = widen(fit.model, widths, self.run.rng("widen", widths))
            later = self.train(replace(fit, model=wide), name)
            if best(fit, later) is fit:
                break
            fit = later
        return fit

    def trial(self, model: NetworkAnsatz, name: str) -> ScoredNetwork:
        if model.size > _MOST_WEIGHTS:
            raise ValueError(
                f"Gauss-Newton takes at most {_MOST_WEIGHTS} weights, as its memory grows with their square, "
                f'and this network has {model.size}. Use a smaller one, or Recipe(optimizer="adam").'
            )
        return NewtonStage(self.problem, model, self.run, name, self.fits).fit(
            min(_TRIAL_STEPS, self.steps_left),
            lambda progress: Next.STOP if progress.errors[0] < ACCEPTED_RESIDUAL else Next.REPEAT,
            damping=_WARM_DAMPING if self.is_warm else _COLD_DAMPING,
            is_near=self.is_warm,
        )

    def train(self, fit: ScoredNetwork, name: str) -> ScoredNetwork:
        if not self.allows(name):
            return fit
        effort = self.effort(fit.model)

        def decide(progress: Progress) -> Next:
            widens = self.wider(fit.model) is not None
            if progress.horizon < 1:
                return _while_marching(progress, widens)
            if progress.errors[0] < effort.goal and progress.misfit_settled(10 * effort.goal):
                return Next.STOP
            # With nothing better to spend it on, the time or the steps that the user gave go to this network.
            patient = not widens and (self.timed or self.run.recipe.steps is not None)
            stalled = (
                progress.stalled(12, gain=1.05) if patient else progress.stalled(effort.patience, gain=1.3)
            )
            return Next.STOP if stalled else Next.REPEAT

        steps = min(effort.steps * (1 if fit.horizon == 1 else 2), self.steps_left)
        return NewtonStage(self.problem, fit.model, self.run, name, self.fits).fit(
            steps, decide, fit.horizon, fit.damping, self.is_warm and name == "solve"
        )

    def effort(self, model: NetworkAnsatz) -> _Effort:
        effort, recipe = next(e for e in _EFFORTS if model.size <= e.weights), self.run.recipe
        margin = _ERROR_PER_RESIDUAL if self.run.wanted_error else 1
        if recipe.tolerance or self.timed:
            goal = (recipe.tolerance or _ROUNDING) / margin
            return replace(
                effort,
                goal=goal,
                widen_above=goal,
                steps=_MOST_STEPS if self.timed else recipe.steps or 2 * effort.steps,
            )
        room = 1 if TIME in self.problem.domain.coordinates else _ROOM_WHEN_STEADY
        return replace(
            effort,
            goal=room * effort.goal / margin,
            widen_above=room * effort.widen_above,
            steps=recipe.steps or effort.steps,
        )

    def wider(self, model: NetworkAnsatz) -> tuple[int, ...] | None:
        """The next widths, if there are any and the memory and time left would give them a few rounds."""
        widths = None if self.run.recipe.hidden else next_widths(model)
        if not widths or self.steps_left <= 0:
            return None
        if self.saved(_stage_of(widths)):
            return widths
        needed = 3 * STEPS_PER_ROUND * _COST_OF_WIDER * self.run.timer.seconds_per_step
        needed += 0 if model.suits_host else _SECONDS_TO_COMPILE
        allowed = self.effort(model).widen_above < math.inf and 2 * model.size < _MOST_WEIGHTS
        allowed &= _BYTES_PER_PAIR_OF_WEIGHTS * (2 * model.size) ** 2 < memory(of_device=True)
        return widths if allowed and self.run.trainer.seconds_left > needed else None


def by_gauss_newton(
    run: Run, alternative: Alternative, problem: Formulation, start: NetworkAnsatz | None
) -> Outcome:
    if run.recipe.curriculum:
        members = members_for(problem, run.recipe.curriculum)
        solved = continuation(members, start and adopt(start, members[0], run), on_the_way_to(problem, run))
        start = begin_from(solved[-1:], problem, run)
    return _minimise(problem, start, run, alternative)


def _minimise(
    problem: Formulation, start: NetworkAnsatz | None, run: Run, alternative: Alternative | None = None
) -> Outcome:
    search = _Search(problem, run)
    if alternative and start and start.size > _MOST_WEIGHTS:
        given = ScoredNetwork(start, *scored(start.examine(problem, run.rng("start"))))
        if outcome := alternative(given):
            return outcome
    fit = search.tried(start)
    # Where the alternative suits, a march that this small network could finish is rare.
    is_far = fit.error > _MARCH_ABOVE and not (
        problem.observations or search.saved("march") or search.saved("solve")
    )
    if alternative and is_far and (outcome := alternative(fit)):
        return outcome
    fit = search.first_fit(fit)
    began_to_widen = (widths := next_widths(fit.model)) and search.saved(_stage_of(widths))
    if alternative and not began_to_widen and (outcome := alternative(fit)):
        return outcome
    fit = search.grow(fit)
    if search.steps_left <= 0:
        return fit.model, Finding.of(Cause.STEPS_USED, steps=run.steps)
    # A wider network that has not yet gained on a stalled one is no reason to go on.
    stalls = [own.score for own in search.fits if own.stalled and own.horizon == fit.horizon]
    if search.fits[-1].stalled or min(stalls, default=math.inf) <= 1.3 * fit.score < math.inf:
        return fit.model, Finding.of(Cause.TRAINING_STALLED)
    return fit.model, Finding.of(Cause.TIME if search.timed else Cause.DEFAULT_STEPS_USED)


def _while_marching(progress: Progress, widens: bool) -> Next:
    if progress.errors[0] < max(_ADVANCE_BELOW, 1.1 * float(progress.error_before)):
        return Next.ADVANCE
    if not progress.stalled(3, gain=1.3):
        return Next.REPEAT
    return Next.STOP if widens else Next.ADVANCE


def _stage_of(widths: tuple[int, ...]) -> str:
    return f"width {widths[0]}"


def continuation(
    members: list[Formulation], start: NetworkAnsatz | None, run: Run
) -> tuple[NetworkAnsatz, ...]:
    """Solve each member from the one before. A rough solution is as good a start as a polished one."""
    recipe = replace(run.recipe, tolerance=run.recipe.tolerance or _ROUGH)
    models: list[NetworkAnsatz] = []

    def unfinished(latest: Sequence[NetworkAnsatz], own: Run) -> Result:
        return run.result_at([*models, *latest], *own.snapshots)

    for number, member in enumerate(members, start=1):
        own = replace(
            run,
            recipe=recipe,
            prefix=f"task {number} ",
            snapshots=[],
            unfinished=run.unfinished and unfinished,
        )
        earlier = begin_from(models[-1:], member, own) if models else start
        models.append(_minimise(member, earlier, own)[0])
        run.snapshots.extend(own.snapshots)
    return tuple(models)
