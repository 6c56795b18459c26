"""PIANO's first stage: an encoder learns to tell which patches share their physics."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.nn.encoder import Projector
from jaxpde.nn.layers import first_weights
from jaxpde.piano.data import cropping
from jaxpde.piano.data.scaling import filled, to_features, with_places
from jaxpde.piano.networks.architecture import EncoderShape
from jaxpde.piano.networks.forecaster import Params, applied
from jaxpde.piano.train.losses import in_parts
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.training.devices import by_rows, in_common
from jaxpde.training.loop import Callback, Info


def contrastive_loss(z: Float[Array, "views d"], temperature: float) -> Array:
    """NT-Xent, where row i of the first half is paired with row i of the second."""
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(optax.losses.ntxent(z, jnp.arange(len(z)) % (len(z) // 2), temperature))


@dataclass(frozen=True)
class ContrastiveSettings:
    """The two patches of a pair come from one trajectory, within `span` frames."""

    descent: OptimizerSettings
    batch: int
    window: int
    span: int
    temperature: float
    favor_early: bool = False
    masked: bool = False
    microbatch: int | None = None


class ContrastiveState(NamedTuple):
    weights: dict[str, Params]
    optimizer: optax.OptState


@struct.dataclass
class Contrastive:
    values: Float[Array, "n t *space c"]
    encoder: EncoderShape = struct.field(pytree_node=False)
    settings: ContrastiveSettings = struct.field(pytree_node=False)
    lengths: Array | None = None
    share: Array | None = None
    points: Float[Any, "p dimensions"] | None = None

    @property
    def callbacks(self) -> tuple[Callback[Any], ...]:
        return self.settings.descent.callbacks

    @property
    def one_patch(self) -> tuple[int, ...]:
        return 1, *self.encoder.patch, self.settings.window * self.values.shape[-1] + self.encoder.dimensions

    def init(self, key: PRNGKeyArray) -> ContrastiveState:
        weights = self.first_weights(key)
        return ContrastiveState(weights, self.settings.descent.optimizer().init(weights))

    def first_weights(self, key: PRNGKeyArray) -> dict[str, Params]:
        encoder_key, projector_key = jax.random.split(key)
        return {
            "encoder": first_weights(self.encoder.network(), encoder_key, self.one_patch),
            "projector": first_weights(Projector(), projector_key, (1, self.encoder.features)),
        }

    def pairs(self, key: PRNGKeyArray) -> Float[Array, "views window *patch c"]:
        frames: Any
        n, frames, *grid, _ = self.values.shape
        keys, settings, patch = jax.random.split(key, 4), self.settings, self.encoder.patch
        batch, window = settings.batch, settings.window
        span: Any = settings.span
        runs = jnp.tile(jax.random.randint(keys[0], (batch,), 0, n), 2)
        frames = frames if self.lengths is None else self.lengths[runs[:batch]]
        span = span if self.lengths is None else jnp.minimum(span, frames)
        origins = jax.random.randint(keys[1], (batch,), 0, frames - span + 1)
        offsets = cropping.random_starts(keys[2], (2, batch), span - window + 1, settings.favor_early)
        corners = jnp.concatenate(
            cropping.pair_corners(keys[3], self.encoder.invariant, tuple(grid), patch, batch)
        )
        return cropping.cut(self.values, runs, (origins + offsets).ravel(), window, corners, patch)

    def loss(self, weights: dict[str, Params], features: Array) -> Array:
        encode = partial(applied, self.encoder.network(), in_common(weights["encoder"]))
        codes = by_rows(lambda own: in_parts(encode, [own], self.settings.microbatch), features)
        return contrastive_loss(applied(Projector(), weights["projector"], codes), self.settings.temperature)

    def step(self, key: PRNGKeyArray, state: ContrastiveState) -> tuple[ContrastiveState, Info]:
        # Differences at the data's scale would magnify the transients, and the encoder would learn those.
        pairs, settings = self.pairs(key), self.settings
        features = with_places(to_features(filled(pairs)[0] if settings.masked else pairs), self.points)
        value, gradient = jax.value_and_grad(self.loss)(state.weights, features)
        descent = settings.descent.optimizer(self.share)
        updates, optimizer = descent.update(gradient, state.optimizer, state.weights)
        return ContrastiveState(optax.apply_updates(state.weights, updates), optimizer), {"loss": value}
