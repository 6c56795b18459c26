"""An experiment in time, by a method that takes a march again on the same steps with other unknowns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Sizes
from jaxpde.drivers.discretisation import Estimate, SpareConditions
from jaxpde.drivers.fitting.experiment import Experiment
from jaxpde.drivers.fitting.readings import Sensors
from jaxpde.drivers.marching.evolution import Evolution
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.refinement import NO_GAIN
from jaxpde.drivers.scheme import FixedMarch, March, Outcome, ReplayingScheme
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, NotConverged

# Of the tolerance, for the fields. The rest is for the error that the unknowns' own leaves in them.
_FOR_FIELDS = 0.7
_MOST_TIGHTENING, _PATIENCE = 0.03, 3
# The points at which the sizes of the slopes are taken.
_POINTS = 1024


@dataclass
class _Slopes:
    """Of the fields, in each unknown. `checked` is a march with steps of its own, at the same unknowns."""

    each: list[Any]
    survey: Survey
    checked: Evolution

    def at(self, points: np.ndarray, regions: np.ndarray) -> Float[np.ndarray, "fields m unknowns"]:
        return self.each[0].alike(self.each, points, regions)

    @cached_property
    def sampled(self) -> Float[np.ndarray, "fields m unknowns"]:
        there = self.survey.samples[self.survey.problem.equation][:_POINTS]
        return self.at(there.points, there.regions)


@dataclass
class MarchedExperiment(Experiment):
    """`asked` is the tolerance of the next march that chooses its own steps, and `latest` the last such."""

    scheme: ReplayingScheme
    present: Parameters
    tolerance: float
    asked: float
    latest: March
    replay: FixedMarch
    errors: list[float] = field(default_factory=list)
    stop: NotConverged | None = None

    @classmethod
    def of(cls, places: np.ndarray, rough: Evolution, tolerance: float) -> "MarchedExperiment":
        scheme, march, sensors = rough.scheme, rough.latest, Sensors.of(rough.parameters.problem)
        assert isinstance(scheme, ReplayingScheme) and march
        replay = scheme.replay(march, rough.tolerance)
        return cls(
            sensors, places, scheme, rough.parameters, tolerance, _FOR_FIELDS * tolerance, march, replay
        )

    @property
    def survey(self) -> Survey:
        return self.scheme.survey

    @property
    def parameters(self) -> Parameters:
        return self.present

    @property
    def resolution(self) -> float:
        return self.replay.tolerance

    @cached_property
    def ansatz(self) -> Ansatz:
        return self.replay.fields(self.parameters)

    @property
    def spreads(self) -> Sizes | float:
        return self.latest.references if self.latest.norms.rms.any() else 1.0

    def response(self) -> _Slopes:
        parameters, vector = self.parameters, self.parameters.vector
        # A mode of a field is nudged as its level is, and a logarithm as if it were one.
        values = np.ones(len(vector))
        for form in (own for own in parameters.unknowns.forms if own.of or not own.positive):
            place = parameters.unknowns.places[form.name]
            values[place] = 0 if not form.positive and form.of else vector[place.start]

        def nudged(entry: int, amount: float) -> Parameters:
            return parameters.with_vector(vector + amount * (np.arange(len(vector)) == entry))

        self.ansatz, *each = self.replay.slopes(parameters, values, nudged)
        return _Slopes(each, self.survey, Evolution(self.scheme, parameters, self.asked))

    def moves(self, response: _Slopes, changes: np.ndarray) -> Float[np.ndarray, "k fields"]:
        return np.sqrt(np.mean((response.sampled @ changes) ** 2, axis=1)).T

    def moved(self, response: _Slopes, change: np.ndarray) -> "MarchedExperiment":
        vector = self.parameters.vector + change[self.places]
        moved = replace(self, present=self.parameters.with_vector(vector))
        assert moved.ansatz
        return moved

    def conditions(self, response: _Slopes) -> list[SpareConditions]:
        return self.scheme.spare_conditions(self.parameters)

    def enriched(self, response: _Slopes) -> tuple[Ansatz, list[SpareConditions]]:
        try:
            list(response.checked.run())
        except NotConverged as stop:
            if not response.checked.best:
                raise
            self.stop = stop
        assert response.checked.best and response.checked.latest
        self.latest, self.checked = response.checked.latest, response.checked.best
        return self.scheme.enriched(self.checked.ansatz), self.conditions(response)

    def estimate(self, response: _Slopes, change: np.ndarray) -> Estimate:
        sizes, (shift,) = self.latest.references, self.moves(response, change[:, None])
        absolute = np.hypot(self.checked.errors * sizes, shift)
        return Estimate(absolute=absolute, references=sizes, norms=self.latest.norms)

    def outcome(self, estimate: Estimate) -> Outcome:
        return replace(self.checked, errors=estimate.errors)

    def settles(self, estimate: Estimate) -> bool:
        self.errors.append(estimate.worst)
        if estimate.worst <= self.tolerance:
            return True
        if self.stop:
            raise self.stop
        if (
            len(self.errors) > _PATIENCE
            and min(self.errors[-_PATIENCE:]) > NO_GAIN * self.errors[-1 - _PATIENCE]
        ):
            raise NotConverged.of(Cause.UNSETTLED)
        asked = self.asked
        if self.replay.tolerance <= asked:
            self.asked *= max(_FOR_FIELDS * self.tolerance / estimate.worst / 2, _MOST_TIGHTENING)
        self.replay = self.scheme.replay(self.latest, asked)
        vars(self).pop("ansatz", None)
        return False
