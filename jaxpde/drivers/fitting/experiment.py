"""One problem in a search for unknowns: its fields, its readings, and where its unknowns stand among all."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.discretisation import NewtonResult, Response
from jaxpde.drivers.fitting.readings import Sensors
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement

# Without readings the problem has no solution until the unknowns are right, so a few Jacobians must do.
_WITHOUT_READINGS = {"patience": 3, "leeway": np.inf}
_MOST_FALL = 0.8  # of a positive unknown field, anywhere, in one step


@dataclass
class Experiment:
    """`places` has the place of each of its unknowns among those of all experiments."""

    refinement: Refinement
    sensors: Sensors | None
    places: np.ndarray

    @property
    def parameters(self) -> Parameters:
        return self.refinement.parameters

    @property
    def result(self) -> NewtonResult:
        """It solves for the fields, unless that has been done."""
        return self.refinement.result or self.refinement.solve(**{} if self.sensors else _WITHOUT_READINGS)

    def moved(self, response: Response, change: np.ndarray) -> "Experiment":
        """Solved for other unknowns, from the fields that the response predicts."""
        own, refinement = change[self.places], self.refinement
        parameters = self.parameters.with_vector(self.parameters.vector + own)
        weights = refinement.weights + response.weights @ own
        moved = replace(
            self, refinement=replace(refinement, parameters=parameters, weights=weights, result=None)
        )
        assert moved.result
        return moved

    def misfits(self) -> Float[np.ndarray, "reads m"]:
        assert self.sensors
        return self.sensors.misfits(self.result.discretisation.ansatz(self.result.weights, self.parameters))

    def allows(self, change: np.ndarray) -> bool:
        """Whether each positive unknown field stays well above zero."""
        unknowns, lowest = self.parameters.unknowns, _MOST_FALL * self.parameters.vector + change[self.places]
        positive = (form.name for form in unknowns.forms if form.positive and form.of)
        return all(np.all(lowest[unknowns.places[name]] @ self.tables[name] > 0) for name in positive)

    @cached_property
    def tables(self) -> dict[str, Float[np.ndarray, "modes m"]]:
        """The modes of each unknown field, at even points of the domain."""
        survey, unknowns = self.refinement.scheme.survey, self.parameters.unknowns
        points = survey.samples[survey.problem.equation].points[:4096]
        return {form.name: unknowns.table(form.name, points) for form in unknowns.forms if form.of}
