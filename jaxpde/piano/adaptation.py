"""Fit a trained operator to a few examples of new physics, and meta-learn a start for doing so."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray
from scipy.spatial.distance import cdist

from jaxpde.optim import glo, linear_gate, maml_loss
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.inference import Weights
from jaxpde.piano.pushforward import Networks, Pushforward
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.scaling import Changes
from jaxpde.piano.schedules import Descent
from jaxpde.piano.sizing import operator_microbatch
from jaxpde.training.loop import Info, train

# Grid points that adaptation sees, which keeps it under a minute on a CPU.
_POINTS = 768_000
_CONTEXT_RATE, _RATE_PER_ERROR, _LEAST_RATE, _MOST_RATE = 1e-2, 0.1, 1e-6, 3e-3
_TASKS_PER_STEP, _LOOKALIKES, _INNER_RATE, _OUTER_RATE = 2, 4, 1e-3, 1e-4


def on_examples(
    shape: Architecture, changes: Changes | None, values: np.ndarray, embeddings: Array, steps: int | None
) -> Pushforward:
    points, frames = math.prod(shape.grid), values.shape[1]
    batch = int(np.clip(512 // points, 2, 8))
    steps = steps or int(np.clip(_POINTS // (batch * points), 20, 1500))
    descent = Descent("cosine", _CONTEXT_RATE, steps, drop=1, interval=1, b2=0.99, method="soap")
    unroll = min(2, frames // shape.window - 1)
    part = operator_microbatch(Recipe(), shape.grid)
    settings = shape, descent, frames, batch, unroll, True, 1, "relative", part
    return Pushforward(jnp.asarray(values), embeddings, changes, *settings)


def fitted_weights(examples: Pushforward, operator: Weights, seed: int, progress: bool) -> Weights:
    """The rate follows the error: large steps from a nearly right model would only overfit the examples."""
    error = float(_error(examples, Networks(operator)))
    wanted = np.clip(_RATE_PER_ERROR * error, _LEAST_RATE, _MOST_RATE) if math.isfinite(error) else _MOST_RATE
    rate = 10 ** (round(2 * math.log10(wanted)) / 2)  # few rates, since each compiles
    algorithm = replace(examples, descent=replace(examples.descent, rate=rate))
    return _trained(algorithm, Networks(operator), seed, progress).operator


def fitted_shift(examples: Pushforward, operator: Weights, seed: int, progress: bool) -> np.ndarray:
    start = Networks(None, shift=jnp.zeros_like(examples.embeddings[0, 0]))
    return np.asarray(_trained(replace(examples, frozen=operator), start, seed, progress).shift)


@jax.jit
def _error(examples: Pushforward, weights: Networks) -> Array:
    keys = jax.random.split(jax.random.key(0), 8)
    return jax.lax.map(lambda key: examples.loss(weights, examples.sample(key)), keys).mean()


def _trained(algorithm: Pushforward, start: Networks, seed: int, progress: bool) -> Networks:
    key, steps = jax.random.key(seed), algorithm.descent.steps
    run = train(algorithm, algorithm.start(start), key=key, steps=steps, stage="adapt", progress=progress)
    return run.state.weights


@struct.dataclass
class MetaTraining:
    """MAML with GLO. A task is a row of `lookalikes`: trajectories with like embeddings.

    The inner and the outer loss each draw one of them. Both are given a stranger's embedding, since
    with its own the operator would have nothing left to adapt to.
    """

    examples: Pushforward
    lookalikes: Int[Array, "n count"]
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)

    def step(self, key: PRNGKeyArray, state: tuple[Weights, Any]) -> tuple[tuple[Weights, Any], Info]:
        (operator, moments), (choice, key) = state, jax.random.split(key)
        tasks = jax.random.randint(choice, (_TASKS_PER_STEP, 2), 0, len(self.lookalikes))
        (loss, _), gradient = jax.value_and_grad(
            lambda weights: maml_loss(self._loss, weights, tasks, key, inner_rate=_INNER_RATE), has_aux=True
        )(operator)
        updates, moments = self.optimizer.update(gradient, moments, operator)
        return (optax.apply_updates(operator, updates), moments), {"loss": loss}

    def _loss(self, operator: Weights, task: Array, key: PRNGKeyArray) -> tuple[Array, tuple]:
        (own, stranger), (choice, key) = task, jax.random.split(key)
        runs = jnp.full(self.examples.batch, jax.random.choice(choice, self.lookalikes[own]))
        batch = self.examples.sample(key, runs)
        embedding = jnp.broadcast_to(self.examples.embeddings[stranger, 0], batch.embedding.shape)
        return self.examples.loss(Networks(operator), batch._replace(embedding=embedding)), ()


def meta_trained(examples: Pushforward, operator: Weights, seed: int, progress: bool) -> Weights:
    codes, steps = np.asarray(examples.embeddings[:, 0]), examples.descent.steps
    nearest = (
        np.argsort(cdist(codes, codes))[:, :_LOOKALIKES] if codes.size else np.arange(len(codes))[:, None]
    )
    # The numbered layers open in turn, and the others are open throughout.
    layers = tuple(name for name in sorted(operator["params"]) if name.rpartition("_")[2].isdigit())
    layers = tuple(sorted(layers, key=lambda name: int(name.rpartition("_")[2])))
    algorithm = MetaTraining(
        replace(examples, unroll=1), jnp.asarray(nearest), _outer_optimizer(layers, steps)
    )
    state = operator, algorithm.optimizer.init(operator)
    return train(
        algorithm, state, key=jax.random.key(seed), steps=steps, stage="meta", progress=progress
    ).state[0]


@lru_cache(maxsize=8)
def _outer_optimizer(layers: tuple[str, ...], steps: int) -> optax.GradientTransformation:
    adam = optax.adam(optax.cosine_decay_schedule(_OUTER_RATE, steps))
    return glo(adam, layers, linear_gate(len(layers), steps)) if layers else adam
