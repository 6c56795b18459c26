"""What a trained model accepts: the grid, time step, channels and parameters that it was trained with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data import times
from jaxpde.data.labels import Labels
from jaxpde.data.lazy import Values
from jaxpde.data.trajectories import Trajectories, real_array
from jaxpde.piano.data.known import encode
from jaxpde.piano.data.layout import Layout, check_layout, check_step, points_of, trained_step
from jaxpde.piano.data.stretches import RESAMPLE, Stretches, evenly_stepped, time_step
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.predict.futures import Inputs, future
from jaxpde.piano.predict.regridding import Regridding
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_count

History = ArrayLike | Trajectories
Parameters = Mapping[str, ArrayLike] | None


class ForecastRequest(NamedTuple):
    """A forecast's history and inputs, on the model's grid and in physical units."""

    history: Any
    known: np.ndarray
    given: Any
    grids: Regridding


@dataclass(frozen=True)
class HistoryReader:
    shape: Architecture
    layout: Layout

    @property
    def channels(self) -> list[str]:
        return list(self.layout.get("channels") or Labels.plain((1, 1, 1, self.shape.channels)).channels())

    @property
    def inputs(self) -> list[str]:
        return [self.channels[at] for at in self.shape.inputs]

    def request(
        self, history: History, frames: int, parameters: Parameters, inputs: Inputs, resample: bool = False
    ) -> ForecastRequest:
        check_count("frames", frames)
        _check_not_traced(history, inputs)
        grids, source = Regridding([], []), history
        if resample:
            source = history = self.at_own_step(history)
            points = points_of(history) if isinstance(history, Trajectories) else []
            if isinstance(history, Trajectories):
                check_layout("The history", history, self.layout, spacing=self.shape.tiled)
            values = np.asarray(_values("The history", history))
            grids = Regridding.between(values.shape[2:-1], points, self.shape, self.layout.get("points", []))
            history = grids.onto_model(values)
        physical = self.history(history)
        remedy = "Ask for fewer frames or trajectories at a time."
        check_fits(f"A forecast of {frames:,} frames", 2 * 4 * frames * physical[:, 0].size, remedy)
        shape = (len(physical), frames, *(values if resample else physical).shape[2:-1])
        given = grids.onto_model(self._future(inputs, shape, source))
        self.check_values("The inputs' future", given)
        return ForecastRequest(physical, self.known(source, parameters, len(physical)), given, grids)

    def traced(
        self, history: History, frames: int, parameters: Parameters, inputs: Inputs
    ) -> ForecastRequest:
        """Under a transformation, only the shapes can be checked."""
        check_count("frames", frames)
        is_traced = isinstance(history, jax.core.Tracer)
        checked = self.history(np.broadcast_to(np.float32(0), np.shape(history)) if is_traced else history)  # type: ignore[arg-type]
        given = self._future(inputs, (len(checked), frames, *checked.shape[2:-1]), history)
        known = self.known(history, parameters, len(checked))
        return ForecastRequest(history if is_traced else checked, known, given, Regridding([], []))

    def at_own_step(self, history: History) -> History:
        """Its last window, interpolated to the model's time step if it has times."""
        if not isinstance(history, Trajectories) or not (step := self._step(history)):
            return history
        found = evenly_stepped(history, step, last=self.shape.window)
        if (
            np.isnan(found.values).all(axis=tuple(range(2, found.values.ndim))).any()
            and not self.shape.masked
        ):
            raise ValueError(
                f"The history does not cover {self.shape.window} of the model's time steps without a long "
                "gap, so it cannot be resampled. Give more frames."
            )
        return found

    def history(self, history: History) -> np.ndarray:
        _check_not_traced(history)
        values, window = self.frames("The history", history), self.shape.window
        if (frames := values.shape[1]) == window and isinstance(history, Trajectories):
            frames = history.lengths.min()
        if frames != window:
            remedy = f"Pass history[:, -{window}:]" if frames > window else "Give more frames"
            raise ValueError(f"The history has {frames} frames; the model's window is {window}. {remedy}.")
        if isinstance(history, Trajectories) and len(cut := self.stretches("The history", history)) > len(
            history
        ):
            run, frame = cut.runs[cut.firsts > 0][0], cut.firsts[cut.firsts > 0][0] - 1
            stamp = np.broadcast_to(np.asarray(history.times), values.shape[:2])[run, frame]
            raise ValueError(
                f"The history skips a time step after frame {frame} of trajectory {run}, at "
                f"{times.shown(stamp)}. Give {window} frames in a row, or {RESAMPLE}."
            )
        values = np.asarray(values)
        self.check_values("The history", values)
        return values

    def frames(self, what: str, data: History) -> Values:
        values = _values(what, data)
        shape, grid = self.shape, values.shape[2:-1]
        frame = (*shape.grid, shape.channels)
        holds_tile = shape.tiled and len(grid) == len(shape.grid) and np.greater_equal(grid, shape.grid).all()
        if (*(shape.grid if holds_tile else grid), *values.shape[-1:]) != frame or not len(values):
            remedy = 'Name its axes, as in jp.Trajectories(array, axes="n t x")'
            if values.ndim == len(frame) + 2:
                remedy = "Use the grid and channels of the training data"
                if values.shape[-1] != shape.channels:
                    remedy += f", which were {', '.join(self.channels)}"
                elif shape.scattered:
                    remedy = "Give values at the points of the training data"
                elif not shape.tiled:
                    remedy += f", or {RESAMPLE} to a forecast"
            raise ValueError(
                f"{what} has the shape {values.shape}, and the model needs "
                f"(n, frames, {', '.join(map(str, frame))}), with a window of {shape.window} frames. "
                f"{remedy}."
            )
        if isinstance(data, Trajectories):
            check_layout(what, data, self.layout)
        return values

    def stretches(self, what: str, data: History) -> Stretches:
        if not isinstance(data, Trajectories):
            return Stretches.whole(np.full(len(data), np.shape(data)[1]))  # type: ignore[arg-type]
        check_step(what, data, self.layout)
        return Stretches.of(what, data, self._step(data))

    def known(self, data: History, parameters: Parameters, n: int) -> np.ndarray:
        if parameters and not self.shape.known:
            raise ValueError("This model was trained without known parameters. Leave them out.")
        own = data.parameters if isinstance(data, Trajectories) else {}
        return encode(self.shape.known, {**own, **(parameters or {})}, n)

    def check_values(self, what: str, values: np.ndarray) -> None:
        """Only a model that was trained with missing values takes them."""
        bad, kind = (np.isinf(values), "") if self.shape.masked else (~np.isfinite(values), "NaN or ")
        if bad.any():
            run, frame, *_ = np.unravel_index(bad.argmax(), bad.shape)
            raise ValueError(
                f"{what} holds {kind}infinity in {bad.sum()} of {bad.size} values, "
                f"first in trajectory {run}, frame {frame}. Fill them, or cut them away."
            )

    def _step(self, data: Trajectories) -> float | None:
        return trained_step(data, self.layout) or time_step(data)

    def _future(self, inputs: Inputs, shape: tuple[int, ...], history: History) -> Any:
        step = trained_step(inputs, self.layout) if isinstance(inputs, Trajectories) else None
        return future(inputs, self.inputs, shape, history, step)


def _values(what: str, data: History) -> Values:
    return data.values if isinstance(data, Trajectories) else real_array(what, data)


def _check_not_traced(*given: Any) -> None:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
        raise ValueError(
            "jax.grad, jit and vmap cannot go through this call, which computes in NumPy. "
            "Use model.function(history, frames), the forecast as pure JAX."
        )
