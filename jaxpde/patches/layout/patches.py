"""Patches, each a cell over a span of time, and where they are cut."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpde.geometry import quadrature
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.cells import PatchCell
from jaxpde.patches.layout.layout import Layout
from jaxpde.physics.scales.planes import KINDS, planes_of

_MOST_FIRST_CELLS = 400  # beyond which the estimate is left to choose the cuts
_MOST_BREAKING_KNOTS = 12  # a table with more is a sampled curve, whose kinks are slight
_MOST_PLANES = 48  # across an axis in space: more are a rough texture, which no cuts could follow
# A first cell that is longer than this beside its width is halved, but only so often.
_LONGEST_FIRST_SHAPE, _MOST_FIRST_HALVINGS = 2.5, 4
_NARROWEST = 1e-12  # of its coordinates, which rounding blurs below that
# How far from a patch's middle, as a share of its half, a cut may go to meet a break, a knot or a corner.
_TO_A_BREAK, _TO_A_KNOT, _TO_A_CORNER = 0.999, 0.9, 0.6
_REENTRANT = np.pi + 0.6  # a blunter corner is only a kink in an outline, and barely singular


class Lineage(NamedTuple):
    """How a patch came about: its side in the latest cut along each axis, and for how many cuts that held."""

    sides: tuple[int, ...] = ()
    streak: int = 0
    family: object = None
    defect: float = 0.0  # its parent's


class Patch(NamedTuple):
    """`span` is its first and last time. It is empty where nothing is swept through time."""

    cell: PatchCell
    span: tuple[float, ...] = ()
    lineage: Lineage = Lineage()

    def ends(self, axis: int) -> tuple[float, ...]:
        return (self.cell.low[axis], self.cell.high[axis]) if axis < len(self.cell.low) else self.span


class Cutter:
    """Cuts at the breaks of the terms, and near the middle at a table's knot or a corner if there is one."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        knots = [np.asarray(layout.problem.knots.get(name, ())) for name in layout.axes]
        flats = [quadrature.flats(part) for part in layout.parts if part]
        self.flats = [
            np.unique(np.concatenate([[], *(f.get(name, ()) for f in flats)])) for name in layout.axes
        ]
        self.knots, self.breaks = knots, []
        planes = planes_of(layout.survey)
        for axis, (name, own) in enumerate(zip(layout.axes, knots, strict=True)):
            number, length = layout.names.coordinates.index(name), (layout.high - layout.low)[axis]
            known = np.concatenate([own, self.flats[axis], [layout.low[axis], layout.high[axis]]])
            exact = _snapped(np.concatenate([planes[number, kind] for kind in KINDS]), known, 1e-12 * length)
            exact = exact[np.diff(exact, prepend=-np.inf) > 1e-12 * length]
            if len(exact) > _MOST_PLANES and axis < layout.space_dimension:
                exact = exact[:0]
            found = _snapped(layout.survey.breaks[number], np.append(known, exact), 1e-6 * length)
            self.breaks.append(
                np.unique([*exact, *found, *(own if len(own) <= _MOST_BREAKING_KNOTS else [])])
            )

    def first_cells(self, halvings: int | np.ndarray) -> list[PatchCell]:
        """Cut along flat edges and breaks, into cells of even shape, and then at least so often in all."""
        layout, cells = self.layout, []
        for region, part in enumerate(layout.parts):
            low, high = layout.low[: layout.space_dimension], layout.high[: layout.space_dimension]
            cells.append(
                PatchCell(part, region, *((part and quadrature.extent(part, low, high)) or (low, high)))
            )
        widest = (layout.high - layout.low) / 2**halvings * 1.01
        widest[list(layout.periodic)] = np.minimum(widest, 0.75 * (layout.high - layout.low))[
            list(layout.periodic)
        ]
        done: list[PatchCell] = []
        while cells:
            layout.budget.check_time()
            cell = cells.pop(0)
            cut = self._first_cut(cell, widest, len(done) + len(cells) < _MOST_FIRST_CELLS)
            if cut:
                cells += cell.halves(*cut)
            else:
                cell.parent = None
                done.append(cell)
        return done

    def split(self, patch: Patch, axes: Sequence[int]) -> list[tuple[Patch, tuple[int, ...]]]:
        """The parts, each with its side along every axis: -1, 1, or 0 where there was no cut."""
        self.layout.budget.check_time()
        parts = [(patch, (0,) * self.layout.dimension)]
        for axis in axes:
            parts = [
                (half, (*sides[:axis], side, *sides[axis + 1 :]))
                for part, sides in parts
                for half, side in self._halves(part, axis)
            ]
        return parts

    def like(self, patches: list[Patch], piecewise: Piecewise) -> list[Patch]:
        """Cut the patches wherever `piecewise` is cut."""
        result = []
        waiting = [(patch, np.flatnonzero(piecewise.regions == patch.cell.region)) for patch in patches]
        while waiting:
            self.layout.budget.check_time()
            patch, boxes = waiting.pop()
            low, high = np.array([patch.ends(axis) for axis in range(self.layout.dimension)]).T
            near = 1e-6 * (high - low)
            boxes = boxes[
                np.all((piecewise.low[boxes] < high - near) & (piecewise.high[boxes] > low + near), axis=1)
            ]
            for axis in (
                np.argsort((low - high) / (self.layout.high - self.layout.low)) if len(boxes) > 1 else ()
            ):
                place = self.place(patch, axis)
                below = piecewise.high[boxes, axis] <= place + near[axis]
                above = piecewise.low[boxes, axis] >= place - near[axis]
                if np.all(below | above) and len(halves := self._halves(patch, axis)) > 1:
                    waiting += [(half, boxes) for half, _ in halves]
                    break
            else:
                result.append(patch)
        return result

    def place(self, patch: Patch, axis: int) -> float:
        low, high = patch.ends(axis)
        middle, reach = (low + high) / 2, (high - low) / 2
        corners = self.flats[axis] if patch.cell.part and self._touches_edge(patch.cell) else np.zeros(0)
        for places, share in (
            (self.breaks[axis], _TO_A_BREAK),
            (self.knots[axis], _TO_A_KNOT),
            (corners, _TO_A_CORNER),
        ):
            if (
                len(places)
                and abs((best := places[np.abs(places - middle).argmin()]) - middle) < share * reach
            ):
                return float(best)
        return middle

    def _touches_edge(self, cell: PatchCell) -> bool:
        return not cell.full or bool(cell.edges(0))

    def _halves(self, patch: Patch, axis: int) -> list[tuple[Patch, int]]:
        (low, high), place = patch.ends(axis), self.place(patch, axis)
        if high - low < _NARROWEST * max(abs(low), abs(high), self.layout.high[axis] - self.layout.low[axis]):
            return [(patch, 0)]
        if axis == self.layout.space_dimension:
            return [(patch._replace(span=(low, place)), -1), (patch._replace(span=(place, high)), 1)]
        cells = patch.cell.halves(axis, place)
        return [(patch._replace(cell=cell), 1 if cell.low[axis] >= place else -1) for cell in cells]

    def _first_cut(self, cell: PatchCell, widest: np.ndarray, optional: bool) -> tuple[int, float] | None:
        widths, middle = cell.high - cell.low, (cell.low + cell.high) / 2
        axes = np.argsort(-widths)
        for axis in axes if optional else ():
            places = np.concatenate([self.breaks[axis], self._flat_edges(cell, axis)])
            places = places[np.abs(places - middle[axis]) < 0.4999 * widths[axis]]
            if len(places):
                return axis, float(places[np.abs(places - middle[axis]).argmin()])
        whole = (self.layout.high - self.layout.low)[: len(widths)]
        for axis in axes:
            is_long = widths[axis] > max(
                _LONGEST_FIRST_SHAPE * widths.min(), 1.01 * whole[axis] / 2**_MOST_FIRST_HALVINGS
            )
            if widths[axis] > widest[axis] or (optional and is_long):
                return axis, self.place(Patch(cell), axis)
        return None

    def _flat_edges(self, cell: PatchCell, axis: int) -> np.ndarray:
        """The places of the cell's edges that lie across the axis, and of the points where two edges meet."""
        places, near = self.flats[axis], 1e-9 * (cell.high - cell.low)[axis]
        found = [np.zeros(0)]
        for samples, _ in cell.edges(0).values():
            assert samples.normals is not None
            across = samples.unit[np.abs(samples.normals[:, axis]) > 1 - 1e-12, axis]
            found.append(cell.low[axis] + (across + 1) / 2 * (cell.high - cell.low)[axis])
        if cell.part and len(cell.low) == 2:
            corners = cell.keep(("corners",), lambda: _corners(cell))
            found.append(corners[:, axis])
        met = np.concatenate(found)
        return places[np.any(np.abs(places[:, None] - met) <= near, axis=1)]


def _corners(cell: PatchCell) -> np.ndarray:
    """Those in the cell at which a solution is likely to be singular."""
    assert cell.part
    corners = quadrature.corners(cell.part, straight=True)
    points = np.array([c.point for c in corners if c.angle > _REENTRANT or c.names[0] != c.names[1]]).reshape(
        -1, 2
    )
    return points[np.all((cell.low <= points) & (points <= cell.high), axis=1)]


def _snapped(places: np.ndarray, known: np.ndarray, reach: float) -> np.ndarray:
    nearest = known[np.abs(places[:, None] - known).argmin(axis=1)]
    return np.unique(np.where(np.abs(places - nearest) < reach, nearest, places))
