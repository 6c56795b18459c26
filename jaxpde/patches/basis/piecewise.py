"""Functions that are a polynomial on each of some boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpde import polynomials
from jaxpde.patches.basis.locating import Tree
from jaxpde.polynomials import Orders

REACH = 1.05  # a polynomial grows quickly beyond its box, so it is held at its value this far out
_NUMBERS_AT_ONCE = 2**16  # so that a table of modes stays in the processor's cache


@dataclass(eq=False)
class Piecewise:
    low: Float[np.ndarray, "boxes d"]
    high: Float[np.ndarray, "boxes d"]
    regions: Int[np.ndarray, " boxes"]
    coefficients: Float[np.ndarray, "boxes modes fields"]
    degree: int

    def __post_init__(self) -> None:
        self._source: Piecewise | None = None

    @classmethod
    def joined(cls, parts: Sequence["Piecewise"]) -> "Piecewise":
        degree = max(part.degree for part in parts)
        low, high, regions, coefficients = (
            np.concatenate([getattr(part.at_degree(degree), name) for part in parts])
            for name in ("low", "high", "regions", "coefficients")
        )
        return cls(low, high, regions, coefficients, degree)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Piecewise":
        return cls(**{**arrays, "degree": int(arrays["degree"])})

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {entry.name: np.asarray(getattr(self, entry.name)) for entry in fields(self)}

    @cached_property
    def tree(self) -> Tree:
        return self._source.tree if self._source else Tree.of(self.low, self.high, self.regions)

    def with_coefficients(self, coefficients: np.ndarray) -> "Piecewise":
        """Other polynomials on the same boxes, which share one tree."""
        other = replace(self, coefficients=coefficients)
        other._source = self
        return other

    def at_degree(self, degree: int) -> "Piecewise":
        """With zeros for the modes that it lacks, and without those above the degree."""
        if degree == self.degree:
            return self
        modes = polynomials.count(self.low.shape[1], degree)
        kept = self.coefficients[:, :modes]
        padded = np.pad(kept, [(0, 0), (0, modes - kept.shape[1]), (0, 0)])
        other = replace(self, coefficients=padded, degree=degree)
        other._source = self._source
        return other

    def select(self, boxes: np.ndarray) -> "Piecewise":
        return Piecewise(
            self.low[boxes], self.high[boxes], self.regions[boxes], self.coefficients[boxes], self.degree
        )

    def at(
        self, plains: Sequence[tuple[int, Orders]], points: np.ndarray, regions: np.ndarray
    ) -> Float[np.ndarray, "plains m"]:
        """Derivatives of fields, each given by the field's number and an order for each axis."""
        return self.within(plains, points, self.tree.find(points, regions))

    def within(
        self, plains: Sequence[tuple[int, Orders]], points: np.ndarray, boxes: np.ndarray
    ) -> np.ndarray:
        """The same, for points whose boxes are known."""
        low, high = self.low[boxes], self.high[boxes]
        values = np.empty((len(plains), len(points)))
        step = max(_NUMBERS_AT_ONCE // self.coefficients.shape[1], 256)
        for start in range(0, len(points), 8 * step):
            batch = slice(start, start + 8 * step)
            unit = polynomials.to_unit(points[batch], low[batch], high[batch])
            lines = polynomials.lines(np.clip(unit, -REACH, REACH), self.degree)
            for first in range(0, lines.shape[2], step):
                part = slice(start + first, start + first + step)
                tables = {o: polynomials.table(lines[..., first : first + step], o) for _, o in set(plains)}
                own = {field: self.coefficients[boxes[part], :, field] for field, _ in set(plains)}
                for number, (field, orders) in enumerate(plains):
                    values[number, part] = np.einsum("mn,nm->m", own[field], tables[orders])
        for number, (_, orders) in enumerate(plains):
            if any(orders):
                values[number] *= np.prod((2 / (high - low)) ** np.array(orders), axis=1)
        return values
