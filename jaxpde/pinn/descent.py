"""Training by gradients: Adam or any optax optimiser, L-BFGS, and LeIn-PINN's meta-learning."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxpde.nn.mlp import MLP
from jaxpde.optim.gating import Gate, glo
from jaxpde.optim.maml import maml_loss
from jaxpde.physics.problem import Problem
from jaxpde.pinn.model import Model, cast
from jaxpde.pinn.objective import Objective, known_coefficients
from jaxpde.pinn.recipe import LBFGS
from jaxpde.pinn.run import Run
from jaxpde.pinn.survey import survey
from jaxpde.training.loop import Callback, Info

_DEFAULT_STEPS = 20_000

State = tuple[Any, Any]


@struct.dataclass
class Descent:
    """One optimiser step on fresh points."""

    objective: Objective
    known: Mapping[str, Array]
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)

    def init(self) -> State:
        params = self.objective.model.params
        return params, self.optimizer.init(params)

    def loss(self, params: Any, key: PRNGKeyArray) -> tuple[Array, Info]:
        return self.objective.loss(params, self.known, key)

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        params, moments = state
        (loss, shares), gradient = jax.value_and_grad(self.loss, has_aux=True)(params, key)
        updates, moments = optax.with_extra_args_support(self.optimizer).update(
            gradient, moments, params, value=loss, grad=gradient, value_fn=lambda p: self.loss(p, key)[0]
        )
        return (optax.apply_updates(params, updates), moments), {"loss": loss, **shares}


@struct.dataclass
class QuasiNewton(Descent):
    """L-BFGS on one fixed set of points. A step that would not lower the loss is counted, not taken."""

    def init(self) -> State:
        params, memory = super().init()
        return params, (memory, 0)

    def loss(self, params: Any, key: PRNGKeyArray) -> tuple[Array, Info]:
        return super().loss(params, jax.random.key(0))

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        before, (memory, failures) = state
        (params, memory), info = super().step(key, (before, memory))
        lower = optax.tree.get(memory, "value") < info["loss"]
        # After a failed search the curvature pairs are suspect, so they are forgotten.
        taken, refused = (
            (params, (memory, 0 * failures)),
            (before, (self.optimizer.init(before), failures + 1)),
        )
        return jax.tree.map(lambda a, b: jnp.where(lower, a, b), taken, refused), info


@struct.dataclass
class MetaDescent(Descent):
    """One outer step of MAML on tasks drawn without replacement. `known` has one row per task."""

    inner_rate: float
    tasks_per_step: int = struct.field(pytree_node=False)
    inner_steps: int = struct.field(pytree_node=False)
    first_order: bool = struct.field(pytree_node=False)

    def loss(self, params: Any, key: PRNGKeyArray) -> tuple[Array, Info]:
        choice, key = jax.random.split(key)
        available = len(next(iter(self.known.values())))
        chosen = jax.random.permutation(choice, available)[: self.tasks_per_step]
        return maml_loss(
            self.objective.loss,
            params,
            {name: values[chosen] for name, values in self.known.items()},
            key,
            inner_rate=self.inner_rate,
            inner_steps=self.inner_steps,
            first_order=self.first_order,
        )


def descend(problem: Problem, model: Model, run: Run) -> tuple[Model, str]:
    """The trained model, and why training ended."""
    recipe = run.recipe
    steps = recipe.steps or _DEFAULT_STEPS
    objective = build_objective(problem, model, run)
    known = cast(known_coefficients(problem), recipe.precision)
    algorithm: Descent
    callbacks = []
    if recipe.optimizer == LBFGS:
        algorithm = QuasiNewton(objective, known, lbfgs())
        callbacks = [Callback(10, _stop_if_stuck)]
    elif isinstance(recipe.optimizer, str):
        algorithm = Descent(objective, known, cosine_adam(recipe.learning_rate, steps))
    else:
        algorithm = Descent(objective, known, recipe.optimizer)
    with jax.enable_x64(recipe.precision == "float64"):
        final = run.train("solve", algorithm, algorithm.init(), steps, callbacks=callbacks)

    if final.stopped_early:
        ending = "L-BFGS stalled: its line search found no lower loss. Try the default recipe."
    elif final.step < steps:
        ending = "The time ran out. Raise max_seconds."
    else:
        ending = f"All {steps} steps were used. Try more, a start from learn_init, or the default recipe."
    return model.with_params(cast(final.state[0], "float64")), ending


def meta_descend(members: list[Problem], model: Model, run: Run) -> Model:
    """LeIn-PINN: MAML over the members, with the layers opened one after another."""
    recipe = run.recipe
    tasks = jax.tree.map(lambda *values: np.stack(values), *map(known_coefficients, members))
    # Flax lists a user's layers in the order in which they first run; sorting would not.
    layers = model.network.layer_names if isinstance(model.network, MLP) else _layers_in_order(model)
    algorithm = MetaDescent(
        build_objective(members[-1], model, run),
        cast(tasks, recipe.precision),
        _outer_optimizer(recipe.outer_rate, recipe.gate, layers, recipe.meta_steps),
        cast(recipe.inner_rate, recipe.precision),
        recipe.tasks_per_step,
        recipe.inner_steps,
        recipe.first_order,
    )
    with jax.enable_x64(recipe.precision == "float64"):
        final = run.train("learn start", algorithm, algorithm.init(), recipe.meta_steps)
    return model.with_params(cast(final.state[0], "float64"))


def build_objective(problem: Problem, model: Model, run: Run) -> Objective:
    sizes = {term.name: np.ones(term.size) for term in problem._terms}
    if run.recipe.auto_scale:
        sizes |= survey(problem, run.rng("survey")).sizes
    return cast(Objective.build(problem, model, run.recipe, sizes, run.rng("pools")), run.recipe.precision)


def _layers_in_order(model: Model) -> tuple[str, ...]:
    return tuple(model.network.init(jax.random.key(0), model.scales.center)["params"])


def _stop_if_stuck(step: int, state: State) -> tuple[State, bool]:
    """Stop at a failed line search that had no memory to forget: the next would fail in the same way."""
    return state, bool(state[1][1] > 1)


# Optimisers are compared by identity, so equal settings must give the same one to share compiled code.
@lru_cache(maxsize=32)
def cosine_adam(rate: float, steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(rate, steps))


@lru_cache(maxsize=1)
def lbfgs() -> optax.GradientTransformation:
    return optax.lbfgs(memory_size=50)


@lru_cache(maxsize=32)
def _outer_optimizer(
    rate: float, gate: Callable[[int, int], Gate] | None, layers: tuple[str, ...], steps: int
) -> optax.GradientTransformation:
    return optax.adam(rate) if gate is None else glo(optax.adam(rate), layers, gate(len(layers), steps))
