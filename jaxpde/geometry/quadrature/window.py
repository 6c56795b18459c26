"""A box in space with the surfaces that pass through it, and the lines that are cast through it."""

from collections.abc import Sequence

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.primitives.surfaces import Surface, Surfaces, unit
from jaxpde.geometry.quadrature.gauss import Orders, Rule, gauss
from jaxpde.geometry.quadrature.scene import Scene, X
from jaxpde.geometry.quadrature.sweep import Runs, Sweep

_CROSSINGS_AT_ONCE = 2**19
# Where a surface turns away from the lines, a volume has a square root and an area its reciprocal.
_VOLUME_FOLDS, _SURFACE_FOLDS = 10.0, 13.0


class Window:
    """`axes` are those of the lines, of their steps within a slice, and of the slices."""

    def __init__(
        self,
        domain: Domain,
        coordinates: Sequence[str],
        surfaces: Surfaces,
        low: np.ndarray,
        high: np.ndarray,
        slack: np.ndarray,
        axes: Sequence[int],
    ) -> None:
        self.domain, self.coordinates, self.axes = domain, coordinates, list(axes)
        self.low, self.size, self.slack = low, np.where(high > low, high - low, 1e6 * slack), slack
        self.surfaces, self.local = surfaces, surfaces.local(low, self.size, self.axes)
        self.margin = (slack / self.size)[self.axes]

    def sweep(self) -> Sweep:
        return Sweep(Scene(self.local, self.margin, self.slack.max()), self.runs)

    def volume(self, order: Orders) -> Rule:
        counts = [order[axis] for axis in self.axes]
        y, z, weights = self.sweep().lines(counts, _VOLUME_FOLDS)
        line, start, end, _ = self.runs(y, z)
        shares, along = gauss(counts[0])
        x = start[:, None] + (end - start)[:, None] * shares
        weights = (weights[line] * (end - start) * self.size.prod())[:, None] * along
        return Rule(self.points(x, y[line, None], z[line, None]), weights.ravel())

    def boundary(
        self, row: int, surface: Surface, owner: int, order: Orders
    ) -> tuple[Rule, np.ndarray | None]:
        """A rule on the part of one surface that bounds the domain, and the joints beyond its points."""
        own, local = self.surfaces[[row]], self.local[[row]]

        def landings(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
            x = _crossings(local, y, z, 4 * self.margin)
            line, branch = np.nonzero((x >= -2 * self.margin[0]) & (x <= 1 + 2 * self.margin[0]))
            points = self.points(x[line, branch], y[line], z[line])
            normals = unit(own.gradient(points))
            side = outward(self.domain, self.coordinates, points, normals, self.slack, owner, surface)
            return tuple(
                column[side != 0] for column in (line, branch, points, side[:, None] * normals + 0.0)
            )

        def probe(y: np.ndarray, z: np.ndarray) -> Runs:
            line, branch, points, normals = landings(y, z)
            kind = 2.0 * branch + (normals[:, self.axes[0]] > 0)
            if (joints := self._joints(points, normals)) is not None:
                kind += 4 * np.unique(joints, return_inverse=True)[1]
            return Runs(line, kind, kind + 1, np.column_stack([2 * row + branch] * 2))

        sweep = Sweep(Scene(self.local, self.margin, self.slack.max(), row), probe)
        y, z, weights = sweep.lines([order[axis] for axis in self.axes], _SURFACE_FOLDS)
        line, _, points, normals = landings(y, z)
        slope = np.abs(normals[:, self.axes[0]])
        weights = weights[line] * self.size[self.axes[1:]].prod() / np.where(slope > 0, slope, 1)
        return Rule(points, weights, normals), self._joints(points, normals)

    def _joints(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray | None:
        return joints_beyond(self.domain, self.coordinates, points, normals, self.slack)

    def points(self, *local: np.ndarray) -> np.ndarray:
        points = np.empty((3, *local[0].shape))
        for axis, column in zip(self.axes, local, strict=True):
            points[axis] = self.low[axis] + self.size[axis] * column
        return points.reshape(3, -1).T

    def runs(self, y: np.ndarray, z: np.ndarray) -> Runs:
        """The stretches of each line that lie in the domain."""
        step = max(_CROSSINGS_AT_ONCE // len(self.local), 1)
        if len(y) > step:
            batches = [(at, self.runs(y[at : at + step], z[at : at + step])) for at in range(0, len(y), step)]
            return Runs(
                *map(np.concatenate, zip(*((runs.line + at, *runs[1:]) for at, runs in batches), strict=True))
            )
        slack = self.margin[0]
        x = _crossings(self.local, y, z, 4 * self.margin + 1e-9)
        cuts = (x > slack) & (x < 1 - slack)
        x = np.where(cuts, x, 1.0)
        sources = np.argsort(x, axis=1, kind="stable")[:, : cuts.sum(axis=1).max(initial=0)]
        stops = np.ones((len(y), sources.shape[1] + 2))
        stops[:, 0], stops[:, 1:-1] = 0, np.take_along_axis(x, sources, axis=1)
        numbers = np.full(stops.shape, -1)
        numbers[:, 1:-1] = np.where(stops[:, 1:-1] < 1, sources, -1)
        line, at = np.nonzero(np.diff(stops, axis=1) > slack)
        middles = self.points((stops[line, at] + stops[line, at + 1]) / 2, y[line], z[line])
        inside = self.domain._inside(dict(zip(self.coordinates, middles.T, strict=True)))
        continued = np.concatenate([[False], inside[1:] & inside[:-1] & (line[1:] == line[:-1]), [False]])
        first, last = at[inside & ~continued[: len(at)]], at[inside & ~continued[1 : len(at) + 1]] + 1
        line = line[inside & ~continued[: len(at)]]
        return Runs(
            line,
            stops[line, first],
            stops[line, last],
            np.column_stack([numbers[line, first], numbers[line, last]]),
        )


def _crossings(surfaces: Surfaces, y: np.ndarray, z: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """The x at which each line meets each branch of each surface within that surface's box, or NaN."""
    origin = np.column_stack([np.zeros(len(y)), y, z])[:, None]
    x = surfaces.hits(origin, X)
    low, high = surfaces.low - margin, surfaces.high + margin
    within = (
        (low[:, 1] <= y[:, None])
        & (y[:, None] <= high[:, 1])
        & (low[:, 2] <= z[:, None])
        & (z[:, None] <= high[:, 2])
    )
    x = np.where(within & (low[:, 0] <= x) & (x <= high[:, 0]), x, np.nan)
    return x.transpose(1, 2, 0).reshape(len(y), 2 * len(surfaces))


def outward(
    domain: Domain,
    coordinates: Sequence[str],
    points: np.ndarray,
    normals: np.ndarray,
    slack: np.ndarray,
    owner: int,
    surface: Surface,
) -> np.ndarray:
    """1 or -1 where the normal or its opposite leaves the domain through this surface, else 0."""
    step = unit(normals * slack) * slack
    behind, ahead, owners = domain._parting(
        *(dict(zip(coordinates, (points + s * step).T, strict=True)) for s in (-1, 1))
    )
    side = (behind.astype(float) - ahead) * (owners == owner)
    return side if surface.holds is None else side * surface.holds(points)


def joints_beyond(
    domain: Domain, coordinates: Sequence[str], points: np.ndarray, normals: np.ndarray, slack: np.ndarray
) -> np.ndarray | None:
    return domain._joints(dict(zip(coordinates, (points + unit(normals * slack) * slack).T, strict=True)))
