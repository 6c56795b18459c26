"""Model-agnostic meta-learning (MAML): the loss of parameters after they adapt to each task."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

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
) -> tuple[Array, Any]:
    """The mean over tasks of `loss(params, task, key) -> (value, aux)` after gradient descent on each.

    `tasks` are stacked along the first axis. Every evaluation gets its own key, so the outer loss sees
    fresh data. `jax.grad` of this is the second-order meta-gradient, or with `first_order` the
    approximation that treats the inner gradients as constants.
    """

    def after_adapting(task: PyTree, key: PRNGKeyArray) -> tuple[Array, Any]:
        def descend(current: PyTree, key: PRNGKeyArray) -> tuple[PyTree, None]:
            at = jax.lax.stop_gradient(current) if first_order else current
            gradient, _ = jax.grad(loss, has_aux=True)(at, task, key)
            return jax.tree.map(lambda p, g: p - inner_rate * g, current, gradient), None

        keys = jax.random.split(key, inner_steps + 1)
        adapted, _ = jax.lax.scan(descend, params, keys[1:], unroll=inner_steps == 1)
        return loss(adapted, task, keys[0])

    count = len(jax.tree.leaves(tasks)[0])
    results = jax.vmap(after_adapting)(tasks, jax.random.split(key, count))
    return jax.tree.map(lambda values: jnp.mean(values, axis=0), results)
