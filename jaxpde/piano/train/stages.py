"""The order of training: each encoder, then the plain operator, then the personalised one."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from jaxpde.piano.data.pools import Pool
from jaxpde.piano.data.scaling import ChangeSizes
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import Forecaster, Params, Weights
from jaxpde.piano.train.contrastive import Contrastive, ContrastiveSettings
from jaxpde.piano.train.pushforward import Best, Pushforward, PushforwardSettings
from jaxpde.piano.train.validation import Validation
from jaxpde.training.checkpoints import Result, Snapshot
from jaxpde.training.loop import Callback, Rounds
from jaxpde.training.trainer import Trainer

# An operator's stage: its best weights, and the steps that it took.
Outcome = tuple[Best, int]


@dataclass(frozen=True)
class Plan:
    """A recipe with nothing left open. `encoders` follows `architecture.encoders`."""

    architecture: Architecture
    encoders: tuple[ContrastiveSettings, ...]
    operator: PushforwardSettings
    patience: int
    validate_every: int
    plain_first: bool
    contrastive: bool
    embed_from: str

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must agree with, by the names that it stores. Microbatches follow the machine."""
        plan = asdict(self, dict_factory=lambda items: {k: v for k, v in items if k != "microbatch"})
        return plan | plan["operator"]


@dataclass(frozen=True)
class Stages:
    """All in standard units. `draw(round)` gives that round's pieces, and their known parameters.

    `model(architecture, encoders, outcomes)` makes the result that is saved with an operator's checkpoints.
    """

    plan: Plan
    pool: Pool
    draw: Callable[[int], tuple[Array, np.ndarray]]
    cases: np.ndarray
    known_of_cases: np.ndarray
    changes: ChangeSizes | None
    trainer: Trainer
    model: Callable[[Architecture, Sequence[Params], Sequence[Outcome]], Result]

    def encoder(self, number: int, key: PRNGKeyArray) -> Params:
        shape, settings = self.plan.architecture.encoders[number], self.plan.encoders[number]

        def algorithm(round_: int) -> Contrastive:
            return Contrastive(self.draw(round_)[0], shape, settings)

        init_key, key = jax.random.split(jax.random.fold_in(key, number))
        name, steps = f"{shape.invariant} encoder", settings.descent.steps
        rounds = Rounds(self.pool.steps_per_round(settings.window, settings.batch, steps), algorithm)
        run = self.trainer.train(rounds, algorithm(0).init(init_key), key=key, steps=steps, stage=name)
        return run.state.weights["encoder"]

    def operators(
        self, encoders: Sequence[Params], init_key: PRNGKeyArray, key: PRNGKeyArray
    ) -> list[Outcome]:
        shape = self.plan.architecture
        if not self.plan.plain_first:
            return [self._operator(shape, encoders, None, init_key, key, "operator")]
        plain = self._operator(shape.plain(), (), None, init_key, key, "plain operator")
        key = jax.random.fold_in(key, self.plan.operator.descent.steps)
        return [plain, self._operator(shape, encoders, plain, init_key, key, "operator")]

    def validation(self, forecaster: Forecaster, encoders: Sequence[Params]) -> Validation:
        histories, futures = np.split(self.cases, [forecaster.architecture.window], axis=1)
        return Validation(forecaster, encoders, histories, self.known_of_cases, futures, self.plan.patience)

    def _operator(
        self,
        shape: Architecture,
        encoders: Sequence[Params],
        plain: Outcome | None,
        init_key: PRNGKeyArray,
        key: PRNGKeyArray,
        name: str,
    ) -> Outcome:
        plan, forecaster = self.plan, Forecaster(shape, self.changes)

        @lru_cache(maxsize=1)
        def algorithm(round_: int) -> Pushforward:
            values, known = self.draw(round_)
            embeddings = window_embeddings(forecaster, encoders, values, known, plan.embed_from == "start")
            return Pushforward(values, embeddings, forecaster, plan.operator)

        state = algorithm(0).init(init_key, () if plan.contrastive else encoders)
        if plain is not None:
            fresh, trained = map(
                traverse_util.flatten_dict, (state.weights.operator, plain[0].weights.operator)
            )
            operator = traverse_util.unflatten_dict(fresh | trained)
            state = algorithm(0).start(Weights(operator, state.weights.encoders))
        validate, steps = self.validation(forecaster, encoders), plan.operator.descent.steps
        rounds = Rounds(self.pool.steps_per_round(shape.window, plan.operator.batch, steps), algorithm)
        state, callbacks = validate(0, state)[0], [Callback(plan.validate_every, validate)]

        def outcome(run: Snapshot[Any]) -> Outcome:
            state = validate(run.step, run.state)[0] if run.step % plan.validate_every else run.state
            return state.best, run.step

        def so_far(run: Snapshot[Any]) -> Result:
            return self.model(shape, encoders, [plain, outcome(run)] if plain else [outcome(run)])

        return outcome(
            self.trainer.train(
                rounds, state, key=key, steps=steps, stage=name, callbacks=callbacks, so_far=so_far
            )
        )


def window_embeddings(
    forecaster: Forecaster, encoders: Sequence[Params], values: Any, known: np.ndarray, first: bool = False
) -> Array:
    """Of the `first` window, or else of all but the last, counted without overlap, as (n, windows, d)."""
    shape = forecaster.architecture
    count = 1 if first or not shape.encoders else values.shape[1] // shape.window - 1
    windows = np.asarray(values)[:, : count * shape.window].reshape(-1, shape.window, *values.shape[2:])
    found = forecaster.embed_in_batches(encoders, windows, known.repeat(count, axis=0))
    return jnp.asarray(found.reshape(len(values), count, shape.embedding_size))
