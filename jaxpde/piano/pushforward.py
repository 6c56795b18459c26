"""The second stage: the operator learns from the ends of its own short rollouts."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.piano.architecture import Architecture
from jaxpde.piano.cropping import cut, random_starts
from jaxpde.piano.inference import Weights, advance, embed
from jaxpde.piano.losses import errors_of, in_parts, loss_of, mean_squares
from jaxpde.piano.scaling import Changes
from jaxpde.piano.schedules import Descent
from jaxpde.training.devices import sharing, summed
from jaxpde.training.loop import Info


class Networks(NamedTuple):
    """What this stage trains. `encoders` is empty if the contrastive stage has trained them.

    Adaptation can train a `shift` of the embeddings instead of the operator.
    """

    operator: Weights
    encoders: Sequence[Weights] = ()
    shift: Array | None = None


class Best(NamedTuple):
    """The weights with the least validation error so far."""

    weights: Networks
    error: Array
    step: Array


class OperatorState(NamedTuple):
    weights: Networks
    optimizer: optax.OptState
    best: Best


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

    A sample takes any of them that starts at most `span` frames before its history does. `frozen` is an
    operator that is used and not trained.
    """

    values: Float[Array, "n t *space c"]
    embeddings: Float[Array, "n windows d"]
    changes: Changes | None
    architecture: Architecture = struct.field(pytree_node=False)
    descent: Descent = struct.field(pytree_node=False)
    span: int = struct.field(pytree_node=False)
    batch: int = struct.field(pytree_node=False)
    unroll: int = struct.field(pytree_node=False)
    favor_early: bool = struct.field(pytree_node=False, default=False)
    gradient_calls: int = struct.field(pytree_node=False, default=1)
    kind_of_loss: str = struct.field(pytree_node=False, default="absolute")
    microbatch: int | None = struct.field(pytree_node=False, default=None)
    frozen: Weights = None

    @jax.jit
    def init(self, key: PRNGKeyArray, encoders: Sequence[Weights] = ()) -> OperatorState:
        shape = self.architecture
        features = jnp.zeros((1, *shape.grid, shape.window * shape.channels))
        return self.start(Networks(shape.operator().init(key, features, self.embeddings[:1, 0]), encoders))

    @jax.jit
    def start(self, weights: Networks) -> OperatorState:
        best = Best(weights, jnp.float32(jnp.inf), jnp.int32(0))
        return OperatorState(weights, self.descent.optimizer().init(weights), best)

    def sample(self, key: PRNGKeyArray, runs: Array | None = None) -> Batch:
        """From any trajectories, or from the given ones."""
        n, frames = self.values.shape[:2]
        window, last = self.architecture.window, self.embeddings.shape[1] - 1
        keys = jax.random.split(key, 4)
        calls = jax.random.randint(keys[0], (), self.gradient_calls, self.unroll + 1)
        runs = jax.random.randint(keys[1], (self.batch,), 0, n) if runs is None else runs
        starts = random_starts(keys[2], (self.batch,), frames - window * (calls + 1) + 1, self.favor_early)
        earliest = jnp.clip((starts - self.span) // window + 1, 0, last)
        embedded = jax.random.randint(
            keys[3], (self.batch,), earliest, jnp.minimum(starts // window, last) + 1
        )
        return Batch(runs, starts, embedded * window, self.embeddings[runs, embedded], calls)

    def frames(self, batch: Batch) -> tuple[Array, Array]:
        """The histories, and the targets of the calls that get a gradient."""
        window = self.architecture.window
        scored, ends = self.gradient_calls * window, batch.starts + (batch.calls + 1) * window
        return (
            cut(self.values, batch.runs, batch.starts, window),
            cut(self.values, batch.runs, ends - scored, scored),
        )

    def loss(self, weights: Networks, batch: Batch) -> Array:
        def errors(rows: Array) -> Array:
            return self._errors(weights, batch.at(rows))

        return loss_of(in_parts(errors, [jnp.arange(self.batch)], self.microbatch).mean(), self.kind_of_loss)

    def loss_and_gradient(self, weights: Networks, batch: Batch) -> tuple[Array, Networks]:
        """As `value_and_grad(loss)`, by parts of the batch: they fit a cache, and none is computed twice."""
        share = -(-self.batch // sharing())
        parts = -(-share // (self.microbatch or share))
        size = -(-share // parts)

        def of_part(number: Array) -> tuple[Array, Networks]:
            rows = number * size + jnp.arange(size)
            part, counts = batch.at(jnp.minimum(rows, self.batch - 1)), (rows < self.batch) / self.batch
            return jax.value_and_grad(lambda own: jnp.sum(self._errors(own, part) * counts))(weights)

        error, gradient = summed(of_part, sharing() * parts)
        value, slope = jax.value_and_grad(loss_of)(error, self.kind_of_loss)
        return value, jax.tree.map(lambda leaf: slope * leaf, gradient)

    def step(self, key: PRNGKeyArray, state: OperatorState) -> tuple[OperatorState, Info]:
        value, gradient = self.loss_and_gradient(state.weights, self.sample(key))
        updates, optimizer = self.descent.optimizer().update(gradient, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, updates)
        return OperatorState(weights, optimizer, state.best), {"loss": value}

    def _errors(self, weights: Networks, batch: Batch) -> Float[Array, " batch"]:
        history, target = self.frames(batch)

        def call(own: Networks, windows: Array) -> Array:
            embedding = batch.embedding
            if own.encoders:
                embedded = cut(self.values, batch.runs, batch.embedded_from, self.architecture.window)
                embedding = embed(self.architecture, own.encoders, embedded)
            if own.shift is not None:
                embedding = embedding + own.shift
            operator = self.frozen or own.operator
            return advance(self.architecture, operator, self.changes, windows, embedding)

        forecasts, still = [history], jax.lax.stop_gradient(weights)
        if self.unroll > self.gradient_calls:
            forecasts = [
                jax.lax.fori_loop(self.gradient_calls, batch.calls, lambda _, w: call(still, w), *forecasts)
            ]
        for _ in range(self.gradient_calls):
            forecasts.append(call(weights, forecasts[-1]))
        scored = None
        if self.architecture.masked:
            scored = ~(jnp.isnan(target) | jnp.isnan(history).all(axis=1, keepdims=True))
        squares = mean_squares(jnp.concatenate(forecasts[1:], axis=1), target, scored)
        return errors_of(squares, self.kind_of_loss)
