"""Fit a trained operator to a few examples of new physics, and meta-learn a start for doing so."""

import math
from collections.abc import Mapping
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
from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Params
from jaxpde.piano.train.losses import microbatch
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pushforward import Pushforward, PushforwardSettings
from jaxpde.training.loop import Info

# What a recipe can set. The rest of it describes networks, which a trained model already has.
META_SETTINGS = ("steps", "batch", "learning_rate", "microbatch", "loss", "favor_early")
SETTINGS = (*META_SETTINGS, "optimizer", "schedule", "unroll", "gradient_calls", "patience", "equation")

# Grid points that adaptation sees, which keeps it under a minute on a CPU.
_POINTS = 768_000
_CONTEXT_RATE, _RATE_PER_ERROR, _LEAST_RATE, _MOST_RATE = 1e-2, 0.1, 1e-6, 3e-3
_TASKS_PER_STEP, _LOOKALIKES, _INNER_RATE, _OUTER_RATE = 2, 4, 1e-3, 1e-4


def on_examples(
    forecaster: Forecaster, pieces: Pieces, embeddings: Array, chosen: Mapping[str, Any], hidden: bool = False
) -> Pushforward:
    """`chosen` are a recipe's settings, by the names in `SETTINGS`."""
    shape, values = forecaster.architecture, pieces.values
    points, frames = math.prod(shape.grid), values.shape[1]
    batch = chosen.get("batch", int(np.clip(512 // points, 2, 8)))
    steps = chosen.get("steps", int(np.clip(_POINTS // (batch * points), 20, 1500)))
    rate, method = chosen.get("learning_rate", _CONTEXT_RATE), chosen.get("optimizer", "soap")
    descent = OptimizerSettings(chosen.get("schedule", "cosine"), rate, steps, 0.8, 5000, 0.99, method=method)
    with_gradient = chosen.get("gradient_calls", 1)
    unroll = min(max(chosen.get("unroll", 2), with_gradient), frames // shape.window - 1)
    settings = PushforwardSettings(
        descent,
        batch,
        frames,
        unroll,
        favor_early=chosen.get("favor_early", True),
        gradient_calls=min(with_gradient, unroll),
        loss=chosen.get("loss", "relative"),
        microbatch=chosen.get("microbatch", microbatch(shape.grid, free=True)),
        hidden_targets=hidden,
    )
    lengths = None if pieces.lengths is None else jnp.asarray(pieces.lengths)
    return Pushforward(jnp.asarray(values), embeddings, forecaster, settings, lengths=lengths)


def at_fitting_rate(examples: Pushforward, operator: Params) -> Pushforward:
    """The rate follows the error: large steps from a nearly right model would only overfit the examples."""
    error = float(_error(examples, NetworkWeights(operator)))
    wanted = np.clip(_RATE_PER_ERROR * error, _LEAST_RATE, _MOST_RATE) if math.isfinite(error) else _MOST_RATE
    rate = 10 ** (round(2 * math.log10(wanted)) / 2)  # few rates, since each compiles
    settings = replace(examples.settings, descent=replace(examples.settings.descent, rate=rate))
    return replace(examples, settings=settings)


@jax.jit
def _error(examples: Pushforward, weights: NetworkWeights) -> Array:
    keys = jax.random.split(jax.random.key(0), 8)
    return jax.lax.map(lambda key: examples.loss(weights, examples.sample(key)), keys).mean()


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
        return self.examples.loss(NetworkWeights(operator), batch._replace(embedding=embedding)), ()


def meta_training(examples: Pushforward, operator: Params, rate: float | None) -> MetaTraining:
    codes, steps = np.asarray(examples.embeddings[:, 0]), examples.settings.descent.steps
    nearest = (
        np.argsort(cdist(codes, codes))[:, :_LOOKALIKES] if codes.size else np.arange(len(codes))[:, None]
    )
    # The numbered layers open in turn, and the others are open throughout.
    layers = tuple(name for name in sorted(operator["params"]) if name.rpartition("_")[2].isdigit())
    layers = tuple(sorted(layers, key=lambda name: int(name.rpartition("_")[2])))
    examples = replace(examples, settings=replace(examples.settings, unroll=1, gradient_calls=1))
    return MetaTraining(examples, jnp.asarray(nearest), _outer_optimizer(layers, steps, rate or _OUTER_RATE))


@lru_cache(maxsize=8)
def _outer_optimizer(layers: tuple[str, ...], steps: int, rate: float) -> optax.GradientTransformation:
    adam = optax.adam(optax.cosine_decay_schedule(rate, steps))
    return glo(adam, layers, linear_gate(len(layers), steps)) if layers else adam
