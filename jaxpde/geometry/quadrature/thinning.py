"""Few points for a box that holds many short sides of a faceted curve.

Lines are placed as if the curve were smooth. Their weights then change as little as they can, so as to
integrate polynomials exactly as the full rule does.
"""

import math

import numpy as np
from numpy.polynomial.legendre import legvander

from jaxpde.geometry.quadrature.cells import Cell, fill
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule, gauss

# Cells are one run while their walls turn by less than this, in radians, from one to the next.
_KINK = 0.35


def thinned(full: Rule, axis: int, cells: list[Cell], order: Orders, low: Floats, high: Floats) -> Rule:
    """The full rule itself, unless a far smaller one has positive weights and the same moments."""
    degree, start, size = max(order) + 4, np.array(low), np.subtract(high, low)
    runs = _runs(cells, size[axis] / size[1 - axis])
    counts = [math.ceil(1.5 * degree), 3 * degree, 6 * degree]
    counts = [n for n in counts if 1.5 * n * len(runs) * (order[1 - axis] + 2) <= len(full)]
    if not counts:
        return full
    powers = np.nonzero(np.add.outer(range(degree + 1), range(degree + 1)) <= degree)
    x, y = legvander(2 * ((full.points - start) / size).T - 1, degree)
    moments = (x.T @ (full.weights[:, None] * y))[powers]
    for count in counts:
        rule = fill(axis, *_lines(runs, count), order[1 - axis] + 2)
        x, y = legvander(2 * ((rule.points - start) / size).T - 1, degree)
        basis, weights = x[:, powers[0]] * y[:, powers[1]], rule.weights
        scaled = np.sqrt(weights)[:, None] * basis
        gram = scaled.T @ scaled + 1e-15 * moments[0] * np.eye(len(moments))
        for _ in range(2):
            weights = weights + rule.weights * (basis @ np.linalg.solve(gram, moments - weights @ basis))
        if (weights > rule.weights / 4).all() and np.abs(moments - weights @ basis).max() < 1e-11 * moments[
            0
        ]:
            return Rule(rule.points, weights)
    return full


def _runs(cells: list[Cell], aspect: float) -> list[list[Cell]]:
    def slopes(cell: Cell) -> list[float]:
        return [
            math.atan2(aspect * (b - a), cell.end - cell.start)
            for a, b in zip(cell.first, cell.last, strict=True)
        ]

    runs: list[list[Cell]] = []
    ending: dict[tuple, list[Cell]] = {}
    for cell in cells:
        run = ending.pop((cell.start, cell.first), None)
        if run is None or math.dist(slopes(run[-1]), slopes(cell)) > _KINK:
            runs.append(run := [])
        run.append(cell)
        ending[cell.end, cell.last] = run
    return runs


def _lines(runs: list[list[Cell]], count: int) -> tuple[list[Cell], list[tuple[np.ndarray, ...]]]:
    """Gauss lines over each run, shared out among the cells that they fall in."""
    shares, unit = gauss(count)
    cells: list[Cell] = []
    lines: list[tuple[np.ndarray, ...]] = []
    for run in runs:
        width = run[-1].end - run[0].start
        positions = run[0].start + width * shares
        homes = np.searchsorted([cell.end for cell in run[:-1]], positions)
        for home in np.unique(homes).tolist():
            cells.append(run[home])
            lines.append((positions[homes == home], width * unit[homes == home]))
    return cells, lines
