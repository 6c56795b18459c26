"""Model-agnostic meta-learning (MAML): the loss of parameters after they adapt to each task."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxpde.training.devices import by_rows, in_common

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
    direction, params = inner_direction or optax.identity(), in_common(params)

    def after_adapting(task: PyTree, key: PRNGKeyArray) -> tuple[Array, Any]:
        def descend(state: PyTree, key: PRNGKeyArray) -> tuple[PyTree, None]:
            current, moments = state
            at = jax.lax.stop_gradient(current) if first_order else current
            gradient, _ = jax.grad(loss, has_aux=True)(at, task, key)
            update, moments = direction.update(gradient, moments, at)
            return (jax.tree.map(lambda p, u: p - inner_rate * u, current, update), moments), None

        keys = jax.random.split(key, inner_steps + 1)
        start = params, direction.init(params)
        (adapted, _), _ = jax.lax.scan(descend, start, keys[1:], unroll=inner_steps == 1)
        return loss(adapted, task, keys[0])

    count = len(jax.tree.leaves(tasks)[0])
    results = by_rows(lambda rows: jax.vmap(after_adapting)(*rows), (tasks, jax.random.split(key, count)))
    return jax.tree.map(lambda values: jnp.mean(values, axis=0), results)
