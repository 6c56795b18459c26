"""The shapes from which domains are built."""

import keyword
import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.physics.domain import Columns, Domain, Piece, fill_box
from jaxpde.validation import check_positive

Placed = tuple[Columns, Columns, np.ndarray]


class Box(Domain):
    """A range per coordinate: `Box(x=(0, 1), t=(0, 2))`, with boundaries `x_min`, `x_max`, ...

    With `name`, all the faces form one boundary of that name, which suits a rectangular hole.
    """

    def __init__(self, *, name: str | None = None, **ranges: Sequence[float]) -> None:
        if not ranges:
            raise ValueError("A Box needs at least one range, as in Box(x=(0, 1)).")
        self.name = name if name is None else _boundary_name(name)
        self.bounds = {}
        for coordinate, ends in ranges.items():
            pair = _numbers(coordinate, ends)
            if pair.shape != (2,) or not pair[0] < pair[1]:
                raise ValueError(
                    f"The range of {coordinate} must be (low, high) with low < high, not {ends!r}."
                )
            self.bounds[coordinate] = (float(pair[0]), float(pair[1]))

    def _inside(self, points: Columns) -> np.ndarray:
        return np.all([(lo <= points[n]) & (points[n] <= hi) for n, (lo, hi) in self.bounds.items()], axis=0)

    def _pieces(self) -> list[Piece]:
        pieces = []
        for coordinate, (low, high) in self.bounds.items():
            face = {name: ends for name, ends in self.bounds.items() if name != coordinate}
            area = float(np.prod([end - start for start, end in face.values()]))
            for side, value, sign in ("min", low, -1.0), ("max", high, 1.0):
                place = partial(_on_face, face, coordinate, value, sign)
                pieces.append(Piece(self.name or f"{coordinate}_{side}", area, place))
        return pieces

    def describe(self) -> dict[str, object]:
        return {"kind": "box", "arguments": {**self.bounds, "name": self.name}}

    def __repr__(self) -> str:
        return f"Box({', '.join(f'{name}={ends}' for name, ends in self.bounds.items())})"


class Disk(Domain):
    """A disk, or a ball if the center has three coordinates. Its boundary is called `name`."""

    def __init__(self, center: Mapping[str, float], radius: float, name: str = "rim") -> None:
        if not isinstance(center, Mapping) or len(center) not in (2, 3):
            raise ValueError(
                f'A Disk\'s center names 2 or 3 coordinates, as in {{"x": 0, "y": 0}}, not {center!r}.'
            )
        check_positive("A Disk's radius", radius)
        self.center = {coordinate: _numbers(coordinate, value).item() for coordinate, value in center.items()}
        self.radius = float(radius)
        self.name = _boundary_name(name)
        self.bounds = {c: (middle - self.radius, middle + self.radius) for c, middle in self.center.items()}

    def _inside(self, points: Columns) -> np.ndarray:
        return (
            np.sum([(points[c] - middle) ** 2 for c, middle in self.center.items()], axis=0) <= self.radius**2
        )

    def _pieces(self) -> list[Piece]:
        rim = 2 * np.pi * self.radius
        return [Piece(self.name, rim if len(self.center) == 2 else 2 * self.radius * rim, self._on_rim)]

    def _on_rim(self, unit: np.ndarray) -> Placed:
        angle = 2 * np.pi * unit[:, 0]
        direction = [np.cos(angle), np.sin(angle)]
        if len(self.center) == 3:  # even in height is even in area
            height = 2 * unit[:, 1] - 1
            direction = [*(np.sqrt(1 - height**2) * part for part in direction), height]
        normals = dict(zip(self.center, direction, strict=True))
        points = {c: middle + self.radius * normals[c] for c, middle in self.center.items()}
        return points, normals, np.ones(len(unit), bool)

    def describe(self) -> dict[str, object]:
        return {
            "kind": "disk",
            "arguments": {"center": self.center, "radius": self.radius, "name": self.name},
        }

    def __repr__(self) -> str:
        return f"Disk(center={self.center}, radius={self.radius})"


class Polygon(Domain):
    """A polygon through the vertices `{"x": [...], "y": [...]}`, in either direction.

    `name` names its whole boundary or, as a list, each side: the first runs from the first vertex to
    the second.
    """

    def __init__(self, vertices: Mapping[str, ArrayLike], name: str | Sequence[str] = "edge") -> None:
        if not isinstance(vertices, Mapping) or len(vertices) != 2:
            raise ValueError(
                'A Polygon takes two columns of vertices, as in {"x": [0, 1, 0], "y": [0, 0, 1]}.'
            )
        xs, ys = (_numbers(coordinate, column) for coordinate, column in vertices.items())
        if xs.ndim != 1 or xs.shape != ys.shape:
            raise ValueError(
                f"A Polygon's columns must be lists of one length, not {xs.shape} and {ys.shape}."
            )
        corners = xs + 1j * ys
        # A vertex given twice, as when the first is repeated at the end, adds no side.
        self._corners = corners[
            np.abs(np.roll(corners, -1) - corners) > 1e-12 * np.abs(corners).max(initial=0)
        ]
        self._sides = np.roll(self._corners, -1) - self._corners
        _check_simple(self._corners, self._sides)
        self.names = [
            _boundary_name(n) for n in ([name] * len(self._sides) if isinstance(name, str) else name)
        ]
        if len(self.names) != len(self._sides):
            raise ValueError(f"The Polygon has {len(self._sides)} sides but {len(self.names)} names.")
        self.bounds = {c: (float(v.min()), float(v.max())) for c, v in zip(vertices, (xs, ys), strict=True)}

    def _inside(self, points: Columns) -> np.ndarray:
        x, y = (points[coordinate] for coordinate in self.bounds)
        inside = np.zeros(x.shape, bool)
        for a, b in zip(self._corners, np.roll(self._corners, -1), strict=True):
            if a.imag != b.imag:
                crossing = a.real + (y - a.imag) * (b.real - a.real) / (b.imag - a.imag)
                inside ^= ((a.imag > y) != (b.imag > y)) & (x < crossing)
        return inside

    def _pieces(self) -> list[Piece]:
        turn = -1j * np.sign(_cross(self._corners - self._corners[0], self._sides).sum())
        return [
            Piece(name, abs(side), partial(self._on_side, corner, side, turn * side / abs(side)))
            for name, corner, side in zip(self.names, self._corners, self._sides, strict=True)
        ]

    def _on_side(self, corner: complex, side: complex, normal: complex, unit: np.ndarray) -> Placed:
        points = corner + side * unit[:, 0]
        return self._columns(points), self._columns(np.full(len(unit), normal)), np.ones(len(unit), bool)

    def _columns(self, points: np.ndarray) -> Columns:
        return dict(zip(self.bounds, (points.real, points.imag), strict=True))

    def describe(self) -> dict[str, object]:
        vertices = {name: column.tolist() for name, column in self._columns(self._corners).items()}
        return {"kind": "polygon", "arguments": {"vertices": vertices, "name": self.names}}

    def __repr__(self) -> str:
        return f"Polygon({len(self._sides)} sides within {self.bounds})"


def from_description(description: Mapping[str, Any]) -> Domain:
    """The inverse of `Domain.describe`."""
    kind = description["kind"]
    if "parts" in description:
        combine = {"-": operator.sub, "|": operator.or_, "*": operator.mul}[kind]
        return combine(*map(from_description, description["parts"]))
    return {"box": Box, "disk": Disk, "polygon": Polygon}[kind](**description["arguments"])


def check_name(what: str, name: object) -> None:
    """Coordinates and fields are read as `at.name`, so their names must be able to stand there."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise ValueError(f"The {what} name {name!r} cannot be read as at.{name}. Use letters and digits.")


def _on_face(
    face: Mapping[str, tuple[float, float]], coordinate: str, value: float, sign: float, unit: np.ndarray
) -> Placed:
    ones = np.ones(len(unit))
    return fill_box(face, unit) | {coordinate: value * ones}, {coordinate: sign * ones}, ones > 0


def _numbers(coordinate: str, values: Any) -> np.ndarray:
    check_name("coordinate", coordinate)
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"The values of {coordinate} must be finite numbers, not {values!r}.")
    return array.astype(float)


def _boundary_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise ValueError(f"A boundary's name must be text, not {name!r}.")
    return name


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.conj(a) * b).imag


def _check_simple(corners: np.ndarray, sides: np.ndarray) -> None:
    if len(corners) < 3:
        raise ValueError("A Polygon needs at least three distinct vertices.")
    # straddles[i, j]: the two ends of side j lie on opposite sides of the line through side i.
    left = _cross(sides[:, None], corners - corners[:, None])
    noise = 1e-12 * np.abs(sides)[:, None] * np.abs(corners).max()
    sign = np.sign(left) * (np.abs(left) > noise)
    straddles = sign * np.roll(sign, -1, axis=1) < 0
    if (crossed := np.argwhere(straddles & straddles.T)).size:
        first, second = crossed[0] + 1
        raise ValueError(
            f"Sides {first} and {second} of the Polygon cross. List the vertices in order around it."
        )
    if not sign.any():
        raise ValueError("The Polygon's vertices lie on one line, so it is empty.")
