"""A mesh that follows the fields: where they need finer or coarser cells, and how they move to those."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from jaxpde.elements.algebra.spaces import LagrangeSpace, moments, shapes
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.stages.equations import MarchState
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.hierarchy import Hierarchy
from jaxpde.geometry.mesh.refinement import Refined

# What is left beyond the last mode, as a share of it, at least and at most.
LEAST_TAIL, _LONGEST_TAIL = 0.2, 1.5
# Galerkin's error, beside that of the best fit.
_OVER_THE_BEST = 1.5
# Modes that fall more slowly than this are those of a layer or a corner, whose error has about this order.
SLOW, _ORDER_IF_SLOW = 0.45, 2.0
# The most times that a cell's width is halved at once, by dimension.
_MOST_HALVINGS = {1: 4, 2: 2, 3: 1}
# Round a feature that moves, cells grow by this share of their distance from it, so that it has room.
_GRADING = {1: 0.06, 2: 0.6, 3: 1.5}
_CELLS_AT_ONCE = 1024


class Ripples(NamedTuple):
    """The squared error of each field in each cell, and the ratio by which its modes fall there."""

    squares: Float[np.ndarray, "cells m"]
    ratios: Float[np.ndarray, "cells m"]

    @classmethod
    def of(
        cls, system: GalerkinSystem, stages: Float[np.ndarray, "s size m"], weights: np.ndarray
    ) -> "Ripples":
        """From the highest modes in each cell, as means over a step."""
        mesh, form = system.mesh, system.form
        local = np.moveaxis(stages, 2, 0).take(system.space.nodes, axis=2)
        to_modes, by_degree = _modes(mesh.dimension, system.degree)
        shells = np.moveaxis((local - local[..., :1]) @ to_modes, 1, -1) ** 2 @ weights @ by_degree
        tops = system.degree - np.isin(range(form.fields), form.pressures)
        last, before, third = (shells[np.arange(form.fields), :, (tops - k).clip(1)].T for k in range(3))
        ratios = ((last + before) / (before + third + 1e-300)) ** 0.5
        # The last mode alone may be small by chance, as for an even function at an odd degree.
        squares = (3 * last + before * np.minimum(ratios, SLOW) ** 2) / 4
        return cls(mesh.volumes[:, None] * squares * (_OVER_THE_BEST * tail(ratios)) ** 2, ratios)

    def plus(self, squares: Float[np.ndarray, "cells m"]) -> "Ripples":
        """With a further error, which falls as slowly as a layer's."""
        return Ripples(self.squares + squares, np.where(squares > self.squares, 0.7, self.ratios))


def tail(ratios: np.ndarray) -> np.ndarray:
    """The root of the sum of the squares of all later modes, over the last."""
    return (ratios / np.sqrt(np.maximum(1 - ratios**2, 1e-9))).clip(LEAST_TAIL, _LONGEST_TAIL)


def wanted_volumes(mesh: Mesh, degree: int, shares: np.ndarray, ratios: np.ndarray, aim: float) -> np.ndarray:
    """The logarithms, to the base two, at which all cells have one error and the squares add up to `aim`."""
    dimension, logarithms = mesh.dimension, np.log2(shares + 1e-300)
    if_finer = 2 * np.where(ratios > SLOW, _ORDER_IF_SLOW, degree + 1) / dimension
    if_coarser, most = 2 * (degree + 1) / dimension, dimension * _MOST_HALVINGS[dimension]

    def halvings(step: int) -> tuple[np.ndarray, np.ndarray]:
        excess = logarithms - np.log2(aim) + step / 2
        gains = np.where(excess > 0, if_finer, if_coarser)
        return excess / (gains + 1), gains

    def is_enough(step: int) -> bool:
        times, gains = halvings(step)
        return bool(np.sum(2 ** (logarithms - gains * np.maximum(np.ceil(times), -2 * most))) < aim)

    # Most of a cell that holds a layer needs no halving, and only the next solve can tell which part does.
    at_once = np.where((ratios > SLOW) & (dimension > 1), dimension, most)
    return np.log2(mesh.volumes) - halvings(bisect_left(range(64), True, key=is_enough))[0].clip(
        -2 * most, at_once
    )


def graded(mesh: Mesh, volumes: np.ndarray) -> np.ndarray:
    """Such logarithms, lowered where cells would grow faster than the grading allows."""
    count, scale = mesh.cells.max() + 1, (mesh.volumes / 2**volumes) ** (1 / mesh.dimension)
    first, second = np.transpose(list(combinations(range(mesh.dimension + 1), 2)))
    lengths = np.linalg.norm((mesh.corners[:, first] - mesh.corners[:, second]) / mesh.units, axis=2)
    widths, at_vertices = lengths.max(axis=1) / scale, np.full(count, np.inf)
    np.minimum.at(at_vertices, mesh.cells, widths[:, None])
    keys, once = np.unique(mesh.cells[:, first] * count + mesh.cells[:, second], return_index=True)
    used = np.flatnonzero(at_vertices < np.inf)
    # A further vertex is joined to each by its own width, so the shortest ways from it are the graded widths.
    ends = np.append(keys // count, np.full(len(used), count)), np.append(keys % count, used)
    costs = np.append(_GRADING[mesh.dimension] * lengths.ravel()[once], at_vertices[used])
    found = dijkstra(sparse.csr_array((costs, ends), (count + 1,) * 2), False, count)[mesh.cells].mean(axis=1)
    return volumes + mesh.dimension * np.log2(np.minimum(found / widths, 1))


@dataclass(frozen=True)
class Remeshing:
    """`joined` has where the old cells lie in coarser ones, and `split` where the new ones lie in those."""

    hierarchy: Hierarchy
    joined: Refined
    split: Refined

    @classmethod
    def towards(cls, hierarchy: Hierarchy, volumes: np.ndarray) -> "Remeshing":
        """Cells with at most these logarithms of their volumes."""
        most = hierarchy.mesh.dimension * _MOST_HALVINGS[hierarchy.mesh.dimension]
        coarser, joined = hierarchy.coarser(-halvings_to(hierarchy.mesh, volumes))
        times = halvings_to(coarser.mesh, _least(joined, volumes, len(coarser.mesh))).clip(0, most)
        finer, split = coarser.finer(times)
        return cls(finer, joined, split)

    def least(self, by_cell: np.ndarray) -> np.ndarray:
        """For each new cell, of the old ones that it shares a parent with."""
        return _least(self.joined, by_cell, self.joined.parents.max() + 1)[self.split.parents]

    def moved(self, state: MarchState, old: LagrangeSpace, new: LagrangeSpace) -> MarchState:
        """Joined cells get the best fit to their parts, which has the same integral."""
        levels = state.values[:, old.nodes] if state.local is None else state.local
        local = np.concatenate(levels, axis=-1)
        level, (_, parents, shares) = local[0, 0], self.joined
        coarse = np.zeros((parents.max() + 1, *local.shape[1:]))
        is_part = np.bincount(parents)[parents] > 1
        coarse[parents[~is_part]] = local[~is_part] - level
        inverse = np.linalg.inv(mass := moments(old.mesh.dimension, old.degree)[0, :, 0])
        for cells, table in _tables(np.flatnonzero(is_part), shares, old.degree):
            sums = table.swapaxes(1, 2) @ (mass @ (local[cells] - level))
            np.add.at(
                coarse, parents[cells], np.abs(np.linalg.det(shares[cells]))[:, None, None] * (inverse @ sums)
            )
        _, parents, shares = self.split
        local = coarse[parents]
        for cells, table in _tables(np.flatnonzero(np.bincount(parents)[parents] > 1), shares, old.degree):
            local[cells] = table @ local[cells]
        both = new.averaged(local) + level, local + level
        return MarchState(state.time, *(np.array(np.split(own, len(levels), axis=-1)) for own in both))


def halvings_to(mesh: Mesh, volumes: np.ndarray) -> np.ndarray:
    """Negative where cells may be joined."""
    return np.ceil(np.log2(mesh.volumes) - volumes - 1e-6).astype(int)


def _least(joined: Refined, by_cell: np.ndarray, count: int) -> np.ndarray:
    found = np.full(count, np.inf)
    np.minimum.at(found, joined.parents, by_cell)
    return found


def _tables(cells: np.ndarray, shares: np.ndarray, degree: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """A few cells at a time, with their parents' shape functions at their own nodes."""
    dimension, found = shares.shape[1] - 1, []
    for own in np.array_split(cells, len(cells) // _CELLS_AT_ONCE + 1) if len(cells) else ():
        kinds, which = np.unique(shares[own], axis=0, return_inverse=True)
        table = simplex.bernstein(simplex.nodes(dimension, degree) @ kinds, degree)
        found.append((own, (table @ simplex.from_nodes(dimension, degree))[which]))
    return found


@cache
def _modes(
    dimension: int, degree: int
) -> tuple[Float[np.ndarray, "nodes nodes"], Float[np.ndarray, "nodes degrees"]]:
    """From the values at the nodes to orthonormal modes, and which degree each of those has."""
    points, weights = simplex.quadrature(dimension, 2 * degree)
    powers, roots = simplex.indices(dimension, degree)[:, 1:], np.sqrt(weights / weights.sum())[:, None]
    powers = powers[np.argsort(powers.sum(axis=1), kind="stable")]
    monomials = np.prod((points[:, None, 1:] - 1 / (dimension + 1)) ** powers, axis=2)
    modes = np.linalg.qr(roots * monomials)[0]
    return (roots * shapes(points, degree)[0]).T @ modes, 1.0 * (
        powers.sum(axis=1)[:, None] == range(degree + 1)
    )
