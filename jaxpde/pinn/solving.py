"""`solve`: from a problem to a judged solution."""

import os
import time
from dataclasses import replace

import jax

from jaxpde.physics.problem import Problem
from jaxpde.pinn.descent import descend
from jaxpde.pinn.growth import minimise
from jaxpde.pinn.initial import adopt, fresh_model
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import known_coefficients
from jaxpde.pinn.recipe import GAUSS_NEWTON, Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.solution import Solution
from jaxpde.pinn.start import LearnedStart
from jaxpde.pinn.uncertainty import standard_errors
from jaxpde.pinn.verdict import Report, examine, judge
from jaxpde.training.checkpoints import fingerprint
from jaxpde.validation import check_positive

# Kept back from max_seconds for the report, without and with standard errors.
_SECONDS_TO_JUDGE = {False: 3.0, True: 15.0}


def solve(
    problem: Problem,
    *,
    init: LearnedStart | Solution | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    max_seconds: float | None = None,
) -> Solution:
    """Solve a problem and find its unknowns. Read `solution.report` before you trust the result.

    Args:
        init: A start from `learn_init`, or a solution to continue from.
        recipe: `Recipe()` by default, or the recipe that made a learned start.
        checkpoint_dir: A folder where the run is saved as it goes, and from which it resumes.
        max_seconds: Time for the whole call. The default recipe uses it while the error still falls.
    """
    began = time.monotonic()
    starts = _start_models(init)
    if recipe is None:
        recipe = init.recipe if isinstance(init, LearnedStart) else Recipe()
    run = Run.begin(problem, recipe, seed, checkpoint_dir, progress, init=fingerprint(starts))
    if max_seconds is not None:
        check_positive("max_seconds", max_seconds)
        run = replace(
            run,
            deadline=began
            + max_seconds
            - min(_SECONDS_TO_JUDGE[bool(problem._unknowns)], 0.15 * max_seconds),
        )

    with jax.enable_x64():
        start = _nearest([adopt(model, problem, run) for model in starts], problem, run)
        if recipe.optimizer == GAUSS_NEWTON:
            model, ending = minimise(problem, start, run)
        else:
            model, ending = descend(problem, start or fresh_model(problem, run), run)
        found = examine(problem, model, run.rng("verdict"))
        errors = standard_errors(problem, model, run)
    converged, reason = judge(problem, found, ending, errors)
    report = Report(converged, reason, found.residuals, run.steps, time.monotonic() - began)
    return Solution(problem.domain, report, errors, run.history(), model, known_coefficients(problem))


def _nearest(models: list[Model], problem: Problem, run: Run) -> Model | None:
    """Of the members that a start has solved, the one that comes closest to solving this problem."""
    if len(models) < 2:
        return next(iter(models), None)
    return min(models, key=lambda model: sum(examine(problem, model, run.rng("nearest")).residuals.values()))


def _start_models(init: LearnedStart | Solution | None) -> tuple[Model, ...]:
    if isinstance(init, LearnedStart):
        return init._models
    if isinstance(init, Solution):
        return (init._model,)
    if init is not None:
        raise ValueError(
            f"init must come from learn_init or solve, not be {init!r}. Open a saved one with jp.load."
        )
    return ()
