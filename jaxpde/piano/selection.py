"""Validation by rollout: keep the best weights, and stop when they no longer improve."""

import math
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxpde.piano.architecture import Architecture
from jaxpde.piano.inference import embed, in_batches, rollout
from jaxpde.piano.pushforward import Best, OperatorState
from jaxpde.piano.scaling import Changes, latest, mean_where_known


@dataclass(frozen=True)
class Validation:
    """Forecasts of `futures` from `histories`, in standard units."""

    architecture: Architecture
    changes: Changes | None
    histories: np.ndarray
    embeddings: np.ndarray
    futures: np.ndarray
    patience: int

    def error(self, forecast: np.ndarray) -> float:
        """The mean over frames of the relative l2 error. Frames near zero do not get to dominate it."""
        axes = tuple(range(2, self.futures.ndim))
        scored = ~(np.isnan(self.futures) | np.isnan(self.histories).all(axis=1, keepdims=True))
        sizes = np.sqrt(mean_where_known(np.where(scored, self.futures**2, np.nan), axes))
        with np.errstate(over="ignore", invalid="ignore"):  # a rollout may blow up early in training
            squares = np.where(scored, (forecast - self.futures) ** 2, 0).sum(axes, float)
            errors = np.sqrt(squares / np.maximum(scored.sum(axes), 1))
            return float(np.mean(errors / np.maximum(sizes, 0.01 * sizes.mean() or 1)))

    def persistence_error(self) -> float:
        return self.error(latest(self.histories))

    def __call__(self, step: int, state: OperatorState) -> tuple[OperatorState, bool]:
        frames = self.futures.shape[1]
        calls = math.ceil(frames / self.architecture.window)
        embeddings = self.embeddings
        if state.weights.encoders:
            embeddings = in_batches(partial(embed, self.architecture, state.weights.encoders), self.histories)
        forecast = partial(rollout, self.architecture, calls, state.weights.operator, self.changes)
        error = self.error(in_batches(forecast, self.histories, embeddings)[:, :frames])
        if error < state.best.error:
            state = state._replace(best=Best(state.weights, jnp.float32(error), jnp.int32(step)))
        return state, 0 < self.patience <= step - int(state.best.step)
