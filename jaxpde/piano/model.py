"""A trained model: a forecaster and its weights, with checks, physical units and files."""

import copy
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxpde.data.trajectories import Trajectories, check_is_trajectories
from jaxpde.nn.layers import unit_length
from jaxpde.piano.data.checks import Layout
from jaxpde.piano.data.pools import VALUES_PER_POOL, Pool
from jaxpde.piano.data.scaling import ChangeSizes, Units
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.batches import in_batches
from jaxpde.piano.networks.forecaster import Forecaster, Params, Weights
from jaxpde.piano.predict.evaluation import errors_by_lead
from jaxpde.piano.predict.histories import History, HistoryReader, Parameters
from jaxpde.piano.predict.novelty import Novelty, View
from jaxpde.piano.predict.tiling import Tiling
from jaxpde.piano.train import adaptation
from jaxpde.piano.train.pushforward import Pushforward
from jaxpde.piano.train.stages import window_embeddings
from jaxpde.training import storage
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_choice, check_count

if TYPE_CHECKING:
    import pandas as pd

KIND = "piano.model"


@dataclass(frozen=True)
class Report:
    """How training went. The errors are mean relative l2 errors of the same validation rollouts.

    They are taken after scaling, so compare them with each other; `Model.evaluate` has physical units.
    The steps are those of the last stage. `plain_error` is the plain backbone's, if that was trained first.
    """

    parameters: int
    steps: int
    best_step: int
    validation_error: float
    persistence_error: float
    plain_error: float | None = None


class Model:
    """Forecasts and embeddings in physical units. `fit` and `jp.load` make one.

    A history is `Trajectories`, or an array (n, window, *space, c), on the grid of the training data.
    A model that was trained with known parameters takes them from the `Trajectories`, or from `parameters`.
    """

    def __init__(
        self,
        architecture: Architecture,
        units: Units,
        changes: ChangeSizes | None,
        encoders: Sequence[Params],
        operator: Params,
        report: Report,
        novelty: Novelty | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._architecture = architecture
        self._forecaster = Forecaster(architecture, changes)
        self._weights = Weights(operator, list(encoders), jnp.zeros(architecture.embedding_size, jnp.float32))
        self._embed = partial(self._forecaster.embed_in_batches, self._weights.encoders)
        self._units = units
        self._novelty = novelty
        self._reader = HistoryReader(architecture, layout or {})
        self.report = report

    @property
    def window(self) -> int:
        """The frames in a history."""
        return self._architecture.window

    def forecast(
        self, history: History, frames: int, *, parameters: Parameters = None
    ) -> Float[np.ndarray, "n frames *space c"]:
        """The `frames` frames that follow each history. Points that it never shows stay NaN."""
        check_count("frames", frames)
        physical = self._reader.history(history)
        needed = 2 * 4 * frames * physical[:, 0].size
        remedy = "Ask for fewer frames or trajectories at a time."
        check_fits(f"A forecast of {frames:,} frames", needed, remedy)
        known = self._reader.known(history, parameters, len(physical))
        tiling, windows, embeddings = self._read(physical, known)
        if self._novelty and (novel := np.sum(self._novelty.score(tiling, windows, embeddings) > 1)):
            warnings.warn(
                f"{novel} of {len(physical)} histories are unlike the training data "
                "(novelty above 1), so their forecasts may be poor. "
                "Check the units, or adapt the model to examples of their physics.",
                stacklevel=2,
            )
        return self._forecast(tiling, windows, embeddings, frames).astype(physical.dtype, copy=False)

    def function(self, history: History, frames: int, *, parameters: Parameters = None) -> jax.Array:
        """The forecast as pure JAX, in physical units, for `jit`, `vmap` and `grad` in the history."""
        check_count("frames", frames)
        physical: Any = self._reader.traced(history)
        tiling = Tiling(physical.shape[2:-1], self._architecture.grid)
        known = np.tile(self._reader.known(history, parameters, len(physical)), (len(tiling.boxes), 1))
        windows: Any = tiling.cut(self._units.to_standard(physical))
        embeddings = self._forecaster.embed(self._weights.encoders, windows, jnp.asarray(known))
        standard = tiling.rollout(
            lambda tiles, calls: self._forecaster.rollout(self._weights, tiles, embeddings, calls),
            windows,
            math.ceil(frames / self.window),
        )
        return jnp.asarray(self._units.to_physical(standard[:, :frames]))

    def embed(self, history: History) -> Float[np.ndarray, "n d"]:
        """A vector of length 1 for each history. Like physics gives like vectors."""
        if not self._weights.encoders:
            raise ValueError("This model has no encoder. Train one with an invariant, such as temporal.")
        physical = self._reader.history(history)
        tiling, _, embeddings = self._read(physical, self._reader.known(history, None, len(physical)))
        if len(embeddings) == len(physical):
            return embeddings
        return np.asarray(unit_length(jnp.asarray(tiling.by_trajectory(embeddings).mean(axis=1))))

    def novelty(self, history: History, *, parameters: Parameters = None) -> Float[np.ndarray, " n"]:
        """How unlike the training data each history is. About 1 in 50 like the validation data is above 1."""
        if self._novelty is None:
            raise ValueError("This model was saved without a measure of novelty. Train it again.")
        physical = self._reader.history(history)
        known = self._reader.known(history, parameters, len(physical))
        return self._novelty.score(*self._read(physical, known))

    def evaluate(self, data: Trajectories, frames: int, *, period: int | None = None) -> "pd.DataFrame":
        """Errors by lead and channel, over forecasts of `frames` frames from starts all through `data`.

        The columns are lead, channel, rmse, persistence_rmse (of repeating the history's last frame),
        relative_l2 and skill (the share of persistence's error that the model removes). With a `period`
        in frames, such as a day, periodic_rmse is that of repeating the last period.
        """
        check_count("frames", frames)
        check_count("period", 1 if period is None else period)
        values = self._reader.frames("The data", data)
        known = self._reader.known(data, None, len(values))

        def forecast(histories: np.ndarray, runs: np.ndarray) -> np.ndarray:
            self._reader.check_values("The data", histories)
            return self._forecast(*self._read(histories, known[runs]), frames)

        return errors_by_lead(forecast, values, self.window, frames, period)

    def adapt(
        self,
        examples: Trajectories,
        *,
        part: Literal["weights", "context"] = "weights",
        steps: int | None = None,
        seed: int = 0,
        progress: bool = False,
    ) -> "Model":
        """A new model for the physics of a few `examples`, each at least two windows long.

        `part` is what is fitted: the operator's "weights", or only the "context", a shift of the embedding.
        """
        check_choice("part", part, ("weights", "context"))
        if part == "context" and not self._architecture.embedding_size:
            raise ValueError('This model has no embedding, and so no context. Use part="weights".')
        algorithm, known = self._on_examples("examples", examples, steps, seed)
        adapted, (operator, encoders, shift) = copy.copy(self), self._weights
        if part == "context":
            shift = shift + adaptation.fitted_shift(algorithm, operator, seed, progress)
        else:
            operator = adaptation.fitted_weights(algorithm, operator, seed, progress)
        adapted._weights = Weights(operator, encoders, shift)
        if self._novelty:
            adapted._novelty = self._novelty.including(self._embed, self.window, (algorithm.values, known))
        return adapted

    def meta_train(
        self, data: Trajectories, *, steps: int | None = None, seed: int = 0, progress: bool = False
    ) -> "Model":
        """A new model, trained on `data` by MAML and GLO to be a start for `adapt`."""
        algorithm, _ = self._on_examples("data", data, steps, seed)
        start = copy.copy(self)
        operator = adaptation.meta_trained(algorithm, self._weights.operator, seed, progress)
        start._weights = self._weights._replace(operator=operator)
        return start

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        description = {
            "architecture": asdict(self._architecture),
            "report": asdict(self.report),
            "layout": self._reader.layout,
        }
        changes, views = self._forecaster.changes, self._novelty.views if self._novelty else {}
        arrays = {
            "units": self._units._asdict(),
            "changes": changes._asdict() if changes else {},
            "encoders": {str(number): params for number, params in enumerate(self._weights.encoders)},
            "operator": self._weights.operator,
            "novelty": {name: view._asdict() for name, view in views.items()},
            "shift": self._weights.shift,
        }
        storage.write(path, KIND, description, arrays)

    def __repr__(self) -> str:
        shape = self._architecture
        invariants = [encoder.invariant for encoder in shape.encoders]
        physics = (
            f"parameters={[one.name for one in shape.known]}" if shape.known else f"invariant={invariants}"
        )
        frame = f"{'tile' if shape.tiled else 'grid'}={shape.grid}, channels={shape.channels}"
        return f"Model(window={shape.window}, {frame}, backbone={shape.backbone!r}, {physics})"

    @classmethod
    def _from_stored(cls, stored: storage.Stored, **options: Any) -> "Model":
        if options:
            raise ValueError(f"A forecasting model loads by itself. Leave out {', '.join(options)}.")
        description, arrays = stored.description, stored.arrays
        shape = Architecture.from_json(description["architecture"])
        on_device = partial(jax.tree.map, jnp.asarray)
        views = {name: View(**view) for name, view in arrays.get("novelty", {}).items()}
        model = cls(
            shape,
            Units(**arrays["units"]),
            ChangeSizes(**on_device(arrays["changes"])) if shape.differences else None,
            [on_device(arrays["encoders"][str(number)]) for number in range(len(shape.encoders))],
            on_device(arrays["operator"]),
            Report(**description["report"]),
            Novelty(views) if views else None,
            description.get("layout"),
        )
        model._weights = model._weights._replace(shift=on_device(arrays.get("shift", model._weights.shift)))
        return model

    def _read(self, physical: np.ndarray, known: np.ndarray) -> tuple[Tiling, np.ndarray, np.ndarray]:
        """Histories as tiles in standard units, with what personalises the operator for each."""
        tiling = Tiling(physical.shape[2:-1], self._architecture.grid)
        windows, known = tiling.cut(self._units.to_standard(physical)), np.tile(known, (len(tiling.boxes), 1))
        return tiling, windows, self._embed(windows, known)

    def _forecast(
        self, tiling: Tiling, windows: np.ndarray, embeddings: np.ndarray, frames: int
    ) -> np.ndarray:
        def rollout(tiles: np.ndarray, calls: int) -> np.ndarray:
            call = partial(self._forecaster.rollout, self._weights, calls=calls)
            standard = in_batches(call, tiles, embeddings)
            if not (np.isfinite(standard[:, :frames]) | np.isnan(tiles).all(axis=1, keepdims=True)).all():
                warnings.warn(
                    "The forecast blew up. Ask for fewer frames, or check that the history has the units "
                    "of the training data.",
                    RuntimeWarning,
                    stacklevel=5,
                )
            return standard

        standard = tiling.rollout(rollout, windows, math.ceil(frames / self.window))
        return self._units.to_physical(standard[:, :frames])

    def _on_examples(
        self, name: str, data: Trajectories, steps: int | None, seed: int
    ) -> tuple[Pushforward, np.ndarray]:
        check_count("steps", 1 if steps is None else steps)
        check_count("seed", seed, minimum=0)
        check_is_trajectories(name, data)
        shape, values = self._architecture, self._reader.frames(f"The {name}", data)
        if values.shape[1] < 2 * self.window:
            raise ValueError(
                f"The {name} has {values.shape[1]} frames, and this model needs {2 * self.window}: "
                "a history and a target. Give longer trajectories."
            )
        tile = None if values.shape[2:-1] == shape.grid else shape.grid
        pool = Pool.of(values, self.window, tile, stream=values.size > VALUES_PER_POOL)
        pieces, runs = pool.draw(self._units, seed, 0)
        self._reader.check_values(f"The {name}", pieces)
        known = self._reader.known(data, None, len(values))[runs]
        embeddings = window_embeddings(self._forecaster, self._weights.encoders, pieces, known)
        shifted = self._weights.shifted(embeddings)
        return adaptation.on_examples(self._forecaster, pieces, shifted, steps), known
