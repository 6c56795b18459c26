"""An encoder that learns the form of a law, and whose code is the law's coefficients in one window."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float

from jaxpde.nn.gated import place_cosines, through_layers
from jaxpde.nn.layers import Linear

SPANS, _DEPTH, _PADDING = 3, 3, 4
# A window counts as so many independent rows against the ridge, whatever its grid.
_EVIDENCE = 30

# Each row is a change that the shared part leaves, its log weight, and the terms that may explain it.
Rows = Float[Array, "batch rows 2+terms"]


class RegressionEncoder(linen.Module):
    """Map a window (batch, *space, frames * channels) to (batch, features).

    A network reads a state, and writes its rate of change as a shared part plus `features - 1` terms. The
    code is the ridge regression of the window's changes on those terms, and then a constant, by which a
    code that is scaled to length 1 keeps its size. The parameters "step" and "roughness" are not trained:
    they are the typical sizes of a change in time, and of the `local_features`.
    """

    width: int
    channels: int
    modes: tuple[int, ...]
    periodic: tuple[bool, ...]
    features: int

    def __call__(self, window: Array) -> Float[Array, "batch features"]:
        code = coefficients(self.rows(window))
        return jnp.concatenate([code, jnp.full_like(code[:, :1], np.sqrt(self.features))], axis=1)

    @linen.compact
    def rows(self, window: Array) -> Rows:
        frames = window.reshape(*window.shape[:-1], -1, self.channels)
        states, changes = (jnp.einsum("b...tc,ts->...bsc", frames, own) for own in _spans(frames.shape[-2]))
        space, step = states.shape[:-3], self.param("step", linen.initializers.ones, (self.channels,))
        local = local_features(states.reshape(*space, -1, self.channels), self.periodic)
        roughness = self.param("roughness", linen.initializers.ones, local.shape[-1:])
        v = Linear(self.width, name="lift")(local / jax.lax.stop_gradient(roughness))
        places = place_cosines(space)[..., None, :]
        v = v + Linear(self.width, name="where")(places)
        v = through_layers(self, (self.modes, self.periodic, _PADDING), _DEPTH, v, None)
        output = Linear(self.channels * (self.features + 1), name="output")(v).reshape(*states.shape, -1)
        left = (changes / jax.lax.stop_gradient(step))[..., None] - output[..., :1]
        log_weight = 1 + 3 * jnp.tanh(output[..., 1:2] / 2)
        weight = jnp.exp(log_weight)
        # A coefficient that varies in space is a product, which the layers would be slow to find.
        profiles = Linear(self.features - 1, name="profiles")(places)[..., None, None, :]
        rows = jnp.concatenate(
            [weight * left, log_weight, weight * 0.3 * profiles * output[..., 2:]], axis=-1
        )
        return jnp.moveaxis(rows, len(space), 0).reshape(len(window), -1, self.features + 1)


def local_features(states: Float[Array, "*space batch c"], periodic: tuple[bool, ...]) -> Array:
    """The values, and their first and second differences along each axis, which a network is slow to form."""
    parts = [states]
    for axis, wraps in enumerate(periodic):
        size = states.shape[axis]
        before, after = (
            states.take(np.arange(size) + shift, axis, mode="wrap" if wraps else "clip") for shift in (-1, 1)
        )
        parts += [after - before, after + before - 2 * states]
    return jnp.concatenate(parts, axis=-1)


def coefficients(rows: Rows) -> Float[Array, "batch terms"]:
    terms, share = rows[..., 2:], _EVIDENCE / rows.shape[1]
    gram = share * terms.mT @ terms + jnp.eye(terms.shape[-1], dtype=rows.dtype)
    return jnp.linalg.solve(gram, share * terms.mT @ rows[..., :1])[..., 0]


def _spans(frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights that give the mean state and the mean change under a few hats in time, which damp noise."""
    count = min(SPANS, frames - 1)
    middles = (np.arange(frames - 1) + 1) / frames * (count + 1)
    hats = np.maximum(1 - np.abs(middles[:, None] - 1 - np.arange(count)), 0)
    later, earlier = (np.pad(hats / hats.sum(axis=0), (ends, (0, 0))) for ends in ((1, 0), (0, 1)))
    return ((later + earlier) / 2).astype(np.float32), (later - earlier).astype(np.float32)
