"""Cells and sides of a curved mesh, and their sections at one value of a coordinate."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpde.geometry.mesh import Facets, Mesh, simplex

# A curved simplex is searched for a bulge through the plane at the points of this degree, and so often.
_BULGE_DEGREE, _BULGE_ROUNDS = 4, 6
_SECANT_STEPS = 7
# For central differences, whose errors of truncation and of rounding are both near 1e-10 at this step.
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Simplices:
    """Each lies in one of the `cells`, and on one of its `sides` if those are given.

    Its `vertices` are barycentric in the cell. A point of it is given by its shares of those vertices.
    """

    mesh: Mesh
    cells: Int[np.ndarray, " n"]
    sides: Int[np.ndarray, " n"] | None
    vertices: Float[np.ndarray, "n k+1 _"]

    @classmethod
    def of_cells(cls, mesh: Mesh, cells: np.ndarray) -> "Simplices":
        whole = np.eye(mesh.dimension + 1)
        return cls(mesh, cells, None, np.broadcast_to(whole, (len(cells), *whole.shape)))

    @classmethod
    def of_facets(cls, mesh: Mesh, facets: Facets) -> "Simplices":
        whole = np.eye(mesh.dimension + 1)
        options = np.array([np.delete(whole, side, axis=0) for side in range(len(whole))])
        return cls(mesh, facets.cells, facets.sides, options[facets.sides])

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def dimension(self) -> int:
        return self.vertices.shape[1] - 1

    def barycentric(
        self, which: np.ndarray, shares: Float[np.ndarray, "m k+1"]
    ) -> Float[np.ndarray, "m d+1"]:
        return shares if self.sides is None else _mixed(shares, self.vertices[which])

    def edges(self, which: np.ndarray, shares: Float[np.ndarray, "m k+1"]) -> Float[np.ndarray, "m k d+1"]:
        """The derivatives of `barycentric` along the edges from the first vertex."""
        return self.vertices[which, 1:] - self.vertices[which, :1]

    def density(self, which: np.ndarray, shares: np.ndarray) -> Float[np.ndarray, " m"]:
        """Its measure beside that of the unit simplex."""
        found = self._mean_densities[which]
        if (curved := self.mesh.bent[self.cells[which]] >= 0).any():
            found[curved] = self._density(which[curved], shares[curved])
        return found

    @cached_property
    def _mean_densities(self) -> np.ndarray:
        """In a straight cell it is the same everywhere."""
        return self._density(
            np.arange(len(self)), np.full((len(self), self.dimension + 1), 1 / (self.dimension + 1))
        )

    def _density(self, which: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if not self.dimension:
            return np.ones(len(which))
        tangents = self.mesh.tangents(self.barycentric(which, shares)[:, None], self.cells[which])[:, 0]
        if self.dimension == self.mesh.dimension:
            return np.abs(simplex.inverted(tangents)[1])
        own = self.edges(which, shares)[..., 1:] @ tangents
        return np.linalg.norm(own[:, 0] if self.dimension == 1 else np.cross(own[:, 0], own[:, 1]), axis=1)

    def normals(self, which: np.ndarray, barycentric: np.ndarray) -> Float[np.ndarray, "m d"]:
        assert self.sides is not None
        inverses, _ = simplex.inverted(self.mesh.tangents(barycentric[:, None], self.cells[which])[:, 0])
        outward = np.einsum(
            "mab,mb->ma", inverses, simplex.side_normals(self.mesh.dimension)[self.sides[which]]
        )
        return outward / np.linalg.norm(outward, axis=1, keepdims=True)

    def heights(self, which: np.ndarray, shares: np.ndarray, axis: int, value: float) -> np.ndarray:
        """How far points lie above a plane."""
        cells = self.cells[which]
        offsets = self.mesh.offsets(self.barycentric(which, shares)[:, None], cells)
        return self.mesh.corners[cells, 0, axis] - value + offsets[:, 0, axis]

    def section(self, axis: int, value: float) -> "CutSimplices":
        """The plane must pass through no vertex."""
        parents, frames, heights = self._crossing(axis, value)
        order = np.argsort(-heights, axis=1)
        frames, heights = (
            np.take_along_axis(frames, order[..., None], 1),
            np.take_along_axis(heights, order, 1),
        )
        counts, whole, found = (heights > 0).sum(axis=1), np.eye(self.dimension + 1), []
        for count in range(1, self.dimension + 1):
            own = np.flatnonzero(counts == count)
            for upper, lower in _staircases(count, self.dimension + 1):
                share = (heights[own][:, upper] / (heights[own][:, upper] - heights[own][:, lower]))[
                    ..., None
                ]
                found.append((own, (1 - share) * whole[upper] + share * whole[lower]))
        own, vertices = map(np.concatenate, zip(*found, strict=True))
        parents = parents[own]
        sides = None if self.sides is None else self.sides[parents]
        cut = self, parents, frames[own], heights[own] > 0, axis, value
        return CutSimplices(self.mesh, self.cells[parents], sides, vertices, *cut)

    def _crossing(self, axis: int, value: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Parts of simplices, with their vertices' shares and heights, whose vertices show every crossing."""
        count, corners = self.dimension + 1, self.mesh.corners[self.cells, :, axis]
        reach = np.ptp(self.mesh.corners[self.cells], axis=1).max(axis=1) * (self.mesh.bent[self.cells] >= 0)
        parents = np.flatnonzero(
            (corners.min(axis=1) - reach <= value) & (value <= corners.max(axis=1) + reach)
        )
        frames = np.broadcast_to(np.eye(count), (len(parents), count, count))
        probes = np.vstack([np.eye(count), simplex.indices(self.dimension, _BULGE_DEGREE) / _BULGE_DEGREE])
        done = []
        for rounds_left in reversed(range(_BULGE_ROUNDS)):
            shares = (probes @ frames).reshape(-1, count)
            heights = self.heights(np.repeat(parents, len(probes)), shares, axis, value).reshape(
                -1, len(probes)
            )
            # A point bulges if all the vertices between which it lies are on the other side of the plane.
            alike = (heights[:, :, None] > 0) == (heights[:, None, :count] > 0)
            depths = np.abs(heights) * ~(alike & (probes > 0)).any(axis=2) * bool(rounds_left)
            bulging = depths.any(axis=1)
            done.append((parents[~bulging], frames[~bulging], heights[~bulging, :count]))
            # Edges go first, since a neighbour that shares one splits it in the same place.
            supports = np.where(depths > 0, (probes > 0).sum(axis=1), count + 1)
            tips = probes[(depths * (supports == supports.min(axis=1, keepdims=True))).argmax(axis=1)]
            split, replaced = np.nonzero(bulging[:, None] & (tips > 0))
            parents, frames = parents[split], frames[split]
            frames[np.arange(len(split)), replaced] = _mixed(tips[split], frames)
        parents, frames, heights = map(np.concatenate, zip(*done, strict=True))
        return parents, frames, heights


@dataclass(frozen=True, eq=False)
class CutSimplices(Simplices):
    """Its `vertices` are those of a straight cut through `frames`, which are parts of the `parents`.

    A frame is swept by the lines from its face `above` the plane to its face below. In a curved cell, each
    point slides along its line onto the plane, so the pieces fit together and end on the curved edge.
    """

    whole: Simplices
    parents: Int[np.ndarray, " n"]
    frames: Float[np.ndarray, "n k+2 k+2"]
    above: Bool[np.ndarray, "n k+2"]
    axis: int
    value: float

    def barycentric(self, which: np.ndarray, shares: np.ndarray) -> np.ndarray:
        straight = _mixed(shares, self.vertices[which])
        found = _mixed(straight, self.frames[which])
        if (curved := self.mesh.bent[self.cells[which]] >= 0).any():
            found[curved] = self._slid(which[curved], straight[curved])
        return self.whole.barycentric(self.parents[which], found)

    def edges(self, which: np.ndarray, shares: np.ndarray) -> np.ndarray:
        steps = _STEP * (np.eye(self.dimension + 1)[1:] - np.eye(self.dimension + 1)[0])
        steps = steps[:, None] * np.minimum(shares.min(axis=1, keepdims=True) / (2 * _STEP), 1).clip(_STEP)
        changes = [
            self.barycentric(which, shares + own) - self.barycentric(which, shares - own) for own in steps
        ]
        return np.stack(changes, axis=1) / (-2 * steps[0, :, :1, None])

    def _slid(self, which: np.ndarray, straight: np.ndarray) -> np.ndarray:
        parts = straight * self.above[which], straight * ~self.above[which]
        upper, lower = (_mixed(own / own.sum(axis=1, keepdims=True), self.frames[which]) for own in parts)

        def height(share: np.ndarray) -> np.ndarray:
            moved = upper + share[:, None] * (lower - upper)
            return self.whole.heights(self.parents[which], moved, self.axis, self.value)

        now = parts[1].sum(axis=1)
        before = now + np.where(now < 0.5, 0.01, -0.01)
        was = height(before)
        for _ in range(_SECANT_STEPS):
            change = (found := height(now)) - was
            step = np.divide(found * (now - before), change, np.zeros_like(now), where=change != 0)
            before, was, now = now, found, (now - step).clip(0, 1)
        return upper + now[:, None] * (lower - upper)


def _mixed(
    shares: Float[np.ndarray, "m k"], vertices: Float[np.ndarray, "m k d"]
) -> Float[np.ndarray, "m d"]:
    return np.einsum("mk,mkd->md", shares, vertices)


@cache
def _staircases(above: int, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The simplices of a cut that parts the first vertices from the rest, as the edges that they meet."""
    paths = [np.isin(np.arange(-1, count - 2), ups) for ups in combinations(range(count - 2), above - 1)]
    return [(np.cumsum(path), above - 1 + np.cumsum(~path)) for path in paths]
