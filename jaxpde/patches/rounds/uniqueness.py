"""Whether the linearised problem has one solution: is there a function that can be added at no cost?"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from jaxpde import polynomials
from jaxpde.patches.algebra.system import System
from jaxpde.patches.rows.grid import Coefficients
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


class Doubt(Enum):
    """What a weakest mode's residual says."""

    NONE = auto()
    BLURRED = auto()  # it is too small for the normal equations to tell, as in a slender beam
    FALLING = auto()  # with the degree, so it may end at zero
    FREE = auto()


def weakest_mode(system: System, rich: bool) -> Mode:
    """By inverse iteration."""
    grid = system.grid
    degrees = polynomials.exponents(grid.plan.dimension, grid.boxes.degree).sum(axis=1)
    own = np.random.default_rng(0).uniform(-1, 2, (len(grid), grid.modes, grid.plan.fields))
    own *= 0.5 ** degrees[:, None] * system.proportions
    has_integrals = any(block.summed for block in grid.blocks)
    for _ in range(3):
        pull = (own * grid.volumes[:, None, None] / system.proportions**2).reshape(len(grid), -1, 1)
        vector = system.solve(None, rich, pull) if has_integrals else system.precondition(pull, rich)
        vector /= system.size(vector)
        own = vector.reshape(own.shape)
    return Mode(own, float(np.linalg.norm(system.times(vector))))


def doubt(system: System) -> tuple[Doubt, Mode]:
    mode, scale = weakest_mode(system, True), np.sqrt(len(system.grid))
    if mode.residual < _NOTHING * scale:
        return Doubt.FREE, mode
    if mode.residual < _LOST * scale and not system.orthogonal:
        return Doubt.BLURRED, mode
    if mode.residual < _SUSPECT and mode.residual < _STILL_FALLING * weakest_mode(system, False).residual:
        return Doubt.FALLING, mode
    return Doubt.NONE, mode


def many_solutions(system: System, mode: Mode, undriven: bool) -> NotConverged:
    grid, plan = system.grid, system.grid.plan
    field = int(np.argmax(grid.rms(mode.own) / system.proportions))
    name, block = plan.names.fields[field], grid.blocks[0]
    values = grid.mosaic(grid.to_legendre(mode.own)).within(
        [(field, (0,) * plan.dimension)], block.points, block.patches[0]
    )
    place = plan.place(block.points[np.abs(values).argmax()])
    return NotConverged.of(Cause.UNDRIVEN_MODE if undriven else Cause.FREE_MODE, name, place)
