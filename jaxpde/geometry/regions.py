"""A domain split into named regions, such as materials."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxpde.geometry import quadrature
from jaxpde.geometry.domain import EVERYWHERE, Box, Domain, Layers, Product, Rename, Sides
from jaxpde.geometry.pointset import NUDGE, BoundaryPiece, Bounds, Columns, rows_of, touch
from jaxpde.validation import check_mapping

# Stands for the rest of the domain, under all the regions.
_REST = ""


def joint(other: str) -> str:
    """The name of a part's boundary with the region `other`."""
    return f"joint with {other}"


def split(domain: Domain, regions: Mapping[str, Domain]) -> dict[str, Domain]:
    """The disjoint parts of a domain. Where shapes overlap, the later one holds.

    A shape that lacks a coordinate, such as t, holds at all its values. A part's boundaries have the domain's
    names on the outer edge, and `joint(other)` where it meets another part.
    """
    check_mapping("regions", regions, '{"chip": chip, "sink": sink}')
    for name, shape in regions.items():
        if not isinstance(name, str) or not name:
            raise ValueError(f"A region's name must be text, not {name!r}.")
        if not isinstance(shape, Domain):
            raise ValueError(f"The region {name!r} must be a shape, such as a Box or a Disk, not {shape!r}.")
        if extra := [coordinate for coordinate in shape.bounds if coordinate not in domain.bounds]:
            raise ValueError(
                f"The region {name!r} has the coordinate {extra[0]!r}, "
                f"but the domain has only {domain.coordinates}."
            )
    if len(regions) > 1 and [*regions.items()] == [*domain.regions.items()] and (own := domain._own_parts()):
        return own
    covered = any(_covers(shape, domain) for shape in regions.values())
    if covered and len(regions) == 1:
        return dict.fromkeys(regions, domain)
    rest = None if covered else Part.of(domain, {_REST: EVERYWHERE, **regions}, _REST)
    if (point := _point_in(rest)) is not None:
        place = ", ".join(f"{name}={value:.6g}" for name, value in zip(domain.bounds, point, strict=True))
        raise ValueError(
            f"No region covers the domain at {place}. "
            "Enlarge one, or list the whole domain as the first region."
        )
    parts = {}
    for name, shape in regions.items():
        part = Part.of(domain, regions, name)
        if part is None or _point_in(part) is None:
            raise ValueError(
                f"The region {name!r}, {shape!r}, is empty: it lies outside the domain "
                "or under later regions. Where shapes overlap the later one holds, so list the larger first."
            )
        parts[name] = part
    return parts


def locate(
    parts: Mapping[str, Domain] | Sequence[Domain], points: ArrayLike | Mapping[str, ArrayLike]
) -> Int[np.ndarray, "..."]:
    """The index of the part that holds each point, given as rows or as a column for each coordinate.

    A point on a joint gets one of the parts that meet there, and a point outside gets a part near it.
    """
    shapes = list(parts.values() if isinstance(parts, Mapping) else parts)
    names = shapes[0].coordinates
    if isinstance(points, Mapping):
        points = np.stack(np.broadcast_arrays(*(np.asarray(points[name], float) for name in names)), axis=-1)
    table = np.asarray(points, float)
    columns = dict(zip(names, table.reshape(-1, table.shape[-1]).T, strict=True))
    found = np.full(table.size // len(names), -1)
    for tolerance in 0.0, 1e-12, 1e-9, 1e-6, 1e-3:
        for index in reversed(range(len(shapes))):
            if len(rest := np.flatnonzero(found < 0)):
                found[rest[shapes[index].contains(rows_of(columns, rest), tolerance)]] = index
    if len(rest := np.flatnonzero(found < 0)):
        found[rest] = _nearest(shapes, table.reshape(-1, len(names))[rest])
    return found.reshape(table.shape[:-1])


class Part(Domain):
    """Where, within `whole`, the region `name` is the last of `regions` that holds."""

    def __init__(self, whole: Domain, regions: Mapping[str, Domain], name: str) -> None:
        self.whole, self.name = whole, name
        own = regions[name].bounds
        self.bounds = {
            c: (max(low, own[c][0]), min(high, own[c][1])) if c in own else (low, high)
            for c, (low, high) in whole.bounds.items()
        }
        reach = _widened(self.bounds, whole.bounds, NUDGE)
        self._regions = {n: shape for n, shape in regions.items() if n == name or touch(shape.bounds, reach)}
        self._own = list(self._regions).index(name)

    @staticmethod
    def of(whole: Domain | None, regions: Mapping[str, Domain | None], name: str) -> Domain | None:
        """The part, or None if it is plainly empty."""
        present = {other: shape for other, shape in regions.items() if shape is not None}
        if whole is None or name not in present:
            return None
        if whole is EVERYWHERE:
            return whole if name == list(present)[-1] else None
        part = Part(whole, present, name)
        return part if all(low < high for low, high in part.bounds.values()) else None

    @property
    def layers(self) -> list[Domain]:
        """The region's own shape, and the later ones that may cover some of it."""
        return list(self._regions.values())[self._own :]

    def _renamed(self, rename: Rename, reach: Bounds) -> Domain:
        return Part(self.whole._renamed(rename, reach), self._regions, self.name)

    def _labels(self, points: Columns) -> np.ndarray:
        labels = np.full(len(next(iter(points.values()))), -1)
        for index, shape in enumerate(self._regions.values()):
            labels[shape._inside(points)] = index
        return labels

    def _inside(self, points: Columns) -> np.ndarray:
        return self.whole._inside(points) & (self._labels(points) == self._own)

    def _parting(self, first: Columns, second: Columns) -> Sides:
        one, other, owner = self.whole._parting(first, second)
        labels = np.full((2, len(one)), -1)
        for index, shape in enumerate(self._regions.values()):
            holds_one, holds_other, parts = shape._parting(first, second)
            labels[0, holds_one] = labels[1, holds_other] = index
            owner = np.where((one == other) & (holds_one | holds_other), parts, owner)
        return one & (labels[0] == self._own), other & (labels[1] == self._own), owner

    def _joints(self, outside: Columns) -> np.ndarray:
        names = np.array([*map(joint, self._regions), ""], object)
        return names[np.where(self.whole._inside(outside), self._labels(outside), -1)]

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        regions = {
            name: shape._section(coordinate, value, shift) if coordinate in shape.bounds else shape
            for name, shape in self._regions.items()
        }
        return Part.of(self.whole._section(coordinate, value, shift), regions, self.name)

    def _shapes(self, reach: Bounds, sign: int = 1) -> Iterator[tuple[Domain, Bounds, int]]:
        yield from self.whole._shapes(reach | self.whole.bounds, sign)
        for shape in self._regions.values():
            yield from shape._shapes(reach | self.whole.bounds, 0)

    def _near(self, window: Bounds) -> Domain | None:
        regions = {name: shape._near(window) for name, shape in self._regions.items()}
        return Part.of(self.whole._near(window), regions, self.name)

    @property
    def _frame(self) -> Bounds:
        return self.whole.bounds

    def _pieces(self) -> list[BoundaryPiece]:
        reach = _widened(self.bounds, self._frame, NUDGE)
        pieces = [
            self._trimmed(piece, None) for piece in self.whole._all_pieces if touch(piece.bounds, reach)
        ]
        shapes = list(self._regions.values())
        for index, name in enumerate(self._regions):
            if index != self._own:
                # A joint lies on the edge of the later of its two regions.
                edges = self._filled_out(shapes[max(index, self._own)])._all_pieces
                pieces += [
                    self._trimmed(replace(p, name=joint(name)), index)
                    for p in edges
                    if touch(p.bounds, reach)
                ]
        return pieces

    def _filled_out(self, shape: Domain) -> Domain:
        """A region's shape with all the coordinates. A box far larger than the domain is cut down."""
        if isinstance(shape, Box):
            reach = _widened(self.bounds, self._frame, 0.01)
            shape = Box(
                name=None,
                **{c: (max(a, reach[c][0]), min(b, reach[c][1])) for c, (a, b) in shape.bounds.items()},
            )
        lacking = {name: ends for name, ends in self.bounds.items() if name not in shape.bounds}
        return Product(shape, Box(name=None, **lacking)) if lacking else shape

    def _trimmed(self, piece: BoundaryPiece, neighbour: int | None) -> BoundaryPiece:
        def place(unit: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
            points, normals, kept = piece.place(unit)
            if neighbour is not None and neighbour > self._own:
                normals = {name: -normal for name, normal in normals.items()}
            inner, outer = (self._moved(points, normals, share) for share in (-NUDGE, NUDGE))
            kept = kept & (self._labels(inner) == self._own)
            if neighbour is not None:
                kept &= (
                    (self._labels(outer) == neighbour) & self.whole._inside(inner) & self.whole._inside(outer)
                )
            return points, normals, kept

        return replace(piece, place=place, whole=False)

    @cached_property
    def _measures(self) -> dict[str, float]:
        if not quadrature.supports(self):
            return super()._measures
        low, high = np.transpose(list(self.bounds.values()))
        rules = quadrature.boundary_rules(self, low, high, 8)
        order = [piece.name for piece in self._all_pieces]
        return {
            name: float(rules[name].weights.sum()) if name in rules else 0.0
            for name in dict.fromkeys([*order, *rules])
        }

    def describe(self) -> dict[str, object]:
        regions = [[name, shape.describe()] for name, shape in self._regions.items()]
        return {"kind": "part", "whole": self.whole.describe(), "regions": regions, "name": self.name}

    def __repr__(self) -> str:
        return f"(the region {self.name!r} of {self.whole!r})"


def _covers(shape: Domain, domain: Domain) -> bool:
    """Whether the domain was made from this very shape by removing and sweeping."""
    if isinstance(domain, Product) and (_covers(shape, domain.first) or _covers(shape, domain.second)):
        return True
    if isinstance(domain, Layers) and not any(domain.adds[1:]) and _covers(shape, domain.parts[0]):
        return True
    return shape is domain


def _widened(bounds: Bounds, frame: Bounds, share: float) -> Bounds:
    margins = {name: share * (high - low) for name, (low, high) in frame.items()}
    return {name: (low - margins[name], high + margins[name]) for name, (low, high) in bounds.items()}


def _point_in(domain: Domain | None) -> np.ndarray | None:
    if domain is None:
        return None
    low, high = np.transpose(list(domain.bounds.values()))
    points = low + (high - low) * np.random.default_rng(0).random((1024, len(low)))
    if (inside := domain._inside(dict(zip(domain.bounds, points.T, strict=True)))).any():
        return points[np.argmax(inside)]
    if quadrature.supports(domain) and len(rule := quadrature.volume_rule(domain, low, high, 1)):
        return rule.points[np.argmax(rule.weights)]
    return None


def _nearest(shapes: Sequence[Domain], points: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    rims = [shape.sample_boundary(shape.boundaries, 1024)[0] for shape in shapes]
    size = np.ptp(np.vstack(rims), axis=0)
    return (
        KDTree(np.vstack(rims) / size).query(np.nan_to_num(points / size, posinf=1e100, neginf=-1e100))[1]
        // 1024
    )
