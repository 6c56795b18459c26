"""Elements as a method: which problems they take, and the mesh and the fields that they start from."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess, RefiningScheme, Scheme
from jaxpde.elements.adapt.features import first_mesh
from jaxpde.elements.adapt.marking import first_degree
from jaxpde.elements.algebra.system import GalerkinSystem, Setup, numbers_needed, unknowns_in
from jaxpde.elements.ansatz import ElementFields
from jaxpde.elements.discretisation import ElementDiscretisation, transferred
from jaxpde.elements.poles import Poles
from jaxpde.elements.relaxation import relaxed
from jaxpde.elements.stages.start import InitialValues
from jaxpde.elements.weak.form import WeakForm
from jaxpde.elements.weak.pairing import Unsuited
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.mesh.refinement import Refined, bisected
from jaxpde.geometry.meshing import why_no_mesh
from jaxpde.physics.causality import space_of
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import hidden_jump, moving_ranges
from jaxpde.physics.scales.survey import survey_of

# Waves that a cell cannot hold die out and mislead the estimate: the most radians in one, for each degree.
_PHASE_PER_DEGREE = 1.0
# With fewer cells than this, by dimension, a round costs the same and tells less.
_FEWEST_CELLS = {1: 8, 2: 32, 3: 48}
# A first mesh with more unknowns than this, as a fine file's has, begins below degree four, or below three.
_MOST_AT_FIRST = {4: 60_000, 3: 1_500_000}

_form_of = lru_cache(maxsize=1)(WeakForm)


def why_not_elements(problem: Formulation) -> str | None:
    if why := why_no_mesh(*space_of(problem)):
        return why
    if problem.unknowns and problem.observations is None:
        return "Elements find unknowns only from readings."
    formulas = [term.formula for term in problem.stated if term.formula]
    if any(own.moving_jumps(problem.scope) & {*problem.unknowns} for own in formulas):
        return "Elements cannot find an unknown that moves a jump."
    if moved := moving_ranges(problem, "switches"):
        return f"Elements follow a switch with their mesh, and the Range of {moved[0]!r} moves one."
    try:
        with ElementScheme.context():
            if (form := _form_of(survey_of(problem, 0))).order:
                InitialValues(form).check()
    except Unsuited as why:
        return str(why)
    if form.has_clamps:  # whose matrix has zeros on its diagonal, which only the modes' solver expects
        return "Elements take no field with both its value and its flux given on one edge."
    return None


def jump_outside_fluxes(problem: Formulation) -> str | None:
    """Whatever stands inside `at.d` is conserved, so only a factor in front of it can hide a jump."""
    with ElementScheme.context():
        return hidden_jump(problem, _form_of(survey_of(problem, 0)).interior.equation.by_parts)


@dataclass
class ElementScheme(RefiningScheme):
    name: ClassVar[str] = "elements"

    @staticmethod
    @contextmanager
    def context() -> Iterator[None]:
        """The products of cells are too small to share among threads."""
        with Scheme.context(), threadpool_limits(1, "blas"):
            yield

    @cached_property
    def setup(self) -> Setup:
        return Setup(_form_of(self.survey), self.budget)

    def start(
        self, parameters: Parameters, goal: Goal, guess: Guess | None
    ) -> tuple[ElementDiscretisation, np.ndarray]:
        form = self.setup.form
        mesh, floor = first_mesh(form, goal.tolerance, self.budget)
        origin = hashlib.sha256(b"".join(own.tobytes() for own in mesh.to_arrays().values())).hexdigest()[:16]
        degree = first_degree(form.dimension, goal.tolerance, bool(form.pressures))
        earlier = guess.ansatz if guess else None
        if (
            isinstance(earlier, ElementFields)
            and earlier.origin == origin
            and np.isfinite(earlier.coefficients).all()
        ):
            system = GalerkinSystem(self.setup, earlier.mesh, max(degree, earlier.degree))
            weights = system.space.gathered(
                transferred(earlier.coefficients, Refined.unchanged(earlier.mesh), system.degree)
            )
        else:
            system = GalerkinSystem(self.setup, *self.fine_enough(mesh, degree))
            weights = self._first_fields(system, parameters, guess)
        weights = system.admissible(weights)
        first = ElementDiscretisation(system, Poles.of(system, weights, parameters), origin, floor)
        # A flow is wanted steady whether it is stable or not, and Newton's method gets there sooner.
        if guess or form.is_linear or form.pressures:
            return first, weights
        return relaxed(first, weights, parameters) or (replace(first, must_be_stable=True), weights)

    def blank(self, parameters: Parameters) -> ElementFields:
        mesh = grid_mesh(list(np.transpose([self.survey.low, self.survey.high])), ())
        nothing = np.full((len(mesh), mesh.dimension + 1, len(parameters.problem.fields)), np.nan)
        return ElementFields(
            parameters.problem.names, mesh, nothing, parameters.unknowns, parameters.vector, ""
        )

    def size_of(self, ansatz: ElementFields) -> tuple[int, int]:
        return len(ansatz.mesh), ansatz.degree

    def to_arrays(self, ansatz: ElementFields) -> dict[str, Any]:
        names = "\n".join([ansatz.origin, *ansatz.mesh.boundaries]).encode()
        return {
            "mesh": ansatz.mesh.to_arrays(),
            "coefficients": ansatz.coefficients,
            "names": np.frombuffer(names, np.uint8),
        }

    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> ElementFields:
        origin, *boundaries = bytes(arrays["names"]).decode().split("\n")
        fields = (
            parameters.problem.names,
            Mesh.from_arrays(arrays["mesh"], boundaries),
            arrays["coefficients"],
        )
        return ElementFields(*fields, parameters.unknowns, parameters.vector, origin)

    def fine_enough(self, mesh: Mesh, degree: int) -> tuple[Mesh, int]:
        """The mesh and the degree to begin with."""
        form = self.setup.form
        while True:
            phases = (np.ptp(mesh.corners, axis=1) * self.survey.wavenumbers[form.axes]).max(axis=1) * (
                not form.order
            )
            due = (phases > _PHASE_PER_DEGREE * degree) | (
                mesh.volumes > 1.01 * mesh.volumes.sum() / _FEWEST_CELLS[mesh.dimension]
            )
            if not due.any():
                break
            self.budget.check_room(numbers_needed(self.setup.form, mesh, degree))
            mesh = bisected(mesh, due).mesh
        while degree > 2 + bool(form.pressures):
            if unknowns_in(mesh, degree) * form.fields <= _MOST_AT_FIRST[min(degree, 4)] * 4 ** (
                3 - form.dimension
            ):
                break
            degree -= 1
        return mesh, degree

    def _first_fields(
        self, system: GalerkinSystem, parameters: Parameters, guess: Guess | None
    ) -> np.ndarray:
        """Constant at the conditions' levels, unless a term has no value or no slope there."""
        space, survey = system.space, self.survey
        if guess:
            regions = space.regions if self.is_own(guess.ansatz) else None
            return guess.values(parameters.problem.fields, space.places, regions).T.copy()
        level = np.tile(survey.levels, (space.size, 1))
        if system.form.is_linear or system.form.diffuses_at(survey.levels):
            return level
        sizes = np.where(
            survey.levels != 0, np.abs(survey.levels), np.where(survey.driven > 0, 100 * survey.driven, 1)
        )
        tilt = np.mean((space.places - survey.low) / (survey.high - survey.low), axis=1, keepdims=True)
        return level + sizes * (0.3 + tilt) / 2
