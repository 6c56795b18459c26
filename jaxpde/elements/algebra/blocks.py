"""Points in some cells or on some facets, with the shape functions and the geometry there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace, conversion, shapes
from jaxpde.elements.weak.kernels import PointBatch
from jaxpde.geometry.mesh import Facets, simplex
from jaxpde.geometry.pointset import TIME
from jaxpde.training.machine import on_cpu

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
        """The `rates` of an instant are values at each cell's nodes, of any degree."""
        batch = self.geometry._replace(jets=self.jets(weights[self.nodes]))
        if instant := parameters.instant:
            dimension, counts = len(batch.places), (instant.rates.shape[1], self.tables.shape[-1])
            local = conversion(dimension, *(simplex.degree_of(dimension, own) for own in counts))
            rates = self.jets(local @ instant.rates[self.cells])
            batch = batch._replace(times=np.full(len(batch.weights), instant.time), rates=rates)
        basis = parameters.unknowns
        given = [
            parameters.vector[basis.places[name]] @ unknown_modes(parameters, name, batch)
            for name in parameters.problem.names.unknown_fields
        ]
        return batch._replace(given=np.reshape(given, (-1, *batch.jets.shape[2:])))

    def jets(
        self, local: Float[np.ndarray, "items sides nodes m"], with_slopes: bool = True
    ) -> Float[np.ndarray, "sides m 1+d n"]:
        tables = self.tables if with_slopes else self.tables[:, :, :1]
        # A high level would leave the slopes few digits.
        if tables.shape[:2] == (1, 1):  # in a few large products, which leave the points in their order
            by_field = np.ascontiguousarray(np.moveaxis(local[:, 0], 2, 0))
            jets = (by_field - by_field[..., :1])[:, None] @ tables[0, 0].swapaxes(1, 2)
            jets[:, 0] += by_field[..., :1]
            return jets.reshape(1, *jets.shape[:2], -1)
        jets = _jets(tables, local - local[:, :, :1])
        jets[:, :, 0] += local[:, :, :1]
        jets = jets.transpose(1, 4, 2, 0, 3)
        return jets.reshape(*jets.shape[:3], -1)

    def repeated(self, times: int, size: int) -> "Block":
        """For so many vectors of `size` nodes, one after another."""
        nodes = np.concatenate([self.nodes + size * number for number in range(times)])
        tables = self.tables if len(self.tables) == 1 else np.concatenate([self.tables] * times)
        geometry = PointBatch(*(np.tile(own, times) for own in self.geometry[:7]))  # type: ignore[arg-type]
        return Block(np.concatenate([self.cells] * times), nodes, tables, self.rule, geometry)

    def vectors(
        self, values: Float[np.ndarray, "sides m tests n"]
    ) -> Float[np.ndarray, "items sides nodes m"]:
        """The sums over each item's points of the values times the shape functions."""
        sides, rows, tests = values.shape[:3]
        values = values[..., : len(self.cells) * self.count].reshape(sides, rows, tests, -1, self.count)
        if self.tables.shape[:2] == (1, 1):
            return np.moveaxis((values[0] @ self.tables[0, 0, :tests]).sum(axis=1), 0, -1)[:, None]
        tables = self.tables[:, :, :tests].reshape(len(self.tables), sides, tests * self.count, -1)
        return tables.swapaxes(2, 3) @ values.transpose(3, 0, 2, 4, 1).reshape(
            len(self.cells), sides, -1, rows
        )

    def matrices(self, slopes: Any) -> Iterator[tuple[int, int, Float[np.ndarray, "items nodes*nodes"]]]:
        """The same for the slopes, for each pair of fields that has any: a tested one and a tried one.

        The nodes are those of all sides. Slopes in cells may be left on a device, with their padding.
        """
        items, in_cells = len(self.cells), slopes.shape[2] > 1
        on_device = (
            np.asarray(_cell_matrices(slopes, self.tables[0, 0])) if in_cells and not on_cpu() else None
        )
        slopes = np.asarray(slopes)[..., : items * self.count]
        is_felt = slopes.any(axis=(0, 3, 6))
        for tested, tried in zip(*np.nonzero(is_felt.any(axis=(1, 3))), strict=True):
            own, felt = slopes[:, tested, :, :, tried], is_felt[tested, :, tried]
            if on_device is not None:
                found = on_device[:items, :, :, tested, tried]
            elif in_cells:
                by_cell = own[0, :, 0][felt].reshape(-1, items, self.count).swapaxes(0, 1)
                found = by_cell.reshape(items, -1) @ _products(
                    len(felt) - 1, self.tables.shape[-1], felt.tobytes()
                )
            else:
                own = own[:, 0].reshape(*own.shape[::2][:2], -1, items, self.count)
                jets = np.einsum("stbcq,ctbqj->csqtj", own[:, :, felt[0]], self.tables[:, :, felt[0]])
                found = self.tables[:, :, 0].swapaxes(2, 3) @ jets.reshape(*jets.shape[:3], -1)
            yield tested, tried, found.reshape(items, -1)


def unknown_modes(parameters: Parameters, name: str, batch: PointBatch) -> Float[np.ndarray, "1+d modes n"]:
    """The jet of each mode of an unknown field."""
    axes, points = parameters.unknowns.axes, batch.places.T
    if batch.times is not None:
        points = np.insert(points, axes.index(TIME), batch.times, axis=1)
    orders = [tuple(int(own == along) for own in axes) for along in (None, *parameters.problem.names.space)]
    return np.array([parameters.unknowns.table(name, points, own) for own in orders])


def in_cells(space: LagrangeSpace, points_at_once: int, cells: np.ndarray | None = None) -> Iterator[Block]:
    points, weights = simplex.quadrature(space.mesh.dimension, _exactness(space.mesh.dimension, space.degree))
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


def _exactness(dimension: int, degree: int) -> int:
    """A line can afford points to spare, and a solid takes the fewest that keep the order of convergence."""
    return max(2 * degree + {1: 3, 2: 0, 3: -1}[dimension], 2)


@lru_cache(maxsize=24)
def _products(dimension: int, nodes: int, felt: bytes) -> Float[np.ndarray, "pairs*count nodes*nodes"]:
    """Of two shape functions at the points in a cell, for each pair of their jets' entries that is `felt`."""
    degree = simplex.degree_of(dimension, nodes)
    table = shapes(simplex.quadrature(dimension, _exactness(dimension, degree)).points, degree)
    tested, tried = np.divmod(np.flatnonzero(np.frombuffer(felt, bool)), dimension + 1)
    return (table[tested, :, :, None] * table[tried, :, None]).reshape(-1, nodes**2)


def _jets(tables: np.ndarray, local: np.ndarray) -> Float[np.ndarray, "items sides 1+d count m"]:
    found = tables.reshape(*tables.shape[:2], -1, tables.shape[-1]) @ local
    return found.reshape(*found.shape[:2], *tables.shape[2:4], -1)


@jax.jit
def _cell_matrices(
    slopes: Array, table: Float[Array, "1+d count nodes"]
) -> Float[Array, "cells nodes nodes m m"]:
    count = table.shape[1]
    slopes = slopes[0, :, :, 0, :, :, : slopes.shape[-1] // count * count]
    slopes = slopes.reshape(*slopes.shape[:4], -1, count).transpose(3, 4, 0, 2, 1, 5)
    tried = sum(own[..., None, :, :] * shape.T[:, None, :] for own, shape in zip(slopes, table, strict=True))
    return jnp.einsum("cmnjaq,aqi->cijmn", tried, table)
