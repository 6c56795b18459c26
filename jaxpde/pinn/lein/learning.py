"""`learn_init`: what a family of problems can teach before any hard member is solved."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import jax

from jaxpde.physics.coefficients import Range
from jaxpde.physics.problem import Problem, formulation_of
from jaxpde.pinn.lein.meta import meta_descend
from jaxpde.pinn.lein.start import LearnedStart
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.growth import continuation
from jaxpde.pinn.recipe import GAUSS_NEWTON, Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.tasks import Task, listed_tasks, members_for, with_ranges
from jaxpde.training.checkpoints import fingerprint
from jaxpde.training.interruptions import resumable
from jaxpde.training.machine import within_memory
from jaxpde.validation import check_count, check_positive


def learn_init(
    problem: Problem,
    tasks: Iterable[Task] | Mapping[str, Range] | None = None,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    devices: int = 1,
) -> LearnedStart:
    """Learn a start for `solve(..., init=start)` from members of the problem's family.

    Each task gives values for some coefficients, as in `[{"nu": 0.1}, {"nu": 0.05}]`, and for every
    unknown one. The problem's observations belong to one member, so such tasks do without them. A task
    with its own is a Problem: `problem.with_coefficients(nu=0.1).with_observations(readings)`.
    If the problem has a `Range`, leave the tasks out: they are spread over it. `{"nu": jp.Range(0.01, 0.1)}`
    does the same for a problem without one.
    `devices` share the tasks of a meta-step, or the points of Gauss-Newton.
    """
    family = formulation_of(problem)
    members = members_for(family, listed_tasks("tasks", with_ranges(family, tasks)))
    given = fingerprint([(member.known, dict(member.observations or {}), member.noise) for member in members])
    recipe = Recipe() if recipe is None else recipe
    run = Run.begin(family.middle_member, recipe, seed, checkpoint_dir, progress, devices, tasks=given)
    run = replace(run, unfinished=_start_of)
    recipe._refuse_unused()

    with within_memory(), resumable(checkpoint_dir), jax.enable_x64():
        if run.recipe.optimizer == GAUSS_NEWTON:
            models = continuation(members, None, run)
        else:
            _check_meta_settings(recipe)
            models = (meta_descend(members, fresh_model(members[-1], run), run),)
        return run.trainer.delivered(_start_of(models, run))


def _start_of(models: Sequence[NetworkAnsatz], run: Run) -> LearnedStart:
    return LearnedStart(run.recipe, run.history(), tuple(models))


def _check_meta_settings(recipe: Recipe) -> None:
    """A recipe that only `solve` uses may leave these open."""
    for name in "meta_steps", "tasks_per_step":
        check_count(name, getattr(recipe, name))
    if recipe.inner_steps:
        check_positive("inner_rate", recipe.inner_rate)
    if not recipe.outer_optimizer:
        check_positive("outer_rate", recipe.outer_rate)
    if recipe.gate and not callable(recipe.gate):
        raise ValueError(
            f"gate must be None or a function such as jp.optim.linear_gate, not {recipe.gate!r}."
        )
