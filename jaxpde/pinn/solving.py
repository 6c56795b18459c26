"""`solve`: from a problem to a judged solution."""

import os
import time
from dataclasses import replace

import jax

from jaxpde.physics.problem import Problem
from jaxpde.pinn.descent import descend
from jaxpde.pinn.initial import initial_model
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import known_coefficients
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.solution import Solution
from jaxpde.pinn.start import LearnedStart
from jaxpde.pinn.verdict import Report, examine, judge
from jaxpde.training.checkpoints import fingerprint
from jaxpde.validation import check_positive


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
        run = replace(run, deadline=began + max_seconds)

    with jax.enable_x64():
        model = initial_model(problem, run, starts)
        model, ending = descend(problem, model, run)
        found = examine(problem, model, run.rng("verdict"))
        errors: dict[str, float] = {}
    converged, reason = judge(problem, found, ending, errors)
    report = Report(converged, reason, found.residuals, run.steps, time.monotonic() - began)
    return Solution(problem.domain, report, errors, run.history(), model, known_coefficients(problem))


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
