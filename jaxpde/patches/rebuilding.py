"""From a finished solution's mosaic back to the grids and rows that it stands for."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.cells import Cell
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rounds.audit import relative_residuals
from jaxpde.patches.rows.grid import Grid
from jaxpde.patches.rows.member import Member
from jaxpde.patches.rows.weights import Balance
from jaxpde.physics.formulation import Formulation


def patches_of(plan: Plan, mosaic: Mosaic) -> list[Patch]:
    """One for each box. Those that differ only in time share a cell, and so its geometry."""
    cells: dict[tuple, Cell] = {}
    patches, space = [], slice(plan.space_dimension)
    for low, high, region in zip(mosaic.low, mosaic.high, mosaic.regions.tolist(), strict=True):
        if (key := (region, low[space].tobytes(), high[space].tobytes())) not in cells:
            cells[key] = Cell(plan.parts[region], region, low[space], high[space])
        patches.append(Patch(cells[key], (low[-1], high[-1]) if plan.time else ()))
    return patches


def slabs_of(plan: Plan, boxes: Mosaic) -> Sequence[np.ndarray]:
    """The numbers of the boxes in each span of time that can be solved by itself, the earliest first."""
    if not plan.evolves:
        return [np.arange(len(boxes.low))]
    begins, ends = np.sort(boxes.low[:, -1]), np.sort(boxes.high[:, -1])
    times = [begins[0], *ends[:-1][ends[:-1] <= begins[1:]], ends[-1]]
    return [np.flatnonzero((a <= boxes.low[:, -1]) & (boxes.low[:, -1] < b)) for a, b in pairwise(times)]


def patchwork_of(problem: Formulation, mosaic: Mosaic) -> Patchwork:
    member = Member.first(plan := Plan(problem))
    return Patchwork(plan.names, mosaic, member.unknowns, member.vector, problem.periodic, dict(plan.regions))


def residuals_of(problem: Formulation, mosaic: Mosaic) -> dict[str, float]:
    """As in a report."""
    member = Member.first(plan := Plan(problem))
    return dict(relative_residuals(Survey(plan, member.constants, 0), mosaic, member))


def natural_sizes(problem: Formulation, mosaic: Mosaic, sizes: np.ndarray) -> np.ndarray:
    """The least size at which each field would matter in the equation, beside others of these `sizes`."""
    member = Member.first(plan := Plan(problem))
    first = mosaic.select(slabs_of(plan, mosaic)[0])
    grid = Grid(Survey(plan, member.constants, 0), patches_of(plan, first), mosaic.degree)
    evaluation = grid.evaluate(first.at_degree(grid.boxes.degree).coefficients, member)
    return Balance.of(grid, evaluation).natural(sizes)
