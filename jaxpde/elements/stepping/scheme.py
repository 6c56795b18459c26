"""Elements in time as a method: the degree, the stages and the mesh with which a march begins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.discretisation import SpareConditions
from jaxpde.drivers.marching.radau import radau
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess, ReplayingScheme, Scheme
from jaxpde.elements.adapt.features import first_mesh
from jaxpde.elements.adapt.marking import first_degree
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.history.ansatz import ElementHistory
from jaxpde.elements.history.epochs import Epoch, Epochs
from jaxpde.elements.history.schedule import Schedule
from jaxpde.elements.scheme import ElementScheme
from jaxpde.elements.stepping.march import Lines
from jaxpde.elements.stepping.pair import TAIL_OF_DRIFT
from jaxpde.elements.stepping.replay import Replay
from jaxpde.elements.weak.spare import spare_conditions
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.solution.findings import Cause, NotConverged

_MOST_STAGES, _MODEST = 6, 5e-4
_HIGHER = {1: 0, 2: 1, 3: 5}
_DEGREE_AT_SHOCKS, _STAGES_AT_SHOCKS = 4, 3


@dataclass
class SteppingScheme(ReplayingScheme):
    name: ClassVar[str] = ElementScheme.name
    context = staticmethod(ElementScheme.context)

    @classmethod
    def for_problem(cls, problem: Formulation) -> type[Scheme]:
        return cls if TIME in problem.domain.bounds else ElementScheme

    @cached_property
    def steady(self) -> ElementScheme:
        """That of one instant."""
        return ElementScheme(self.survey, self.budget, self.history)

    def march(self, parameters: Parameters, goal: Goal, guess: Guess | None) -> Lines:
        form, pairing = self.steady.setup.form, self.steady.setup.form.pairing
        if (is_backward := pairing.inertias < 0).any():
            raise NotConverged.of(Cause.ILL_POSED, form.problem.fields[is_backward.argmax()])
        mesh, floor = first_mesh(form, goal.tolerance, self.budget)
        # The degree cannot rise on the way, as a steady solve's does, so it begins higher.
        finest = goal.tolerance * min(goal.tolerance / _MODEST, 1) ** _HIGHER[form.dimension]
        degree = first_degree(form.dimension, finest, bool(form.pressures))
        mesh, degree = self.steady.fine_enough(mesh, degree)
        # The lags of waves add up, so they get a higher order. Where the iteration is dear, a lower one pays.
        is_iterated = bool(form.pressures) or form.dimension == 3
        stages = int(3 - np.log10(goal.tolerance) / (4.5 if is_iterated else 3)) + (not form.forgets)
        stages = min(stages, _MOST_STAGES)
        if self.steady.setup.has_shocks:
            degree, stages = min(degree, _DEGREE_AT_SHOCKS), _STAGES_AT_SHOCKS
        march = Lines(self.steady.setup, self.history, parameters, goal, mesh, degree, radau(stages))
        march.floor = floor
        return march

    def replay(self, march: Lines, tolerance: float) -> Replay:
        norms = march.norms._replace(variation=march.references)
        return Replay(self.steady.setup, Schedule.of(march.ansatz().epochs), norms, tolerance)

    def enriched(self, ansatz: ElementHistory) -> ElementHistory:
        return replace(ansatz, gain=TAIL_OF_DRIFT)

    def spare_conditions(self, parameters: Parameters) -> list[SpareConditions]:
        return spare_conditions(self.steady.setup.form.spare, self.survey, parameters)

    def blank(self, parameters: Parameters) -> ElementHistory:
        bounds, count = parameters.problem.domain.bounds, len(parameters.problem.fields)
        space = LagrangeSpace(
            grid_mesh([np.array(bounds[name]) for name in parameters.problem.names.space], ()), 1
        )
        nothing = [np.ones((space.size, 1))] * count, [np.full((1, 1, 1), np.nan)] * count
        return self._of(Epochs([Epoch(space, np.array(bounds[TIME]), *nothing)]), parameters)

    def size_of(self, ansatz: ElementHistory) -> tuple[int, int]:
        return int(np.diff(ansatz.epochs.first_cells).max()), ansatz.degree

    def to_arrays(self, ansatz: ElementHistory) -> dict[str, Any]:
        names = np.frombuffer("\n".join(["", *ansatz.mesh.boundaries]).encode() + b"\n", np.uint8)
        return {"epochs": ansatz.epochs.to_arrays(), "names": names}

    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> ElementHistory:
        boundaries = bytes(arrays["names"]).decode().split("\n")[1:-1]
        return self._of(Epochs.from_arrays(arrays["epochs"], boundaries), parameters)

    def _of(self, epochs: Epochs, parameters: Parameters) -> ElementHistory:
        return ElementHistory(parameters.problem.names, epochs, parameters.unknowns, parameters.vector)
