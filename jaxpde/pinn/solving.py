"""`solve` and `solve_many`: from problems to judged solutions."""

import math
import os
import pkgutil
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import hidden_jump
from jaxpde.physics.problem import Problem, formulation_of
from jaxpde.pinn.gradient.stages import Attempt, by_descent, descend
from jaxpde.pinn.lein.start import LearnedStart
from jaxpde.pinn.network.initial import begin_from
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.growth import by_gauss_newton
from jaxpde.pinn.newton.uncertainty import standard_errors
from jaxpde.pinn.recipe import GAUSS_NEWTON, LBFGS, Recipe
from jaxpde.pinn.reconstruction import Reconstruction
from jaxpde.pinn.run import Run
from jaxpde.pinn.tasks import check_one_family, identity
from jaxpde.solution.ansatz import Method
from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report, judge
from jaxpde.training.checkpoints import fingerprint
from jaxpde.training.interruptions import resumable
from jaxpde.validation import check_positive

Init = LearnedStart | Solution | None
Monitor = Callable[[int, Solution], object]

# Kept back from max_seconds for the report, without and with standard errors.
_SECONDS_TO_JUDGE = {False: 3.0, True: 15.0}


def solve(
    problem: Problem,
    *,
    init: Init = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    max_seconds: float | None = None,
    monitor: Monitor | None = None,
    devices: int = 1,
) -> Solution:
    """Solve a problem and find its unknowns. Read `solution.report` before you trust the result.

    Args:
        init: A start from `learn_init`, or a solution to continue from.
        recipe: `Recipe()` by default, or the recipe that made a learned start.
        checkpoint_dir: A folder where the run is saved as it goes, and from which it resumes.
        max_seconds: Time for the whole call. The default recipe uses it while the error still falls.
        monitor: `monitor(step, solution)` sees the unfinished solution at 50 even steps of a gradient
            optimiser, after any curriculum. It has no effect on training.
        devices: How many of JAX's devices share the points. The result is the same, up to rounding.
    """
    return fit(
        formulation_of(problem), init, recipe, seed, checkpoint_dir, progress, max_seconds, monitor, devices
    )


def fit(
    problem: Formulation,
    init: Init,
    recipe: Recipe | None,
    seed: int,
    checkpoint_dir: str | os.PathLike[str] | None,
    progress: bool,
    max_seconds: float | None,
    monitor: Monitor | None = None,
    devices: int = 1,
) -> Solution:
    began = time.monotonic()
    if recipe is None:
        recipe = init.recipe if isinstance(init, LearnedStart) else Recipe()
    start = fingerprint(_start_models(init))
    run = Run.begin(problem, recipe, seed, checkpoint_dir, progress, devices, init=start)
    recipe._warn_of_unused(_start_models(init))
    if max_seconds is not None:
        check_positive("max_seconds", max_seconds)
        kept_back = min(_SECONDS_TO_JUDGE[bool(problem.unknowns)], 0.15 * max_seconds)
        run.trainer.deadline = run.trainer.devices.now() + max_seconds - kept_back
    if monitor and recipe.optimizer == GAUSS_NEWTON:
        raise ValueError('monitor needs a gradient optimiser, as in Recipe(optimizer="adam").')

    with resumable(checkpoint_dir), jax.enable_x64():
        attempt = _attempt(began, problem, run, init, monitor)
        run, reconstruction = attempt.run, Reconstruction(problem, attempt.run)
        method: Method = partial(by_descent, run, attempt.watch)
        if recipe.optimizer == GAUSS_NEWTON:
            method = partial(by_gauss_newton, run, reconstruction)
        model, ending = method(problem, attempt.start)
        return run.trainer.delivered(
            _judged(attempt, model, ending, began, max_seconds or math.inf, reconstruction.moves)
        )


def solve_many(
    problems: Sequence[Problem],
    *,
    recipe: Recipe,
    init: Init | Sequence[Init] = None,
    seed: int | Sequence[int] = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    monitor: Monitor | Sequence[Monitor | None] | None = None,
    devices: int = 1,
) -> list[Solution]:
    """Solve members of one family at once, by `vmap`, with Adam or an optax optimiser.

    Each solution is the one that `solve` gives, up to rounding. `init`, `seed` and `monitor` are one for
    all, or a list with one for each. This keeps a GPU busy; on a CPU, run a `solve` on each core instead.
    """
    began = time.monotonic()
    if not isinstance(problems, Sequence) or not problems:
        raise ValueError(f"problems must be a list of jp.Problem, not {problems!r}.")
    members = list(map(formulation_of, problems))
    inits, seeds, monitors = (
        _one_each(name, given, len(members))
        for name, given in {"init": init, "seed": seed, "monitor": monitor}.items()
    )
    runs = [Run.begin(p, recipe, s) for p, s in zip(members, seeds, strict=True)]
    if recipe.optimizer in (GAUSS_NEWTON, LBFGS):
        raise ValueError(f'solve_many cannot use {recipe.optimizer}. Call solve, or pass optimizer="adam".')
    check_one_family("problem", members)
    recipe._warn_of_unused([model for each in inits for model in _start_models(each)])
    runs[0] = Run.begin(
        members[0],
        recipe,
        seeds[0],
        checkpoint_dir,
        progress,
        devices,
        init=fingerprint([_start_models(each) for each in inits]),
        members=[f"{identity(p)}, seed {s}" for p, s in zip(members, seeds, strict=True)],
    )
    runs = [replace(run, recipe=runs[0].recipe) for run in runs]
    with resumable(checkpoint_dir), jax.enable_x64():
        attempts = list(map(partial(_attempt, began), members, runs, inits, monitors))
        models, ending = descend(attempts)
        solutions = [_judged(a, model, ending, began) for a, model in zip(attempts, models, strict=True)]
        return runs[0].trainer.delivered(solutions)


def _one_each(name: str, given: Any, count: int) -> list[Any]:
    if not hasattr(given, "__len__") or isinstance(given, str):
        return [given] * count
    if len(given) != count:
        raise ValueError(
            f"{name} lists {len(given)} for {count} problems. Give one for each, or one for all."
        )
    return list(given)


def _attempt(began: float, problem: Formulation, run: Run, init: Init, monitor: Monitor | None) -> Attempt:
    if not (monitor is None or callable(monitor)):
        raise ValueError(f"monitor must be a function of the step and the solution, not {monitor!r}.")

    def watch(step: int, model: NetworkAnsatz) -> None:
        assert monitor
        report = Report(False, "Training goes on.", {}, step, 0.0)
        monitor(step, Solution.of(problem, model, report))

    def unfinished(models: Sequence[NetworkAnsatz], run: Run) -> Solution:
        residuals = models[-1].examine(problem, run.rng("verdict")).residuals
        reason = "The run has not finished. Make the same call again to resume it."
        report = Report(False, reason, residuals, run.steps, time.monotonic() - began)
        return Solution.of(problem, models[-1], report, {}, run.history())

    if jump := hidden_jump(problem):
        warnings.warn(jump, stacklevel=3)
    start = begin_from(_start_models(init), problem, run)
    return Attempt(problem, replace(run, unfinished=unfinished), start, watch if monitor else None)


def _judged(
    attempt: Attempt,
    model: NetworkAnsatz,
    ending: str,
    began: float,
    max_seconds: float = math.inf,
    moves: Mapping[str, float] | None = None,
) -> Solution:
    problem, run = attempt.problem, attempt.run
    found = model.examine(problem, run.rng("verdict"))
    ending = str(run.trainer.divergence or ending)
    errors = standard_errors(problem, model, run) if run.recipe.standard_errors else {}
    errors = {name: math.hypot(error, (moves or {}).get(name, 0)) for name, error in errors.items()}
    converged, reason = judge(problem, found, ending, errors)
    report = Report(converged, reason, found.residuals, run.steps, time.monotonic() - began)
    solution = Solution.of(problem, model, report, errors, run.history())
    if converged:  # A small residual is no proof, so the room above asks another method.
        report = pkgutil.resolve_name("jaxpde.solving:review")(
            problem, solution, began + max_seconds - time.monotonic()
        )
        return replace(solution, report=replace(report, seconds=time.monotonic() - began))
    return solution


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
