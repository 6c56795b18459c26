"""PIANO's second stage: the operator learns from the ends of its own short rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.nn.layers import first_weights
from jaxpde.piano.data.cropping import cut, random_starts
from jaxpde.piano.data.scaling import separated
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Params
from jaxpde.piano.train.losses import errors_of, gradient_in_parts, in_parts, loss_of, mean_squares
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.training.loop import Callback, Info
from jaxpde.training.machine import on_cpu


@dataclass(frozen=True)
class PushforwardSettings:
    """A rollout has at most `unroll` calls, of which the last `gradient_calls` get a gradient.

    A sample takes the embedding of any window that starts at most `span` frames before its history does.
    With `hidden_targets`, NaN in a target is a frame that is held back.
    """

    descent: OptimizerSettings
    batch: int
    span: int
    unroll: int
    favor_early: bool = False
    gradient_calls: int = 1
    loss: str = "absolute"
    microbatch: int | None = None
    hidden_targets: bool = False


class Best(NamedTuple):
    """The weights with the least validation error so far."""

    weights: NetworkWeights
    error: Array
    step: Array


class OperatorState(NamedTuple):
    weights: NetworkWeights
    optimizer: optax.OptState
    best: Best

    @classmethod
    def at_start(cls, weights: NetworkWeights, descent: OptimizerSettings) -> "OperatorState":
        return cls(
            weights, descent.optimizer().init(weights), Best(weights, jnp.float32(jnp.inf), jnp.int32(0))
        )

    def updated(self, gradient: NetworkWeights, descent: optax.GradientTransformation) -> "OperatorState":
        updates, optimizer = descent.update(gradient, self.optimizer, self.weights)
        return OperatorState(optax.apply_updates(self.weights, updates), optimizer, self.best)

    def judged(self, error: float, step: int, patience: int) -> tuple["OperatorState", bool]:
        """With its weights as the best if their validation `error` is, and whether to stop."""
        best = (
            Best(self.weights, jnp.float32(error), jnp.int32(step)) if error < self.best.error else self.best
        )
        return self._replace(best=best), 0 < patience <= step - int(best.step)


class Batch(NamedTuple):
    """Where each sample lies in the data. Its frames are cut only when its part of the batch is computed."""

    runs: Array
    starts: Array
    embedded_from: Array
    embedding: Array
    calls: Array

    def at(self, rows: Array) -> "Batch":
        return Batch(
            self.runs[rows], self.starts[rows], self.embedded_from[rows], self.embedding[rows], self.calls
        )


@struct.dataclass
class Pushforward:
    """`embeddings[i, j]` is of trajectory i's window j, counted without overlap.

    The weights include encoders only if those train along with the operator. `frozen` is an operator that
    is used and not trained. `lengths` are given if they differ, and `share` if a clock sets the schedule.
    """

    values: Float[Array, "n t *space c"]
    embeddings: Float[Array, "n windows d"]
    forecaster: Forecaster
    settings: PushforwardSettings = struct.field(pytree_node=False)
    frozen: Params = None
    lengths: Array | None = None
    share: Array | None = None

    @property
    def window(self) -> int:
        return self.forecaster.architecture.window

    @property
    def callbacks(self) -> tuple[Callback[Any], ...]:
        return self.settings.descent.callbacks

    def init(self, key: PRNGKeyArray, encoders: Sequence[Params] = ()) -> OperatorState:
        shape = self.forecaster.architecture
        inputs = (1, *shape.grid, shape.features_read), (1, self.embeddings.shape[-1])
        return self.start(NetworkWeights(first_weights(shape.operator(), key, *inputs), encoders))

    def start(self, weights: NetworkWeights) -> OperatorState:
        return OperatorState.at_start(weights, self.settings.descent)

    def sample(self, key: PRNGKeyArray, runs: Array | None = None) -> Batch:
        """From any trajectories, or from the given ones."""
        (n, frames), last = self.values.shape[:2], self.embeddings.shape[1] - 1
        keys, settings, window = jax.random.split(key, 4), self.settings, self.window
        calls = jax.random.randint(keys[0], (), settings.gradient_calls, settings.unroll + 1)
        choices = (frames if self.lengths is None else self.lengths) - window * (calls + 1) + 1
        if runs is None and self.lengths is None:
            runs = jax.random.randint(keys[1], (settings.batch,), 0, n)
        elif runs is None:
            runs = jax.random.categorical(keys[1], jnp.log(jnp.maximum(choices, 0)), shape=(settings.batch,))
        choices = choices if self.lengths is None else choices[runs]
        starts = random_starts(keys[2], runs.shape, choices, settings.favor_early)
        earliest = jnp.clip((starts - settings.span) // window + 1, 0, last)
        embedded = jax.random.randint(keys[3], runs.shape, earliest, jnp.minimum(starts // window, last) + 1)
        return Batch(runs, starts, embedded * window, self.embeddings[runs, embedded], calls)

    def frames(self, batch: Batch) -> tuple[Array, Array]:
        """The histories, and the targets of the calls that get a gradient."""
        scored, ends = self.settings.gradient_calls * self.window, (batch.calls + 1) * self.window
        histories = cut(self.values, batch.runs, batch.starts, self.window)
        return histories, cut(self.values, batch.runs, batch.starts + ends - scored, scored)

    def loss(self, weights: NetworkWeights, batch: Batch) -> Array:
        rows, size = jnp.arange(self.settings.batch), self.settings.microbatch
        errors = in_parts(lambda part: self._errors(weights, batch.at(part)), [rows], size)
        return loss_of(errors.mean(), self.settings.loss)

    def loss_and_gradient(self, weights: NetworkWeights, batch: Batch) -> tuple[Array, NetworkWeights]:
        def errors(own: NetworkWeights, rows: Array) -> Array:
            return self._errors(own, batch.at(rows))

        return gradient_in_parts(
            errors, weights, self.settings.batch, self.settings.microbatch, self.settings.loss
        )

    def step(self, key: PRNGKeyArray, state: OperatorState) -> tuple[OperatorState, Info]:
        value, gradient = self.loss_and_gradient(state.weights, self.sample(key))
        return state.updated(gradient, self.settings.descent.optimizer(self.share)), {"loss": value}

    def _errors(self, weights: NetworkWeights, batch: Batch) -> Float[Array, " batch"]:
        (history, target), with_gradient = self.frames(batch), self.settings.gradient_calls

        shape = self.forecaster.architecture

        def call(own: NetworkWeights, windows: Array, number: Array) -> Array:
            embedding = batch.embedding
            if own.encoders:
                embedded = cut(self.values, batch.runs, batch.embedded_from, self.window)
                embedding = self.forecaster.encode(own.encoders, embedded)
            given = windows[..., :0]
            if shape.inputs:
                frames = cut(self.values, batch.runs, batch.starts + (number + 1) * self.window, self.window)
                given = separated(frames, shape.inputs)[1]
            own = own._replace(operator=self.frozen or own.operator)
            return self.forecaster.advance(own, windows, embedding, given)

        forecasts, still, without = [history], jax.lax.stop_gradient(weights), batch.calls - with_gradient
        if (most := self.settings.unroll - with_gradient) and on_cpu():
            forecasts = [jax.lax.fori_loop(0, without, lambda number, w: call(still, w, number), history)]
        elif most:  # a GPU would ask the host for a traced bound, so it makes calls that it may not need
            forecasts = [
                jax.lax.fori_loop(0, most, lambda n, w: jnp.where(n < without, call(still, w, n), w), history)
            ]
        for number in range(with_gradient):
            forecasts.append(call(weights, forecasts[-1], without + number))
        forecast, target, history = (
            separated(own, shape.inputs)[0]
            for own in (jnp.concatenate(forecasts[1:], axis=1), target, history)
        )
        scored = None
        if shape.masked or self.settings.hidden_targets:
            scored = ~(jnp.isnan(target) | jnp.isnan(history).all(axis=1, keepdims=True))
        return errors_of(mean_squares(forecast, target, scored), self.settings.loss)
