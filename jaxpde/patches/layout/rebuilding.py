"""From a finished solution's boxes back to the patches and slabs that it stands for."""

import numpy as np

from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.cells import PatchCell
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Patch


def patches_of(layout: Layout, piecewise: Piecewise) -> list[Patch]:
    """One for each box. Those that differ only in time share a cell, and so its geometry."""
    cells: dict[tuple, PatchCell] = {}
    patches, space = [], slice(layout.space_dimension)
    for low, high, region in zip(piecewise.low, piecewise.high, piecewise.regions.tolist(), strict=True):
        if (key := (region, low[space].tobytes(), high[space].tobytes())) not in cells:
            cells[key] = PatchCell(layout.parts[region], region, low[space], high[space])
        patches.append(Patch(cells[key], (low[-1], high[-1]) if layout.time else ()))
    return patches


def slab_times(boxes: Piecewise) -> list[float]:
    """The times that no box spans, from the first to the last."""
    begins, ends = np.sort(boxes.low[:, -1]), np.sort(boxes.high[:, -1])
    return [begins[0], *ends[:-1][ends[:-1] <= begins[1:]], ends[-1]]
