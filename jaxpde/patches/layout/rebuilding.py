"""From a finished solution's mosaic back to the patches and slabs that it stands for."""

import numpy as np

from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.cells import Cell
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.layout.plan import Plan


def patches_of(plan: Plan, mosaic: Mosaic) -> list[Patch]:
    """One for each box. Those that differ only in time share a cell, and so its geometry."""
    cells: dict[tuple, Cell] = {}
    patches, space = [], slice(plan.space_dimension)
    for low, high, region in zip(mosaic.low, mosaic.high, mosaic.regions.tolist(), strict=True):
        if (key := (region, low[space].tobytes(), high[space].tobytes())) not in cells:
            cells[key] = Cell(plan.parts[region], region, low[space], high[space])
        patches.append(Patch(cells[key], (low[-1], high[-1]) if plan.time else ()))
    return patches


def slab_times(boxes: Mosaic) -> list[float]:
    """The times that no box spans, from the first to the last."""
    begins, ends = np.sort(boxes.low[:, -1]), np.sort(boxes.high[:, -1])
    return [begins[0], *ends[:-1][ends[:-1] <= begins[1:]], ends[-1]]
