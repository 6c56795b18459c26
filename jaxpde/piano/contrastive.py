"""The first stage: an encoder learns to tell which patches share their physics."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.nn.encoder import Projector
from jaxpde.nn.layers import unit_length
from jaxpde.piano import cropping
from jaxpde.piano.architecture import EncoderShape
from jaxpde.piano.inference import Weights
from jaxpde.piano.losses import in_parts
from jaxpde.piano.scaling import filled, to_features
from jaxpde.piano.schedules import Descent
from jaxpde.training.devices import by_rows, in_common
from jaxpde.training.loop import Info


def contrastive_loss(z: Float[Array, "views d"], temperature: float) -> Array:
    """NT-Xent, where row i of the first half is paired with row i of the second."""
    z = unit_length(z)
    similarity = jnp.where(jnp.eye(len(z), dtype=bool), -jnp.inf, z @ z.T / temperature)
    to_partner = jnp.sum(z * jnp.roll(z, len(z) // 2, axis=0), axis=-1) / temperature
    return jnp.mean(jax.nn.logsumexp(similarity, axis=-1) - to_partner)


class ContrastiveState(NamedTuple):
    weights: dict[str, Weights]
    optimizer: optax.OptState


@struct.dataclass
class Contrastive:
    """The two patches of a pair come from one trajectory, within `span` frames."""

    values: Float[Array, "n t *space c"]
    temperature: float
    encoder: EncoderShape = struct.field(pytree_node=False)
    descent: Descent = struct.field(pytree_node=False)
    window: int = struct.field(pytree_node=False)
    span: int = struct.field(pytree_node=False)
    batch: int = struct.field(pytree_node=False)
    favor_early: bool = struct.field(pytree_node=False, default=False)
    masked: bool = struct.field(pytree_node=False, default=False)
    microbatch: int | None = struct.field(pytree_node=False, default=None)

    @jax.jit
    def init(self, key: PRNGKeyArray) -> ContrastiveState:
        encoder_key, projector_key = jax.random.split(key)
        patch = jnp.zeros((1, *self.encoder.patch, self.window * self.values.shape[-1]))
        weights = {
            "encoder": self.encoder.network().init(encoder_key, patch),
            "projector": Projector().init(projector_key, jnp.zeros((1, self.encoder.features))),
        }
        return ContrastiveState(weights, self.descent.optimizer().init(weights))

    def pairs(self, key: PRNGKeyArray) -> Float[Array, "views window *patch c"]:
        n, frames, *grid, _ = self.values.shape
        keys = jax.random.split(key, 4)
        runs = jax.random.randint(keys[0], (self.batch,), 0, n)
        origins = jax.random.randint(keys[1], (self.batch,), 0, frames - self.span + 1)
        starts = origins + cropping.random_starts(
            keys[2], (2, self.batch), self.span - self.window + 1, self.favor_early
        )
        patch = self.encoder.patch
        corners = cropping.pair_corners(keys[3], self.encoder.invariant, tuple(grid), patch, self.batch)
        return cropping.cut(
            self.values,
            jnp.tile(runs, 2),
            starts.ravel(),
            self.window,
            corners=jnp.concatenate(corners),
            patch=patch,
        )

    def step(self, key: PRNGKeyArray, state: ContrastiveState) -> tuple[ContrastiveState, Info]:
        # Differences at the data's scale would magnify the transients, and the encoder would learn those.
        pairs = self.pairs(key)
        features = to_features(filled(pairs)[0] if self.masked else pairs)

        def loss(weights: dict[str, Weights]) -> Array:
            encode: Any = partial(self.encoder.network().apply, in_common(weights["encoder"]))
            codes = by_rows(lambda own: in_parts(encode, [own], self.microbatch), features)
            projected: Any = Projector().apply(weights["projector"], codes)
            return contrastive_loss(projected, self.temperature)

        value, gradient = jax.value_and_grad(loss)(state.weights)
        updates, optimizer = self.descent.optimizer().update(gradient, state.optimizer, state.weights)
        return ContrastiveState(optax.apply_updates(state.weights, updates), optimizer), {"loss": value}
