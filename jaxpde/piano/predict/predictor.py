"""From histories to forecasts in standard units: tiles, embeddings, and the stepper that validation chose."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights, Operator
from jaxpde.piano.networks.rollout import Rollout
from jaxpde.piano.predict.tiling import Tiling
from jaxpde.piano.steppers.equation import EquationStepper
from jaxpde.piano.steppers.linear import LinearStepper
from jaxpde.piano.steppers.stencil import StencilStepper


class Reading(NamedTuple):
    """Histories as tiles, with what personalises the operator for each."""

    tiling: Tiling
    windows: Any
    embeddings: Any


@dataclass(frozen=True)
class Predictor:
    """A `law` forecasts in place of the operator. `given` is the inputs' future, (n, frames, *space, k)."""

    forecaster: Forecaster
    weights: NetworkWeights
    law: EquationStepper | LinearStepper | StencilStepper | None = None
    conserved: Conserved = field(default_factory=Conserved)

    def embed(self, windows: np.ndarray, known: np.ndarray) -> np.ndarray:
        return self.forecaster.embed_in_batches(self.weights.encoders, windows, known)

    def read(self, histories: np.ndarray, known: np.ndarray) -> Reading:
        tiling, windows, known = self._tiled(histories, known)
        return Reading(tiling, windows, self.embed(windows, known))

    def forecast(self, reading: Reading, given: np.ndarray) -> Float[np.ndarray, "n frames *space c"]:
        tiling, windows, embeddings = reading
        return tiling.rollout(lambda tiles, own: self._rollout()(tiles, embeddings, own), windows, given)

    def traced(self, histories: Array, known: np.ndarray, given: Array) -> Array:
        tiling, windows, known = self._tiled(histories, known)
        embeddings = self.forecaster.embed(self.weights.encoders, windows, jnp.asarray(known))
        rollout = self._rollout().traced
        return jnp.asarray(tiling.rollout(lambda tiles, own: rollout(tiles, embeddings, own), windows, given))

    def _rollout(self) -> Rollout:
        operator = Operator(self.forecaster, self.weights._replace(encoders=()))
        return Rollout(self.law or operator, self.conserved.rules(self.forecaster.architecture.grid))

    def _tiled(self, histories: Any, known: np.ndarray) -> tuple[Tiling, Any, np.ndarray]:
        tiling = Tiling(histories.shape[2:-1], self.forecaster.architecture.grid)
        return tiling, tiling.cut(histories), np.tile(known, (len(tiling.boxes), 1))
