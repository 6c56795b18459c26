"""A trained forecaster."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxpde.data.trajectories import Trajectories, check_finite, real_array
from jaxpde.piano import inference
from jaxpde.piano.architecture import Architecture
from jaxpde.piano.evaluation import errors_by_lead
from jaxpde.piano.inference import Weights
from jaxpde.piano.scaling import Changes, Units
from jaxpde.training import storage
from jaxpde.validation import check_count

if TYPE_CHECKING:
    import pandas as pd

KIND = "piano.model"


@dataclass(frozen=True)
class Report:
    """How training went. The errors are mean relative l2 errors of the same validation rollouts.

    They are taken after scaling, so compare them with each other; `Model.evaluate` has physical units.
    """

    parameters: int
    steps: int
    best_step: int
    validation_error: float
    persistence_error: float


class Model:
    """Forecasts and embeddings in physical units. `fit` and `jp.load` make one.

    A history is `Trajectories`, or an array (n, window, *space, c), on the grid of the training data.
    """

    def __init__(
        self,
        architecture: Architecture,
        units: Units,
        changes: Changes | None,
        encoders: Sequence[Weights],
        operator: Weights,
        report: Report,
    ) -> None:
        self._architecture = architecture
        self._units = units
        self._changes = changes
        self._encoders = list(encoders)
        self._operator = operator
        self.report = report

    @property
    def window(self) -> int:
        """The frames in a history."""
        return self._architecture.window

    def forecast(
        self, history: ArrayLike | Trajectories, frames: int
    ) -> Float[np.ndarray, "n frames *space c"]:
        """The `frames` frames that follow each history."""
        check_count("frames", frames)
        physical = self._check_history(history)
        windows = self._units.to_standard(physical)
        calls = math.ceil(frames / self.window)
        rollout = partial(inference.rollout, self._architecture, calls, self._operator, self._changes)
        standard = inference.in_batches(rollout, windows, self._embed(windows))[:, :frames]
        if not np.isfinite(standard).all():
            warnings.warn(
                "The forecast blew up. Ask for fewer frames, or check that the history has the units "
                "of the training data.",
                RuntimeWarning,
                stacklevel=2,
            )
        return self._units.to_physical(standard).astype(physical.dtype, copy=False)

    def embed(self, history: ArrayLike | Trajectories) -> Float[np.ndarray, "n d"]:
        """A vector of length 1 for each history. Like physics gives like vectors."""
        if not self._encoders:
            raise ValueError("This model has no encoder. Train one with an invariant, such as temporal.")
        return self._embed(self._units.to_standard(self._check_history(history)))

    def evaluate(self, data: Trajectories, frames: int) -> "pd.DataFrame":
        """Errors by lead and channel, over forecasts of `frames` frames from starts all through `data`.

        The columns are lead, channel, rmse, persistence_rmse (of repeating the history's last frame)
        and relative_l2.
        """
        check_count("frames", frames)
        values = self._check_frames("The data", data)
        return errors_by_lead(self.forecast, values, self.window, frames)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        description = {"architecture": asdict(self._architecture), "report": asdict(self.report)}
        arrays = {
            "units": self._units._asdict(),
            "changes": self._changes._asdict() if self._changes else {},
            "encoders": {str(number): weights for number, weights in enumerate(self._encoders)},
            "operator": self._operator,
        }
        storage.write(path, KIND, description, arrays)

    def __repr__(self) -> str:
        shape = self._architecture
        invariants = [encoder.invariant for encoder in shape.encoders]
        frame = f"grid={shape.grid}, channels={shape.channels}, backbone={shape.backbone!r}"
        return f"Model(window={shape.window}, {frame}, invariant={invariants})"

    @classmethod
    def _from_stored(cls, stored: storage.Stored, **options: Any) -> "Model":
        if options:
            raise ValueError(f"A forecasting model loads by itself. Leave out {', '.join(options)}.")
        architecture = Architecture.from_json(stored.description["architecture"])
        arrays = dict(stored.arrays)
        units = Units(**arrays.pop("units"))
        arrays = jax.tree.map(jnp.asarray, arrays)
        changes = Changes(**arrays["changes"]) if architecture.differences else None
        encoders = [arrays["encoders"][str(number)] for number in range(len(architecture.encoders))]
        return cls(
            architecture, units, changes, encoders, arrays["operator"], Report(**stored.description["report"])
        )

    def _embed(self, windows: np.ndarray) -> np.ndarray:
        embed = partial(inference.embed, self._architecture, self._encoders)
        return inference.in_batches(embed, windows)

    def _check_history(self, history: ArrayLike | Trajectories) -> np.ndarray:
        values = self._check_frames("The history", history)
        if values.shape[1] != self.window:
            remedy = (
                f"Pass history[:, -{self.window}:]" if values.shape[1] > self.window else "Give more frames"
            )
            raise ValueError(
                f"The history has {values.shape[1]} frames; the model's window is {self.window}. {remedy}."
            )
        return values

    def _check_frames(self, what: str, data: ArrayLike | Trajectories) -> np.ndarray:
        values = data.values if isinstance(data, Trajectories) else real_array(what, data)
        frame = (*self._architecture.grid, self._architecture.channels)
        if values.shape[2:] != frame or not len(values):
            remedy = (
                "Use the grid and channels of the training data"
                if values.ndim == len(frame) + 2
                else 'Name its axes, as in jp.Trajectories(array, axes="n t x")'
            )
            raise ValueError(
                f"{what} has the shape {values.shape}, and the model needs "
                f"(n, frames, {', '.join(map(str, frame))}), with a window of {self.window} frames. {remedy}."
            )
        check_finite(what, values)
        return values
