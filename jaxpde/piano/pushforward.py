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
from jaxpde.piano.scaling import Changes
from jaxpde.piano.schedules import Descent
from jaxpde.training.loop import Info


class Networks(NamedTuple):
    """What this stage trains. `encoders` is empty if the contrastive stage has trained them."""

    operator: Weights
    encoders: Sequence[Weights] = ()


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
    history: Array
    target: Array
    embedding: Array
    embedded_frames: Array
    calls: Array


@struct.dataclass
class Pushforward:
    """`embeddings[i, j]` is of trajectory i's window j, counted without overlap.

    A sample takes any of them that starts at most `span` frames before its history does.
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

    @jax.jit
    def init(self, key: PRNGKeyArray, encoders: Sequence[Weights] = ()) -> OperatorState:
        shape = self.architecture
        features = jnp.zeros((1, *shape.grid, shape.window * shape.channels))
        weights = Networks(shape.operator().init(key, features, self.embeddings[:1, 0]), encoders)
        best = Best(weights, jnp.float32(jnp.inf), jnp.int32(0))
        return OperatorState(weights, self.descent.optimizer().init(weights), best)

    def sample(self, key: PRNGKeyArray) -> Batch:
        n, frames = self.values.shape[:2]
        window, last = self.architecture.window, self.embeddings.shape[1] - 1
        keys = jax.random.split(key, 4)
        calls = jax.random.randint(keys[0], (), 1, self.unroll + 1)
        runs = jax.random.randint(keys[1], (self.batch,), 0, n)
        starts = random_starts(keys[2], (self.batch,), frames - window * (calls + 1) + 1, self.favor_early)
        earliest = jnp.clip((starts - self.span) // window + 1, 0, last)
        embedded = jax.random.randint(
            keys[3], (self.batch,), earliest, jnp.minimum(starts // window, last) + 1
        )
        history, target = (cut(self.values, runs, starts + lead * window, window) for lead in (0, calls))
        embedded_frames = cut(self.values, runs, embedded * window, window)
        return Batch(history, target, self.embeddings[runs, embedded], embedded_frames, calls)

    def step(self, key: PRNGKeyArray, state: OperatorState) -> tuple[OperatorState, Info]:
        batch = self.sample(key)

        def call(weights: Networks, windows: Array) -> Array:
            embedding = batch.embedding
            if weights.encoders:
                embedding = embed(self.architecture, weights.encoders, batch.embedded_frames)
            return advance(self.architecture, weights.operator, self.changes, windows, embedding=embedding)

        history = batch.history
        if self.unroll > 1:
            history = jax.lax.fori_loop(1, batch.calls, lambda _, w: call(state.weights, w), history)

        def loss(weights: Networks) -> Array:
            # The floor keeps the gradient finite when a batch is predicted exactly.
            return jnp.sqrt(jnp.mean((call(weights, history) - batch.target) ** 2) + 1e-20)

        value, gradient = jax.value_and_grad(loss)(state.weights)
        updates, optimizer = self.descent.optimizer().update(gradient, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, updates)
        return OperatorState(weights, optimizer, state.best), {"loss": value}
