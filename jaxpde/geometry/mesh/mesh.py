"""A conforming mesh of lines, triangles or tetrahedra, which may be curved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.mesh.locating import BoxTree, locate

INSIDE = -1
# A cell that bends by less than this share of its distance from the origin is straight.
_STRAIGHT = 1e-14


class Facets(NamedTuple):
    """Sides of cells. Side k faces the cell's vertex k."""

    cells: Int[np.ndarray, " m"]
    sides: Int[np.ndarray, " m"]


@dataclass(frozen=True, eq=False)
class Mesh:
    """Each cell lists its vertices in ascending order, so neighbours see a common side in the same way.

    `tags` has each side's number in `boundaries`, or INSIDE. A curved cell has its row of `bends` in `bent`,
    and a straight one -1: a bend is what the cell's map adds to the straight one, as Bernstein coefficients.
    Along an axis with one of the `periods`, both ends have the same vertices, and so `corners` are by cell.
    Lengths that decide how a cell is cut are measured in `units`.
    """

    cells: Int[np.ndarray, "n d+1"]
    corners: Float[np.ndarray, "n d+1 d"]
    regions: Int[np.ndarray, " n"]
    tags: Int[np.ndarray, "n d+1"]
    bent: Int[np.ndarray, " n"]
    bends: Float[np.ndarray, "curved nodes d"]
    periods: Float[np.ndarray, " d"]
    units: Float[np.ndarray, " d"]
    boundaries: tuple[str, ...]

    @classmethod
    def of(
        cls,
        cells: Int[np.ndarray, "n d+1"],
        corners: Float[np.ndarray, "n d+1 d"],
        regions: Int[np.ndarray, " n"],
        tags: Int[np.ndarray, "n d+1"],
        boundaries: Sequence[str],
        *,
        place: Callable[[np.ndarray], Float[np.ndarray, "n q d"]] | None = None,
        degree: int = 1,
        periods: Any = 0.0,
        units: Any = 1.0,
    ) -> "Mesh":
        """From cells with their vertices in any order. `place` maps barycentric points into every cell.

        A periodic mesh needs three cells or more across each period, and zero is no period.
        """
        dimension, order = cells.shape[1] - 1, np.argsort(cells, axis=1)
        points, powers = simplex.nodes(dimension, degree), simplex.indices(dimension, degree)
        offsets = place(points) - points @ corners if place else np.zeros((len(cells), 1, dimension))
        curved = _is_curved(offsets, corners)
        offsets, bends = offsets[curved], np.zeros((curved.sum(), *points[:, 1:].shape))
        for turn in permutations(range(dimension + 1)) if len(bends) else ():
            own = (order[curved] == turn).all(axis=1)
            same = (powers[:, None] == powers[:, turn]).all(axis=-1).argmax(axis=1)
            bends[own] = simplex.from_nodes(dimension, degree) @ offsets[own][:, same]
        rows = np.arange(len(cells))[:, None]
        return cls(
            cells[rows, order].astype(np.int64),
            corners[rows, order].astype(float),
            regions.astype(np.int32),
            tags[rows, order].astype(np.int32),
            np.where(curved, np.cumsum(curved) - 1, -1),
            bends,
            *(np.broadcast_to(own, dimension).astype(float) for own in (periods, units)),  # type: ignore[arg-type]
            boundaries=tuple(boundaries),  # type: ignore[misc]
        )

    @classmethod
    def joined(cls, meshes: Sequence["Mesh"]) -> "Mesh":
        """The cells of several meshes of one domain, none of which is a neighbour of another's."""
        if len(meshes) == 1:
            return meshes[0]
        vertices = np.cumsum([0, *(own.cells.max() + 1 for own in meshes)])
        arrays = {
            n: np.concatenate([getattr(own, n) for own in meshes]) for n in ("corners", "regions", "tags")
        }
        cells = np.concatenate([own.cells + first for own, first in zip(meshes, vertices, strict=False)])
        is_curved = np.concatenate([own.bent >= 0 for own in meshes])
        bends = np.concatenate([own.bends[own.bent[own.bent >= 0]] for own in meshes])
        return replace(
            meshes[0],
            cells=cells,
            bent=np.where(is_curved, is_curved.cumsum() - 1, -1),
            bends=bends,
            **arrays,  # type: ignore[arg-type]
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def dimension(self) -> int:
        return self.corners.shape[2]

    @property
    def degree(self) -> int:
        """That of the curved cells' maps."""
        return simplex.degree_of(self.dimension, self.bends.shape[1])

    @cached_property
    def volumes(self) -> Float[np.ndarray, " n"]:
        """Of the straight cells."""
        return np.abs(simplex.inverted(self.corners[:, 1:] - self.corners[:, :1])[1]) / np.prod(
            np.arange(1, self.dimension + 1)
        )

    @cached_property
    def neighbours(self) -> Int[np.ndarray, "n d+1"]:
        """The side across from each side, as `cell * (d + 1) + side`, or -1 on the boundary."""
        count = self.dimension + 1
        sides = np.stack([np.delete(self.cells, side, axis=1) for side in range(count)], axis=1)
        numbers = number_rows(sides.reshape(-1, self.dimension))
        order = np.argsort(numbers, kind="stable")
        pairs = np.flatnonzero(np.diff(numbers[order]) == 0)
        across = np.full(len(order), -1)
        across[order[pairs]], across[order[pairs + 1]] = order[pairs + 1], order[pairs]
        return across.reshape(-1, count)

    def on_boundary(self, names: Sequence[str]) -> Facets:
        wanted = [number for number, name in enumerate(self.boundaries) if name in names]
        return Facets(*np.nonzero(np.isin(self.tags, wanted)))

    def between(self, first: int, second: int) -> tuple[Facets, Facets]:
        """The sides at which two regions meet, as each of them has them."""
        cells, sides = np.divmod(self.neighbours, self.dimension + 1)
        meet = (self.neighbours >= 0) & (self.regions[:, None] == first) & (self.regions[cells] == second)
        return Facets(*np.nonzero(meet)), Facets(cells[meet], sides[meet])

    def offsets(self, points: np.ndarray, cells: Any = slice(None)) -> Float[np.ndarray, "m q d"]:
        """From each cell's first corner. The points are the same for all cells, or have an axis for them."""
        corners, bent = self.corners[cells], self.bent[cells]
        found = points[..., 1:] @ (corners[:, 1:] - corners[:, :1])
        if (curved := bent >= 0).any():
            own = points if points.ndim == 2 else points[curved]
            found[curved] += simplex.bernstein(own, self.degree) @ self.bends[bent[curved]]
        return found

    def place(self, points: np.ndarray, cells: Any = slice(None)) -> Float[np.ndarray, "m q d"]:
        """Barycentric points, as for `offsets`, in space."""
        return self.corners[cells, :1] + self.offsets(points, cells)

    def tangents(self, points: np.ndarray, cells: Any = slice(None)) -> Float[np.ndarray, "m q d d"]:
        """The derivative of `place` along each edge from the first vertex, a row for each."""
        corners, bent = self.corners[cells], self.bent[cells]
        found = np.repeat((corners[:, 1:] - corners[:, :1])[:, None], points.shape[-2], axis=1)
        if (curved := bent >= 0).any():
            basis = simplex.bernstein(points if points.ndim == 2 else points[curved], self.degree - 1)
            slopes = simplex.derivatives(self.dimension, self.degree)[None] @ self.bends[bent[curved], None]
            found[curved] += (basis[..., None, :, :] @ slopes).swapaxes(1, 2)
        return found

    def locate(
        self, points: Float[np.ndarray, "m d"], regions: np.ndarray | None = None, *, nearest: bool = True
    ) -> tuple[Int[np.ndarray, " m"], Float[np.ndarray, "m d+1"]]:
        """Each point's cell and barycentric coordinates. One outside gets a near cell, and a negative one.

        With `regions`, each point is sought in its own. Without `nearest`, one far outside gets NaN.
        """
        points = np.asarray(points, float)
        if self.periods.any():
            low, length = self.corners.min(axis=(0, 1)), np.where(self.periods > 0, self.periods, np.inf)
            points = points - self.periods * np.floor((points - low) / length) * (points != low + length)
        return locate(self, self._tree, points, regions, nearest)

    @property
    def compact_order(self) -> Int[np.ndarray, " n"]:
        """The cells in an order in which each half, quarter and so on lies close together."""
        return self._tree.leaves[np.diff(self._tree.leaves, prepend=-1) != 0]

    def select(self, cells: np.ndarray) -> "Mesh":
        """These cells alone. Sides that are laid bare have no boundary."""
        arrays = {
            name: getattr(self, name)[cells] for name in ("cells", "corners", "regions", "tags", "bent")
        }
        return replace(self, **arrays)

    def within(self, parents: np.ndarray, shares: Float[np.ndarray, "m d+1 d+1"], **arrays: Any) -> "Mesh":
        """Parts of the `parents`, in which their vertices have the barycentric `shares`."""
        corners, curved = self.place(shares, parents), np.flatnonzero(self.bent[parents] >= 0)
        points = simplex.nodes(self.dimension, self.degree)
        bends = np.zeros((len(curved), *self.bends.shape[1:]))
        whole = (shares[curved] == np.eye(self.dimension + 1)).all(axis=(1, 2))
        bends[whole] = self.bends[self.bent[parents[curved[whole]]]]
        for part in np.array_split(np.flatnonzero(~whole), len(curved) // 1024 + 1):
            own, theirs = shares[curved[part]], self.bends[self.bent[parents[curved[part]]]]
            at_nodes, at_corners = (simplex.bernstein(p, self.degree) @ theirs for p in (points @ own, own))
            bends[part] = simplex.from_nodes(self.dimension, self.degree) @ (at_nodes - points @ at_corners)
        kept, bent = _is_curved(bends, corners[curved]), np.full(len(parents), -1)
        bent[curved[kept]] = np.arange(kept.sum())
        return replace(
            self, corners=corners, regions=self.regions[parents], bent=bent, bends=bends[kept], **arrays
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All but the names of the `boundaries`."""
        arrays = {entry.name: getattr(self, entry.name) for entry in fields(self)[:-1]}
        return arrays | {"bends": np.concatenate([self.bends, np.zeros((1, *self.bends.shape[1:]))])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], boundaries: Sequence[str]) -> "Mesh":
        # The last bend only keeps the array from being empty, which orbax refuses.
        return cls(**{**arrays, "bends": arrays["bends"][:-1]}, boundaries=tuple(boundaries))

    @cached_property
    def _tree(self) -> BoxTree:
        """A curved cell lies within the hull of its control points."""
        low, high, curved = self.corners.min(axis=1), self.corners.max(axis=1), self.bent >= 0
        even = simplex.indices(self.dimension, self.degree) / self.degree
        controls = even @ self.corners[curved] + self.bends[self.bent[curved]]
        low[curved], high[curved] = controls.min(axis=1), controls.max(axis=1)
        return BoxTree(low, high, self.units)


def number_rows(rows: Int[np.ndarray, "m k"]) -> Int[np.ndarray, " m"]:
    """A number for each row, from zero up, which equal rows share."""
    keys, span = rows[:, 0].astype(np.int64), int(rows.max(initial=0)) + 1
    for column in rows.T[1:]:
        if (int(keys.max(initial=0)) + 1) * span >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * span + column
    return np.unique(keys, return_inverse=True)[1]


def _is_curved(bends: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.abs(bends).max(axis=(1, 2)) > _STRAIGHT * np.abs(corners).max(axis=(1, 2))
