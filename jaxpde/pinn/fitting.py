"""From problems to judged networks."""

import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import hidden_jump
from jaxpde.pinn.deepening import Deepening
from jaxpde.pinn.gradient.stages import Training, descend
from jaxpde.pinn.lein.start import LearnedStart
from jaxpde.pinn.network.initial import begin_from
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.growth import by_gauss_newton
from jaxpde.pinn.newton.uncertainty import standard_errors
from jaxpde.pinn.recipe import GAUSS_NEWTON, LBFGS, Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.tasks import check_one_family, identity, nearest_first
from jaxpde.pinn.verdict.estimate import SECONDS_TO_ESTIMATE
from jaxpde.pinn.verdict.judging import Check, Judgement
from jaxpde.solution.examination import ACCEPTED_RESIDUAL
from jaxpde.solution.findings import Cause, Finding
from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report, with_findings
from jaxpde.training.checkpoints import fingerprint
from jaxpde.training.interruptions import resumable
from jaxpde.training.machine import within_memory
from jaxpde.training.storage import RESULT
from jaxpde.validation import check_positive

Init = LearnedStart | Solution | None
Monitor = Callable[[int, Solution], object]

# Kept back from max_seconds for the report, without and with standard errors, and at most this share of it.
_SECONDS_TO_JUDGE, _SHARE_TO_JUDGE = {False: 3.0, True: 15.0}, 0.15
# The same for an estimate of the error, which may fall to a second network after a classical check.
_SECONDS_TO_VERIFY, _SHARE_TO_VERIFY = 3 * SECONDS_TO_ESTIMATE, 0.4
# So many members that are near by their coefficients are tried by their residuals.
_NEIGHBOURS = 3


@dataclass(frozen=True)
class FitOptions:
    """What a door passes beside the problem and the recipe. `wanted_error` is the tolerance of `jp.solve`."""

    check: Check
    checkpoint_dir: str | os.PathLike[str] | None
    progress: bool
    devices: int = 1
    max_seconds: float | None = None
    wanted_error: float | None = None
    began: float = field(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        return self.began + (self.max_seconds or math.inf)

    def begin(self, problem: Formulation, recipe: Recipe, seed: int, **identity: Any) -> Run:
        run = Run.begin(problem, recipe, seed, self.checkpoint_dir, self.progress, self.devices, **identity)
        if self.max_seconds is not None:
            check_positive("max_seconds", self.max_seconds)
            kept_back = min(_SECONDS_TO_JUDGE[bool(problem.unknowns)], _SHARE_TO_JUDGE * self.max_seconds)
            if self.wanted_error:
                kept_back += min(_SECONDS_TO_VERIFY, _SHARE_TO_VERIFY * self.max_seconds)
            run.trainer.deadline = run.trainer.devices.now() + self.max_seconds - kept_back
        return replace(run, wanted_error=self.wanted_error)


def recipe_for(init: Init, recipe: Recipe | None) -> Recipe:
    if recipe is None:
        return init.recipe if isinstance(init, LearnedStart) else Recipe()
    return recipe


def fit(
    problem: Formulation,
    init: Init,
    recipe: Recipe | None,
    seed: int,
    monitor: Monitor | None,
    options: FitOptions,
) -> Solution:
    recipe = recipe_for(init, recipe)
    run = options.begin(problem, recipe, seed, init=fingerprint(_start_models(init)))
    recipe._refuse_unused(_start_models(init))
    if monitor and recipe.optimizer == GAUSS_NEWTON:
        raise ValueError('monitor needs a gradient optimiser, as in Recipe(optimizer="adam").')

    with within_memory(), resumable(options.checkpoint_dir), jax.enable_x64():
        training = _training(options, problem, run, init, monitor)
        deepening = Deepening(problem, training.run)
        if recipe.optimizer == GAUSS_NEWTON:
            model, ending = by_gauss_newton(training.run, deepening, problem, training.start)
        else:
            (model,), ending = descend([training])
        return run.trainer.delivered(_judged(options, training, model, ending, deepening.moves))


def fit_in_turn(
    members: Sequence[Formulation],
    inits: Sequence[Init],
    recipe: Recipe,
    seeds: Sequence[int],
    monitors: Sequence[Monitor | None],
    options: FitOptions,
) -> list[Solution]:
    """Each from the best of its own start and of the nearest members that have converged."""
    for member, seed in zip(members, seeds, strict=True):
        Run.begin(member, recipe, seed)
    check_one_family("problem", members)
    solutions: list[Solution] = []
    for number, (member, init, seed, monitor) in enumerate(zip(members, inits, seeds, monitors, strict=True)):
        near = [solutions[n] for n in nearest_first(members, number) if solutions[n].report.converged]
        models = tuple(model for own in (init, *near[:_NEIGHBOURS]) for model in _start_models(own))
        folder = options.checkpoint_dir and Path(options.checkpoint_dir, f"{RESULT}-{number + 1}")
        own = replace(options, checkpoint_dir=folder, began=time.monotonic())
        solutions.append(fit(member, LearnedStart(recipe, {}, models), recipe, seed, monitor, own))
    return solutions


def fit_many(
    members: Sequence[Formulation],
    inits: Sequence[Init],
    recipe: Recipe,
    seeds: Sequence[int],
    monitors: Sequence[Monitor | None],
    options: FitOptions,
) -> list[Solution]:
    runs = [Run.begin(p, recipe, s) for p, s in zip(members, seeds, strict=True)]
    if recipe.optimizer == LBFGS:
        raise ValueError(f'solve_many cannot use {LBFGS}. Call solve, or pass optimizer="adam".')
    check_one_family("problem", members)
    recipe._refuse_unused([model for each in inits for model in _start_models(each)])
    runs[0] = options.begin(
        members[0],
        recipe,
        seeds[0],
        init=fingerprint([_start_models(each) for each in inits]),
        members=[f"{identity(p)}, seed {s}" for p, s in zip(members, seeds, strict=True)],
    )
    runs = [replace(run, recipe=runs[0].recipe) for run in runs]
    with within_memory(), resumable(options.checkpoint_dir), jax.enable_x64():
        trainings = list(map(partial(_training, options), members, runs, inits, monitors))
        models, ending = descend(trainings)
        solutions = [
            _judged(options, a, model, ending, {}) for a, model in zip(trainings, models, strict=True)
        ]
        return runs[0].trainer.delivered(solutions)


def _training(
    options: FitOptions, problem: Formulation, run: Run, init: Init, monitor: Monitor | None
) -> Training:
    if not (monitor is None or callable(monitor)):
        raise ValueError(f"monitor must be a function of the step and the solution, not {monitor!r}.")

    def watch(step: int, model: NetworkAnsatz) -> None:
        assert monitor
        monitor(step, Solution.of(problem, model, _unjudged(options, Cause.TRAINING, {}, step)))

    def unfinished(models: Sequence[NetworkAnsatz], run: Run) -> Solution:
        residuals = models[-1].examine(problem, run.rng("verdict")).residuals
        report = _unjudged(options, Cause.UNFINISHED, residuals, run.steps)
        return Solution.of(problem, models[-1], report, {}, run.history())

    if jump := hidden_jump(problem):
        warnings.warn(jump, stacklevel=4)
    start = begin_from(_start_models(init), problem, run)
    return Training(problem, replace(run, unfinished=unfinished), start, watch if monitor else None)


def _unjudged(options: FitOptions, cause: Cause, residuals: dict[str, float], steps: int) -> Report:
    return with_findings(
        Report(False, "", residuals, steps, time.monotonic() - options.began), Finding.of(cause)
    )


def _judged(
    options: FitOptions, training: Training, model: NetworkAnsatz, ending: Finding, moves: Mapping[str, float]
) -> Solution:
    """`moves` says how far each unknown may still go, beyond its linearised standard error."""
    problem, run = training.problem, training.run
    found = model.examine(problem, run.rng("verdict"))
    if run.trainer.divergence:
        ending = Finding.of(Cause.TRAINING_DIVERGED, error=str(run.trainer.divergence))
    errors = {}
    if run.recipe.standard_errors:
        errors = dict.fromkeys(problem.scope.sought, math.nan)
        # Those of a fit that has failed are not worth overrunning the time for.
        if found.worst[1] <= ACCEPTED_RESIDUAL or time.monotonic() < options.deadline:
            errors = {
                n: math.hypot(e, moves.get(n, 0)) for n, e in standard_errors(problem, model, run).items()
            }
    report = _unjudged(options, Cause.UNFINISHED, found.residuals, run.steps)
    solution = Solution.of(problem, model, report, errors, run.history())
    report = Judgement(problem, model, found, errors, run).report(
        solution, ending, options.check, options.deadline
    )
    return replace(solution, report=replace(report, seconds=time.monotonic() - options.began))


def _start_models(init: Init) -> tuple[NetworkAnsatz, ...]:
    if isinstance(init, LearnedStart):
        return init._models
    if isinstance(init, Solution):
        if not isinstance(init.ansatz, NetworkAnsatz):
            raise ValueError(
                f"init was solved by {init.report.method}, and a network starts only from a network. "
                "Leave init out, or pass it to jp.solve."
            )
        return (init.ansatz,)
    if init is not None:
        raise ValueError(
            f"init must come from learn_init or solve, not be {init!r}. Open a saved one with jp.load."
        )
    return ()
