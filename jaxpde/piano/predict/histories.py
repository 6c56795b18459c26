"""What a trained model accepts: the grid, channels and parameters that it was trained with."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.lazy import Values
from jaxpde.data.trajectories import Trajectories, real_array
from jaxpde.piano.data.checks import Layout, check_layout
from jaxpde.piano.data.known import encode
from jaxpde.piano.networks.architecture import Architecture

History = ArrayLike | Trajectories
Parameters = Mapping[str, ArrayLike] | None


@dataclass(frozen=True)
class HistoryReader:
    shape: Architecture
    layout: Layout

    def history(self, history: History) -> np.ndarray:
        if isinstance(history, jax.core.Tracer):
            raise ValueError(
                "jax.grad, jit and vmap cannot go through this call, which computes in NumPy. "
                "Use model.function(history, frames), the forecast as pure JAX."
            )
        values, window = self.frames("The history", history), self.shape.window
        if values.shape[1] != window:
            remedy = f"Pass history[:, -{window}:]" if values.shape[1] > window else "Give more frames"
            raise ValueError(
                f"The history has {values.shape[1]} frames; the model's window is {window}. {remedy}."
            )
        values = np.asarray(values)
        self.check_values("The history", values)
        return values

    def traced(self, history: History) -> jax.Array:
        """Under a transformation, only the shape can be checked."""
        if not isinstance(history, jax.core.Tracer):
            return jax.numpy.asarray(self.history(history))
        self.history(np.broadcast_to(np.float32(0), history.shape))
        return history

    def frames(self, what: str, data: History) -> Values:
        values = data.values if isinstance(data, Trajectories) else real_array(what, data)
        shape, grid = self.shape, values.shape[2:-1]
        frame = (*shape.grid, shape.channels)
        holds_tile = shape.tiled and len(grid) == len(shape.grid) and np.greater_equal(grid, shape.grid).all()
        if (*(shape.grid if holds_tile else grid), *values.shape[-1:]) != frame or not len(values):
            remedy = (
                "Use the grid and channels of the training data"
                if values.ndim == len(frame) + 2
                else 'Name its axes, as in jp.Trajectories(array, axes="n t x")'
            )
            raise ValueError(
                f"{what} has the shape {values.shape}, and the model needs "
                f"(n, frames, {', '.join(map(str, frame))}), with a window of {shape.window} frames. "
                f"{remedy}."
            )
        if isinstance(data, Trajectories):
            check_layout(what, data, self.layout)
        return values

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
