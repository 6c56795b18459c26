"""LeIn-PINN's meta-learning: MAML over a family's members, with the layers opened one after another."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxpde.nn.mlp import MLP
from jaxpde.optim.gating import Gate, glo
from jaxpde.optim.maml import maml_loss_and_gradient
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.physics.terms.rows import Rows, take
from jaxpde.pinn.gradient.descent import State
from jaxpde.pinn.gradient.objective import Objective
from jaxpde.pinn.network.model import NetworkAnsatz, cast
from jaxpde.pinn.run import Run
from jaxpde.training.checkpoints import Result, Snapshot
from jaxpde.training.loop import Info


@struct.dataclass
class MetaDescent:
    """One outer step on tasks drawn without replacement.

    `known` has a row for each task. The objective's pool of observations has the tasks on its second axis.
    """

    objective: Objective
    known: Mapping[str, Array]
    inner_rate: float
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)
    inner_direction: optax.GradientTransformation | None = struct.field(pytree_node=False)
    tasks: int = struct.field(pytree_node=False)
    tasks_per_step: int = struct.field(pytree_node=False)
    inner_steps: int = struct.field(pytree_node=False)
    first_order: bool = struct.field(pytree_node=False)

    @classmethod
    def of(cls, members: list[Formulation], model: NetworkAnsatz, run: Run) -> "MetaDescent":
        recipe, objective = run.recipe, Objective.build(members[-1], model, run, members[:-1])
        if OBSERVATIONS in objective.pools:
            objective.pools[OBSERVATIONS] = cast(_observations(members, run), recipe.precision)
        known = jax.tree.map(lambda *values: np.stack(values), *(m.known for m in members))
        # Flax lists a user's layers in the order in which they first run; sorting would not.
        layers = model.network.layer_names if isinstance(model.network, MLP) else _layers_in_order(model)
        known, inner_rate = cast((known, recipe.inner_rate), recipe.precision)
        return cls(
            objective,
            known,
            inner_rate,
            _gated(
                recipe.outer_optimizer or _adam(recipe.outer_rate), recipe.gate, layers, recipe.meta_steps
            ),
            recipe.inner_direction,
            len(members),
            recipe.tasks_per_step,
            recipe.inner_steps,
            recipe.first_order,
        )

    def init(self) -> State:
        params = self.objective.model.params
        return State(params, self.optimizer.init(params))

    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Info]:
        choice, key = jax.random.split(key)
        (loss, shares), gradient = maml_loss_and_gradient(
            self._task_loss,
            state.params,
            jax.random.permutation(choice, self.tasks)[: self.tasks_per_step],
            key,
            inner_rate=self.inner_rate,
            inner_steps=self.inner_steps,
            first_order=self.first_order,
            inner_direction=self.inner_direction,
        )
        updates, moments = self.optimizer.update(gradient, state.moments, state.params)
        return State(optax.apply_updates(state.params, updates), moments), {"loss": loss, **shares}

    def _task_loss(self, params: Any, task: Array, key: PRNGKeyArray) -> tuple[Array, Info]:
        rows = self.objective.draw(key)
        if OBSERVATIONS in rows:
            rows[OBSERVATIONS] = {name: column[:, task] for name, column in rows[OBSERVATIONS].items()}
        return self.objective.loss(params, {name: values[task] for name, values in self.known.items()}, rows)


def meta_descend(members: list[Formulation], model: NetworkAnsatz, run: Run) -> NetworkAnsatz:
    def learned(snapshot: Snapshot[State]) -> NetworkAnsatz:
        return model.with_params(cast(snapshot.state.params, "float64"))

    def so_far(snapshot: Snapshot[State]) -> Result:
        with jax.enable_x64():
            return run.result_at([learned(snapshot)], snapshot)

    algorithm = MetaDescent.of(members, model, run)
    with jax.enable_x64(run.recipe.precision == "float64"):
        final = run.train("learn start", algorithm, algorithm.init(), run.recipe.meta_steps, so_far=so_far)
    return learned(final)


def _observations(members: list[Formulation], run: Run) -> Rows:
    """Every member's readings side by side. Those of a member with fewer repeat."""
    rng, most = run.rng("observations"), max(member.readings for member in members)
    pools = [
        take(member.terms[-1].draw(member, most, rng), np.arange(most) % member.readings)
        for member in members
    ]
    return jax.tree.map(lambda *columns: np.stack(columns, axis=1), *pools)


def _layers_in_order(model: NetworkAnsatz) -> tuple[str, ...]:
    return tuple(model.network.init(jax.random.key(0), model.scales.center)["params"])


# Optimisers are compared by identity, so equal settings must give the same one to share compiled code.
_adam = lru_cache(maxsize=32)(optax.adam)


@lru_cache(maxsize=32)
def _gated(
    optimizer: optax.GradientTransformation,
    gate: Callable[[int, int], Gate] | None,
    layers: tuple[str, ...],
    steps: int,
) -> optax.GradientTransformation:
    return optimizer if gate is None else glo(optimizer, layers, gate(len(layers), steps))
