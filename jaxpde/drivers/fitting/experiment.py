"""One problem in a search for unknowns: its fields, its readings, and where its unknowns stand among all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Sizes, references
from jaxpde.drivers.discretisation import Estimate, NewtonResult, Response, SpareConditions
from jaxpde.drivers.fitting.readings import Sensors
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import Refinement
from jaxpde.drivers.scheme import Outcome
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import Ansatz

# Without readings the problem has no solution until the unknowns are right, so a few Jacobians must do.
_WITHOUT_READINGS = {"patience": 3, "leeway": np.inf}
_MOST_FALL = 0.8  # of a positive unknown field, anywhere, in one step


@dataclass
class Experiment(ABC):
    """`places` has the place of each of its unknowns among those of all experiments."""

    sensors: Sensors | None
    places: np.ndarray

    @property
    @abstractmethod
    def survey(self) -> Survey: ...

    @property
    @abstractmethod
    def parameters(self) -> Parameters: ...

    @property
    @abstractmethod
    def ansatz(self) -> Ansatz:
        """The solution at those parameters."""

    @property
    @abstractmethod
    def spreads(self) -> Sizes | float:
        """The sizes of its fields."""

    @property
    @abstractmethod
    def resolution(self) -> float:
        """The tolerance that the present mesh is meant for."""

    @abstractmethod
    def response(self) -> Any:
        """How the fields follow the unknowns. Like a `Response`, it gives its values `at` the sensors."""

    @abstractmethod
    def moves(self, response: Any, changes: Float[np.ndarray, "unknowns k"]) -> Float[np.ndarray, "k fields"]:
        """The root mean square by which each of these changes moves each field."""

    @abstractmethod
    def moved(self, response: Any, change: np.ndarray) -> "Experiment":
        """Solved for other unknowns."""

    @abstractmethod
    def conditions(self, response: Any) -> list[SpareConditions]: ...

    @abstractmethod
    def enriched(self, response: Any) -> tuple[Ansatz, list[SpareConditions]]:
        """As a `Response`'s. It comes before each `estimate`."""

    @abstractmethod
    def estimate(self, response: Any, change: np.ndarray) -> Estimate: ...

    @abstractmethod
    def outcome(self, estimate: Estimate) -> Outcome: ...

    @abstractmethod
    def settles(self, estimate: Estimate) -> bool:
        """Whether that is good enough. If not, it goes on to a finer mesh or raises `NotConverged`."""

    def misfits(self) -> Float[np.ndarray, "reads m"]:
        assert self.sensors
        return self.sensors.misfits(self.ansatz)

    def allows(self, change: np.ndarray) -> bool:
        """Whether each positive unknown field stays well above zero."""
        unknowns, lowest = self.parameters.unknowns, _MOST_FALL * self.parameters.vector + change[self.places]
        positive = (form.name for form in unknowns.forms if form.positive and form.of)
        return all(np.all(lowest[unknowns.places[name]] @ self.tables[name] > 0) for name in positive)

    @cached_property
    def tables(self) -> dict[str, Float[np.ndarray, "modes m"]]:
        """The modes of each unknown field, at even points of the domain."""
        survey, unknowns = self.survey, self.parameters.unknowns
        points = survey.samples[survey.problem.equation].points[:4096]
        return {form.name: unknowns.table(form.name, points) for form in unknowns.forms if form.of}


@dataclass
class RefinedExperiment(Experiment):
    """On one mesh of the whole domain."""

    refinement: Refinement

    @property
    def parameters(self) -> Parameters:
        return self.refinement.parameters

    @property
    def survey(self) -> Survey:
        return self.refinement.scheme.survey

    @property
    def resolution(self) -> float:
        return self.refinement.goal.tolerance

    @property
    def result(self) -> NewtonResult:
        """It solves for the fields, unless that has been done."""
        return self.refinement.result or self.refinement.solve(**{} if self.sensors else _WITHOUT_READINGS)

    @property
    def ansatz(self) -> Ansatz:
        return self.result.discretisation.ansatz(self.result.weights, self.parameters)

    @property
    def spreads(self) -> Sizes | float:
        now = self.result.discretisation.norms(self.result.weights)
        return references(now, now.variation, self.result.jacobian.couplings) if now.rms.any() else 1.0

    def response(self) -> Response:
        return self.result.discretisation.response(self.result)

    def moves(self, response: Response, changes: np.ndarray) -> np.ndarray:
        norms = self.result.discretisation.norms
        return np.array([norms(own).rms for own in np.moveaxis(response.weights @ changes, -1, 0)])

    def moved(self, response: Response, change: np.ndarray) -> "RefinedExperiment":
        """From the fields that the response predicts."""
        own, refinement = change[self.places], self.refinement
        parameters = self.parameters.with_vector(self.parameters.vector + own)
        weights = refinement.weights + response.weights @ own
        moved = replace(
            self, refinement=replace(refinement, parameters=parameters, weights=weights, result=None)
        )
        assert moved.result
        return moved

    def conditions(self, response: Response) -> list[SpareConditions]:
        return response.conditions(self.result)

    def enriched(self, response: Response) -> tuple[Ansatz, list[SpareConditions]]:
        return response.enriched()

    def estimate(self, response: Response, change: np.ndarray) -> Estimate:
        return response.estimate(change)

    def outcome(self, estimate: Estimate) -> Outcome:
        return self.refinement.outcome(estimate)

    def settles(self, estimate: Estimate) -> bool:
        if (marks := self.refinement.judge(estimate)) is not None:
            self.refinement.refine(marks)
        return marks is None
