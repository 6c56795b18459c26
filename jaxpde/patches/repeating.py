"""Solving one steady member after another on a grid that has proved good enough for their neighbours."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from jaxpde.patches.algebra.budget import Budget, OutOfMemory, OutOfTime
from jaxpde.patches.algebra.system import Workspace
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.layout.survey import Survey
from jaxpde.patches.rebuilding import patches_of
from jaxpde.patches.rounds.endings import Ending
from jaxpde.patches.rounds.estimate import estimate
from jaxpde.patches.rounds.newton import Goal, settle
from jaxpde.patches.rows.grid import Grid
from jaxpde.patches.rows.member import Member
from jaxpde.physics.formulation import Formulation

_PROOFS, _GRIDS_KEPT, _PATIENCE = 2, 4, 6


@dataclass
class Repeater:
    """It spares the geometry, the survey and the audit, which are most of the work on a small grid.

    A feature that moves from member to member changes the grid each time, and so never gets this far.
    """

    deadline: float
    proofs: Counter[bytes] = field(default_factory=Counter)
    grids: dict[bytes, Grid] = field(default_factory=dict)

    def note(self, start: Mosaic, end: Mosaic) -> None:
        """Hear of a full solve."""
        self.proofs[_key(start)] += _key(start) == _key(end)

    def solve(
        self, problem: Formulation, start: Mosaic, tolerance: float
    ) -> tuple[Mosaic, np.ndarray, int] | None:
        """The fields, their errors and the steps taken, or None if the member needs a full solve."""
        if self.proofs[key := _key(start)] < _PROOFS or (plan := Plan(problem)).evolves:
            return None
        member, goal = Member.first(plan), Goal(tolerance)
        if (grid := self.grids.pop(key, None)) is None:
            grid = Grid(Survey(plan, member.constants, 0), patches_of(plan, start), start.degree)
        self.grids = dict([*self.grids.items(), (key, grid)][-_GRIDS_KEPT:])
        order = start.tree.find((grid.low + grid.high) / 2, grid.boxes.regions)
        coefficients = start.at_degree(grid.boxes.degree).coefficients[order]
        try:
            fit = settle(grid, coefficients, member, goal, Workspace(Budget(self.deadline)), _PATIENCE)
            found = estimate(fit, member, goal)
        except (Ending, OutOfTime, OutOfMemory):
            return None
        if not found.worst <= tolerance:
            return None
        return grid.mosaic(fit.coefficients).at_degree(grid.degree), found.errors, fit.steps


def _key(mosaic: Mosaic) -> bytes:
    """The same for the same boxes in any order."""
    rows = np.column_stack([mosaic.low, mosaic.high, mosaic.regions])
    return bytes([mosaic.degree]) + np.unique(rows, axis=0).tobytes()
