"""The stages of training: each encoder, the plain operator, and the personalised one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from jaxpde.piano import inference
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.contrastive import Contrastive
from jaxpde.piano.inference import Weights
from jaxpde.piano.pushforward import Best, Networks, Pushforward
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.scaling import Changes
from jaxpde.piano.selection import Validation
from jaxpde.piano.sizing import Plan, microbatch, operator_microbatch
from jaxpde.piano.splitting import Split
from jaxpde.training.loop import Callback, Rounds
from jaxpde.training.trainer import Trainer


@dataclass(frozen=True)
class Stages:
    """All in standard units. `draw(round)` gives that round's pieces, and their known parameters."""

    plan: Plan
    recipe: Recipe
    parts: Split
    draw: Callable[[int], tuple[Array, np.ndarray]]
    cases: np.ndarray
    known_of_cases: np.ndarray
    changes: Changes | None
    trainer: Trainer

    def encoders(self, key: PRNGKeyArray) -> list[Weights]:
        return [
            self._encoder(number, jax.random.fold_in(key, number))
            for number in range(len(self.plan.encoders))
        ]

    def operators(
        self, encoders: Sequence[Weights], init_key: PRNGKeyArray, key: PRNGKeyArray
    ) -> list[tuple[Best, int]]:
        """The best weights of each stage, and its steps."""
        shape = self.plan.architecture
        if not self.plan.plain_first:
            return [self._operator(shape, encoders, None, init_key, key, "operator")]
        plain = self._operator(shape.plain(), (), None, init_key, key, "plain operator")
        key = jax.random.fold_in(key, self.plan.operator.descent.steps)
        return [plain, self._operator(shape, encoders, plain[0].weights.operator, init_key, key, "operator")]

    def validation(self, shape: Architecture, encoders: Sequence[Weights]) -> Validation:
        histories, futures = np.split(self.cases, [shape.window], axis=1)
        embeddings = inference.conditions(shape, encoders, histories, self.known_of_cases)
        return Validation(shape, self.changes, histories, embeddings, futures, self.plan.patience)

    def _encoder(self, number: int, key: PRNGKeyArray) -> Weights:
        plan, shape, stage = self.plan, self.plan.architecture, self.plan.encoders[number]

        def algorithm(round_: int) -> Contrastive:
            return encoder_stage(plan, self.recipe, number, self.draw(round_)[0])

        init_key, key = jax.random.split(key)
        name, steps = f"{shape.encoders[number].invariant} encoder", stage.descent.steps
        rounds = Rounds(self.parts.pool.steps_per_round(shape.window, stage.batch, steps), algorithm)
        return self.trainer.train(
            rounds, algorithm(0).init(init_key), key=key, steps=steps, stage=name
        ).state.weights["encoder"]

    def _operator(
        self,
        shape: Architecture,
        encoders: Sequence[Weights],
        plain: Weights,
        init_key: PRNGKeyArray,
        key: PRNGKeyArray,
        name: str,
    ) -> tuple[Best, int]:
        plan, stage = self.plan, self.plan.operator

        @lru_cache(maxsize=1)
        def algorithm(round_: int) -> Pushforward:
            values, known = self.draw(round_)
            embeddings = window_embeddings(shape, encoders, values, known, self.recipe.embed_from == "start")
            return operator_stage(plan, self.recipe, shape, values, embeddings, self.changes)

        state = algorithm(0).init(init_key, () if self.recipe.contrastive else encoders)
        if plain is not None:
            fresh, trained = map(traverse_util.flatten_dict, (state.weights.operator, plain))
            operator = traverse_util.unflatten_dict(fresh | trained)
            state = algorithm(0).start(Networks(operator, state.weights.encoders))
        validate, steps = self.validation(shape, encoders), stage.descent.steps
        rounds = Rounds(self.parts.pool.steps_per_round(shape.window, stage.batch, steps), algorithm)
        callbacks = [Callback(plan.validate_every, validate)]
        run = self.trainer.train(
            rounds, validate(0, state)[0], key=key, steps=steps, stage=name, callbacks=callbacks
        )
        return (
            validate(run.step, run.state)[0] if run.step % plan.validate_every else run.state
        ).best, run.step


def encoder_stage(plan: Plan, recipe: Recipe, number: int, values: Array) -> Contrastive:
    shape, stage = plan.architecture, plan.encoders[number]
    encoder = shape.encoders[number]
    settings = stage.descent, shape.window, plan.span, stage.batch, plan.favor_early, shape.masked
    return Contrastive(values, recipe.temperature, encoder, *settings, microbatch(recipe, encoder.patch))


def operator_stage(
    plan: Plan, recipe: Recipe, shape: Architecture, values: Array, embeddings: Array, changes: Changes | None
) -> Pushforward:
    return Pushforward(
        values,
        embeddings,
        changes,
        shape,
        plan.operator.descent,
        plan.span,
        plan.operator.batch,
        plan.unroll,
        plan.favor_early,
        plan.gradient_calls,
        plan.loss,
        operator_microbatch(recipe, shape.grid),
    )


def window_embeddings(
    shape: Architecture, encoders: Sequence[Weights], values: Any, known: np.ndarray, first_only: bool = False
) -> Array:
    """Of every window but the last, counted without overlap, as (n, windows, d)."""
    count = 1 if first_only or not shape.encoders else values.shape[1] // shape.window - 1
    windows = np.asarray(values)[:, : count * shape.window].reshape(-1, shape.window, *values.shape[2:])
    found = inference.conditions(shape, encoders, windows, known.repeat(count, axis=0))
    return jnp.asarray(found.reshape(len(values), count, shape.embedding_size))
