"""Whether the linearised problem has one solution: is there a function that can be added at no cost?"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.algebra.system import System
from jaxpde.patches.rows.mesh import Coefficients
from jaxpde.patches.rows.weights import CONSERVATION
from jaxpde.solution.findings import Cause, NotConverged

# A weakest mode's residual is about one where all is well. Normal equations lose one this small in rounding.
_SUSPECT, _LOST, _NOTHING = 0.03, 2e-7 * CONSERVATION, 1e-10
# The richer space halves the residual of a mode that is free, and barely changes that of one that is soft.
_STILL_FALLING = 0.5


class Mode(NamedTuple):
    """A function with a root mean square of one, and the norm of its weighted residual."""

    own: Coefficients
    residual: float


class Uniqueness(Enum):
    """What a weakest mode's residual says."""

    UNIQUE = auto()
    BLURRED = auto()  # it is too small for the normal equations to tell, as in a slender beam
    FALLING = auto()  # with the degree, so it may end at zero
    FREE = auto()


def weakest_mode(system: System, rich: bool) -> Mode:
    """By inverse iteration."""
    mesh = system.mesh
    degrees = polynomials.exponents(mesh.layout.dimension, mesh.boxes.degree).sum(axis=1)
    own = np.random.default_rng(0).uniform(-1, 2, (len(mesh), mesh.modes, mesh.layout.fields))
    own *= 0.5 ** degrees[:, None] * system.proportions
    has_integrals = any(block.summed for block in mesh.blocks)
    for _ in range(3):
        pull = (own * mesh.volumes[:, None, None] / system.proportions**2).reshape(len(mesh), -1, 1)
        vector = system.solve(None, rich, pull) if has_integrals else system.precondition(pull, rich)
        vector /= system.size(vector)
        own = vector.reshape(own.shape)
    return Mode(own, float(np.linalg.norm(system.times(vector))))


def uniqueness_of(system: System) -> tuple[Uniqueness, Mode]:
    mode, scale = weakest_mode(system, True), np.sqrt(len(system.mesh))
    if mode.residual < _NOTHING * scale:
        return Uniqueness.FREE, mode
    if mode.residual < _LOST * scale and not system.orthogonal:
        return Uniqueness.BLURRED, mode
    if mode.residual < _SUSPECT and mode.residual < _STILL_FALLING * weakest_mode(system, False).residual:
        return Uniqueness.FALLING, mode
    return Uniqueness.UNIQUE, mode


def many_solutions(system: System, mode: Mode, undriven: bool) -> NotConverged:
    mesh, layout = system.mesh, system.mesh.layout
    field = int(np.argmax(mesh.rms(mode.own) / system.proportions))
    name, block = layout.names.fields[field], mesh.blocks[0]
    values = mesh.piecewise(mesh.to_legendre(mode.own)).within(
        [(field, (0,) * layout.dimension)], block.points, block.patches[0]
    )
    place = layout.place(block.points[np.abs(values).argmax()])
    return NotConverged.of(Cause.UNDRIVEN_MODE if undriven else Cause.FREE_MODE, name, place)
