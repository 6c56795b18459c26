"""The shapes from which domains are built."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Box, Domain, Placed, Product, boundary_name, finite_numbers, plain_box
from jaxpde.geometry.figures import Flat, from_shapely
from jaxpde.geometry.pointset import ROUNDING, BoundaryPiece, Bounds, Columns
from jaxpde.geometry.primitives.edges import Edge, arcs
from jaxpde.geometry.primitives.outline import Outline
from jaxpde.geometry.primitives.polygons import check_simple, cross
from jaxpde.geometry.primitives.sampling import in_ball
from jaxpde.validation import check_positive


class Disk(Domain):
    """A disk, or a ball if the center has three or more coordinates. Its boundary is called `name`."""

    def __init__(self, center: Mapping[str, float], radius: float, name: str = "rim") -> None:
        if not isinstance(center, Mapping) or len(center) < 2:
            raise ValueError(
                f'A Disk\'s center names 2 or more coordinates, as in {{"x": 0, "y": 0}}, not {center!r}.'
            )
        check_positive("A Disk's radius", radius)
        self.center = {
            coordinate: finite_numbers(coordinate, value).item() for coordinate, value in center.items()
        }
        self.radius = float(radius)
        self.name = boundary_name(name)
        self.bounds = {c: (middle - self.radius, middle + self.radius) for c, middle in self.center.items()}

    def _inside(self, points: Columns) -> np.ndarray:
        return (
            np.sum([(points[c] - middle) ** 2 for c, middle in self.center.items()], axis=0) <= self.radius**2
        )

    def _pieces(self) -> list[BoundaryPiece]:
        rim, dimension = 2 * np.pi * self.radius, len(self.center)
        areas = {2: rim, 3: 2 * self.radius * rim}
        area = areas.get(dimension) or dimension * self._filled_volume() / self.radius
        return [BoundaryPiece(self.name, area, self._on_rim, self.bounds)]

    def _crossed(self, first: Columns, second: Columns) -> np.ndarray:
        return np.full(len(next(iter(first.values()))), self.name, object)

    def _with_names(self, names: Mapping[int, str]) -> Domain:
        return Disk(self.center, self.radius, names[0])

    def _fill(self, unit: np.ndarray) -> Columns:
        if len(self.center) <= 3:
            return super()._fill(unit)
        # In many coordinates a ball is a vanishing share of its box.
        offsets = self.radius * in_ball(unit)
        return {name: middle + offsets[:, axis] for axis, (name, middle) in enumerate(self.center.items())}

    def _filled_volume(self) -> float:
        if (dimension := len(self.center)) <= 3:
            return super()._filled_volume()
        return math.exp(
            dimension * math.log(math.sqrt(math.pi) * self.radius) - math.lgamma(dimension / 2 + 1)
        )

    def _section(self, coordinate: str, value: float, shift: float) -> Domain | None:
        offset = abs(value - self.center[coordinate])
        if offset >= self.radius - abs(shift):
            return None
        radius = math.sqrt((self.radius - offset) * (self.radius + offset))
        center = {name: middle for name, middle in self.center.items() if name != coordinate}
        if len(center) > 1:
            return Disk(center, radius, self.name)
        return plain_box(
            {name: (middle - radius, middle + radius) for name, middle in center.items()}, self.name
        )

    def _edges(self, reach: Bounds) -> list[Edge]:
        x, y = (self.center[name] for name in reach)
        start = (x + self.radius, y)
        return arcs((x, y), self.radius, start, start, 2 * math.pi, self.name)

    def _reaches(self, points: Columns, margins: Mapping[str, float]) -> np.ndarray:
        return self._inside(
            {c: np.clip(m, points[c] - margins[c], points[c] + margins[c]) for c, m in self.center.items()}
        )

    def _rounding(self) -> float:
        return ROUNDING * max(abs(end) for ends in self.bounds.values() for end in ends)

    def _on_rim(self, unit: np.ndarray) -> Placed:
        angle = 2 * np.pi * unit[:, 0]
        direction = [np.cos(angle), np.sin(angle)]
        if len(self.center) > 2:  # even in the other coordinates is even in area
            heights = in_ball(unit[:, 1 : len(self.center) - 1])
            reach = np.sqrt((1 - np.sum(heights**2, axis=1)).clip(0))
            direction = [*(reach * part for part in direction), *heights.T]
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


class Cylinder(Product):
    """A disk swept along a third coordinate: `Cylinder({"x": 0, "y": 0}, radius=1, z=(0, 2))`.

    Its boundaries are `rim`, `z_min` and `z_max`. With `name`, all three form one boundary of that name,
    which suits a hole.
    """

    def __init__(
        self, center: Mapping[str, float], radius: float, name: str | None = None, **length: Sequence[float]
    ) -> None:
        if (
            not isinstance(center, Mapping)
            or len(center) != 2
            or len(length) != 1
            or set(length) & set(center)
        ):
            raise ValueError(
                "A Cylinder takes a center in two coordinates and a range of a third, as in "
                'Cylinder({"x": 0, "y": 0}, radius=1, z=(0, 2)).'
            )
        check_positive("A Cylinder's radius", radius)
        super().__init__(Disk(center, radius, "rim" if name is None else name), Box(name=name, **length))


class Polygon(Flat):
    """A polygon through the vertices `{"x": [...], "y": [...]}`, in either direction.

    `name` names its whole boundary or, as a list, each side: the first runs from the first vertex to
    the second. In place of the vertices it takes a Shapely polygon, as `read_domain` does.
    """

    def __new__(cls, vertices: Any = None, name: str | Sequence[str] = "edge") -> Any:
        if not hasattr(vertices, "geom_type"):
            return super().__new__(cls)
        return from_shapely(vertices, name=boundary_name(name))

    def __init__(self, vertices: Mapping[str, ArrayLike], name: str | Sequence[str] = "edge") -> None:
        if not isinstance(vertices, Mapping) or len(vertices) != 2:
            raise ValueError(
                'A Polygon takes two columns of vertices, as in {"x": [0, 1, 0], "y": [0, 0, 1]}.'
            )
        xs, ys = (finite_numbers(coordinate, column) for coordinate, column in vertices.items())
        if xs.ndim != 1 or xs.shape != ys.shape:
            raise ValueError(
                f"A Polygon's columns must be lists of one length, not {xs.shape} and {ys.shape}."
            )
        corners = xs + 1j * ys
        # Each axis is judged in its own unit, as one may be a time.
        scaled = xs / (np.abs(xs).max(initial=0) or 1) + 1j * ys / (np.abs(ys).max(initial=0) or 1)
        # A vertex given twice, as when the first is repeated at the end, adds no side.
        distinct = np.abs(np.roll(scaled, -1) - scaled) > 1e-12
        self._corners = corners[distinct]
        self._sides = np.roll(self._corners, -1) - self._corners
        check_simple(scaled[distinct])
        self.names = [
            boundary_name(n) for n in ([name] * len(self._sides) if isinstance(name, str) else name)
        ]
        if len(self.names) != len(self._sides):
            raise ValueError(f"The Polygon has {len(self._sides)} sides but {len(self.names)} names.")
        self.bounds = {c: (float(v.min()), float(v.max())) for c, v in zip(vertices, (xs, ys), strict=True)}

    @cached_property
    def _orientation(self) -> float:
        return float(np.sign(cross(self._corners - self._corners[0], self._sides).sum()))

    @cached_property
    def _outline(self) -> Outline:  # type: ignore[override]
        points = [(corner.real, corner.imag) for corner in self._corners.tolist()]
        following = points[1:] + points[:1]
        ends = (points, following) if self._orientation > 0 else (following, points)
        return Outline(list(map(Edge, *ends, self.names)))

    def _pieces(self) -> list[BoundaryPiece]:
        turn = -1j * self._orientation
        return [
            BoundaryPiece(
                edge.name,
                abs(side),
                partial(self._on_side, corner, side, turn * side / abs(side)),
                self._bounds_of(edge),
            )
            for edge, corner, side in zip(self._outline.edges, self._corners, self._sides, strict=True)
        ]

    def _with_names(self, names: Mapping[int, str]) -> Domain:
        return Polygon(
            self._columns(self._corners), [names.get(k, name) for k, name in enumerate(self.names)]
        )

    def _on_side(self, corner: complex, side: complex, normal: complex, unit: np.ndarray) -> Placed:
        points = corner + side * unit[:, 0]
        return self._columns(points), self._columns(np.full(len(unit), normal)), np.ones(len(unit), bool)

    def describe(self) -> dict[str, object]:
        vertices = {name: column.tolist() for name, column in self._columns(self._corners).items()}
        return {"kind": "polygon", "arguments": {"vertices": vertices, "name": self.names}}

    def __repr__(self) -> str:
        return f"Polygon({len(self._sides)} sides within {self.bounds})"
