"""Validation by rollout: keep the best weights, and stop when they no longer improve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxpde.piano.data.scaling import latest, mean_where_known
from jaxpde.piano.networks.batches import in_batches
from jaxpde.piano.networks.forecaster import Forecaster, Params
from jaxpde.piano.train.pushforward import Best, OperatorState


@dataclass(frozen=True)
class Validation:
    """Forecasts of `futures` from `histories`, in standard units. `encoders` are those already trained."""

    forecaster: Forecaster
    encoders: Sequence[Params]
    histories: np.ndarray
    known: np.ndarray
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
        weights = state.weights._replace(encoders=state.weights.encoders or self.encoders)
        forecast = partial(self.forecaster, weights, frames=self.futures.shape[1])
        error = self.error(in_batches(forecast, self.histories, self.known))
        if error < state.best.error:
            state = state._replace(best=Best(state.weights, jnp.float32(error), jnp.int32(step)))
        return state, 0 < self.patience <= step - int(state.best.step)
