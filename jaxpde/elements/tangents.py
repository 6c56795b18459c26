"""The derivatives of an integral of a solution in time, by a companion march for each given number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Norms
from jaxpde.drivers.adjoint import Derivatives, Leaves
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.report import sampled
from jaxpde.elements.adapt.features import first_mesh
from jaxpde.elements.algebra.system import Setup
from jaxpde.elements.history.schedule import Schedule
from jaxpde.elements.pullbacks import Sought, negligible_parts
from jaxpde.elements.stepping.replay import Replay
from jaxpde.elements.weak.form import WeakForm
from jaxpde.geometry.mesh.refinement import as_fine_as
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.findings import Cause

# Each number costs about a tenth of a solve.
_MOST_NUMBERS = 500
# A schedule is made finer as long as its steps, nodes and companions multiply to less than this.
_MOST_WORK = 3e7
# Of the solution's error, for the iterations, within these bounds.
_SHARE_OF_ERROR, _TOLERANCES = 0.3, (1e-7, 1e-3)


def has_too_many_numbers(problem: Formulation) -> bool:
    numbers = sum(problem.known[name].size for name in problem.scope.given)
    return TIME in problem.domain.bounds and numbers > _MOST_NUMBERS


@dataclass
class Tangents:
    """It stands in for an `Adjoint`."""

    sought: Sought
    names: Sequence[str]
    budget: Budget

    def __post_init__(self) -> None:
        problem, solution = self.sought.problem, self.sought.solution
        fields: Any = solution.ansatz
        form, schedule = WeakForm(Survey(self.sought.stirred or problem)), Schedule.of(fields.epochs)
        self.tolerance = float(np.clip(_SHARE_OF_ERROR * max(solution.report.error.values()), *_TOLERANCES))
        mesh = schedule.mesh
        if self.sought.stirred:
            mesh = as_fine_as(first_mesh(form, self.tolerance, self.budget).mesh, mesh)
        times = np.union1d(schedule.times, [*form.stops.landings, *self.sought.fixed.get(TIME, [])])
        self.schedule = replace(schedule, mesh=self.sought.cut_at_knots(mesh), times=times)
        is_smeared = any(own.cause is Cause.SMEARED for own in solution.report.findings)
        self.setup, values = Setup(form, self.budget, smears=is_smeared), sampled(form.survey, fields)
        self.norms = Norms(values.mean(axis=0), np.maximum(values.std(axis=0), form.survey.driven))
        self.entries = [(name, entry) for name in self.names for entry in range(problem.known[name].size)]
        self.nudges: np.ndarray | None = None
        self.latest: Leaves | None = None

    def derivatives(self) -> Derivatives:
        low = self.latest or self._on(self.schedule.poorer)
        self.latest = high = self._on(self.schedule)
        return Derivatives(high, low, negligible_parts(self.sought.problem, high))

    def refine(self, direction: Mapping[str, np.ndarray]) -> bool:
        self.schedule = own = self.schedule.finer
        nodes = len(own.mesh) * own.degree**own.mesh.dimension
        return len(own.times) * own.stages * nodes * (1 + len(self.entries)) < _MOST_WORK

    def _on(self, schedule: Schedule) -> Leaves:
        problem, first = self.sought.problem, Parameters.first(self.sought.problem)

        def nudged(number: int, amount: float) -> Parameters:
            name, entry = self.entries[number]
            own = np.array(problem.known[name], float)
            own.flat[entry] += amount
            return replace(
                first,
                problem=replace(problem, scope=replace(problem.scope, known=problem.known | {name: own})),
            )

        replay = Replay(self.setup, schedule, self.norms, self.tolerance, self.nudges)
        values = np.array([problem.known[name].flat[entry] for name, entry in self.entries])
        fields, *slopes = replay.slopes(first, values, nudged)
        self.nudges, found = replay.nudges, {name: np.zeros(problem.known[name].shape) for name in self.names}
        for nodes, by_reads, direct in self.sought.slopes(fields, first):
            for name in self.names:
                found[name] += np.asarray(direct[name])
            for (name, entry), own in zip(self.entries, slopes, strict=True):
                found[name].flat[entry] += np.vdot(by_reads, self.sought.quantity.of(own).reads_at(nodes))
        return found
