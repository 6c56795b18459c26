"""The shape of the loss around any solution: its sharpest directions, and landscapes along them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.optim.curvature import top_eigenpairs
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.problem import Problem, formulation_of
from jaxpde.physics.terms import EQUATION
from jaxpde.pinn.gradient.objective import Objective
from jaxpde.pinn.network.initial import adopt
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.run import Run
from jaxpde.solution.solution import Solution
from jaxpde.validation import check_choice, check_count, check_positive

__all__ = ["PARTS", "Landscape", "hessian_eigenpairs", "landscape"]

PARTS = ("total", "data", EQUATION)


@dataclass(frozen=True)
class Landscape:
    """`loss[i, j]` is at `offsets[i]` along the first eigenvector and `offsets[j]` along the second."""

    part: str
    eigenvalues: Float[np.ndarray, " 2"]
    offsets: Float[np.ndarray, " steps"]
    loss: Float[np.ndarray, "steps steps"]


def hessian_eigenpairs(
    problem: Problem,
    solution: Solution,
    part: str = "total",
    count: int = 2,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, list[Any]]:
    """The largest eigenvalues of the loss's Hessian, and their eigenvectors, shaped as the weights.

    `part` is "total", "residual" (the equation) or "data" (the conditions and observations). The loss has
    the weights, scaling and numbers of points of `recipe`; without one it is the plain mean squares.
    """
    with jax.enable_x64():
        return jax.device_get(
            top_eigenpairs(*_loss(formulation_of(problem), solution, part, recipe, seed), count, seed=seed)
        )


def landscape(
    problem: Problem,
    solution: Solution,
    part: str = "total",
    *,
    radius: float = 1.0,
    steps: int = 21,
    recipe: Recipe | None = None,
    seed: int = 0,
) -> Landscape:
    """That same part of the loss, up to `radius` from the solution along its own top two eigenvectors."""
    check_positive("radius", radius)
    check_count("steps", steps, minimum=2)
    with jax.enable_x64():
        loss, params = _loss(formulation_of(problem), solution, part, recipe, seed)
        eigenvalues, directions = top_eigenpairs(loss, params, 2, seed=seed)

        def moved(by: Array) -> Array:
            return loss(jax.tree.map(lambda p, a, b: p + by[0] * a + by[1] * b, params, *directions))

        offsets = np.linspace(-radius, radius, steps)
        pairs = jnp.stack(jnp.meshgrid(offsets, offsets, indexing="ij"), axis=-1).reshape(-1, 2)
        losses = np.asarray(jax.lax.map(moved, pairs))
    return Landscape(part, eigenvalues, offsets, losses.reshape(steps, steps))


def _loss(
    problem: Formulation, solution: Solution, part: str, recipe: Recipe | None, seed: int
) -> tuple[Callable[[Any], Array], Any]:
    """The loss on one fixed set of points, and the solution's weights."""
    check_choice("part", part, PARTS)
    if not isinstance(solution, Solution) or not isinstance(solution.ansatz, NetworkAnsatz):
        raise ValueError(f"solution must be a network's, from jp.pinn.solve or jp.load, not {solution!r}.")
    run = Run.begin(problem, Recipe(auto_scale=False) if recipe is None else recipe, seed)
    run = replace(run, recipe=replace(run.recipe, precision="float64"))
    objective = jax.device_put(Objective.build(problem, adopt(solution.ansatz, problem, run), run))
    drawn = objective.draw(run.key("diagnostics"))
    rows = {
        name: own for name, own in drawn.items() if part in ("total", name if name == EQUATION else "data")
    }
    if not rows:
        raise ValueError('The problem has no conditions or observations, so its loss has no part "data".')
    known = problem.known
    return lambda params: objective.loss(params, known, rows)[0], objective.model.params
