"""Model-agnostic meta-learning (MAML): the loss of parameters after they adapt to each task."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxpde.training.devices import by_rows, in_common
from jaxpde.training.machine import on_cpu

TaskLoss = Callable[[PyTree, PyTree, PRNGKeyArray], tuple[Array, Any]]


def maml_loss(
    loss: TaskLoss,
    params: PyTree,
    tasks: PyTree,
    key: PRNGKeyArray,
    *,
    inner_rate: float,
    inner_steps: int = 1,
    first_order: bool = False,
    inner_direction: optax.GradientTransformation | None = None,
) -> tuple[Array, Any]:
    """The mean over tasks of `loss(params, task, key) -> (value, aux)` after gradient descent on each.

    `tasks` are stacked along the first axis. Every evaluation gets its own key, so the outer loss sees
    fresh data. `jax.grad` of this is the second-order meta-gradient, or with `first_order` the
    approximation that treats the inner gradients as constants. `inner_direction` reshapes those gradients
    before the rate applies: `optax.scale_by_adam(eps_root=1e-12)` makes the inner optimiser Adam.
    """
    adapted = partial(_after_adapting, loss, inner_rate, inner_steps, first_order, inner_direction)
    return _mean_over(jax.vmap(partial(adapted, in_common(params))), tasks, key)


def maml_loss_and_gradient(
    loss: TaskLoss,
    params: PyTree,
    tasks: PyTree,
    key: PRNGKeyArray,
    *,
    inner_rate: float,
    inner_steps: int = 1,
    first_order: bool = False,
    inner_direction: optax.GradientTransformation | None = None,
) -> tuple[tuple[Array, Any], PyTree]:
    """`value_and_grad(maml_loss)`. A CPU takes the tasks in turn, so that its cache need hold only one."""
    adapted = partial(_after_adapting, loss, inner_rate, inner_steps, first_order, inner_direction)
    of_task = partial(jax.value_and_grad(adapted, has_aux=True), params)
    if not on_cpu():
        return _mean_over(jax.vmap(of_task), tasks, key)
    return _mean_over(lambda *rows: jax.lax.map(lambda row: of_task(*row), rows), tasks, key)


def _after_adapting(
    loss: TaskLoss,
    rate: float,
    steps: int,
    first_order: bool,
    inner_direction: optax.GradientTransformation | None,
    params: PyTree,
    task: PyTree,
    key: PRNGKeyArray,
) -> tuple[Array, Any]:
    direction = inner_direction or optax.identity()

    def descend(state: PyTree, key: PRNGKeyArray) -> tuple[PyTree, None]:
        current, moments = state
        at = jax.lax.stop_gradient(current) if first_order else current
        gradient, _ = jax.grad(loss, has_aux=True)(at, task, key)
        update, moments = direction.update(gradient, moments, at)
        return (jax.tree.map(lambda p, u: p - rate * u, current, update), moments), None

    keys = jax.random.split(key, steps + 1)
    (adapted, _), _ = jax.lax.scan(descend, (params, direction.init(params)), keys[1:], unroll=steps == 1)
    return loss(adapted, task, keys[0])


def _mean_over(
    of_tasks: Callable[[PyTree, PRNGKeyArray], PyTree], tasks: PyTree, key: PRNGKeyArray
) -> PyTree:
    keys = jax.random.split(key, len(jax.tree.leaves(tasks)[0]))
    return jax.tree.map(partial(jnp.mean, axis=0), by_rows(lambda rows: of_tasks(*rows), (tasks, keys)))
