"""Surfaces on which a function has given values, and meshes that are cut along them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.mesh.mesh import Mesh
from jaxpde.geometry.mesh.refinement import Refined, bisected, cut

# A level counts as straight across a cell if it strays from that by this share of its change there.
_STRAIGHT = 0.1
# A ramp is smooth over this much of its level, so its surfaces need be no more exact.
_LITTLE_OF_A_RAMP = 1.0
# One that itself jumps gets no straighter: halving stops after failing so often to leave only this share.
_STRIKES, _STRAIGHTER = 3, 0.7
# The most that following one surface may add.
_MOST_CELLS, _MOST_HALVINGS = 10_000, 40


@dataclass(frozen=True, eq=False)
class LevelSets:
    """Where `level(points, regions)` has one of the ascending `values`."""

    level: Callable[[np.ndarray, np.ndarray], np.ndarray]
    values: np.ndarray
    is_ramp: bool = False
    is_flat: bool = False

    def cut(self, mesh: Mesh, where: np.ndarray | None = None) -> Refined:
        """The mesh with sides on them, in those cells. A cell is first halved until the level is straight."""
        refined, wanted = Refined.unchanged(mesh), np.ones(len(mesh), bool) if where is None else where
        before, strikes = np.full(len(mesh), np.inf), np.where(wanted, 0, _STRIKES)
        for _ in range(0 if self.is_flat else _MOST_HALVINGS):
            strays, going = np.zeros(len(refined.mesh)), strikes < _STRIKES
            strays[going] = self._strays(refined.mesh.select(going))
            strikes += strays > _STRAIGHTER * before
            due = (strays > 0) & (strikes < _STRIKES)
            if not due.any() or len(due) + 2**mesh.dimension * due.sum() > len(mesh) + _MOST_CELLS:
                break
            finer = bisected(refined.mesh, mesh.dimension * due)
            before, strikes = np.where(due, strays, np.inf)[finer.parents], strikes[finer.parents]
            refined = refined.then(finer)
        regions, where = refined.mesh.regions, wanted[refined.parents]
        return refined.then(
            cut(refined.mesh, lambda at, cells: self.level(at, regions[cells]), self.values, where)
        )

    def sides(self, points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """A number that changes at each surface."""
        return np.searchsorted(self.values, self.level(points, regions))

    def sampled(
        self, mesh: Mesh, inwards: float = 1e-9
    ) -> tuple[np.ndarray, Float[np.ndarray, "cells nodes"]]:
        """A few barycentric points, and the level at them in each cell."""
        nodes = simplex.nodes(mesh.dimension, 3)
        points = mesh.place(nodes + inwards * (1 / nodes.shape[1] - nodes)).reshape(-1, mesh.dimension)
        return nodes, self.level(points, np.repeat(mesh.regions, len(nodes))).reshape(len(mesh), len(nodes))

    def _strays(self, mesh: Mesh) -> np.ndarray:
        """From straight, or zero if that is little, or no surface could dip between the cell's samples."""
        nodes, levels = self.sampled(mesh)
        corners = levels[:, nodes.argmax(axis=0)]
        strays = np.abs(levels - corners @ nodes.T).max(axis=1)
        low, high = np.searchsorted(self.values, [levels.min(axis=1) - strays, levels.max(axis=1) + strays])
        least = np.maximum(_STRAIGHT * np.ptp(corners, axis=1), _LITTLE_OF_A_RAMP * self.is_ramp)
        return strays * ((low < high) & (strays > least))
