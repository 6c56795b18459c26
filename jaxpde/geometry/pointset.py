"""A set of points with named edges, which can be sampled inside and on those edges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxpde.geometry.primitives.sampling import Seed, draw, unit_points
from jaxpde.validation import check_choice

TIME = "t"

Columns = dict[str, np.ndarray]
Bounds = dict[str, tuple[float, float]]

# How far to either side of an edge to look, as a share of the domain's extent.
NUDGE = 1e-7
# Positions that differ by this share of the largest coordinate are one position.
ROUNDING = 2.0**-48
_TRIAL_POINTS = 4096


@dataclass(frozen=True)
class BoundaryPiece:
    """A smooth part of a boundary, of the given length or area before other shapes cut into it.

    `place` maps points of the unit cube, evenly, to `(points, outward normals, kept)`. `bounds` holds
    the piece, on the coordinates that it names. If it is `whole`, every point is kept.
    """

    name: str
    measure: float
    place: Callable[[np.ndarray], tuple[Columns, Columns, np.ndarray]]
    bounds: Bounds
    whole: bool = True


class PointSet(ABC):
    bounds: Bounds

    @abstractmethod
    def _inside(self, points: Columns) -> Bool[np.ndarray, " n"]: ...

    @abstractmethod
    def _pieces(self) -> list[BoundaryPiece]: ...

    def _fill(self, unit: np.ndarray) -> Columns:
        """Spreads points of the unit cube evenly over a simple shape that holds the domain."""
        return fill_box(self.bounds, unit)

    def _filled_volume(self) -> float:
        return float(np.prod([high - low for low, high in self.bounds.values()]))

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(self.bounds)

    @property
    def boundaries(self) -> tuple[str, ...]:
        """The names of the edges. Edges with one name are one boundary."""
        return tuple(name for name, measure in self._measures.items() if measure > 0)

    def sample(self, count: int, *, seed: Seed = 0, method: str = "halton") -> Float[np.ndarray, "count d"]:
        """Points spread evenly inside, one column per coordinate."""

        def place(unit: np.ndarray) -> np.ndarray:
            points = self._fill(unit)
            return self._table(points)[self._inside(points)]

        return draw(place, count, len(self.bounds), len(self.bounds), seed, method, "The domain is empty")

    def sample_boundary(
        self, names: str | Sequence[str], count: int, *, seed: Seed = 0, method: str = "halton"
    ) -> tuple[Float[np.ndarray, "count d"], Float[np.ndarray, "count d"]]:
        """Points spread by length (or area) over the named edges, and their outward unit normals."""
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            self.check_boundary(name)
        pieces = [piece for piece in self._all_pieces if piece.name in names]
        dimension = len(self.bounds)
        rows = draw(
            lambda unit: self._place_on(pieces, unit),
            count,
            max(dimension - 1, 1),
            2 * dimension,
            seed,
            method,
            f"The boundary {', '.join(names)} is empty",
        )
        return rows[:, :dimension], rows[:, dimension:]

    def measure(self, name: str) -> float:
        """The length or area of a boundary; estimated where another shape cuts it."""
        self.check_boundary(name)
        return self._measures[name]

    def check_boundary(self, name: str) -> None:
        if self._measures.get(name) == 0:
            raise ValueError(
                f"The boundary {name!r} has no points: it lies outside the domain or under another shape."
            )
        check_choice("boundary", name, self.boundaries)

    @cached_property
    def _all_pieces(self) -> list[BoundaryPiece]:
        return self._pieces()

    @cached_property
    def _measures(self) -> dict[str, float]:
        unit = unit_points(max(len(self.bounds) - 1, 1), 0, "halton")(_TRIAL_POINTS)
        measures: dict[str, float] = {}
        for piece in self._all_pieces:
            kept = piece.measure * (1.0 if piece.whole else float(np.mean(piece.place(unit)[2])))
            measures[piece.name] = measures.get(piece.name, 0.0) + kept
        return measures

    def _place_on(self, pieces: list[BoundaryPiece], unit: np.ndarray) -> np.ndarray:
        """Rows of point and normal. The first unit coordinate runs along all the pieces in turn."""
        ends = np.cumsum([0.0] + [piece.measure for piece in pieces])
        along = unit[:, 0] * ends[-1]
        rows = np.full((len(unit), 2 * len(self.bounds)), np.nan)
        order = np.argsort(along)
        firsts = np.searchsorted(along[order], ends)
        for index in np.flatnonzero(np.diff(firsts)):
            piece, start, mine = pieces[index], ends[index], order[firsts[index] : firsts[index + 1]]
            points, normals, kept = piece.place(
                np.column_stack([(along[mine] - start) / piece.measure, unit[mine, 1:]])
            )
            rows[mine[kept]] = np.hstack([self._table(points), self._table(normals)])[kept]
        return rows[~np.isnan(rows[:, 0])]

    def _table(self, columns: Columns) -> np.ndarray:
        zeros = np.zeros(len(next(iter(columns.values()))))
        return np.column_stack([columns.get(name, zeros) for name in self.bounds])

    def _named_columns(self, table: np.ndarray) -> Columns:
        return dict(zip(self.bounds, table.T, strict=True))

    def _moved(self, points: Columns, direction: Mapping[str, ArrayLike], share: float) -> Columns:
        return {
            name: points[name] + share * (high - low) * np.asarray(direction.get(name, 0.0))
            for name, (low, high) in self.bounds.items()
        }


def touch(first: Bounds, second: Bounds) -> bool:
    """Whether two boxes meet on the coordinates that both have."""
    return all(
        low <= second[name][1] and second[name][0] <= high
        for name, (low, high) in first.items()
        if name in second
    )


def rows_of(points: Columns, index: np.ndarray) -> Columns:
    return {name: column[index] for name, column in points.items()}


def fill_box(bounds: Mapping[str, tuple[float, float]], unit: np.ndarray) -> Columns:
    return {name: low + (high - low) * unit[:, i] for i, (name, (low, high)) in enumerate(bounds.items())}
