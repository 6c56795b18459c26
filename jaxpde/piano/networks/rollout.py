"""Forecasts of any length from one compiled call, by whatever can advance a window."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxpde.piano.data.conservation import Rules
from jaxpde.piano.networks.batches import in_batches


class Stepper(Protocol):
    """A pytree. A course is all that it carries from one window to the next."""

    def begin(self, windows: Array, embeddings: Array) -> Any: ...

    def advance(self, course: Any, given: Array) -> tuple[Any, Array]:
        """The next window with all its channels, of which the inputs are `given`."""

    def continued(self, course: Any, frames: Array) -> Any:
        """The course, once the frames from `advance` have been corrected."""


@struct.dataclass
class Rollout:
    """In standard units. `given` is (batch, frames, *space, inputs), and so says how far to go."""

    stepper: Stepper
    rules: Rules | None = None

    def __call__(
        self, windows: np.ndarray, embeddings: np.ndarray, given: np.ndarray
    ) -> Float[np.ndarray, "batch frames *space c"]:
        def of_batch(own: np.ndarray, embedding: np.ndarray, inputs: np.ndarray) -> Any:
            state, parts = self._begin(own, embedding), []
            for part in by_window(inputs, windows.shape[1], np):
                state, frames = self._advance(state, part)
                parts.append(frames)
            return np.concatenate(parts, axis=1)[:, : given.shape[1]]

        return in_batches(of_batch, windows, embeddings, given)

    @jax.jit
    def traced(self, windows: Array, embeddings: Array, given: Array) -> Array:
        """The same as pure JAX. A gradient keeps the frames, and computes again what lies between them."""
        advance: Callable[..., Any] = jax.checkpoint(self._advance)
        parts = jax.lax.scan(
            advance, self._begin(windows, embeddings), by_window(given, windows.shape[1], jnp)
        )
        return jnp.moveaxis(parts[1], 0, 1).reshape(len(windows), -1, *windows.shape[2:])[:, : given.shape[1]]

    @jax.jit
    def _begin(self, windows: Array, embeddings: Array) -> Any:
        return self.stepper.begin(windows, embeddings), self.rules and self.rules.levels(windows)

    @jax.jit
    def _advance(self, state: Any, given: Array) -> tuple[Any, Array]:
        (course, frames), levels = self.stepper.advance(state[0], given), state[1]
        frames = self.rules.imposed(frames, levels) if self.rules else frames
        return (self.stepper.continued(course, frames), levels), frames


def by_window(given: Any, window: int, library: Any) -> Any:
    """As (calls, batch, window, *space, inputs). The last value is held to fill the last window."""
    calls = -(-given.shape[1] // window)
    held = given[:, np.minimum(np.arange(calls * window), given.shape[1] - 1)]
    return library.moveaxis(held.reshape(len(given), calls, window, *given.shape[2:]), 1, 0)
