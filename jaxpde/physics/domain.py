"""What every domain can do: combine with others, and be sampled inside and on its named edges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxpde.physics.geometry.edges import Edge
from jaxpde.physics.geometry.sampling import SAMPLINGS as SAMPLINGS
from jaxpde.physics.geometry.sampling import Seed, draw, unit_points
from jaxpde.physics.geometry.surfaces import Surface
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
class Piece:
    """A smooth part of a boundary, of the given length or area before other shapes cut into it.

    `place` maps points of the unit cube, evenly, to `(points, outward normals, kept)`. `bounds` holds
    the piece, on the coordinates that it names. If it is `whole`, every point is kept.
    """

    name: str
    measure: float
    place: Callable[[np.ndarray], tuple[Columns, Columns, np.ndarray]]
    bounds: Bounds
    whole: bool = True


class Domain(ABC):
    """A region of space, or of space and time. Combine domains with `-`, `|` and `*`."""

    bounds: Bounds

    @abstractmethod
    def _inside(self, points: Columns) -> Bool[np.ndarray, " n"]: ...

    @abstractmethod
    def _pieces(self) -> list[Piece]: ...

    @abstractmethod
    def _section(self, coordinate: str, value: float, shift: float) -> "Domain | None":
        """The domain at one value of a coordinate, or None if nothing is there.

        `shift` is the size of rounding. Its sign picks the side of a face that lies in the section.
        """

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple["Domain", Bounds, int]]:
        """The plain shapes, each with the bounds of its effect, and 1 if it adds or -1 if it removes."""
        yield self, reach | self.bounds, sign

    def _edges(self, reach: Bounds) -> list[Edge]:
        """A plain shape's edges in the plane of the two coordinates of `reach`."""
        raise NotImplementedError

    def _surfaces(self, coordinates: Sequence[str]) -> Iterator[Surface]:
        """The faces of a plain shape that is neither a box, a ball nor a plane figure."""
        raise NotImplementedError

    def _vertices(self) -> list[np.ndarray]:
        """The sharp vertices of such a shape."""
        return []

    def _parting(self, first: Columns, second: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each of two close points is inside, and the `id` of the shape that parts them."""
        inside = self._inside(first)
        return inside, self._inside(second), np.full(len(inside), id(self))

    def _reaches(self, points: Columns, margins: Mapping[str, float]) -> Bool[np.ndarray, " n"]:
        """Whether a step of at most the margin on each coordinate takes a point inside."""
        found = np.zeros(len(next(iter(points.values()))), bool)
        within = [
            (a - margins[c] <= points[c]) & (points[c] <= b + margins[c]) for c, (a, b) in self.bounds.items()
        ]
        rest = np.flatnonzero(np.all(within, axis=0))
        for steps in self._steps(points):
            if not len(rest):
                break
            moved = {
                c: points[c][rest] + margins[c] * (s[rest] if np.ndim(s) else s) for c, s in steps.items()
            }
            inside = self._inside(moved)
            found[rest[inside]] = True
            rest = rest[~inside]
        return found

    def _steps(self, points: Columns) -> Iterator[dict[str, Any]]:
        """The directions to try: all in a few coordinates, else to or from the middle of each shape."""
        if len(self.bounds) <= 4:
            for signs in product((0, -1, 1), repeat=len(self.bounds)):
                yield dict(zip(self.bounds, signs, strict=True))
            return
        inward = {name: np.sign(sum(ends) / 2 - points[name]) for name, ends in self.bounds.items()}
        for shape, _, sign in self._shapes(self.bounds):
            for way in (sign,) if sign else (1, -1):
                yield inward | {
                    c: way * np.sign(sum(ends) / 2 - points[c]) for c, ends in shape.bounds.items()
                }

    def _joints(self, outside: Columns) -> np.ndarray | None:
        """For points just outside a region: the name of the joint that they lie beyond, or ""."""
        return None

    def _near(self, window: Bounds) -> "Domain | None":
        """A domain that is the same within the window, without the shapes that are far from it."""
        return self if touch(self.bounds, window) else None

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        """What other modules have worked out about this domain."""
        return {}

    @property
    def _frame(self) -> Bounds:
        """The bounds of the whole, of which this domain may be one region."""
        return self.bounds

    @cached_property
    def _slack(self) -> dict[str, float]:
        """The size of rounding on each coordinate."""
        slack = {name: ROUNDING * max(abs(low), abs(high)) for name, (low, high) in self._frame.items()}
        for shape, _, _ in self._shapes(self.bounds):
            if size := shape._rounding():
                slack |= {name: max(slack[name], size) for name in shape.bounds}
        return slack

    def _fills_bounds(self) -> bool:
        return False

    def _rounding(self) -> float:
        """How exactly a curved shape's edge is known, as a length. It is the same on all its coordinates."""
        return 0.0

    def _fill(self, unit: np.ndarray) -> Columns:
        """Spreads points of the unit cube evenly over a simple shape that holds the domain."""
        return fill_box(self.bounds, unit)

    def _filled_volume(self) -> float:
        return float(np.prod([high - low for low, high in self.bounds.values()]))

    @property
    def regions(self) -> dict[str, "Domain"]:
        """The named parts that came with a mesh. A `Problem` uses them unless it is given its own."""
        return {}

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
        if tolerance and len(rest := np.flatnonzero(~inside)):
            margins = {name: abs(tolerance) * (high - low) for name, (low, high) in self.bounds.items()}
            inside[rest] = self._reaches(rows_of(flat, rest), margins)
        return inside.reshape(columns[0].shape)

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

    def extrude(self, *, name: str | None = None, **ranges: Sequence[float]) -> "Domain":
        """The shape swept along a new coordinate: `extrude(z=(0, 1))` is `self * Box(z=(0, 1))`."""
        from jaxpde.physics.shapes import Box

        return self * Box(name=name, **ranges)

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out what refers to this very object, and is worked out again."""
        return {name: value for name, value in vars(self).items() if name not in ("_cache", "_all_pieces")}

    def __sub__(self, other: "Domain") -> "Domain":
        return self._combined("-", other)

    def __or__(self, other: "Domain") -> "Domain":
        return self._combined("|", other)

    def __mul__(self, other: "Domain") -> "Domain":
        return self._combined("*", other)

    def _combined(self, symbol: str, other: "Domain") -> "Domain":
        from jaxpde.physics.combinations import combine

        return combine(self, symbol, other) if isinstance(other, Domain) else NotImplemented

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """A JSON-ready description, from which `shapes.from_description` rebuilds the domain."""

    @cached_property
    def _all_pieces(self) -> list[Piece]:
        return self._pieces()

    @cached_property
    def _measures(self) -> dict[str, float]:
        unit = unit_points(max(len(self.bounds) - 1, 1), 0, "halton")(_TRIAL_POINTS)
        measures: dict[str, float] = {}
        for piece in self._all_pieces:
            kept = piece.measure * (1.0 if piece.whole else float(np.mean(piece.place(unit)[2])))
            measures[piece.name] = measures.get(piece.name, 0.0) + kept
        return measures

    def _place_on(self, pieces: list[Piece], unit: np.ndarray) -> np.ndarray:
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
