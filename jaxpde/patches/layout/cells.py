"""A box of space that is cut down to the part of a region within it, and what geometry says of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from jaxpde import polynomials
from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import Domain
from jaxpde.patches.layout.samples import Samples, over_time

Kept = TypeVar("Kept")

# A polynomial that is this small on a cut cell, beside its size on the box, is lost in rounding.
FAINTEST = 1e-12
_POINTS_PER_MODE = 5  # enough for least squares, where a full product rule would be too many


class Measured(NamedTuple):
    """Samples, and the length, area or volume that they stand for."""

    samples: Samples
    measure: float


class Frame(NamedTuple):
    """Between Legendre coefficients and those of modes that are orthonormal on a cut cell."""

    to_own: np.ndarray
    to_legendre: np.ndarray


class PatchCell:
    """`part` is the region's shape. It is None where time is the only coordinate."""

    def __init__(
        self,
        part: Domain | None,
        region: int,
        low: np.ndarray,
        high: np.ndarray,
        parent: "PatchCell | None" = None,
    ) -> None:
        self.part, self.region, self.low, self.high, self.parent = part, region, low, high, parent
        self.full: bool = part is None or bool(parent and parent.full) or quadrature.is_full(part, low, high)
        self.siblings: tuple[PatchCell, ...] = (self,)
        # Most cells are far from every edge, and so are their halves.
        self._inland: bool = part is None or bool(parent and parent._inland)
        self._kept: dict[tuple, Any] = {}

    def halves(self, axis: int, place: float) -> "tuple[PatchCell, ...]":
        def cut() -> tuple[PatchCell, ...]:
            below, above = self.high.copy(), self.low.copy()
            below[axis] = above[axis] = place
            boxes = [self._tight(*box) for box in ((self.low, below), (above, self.high))]
            cells = tuple(PatchCell(self.part, self.region, *box, self) for box in boxes if box)
            for cell in cells:
                cell.siblings = cells
            return cells

        return self.keep(("halves", axis, place), cut)

    def forget(self) -> None:
        """Free the tables of a cell that is no longer in use."""
        self._kept = {key: value for key, value in self._kept.items() if key[0] == "halves"}

    def keep(self, key: tuple, make: Callable[[], Kept]) -> Kept:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def inside(self, degree: int, extra: int = 0) -> Measured:
        """`extra` asks for that many more points along each axis."""

        def sample() -> Measured:
            if not self.full:
                assert self.part
                return self.measured(
                    quadrature.volume_rule(self.part, self.low, self.high, degree + 2 + extra), degree
                )
            samples = Samples.of(degree, np.zeros((1, 0)), np.ones(1))
            for _ in self.low:
                samples = over_time(samples, None, extra)
            return Measured(samples, float(np.prod(self.high - self.low)))

        return self.keep(("inside", degree, extra), sample)

    def edges(self, degree: int, extra: int = 0) -> dict[str, Measured]:
        def sample() -> dict[str, Measured]:
            if self._inland or self.part is None:
                return {}
            rules = quadrature.boundary_rules(self.part, self.low, self.high, degree + 2 + extra)
            self._inland = self.full and not rules
            return {name: self.measured(rule, degree) for name, rule in rules.items()}

        return self.keep(("edges", degree, extra), sample)

    def swept(self, space: Samples, when: float | None, extra: int = 0) -> Samples:
        """Some of its samples through a span of time. In four dimensions a share of the points is enough."""
        dimension = len(self.low) + (when is None) - (space.normals is not None)
        most = _POINTS_PER_MODE * polynomials.count(dimension, space.degree) if len(self.low) > 2 else np.inf
        return self.keep(("swept", space, when, extra), lambda: over_time(space, when, extra, most))

    def frame(self, degree: int, timed: bool) -> Frame | None:
        """None for a full cell, on which the Legendre modes are orthonormal already."""

        def make() -> Frame:
            if timed:
                return Frame(
                    *(
                        polynomials.swept(m, len(self.low) + 1, degree)
                        for m in self.frame(degree, False) or ()
                    )
                )
            factor = gram_factor(self.inside(degree).samples)
            return Frame(factor, lapack.dtrtri(factor)[0])

        return None if self.full else self.keep(("frame", degree, timed), make)

    def measured(self, rule: quadrature.Rule, degree: int) -> Measured:
        unit = polynomials.to_unit(rule.points, self.low, self.high)
        return Measured(Samples.of(degree, unit, rule.weights, rule.normals), float(rule.weights.sum()))

    def _tight(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if self.full or self.part is None:
            return low, high
        if (found := quadrature.extent(self.part, low, high)) is None:
            return None
        # Neighbours are found by faces at exactly the same place.
        near = 1e-9 * (high - low)
        return np.where(found[0] - low < near, low, found[0]), np.where(
            high - found[1] < near, high, found[1]
        )


def gram_factor(samples: Samples) -> np.ndarray:
    """The upper triangle R for which |R c| is the root mean square of the polynomial c over the samples."""
    modes = len(samples.values)
    rows = np.concatenate([samples.values * np.sqrt(samples.weights), FAINTEST * np.eye(modes)], axis=1)
    factor = np.triu(lapack.dgeqrt(min(modes, 24), rows.T, overwrite_a=True)[0][:modes])
    return factor * np.sign(np.diag(factor))[:, None]
