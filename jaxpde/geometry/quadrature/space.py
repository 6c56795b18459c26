"""Rules in three dimensions."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from jaxpde.geometry.domain import Domain, Layers
from jaxpde.geometry.figures import Flat
from jaxpde.geometry.primitives.outline import Outline
from jaxpde.geometry.primitives.surfaces import Surfaces, unit
from jaxpde.geometry.quadrature.faces import surfaces_of
from jaxpde.geometry.quadrature.gauss import Floats, Orders, Rule, empty_rule, tensor_rule
from jaxpde.geometry.quadrature.line import SHIFTS, Extent, belongs
from jaxpde.geometry.quadrature.plane import Plane
from jaxpde.geometry.quadrature.tracing import plain_shapes, trace
from jaxpde.geometry.quadrature.window import Window, joints_beyond, outward

_CORNERS = np.array(list(product((False, True), repeat=3)))
_SECTIONS_KEPT = 1024


class Space:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.names = domain, domain.coordinates
        self.slack = np.array(list(domain._slack.values()))
        self.listed = [
            (id(shape), surface)
            for shape, reach in plain_shapes(domain)
            for surface in surfaces_of(shape, {name: reach[name] for name in self.names})
        ]
        self.surfaces = Surfaces.of([surface for _, surface in self.listed])
        self._reach = np.vstack([self.surfaces.low.T, -self.surfaces.high.T]).copy()
        self._sections: dict[tuple, Plane] = {}

    def is_full(self, low: Floats, high: Floats, sides: str) -> bool:
        if (axis := _flat_axis(low, high)) is not None:
            return self._section(axis, low, high, sides).is_full(_less(low, axis), _less(high, axis), sides)
        start, end = low + 2 * self.slack, high - 2 * self.slack
        if not len(rows := self._crossing(low + self.slack, high - self.slack)):
            return bool(self._inside(((start + end) / 2)[None])[0])
        if not self._inside(
            np.vstack([np.where(_CORNERS, end, start), self.surfaces.point[rows].clip(start, end)])
        ).all():
            return False
        window = self.window(low, high)
        if window is None:
            return False
        layers = window.sweep().layers
        return bool(np.sum(layers.mass * (layers.end - layers.start)) >= 1 - 4 * window.margin.sum())

    def extent(self, low: Floats, high: Floats, sides: str) -> Extent:
        if (axis := _flat_axis(low, high)) is not None:
            found = self._section(axis, low, high, sides).extent(_less(low, axis), _less(high, axis), sides)
            return found and (
                np.insert(found[0], axis, low[axis]).tolist(),
                np.insert(found[1], axis, low[axis]).tolist(),
            )
        held = _CORNERS[self._inside(np.where(_CORNERS, high - 2 * self.slack, low + 2 * self.slack))]
        least, most = list(low), list(high)
        if not len(self._crossing(low + self.slack, high - self.slack)):
            return (least, most) if len(held) > 4 else None
        for axis in np.flatnonzero(held.all(axis=0) | ~held.any(axis=0)).tolist():
            window = self.window(low, high, last=axis)
            if window is None or not len((layers := window.sweep().layers).start):
                return None
            least[axis] += layers.start[0] * window.size[axis]
            most[axis] -= (1 - layers.end[-1]) * window.size[axis]
        return least, most

    def volume(self, low: Floats, high: Floats, order: Orders, sides: str) -> Rule:
        if (axis := _flat_axis(low, high)) is not None:
            plane = self._section(axis, low, high, sides)
            rule = plane.volume(_less(low, axis), _less(high, axis), _less(order, axis), sides)
            return Rule(np.insert(rule.points, axis, low[axis], axis=1), rule.weights)
        if (window := self.window(low, high)) is not None:
            return window.volume(order)
        return tensor_rule(low, high, order) if self.is_full(low, high, sides) else empty_rule(3)

    def boundary(self, low: Floats, high: Floats, order: Orders) -> list[tuple[str, Rule]]:
        rows = self._crossing(low - self.slack, high + self.slack)
        return [found for row in rows.tolist() for found in self._on_surface(row, low, high, order)]

    def flats(self) -> list[list[float]]:
        low, high = np.transpose(list(self.domain.bounds.values())).tolist()
        found: list[list[float]] = [[], [], []]
        for row, axis in np.argwhere(self.surfaces.low == self.surfaces.high).tolist():
            position = float(self.surfaces.low[row, axis])
            if position not in found[axis] and any(self._on_surface(row, low, high, (1, 1, 1))):
                found[axis].append(position)
        for shape, _ in plain_shapes(self.domain):
            vertices = shape._vertices()
            if isinstance(shape, Flat):
                vertices = [corner.point for corner in Plane(shape._outline, (0, 0)).corners()]
            for name, column in zip(shape.bounds, np.transpose(vertices), strict=False):
                axis = self.names.index(name)
                found[axis] += column[(low[axis] <= column) & (column <= high[axis])].tolist()
        return found

    def _on_surface(self, row: int, low: Floats, high: Floats, order: Orders) -> Iterator[tuple[str, Rule]]:
        (owner, surface), own = self.listed[row], _as_seen(self.surfaces[[row]], low, high, self.slack)
        start, end = np.maximum(low, own.low[0]), np.minimum(high, own.high[0])
        level = own.high[0] - own.low[0] <= self.slack
        if not surface.name or ((end - start <= self.slack) & ~level).any():
            return
        start[level] = end[level] = own.low[0, level]
        give = np.where(level, -self.slack, self.slack)
        if not level.any() and not own.cross(start + give, end - give)[0]:
            return
        others = self._crossing(start + give, end - give)
        others = others[others != row]
        if (domain := self._near(start, end)) is None:
            return
        if not len(others) and level.any():
            plain = tensor_rule(start.tolist(), end.tolist(), order)
            middle = ((start + end) / 2)[None]
            normal = own.normal * outward(domain, self.names, middle, own.normal, self.slack, owner, surface)
            size = len(plain) if normal.any() else 0
            rule = Rule(plain.points[:size], plain.weights[:size], np.tile(unit(normal) + 0.0, (size, 1)))
            joints = joints_beyond(domain, self.names, rule.points, unit(normal), self.slack)
        else:
            surfaces = own + self.surfaces[others]
            window = Window(domain, self.names, surfaces, start, end, self.slack, _axes(own, start, end))
            rule, joints = window.boundary(0, surface, owner, order)
        assert rule.normals is not None
        kept = np.ones(len(rule), bool)
        for axis in np.flatnonzero(level).tolist():
            facing = [belongs(start[axis], sign, low[axis], high[axis], self.slack[axis]) for sign in (1, -1)]
            kept = np.where(rule.normals[:, axis] > 0, *facing)
        for name in [""] if joints is None else set(joints.tolist()):
            if (mine := kept if joints is None else kept & (joints == name)).any():
                yield name or surface.name, Rule(rule.points[mine], rule.weights[mine], rule.normals[mine])

    def _inside(self, points: np.ndarray) -> np.ndarray:
        near = self._near(points.min(axis=0), points.max(axis=0))
        if near is None:
            return np.zeros(len(points), bool)
        return near._inside(dict(zip(self.names, points.T, strict=True)))

    def _near(self, low: Floats | np.ndarray, high: Floats | np.ndarray) -> Domain | None:
        ends = zip((low - 4 * self.slack).tolist(), (high + 4 * self.slack).tolist(), strict=True)
        return self.domain._near(dict(zip(self.names, ends, strict=True)))

    def _crossing(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The rows of the surfaces that may pass through a box."""
        rows = np.logical_and.reduce(self._reach <= np.concatenate([high, -low])[:, None]).nonzero()[0]
        return rows[self.surfaces[rows].cross(low, high)] if len(rows) else rows

    def window(self, low: Floats, high: Floats, last: int | None = None) -> Window | None:
        """None if no surface passes through the box. `last` is the axis along which slices are stepped."""
        rows = self._crossing(low + self.slack, high - self.slack)
        if not len(rows) or (domain := self._near(low, high)) is None:
            return None
        start, end, surfaces = np.array(low), np.array(high), self.surfaces[rows]
        axes = _axes(surfaces, start, end)
        if last is not None:
            axes = [*(axis for axis in axes if axis != last), last]
        return Window(domain, self.names, surfaces, start, end, self.slack, axes)

    def _section(self, axis: int, low: Floats, high: Floats, sides: str) -> Plane:
        """The plane of a flat window, with the shapes near that window."""
        near, value, slack = self._near(low, high), low[axis], _less(self.slack.tolist(), axis)
        key = axis, value, sides, near and tuple(id(shape) for shape, _, _ in near._shapes(near.bounds))
        if key not in self._sections:
            if len(self._sections) >= _SECTIONS_KEPT:
                self._sections.clear()
            level = np.abs(self.surfaces.table[:, :2, axis] - value).max(axis=1) <= self.slack[axis]
            shifts = [sign * self.slack[axis] for sign in SHIFTS[sides][: 2 if level.any() else 1]]
            cuts = [near and near._section(self.names[axis], value, shift) for shift in shifts]
            section = Layers.of(cuts, [True] * len(cuts))
            if sides == "both" and len(cuts) == 2:
                section = Layers.of([cuts[0], Layers.of(cuts, [True, False])], [True, False])
            outline = Outline([]) if section is None else trace(section, _less(self.names, axis), slack)
            self._sections[key] = Plane(outline, slack)
        return self._sections[key]


def _as_seen(surface: Surfaces, low: Floats, high: Floats, slack: np.ndarray) -> Surfaces:
    """In a tiny box at its pole, a round surface is flat to rounding: there it is taken for a plane."""
    if not (radius := surface.radius[0]):
        return surface
    reach = surface.squares[0] * np.maximum(surface.point[0] - low, high - surface.point[0])
    axis = int(np.argmax(reach))
    if np.sum(np.delete(reach, axis) ** 2) > radius * slack[axis] or high[axis] - low[axis] > radius:
        return surface
    pole = surface.point.copy()
    pole[0, axis] += np.copysign(radius, low[axis] - pole[0, axis])
    plane = Surfaces.planes(pole, np.eye(3)[[axis]])
    plane.low[:], plane.high[:] = surface.low, surface.high
    plane.low[0, axis] = plane.high[0, axis] = pole[0, axis]
    return plane


def _axes(surfaces: Surfaces, low: np.ndarray, high: np.ndarray) -> list[int]:
    """Lines run most nearly across the surfaces, and slices are stepped most nearly along them."""
    start, end = np.maximum(surfaces.low, low), np.minimum(surfaces.high, high)
    size = np.where(high > low, high - low, 1.0)
    slopes = unit((np.abs(surfaces.gradient(start)) + np.abs(surfaces.gradient(end))) * size)
    facing = unit(np.abs(surfaces.gradient((start + end) / 2)) * size)
    weight = np.where(surfaces.radius > 0, 2.0, 1.0)[:, None]
    return np.argsort(-(weight * (slopes + facing)).sum(axis=0), kind="stable").tolist()


def _flat_axis(low: Floats, high: Floats) -> int | None:
    return next((axis for axis in range(3) if low[axis] == high[axis]), None)


def _less(values: Floats | Orders | tuple[str, ...], axis: int) -> list:
    return [*values[:axis], *values[axis + 1 :]]
