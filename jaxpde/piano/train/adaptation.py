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
from jaxpde.piano.networks.forecaster import Forecaster, Params, Weights
from jaxpde.piano.train.losses import microbatch
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pushforward import Pushforward, PushforwardSettings
from jaxpde.training.loop import Info, train

# Grid points that adaptation sees, which keeps it under a minute on a CPU.
_POINTS = 768_000
_CONTEXT_RATE, _RATE_PER_ERROR, _LEAST_RATE, _MOST_RATE = 1e-2, 0.1, 1e-6, 3e-3
_TASKS_PER_STEP, _LOOKALIKES, _INNER_RATE, _OUTER_RATE = 2, 4, 1e-3, 1e-4


def on_examples(forecaster: Forecaster, values: Any, embeddings: Array, steps: int | None) -> Pushforward:
    shape = forecaster.architecture
    points, frames = math.prod(shape.grid), values.shape[1]
    batch = int(np.clip(512 // points, 2, 8))
    steps = steps or int(np.clip(_POINTS // (batch * points), 20, 1500))
    descent = OptimizerSettings("cosine", _CONTEXT_RATE, steps, drop=1, interval=1, b2=0.99, method="soap")
    unroll, part = min(2, frames // shape.window - 1), microbatch(shape.grid, free=True)
    settings = PushforwardSettings(descent, batch, frames, unroll, True, loss="relative", microbatch=part)
    return Pushforward(jnp.asarray(values), embeddings, forecaster, settings)


def fitted_weights(examples: Pushforward, operator: Params, seed: int, progress: bool) -> Params:
    """The rate follows the error: large steps from a nearly right model would only overfit the examples."""
    error = float(_error(examples, Weights(operator)))
    wanted = np.clip(_RATE_PER_ERROR * error, _LEAST_RATE, _MOST_RATE) if math.isfinite(error) else _MOST_RATE
    rate = 10 ** (round(2 * math.log10(wanted)) / 2)  # few rates, since each compiles
    settings = replace(examples.settings, descent=replace(examples.settings.descent, rate=rate))
    return _trained(replace(examples, settings=settings), Weights(operator), seed, progress).operator


def fitted_shift(examples: Pushforward, operator: Params, seed: int, progress: bool) -> np.ndarray:
    start = Weights(None, shift=jnp.zeros_like(examples.embeddings[0, 0]))
    return np.asarray(_trained(replace(examples, frozen=operator), start, seed, progress).shift)


@jax.jit
def _error(examples: Pushforward, weights: Weights) -> Array:
    keys = jax.random.split(jax.random.key(0), 8)
    return jax.lax.map(lambda key: examples.loss(weights, examples.sample(key)), keys).mean()


def _trained(algorithm: Pushforward, start: Weights, seed: int, progress: bool) -> Weights:
    key, steps = jax.random.key(seed), algorithm.settings.descent.steps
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

    def step(self, key: PRNGKeyArray, state: tuple[Params, Any]) -> tuple[tuple[Params, Any], Info]:
        (operator, moments), (choice, key) = state, jax.random.split(key)
        tasks = jax.random.randint(choice, (_TASKS_PER_STEP, 2), 0, len(self.lookalikes))
        (loss, _), gradient = jax.value_and_grad(
            lambda weights: maml_loss(self._loss, weights, tasks, key, inner_rate=_INNER_RATE), has_aux=True
        )(operator)
        updates, moments = self.optimizer.update(gradient, moments, operator)
        return (optax.apply_updates(operator, updates), moments), {"loss": loss}

    def _loss(self, operator: Params, task: Array, key: PRNGKeyArray) -> tuple[Array, tuple]:
        (own, stranger), (choice, key) = task, jax.random.split(key)
        runs = jnp.full(self.examples.settings.batch, jax.random.choice(choice, self.lookalikes[own]))
        batch = self.examples.sample(key, runs)
        embedding = jnp.broadcast_to(self.examples.embeddings[stranger, 0], batch.embedding.shape)
        return self.examples.loss(Weights(operator), batch._replace(embedding=embedding)), ()


def meta_trained(examples: Pushforward, operator: Params, seed: int, progress: bool) -> Params:
    codes, steps = np.asarray(examples.embeddings[:, 0]), examples.settings.descent.steps
    nearest = (
        np.argsort(cdist(codes, codes))[:, :_LOOKALIKES] if codes.size else np.arange(len(codes))[:, None]
    )
    # The numbered layers open in turn, and the others are open throughout.
    layers = tuple(name for name in sorted(operator["params"]) if name.rpartition("_")[2].isdigit())
    layers = tuple(sorted(layers, key=lambda name: int(name.rpartition("_")[2])))
    examples = replace(examples, settings=replace(examples.settings, unroll=1))
    algorithm = MetaTraining(examples, jnp.asarray(nearest), _outer_optimizer(layers, steps))
    state, key = (operator, algorithm.optimizer.init(operator)), jax.random.key(seed)
    return train(algorithm, state, key=key, steps=steps, stage="meta", progress=progress).state[0]


@lru_cache(maxsize=8)
def _outer_optimizer(layers: tuple[str, ...], steps: int) -> optax.GradientTransformation:
    adam = optax.adam(optax.cosine_decay_schedule(_OUTER_RATE, steps))
    return glo(adam, layers, linear_gate(len(layers), steps)) if layers else adam
