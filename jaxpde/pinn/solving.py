"""The door `jp.pinn`. It joins the network's fit to the classical method that checks it."""

import os
from collections.abc import Sequence
from typing import Any

from jaxpde.classical import check_classically
from jaxpde.physics.problem import Problem, formulation_of
from jaxpde.pinn.fitting import FitOptions, Init, Monitor, fit, fit_in_turn, fit_many, recipe_for
from jaxpde.pinn.recipe import GAUSS_NEWTON, Recipe
from jaxpde.sensitivity import with_adjoint
from jaxpde.solution.solution import Solution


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
    options = FitOptions(check_classically, checkpoint_dir, progress, devices, max_seconds)
    return with_adjoint(fit(formulation_of(problem), init, recipe, seed, monitor, options))


def solve_many(
    problems: Sequence[Problem],
    *,
    recipe: Recipe | None = None,
    init: Init | Sequence[Init] = None,
    seed: int | Sequence[int] = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    monitor: Monitor | Sequence[Monitor | None] | None = None,
    devices: int = 1,
) -> list[Solution]:
    """Solve members of one family. `init`, `seed` and `monitor` are one for all, or a list with one for each.

    With the default optimiser they are solved in turn. Each starts from the nearest that has converged, or
    from `init` if that fits it better. With Adam or an optax optimiser they are solved at once, by `vmap`,
    which keeps a GPU busy. Each solution is then the one that `solve` gives, up to rounding.
    """
    if not isinstance(problems, Sequence) or not problems:
        raise ValueError(f"problems must be a list of jp.Problem, not {problems!r}.")
    members = list(map(formulation_of, problems))
    inits, seeds, monitors = (
        _one_each(name, given, len(members))
        for name, given in {"init": init, "seed": seed, "monitor": monitor}.items()
    )
    options = FitOptions(check_classically, checkpoint_dir, progress, devices)
    recipe = recipe_for(inits[0], recipe)
    many = fit_in_turn if getattr(recipe, "optimizer", None) == GAUSS_NEWTON else fit_many
    return list(map(with_adjoint, many(members, inits, recipe, seeds, monitors, options)))


def _one_each(name: str, given: Any, count: int) -> list[Any]:
    if not hasattr(given, "__len__") or isinstance(given, str):
        return [given] * count
    if len(given) != count:
        raise ValueError(
            f"{name} lists {len(given)} for {count} problems. Give one for each, or one for all."
        )
    return list(given)
