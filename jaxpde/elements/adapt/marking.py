"""From an estimate to the next mesh: which cells are halved and how often, or whether the degree rises."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from jaxpde.elements.adapt.estimation import CellEstimate
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.refinement import pieces_after

# The share of the tolerance that a round aims for.
_AIM = 0.5
# The factor by which the cells may grow in a round, by dimension, beside a few that cost nothing.
_MOST_GROWTH, _FEW = {1: 8.0, 2: 4.0, 3: 2.5}, 200
HIGHEST_DEGREE = {1: 10, 2: 8, 3: 5}
# A degree that leaves more than this share of the one before shows a singularity, or a cell far too coarse.
_SLOW = 0.3
# Round a singularity: the bounds of the error's order, and the most layers of cells to add in a round.
_SINGULAR_ORDERS, _MOST_LAYERS = (0.25, 1.5), {1: 16, 2: 14, 3: 2}
# Above this error, a slow ratio says only that the mesh is coarse.
_ROUGH = 0.1
# The error above which a cell is marked falls by this factor, at most so many times, until it is enough.
_THRESHOLD_STEP, _STEPS = 0.7, 200
# A solid's error sits along edges, where deep marks are mostly wasted. Away from a singular vertex,
# a round there halves a cell's size at most once. It aims to leave this share of the squared error.
_LEFT_IN_A_SOLID = 0.03


class Marks(NamedTuple):
    """How often to halve each cell, and the cells round each vertex; and the next degree."""

    times: np.ndarray
    towards: np.ndarray | None
    degree: int


def first_degree(dimension: int, tolerance: float, has_pressures: bool) -> int:
    digits = -np.log10(tolerance)
    wanted = {
        1: 4 + digits / 2,
        2: 2.5 + digits / 2 + has_pressures / 2,
        3: max(
            3.4 + digits / 5, 4 * has_pressures
        ),  # a flow's estimate needs two degrees below that hold a pressure
    }[dimension]
    return int(np.clip(wanted + 1e-9, 3 + (dimension < 3), HIGHEST_DEGREE[dimension]))


def marked(mesh: Mesh, degree: int, estimate: CellEstimate, tolerance: float, fronts: np.ndarray) -> Marks:
    """In the cells at `fronts` the error may fall only as their size does, whatever the degrees show."""
    dimension, shares = mesh.dimension, estimate.shares / (estimate.shares.sum() + 1e-300)
    count, is_slow = mesh.cells.max() + 1, estimate.ratios > _SLOW
    # A vertex is singular if much of the error round it is in slow cells that are steepest there.
    votes = np.bincount(estimate.steepest, shares * is_slow, count)
    around = np.bincount(mesh.cells.ravel(), np.repeat(shares, dimension + 1), count)
    at_singular = (votes > around / 2)[estimate.steepest] & (estimate.worst < _ROUGH) & ~fronts
    # The powers of the cells' size by which their errors fall. A singularity's is half that of the degree.
    by_degree = np.log(estimate.ratios.clip(0.1, 0.99)) / np.log1p(-1 / (degree - 0.5)) - 1
    orders = np.where(at_singular, (by_degree / 2).clip(*_SINGULAR_ORDERS), np.where(is_slow, 3, degree + 1))
    orders[fronts] = 1
    gains, most = (
        2 * orders / dimension,
        dimension * np.where(at_singular, _MOST_LAYERS[dimension], 3 - 2 * is_slow * (dimension > 1)),
    )
    most = np.where(at_singular | (dimension < 3), most, dimension)
    # There is no use in taking the rest far below what the slowest cells must leave.
    wanted = max(min(_AIM * tolerance / estimate.worst, _AIM) ** 2, 1.5 * shares @ 0.5 ** (gains * most))
    wanted = max(wanted, _LEFT_IN_A_SOLID * (dimension == 3))
    most_cells = _MOST_GROWTH[dimension] * len(mesh) + _FEW

    def halvings(step: int) -> np.ndarray:
        threshold = shares.max() * _THRESHOLD_STEP**step
        return np.ceil(np.log2(shares / threshold + 1e-300) / (gains + ~at_singular)).clip(0, most)

    def marks(times: np.ndarray) -> Marks:
        towards = np.zeros(count, int)
        np.maximum.at(towards, estimate.steepest[at_singular], times[at_singular].astype(int))
        return Marks(
            np.maximum(times * ~at_singular, 2 * estimate.raisers).astype(int),
            towards,
            degree,
        )

    def is_enough(times: np.ndarray, pieces: np.ndarray) -> bool:
        return shares @ 0.5 ** (gains * times) < wanted or pieces.sum() > most_cells

    def pieces_of(times: np.ndarray) -> np.ndarray:
        return np.where(at_singular, 1 + dimension * times, 2**times)

    def is_enough_with_neighbours(step: int) -> bool:
        pieces = pieces_after(mesh, *marks(times := halvings(step))[:2])
        return is_enough(np.where(at_singular, times, np.log2(pieces).clip(max=most)), pieces)

    step = next((n for n in range(1, _STEPS) if is_enough(own := halvings(n), pieces_of(own))), _STEPS)
    cells = pieces_of(halvings(step)).sum()
    growth = ((degree + 1) / degree) ** (2 * dimension - 1)
    if (
        degree < HIGHEST_DEGREE[dimension]
        and shares @ fronts < wanted
        and estimate.gain**2 < min(_SLOW**2, wanted)
        and cells > growth * len(mesh)
    ):
        return Marks(np.zeros(len(mesh), int), None, degree + 1)
    if dimension == 3:  # where the neighbours that must follow outnumber the marked cells severalfold
        step = bisect_left(range(step), True, 1, key=is_enough_with_neighbours)
    return marks(halvings(step))
