"""Where the picture changes as a plane, and a line in that plane, sweep through the unit cube.

Lines run along x. They are stepped along y within a slice, and slices are stepped along z.
"""

import numpy as np

from jaxpde.geometry.primitives.surfaces import Surfaces, common_line, common_points, dot, unit

X, Y, Z = np.eye(3)
_WALLS = Surfaces.planes(np.array([0 * X, X, 0 * Y, Y]), np.array([X, X, Y, Y]))
_WALLS.low[:], _WALLS.high[:] = _WALLS.point, 1 - _WALLS.normal + _WALLS.point


class Scene:
    """Surfaces, and the curves in which they meet one another and the cube, or turn away from the lines.

    With `only`, just the curves on that surface. `slack` is rounding on each axis, and `graze` as a length.
    """

    def __init__(self, surfaces: Surfaces, slack: np.ndarray, graze: float, only: int | None = None) -> None:
        self.surfaces, self.slack, self.graze = surfaces, slack, graze
        self.margin = 4 * slack + 1e-9
        solid = surfaces + _WALLS
        self.solids = len(solid)
        own = np.arange(len(surfaces)) if only is None else np.array([only])
        first, second = np.nonzero(self._touch(solid.low[own], solid.high[own], solid))
        first = own[first]
        keep = first < second if only is None else first != second
        self.rounds = own[surfaces.radius[own] > 0]
        turning = self.rounds[surfaces.squares[self.rounds, 0] > 0]
        self.all = solid + Surfaces.planes(surfaces.point[turning], np.tile(X, (len(turning), 1)))
        first = np.concatenate([first[keep], turning])
        second = np.concatenate([second[keep], len(solid) + np.arange(len(turning))])
        # Of a pair, the flatter comes first: in a slice it is a line, or two, unless both are circles.
        roundness = (self.all.squares[:, :2] > 0).sum(axis=1)
        self.pairs = np.where(roundness[first] <= roundness[second], [first, second], [second, first])
        self.first, self.second = self.all[self.pairs[0]], self.all[self.pairs[1]]
        self.low = np.maximum(np.maximum(self.first.low, self.second.low), 0)
        self.high = np.minimum(np.minimum(self.first.high, self.second.high), 1)

    def heights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The heights at which slices change; and the square-root branch points, with the curve of each."""
        curves, rows = np.nonzero(self._touch(self.low, self.high, self.all)[:, : self.solids])
        keep = (rows != self.pairs[0, curves]) & (rows != self.pairs[1, curves])
        curves, thirds = curves[keep], self.all[rows[keep]]
        turning, tangents = self._turning_planes()
        crossings, curves, thirds = len(curves), np.concatenate([curves, turning]), thirds + tangents
        points, which = common_points([self.first[curves], self.second[curves], thirds], self.graze)
        low, high = np.maximum(self.low[curves], thirds.low), np.minimum(self.high[curves], thirds.high)
        stops = [points[self._within(points, low[which], high[which]), 2]]
        roots = (which >= crossings) & np.isfinite(points[:, 2])
        level = (self.first.radius == 0) & (self.first.normal[:, :2] == 0).all(axis=1)
        stops.append(self.first.point[level, 2])
        poles, carriers = [points[roots, 2]], [curves[which[roots]]]
        for index in self.rounds[self.all.squares[self.rounds, 2] > 0]:
            point, squares = self.all.point[index], self.all.squares[index]
            ends = point[2] + np.array([-1, 1]) * self.all.radius[index] / np.sqrt(squares[2])
            if (np.abs(point[:2] - 0.5) * (squares[:2] > 0) <= 0.5 + self.margin[:2]).all():
                stops.append(ends)
            on = np.flatnonzero((self.pairs == index).any(axis=0))
            poles.append(np.tile(ends, len(on)))
            carriers.append(np.repeat(on, 2))
        return np.concatenate(stops), np.concatenate(poles), np.concatenate(carriers)

    def stops(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each slice the y of every curve, or NaN; and the curve that each column is from."""
        first, curves = self.first, np.arange(len(self.first))
        normal, offset = first.normal, np.tile(dot(first.normal, first.point), (len(z), 1))
        if len(bent := np.flatnonzero(first.radius > 0)):
            normals, offsets = zip(*(self._lines(curve, z) for curve in bent.tolist()), strict=True)
            normal, offset = np.vstack([normal, *normals]), np.hstack([offset, *offsets])
            curves = np.concatenate([curves, np.repeat(bent, 2)])
        origin, along = common_line(normal, offset, Z, z[:, None])
        points = origin + self.second[curves].hits(origin, along)[..., None] * along
        y = np.where(self._within(points, self.low[curves], self.high[curves]), points[..., 1], np.nan)
        return np.hstack([*y]), np.tile(curves, 2)

    def _lines(self, curve: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two lines in each slice that hold the points where two round surfaces meet."""
        one, other = self.first[[curve]], self.second[[curve]]
        squares, centers = one.squares[0], one.point[0] * (1 - Z) + z[:, None] * Z
        with np.errstate(all="ignore"):
            if squares[:2].all():
                normal = 2 * squares * (other.point[0] - one.point[0]) * (1 - Z)
                step = (other.level(centers) - one.level(centers)) / np.sqrt(dot(normal, normal))
                steps = np.column_stack([step, np.full(len(z), np.nan)])
            else:
                normal = squares * (1 - Z)
                steps = np.sqrt(-one.level(centers) / normal.sum())[:, None] * [-1, 1]
        normal = unit(normal)
        return np.array([normal, normal]), dot(normal, one.point[0]) + steps

    def _turning_planes(self) -> tuple[np.ndarray, Surfaces]:
        """Curves, and planes through the points where they are level: there the normals agree in x, y."""
        curves = np.flatnonzero(self.second.radius > 0)
        one, other = self.first[curves], self.second[curves]
        circles = one.squares[:, :2].min(axis=1, keepdims=True) > 0
        toward = np.where(
            circles, other.point - one.point, one.normal[:, [0, 1, 2]] * other.squares[:, [1, 0, 2]]
        )
        normals, points = toward[:, [1, 0, 2]] * [-1, 1, 0], other.point
        if len(pipes := np.flatnonzero((one.radius > 0) & ~circles[:, 0])):
            own = (one.squares[pipes] > 0) * (1 - Z)
            curves = np.concatenate([curves, curves[pipes], curves[pipes]])
            normals = np.vstack([normals, own, 1 - Z - own])
            points = np.vstack([points, one.point[pipes], other.point[pipes]])
        keep = normals.any(axis=1)
        return curves[keep], Surfaces.planes(points[keep], normals[keep])

    def _touch(self, low: np.ndarray, high: np.ndarray, surfaces: Surfaces) -> np.ndarray:
        return (
            (low[:, None] <= surfaces.high + self.margin) & (surfaces.low - self.margin <= high[:, None])
        ).all(axis=2)

    def _within(self, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return ((low - self.margin <= points) & (points <= high + self.margin)).all(axis=-1)
