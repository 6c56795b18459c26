"""A mesh that remembers how it was bisected from a first one, and so can be made coarser again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxpde.geometry.mesh.mesh import Mesh, number_rows
from jaxpde.geometry.mesh.refinement import Refined, bisected_with_edges


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """`leaves` are parts of the cells of `first`. `edges` has the one that each vertex halved, or -1."""

    first: Mesh
    leaves: Refined
    edges: Int[np.ndarray, "vertices 2"]

    @classmethod
    def of(cls, mesh: Mesh) -> "Hierarchy":
        return cls(mesh, Refined.unchanged(mesh), np.full((mesh.cells.max() + 1, 2), -1))

    @property
    def mesh(self) -> Mesh:
        return self.leaves.mesh

    @property
    def depths(self) -> Int[np.ndarray, " cells"]:
        return np.rint(np.log2(self.first.volumes[self.leaves.parents] / self.mesh.volumes)).astype(int)

    def finer(self, times: np.ndarray) -> tuple["Hierarchy", Refined]:
        """With each cell halved so many times, and where the new cells lie in the old."""
        refined, edges = bisected_with_edges(self.mesh, times)
        edges = np.concatenate([self.edges[: self.mesh.cells.max() + 1], edges])
        return Hierarchy(self.first, self.leaves.then(refined), edges), refined

    def coarser(self, times: np.ndarray) -> tuple["Hierarchy", Refined]:
        """With each cell's bisections undone at most so many times, and where the old cells lie in the new.

        A vertex goes if all the cells round it are willing halves of cells that shared its edge.
        """
        mesh, roots, shares = self.leaves
        cells, tags, within = mesh.cells, mesh.tags, Refined.unchanged(mesh)
        while (vertices := self._removable(cells, times > 0)).max() >= 0:
            halves, whole = np.flatnonzero(vertices >= 0), np.flatnonzero(vertices < 0)
            own, ends, rows = cells[halves], self.edges[vertices[halves]], np.arange(len(halves))
            middle = np.argmax(own == vertices[halves, None], axis=1)
            kept = np.argmax((own == ends[:, :1]) | (own == ends[:, 1:]), axis=1)
            own[rows, middle] = ends.sum(axis=1) - own[rows, kept]
            order = np.argsort(own, axis=1)
            first, second = np.argsort(number_rows(np.sort(own, axis=1)), kind="stable").reshape(-1, 2).T
            its_shares, its_tags = shares[halves], tags[halves]
            its_shares[rows, middle] = 2 * its_shares[rows, middle] - its_shares[rows, kept]
            its_tags[first, kept[first]] = its_tags[second, middle[second]]
            parents, inner = np.empty(len(cells), int), np.tile(np.eye(cells.shape[1]), (len(cells), 1, 1))
            parents[whole] = np.arange(len(whole))
            parents[halves[first]] = parents[halves[second]] = len(whole) + np.arange(len(first))
            inner[halves, middle, middle] = inner[halves, middle, kept] = 0.5
            inner[halves] = np.take_along_axis(inner[halves], order[:, None], axis=2)
            within = Refined(mesh, parents, inner).then(within)
            cells, tags, shares = (
                np.concatenate([before[whole], after[rows[:, None], order][first]])
                for before, after in ((cells, own), (tags, its_tags), (shares, its_shares))
            )
            roots = np.concatenate([roots[whole], roots[halves[first]]])
            times = np.concatenate(
                [times[whole], np.minimum(times[halves[first]], times[halves[second]]) - 1]
            )
        if cells is mesh.cells:
            return self, within
        leaves = Refined(self.first.within(roots, shares, cells=cells, tags=tags), roots, shares)
        return Hierarchy(self.first, leaves, self.edges), within

    def to_arrays(self) -> dict[str, Any]:
        meshes = {"first": self.first.to_arrays(), "mesh": self.mesh.to_arrays()}
        return meshes | {
            "roots": self.leaves.parents,
            "shares": np.array(self.leaves.shares),
            "edges": self.edges,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], boundaries: Sequence[str]) -> "Hierarchy":
        first, mesh = (Mesh.from_arrays(arrays[name], boundaries) for name in ("first", "mesh"))
        return cls(first, Refined(mesh, arrays["roots"], arrays["shares"]), arrays["edges"])

    def _removable(self, cells: np.ndarray, is_willing: np.ndarray) -> Int[np.ndarray, " cells"]:
        """The vertex that each cell can lose now, or -1. The latest made go first."""
        ends, count = self.edges[cells], len(self.edges)
        is_half = (ends[..., None] == cells[:, None, None]).any(axis=(2, 3)) & is_willing[:, None]
        stays = np.bincount(cells[~is_half], minlength=count) > 0
        stays[ends[ends >= 0]] = True
        chosen = np.where(stays[cells], -1, cells).max(axis=1)
        stays[cells[cells != chosen[:, None]]] = True
        return np.where(stays[chosen], -1, chosen)
