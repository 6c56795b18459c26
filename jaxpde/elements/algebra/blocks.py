"""Points in some cells or on some facets, with the shape functions and the geometry there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace, shapes
from jaxpde.elements.weak.kernels import PointBatch
from jaxpde.geometry.mesh import Facets, simplex

# Points on an edge are drawn in by this share of their cell, to be on its side of a jump, and off an axis.
_INWARDS = 1e-13
_FACETS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Block:
    """Each item is a cell, a facet, or the two sides of a joint, and has `count` points.

    `tables` has one item if all share it, and `rule` the weights in the reference cell.
    The `geometry` is a batch that lacks its jets.
    """

    cells: Int[np.ndarray, "items sides"]
    nodes: Int[np.ndarray, "items sides nodes"]
    tables: Float[np.ndarray, "items sides 1+d count nodes"]
    rule: Float[np.ndarray, " count"]
    geometry: PointBatch

    @classmethod
    def of(
        cls,
        space: LagrangeSpace,
        cells: np.ndarray,
        tables: np.ndarray,
        rule: np.ndarray,
        across: np.ndarray | None = None,
    ) -> "Block":
        """On facets, `across` has each item's outward normal in the reference cell."""
        mesh, (items, sides), count = space.mesh, cells.shape, tables.shape[-2]
        mapped = _jets(tables, space.offsets[cells])
        inverses, determinants = simplex.inverted(mapped[:, :, 1:].swapaxes(2, 3))
        weights, normals = rule * np.abs(determinants[:, 0]), np.zeros((items, count, mesh.dimension))
        if across is not None:
            normals = (inverses[:, 0] @ across[:, None, :, None])[..., 0]
            lengths = np.linalg.norm(normals, axis=-1)
            weights, normals = weights * lengths, normals / lengths[..., None]
        geometry = PointBatch(
            (mesh.corners[cells[:, 0], :1] + mapped[:, 0, 0]).reshape(items * count, -1).T.copy(),
            normals.reshape(items * count, -1).T.copy(),
            weights.ravel(),
            np.repeat(1.0 * mesh.regions[cells].T, count, axis=1),
            inverses.transpose(1, 3, 4, 0, 2).reshape(sides, mesh.dimension, mesh.dimension, -1),
            *(np.zeros(0),) * 2,
        )
        return cls(cells, space.nodes[cells], tables, rule, geometry)

    @property
    def count(self) -> int:
        return self.tables.shape[-2]

    def batch(self, weights: Float[np.ndarray, "size m"], parameters: Parameters) -> PointBatch:
        local = weights[self.nodes]
        # A high level would leave the slopes few digits.
        jets = _jets(self.tables, local - local[:, :, :1])
        jets[:, :, 0] += local[:, :, :1]
        jets = jets.transpose(1, 4, 2, 0, 3)
        return self.geometry._replace(jets=jets.reshape(*jets.shape[:3], -1), given=self._given(parameters))

    def vectors(
        self, values: Float[np.ndarray, "sides m tests n"]
    ) -> Float[np.ndarray, "items sides nodes m"]:
        """The sums over each item's points of the values times the shape functions."""
        sides, rows, tests = values.shape[:3]
        values = values[..., : len(self.cells) * self.count].reshape(sides, rows, tests, -1, self.count)
        tables = self.tables[:, :, :tests].reshape(len(self.tables), sides, tests * self.count, -1)
        return tables.swapaxes(2, 3) @ values.transpose(3, 0, 2, 4, 1).reshape(
            len(self.cells), sides, -1, rows
        )

    def matrices(self, slopes: Any) -> Float[np.ndarray, "items sides nodes sides nodes m m"]:
        """The same for the slopes. Those in cells may be left on a device, with their padding."""
        if slopes.shape[2] > 1:
            return np.asarray(_cell_matrices(slopes, self.tables[0, 0]))[: len(self.cells), None, :, None]
        slopes = slopes[:, :, 0].reshape(*slopes.shape[:2], *slopes.shape[3:6], -1, self.count)
        tried = np.einsum("smtnbcq,ctbqj->csqtjmn", slopes, self.tables, optimize=True)
        found = self.tables[:, :, 0].swapaxes(2, 3) @ tried.reshape(*tried.shape[:3], -1)
        return found.reshape(*found.shape[:3], *tried.shape[3:])

    def _given(self, parameters: Parameters) -> np.ndarray:
        places, basis = self.geometry.places, parameters.unknowns
        orders = [tuple(row) for row in np.eye(len(places) + 1, dtype=int)[:, 1:].tolist()]
        jets = [
            parameters.vector[basis.places[name]] @ basis.table(name, places.T, own)
            for name in parameters.problem.names.unknown_fields
            for own in orders
        ]
        return np.reshape(jets, (-1, len(orders), places.shape[1]))


def in_cells(space: LagrangeSpace, points_at_once: int, cells: np.ndarray | None = None) -> Iterator[Block]:
    points, weights = simplex.quadrature(space.mesh.dimension, _exactness(space))
    tables, step = shapes(points, space.degree)[None, None], points_at_once // len(points)
    cells = np.arange(len(space.mesh)) if cells is None else cells
    for start in range(0, len(cells), step):
        yield Block.of(space, cells[start : start + step, None], tables, weights)


def on_facets(space: LagrangeSpace, sides: Sequence[Facets], at_nodes: bool = False) -> Iterator[Block]:
    """At quadrature points or at the facets' own nodes. The normal points out of the first side."""
    dimension = space.mesh.dimension
    points, weights = simplex.quadrature(dimension - 1, 2 * space.degree + 1)
    if at_nodes:
        points = simplex.nodes(dimension, space.degree)
        points, weights = points[points[:, 0] == 0, 1:], np.ones(1)
    placed = [simplex.on_side(points, side) for side in range(dimension + 1)]
    tables = np.array([shapes(own + _INWARDS * (1 / (dimension + 1) - own), space.degree) for own in placed])
    cells, numbers = (np.stack(own, axis=1) for own in zip(*sides, strict=True))
    for start in range(0, len(cells), _FACETS_AT_ONCE):
        part = slice(start, start + _FACETS_AT_ONCE)
        yield Block.of(
            space,
            cells[part],
            tables[numbers[part]],
            weights,
            simplex.side_normals(dimension)[numbers[part, 0]],
        )


def at_point(space: LagrangeSpace, place: Float[np.ndarray, " d"]) -> Block:
    """With a weight of one."""
    cells, points = space.mesh.locate(place[None])
    block = Block.of(space, cells[:, None], shapes(points, space.degree)[None, None], np.ones(1))
    block.geometry.weights[:] = 1
    return block


def _exactness(space: LagrangeSpace) -> int:
    """A line can afford points to spare, and a solid takes the fewest that keep the order of convergence."""
    return max(2 * space.degree + {1: 3, 2: 0, 3: -1}[space.mesh.dimension], 2)


def _jets(tables: np.ndarray, local: np.ndarray) -> Float[np.ndarray, "items sides 1+d count m"]:
    found = tables.reshape(*tables.shape[:2], -1, tables.shape[-1]) @ local
    return found.reshape(*found.shape[:2], *tables.shape[2:4], -1)


@partial(jax.jit, compiler_options={"xla_backend_optimization_level": 2})
def _cell_matrices(
    slopes: Array, table: Float[Array, "1+d count nodes"]
) -> Float[Array, "cells nodes nodes m m"]:
    count = table.shape[1]
    slopes = slopes[0, :, :, 0, :, :, : slopes.shape[-1] // count * count]
    slopes = slopes.reshape(*slopes.shape[:4], -1, count).transpose(3, 4, 0, 2, 1, 5)
    tried = sum(own[..., None, :, :] * shape.T[:, None, :] for own, shape in zip(slopes, table, strict=True))
    return jnp.einsum("cmnjaq,aqi->cijmn", tried, table)
