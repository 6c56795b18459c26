"""Validation by rollout: keep the best weights, and stop when they no longer improve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.scaling import held, latest, mean_where_known, separated
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Operator, Params
from jaxpde.piano.networks.rollout import Rollout, Stepper
from jaxpde.piano.train.pushforward import OperatorState


@dataclass(frozen=True)
class Validation:
    """Each of `cases` is a history and what follows, in standard units. `fixed` is what is not trained.

    If `by_octave`, each doubling of the lead counts alike, so that a long tail of chaos does not decide.
    `disturbance` is the size of the noise that the histories get.
    """

    forecaster: Forecaster
    fixed: NetworkWeights
    cases: np.ndarray
    known: np.ndarray
    conserved: Conserved
    patience: int = 0
    by_octave: bool = False
    disturbance: float = 0.0

    @property
    def window(self) -> int:
        return self.forecaster.architecture.window

    def error(self, forecast: np.ndarray) -> float:
        """The mean over frames of the relative l2 error. Frames near zero do not get to dominate it."""
        shape = self.forecaster.architecture
        histories, futures = np.split(separated(self.cases, shape.inputs)[0], [shape.window], axis=1)
        forecast, axes = separated(forecast, shape.inputs)[0], tuple(range(2, futures.ndim))
        errors, sizes, leads = [], [], []
        for own, history, future in zip(forecast[:, None], histories[:, None], futures[:, None], strict=True):
            scored = ~(np.isnan(future) | np.isnan(history).all(axis=1, keepdims=True))
            there = scored.any(axes)
            leads.append(1 + np.flatnonzero(there))
            sizes.append(mean_where_known(np.where(scored, future**2, np.nan), axes)[there])
            with np.errstate(over="ignore", invalid="ignore"):  # a rollout may blow up early in training
                squares = np.where(scored, (own - future) ** 2, 0).sum(axes, float)
            errors.append(squares[there] / scored.sum(axes)[there])
        error, size = np.sqrt(np.concatenate(errors)), np.sqrt(np.concatenate(sizes))
        if not size.size:
            return 0.0
        weights = 1 / np.concatenate(leads) if self.by_octave else None
        return float(np.average(error / np.maximum(size, 0.01 * size.mean() or 1), weights=weights))

    def on_the_first(self, count: int) -> "Validation":
        return replace(self, cases=self.cases[:count], known=self.known[:count])

    def persistence_error(self) -> float:
        return self.error(latest(self.cases[:, : self.window]))

    def forecast(self, stepper: Stepper, encoders: Sequence[Params] | None = None) -> np.ndarray:
        """A stepper that reads no embedding needs no `encoders`."""
        shape = self.forecaster.architecture
        histories, futures = np.split(self.cases, [shape.window], axis=1)
        if self.disturbance:
            histories = histories + self.disturbance * np.random.default_rng(0).standard_normal(
                histories.shape, np.float32
            )
        embeddings = self.known[:, :0]
        if encoders is not None:
            embeddings = self.forecaster.embed_in_batches(encoders, histories, self.known)
        given = held(separated(futures, shape.inputs)[1])
        return Rollout(stepper, self.conserved.rules(shape.grid))(histories, embeddings, given)

    def error_of(self, stepper: Stepper, encoders: Sequence[Params] | None = None) -> float:
        """Infinite if the forecast is not finite."""
        error = self.error(self.forecast(stepper, encoders))
        return error if np.isfinite(error) else np.inf

    def error_with(self, trained: NetworkWeights) -> float:
        operator, encoders, shift = self.fixed
        shift = shift if trained.shift is None else trained.shift + (0 if shift is None else shift)
        weights = NetworkWeights(trained.operator or operator, (), shift)
        return self.error_of(Operator(self.forecaster, weights), trained.encoders or encoders)

    def __call__(self, step: int, state: OperatorState) -> tuple[OperatorState, bool]:
        return state.judged(self.error_with(state.weights), step, self.patience)
