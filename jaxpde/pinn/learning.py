"""`learn_init`: what a family of problems can teach before any hard member is solved."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.physics.problem import Problem
from jaxpde.pinn.descent import meta_descend
from jaxpde.pinn.growth import minimise
from jaxpde.pinn.initial import fresh_model
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import known_coefficients
from jaxpde.pinn.recipe import GAUSS_NEWTON, Recipe
from jaxpde.pinn.run import Run
from jaxpde.pinn.start import LearnedStart
from jaxpde.training.checkpoints import fingerprint

_ROUGH = 1e-3


def learn_init(
    problem: Problem,
    tasks: Iterable[Mapping[str, ArrayLike]],
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> LearnedStart:
    """Learn a start for `solve(..., init=start)` from members of the problem's family.

    Each task gives values for some coefficients, as in `[{"nu": 0.1}, {"nu": 0.05}]`, and for every
    unknown one. The problem's observations belong to one member, so the tasks do without them.
    """
    run = Run.begin(problem, Recipe() if recipe is None else recipe, seed, checkpoint_dir, progress)
    members = _members(problem, tasks)
    if run.checkpoints:
        run.checkpoints.settings["tasks"] = fingerprint([known_coefficients(member) for member in members])

    with jax.enable_x64():
        if run.recipe.optimizer == GAUSS_NEWTON:
            models = _continuation(members, run)
        else:
            models = (meta_descend(members, fresh_model(members[-1], run), run),)
    return LearnedStart(run.recipe, run.history(), models)


def _continuation(members: list[Problem], run: Run) -> tuple[Model, ...]:
    """Solve each member from the one before. A rough solution is as good a start as a polished one."""
    recipe = replace(run.recipe, tolerance=run.recipe.tolerance or _ROUGH)
    models: list[Model] = []
    for number, member in enumerate(members, start=1):
        own = replace(run, recipe=recipe, prefix=f"task {number} ", snapshots=[])
        models.append(minimise(member, models[-1] if models else None, own)[0])
        run.snapshots.extend(own.snapshots)
    return tuple(models)


def _members(problem: Problem, tasks: Iterable[Mapping[str, ArrayLike]]) -> list[Problem]:
    listed = list(tasks) if isinstance(tasks, Iterable) else []
    if not listed or not all(isinstance(task, Mapping) and task for task in listed):
        raise ValueError(
            f'tasks must list coefficient values, as in [{{"nu": 0.1}}, {{"nu": 0.05}}], not {tasks!r}.'
        )
    members = [problem.with_observations(None).with_coefficients(**task) for task in listed]
    for number, (task, member) in enumerate(zip(listed, members, strict=True), start=1):
        if set(task) != set(listed[0]):
            raise ValueError(
                f"Task 1 sets {sorted(listed[0])} but task {number} sets {sorted(task)}. Make them alike."
            )
        if member._unknowns:
            raise ValueError(
                f"Task {number} leaves {next(iter(member._unknowns))!r} unknown. Give it a value."
            )
        if any(np.shape(task[name]) != np.shape(listed[0][name]) for name in task):
            raise ValueError(f"The coefficients of task {number} differ in shape from those of task 1.")
    return members
