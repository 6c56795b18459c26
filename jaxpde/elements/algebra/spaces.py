"""Lagrange elements of one degree on a mesh: the numbers of their nodes, and maps between degrees."""

from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.mesh import number_rows


class LagrangeSpace:
    """Each region has nodes of its own, so a field may jump at a joint. Nodes at one place share a site."""

    def __init__(self, mesh: Mesh, degree: int) -> None:
        self.mesh, self.degree = mesh, degree
        self.nodes = sites = _numbered(mesh, degree)
        if mesh.regions.any():
            pairs = np.column_stack([sites.ravel(), np.repeat(mesh.regions, sites.shape[1])])
            self.nodes = number_rows(pairs).reshape(sites.shape)
        self.size = int(self.nodes.max()) + 1
        self.sites = self.gathered(sites)

    def gathered(self, by_cell: np.ndarray) -> np.ndarray:
        """For each node, what one of its cells has there."""
        found = np.empty((self.size, *by_cell.shape[2:]), by_cell.dtype)
        found[self.nodes] = by_cell
        return found

    def averaged(self, by_cell: Float[np.ndarray, "cells nodes m"]) -> Float[np.ndarray, "size m"]:
        """For each node, the mean of what its cells have there."""
        found, nodes = self.gathered(by_cell), self.nodes.ravel()
        gaps = (by_cell - found[self.nodes]).reshape(len(nodes), -1)
        return (
            found + np.column_stack([np.bincount(nodes, own) for own in gaps.T]) / np.bincount(nodes)[:, None]
        )

    @cached_property
    def offsets(self) -> Float[np.ndarray, "cells nodes d"]:
        """The nodes' places in their cells. A cell's map goes through them, so rigid motions are exact."""
        return self.mesh.offsets(simplex.nodes(self.mesh.dimension, self.degree))

    @cached_property
    def places(self) -> Float[np.ndarray, "size d"]:
        return self.gathered(self.mesh.corners[:, :1] + self.offsets)

    @property
    def regions(self) -> Int[np.ndarray, " size"]:
        return self.gathered(np.broadcast_to(self.mesh.regions[:, None], self.nodes.shape))

    def interpolation(self, other: "LagrangeSpace") -> Any:
        """The sparse matrix from another degree's values, on the same mesh, to these."""
        local = conversion(self.mesh.dimension, other.degree, self.degree)
        cells, rows = np.divmod(
            self.gathered(np.arange(self.nodes.size).reshape(self.nodes.shape)), len(local)
        )
        starts = np.arange(self.size + 1) * local.shape[1]
        matrix = sparse.csr_array(
            (local[rows].ravel(), other.nodes[cells].ravel(), starts), (self.size, other.size)
        )
        matrix.eliminate_zeros()
        return matrix

    def converted(
        self, values: Float[np.ndarray, "other m"], other: "LagrangeSpace"
    ) -> Float[np.ndarray, "size m"]:
        return self.gathered(conversion(self.mesh.dimension, other.degree, self.degree) @ values[other.nodes])

    def coefficients(self, values: Float[np.ndarray, "size m"]) -> Float[np.ndarray, "cells nodes m"]:
        """Bernstein's, in each cell. The first value is kept out of the product, to spare its digits."""
        return self.from_local(values[self.nodes])

    def from_local(self, local: Float[np.ndarray, "n nodes m"]) -> Float[np.ndarray, "n nodes m"]:
        return local[:, :1] + simplex.from_nodes(self.mesh.dimension, self.degree) @ (local - local[:, :1])


def shapes(points: Float[np.ndarray, "q d+1"], degree: int) -> Float[np.ndarray, "1+d q nodes"]:
    """The shape functions, and then their derivatives along the edges."""
    return simplex.jets(points, degree) @ simplex.from_nodes(points.shape[1] - 1, degree)


@cache
def conversion(dimension: int, old: int, new: int) -> Float[np.ndarray, "new old"]:
    local = shapes(simplex.nodes(dimension, new), old)[0]
    return local * (np.abs(local) > 1e-12)


@cache
def moments(dimension: int, degree: int) -> Float[np.ndarray, "1+d nodes 1+d nodes"]:
    """The mean over a cell of each product of two shape functions or their derivatives."""
    points, weights = simplex.quadrature(dimension, 2 * degree)
    table = shapes(points, degree)
    return np.einsum("aqi,q,bqj->aibj", table, weights / weights.sum(), table, optimize=True)


def _numbered(mesh: Mesh, degree: int) -> Int[np.ndarray, "cells nodes"]:
    """Vertices first, and then the nodes within edges, faces and cells, which neighbours list alike."""
    powers, count = simplex.indices(mesh.dimension, degree), 0
    numbers = np.empty((len(mesh), len(powers)), np.int32)
    for size in range(1, min(degree, mesh.dimension + 1) + 1):
        entities = list(combinations(range(mesh.dimension + 1), size))
        found = number_rows(mesh.cells[:, entities].reshape(-1, size)).reshape(len(mesh), -1)
        for entity, own in zip(entities, found.T, strict=True):
            within = np.flatnonzero(((powers > 0) == np.isin(range(mesh.dimension + 1), entity)).all(axis=1))
            numbers[:, within] = count + own[:, None] * len(within) + np.arange(len(within))
        count += (found.max() + 1) * len(within)
    return numbers
