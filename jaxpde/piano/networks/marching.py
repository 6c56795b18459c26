"""An operator that integrates learned rates, and the encoder that shares its weights."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jaxtyping import Array, Float

from jaxpde.piano.networks.rates import RateLaw, RateNetwork, RateShape, Spectra
from jaxpde.spectral.etdrk import etdrk4

MARCHING = "marching"
# The frames that give a run's coefficients: the fewest, and the most.
FEWEST_READ, MOST_READ = 3, 7
_STEPS_PER_FRAME = 4
# In a frame, long waves grow at this rate at most, and short ones hardly at all. The
# shortest fade, since aliasing feeds them too slowly for a short rollout to show it.
_MOST_GROWTH, _FADING = 2.0, 0.5
# An embedding ends in this constant, by which one that is scaled to length 1 keeps its size.
_ANCHOR = 4.0
# It holds the arsinh of so many times the code, since coefficients often span decades.
_GAIN = 3.0


class MarchingOperator(linen.Module):
    """Map a window (batch, *space, frames * channels) to the next, from its last frame and the embedding."""

    shape: RateShape

    def __call__(self, window: Array, embedding: Float[Array, "batch d"]) -> Array:
        rates, frames = RateNetwork(self.shape, self.variables), _frames(window, self.shape)
        codes = jnp.sinh(_ANCHOR * embedding[:, :-1] / embedding[:, -1:]) / _GAIN
        ahead = jax.vmap(lambda own, code: marched(rates, rates.law(code), rates.states(own)[-1], len(own)))(
            frames, codes
        )
        return jnp.moveaxis(ahead[:, :, : self.shape.seen], (1, 2), (-2, -1)).reshape(window.shape)


class MarchingEncoder(linen.Module):
    """Map a window (batch, *space, frames * channels) to the code that explains its last frames."""

    shape: RateShape

    def __call__(self, window: Array) -> Float[Array, "batch d"]:
        rates, frames = RateNetwork(self.shape, self.variables), _frames(window, self.shape)
        codes = jax.vmap(lambda own: rates.code(rates.motion(rates.states(own)[-MOST_READ:])))(frames)
        return jnp.concatenate([jnp.arcsinh(_GAIN * codes), jnp.full_like(codes[:, :1], _ANCHOR)], axis=1)


def marched(rates: RateNetwork, law: RateLaw, start: Float[Array, "c *space"], frames: int) -> Array:
    """The frames after `start`. What is linear in a channel may be stiff, and is integrated exactly."""
    kept, response = np.exp(-(rates.shape.squares**6)), rates.response(law.head)
    linear = law.linear + response
    linear -= jax.nn.relu(linear.real - _MOST_GROWTH * rates.resolved**2) + _FADING * (1 - kept)

    @partial(jax.checkpoint, prevent_cse=False)  # storing its insides takes four times as long as this
    def explicit(state: Spectra, time: Any) -> Spectra:
        return kept * (rates.written(law.head, rates.features(state)) - response * state) + law.force

    advance = etdrk4(linear, explicit, 1 / _STEPS_PER_FRAME)

    def frame(state: Spectra, _: None) -> tuple[Spectra, Spectra]:
        return (advance(state, 0.0, _STEPS_PER_FRAME),) * 2

    return rates.shape.to_fields(jax.lax.scan(frame, rates.shape.to_spectra(start), length=frames)[1])


def _frames(window: Array, shape: RateShape) -> Float[Array, "batch frames c *space"]:
    return jnp.moveaxis(window.reshape(*window.shape[:-1], -1, shape.seen), (-2, -1), (1, 2))
