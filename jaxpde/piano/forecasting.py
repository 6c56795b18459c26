"""A model's answer to one request: the forecast, its warnings and its bounds, in physical units."""

import warnings
from dataclasses import dataclass

import numpy as np

from jaxpde.piano.data.scaling import separated
from jaxpde.piano.networks.rollout import by_window
from jaxpde.piano.predict.drift import first_strange_frames
from jaxpde.piano.predict.histories import ForecastRequest
from jaxpde.piano.predict.intervals import second_opinion, signs_of_difficulty
from jaxpde.piano.predict.predictor import Reading
from jaxpde.piano.trained import Trained


@dataclass(frozen=True)
class Forecast:
    """`history` and `standard` are in standard units and have every channel. `standard` is whole windows."""

    trained: Trained
    request: ForecastRequest
    history: np.ndarray
    reading: Reading
    standard: np.ndarray

    @classmethod
    def of(cls, trained: Trained, request: ForecastRequest) -> "Forecast":
        units, shape = trained.units, trained.shape
        history = units.to_standard(request.history)
        given = by_window(units.parted(shape.inputs)[1].to_standard(request.given), shape.window, np)
        reading = trained.predictor.read(history, request.known)
        return cls(
            trained, request, history, reading, trained.predictor.forecast(reading, np.hstack(list(given)))
        )

    @property
    def frames(self) -> int:
        return self.request.given.shape[1]

    def values(self) -> np.ndarray:
        return self._physical(self._states(self.standard))

    def bounds(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        trained, calibration, inputs = self.trained, self.trained.calibration, self.trained.shape.inputs
        assert calibration is not None
        forecast, rows = trained.forecast_with(self.request.known), np.arange(len(self.history))
        apart = second_opinion(forecast, self.history, rows, self.standard, inputs)
        each = zip(
            separated(self.history, inputs)[0], separated(self.standard, inputs)[0], apart, strict=True
        )
        half = np.stack([calibration.half_widths(signs_of_difficulty(*own), coverage) for own in each])
        middle, half = self._states(self.standard), half[:, : self.frames]
        # Resampling rings, so that bounds could cross if each were resampled alone.
        low, high = self._physical(middle - half), self._physical(middle + half)
        return np.minimum(low, high), np.maximum(low, high)

    def warn(self, of: str = "forecasts may be poor") -> None:
        trained, (tiling, *_), count = self.trained, self.reading, len(self.history)
        absent = np.isnan(separated(self.history, trained.shape.inputs)[0]).all(axis=1, keepdims=True)
        novel = trained.novelty.score(*self.reading) > 1 if trained.novelty else np.zeros(count, bool)
        if novel.any():
            warnings.warn(
                f"{novel.sum()} of {count} histories are unlike the training data (novelty above 1), so "
                f"their {of}. Check the units, or adapt the model to examples of their physics.",
                stacklevel=3,
            )
        if not (np.isfinite(self._states(self.standard)) | absent).all():
            warnings.warn(
                "The forecast blew up. Ask for fewer frames, or check that the history has the units "
                "of the training data.",
                RuntimeWarning,
                stacklevel=3,
            )
            return
        view = trained.novelty.views["levels"] if trained.novelty else None
        firsts = first_strange_frames(self.standard, trained.extremes, view, tiling, trained.shape.window)
        if (drifted := (firsts < self.frames) & ~novel).any():
            run = np.flatnonzero(drifted)[firsts[drifted].argmin()]
            warnings.warn(
                f"{drifted.sum()} of {count} forecasts drift into states unlike the training data, first at "
                f"frame {firsts[run] + 1} of trajectory {run}. From there on the {of}. "
                "Ask for fewer frames, or train on runs that reach such states.",
                stacklevel=3,
            )

    def _states(self, standard: np.ndarray) -> np.ndarray:
        return separated(standard[:, : self.frames], self.trained.shape.inputs)[0]

    def _physical(self, states: np.ndarray) -> np.ndarray:
        """A kept sign is imposed once more, since a zero is rounded on its way through standard units."""
        trained, history, inputs = self.trained, self.request.history, self.trained.shape.inputs
        values = self.request.grids.onto_history(trained.units.parted(inputs)[0].to_physical(states))
        if any(signs := trained.predictor.conserved.signs):
            inner = tuple(range(1, history.ndim - 1))
            kept = separated(signs * ~(history * signs < 0).any(inner, keepdims=True), inputs)[0]
            values = np.where(values * kept < 0, 0, values)
        return values.astype(history.dtype, copy=False)
