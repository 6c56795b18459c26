"""Elements as a method for modes: which problems they take, their first mesh, and each finer one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.modes.comparison import Comparison
from jaxpde.drivers.modes.solving import ModalScheme
from jaxpde.drivers.modes.statement import Eigenproblem
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.adapt.marking import Marks
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.discretisation import is_too_fine
from jaxpde.elements.modes.pencil import ElementPencil
from jaxpde.elements.modes.shapes import ElementShapes
from jaxpde.elements.scheme import ElementScheme, jump_outside_fluxes
from jaxpde.elements.weak.form import Unsuited
from jaxpde.geometry.mesh.refinement import bisected
from jaxpde.geometry.meshing import why_no_mesh
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import Survey

# The poorest space has at least so many unknowns with a mass for each mode.
_UNKNOWNS_PER_MODE = 3
# A multiple of the eigenvalues' scale that is no eigenvalue but by a great chance.
_ARBITRARY = 0.7310586


def why_no_modes(problem: Formulation) -> str | None:
    if why := why_no_mesh(problem.domain, problem.regions):
        return why
    try:
        return jump_outside_fluxes(problem)
    except Unsuited as why:
        return str(why)


@dataclass(eq=False)
class ModalElements:
    """`origin` names the first mesh, and `floor` is its error."""

    system: GalerkinSystem
    statement: Eigenproblem
    origin: str
    floor: float

    @property
    def degree(self) -> int:
        return self.system.degree

    def __len__(self) -> int:
        return len(self.system.mesh)

    def pencils(self) -> Sequence[ElementPencil]:
        found = [ElementPencil(self.system, self.statement)]
        while len(found) < 3 and found[-1].system.degree > 1 + bool(self.system.form.pressures):
            found.append(found[-1].lower)
        return found[::-1]

    def shapes(self, pencil: Any, comparison: Comparison) -> ElementShapes:
        return ElementShapes.of(pencil, comparison, self.origin, self.floor)

    def finer(self, marks: Marks) -> "ModalElements | None":
        if is_too_fine(mesh := bisected(self.system.mesh, marks.times, marks.towards).mesh):
            return None
        return replace(self, system=GalerkinSystem(self.system.setup, mesh, marks.degree))


class ElementModes(ElementScheme, ModalScheme):
    """With the eigenvalue at zero, the condition on a column's shear shows which field's flux it gives."""

    def first(self, statement: Eigenproblem, count: int, near: float, goal: Goal) -> ModalElements:
        # The mesh must follow the features of the mass too, which a zero would hide.
        loaded = statement.guessing(near or statement.scale)
        try:
            scheme, parameters = (
                ElementScheme(Survey(loaded), self.budget, self.history),
                Parameters.first(loaded),
            )
            start, zeros = scheme.start(parameters, goal, None)
        except Unsuited as why:
            raise ValueError(str(why)) from None
        mesh, degree, rows = start.system.mesh, start.degree, -1
        held = start.system.constraints.misses(zeros, parameters)[1]
        at_zero = GalerkinSystem(self.setup, mesh, degree).constraints.misses(
            zeros, Parameters.first(self.survey.problem)
        )[1]
        if len(held) != len(at_zero) or not all(map(np.array_equal, held, at_zero)):
            raise ValueError(
                f"A condition may read {statement.name!r} only beside a flux that it does not multiply, as "
                "in u_n - eigenvalue * u. If it is in front of the flux, make its inverse the Unknown."
            )
        while True:
            poorest = ElementPencil(GalerkinSystem(self.setup, mesh, max(degree - 2, 2)), statement)
            before, rows = rows, int(np.count_nonzero(np.diff(poorest.mass.indptr)))
            if rows >= _UNKNOWNS_PER_MODE * count or rows == before:
                break
            mesh = bisected(mesh, np.full(len(mesh), 1 + (mesh.dimension > 1))).mesh
        _check(poorest, rows)
        return ModalElements(GalerkinSystem(self.setup, mesh, degree), statement, start.origin, start.floor)


def _check(pencil: ElementPencil, rows: int) -> None:
    name, value = pencil.statement.name, _ARBITRARY * pencil.statement.scale
    if not rows:
        raise ValueError(f"The Unknown {name!r} acts only where the fields are held, so there are no modes.")
    if not pencil.is_linear_at(value):
        raise ValueError(
            f"On an edge that is not held, {name!r} must enter the condition as it does the equation's flux. "
            "A column with P * w_xx in its equation needs P * w_x in its shear, and the reverse."
        )
    if not pencil.is_large and pencil.is_singular_at(value):
        raise ValueError(
            f"Some function solves the problem for every value of {name!r}, so it has no distinct modes. Add "
            "the condition that is missing, such as a support."
        )
