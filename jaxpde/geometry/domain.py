"""Domains and their algebra: boxes, shapes added and removed in turn, and products."""

import keyword
import math
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from jaxpde.geometry.naming import Faces, Picker, Test, gaps_in, to_the_ends
from jaxpde.geometry.pointset import (
    NUDGE,
    ROUNDING,
    TIME,
    BoundaryPiece,
    Bounds,
    Columns,
    PointSet,
    fill_box,
    rows_of,
    touch,
)
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.surfaces import Surface

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rename = Callable[["Domain", Bounds], "Domain"]
Placed = tuple[Columns, Columns, np.ndarray]
Sides = tuple[np.ndarray, np.ndarray, np.ndarray]

# With more layers than this, each is asked only about the points near it.
_FEW = 4
# The points at which a face is tested for a name, and those with which all the faces are drawn.
_FACE_POINTS, _DOTS = 4096, {1: 1, 2: 6000, 3: 200_000}


class Domain(PointSet):
    """A region of space, or of space and time. Combine domains with `-`, `|` and `*`."""

    # Whether Gauss rules can follow this plain shape's surfaces exactly.
    _has_rules = True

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

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        """The name of the edge between each two close points, which this plain shape parts."""
        raise NotImplementedError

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

    @property
    def regions(self) -> dict[str, "Domain"]:
        """The named parts that came with a mesh. A `Problem` uses them unless it is given its own."""
        return {}

    def _own_parts(self) -> dict[str, "Domain"]:
        """The disjoint parts for its own `regions`, if they need no working out."""
        return {}

    def named(self, **faces: Test) -> "Domain":
        """The domain with new names for faces: `part.named(clamp=lambda at: at.z > 0.0399)`.

        A face takes a name if the test passes at all its points, and the last such name holds. A face is a
        side of a box or a polygon, a circle, a face of a CAD part, or one side of an element of a mesh file.
        """
        picker = Picker(self, faces)
        domain = self._renamed(lambda shape, reach: shape._picked(picker, reach), self.bounds)
        for name in faces:
            if name not in picker.used or name not in domain.boundaries:
                raise ValueError(
                    f"The name {name!r} picks no face, or only faces that a later name takes. Its test must "
                    f"pass at all the points of a face, within {self.bounds}: allow for rounding, as in "
                    "at.z > 0.999."
                )
        return domain

    def _renamed(self, rename: Rename, reach: Bounds) -> "Domain":
        """Built from what `rename` gives for each plain shape and the bounds of its effect."""
        return rename(self, reach | self.bounds)

    def _picked(self, picker: Picker, reach: Bounds) -> "Domain":
        names = picker.names(*picker.on_boundary(self, self._faces(), reach))
        return self._with_names(names) if names else self

    def _faces(self) -> Faces:
        """Points all over a plain shape's faces, their normals, and the number of each one's face."""
        count = max(min(_FACE_POINTS, 64 * _FACE_POINTS // len(self._all_pieces)), 16)
        unit = to_the_ends(max(len(self.bounds) - 1, 1), count)
        points, normals, _ = zip(*(piece.place(unit) for piece in self._all_pieces), strict=True)
        first, second = (
            self._named_columns(np.vstack([*map(self._table, own)])) for own in (points, normals)
        )
        return first, second, np.arange(len(points)).repeat(len(unit))

    def _with_names(self, names: Mapping[int, str]) -> "Domain":
        """A plain shape with new names for some of its `_faces`."""
        raise NotImplementedError

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the faces with their names, midway through time if there is any, and save that to `path`."""
        from jaxpde.plot import canvas, domains

        shape = (
            section_of(self, TIME, sum(self.bounds[TIME]) / 2)
            if TIME in self.bounds and len(self.bounds) > 2
            else self
        )
        if shape is None or len(shape.bounds) > 3:
            raise ValueError(
                f"A domain is drawn in up to three coordinates of space, not {self.coordinates}."
            )
        measures = {name: shape.measure(name) for name in shape.boundaries}
        each = _DOTS[len(shape.bounds)] / sum(measures.values())
        dots = {name: shape.sample_boundary(name, 64 + int(each * own)) for name, own in measures.items()}
        figure = domains.faces(shape.coordinates, dots)
        if path is not None:
            canvas.save_figure(figure, path, dpi=120)
        return figure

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

    def extrude(self, *, name: str | None = None, **ranges: Sequence[float]) -> "Domain":
        """The shape swept along a new coordinate: `extrude(z=(0, 1))` is `self * Box(z=(0, 1))`."""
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
        return combine(self, symbol, other) if isinstance(other, Domain) else NotImplemented

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """A JSON-ready description, from which `descriptions.from_description` rebuilds the domain."""


class Box(Domain):
    """A range per coordinate: `Box(x=(0, 1), t=(0, 2))`, with boundaries `x_min`, `x_max`, ...

    With `name`, all the faces form one boundary of that name, which suits a rectangular hole.
    """

    # The names of the two ends of any coordinates that have their own.
    _sides: Mapping[str, Sequence[str]] = {}

    def __init__(self, *, name: str | None = None, **ranges: Sequence[float]) -> None:
        if not ranges:
            raise ValueError("A Box needs at least one range, as in Box(x=(0, 1)).")
        self.name = name if name is None else boundary_name(name)
        self.bounds = {}
        for coordinate, ends in ranges.items():
            pair = finite_numbers(coordinate, ends)
            if pair.shape != (2,) or not pair[0] < pair[1]:
                raise ValueError(
                    f"The range of {coordinate} must be (low, high) with low < high, not {ends!r}."
                )
            self.bounds[coordinate] = (float(pair[0]), float(pair[1]))

    def _inside(self, points: Columns) -> np.ndarray:
        return np.all([(lo <= points[n]) & (points[n] <= hi) for n, (lo, hi) in self.bounds.items()], axis=0)

    def _pieces(self) -> list[BoundaryPiece]:
        pieces = []
        for coordinate, (low, high) in self.bounds.items():
            face = {name: ends for name, ends in self.bounds.items() if name != coordinate}
            area = float(np.prod([end - start for start, end in face.values()]))
            for side, value, sign in ("min", low, -1.0), ("max", high, 1.0):
                place = partial(_on_face, face, coordinate, value, sign)
                pieces.append(
                    BoundaryPiece(
                        self._face(coordinate, side), area, place, face | {coordinate: (value, value)}
                    )
                )
        return pieces

    def _reaches(self, points: Columns, margins: Mapping[str, float]) -> np.ndarray:
        ranges = self.bounds.items()
        return np.all(
            [(lo <= points[n] + margins[n]) & (points[n] - margins[n] <= hi) for n, (lo, hi) in ranges],
            axis=0,
        )

    def _fills_bounds(self) -> bool:
        return True

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        names = np.full(len(next(iter(first.values()))), "", object)
        for c, (low, high) in self.bounds.items():
            names[np.minimum(first[c], second[c]) < low] = self._face(c, "min")
            names[np.maximum(first[c], second[c]) > high] = self._face(c, "max")
        return names

    def _face(self, coordinate: str, side: str) -> str:
        if coordinate in self._sides:
            return self._sides[coordinate][side == "max"]
        return self.name or f"{coordinate}_{side}"

    def _picked(self, picker: Picker, reach: Bounds) -> Domain:
        """Where other shapes have cut a side in pieces, each is a face: the box is then cut between them."""
        points, faces = picker.on_boundary(self, self._faces(), reach)
        kept = np.array([name != TIME for name in self.bounds]).repeat(2)[faces]
        points, faces = rows_of(points, kept), faces[kept]
        whole, cuts = picker.names(points, faces), {name: [*ends] for name, ends in self.bounds.items()}
        pieces = {}
        for face in set(faces.tolist()) - set(whole):
            own = rows_of(points, faces == face)
            gaps = {name: gaps_in(own[name], high - low) for name, (low, high) in self.bounds.items()}
            counts = [len(each) + 1 for each in gaps.values()]
            numbers = np.ravel_multi_index([np.searchsorted(gaps[c], own[c]) for c in gaps], counts)
            if max(counts) > 1 and (names := picker.names(own, numbers)):
                pieces[face] = gaps, {np.unravel_index(k, counts): name for k, name in names.items()}
                cuts = {name: sorted({*cuts[name], *gaps[name].tolist()}) for name in cuts}
        boxes = []
        for ranges in product(*map(pairwise, cuts.values())):
            bounds, names = dict(zip(self.bounds, ranges, strict=True)), dict(whole)
            for face, (gaps, found) in pieces.items():
                if (cell := tuple(np.searchsorted(gaps[c], sum(bounds[c]) / 2) for c in bounds)) in found:
                    names[face] = found[cell]
            sides = {
                c: [names.get(2 * axis + k, self._face(c, side)) for k, side in enumerate(("min", "max"))]
                for axis, c in enumerate(bounds)
            }
            boxes.append(plain_box(bounds, None, sides))
        return (
            Layers(tuple(boxes), (True,) * len(boxes), self.bounds) if pieces else boxes[0] if whole else self
        )

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        low, high = self.bounds[coordinate]
        if not low <= value + shift <= high:
            return None
        rest = {name: ends for name, ends in self.bounds.items() if name != coordinate}
        return plain_box(rest, self.name, self._sides) if rest else EVERYWHERE

    def _edges(self, reach: Bounds) -> list[Edge]:
        (x, (x0, x1)), (y, (y0, y1)) = reach.items()
        sides = [
            ((x0, y0), (x1, y0), y, "min"),
            ((x1, y0), (x1, y1), x, "max"),
            ((x1, y1), (x0, y1), y, "max"),
            ((x0, y1), (x0, y0), x, "min"),
        ]
        return [Edge(start, end, self._face(c, side)) for start, end, c, side in sides if c in self.bounds]

    def describe(self) -> dict[str, object]:
        if self._sides:
            sides = {name: [self._face(name, "min"), self._face(name, "max")] for name in self.bounds}
            return {"kind": "sided box", "arguments": {"bounds": self.bounds, "sides": sides}}
        return {"kind": "box", "arguments": {**self.bounds, "name": self.name}}

    def __repr__(self) -> str:
        return f"Box({', '.join(f'{name}={ends}' for name, ends in self.bounds.items())})"


def combine(first: Domain, symbol: str, second: Domain) -> Domain:
    """`first - second`, `first | second` or `first * second`, checked."""
    if symbol == "*":
        if shared := [name for name in first.bounds if name in second.bounds]:
            raise ValueError(f"Both sides of '*' have the coordinate {shared[0]!r}. Each needs its own.")
        return Product(first, second)
    if set(first.bounds) != set(second.bounds):
        raise ValueError(
            f"Both sides of {symbol!r} need the same coordinates, but they have "
            f"{first.coordinates} and {second.coordinates}. Combine the shapes first, "
            "then multiply by time: (a - b) * Box(t=(0, 1))."
        )
    parts, adds = (first.parts, first.adds) if type(first) is Layers else ((first,), (True,))
    if symbol == "|":
        more = second.parts if type(second) is Layers and all(second.adds) else (second,)
        result = Layers(parts + more, adds + (True,) * len(more), hull([first.bounds, second.bounds]))
        result._cache["witnesses"] = first._cache.get("witnesses")
        return result
    result = Layers((*parts, second), (*adds, False), first.bounds)
    # Points known to be inside are handed on, so that one more hole does not revisit all the others.
    witnesses = first._cache.get("witnesses") or _some_points(first)
    witnesses = rows_of(witnesses, ~second._inside(witnesses))
    if len(next(iter(witnesses.values()))):
        result._cache["witnesses"] = witnesses
    elif not result.boundaries:
        raise ValueError(f"The domain is empty: {second!r} covers all of {first!r}.")
    return result


def is_box(domain: Domain) -> bool:
    if isinstance(domain, Product):
        return is_box(domain.first) and is_box(domain.second)
    return domain._fills_bounds()


def section_of(domain: Domain, coordinate: str, value: float) -> Domain | None:
    """The domain at one value. Of a face in that plane it takes the upper side, except at the top."""
    slack = domain._slack[coordinate]
    is_top = value + slack >= domain._frame[coordinate][1]
    return domain._section(coordinate, value, -slack if is_top else slack)


def sampled_volume(domain: Domain, count: int) -> float:
    trial = domain._fill(np.random.default_rng(0).random((count, len(domain.bounds))))
    return domain._filled_volume() * float(domain._inside(trial).mean())


def hull(boxes: Sequence[Bounds]) -> Bounds:
    return {name: (min(b[name][0] for b in boxes), max(b[name][1] for b in boxes)) for name in boxes[0]}


class _Everywhere(Domain):
    """The section of a range: it has no coordinates left, and is a factor that changes nothing."""

    def __init__(self) -> None:
        self.bounds = {}

    def _inside(self, points: Columns) -> np.ndarray:
        return np.ones(len(next(iter(points.values()))), bool)

    def _pieces(self) -> list[BoundaryPiece]:
        return []

    def _section(self, coordinate: str, value: float, shift: float) -> Domain:
        return self

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple[Domain, Bounds, int]]:
        return iter(())

    def describe(self) -> dict[str, object]:
        return {"kind": "everywhere"}


EVERYWHERE = _Everywhere()


class Layers(Domain):
    """Shapes that are added or removed in turn: the last one that holds a point decides."""

    def __init__(self, parts: tuple[Domain, ...], adds: tuple[bool, ...], bounds: Bounds) -> None:
        self.parts, self.adds, self.bounds = parts, adds, bounds

    @staticmethod
    def of(parts: Sequence[Domain | None], adds: Sequence[bool]) -> Domain | None:
        """The layers that are not None, with nothing checked."""
        layers: list[tuple[Domain, bool]] = []
        for part, add in zip(parts, adds, strict=True):
            if part is EVERYWHERE:
                layers = []
            if part is not None and (add or layers):
                layers.append((part, add))
        if len(layers) < 2:
            return layers[0][0] if layers else None
        kept, signs = zip(*layers, strict=True)
        return Layers(kept, signs, hull([part.bounds for part, add in layers if add]))

    @property
    def regions(self) -> dict[str, Domain]:
        return {} if any(self.adds[1:]) else self.parts[0].regions

    def _renamed(self, rename: Rename, reach: Bounds) -> Domain:
        return Layers(tuple(part._renamed(rename, reach) for part in self.parts), self.adds, self.bounds)

    @property
    def _base(self) -> Domain | None:
        """The first part, if it holds all the others' result and has the coordinates in the same order."""
        first = self.parts[0]
        return first if first.coordinates == self.coordinates and not any(self.adds[1:]) else None

    def _fill(self, unit: np.ndarray) -> Columns:
        return self._base._fill(unit) if self._base else super()._fill(unit)

    def _filled_volume(self) -> float:
        return self._base._filled_volume() if self._base else super()._filled_volume()

    @cached_property
    def _boxes(self) -> np.ndarray:
        """The parts' bounds: (low or high, part, coordinate)."""
        return np.array([[part.bounds[name] for name in self.bounds] for part in self.parts]).transpose(
            2, 0, 1
        )

    def _touching(self, window: Bounds) -> list[int]:
        if len(self.parts) <= _FEW:
            return [index for index, part in enumerate(self.parts) if touch(part.bounds, window)]
        low, high = np.array([window.get(name, (-np.inf, np.inf)) for name in self.bounds]).T
        return np.flatnonzero(((self._boxes[0] <= high) & (low <= self._boxes[1])).all(axis=1)).tolist()

    def _visits(self, points: Columns, margin: np.ndarray | float = 0.0) -> Iterator[tuple[int, np.ndarray]]:
        """Each part in turn, with the points within `margin` of its bounding box."""
        table = self._table(points)
        if len(self.parts) <= _FEW:
            yield from ((index, np.arange(len(table))) for index in range(len(self.parts)))
            return
        margin = margin + 2 * np.spacing(np.abs(self._boxes).max(axis=0))
        low, high = self._boxes[0] - margin, self._boxes[1] + margin
        axis = np.argmin((high - low).sum(axis=0) / (high.max(axis=0) - low.min(axis=0)))
        order = np.argsort(table[:, axis])
        table = table[order]
        first = np.searchsorted(table[:, axis], low[:, axis])
        last = np.searchsorted(table[:, axis], high[:, axis], "right")
        for index in np.flatnonzero(last > first).tolist():
            strip = slice(first[index], last[index])
            near = order[strip][((low[index] <= table[strip]) & (table[strip] <= high[index])).all(axis=1)]
            if len(near):
                yield index, near

    def _inside(self, points: Columns) -> np.ndarray:
        inside = np.zeros(len(next(iter(points.values()))), bool)
        for index, near in self._visits(points):
            held = self.parts[index]._inside(points if len(self.parts) <= _FEW else rows_of(points, near))
            inside[near[held]] = self.adds[index]
        return inside

    def _parting(self, first: Columns, second: Columns) -> Sides:
        apart = np.abs(self._table(first) - self._table(second))
        one, other, owner = (
            np.zeros(len(apart), bool),
            np.zeros(len(apart), bool),
            np.zeros(len(apart), np.int64),
        )
        for index, near in self._visits(first, apart.max(axis=0, initial=0)):
            holds_one, holds_other, shape = self.parts[index]._parting(
                rows_of(first, near), rows_of(second, near)
            )
            # An edge that two shapes have belongs to the earlier.
            fresh = one[near] == other[near]
            owner[near[fresh]] = shape[fresh]
            one[near[holds_one]] = other[near[holds_other]] = self.adds[index]
        return one, other, owner

    def _pieces(self) -> list[BoundaryPiece]:
        return [
            self._trimmed(piece, index) for index, part in enumerate(self.parts) for piece in part._all_pieces
        ]

    def _trimmed(self, piece: BoundaryPiece, own: int) -> BoundaryPiece:
        """A piece of one part, where it is an edge of the whole."""
        reach = {name: 2 * NUDGE * (high - low) for name, (low, high) in self.bounds.items()}
        window = {name: (low - reach[name], high + reach[name]) for name, (low, high) in piece.bounds.items()}
        others = [index for index in self._touching(window) if index != own]
        add = self.adds[own]
        if add and not others:
            return piece

        def place(unit: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
            points, normals, kept = piece.place(unit)
            normals = normals if add else {name: -normal for name, normal in normals.items()}
            inner, outer = (self._moved(points, normals, share) for share in (-NUDGE, NUDGE))
            for side in inner, outer:
                before = np.zeros(len(unit), bool)
                for index in others:
                    if index < own:
                        before[self.parts[index]._inside(side)] = self.adds[index]
                    elif self.adds[index] == (side is outer):
                        kept = kept & ~self.parts[index]._inside(side)
                kept = kept & (before != add)
            return points, normals, kept

        # The edge of a hole that lies well within one box is all there.
        under = others[-1] if others else own
        clear = not add and under < own and self.adds[under] and _encloses(self.parts[under], window)
        return replace(piece, place=place, whole=piece.whole and clear)

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        return Layers.of([part._section(coordinate, value, shift) for part in self.parts], self.adds)

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple[Domain, Bounds, int]]:
        for part, add in zip(self.parts, self.adds, strict=True):
            yield from part._shapes(reach, sign if add else -sign)

    def _near(self, window: Bounds) -> Domain | None:
        touching = self._touching(window)
        return Layers.of([self.parts[i]._near(window) for i in touching], [self.adds[i] for i in touching])

    @property
    def _symbols(self) -> str:
        return "".join("|" if add else "-" for add in self.adds[1:])

    def describe(self) -> dict[str, object]:
        return {"kind": self._symbols, "parts": [part.describe() for part in self.parts]}

    def __repr__(self) -> str:
        shown = self.parts[:8]
        steps = "".join(
            f" {symbol} {part!r})" for symbol, part in zip(self._symbols, shown[1:], strict=False)
        )
        more = f" and {len(self.parts) - len(shown)} more shapes" * (len(self.parts) > len(shown))
        return f"{'(' * (len(shown) - 1)}{shown[0]!r}{steps}{more}"


class Product(Domain):
    def __init__(self, first: Domain, second: Domain) -> None:
        self.first, self.second = first, second
        self.bounds = first.bounds | second.bounds

    @staticmethod
    def of(first: Domain | None, second: Domain | None) -> Domain | None:
        if first is None or second is None:
            return None
        return first if second is EVERYWHERE else second if first is EVERYWHERE else Product(first, second)

    def _inside(self, points: Columns) -> np.ndarray:
        return self.first._inside(points) & self.second._inside(points)

    @property
    def regions(self) -> dict[str, Domain]:
        return self.first.regions or self.second.regions

    def _own_parts(self) -> dict[str, Domain]:
        if self.first.regions:
            return {name: Product(part, self.second) for name, part in self.first._own_parts().items()}
        return {name: Product(self.first, part) for name, part in self.second._own_parts().items()}

    def _renamed(self, rename: Rename, reach: Bounds) -> Domain:
        return Product(*(part._renamed(rename, reach | self.bounds) for part in (self.first, self.second)))

    def _fill(self, unit: np.ndarray) -> Columns:
        count = len(self.first.bounds)
        return self.first._fill(unit[:, :count]) | self.second._fill(unit[:, count:])

    def _filled_volume(self) -> float:
        return super()._filled_volume() * math.prod(
            p._filled_volume() / Domain._filled_volume(p) for p in (self.first, self.second)
        )

    def _reaches(self, points: Columns, margins: Mapping[str, float]) -> np.ndarray:
        return self.first._reaches(points, margins) & self.second._reaches(points, margins)

    def _parting(self, first: Columns, second: Columns) -> Sides:
        (a, b, shape), (c, d, other) = self.first._parting(first, second), self.second._parting(first, second)
        return a & c, b & d, np.where(a != b, shape, other)

    def _pieces(self) -> list[BoundaryPiece]:
        sides = (self.first, self.second), (self.second, self.first)
        return [_sweep(piece, along) for owner, along in sides for piece in owner._all_pieces]

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        return Product.of(
            *(
                p._section(coordinate, value, shift) if coordinate in p.bounds else p
                for p in (self.first, self.second)
            )
        )

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple[Domain, Bounds, int]]:
        for part in self.first, self.second:
            yield from part._shapes(reach | self.bounds, sign)

    def _near(self, window: Bounds) -> Domain | None:
        return Product.of(self.first._near(window), self.second._near(window))

    def describe(self) -> dict[str, object]:
        return {"kind": "*", "parts": [self.first.describe(), self.second.describe()]}

    def __repr__(self) -> str:
        return f"({self.first!r} * {self.second!r})"


def _sweep(piece: BoundaryPiece, along: Domain) -> BoundaryPiece:
    def place(unit: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
        own = unit.shape[1] - len(along.bounds)
        points, normals, kept = piece.place(unit[:, :own])
        swept = along._fill(unit[:, own:])
        return points | swept, normals, kept & along._inside(swept)

    whole = piece.whole and along._fills_bounds()
    return BoundaryPiece(
        piece.name, piece.measure * along._filled_volume(), place, piece.bounds | along.bounds, whole
    )


def _encloses(shape: Domain, window: Bounds) -> bool:
    ranges = shape.bounds.items()
    return shape._fills_bounds() and all(
        a < window[name][0] and window[name][1] < b for name, (a, b) in ranges
    )


def _some_points(domain: Domain) -> Columns:
    points = domain._fill(np.random.default_rng(0).random((1024, len(domain.bounds))))
    return rows_of(points, domain._inside(points))


def check_name(what: str, name: object) -> None:
    """Coordinates and fields are read as `at.name`, so their names must be able to stand there."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise ValueError(f"The {what} name {name!r} cannot be read as at.{name}. Use letters and digits.")


def plain_box(bounds: Bounds, name: str | None, sides: Mapping[str, Sequence[str]] | None = None) -> Box:
    """A Box of ranges that need no checking."""
    box = Box.__new__(Box)
    box.bounds, box.name, box._sides = bounds, name, sides or {}
    return box


def _on_face(
    face: Mapping[str, tuple[float, float]], coordinate: str, value: float, sign: float, unit: np.ndarray
) -> Placed:
    ones = np.ones(len(unit))
    return fill_box(face, unit) | {coordinate: value * ones}, {coordinate: sign * ones}, ones > 0


def finite_numbers(coordinate: str, values: Any) -> np.ndarray:
    check_name("coordinate", coordinate)
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"The values of {coordinate} must be finite numbers, not {values!r}.")
    return array.astype(float)


def boundary_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise ValueError(f"A boundary's name must be text, not {name!r}.")
    return name
