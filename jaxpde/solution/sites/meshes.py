"""A site on the mesh of a solution that has one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import permutations

import numpy as np
from jaxtyping import Float, Int

from jaxpde.geometry.mesh import Facets, Mesh
from jaxpde.geometry.pointset import ROUNDING, TIME
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.sites.simplices import Simplices
from jaxpde.solution.sites.site import Site, SiteRule, Windows, gauss_cube, lattice

_ORDERS = {0: (1, 1), 1: (4, 7, 12), 2: (4, 6, 9), 3: (3, 4, 6), 4: (3, 4, 6)}
# A section is moved by this share of the extent, so that it passes through no vertex.
_CLEARANCE = 1e-11


@dataclass(frozen=True, eq=False)
class MeshSite(Site):
    """Each simplex is a chart, as a collapsed cube. A time that the mesh lacks is one more parameter.

    `facing` is the normal's component along that time, on the first or last face of the domain.
    """

    approximation: Approximation = field(repr=False)
    fixed: Mapping[str, float]
    simplices: Simplices
    facing: float = 0.0

    @property
    def dimension(self) -> int:
        return self.simplices.dimension + self._runs_in_time

    @property
    def orders(self) -> tuple[int, ...]:
        return _ORDERS[self.dimension]

    def windows(self, tables: Iterable[str] = (), fineness: int = 1) -> Windows:
        count, shape = len(self.simplices), (len(self.simplices), self.simplices.dimension)
        if not self._runs_in_time:
            return Windows(np.arange(count), np.zeros(shape), np.ones(shape))
        ends = self.approximation.domain.bounds[TIME]
        knots = self.approximation.knots(tables)[self.approximation.domain.coordinates.index(TIME)]
        times = np.unique(np.clip([*ends, *knots, *getattr(self.approximation.ansatz, "times", ())], *ends))
        lives = _lifetimes(self.approximation)[self.simplices.cells].clip(*ends)
        first, last = np.searchsorted(times, lives.T)
        charts = np.repeat(np.arange(count), last - first)
        steps = np.arange(len(charts)) - (np.cumsum(last - first) - last)[charts]
        cube = np.zeros((len(charts), shape[1]))
        return Windows(
            charts, np.column_stack([cube, times[steps]]), np.column_stack([cube + 1, times[steps + 1]])
        )

    def nodes(self, charts: np.ndarray, parameters: np.ndarray) -> Nodes:
        times = parameters[:, -1] if self._runs_in_time else None
        return self._nodes(charts, _collapsed(parameters[:, : self.simplices.dimension]), times)

    def density(self, charts: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        cube = parameters[:, : self.simplices.dimension]
        narrowing = np.cumprod(1 - cube[:, :-1], axis=1).prod(axis=1)
        return narrowing * self.simplices.density(charts, _collapsed(cube))

    def rule(self, windows: Windows, order: int) -> SiteRule:
        shares, weights = gauss_cube(order, self.dimension)
        which, own = np.divmod(np.arange(windows.size * len(weights)), len(weights))
        return self.weighed(windows, which, shares[own], weights[own])

    def rim(self, windows: Windows, order: int) -> SiteRule:
        shares = lattice(np.linspace(0, 1, order), self.dimension)
        which, own = np.divmod(np.arange(windows.size * len(shares)), len(shares))
        parameters = windows.place(which, shares[own])
        return SiteRule(
            self.nodes(windows.charts[which], parameters), np.zeros(len(which)), which, parameters
        )

    def spans(self, windows: Windows) -> np.ndarray:
        corners = self.simplices.mesh.corners[self.simplices.cells[windows.charts]]
        lengths = windows.high[:, -1] - windows.low[:, -1] if self._runs_in_time else np.inf
        return self._with_time(np.ptp(corners, axis=1), lengths)

    def closer(self, windows: Windows, order: int) -> SiteRule:
        return self.rim(Windows(windows.charts, *np.clip(windows[1:], *self.limits)), order)

    def tiles(self, charts: np.ndarray, steps: int) -> tuple[Nodes, Int[np.ndarray, "n k+1"]]:
        """These simplices as smaller ones, `steps` to an edge: the vertices, and each one's numbers."""
        shares, parts = _subdivision(self.simplices.dimension, steps)
        nodes = self._nodes(np.repeat(charts, len(shares)), np.tile(shares, (len(charts), 1)), None)
        return nodes, (len(shares) * np.arange(len(charts))[:, None, None] + parts).reshape(
            -1, parts.shape[1]
        )

    def _nodes(self, charts: np.ndarray, shares: np.ndarray, times: np.ndarray | None) -> Nodes:
        simplices, names = self.simplices, self.approximation.domain.coordinates
        cells, barycentric = simplices.cells[charts], simplices.barycentric(charts, shares)
        places = simplices.mesh.place(barycentric[:, None], cells)[:, 0]
        points = self._with_time(places, 0.0 if times is None else times)
        points[:, [names.index(name) for name in self.fixed]] = list(self.fixed.values())
        normals = None
        if simplices.sides is not None or self.facing:
            normals = self._with_time(
                0 * places if self.facing else simplices.normals(charts, barycentric), self.facing
            )
        regions = simplices.mesh.regions[cells] if self.approximation.scope.regions else None
        return Nodes(points, normals, regions, cells, barycentric)

    def _with_time(self, columns: np.ndarray, times: np.ndarray | float) -> np.ndarray:
        names = self.approximation.domain.coordinates
        return (
            columns
            if columns.shape[1] == len(names)
            else np.insert(columns, names.index(TIME), times, axis=1)
        )

    @property
    def _runs_in_time(self) -> bool:
        return (
            self.simplices.mesh.dimension < len(self.approximation.domain.bounds) and TIME not in self.fixed
        )

    @property
    def limits(self) -> np.ndarray:
        in_time = [self.approximation.domain.bounds[TIME]] if self._runs_in_time else []
        return np.reshape([(0, 1)] * self.simplices.dimension + in_time, (-1, 2)).T


def mesh_sites(
    approximation: Approximation,
    mesh: Mesh,
    names: Sequence[str],
    on_edges: bool,
    fixed: Mapping[str, float],
    home: Sequence[int],
) -> list[MeshSite]:
    """Within `home`: the named boundaries and interfaces, the named regions, or with no names the whole."""
    domain, regions = approximation.domain, list(approximation.scope.regions)
    meshed = [name for name in domain.coordinates if name != TIME or mesh.dimension == len(domain.bounds)]
    found: list[tuple[Simplices, Mapping[str, float], float]] = []
    lives = _lifetimes(approximation)

    def living(held: Mapping[str, float]) -> np.ndarray:
        time = held.get(TIME, np.nan)
        return np.isin(mesh.regions, home) & ~((lives[:, 0] >= time) | (lives[:, 1] < time))

    if on_edges:
        cells, sides = _facets(approximation, mesh, names, meshed)
        found.append(
            (Simplices.of_facets(mesh, Facets(cells[kept := living(fixed)[cells]], sides[kept])), fixed, 0.0)
        )
        for end, name in enumerate((f"{TIME}_min", f"{TIME}_max")):
            if name in names and TIME not in (*meshed, *fixed):
                face = {**fixed, TIME: domain.bounds[TIME][end]}
                found.append((Simplices.of_cells(mesh, np.flatnonzero(living(face))), face, 2.0 * end - 1))
    else:
        chosen = np.isin(mesh.regions, [regions.index(name) for name in names], invert=not names)
        found.append((Simplices.of_cells(mesh, np.flatnonzero(chosen & living(fixed))), fixed, 0.0))
    sites = []
    for simplices, held, facing in found:
        for name in (name for name in held if name in meshed):
            if not simplices.dimension:
                raise ValueError(
                    f"A boundary has no extent left to be taken at one {name}. Leave {name} out."
                )
            (low, high), axis = domain.bounds[name], meshed.index(name)
            clearance = _CLEARANCE * (1 + axis) * (high - low) + ROUNDING * max(abs(low), abs(high))
            simplices = simplices.section(axis, min(held[name] + clearance, high - clearance))
        sites += [MeshSite(approximation, held, simplices, facing)] if len(simplices) else []
    return sites


def _lifetimes(approximation: Approximation) -> Float[np.ndarray, "cells 2"]:
    """The time after which each cell is part of the mesh, and the last at which it is."""
    assert approximation.mesh is not None
    always = np.broadcast_to([-np.inf, np.inf], (len(approximation.mesh), 2))
    return getattr(approximation.ansatz, "lifetimes", always)


def _facets(approximation: Approximation, mesh: Mesh, names: Sequence[str], meshed: Sequence[str]) -> Facets:
    regions, found = list(approximation.scope.regions), [mesh.on_boundary(names)]
    for pair in (pair for name in names for pair in approximation.interfaces.get(name, ())):
        found.append(mesh.between(*map(regions.index, pair))[0])
    for axis in np.flatnonzero(mesh.periods).tolist():  # whose ends are no boundary of the mesh
        for end, value in zip(("min", "max"), approximation.domain.bounds[meshed[axis]], strict=True):
            if f"{meshed[axis]}_{end}" in names:
                there = np.abs(mesh.corners[..., axis] - value) < 1e-9 * mesh.periods[axis]
                found.append(
                    Facets(*np.nonzero((there.sum(axis=1, keepdims=True) == mesh.dimension) & ~there))
                )
    return Facets(*np.unique(np.concatenate(found, axis=1), axis=1))


def _collapsed(cube: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "n k+1"]:
    """Duffy's map: each parameter takes its share of what those before it have left."""
    left = np.cumprod(np.column_stack([np.ones(len(cube)), 1 - cube]), axis=1)
    return np.column_stack([left[:, :-1] * cube, left[:, -1]])


@cache
def _subdivision(dimension: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Freudenthal's: the simplices of a cube's grid whose coordinates never rise from one to the next."""
    unit = np.eye(dimension, dtype=int)
    paths = np.cumsum([[0 * unit[0], *unit[list(turn)]] for turn in permutations(range(dimension))], axis=1)
    parts = (lattice(np.arange(steps), dimension)[:, None, None] + paths).reshape(-1, *paths.shape[1:])
    parts = parts[(np.diff(parts, axis=2) <= 0).all(axis=(1, 2))]
    points, numbers = np.unique(parts.reshape(-1, dimension), axis=0, return_inverse=True)
    return -np.diff(points, axis=1, prepend=steps, append=0) / steps, numbers.reshape(-1, dimension + 1)
