"""The marching network learns to forecast a run by the coefficients that it read earlier in that run."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.piano.data.cropping import cut, random_starts
from jaxpde.piano.networks.forecaster import NetworkWeights
from jaxpde.piano.networks.marching import FEWEST_READ, MOST_READ, marched
from jaxpde.piano.networks.rates import RateNetwork, RateShape
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pushforward import OperatorState
from jaxpde.training.devices import sharing, summed
from jaxpde.training.loop import Callback, Info

# In standard units, a frame below a thirtieth of the usual size weighs about as one of that size.
_LEAST_SQUARE = 1e-3
# The most that one sample adds to a gradient, since an early rollout may blow up.
_LONGEST_GRADIENT = 10.0


@dataclass(frozen=True)
class ShootingSettings:
    """A rollout has so many `frames`. With none, the rates are matched to the data's, at a tenth of the cost.

    The coefficients are read at most `span` frames earlier.
    """

    descent: OptimizerSettings
    batch: int
    microbatch: int
    frames: int
    window: int
    span: int
    favor_early: bool


@struct.dataclass
class Shooting:
    """Its info has the loss of "persistence" too. `lengths` and `share` are as in `Pushforward`."""

    values: Float[Array, "n t *space c"]
    shape: RateShape = struct.field(pytree_node=False)
    settings: ShootingSettings = struct.field(pytree_node=False)
    lengths: Array | None = None
    share: Array | None = None

    @property
    def callbacks(self) -> tuple[Callback[Any], ...]:
        return self.settings.descent.callbacks

    def step(self, key: PRNGKeyArray, state: OperatorState) -> tuple[OperatorState, Info]:
        batch = self.settings.batch
        size = min(self.settings.microbatch, -(-batch // sharing()))

        def of_sample(number: Array) -> Any:
            errors = jax.value_and_grad(self._errors, has_aux=True)
            (error, still), gradient = errors(state.weights, jax.random.fold_in(key, number))
            length = optax.tree.norm(gradient)
            share = (number < batch).astype(error.dtype) / batch
            usable = share / jnp.maximum(length / _LONGEST_GRADIENT, 1)
            gradient = jax.tree.map(lambda own: jnp.where(jnp.isfinite(length), usable * own, 0), gradient)
            return {"loss": share * jnp.fmin(error, 2 * still), "persistence": share * still}, gradient

        def of_part(part: Array) -> Any:
            if size == 1:
                return of_sample(part)
            return jax.tree.map(lambda own: own.sum(0), jax.vmap(of_sample)(part * size + jnp.arange(size)))

        with jax.default_matmul_precision("highest"):
            info, gradient = summed(of_part, sharing() * -(-batch // (size * sharing())))
        return state.updated(gradient, self.settings.descent.optimizer(self.share)), info

    def _errors(self, weights: NetworkWeights, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Of the network and of persistence, in typical changes of a frame, relative to the frame's size."""
        rates = RateNetwork(self.shape, weights.operator)
        history, frames = map(rates.states, self._sample(key))
        law = rates.law(rates.code(rates.motion(history)) if self.shape.terms else jnp.zeros(0, frames.dtype))
        if self.settings.frames:
            ahead = marched(rates, law, frames[0], self.settings.frames)
            found, wanted = ahead - frames[0], frames[1:] - frames[0]
        else:
            change, features, state = rates.motion(frames)
            rate = rates.written(law.head, features) + law.force + law.linear * state
            found, wanted = self.shape.to_fields(jnp.stack([rate, change]) * rates.resolved)[:, None]
        squares = ((jnp.stack([found - wanted, wanted]) / rates.change) ** 2).reshape(2, len(found), -1)
        errors = jnp.sqrt(squares.mean(axis=-1) + 1e-12) / jnp.arange(1, len(found) + 1)
        error, still = errors.mean(axis=1) / jnp.sqrt(jnp.mean(frames[0] ** 2) + _LEAST_SQUARE)
        return error, still

    def _sample(self, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The end of a window, and some frames from its last one or later, as (frames, c, *space)."""
        settings, keys, (n, frames) = self.settings, jax.random.split(key, 3), self.values.shape[:2]
        window, lag, ahead = settings.window, int(self.shape.memory), settings.frames or FEWEST_READ - 1
        choices = jnp.broadcast_to(frames if self.lengths is None else self.lengths, n) - window - ahead + 1
        run = jax.random.categorical(keys[0], jnp.log(choices), shape=(1,))
        later = random_starts(keys[1], (1,), choices[run], False)
        earliest = jnp.maximum(later - settings.span + window, 0)
        earlier = earliest + random_starts(keys[2], (1,), later - earliest + 1, settings.favor_early)
        read = min(window, MOST_READ + lag)
        history = cut(self.values, run, earlier + window - read, read)
        following = cut(self.values, run, later + window - 1 - lag, lag + 1 + ahead)
        return jnp.moveaxis(history[0], -1, 1), jnp.moveaxis(following[0], -1, 1)
