"""A term's rows on the patches that it touches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.samples import Samples
from jaxpde.physics.at import Read
from jaxpde.physics.terms import Term


@dataclass(frozen=True)
class Match:
    """Rows of the solver's own: the reads equal given targets."""

    name: str
    reads: tuple[Read, ...]

    @property
    def size(self) -> int:
        return len(self.reads)


class PatchSamples(NamedTuple):
    patch: int
    samples: Samples


class BlockSlopes(NamedTuple):
    """A block's residuals, and their slopes in each side's plain derivatives and in the unknowns."""

    residuals: Float[np.ndarray, "size m"]
    slopes: list[Float[np.ndarray, "size plains m"]]
    by_unknowns: Float[np.ndarray, "size m unknowns"]


class RowBlock:
    """`sides` has one list of pieces or, between two regions, a list for each that shares its points.

    With `measures`, one for each piece, the rows are integrals and `targets` their wanted values.
    """

    def __init__(
        self,
        layout: Layout,
        term: Term | Match,
        boxes: Piecewise,
        sides: Sequence[Sequence[PatchSamples]],
        measures: Sequence[float] | None = None,
    ) -> None:
        self.layout, self.term, self.sides, self.summed = layout, term, sides, measures is not None
        self.targets: np.ndarray | float = 0.0
        reads = term.reads[: len(term.reads) // len(sides)]
        self.expansion = layout.expansion(reads)
        self.sizes = np.array([len(piece.samples) for piece in sides[0]])
        self.ends = np.concatenate([[0], np.cumsum(self.sizes)])
        self.owners = [np.array([piece.patch for piece in side]) for side in sides]
        self.patches = [np.repeat(owners, self.sizes) for owners in self.owners]
        samples, first = [piece.samples for piece in sides[0]], self.patches[0]
        unit = np.concatenate([s.unit for s in samples])
        self.points = polynomials.from_unit(unit, boxes.low[first], boxes.high[first])
        self.regions = boxes.regions[first]
        self.normals = None if samples[0].normals is None else np.concatenate([s.normals for s in samples])  # type: ignore[misc]
        self.shares = np.concatenate([s.weights for s in samples])
        if measures is not None:
            self.shares = self.shares * np.repeat(measures, self.sizes)
        self.orders = np.array([orders for _, orders in self.expansion.plains])
        # From a derivative in a box's own coordinates to one in the user's, for each piece.
        self.stretches = [
            np.prod((2 / (boxes.high - boxes.low)[owners, None]) ** self.orders, axis=2)
            for owners in self.owners
        ]

    @property
    def count(self) -> int:
        return self.term.size * (1 if self.summed else len(self.shares))

    def part(self, piece: int) -> slice:
        return slice(self.ends[piece], self.ends[piece + 1])

    def read(self, coefficients: Float[np.ndarray, "patches modes fields"], side: int = 0) -> np.ndarray:
        """The plain derivatives of the fields. Those of unknown fields are left at zero."""
        pieces, own = self.sides[side], coefficients[self.owners[side]]
        derived = np.zeros((len(pieces), len(self.orders), own.shape[1]))
        for number, (field, orders) in enumerate(self.expansion.plains):
            if field < self.layout.fields:
                matrix = polynomials.differentiation(pieces[0].samples.degree, orders)
                derived[:, number] = (
                    np.ascontiguousarray(own[..., field]) @ matrix.T if any(orders) else own[..., field]
                )
        derived *= self.stretches[side][..., None]
        return np.concatenate(
            [rows @ p.samples.values for rows, p in zip(derived, pieces, strict=True)], axis=1
        )

    def linearise(self, coefficients: np.ndarray, parameters: Parameters) -> BlockSlopes:
        expansion, unknowns, sides = self.expansion, self.layout.unknowns, range(len(self.sides))
        tables = self._tables_of_unknowns
        plain = [self.read(coefficients, side) for side in sides]
        for number, (place, table) in tables.items():
            for own in plain:
                own[number] = parameters.vector[place] @ table
        found = self._evaluate(
            np.concatenate([expansion.to_reads(own, self.normals) for own in plain]), parameters
        )
        by_side = np.split(found[:, 1 : 1 + len(sides) * expansion.reads], len(sides), axis=1)
        slopes = [expansion.to_plain(own, self.normals) for own in by_side]

        by_unknowns = np.zeros((self.term.size, len(self.shares), unknowns.size))
        if unknowns.size and isinstance(self.term, Term):
            values, forms = unknowns.constants(parameters.vector), [f for f in unknowns.forms if not f.of]
            for number, form in enumerate(forms, start=1 + len(self.term.reads)):
                factor = values[form.name] if form.positive else 1
                by_unknowns[..., unknowns.places[form.name].start] = found[:, number] * factor
            for number, (place, table) in tables.items():
                by_unknowns[..., place] += sum(own[:, number, :, None] for own in slopes) * table.T
        if self.summed:
            totals = found[:, 0] @ self.shares - self.targets
            return BlockSlopes(totals[:, None], slopes, (self.shares @ by_unknowns)[:, None])
        return BlockSlopes(found[:, 0] - self.targets, slopes, by_unknowns)

    def _evaluate(self, values: np.ndarray, parameters: Parameters) -> np.ndarray:
        if isinstance(self.term, Match):
            slopes = np.eye(self.term.size)
            everywhere = np.broadcast_to(slopes[..., None], (*slopes.shape, values.shape[1]))
            return np.concatenate([values[:, None], everywhere], axis=1)
        return parameters.linearise(
            self.term, values, self.layout.term_points(self.points, self.normals, self.regions)
        )

    @cached_property
    def _tables_of_unknowns(self) -> dict[int, tuple[slice, np.ndarray]]:
        found, unknowns = {}, self.layout.unknowns
        for number, (field, orders) in enumerate(self.expansion.plains):
            if field >= self.layout.fields:
                name = self.layout.names.unknown_fields[field - self.layout.fields]
                found[number] = unknowns.places[name], unknowns.table(name, self.points, orders)
        return found
