"""A trained model, as users call it."""

import os
import warnings
from typing import TYPE_CHECKING, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxpde.data.lazy import blocks, select
from jaxpde.data.trajectories import Trajectories
from jaxpde.nn.layers import unit_length
from jaxpde.piano.data import seen
from jaxpde.piano.data.scaling import separated
from jaxpde.piano.forecasting import Forecast
from jaxpde.piano.predict.evaluation import errors_by_lead
from jaxpde.piano.predict.futures import Inputs
from jaxpde.piano.predict.histories import History, Parameters
from jaxpde.piano.predict.intervals import check_coverage
from jaxpde.piano.predict.predictor import Reading
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.report import Report
from jaxpde.piano.trained import Trained
from jaxpde.training import storage
from jaxpde.validation import check_choice, check_count

if TYPE_CHECKING:
    import pandas as pd

KIND = "piano.model"
Folder = str | os.PathLike[str] | None


class Model:
    """Forecasts and embeddings in physical units. `fit` and `jp.load` make one.

    A history is `Trajectories`, or an array (n, window, *space, c), with every channel of the training data,
    on its grid or points and at its time step. A model that was trained with known parameters takes them
    from the `Trajectories`, or from `parameters`.
    """

    def __init__(self, trained: Trained) -> None:
        self._trained = trained
        self.report: Report = trained.report

    @property
    def window(self) -> int:
        """The frames in a history."""
        return self._trained.shape.window

    @property
    def inputs(self) -> list[str]:
        """The channels that are given and not forecast, in the order that `inputs=` takes them."""
        return self._trained.reader.inputs

    def forecast(
        self,
        history: History,
        frames: int,
        *,
        inputs: Inputs = None,
        parameters: Parameters = None,
        resample: bool = False,
    ) -> Float[np.ndarray, "n frames *space c"]:
        """The `frames` frames that follow each history. Points that it never shows stay NaN.

        Args:
            inputs: The future of the model's `inputs`, which the forecast then leaves out. It is an array
                (n, frames, *space, inputs) in which any axis may have the length 1, or `Trajectories`, or a
                dict from each name to a number, to one number for each frame, or to (n, frames, *space).
            resample: Interpolate a history from another grid of the same domain, or from other times.
                The forecast is on the history's grid, and at the model's time step.
        """
        found = Forecast.of(
            self._trained, self._trained.reader.request(history, frames, parameters, inputs, resample)
        )
        found.warn()
        return found.values()

    def interval(
        self,
        history: History,
        frames: int,
        *,
        coverage: float = 0.9,
        inputs: Inputs = None,
        parameters: Parameters = None,
        resample: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds that hold this share of true values, shaped as the `forecast`.

        They are calibrated for each lead on the validation data, and hold for histories like those.
        """
        check_coverage(coverage)
        trained = self._trained
        if trained.calibration is None:
            raise ValueError(
                "This model has no calibrated intervals, as after an unfinished fit. "
                "Use model.calibrate(data), with trajectories that it was not trained on."
            )
        found = Forecast.of(trained, trained.reader.request(history, frames, parameters, inputs, resample))
        found.warn("intervals may not hold")
        if frames > (leads := trained.calibration.leads):
            warnings.warn(
                f"The intervals are calibrated up to a lead of {leads} frames, and extrapolated beyond it. "
                f"For all {frames}, use model.calibrate(data, frames={frames}).",
                stacklevel=2,
            )
        return found.bounds(coverage)

    def calibrate(self, data: Trajectories, *, frames: int | None = None) -> "Model":
        """A new model whose intervals are calibrated on `data`, which it must not have been trained on.

        `frames` is the longest lead. By default it is as long as the data allows, up to ten windows.
        """
        from jaxpde.piano import adapting

        return Model(adapting.calibrated(self._trained, data, frames))

    def function(
        self, history: History, frames: int, *, inputs: Inputs = None, parameters: Parameters = None
    ) -> jax.Array:
        """The forecast as pure JAX, in physical units, for `jit`, `vmap` and `grad` in history and inputs."""
        trained, channels = self._trained, self._trained.shape.inputs
        physical, known, given, _ = trained.reader.traced(history, frames, parameters, inputs)
        of_states, of_inputs = trained.units.parted(channels)
        windows, given = (
            jnp.asarray(trained.units.to_standard(physical)),
            jnp.asarray(of_inputs.to_standard(given)),
        )
        standard = trained.predictor.traced(windows, known, given)
        return jnp.asarray(of_states.to_physical(separated(standard, channels)[0]))

    def embed(self, history: History) -> Float[np.ndarray, "n d"]:
        """A vector of length 1 for each history. Like physics gives like vectors."""
        if not self._trained.shape.encoders:
            raise ValueError("This model has no encoder. Train one with an invariant, such as temporal.")
        tiling, _, embeddings = self._read(history, None)
        if tiling.grid == tiling.tile:
            return embeddings
        return np.asarray(unit_length(jnp.asarray(tiling.by_trajectory(embeddings).mean(axis=1))))

    def novelty(self, history: History, *, parameters: Parameters = None) -> Float[np.ndarray, " n"]:
        """How unlike the training data each history is. About 1 in 50 like the validation data is above 1."""
        if self._trained.novelty is None:
            raise ValueError("This model was saved without a measure of novelty. Train it again.")
        return self._trained.novelty.score(*self._read(history, parameters))

    def evaluate(self, data: Trajectories, frames: int, *, period: int | None = None) -> "pd.DataFrame":
        """Errors by lead and channel, over forecasts of `frames` frames from starts all through `data`.

        The columns are lead, channel (its number in a forecast), rmse, persistence_rmse (of repeating the
        history's last frame), relative_l2, skill (the share of persistence's error that the model removes)
        and the channel's name. With a `period` in frames, such as a day, periodic_rmse is that of repeating
        the last period. Inputs are taken from the data.
        """
        check_count("frames", frames)
        check_count("period", 1 if period is None else period)
        trained, reader, inputs = self._trained, self._trained.reader, self._trained.shape.inputs
        values = reader.frames("The data", data)
        units, standard = trained.units, trained.forecast_with(reader.known(data, None, len(values)))

        def forecast(histories: np.ndarray, runs: np.ndarray, given: np.ndarray) -> np.ndarray:
            reader.check_values("The data", histories)
            given = units.parted(inputs)[1].to_standard(given)
            return units.to_physical(standard(units.to_standard(histories), runs, given))

        cut = values, reader.stretches("The data", data)
        table = errors_by_lead(forecast, cut, self.window, frames, period, inputs)
        scored = (
            block for _, _, block in blocks(select(values, frames=slice(max(self.window, period or 0), None)))
        )
        if trained.seen is not None and (share := seen.share_seen(trained.seen, seen.digests(scored))):
            warnings.warn(
                f"The model was trained or validated on {share:.0%} of the frames that are scored, so "
                "these errors are too low. Score later frames, or other runs.",
                stacklevel=2,
            )
        named = isinstance(data, Trajectories) and not trained.layout
        names = separated(np.array(data.channels if named else reader.channels), inputs)[0]
        return table.assign(name=names[table["channel"]])

    def adapt(
        self,
        examples: Trajectories,
        *,
        part: Literal["weights", "context"] = "weights",
        steps: int | None = None,
        recipe: Recipe | None = None,
        seed: int = 0,
        checkpoint_dir: Folder = None,
        progress: bool = False,
    ) -> "Model":
        """A new model for the physics of a few `examples`, each at least two windows long.

        Some of their frames are held back, and on those the new model is never worse than this one.
        `part` is what is fitted: the operator's "weights", or only the "context", a shift of the embedding.
        A `recipe` sets how it is trained, such as the steps, batch, learning rate and optimizer.
        """
        from jaxpde.piano import adapting

        check_choice("part", part, ("weights", "context"))
        if part == "context" and not self._trained.shape.embedding_size:
            raise ValueError('This model has no embedding, and so no context. Use part="weights".')
        options = adapting.TrainingOptions(steps, recipe, seed, checkpoint_dir, progress, Model)
        return adapting.adapted(self._trained, examples, part, options)

    def meta_train(
        self,
        data: Trajectories,
        *,
        steps: int | None = None,
        recipe: Recipe | None = None,
        seed: int = 0,
        checkpoint_dir: Folder = None,
        progress: bool = False,
    ) -> "Model":
        """A new model, trained on `data` by MAML and GLO to be a start for `adapt`."""
        from jaxpde.piano import adapting

        options = adapting.TrainingOptions(steps, recipe, seed, checkpoint_dir, progress, Model)
        return adapting.meta_trained(self._trained, data, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        storage.write(path, KIND, *self._trained.to_stored())

    def __repr__(self) -> str:
        shape = self._trained.shape
        invariants = [encoder.invariant for encoder in shape.encoders]
        parts = [
            f"window={shape.window}, {shape.where}",
            f"channels={shape.channels}",
            *[f"inputs={self.inputs}"] * bool(shape.inputs),
            f"method={self.report.method!r}"
            if self._trained.predictor.law
            else f"backbone={shape.backbone!r}",
            f"parameters={[one.name for one in shape.known]}" if shape.known else f"invariant={invariants}",
        ]
        return f"Model({', '.join(parts)})"

    @classmethod
    def from_stored(cls, stored: storage.Stored, network: Any = None) -> "Model":
        return cls(Trained.from_stored(stored, network))

    def _read(self, history: History, parameters: Parameters) -> Reading:
        trained, physical = self._trained, self._trained.reader.history(history)
        known = trained.reader.known(history, parameters, len(physical))
        return trained.predictor.read(trained.units.to_standard(physical), known)


def trained_of(model: Model) -> Trained:
    """For the library's own commands."""
    return model._trained
