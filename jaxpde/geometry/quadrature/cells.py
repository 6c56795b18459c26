"""The part of a box within an outline, as cells that each lie between two edges."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.outline import Outline
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule, gauss, rooted, share_of

# Up to this many cells, each has enough points to determine a polynomial by itself.
FEW_CELLS = 6


@dataclass(slots=True)
class Cell:
    """A range of one axis. On the other it runs from `floor` to `roof`: edges, or the box's faces.

    `first` and `last` are the heights of the two at the start and at the end.
    """

    start: float
    end: float
    floor: Edge | float
    roof: Edge | float
    first: tuple[float, float]
    last: tuple[float, float]


def flattest_axis(edges: list[Edge], low: Floats, high: Floats) -> int:
    """The axis along which the edges mostly run, as seen in the box."""
    run = [sum(abs(edge.end[k] - edge.start[k]) for edge in edges) / (high[k] - low[k]) for k in (0, 1)]
    return int(run[1] > run[0])


def cells_along(
    axis: int, edges: list[Edge], outline: Outline, low: Floats, high: Floats, slack: Floats
) -> list[Cell]:
    """Sweep along `axis` over edges that are clipped to the box."""
    other = 1 - axis
    stops = [low[axis]]
    for value in sorted({point[axis] for edge in edges for point in edge[:2]}):
        if stops[-1] + slack[axis] < value < high[axis] - slack[axis]:
            stops.append(value)
    waiting = [(min(e.start[axis], e.end[axis]), max(e.start[axis], e.end[axis]), e) for e in edges]
    waiting.sort(key=lambda row: -row[0])
    active: list[tuple[float, float, Edge]] = []
    cells: list[Cell] = []
    growing: dict[tuple, Cell] = {}
    for start, end in pairwise([*stops, high[axis]]):
        middle = (start + end) / 2
        while waiting and waiting[-1][0] < middle:
            active.append(waiting.pop())
        active = [row for row in active if row[1] > middle]
        walls: list[Edge | float] = [
            *sorted((row[2] for row in active), key=lambda e: e.across(axis, middle))
        ]
        if walls := _apart(walls, axis, middle, slack[other]):
            walls = _alternating(walls, other, low[other], high[other])
        else:
            center = (low[other] + high[other]) / 2
            walls = [low[other], high[other]] * outline.holds(
                *((center, middle) if axis else (middle, center))
            )
        previous, growing = growing, {}
        for floor, roof in zip(walls[::2], walls[1::2], strict=True):
            key = _carrier(floor, other), _carrier(roof, other)
            last = _height(floor, axis, end), _height(roof, axis, end)
            if cell := previous.get(key):
                cell.end, cell.last = end, last
            else:
                first = _height(floor, axis, start), _height(roof, axis, start)
                cells.append(cell := Cell(start, end, floor, roof, first, last))
            growing[key] = cell
    return cells


def _apart(edges: list, axis: int, value: float, slack: float) -> list[Edge | float]:
    """Without the pairs that lie on one another and face opposite ways, as the two sides of a slit do."""
    kept: list = []
    for edge in edges:
        opposed = kept and kept[-1].opens(1 - axis) != edge.opens(1 - axis)
        if opposed and edge.across(axis, value) - kept[-1].across(axis, value) <= slack / 4:
            kept.pop()
        else:
            kept.append(edge)
    return kept


def _alternating(edges: list, axis: int, bottom: float, top: float) -> list[Edge | float]:
    """Floors and roofs in turn, from edges in order of height."""
    walls: list[Edge | float] = [] if edges[0].opens(axis) > 0 else [bottom]
    for edge in edges:
        if (edge.opens(axis) > 0) == (len(walls) % 2 == 0):
            walls.append(edge)
    return [*walls, top] if len(walls) % 2 else walls


def _carrier(wall: Edge | float, axis: int) -> object:
    """What is the same for walls that are one smooth curve."""
    if not isinstance(wall, Edge):
        return wall
    if wall.radius:
        return wall.center, wall.radius, wall.quadrant[axis]
    return wall.start[axis] if wall.start[axis] == wall.end[axis] else wall


def _height(wall: Edge | float, axis: int, value: float) -> float:
    return wall.across(axis, value) if isinstance(wall, Edge) else wall


def heights(wall: Edge | float, axis: int, values: np.ndarray) -> np.ndarray | float:
    if not isinstance(wall, Edge):
        return wall
    other, start, end = 1 - axis, wall.start, wall.end
    if not wall.radius:
        return start[other] + (values - start[axis]) * (
            (end[other] - start[other]) / (end[axis] - start[axis])
        )
    offset = values - wall.center[axis]
    rise = np.sqrt(np.maximum((wall.radius - offset) * (wall.radius + offset), 0))
    return wall.center[other] + wall.quadrant[other] * rise


def _climb(cell: Cell, side: int, axis: int) -> float:
    """How far the floor (0) or the roof (1) rises and falls."""
    wall, first, last = (cell.floor, cell.roof)[side], cell.first[side], cell.last[side]
    if isinstance(wall, Edge) and wall.radius and cell.start < wall.center[axis] < cell.end:
        pole = wall.center[1 - axis] + wall.quadrant[1 - axis] * wall.radius
        return abs(pole - first) + abs(pole - last)
    return abs(last - first)


def stations(
    axis: int, cells: list[Cell], order: Orders, size: Floats, slack: float
) -> list[tuple[np.ndarray, ...]]:
    """For each cell, the positions and weights of its lines. `size` is the extent of all the cells."""
    along, across = order[axis], order[1 - axis]
    result: list[tuple[np.ndarray, ...]] = []
    for cell, share in zip(cells, _shares(cells), strict=True):
        # A sloping wall brings the other coordinate's powers into the integral along this one.
        climb = max(_climb(cell, 0, axis), _climb(cell, 1, axis)) / size[1 - axis]
        count = share_of(along, share) + 0.35 * across * min(climb, 1.0) ** 0.75
        arcs = [wall for wall in (cell.floor, cell.roof) if isinstance(wall, Edge) and wall.radius]
        roots = [arc.center[axis] + sign * arc.radius for arc in arcs for sign in (-1, 1)]
        result.append(rooted(cell.start, cell.end, count, roots, slack, min(28.0, 3.0 * along)))
    return result


def _shares(cells: list[Cell]) -> list[float]:
    """Each cell's share of the stretch over which it and its neighbours fix a polynomial together."""
    if len(cells) <= FEW_CELLS:
        return [1.0] * len(cells)
    shares = []
    starting, ending = {}, {}
    for cell in cells:
        starting[cell.start, cell.first], ending[cell.end, cell.last] = cell, cell
    for cell in cells:
        floor, roof = min(cell.first[0], cell.last[0]), max(cell.first[1], cell.last[1])
        give = (roof - floor) / 4
        left = right = cell
        for _ in range(32):
            before, after = ending.get((left.start, left.first)), starting.get((right.end, right.last))
            grown = False
            if before and before.first[0] < floor + give and before.first[1] > roof - give:
                left, grown = before, True
            if after and after.last[0] < floor + give and after.last[1] > roof - give:
                right, grown = after, True
            if not grown:
                break
        shares.append((cell.end - cell.start) / (right.end - left.start))
    return shares


def fill(axis: int, cells: list[Cell], lines: list[tuple[np.ndarray, ...]], count: int) -> Rule:
    """Gauss points from floor to roof on each line."""
    table = np.empty((4, sum(len(positions) for positions, _ in lines)))
    done = 0
    for cell, (positions, weights) in zip(cells, lines, strict=True):
        block = table[:, done : (done := done + len(positions))]
        block[0], block[1] = positions, weights
        block[2], block[3] = heights(cell.floor, axis, positions), heights(cell.roof, axis, positions)
    positions, weights, floor, roof = table[:, table[3] > table[2], None]
    shares, unit = gauss(count)
    points = np.empty((len(positions), count, 2))
    points[..., axis], points[..., 1 - axis] = positions, floor + (roof - floor) * shares
    return Rule(points.reshape(-1, 2), (weights * (roof - floor) * unit).ravel())


def edge_rule(edge: Edge, order: Orders, size: Floats, alone: bool) -> Rule:
    """Gauss points along an edge. Unless it is `alone`, a short one gets few."""
    shares = [abs(edge.end[k] - edge.start[k]) / size[k] if size[k] else 0.0 for k in (0, 1)]
    main = int(shares[1] > shares[0])
    count = order[main] if alone else share_of(order[main], min(shares[main], 1.0))
    count += order[1 - main] * (shares[1 - main] / shares[main] if alone else shares[1 - main] ** 0.75)
    positions, weights = gauss(math.ceil(count + 4 * math.sqrt(abs(edge.turn))))
    points, normals = edge.place(positions)
    return Rule(
        points.view(float).reshape(-1, 2), edge.length * weights, normals.view(float).reshape(-1, 2) + 0.0
    )
