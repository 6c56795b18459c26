"""A trained forecaster."""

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
from jaxpde.piano import adaptation, inference
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.evaluation import errors_by_lead
from jaxpde.piano.inference import Weights
from jaxpde.piano.inputs import History, Inputs, Layout, Parameters
from jaxpde.piano.novelty import Novelty, View
from jaxpde.piano.pools import VALUES_PER_POOL, Pool
from jaxpde.piano.pushforward import Pushforward
from jaxpde.piano.scaling import Changes, Units
from jaxpde.piano.stages import window_embeddings
from jaxpde.piano.tiling import Tiling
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
    A model that was told parameters takes them from the `Trajectories`, or from `parameters`.
    """

    def __init__(
        self,
        architecture: Architecture,
        units: Units,
        changes: Changes | None,
        encoders: Sequence[Weights],
        operator: Weights,
        report: Report,
        novelty: Novelty | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._architecture = architecture
        self._units = units
        self._changes = changes
        self._encoders = list(encoders)
        self._operator = operator
        self._novelty = novelty
        self._inputs = Inputs(architecture, layout or {})
        self._shift = np.zeros(architecture.embedding_size, np.float32)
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
        physical = self._inputs.history(history)
        needed = 2 * 4 * frames * physical[:, 0].size
        check_fits(
            f"A forecast of {frames:,} frames", needed, "Ask for fewer frames or trajectories at a time."
        )
        tiling, windows, embeddings = self._read(
            physical, self._inputs.told(history, parameters, len(physical))
        )
        if self._novelty and (novel := np.sum(self._novelty.score(tiling, windows, embeddings) > 1)):
            warnings.warn(
                f"{novel} of {len(physical)} histories are unlike the training data "
                "(novelty above 1), so their forecasts may be poor. "
                "Check the units, or adapt the model to examples of their physics.",
                stacklevel=2,
            )
        return self._forecast(tiling, windows, embeddings, frames).astype(physical.dtype, copy=False)

    def embed(self, history: History) -> Float[np.ndarray, "n d"]:
        """A vector of length 1 for each history. Like physics gives like vectors."""
        if not self._encoders:
            raise ValueError("This model has no encoder. Train one with an invariant, such as temporal.")
        physical = self._inputs.history(history)
        tiling, _, embeddings = self._read(physical, self._inputs.told(history, None, len(physical)))
        if len(embeddings) == len(physical):
            return embeddings
        return np.asarray(unit_length(jnp.asarray(tiling.by_trajectory(embeddings).mean(axis=1))))

    def novelty(self, history: History, *, parameters: Parameters = None) -> Float[np.ndarray, " n"]:
        """How unlike the training data each history is. About 1 in 50 like the validation data is above 1."""
        if self._novelty is None:
            raise ValueError("This model was saved without a measure of novelty. Train it again.")
        physical = self._inputs.history(history)
        return self._novelty.score(
            *self._read(physical, self._inputs.told(history, parameters, len(physical)))
        )

    def evaluate(self, data: Trajectories, frames: int, *, period: int | None = None) -> "pd.DataFrame":
        """Errors by lead and channel, over forecasts of `frames` frames from starts all through `data`.

        The columns are lead, channel, rmse, persistence_rmse (of repeating the history's last frame),
        relative_l2 and skill (the share of persistence's error that the model removes). With a `period`
        in frames, such as a day, periodic_rmse is that of repeating the last period.
        """
        check_count("frames", frames)
        check_count("period", 1 if period is None else period)
        values = self._inputs.frames("The data", data)
        told = self._inputs.told(data, None, len(values))

        def forecast(histories: np.ndarray, runs: np.ndarray) -> np.ndarray:
            self._inputs.check_values("The data", histories)
            return self._forecast(*self._read(histories, told[runs]), frames)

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
        algorithm, told = self._on_examples("examples", examples, steps, seed)
        adapted = copy.copy(self)
        if part == "context":
            adapted._shift = self._shift + adaptation.fitted_shift(algorithm, self._operator, seed, progress)
        else:
            adapted._operator = adaptation.fitted_weights(algorithm, self._operator, seed, progress)
        if self._novelty:
            adapted._novelty = self._novelty.including(
                self._architecture, self._encoders, (algorithm.values, told)
            )
        return adapted

    def meta_train(
        self, data: Trajectories, *, steps: int | None = None, seed: int = 0, progress: bool = False
    ) -> "Model":
        """A new model, trained on `data` by MAML and GLO to be a start for `adapt`."""
        algorithm, _ = self._on_examples("data", data, steps, seed)
        start = copy.copy(self)
        start._operator = adaptation.meta_trained(algorithm, self._operator, seed, progress)
        return start

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        description = {
            "architecture": asdict(self._architecture),
            "report": asdict(self.report),
            "layout": self._inputs.layout,
        }
        arrays = {
            "units": self._units._asdict(),
            "changes": self._changes._asdict() if self._changes else {},
            "encoders": {str(number): weights for number, weights in enumerate(self._encoders)},
            "operator": self._operator,
            "novelty": {name: view._asdict() for name, view in self._novelty.views.items()}
            if self._novelty
            else {},
            "shift": self._shift,
        }
        storage.write(path, KIND, description, arrays)

    def __repr__(self) -> str:
        shape = self._architecture
        invariants = [encoder.invariant for encoder in shape.encoders]
        told = f"parameters={[one.name for one in shape.known]}" if shape.known else f"invariant={invariants}"
        frame = f"{'tile' if shape.tiled else 'grid'}={shape.grid}, channels={shape.channels}"
        return f"Model(window={shape.window}, {frame}, backbone={shape.backbone!r}, {told})"

    @classmethod
    def _from_stored(cls, stored: storage.Stored, **options: Any) -> "Model":
        if options:
            raise ValueError(f"A forecasting model loads by itself. Leave out {', '.join(options)}.")
        description, arrays = stored.description, stored.arrays
        shape, on_device = (
            Architecture.from_json(description["architecture"]),
            partial(jax.tree.map, jnp.asarray),
        )
        views = {name: View(**view) for name, view in arrays.get("novelty", {}).items()}
        model = cls(
            shape,
            Units(**arrays["units"]),
            Changes(**on_device(arrays["changes"])) if shape.differences else None,
            [on_device(arrays["encoders"][str(number)]) for number in range(len(shape.encoders))],
            on_device(arrays["operator"]),
            Report(**description["report"]),
            Novelty(views) if views else None,
            description.get("layout"),
        )
        model._shift = arrays.get("shift", model._shift)
        return model

    def _read(self, physical: np.ndarray, told: np.ndarray) -> tuple[Tiling, np.ndarray, np.ndarray]:
        """Histories as tiles in standard units, with what personalises the operator for each."""
        tiling = Tiling(physical.shape[2:-1], self._architecture.grid)
        windows, told = tiling.cut(self._units.to_standard(physical)), np.tile(told, (len(tiling.boxes), 1))
        return tiling, windows, inference.conditions(self._architecture, self._encoders, windows, told)

    def _forecast(
        self, tiling: Tiling, windows: np.ndarray, embeddings: np.ndarray, frames: int
    ) -> np.ndarray:
        def rollout(tiles: np.ndarray, calls: int) -> np.ndarray:
            call = partial(inference.rollout, self._architecture, calls, self._operator, self._changes)
            standard = inference.in_batches(call, tiles, embeddings + self._shift)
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
        shape, values = self._architecture, self._inputs.frames(f"The {name}", data)
        if values.shape[1] < 2 * self.window:
            raise ValueError(
                f"The {name} has {values.shape[1]} frames, and this model needs {2 * self.window}: "
                "a history and a target. Give longer trajectories."
            )
        tile = None if values.shape[2:-1] == shape.grid else shape.grid
        pool = Pool.of(values, self.window, tile, stream=values.size > VALUES_PER_POOL)
        pieces, runs = pool.draw(self._units, seed, 0)
        self._inputs.check_values(f"The {name}", pieces)
        told = self._inputs.told(data, None, len(values))[runs]
        embeddings = window_embeddings(shape, self._encoders, pieces, told) + self._shift
        return adaptation.on_examples(shape, self._changes, pieces, embeddings, steps), told
