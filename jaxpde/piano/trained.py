"""All that a model holds, and its form in a save."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.layout import Layout
from jaxpde.piano.data.scaling import ChangeSizes, Units
from jaxpde.piano.migrations import upgraded
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights
from jaxpde.piano.predict import intervals
from jaxpde.piano.predict.histories import HistoryReader
from jaxpde.piano.predict.intervals import Calibration
from jaxpde.piano.predict.novelty import Novelty, View
from jaxpde.piano.predict.predictor import Predictor
from jaxpde.piano.report import Report
from jaxpde.piano.steppers.equation import EquationStepper
from jaxpde.piano.steppers.linear import LinearStepper
from jaxpde.piano.steppers.stencil import StencilStepper
from jaxpde.training.storage import Stored, with_tuples

_STEPPERS: dict[str, Any] = {kind.method: kind for kind in (EquationStepper, LinearStepper, StencilStepper)}


@dataclass(frozen=True)
class Trained:
    """`extremes` are each channel's least and greatest training value, in standard units.

    `seen` has digests of the frames that it was fitted to.
    """

    predictor: Predictor
    units: Units
    report: Report
    novelty: Novelty | None = None
    layout: Layout = field(default_factory=dict)
    extremes: np.ndarray | None = None
    seen: np.ndarray | None = None
    calibration: Calibration | None = None

    @property
    def shape(self) -> Architecture:
        return self.predictor.forecaster.architecture

    @property
    def reader(self) -> HistoryReader:
        return HistoryReader(self.shape, self.layout)

    def forecast_with(self, known: np.ndarray) -> intervals.Forecast:
        predictor = self.predictor
        return lambda histories, rows, given: predictor.forecast(
            predictor.read(histories, known[rows]), given
        )

    def calibrated(
        self, cases: np.ndarray, runs: np.ndarray, known: np.ndarray, later: np.ndarray | None = None
    ) -> "Trained":
        """On forecasts that training never saw, in standard units."""
        shape, forecast = self.shape, self.forecast_with(known)
        found = intervals.calibrated(
            forecast, cases, runs, shape.window, shape.inputs, not shape.tiled, later
        )
        return replace(self, calibration=found)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        predictor, views = self.predictor, self.novelty.views if self.novelty else {}
        changes, weights = predictor.forecaster.changes, predictor.weights
        law, law_arrays = predictor.law.to_stored() if predictor.law else (None, {})
        description = {
            "architecture": self.shape.to_json(),
            "report": asdict(self.report),
            "layout": {name: own for name, own in self.layout.items() if name != "cloud"},
            "conserved": asdict(predictor.conserved),
            "law": law,
        }
        arrays = {
            "units": self.units._asdict(),
            "changes": changes._asdict() if changes else {},
            "encoders": {str(number): params for number, params in enumerate(weights.encoders)},
            "operator": weights.operator,
            "novelty": {name: view._asdict() for name, view in views.items()},
            "shift": weights.shift,
            "law": law_arrays,
            "calibration": self.calibration._asdict() if self.calibration else {},
        }
        optional = {"extremes": self.extremes, "seen": self.seen, "places": predictor.forecaster.places}
        optional |= {"cloud": self.layout.get("cloud")} | self.shape.probed(weights.operator)
        return description, arrays | {
            name: own for name, own in optional.items() if own is not None and own.size
        }

    @classmethod
    def from_stored(cls, stored: Stored, network: Any = None) -> "Trained":
        description, arrays = upgraded(stored)
        shape = Architecture.from_json(description["architecture"]).with_module(arrays, network)
        on_device, law = partial(jax.tree.map, jnp.asarray), description["law"]
        views = {name: View(**view) for name, view in arrays.get("novelty", {}).items()}
        changes = ChangeSizes(**on_device(arrays["changes"])) if shape.differences else None
        predictor = Predictor(
            Forecaster(shape, changes, on_device(arrays.get("places"))),
            NetworkWeights(
                on_device(arrays["operator"]),
                [on_device(arrays["encoders"][str(number)]) for number in range(len(shape.encoders))],
                on_device(arrays["shift"]),
            ),
            _STEPPERS[law["method"]].from_stored(law, arrays["law"]) if law else None,
            Conserved(**with_tuples(description["conserved"])),
        )
        return cls(
            predictor,
            Units(**arrays["units"]),
            Report(**with_tuples(description["report"])),
            Novelty(views) if views else None,
            description["layout"] | ({"cloud": arrays["cloud"]} if shape.scattered else {}),
            arrays.get("extremes"),
            arrays.get("seen"),
            Calibration(**arrays["calibration"]) if arrays.get("calibration") else None,
        )
