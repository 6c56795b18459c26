"""What every domain can do: combine with others, and be sampled inside and on its named edges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxpde.validation import check_choice, check_count

TIME = "t"
SAMPLINGS = ("halton", "uniform")

Columns = dict[str, np.ndarray]
Seed = int | np.random.Generator

# How far to either side of an edge to look, as a share of the domain's extent.
_NUDGE = 1e-7
_TRIAL_POINTS = 4096
_MOST_REJECTED = 2**22


@dataclass(frozen=True)
class Piece:
    """A smooth part of a boundary, of the given length or area before other shapes cut into it.

    `place` maps points of the unit cube, evenly, to `(points, outward normals, kept)`.
    """

    name: str
    measure: float
    place: Callable[[np.ndarray], tuple[Columns, Columns, np.ndarray]]


class Domain(ABC):
    """A region of space, or of space and time. Combine domains with `-`, `|` and `*`."""

    bounds: dict[str, tuple[float, float]]

    @abstractmethod
    def _inside(self, points: Columns) -> Bool[np.ndarray, " n"]: ...

    @abstractmethod
    def _pieces(self) -> list[Piece]: ...

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(self.bounds)

    @property
    def boundaries(self) -> tuple[str, ...]:
        """The names of the edges. Edges with one name are one boundary."""
        return tuple(name for name, measure in self._measures.items() if measure > 0)

    def contains(self, points: Mapping[str, ArrayLike], tolerance: float = 1e-9) -> Bool[np.ndarray, "..."]:
        """Whether points lie inside, or within `tolerance` (a share of the extent) of the boundary."""
        try:
            given = [np.asarray(points[name], float) for name in self.bounds]
        except (LookupError, TypeError) as error:
            raise ValueError(f"points must map each of {', '.join(self.bounds)} to numbers.") from error
        columns = np.broadcast_arrays(*given)
        flat = {name: column.ravel() for name, column in zip(self.bounds, columns, strict=True)}
        inside = self._inside(flat)
        for signs in product((-1, 0, 1), repeat=len(flat)):
            rest = np.flatnonzero(~inside)
            shifts = dict(zip(flat, signs, strict=True))
            inside[rest] = self._inside(self._moved({n: c[rest] for n, c in flat.items()}, shifts, tolerance))
        return inside.reshape(columns[0].shape)

    def sample(self, count: int, *, seed: Seed = 0, method: str = "halton") -> Float[np.ndarray, "count d"]:
        """Points spread evenly inside, one column per coordinate."""

        def place(unit: np.ndarray) -> np.ndarray:
            points = fill_box(self.bounds, unit)
            return self._table(points)[self._inside(points)]

        return _draw(place, count, len(self.bounds), seed, method, "The domain is empty")

    def sample_boundary(
        self, names: str | Sequence[str], count: int, *, seed: Seed = 0, method: str = "halton"
    ) -> tuple[Float[np.ndarray, "count d"], Float[np.ndarray, "count d"]]:
        """Points spread by length (or area) over the named edges, and their outward unit normals."""
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            self.check_boundary(name)
        pieces = [piece for piece in self._pieces() if piece.name in names]
        dimension = len(self.bounds)
        rows = _draw(
            lambda unit: self._place_on(pieces, unit),
            count,
            max(dimension - 1, 1),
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

    def __sub__(self, other: "Domain") -> "Domain":
        return _Difference(self, other) if isinstance(other, Domain) else NotImplemented

    def __or__(self, other: "Domain") -> "Domain":
        return _Union(self, other) if isinstance(other, Domain) else NotImplemented

    def __mul__(self, other: "Domain") -> "Domain":
        return _Product(self, other) if isinstance(other, Domain) else NotImplemented

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """A JSON-ready description, from which `shapes.from_description` rebuilds the domain."""

    @cached_property
    def _measures(self) -> dict[str, float]:
        unit = _unit_points(max(len(self.bounds) - 1, 1), 0, "halton")(_TRIAL_POINTS)
        measures: dict[str, float] = {}
        for piece in self._pieces():
            kept = piece.measure * float(np.mean(piece.place(unit)[2]))
            measures[piece.name] = measures.get(piece.name, 0.0) + kept
        return measures

    def _place_on(self, pieces: list[Piece], unit: np.ndarray) -> np.ndarray:
        """Rows of point and normal. The first unit coordinate runs along all the pieces in turn."""
        ends = np.cumsum([0.0] + [piece.measure for piece in pieces])
        along = unit[:, 0] * ends[-1]
        rows = np.full((len(unit), 2 * len(self.bounds)), np.nan)
        for piece, start, end in zip(pieces, ends, ends[1:], strict=False):
            mine = np.flatnonzero((start <= along) & (along < end))
            points, normals, kept = piece.place(
                np.column_stack([(along[mine] - start) / piece.measure, unit[mine, 1:]])
            )
            rows[mine[kept]] = np.hstack([self._table(points), self._table(normals)])[kept]
        return rows[~np.isnan(rows[:, 0])]

    def _table(self, columns: Columns) -> np.ndarray:
        zeros = np.zeros(len(next(iter(columns.values()))))
        return np.column_stack([columns.get(name, zeros) for name in self.bounds])

    def _moved(self, points: Columns, direction: Mapping[str, ArrayLike], share: float) -> Columns:
        return {
            name: points[name] + share * (high - low) * np.asarray(direction.get(name, 0.0))
            for name, (low, high) in self.bounds.items()
        }


class _Pair(Domain):
    symbol: str

    def __init__(self, first: Domain, second: Domain) -> None:
        self.first, self.second = first, second
        self.bounds = self._joint_bounds()

    def _joint_bounds(self) -> dict[str, tuple[float, float]]:
        if set(self.first.bounds) != set(self.second.bounds):
            raise ValueError(
                f"Both sides of {self.symbol!r} need the same coordinates, but they have "
                f"{self.first.coordinates} and {self.second.coordinates}. Combine the shapes first, "
                "then multiply by time: (a - b) * Box(t=(0, 1))."
            )
        return self.first.bounds

    def _cut(
        self, owner: Domain, by: Domain, keep: Callable[[np.ndarray, np.ndarray], np.ndarray], sign: int = 1
    ) -> list[Piece]:
        """The owner's pieces where `keep(by holds the inner side, by holds the outer side)`."""

        def trim(piece: Piece) -> Piece:
            def place(unit: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
                points, normals, kept = piece.place(unit)
                inner, outer = (by._inside(self._moved(points, normals, s)) for s in (-_NUDGE, _NUDGE))
                return points, {name: sign * n for name, n in normals.items()}, kept & keep(inner, outer)

            return replace(piece, place=place)

        return [trim(piece) for piece in owner._pieces()]

    def describe(self) -> dict[str, object]:
        return {"kind": self.symbol, "parts": [self.first.describe(), self.second.describe()]}

    def __repr__(self) -> str:
        return f"({self.first!r} {self.symbol} {self.second!r})"


class _Difference(_Pair):
    symbol = "-"

    def __init__(self, first: Domain, second: Domain) -> None:
        super().__init__(first, second)
        if not self.boundaries:
            raise ValueError(f"The domain is empty: {second!r} covers all of {first!r}.")

    def _inside(self, points: Columns) -> np.ndarray:
        return self.first._inside(points) & ~self.second._inside(points)

    def _pieces(self) -> list[Piece]:
        outside = self._cut(self.first, self.second, lambda inner, outer: ~inner)
        return outside + self._cut(self.second, self.first, lambda inner, outer: inner & outer, sign=-1)


class _Union(_Pair):
    symbol = "|"

    def _joint_bounds(self) -> dict[str, tuple[float, float]]:
        other = self.second.bounds
        return {
            name: (min(low, other[name][0]), max(high, other[name][1]))
            for name, (low, high) in super()._joint_bounds().items()
        }

    def _inside(self, points: Columns) -> np.ndarray:
        return self.first._inside(points) | self.second._inside(points)

    def _pieces(self) -> list[Piece]:
        # A stretch of edge that both shapes have belongs to the first.
        first = self._cut(self.first, self.second, lambda inner, outer: ~outer)
        return first + self._cut(self.second, self.first, lambda inner, outer: ~inner & ~outer)


class _Product(_Pair):
    symbol = "*"

    def _joint_bounds(self) -> dict[str, tuple[float, float]]:
        if shared := [name for name in self.first.bounds if name in self.second.bounds]:
            raise ValueError(f"Both sides of '*' have the coordinate {shared[0]!r}. Each needs its own.")
        return self.first.bounds | self.second.bounds

    def _inside(self, points: Columns) -> np.ndarray:
        return self.first._inside(points) & self.second._inside(points)

    def _pieces(self) -> list[Piece]:
        sides = (self.first, self.second), (self.second, self.first)
        return [_sweep(piece, along) for owner, along in sides for piece in owner._pieces()]


def _sweep(piece: Piece, along: Domain) -> Piece:
    def place(unit: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
        own = unit.shape[1] - len(along.bounds)
        points, normals, kept = piece.place(unit[:, :own])
        swept = fill_box(along.bounds, unit[:, own:])
        return points | swept, normals, kept & along._inside(swept)

    volume = np.prod([high - low for low, high in along.bounds.values()])
    return Piece(piece.name, piece.measure * float(volume), place)


def fill_box(bounds: Mapping[str, tuple[float, float]], unit: np.ndarray) -> Columns:
    return {name: low + (high - low) * unit[:, i] for i, (name, (low, high)) in enumerate(bounds.items())}


def _unit_points(dimension: int, seed: Seed, method: str) -> Callable[[int], np.ndarray]:
    from scipy.stats import qmc

    check_choice("sampling method", method, SAMPLINGS)
    rng = np.random.default_rng(seed)
    return (
        qmc.Halton(dimension, rng=rng).random if method == "halton" else lambda n: rng.random((n, dimension))
    )


def _draw(
    place: Callable[[np.ndarray], np.ndarray], count: int, dimension: int, seed: Seed, method: str, empty: str
) -> np.ndarray:
    """Rejection sampling that keeps the order, so that any run of Halton points is itself even."""
    check_count("The number of points", count)
    more = _unit_points(dimension, seed, method)
    rows, drawn = place(more(count)), count
    while len(rows) < count:
        if not len(rows) and drawn > _MOST_REJECTED:
            raise ValueError(f"{empty}, or too thin to sample.")
        batch = min(drawn, _MOST_REJECTED)
        rows, drawn = np.concatenate([rows, place(more(batch))]), drawn + batch
    return rows[:count]
