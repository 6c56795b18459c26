"""Where each kind of term has its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxpde import polynomials
from jaxpde.geometry import quadrature
from jaxpde.geometry.regions import joint
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.cells import Measured
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.layout.samples import Samples
from jaxpde.patches.rows.blocks import Match, PatchSamples, RowBlock
from jaxpde.physics.at import Read
from jaxpde.physics.terms import Equation, Joint, Pin, Term, Total

# How many times more points a rough term gets along each axis, by its dimension.
_DENSER = (0, 3, 1, 0, 0)

START, ANCHOR = "the start of a slab", "the free level"


@dataclass(frozen=True)
class BlockBuilder:
    """The rough terms get `extra` points more along each axis, for a second opinion on their usual ones."""

    layout: Layout
    patches: Sequence[Patch]
    boxes: Piecewise
    extra: int = 0

    def blocks(self, before: Piecewise | None) -> list[RowBlock]:
        """`before` holds the fields up to the first time of the patches, unless the problem begins there."""
        layout, found = self.layout, []
        for term in layout.terms:
            found += self._of_term(term)
        reads: tuple[Read, ...]
        if free := self.layout.survey.free_levels:
            reads = tuple((layout.names.fields[field], ()) for field in free)
            found += self._block(Match(ANCHOR, reads), self._pinned(layout.survey.anchor))
        if before is not None:
            assert layout.time
            orders = zip(layout.names.fields, layout.orders[:, -1], strict=True)
            reads = tuple((name, (layout.time,) * lower) for name, order in orders for lower in range(order))
            (start,) = self._block(Match(START, reads), self._at_time(self.boxes.low[:, -1].min(), -1, 0))
            start.targets = before.at(start.expansion.plains, start.points, start.regions)
            found.append(start)
        return found

    def on_edge(self, term: Term, name: str) -> list[RowBlock]:
        """Any term's rows on a boundary."""
        return self._block(term, self._on_boundary(name, 0))

    def _of_term(self, term: Term) -> list[RowBlock]:
        extra = 0
        if term in self.layout.survey.rough:
            extra = self.extra + _DENSER[self.layout.dimension - bool(term.where)] * self.boxes.degree
        if isinstance(term, Equation):
            return self._block(term, self._inside(extra))
        if isinstance(term, Joint):
            return self._joint(term)
        if isinstance(term, Pin):
            return self._block(term, self._pinned(dict(term.fixed)))
        if isinstance(term, Total):
            return [self._total(term)]
        return self._block(term, (piece for name in term.where for piece in self._on_boundary(name, extra)))

    def _block(self, term: Term | Match, found: Iterator[tuple[int, Measured]]) -> list[RowBlock]:
        pieces = [PatchSamples(number, samples) for number, (samples, _) in found]
        return [RowBlock(self.layout, term, self.boxes, [pieces])] if pieces else []

    def _total(self, term: Total) -> RowBlock:
        layout, regions = self.layout, list(self.layout.regions)
        if term.where and term.where[0] not in regions:
            found = [piece for name in term.where for piece in self._on_boundary(name, 0)]
        else:
            within = [regions.index(name) for name in term.where]
            found = [(n, own) for n, own in self._inside(0) if not within or self.boxes.regions[n] in within]
        pieces = [PatchSamples(number, own.samples) for number, own in found]
        block = RowBlock(layout, term, self.boxes, [pieces], [own.measure for _, own in found])
        block.targets = np.array(term.equals)
        return block

    def _joint(self, term: Joint) -> list[RowBlock]:
        """The first region's points on the interface, and the second's where its patches are the smaller."""
        boxes, sides = self.boxes, ([], [])  # type: ignore[var-annotated]
        widths = boxes.high - boxes.low
        for side in 0, 1:
            for number, (samples, _) in self._on_boundary(joint(term.where[1 - side]), 0):
                if boxes.regions[number] != term.sides[side]:
                    continue
                assert samples.normals is not None
                points = polynomials.from_unit(samples.unit, boxes.low[number], boxes.high[number])
                beyond = points + 1e-7 * widths[number] * samples.normals
                others = boxes.tree.find(beyond, np.full(len(points), term.sides[1 - side]))
                for other in map(int, np.unique(others)):
                    if side == 0 or np.any(widths[number] < 0.99 * widths[other]):
                        own = others == other
                        there = polynomials.to_unit(points[own], boxes.low[other], boxes.high[other])
                        common = samples.weights[own], (1 - 2 * side) * samples.normals[own]
                        sides[side].append(
                            PatchSamples(number, Samples.of(boxes.degree, samples.unit[own], *common))
                        )
                        sides[1 - side].append(PatchSamples(other, Samples.of(boxes.degree, there, *common)))
        return [RowBlock(self.layout, term, boxes, sides)] if sides[0] else []

    def _inside(self, extra: int) -> Iterator[tuple[int, Measured]]:
        for number, patch in enumerate(self.patches):
            self.layout.budget.check_time()
            yield number, _through_time(patch, patch.cell.inside(self.boxes.degree, extra), extra)

    def _on_boundary(self, name: str, extra: int) -> Iterator[tuple[int, Measured]]:
        layout = self.layout
        if layout.time and name in (f"{layout.time}_min", f"{layout.time}_max"):
            first = name.endswith("min")
            yield from self._at_time(layout.low[-1] if first else layout.high[-1], -1 if first else 1, extra)
            return
        for number, patch in enumerate(self.patches):
            self.layout.budget.check_time()
            if edge := patch.cell.edges(self.boxes.degree, extra).get(name):
                yield number, _through_time(patch, edge, extra)

    def _at_time(self, time: float, end: int, extra: int) -> Iterator[tuple[int, Measured]]:
        for number, (cell, span, _) in enumerate(self.patches):
            if span[end > 0] == time:
                samples, measure = cell.inside(self.boxes.degree, extra)
                yield number, Measured(cell.swept(samples, end), measure)

    def _pinned(self, fixed: Mapping[str, float]) -> Iterator[tuple[int, Measured]]:
        """Where some coordinates have given values: at a point, on a line, or on a plane."""
        layout, boxes = self.layout, self.boxes
        place = np.array([fixed.get(name, np.nan) for name in layout.axes])
        held, near = ~np.isnan(place), 1e-9 * (boxes.high - boxes.low)
        place = np.clip(place, layout.low, layout.high)
        holds = np.all(~held | ((boxes.low - near <= place) & (place <= boxes.high + near)), axis=1)
        for number in map(int, np.flatnonzero(holds)):
            cell, span, _ = patch = self.patches[number]
            space = slice(len(cell.low))
            low, high = (np.where(held[space], place[space], ends) for ends in (cell.low, cell.high))
            if not held[space].all():
                assert cell.part
                rule = quadrature.volume_rule(cell.part, low, high, boxes.degree + 2, "either")
            else:
                inside = cell.part is None or cell.part.contains(
                    dict(zip(layout.axes, low, strict=False)), 1e-6
                )
                rule = quadrature.Rule(low[None][: int(inside)], np.ones(int(inside)), None)
            if len(rule) and span and held[-1]:
                when = float(polynomials.to_unit(place[-1], *np.array(span)))
                yield number, Measured(cell.swept(cell.measured(rule, boxes.degree).samples, when), 1.0)
            elif len(rule):
                yield number, _through_time(patch, cell.measured(rule, boxes.degree), 0)


def _through_time(patch: Patch, space: Measured, extra: int) -> Measured:
    if not patch.span:
        return space
    samples: Samples = patch.cell.swept(space.samples, None, extra)
    return Measured(samples, space.measure * (patch.span[1] - patch.span[0]))
