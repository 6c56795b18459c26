"""`mesh_of`: a grid or Netgen gives the cells, and the domain itself says what each cell and side is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxpde.geometry.domain import Box, Domain
from jaxpde.geometry.figures import Flat
from jaxpde.geometry.mesh import INSIDE, Facets, Mesh, simplex
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.meshing import netgen
from jaxpde.geometry.meshing.csg import Blueprint
from jaxpde.geometry.pointset import TIME, Columns
from jaxpde.geometry.primitives.outline import snapped
from jaxpde.geometry.quadrature.tracing import plain_shapes
from jaxpde.geometry.regions import locate
from jaxpde.geometry.shapes import Disk

# The most boxes in the grid of a plain box, and in one that follows many boxes.
_PLAIN_GRID, _LARGEST_GRID = 48, 2000
# Cells that are longer than this, over their width, stay so as they are refined.
_STRETCHED = 4
# Netgen's longest edge, as a share of the domain's extent, and of a period.
_SIZE, _SIZE_IN_PERIOD = 0.4, 0.25
# As a share of the extent: how closely vertices at the two ends of a period must agree.
_MATCHED = 1e-6


def why_no_mesh(domain: Domain, regions: Mapping[str, Domain]) -> str | None:
    """The reason that `mesh_of` would refuse the domain, if it is plain without meshing."""
    if TIME in domain.bounds:
        return f"A mesh fills space alone, and the domain has the coordinate {TIME}."
    if len(domain.bounds) > 3:
        return f"A mesh has at most three coordinates, and the domain has {len(domain.bounds)}."
    shapes = _shapes_in(domain, *regions.values())
    if not all(isinstance(shape, Box | Disk | Flat) for shape in shapes):
        return "A faceted solid cannot be meshed."
    if not all(isinstance(shape, Box) for shape in shapes) and not netgen.is_installed():
        return netgen.MISSING
    return None


def mesh_of(
    domain: Domain,
    regions: Mapping[str, Domain],
    *,
    periodic: Sequence[str] = (),
    seams: Sequence[Domain] = (),
    accuracy: float = 1e-6,
    seconds: float = math.inf,
) -> Mesh:
    """The coarsest well-shaped mesh of a domain, whose `regions` number its disjoint parts in order.

    Args:
        periodic: Coordinates whose two flat ends share their vertices. Those ends get no boundary's name.
        seams: Further shapes, whose edges the cells follow.
        accuracy: The error wanted of curved edges, as a share of their radius.
        seconds: How long Netgen may take.
    """
    if reason := why_no_mesh(domain, regions):
        raise ValueError(reason)
    degree = netgen.degree_for(accuracy, max(len(domain.bounds), 2))
    key = "mesh", str([shape.describe() for shape in (*regions.values(), *seams)]), tuple(periodic), degree
    if key not in domain._cache:
        parts, wraps = list(regions.values()), sorted(map(domain.coordinates.index, periodic))
        shapes = _shapes_in(domain, *parts, *seams)
        mesh = _grid(domain, shapes, wraps)
        if mesh is None:
            mesh = _by_netgen(domain, parts, seams, Blueprint(domain, shapes), wraps, degree, seconds)
        domain._cache[key] = _wrapped(_tagged(_in_regions(mesh, parts), domain), domain, wraps)
    return domain._cache[key]


def _shapes_in(*domains: Domain) -> list[Domain]:
    return list({id(shape): shape for domain in domains for shape, _ in plain_shapes(domain)}.values())


def _grid(domain: Domain, shapes: Sequence[Domain], wraps: Sequence[int]) -> Mesh | None:
    """A grid with a line at every side of a box, unless Netgen would do better."""
    if not all(isinstance(shape, Box) for shape in shapes) and len(domain.bounds) > 1:
        if netgen.is_installed():
            return None
        shapes = [shape for shape in shapes if isinstance(shape, Box)]
    lengths = np.ptp(list(domain.bounds.values()), axis=1)
    size = lengths.min() / (2 if len(lengths) > 1 else 4)
    while np.prod(np.maximum(np.round(lengths / size), 1)) > _PLAIN_GRID:
        size *= 1.1
    sizes, axes = np.minimum(size, lengths / np.where(np.isin(range(len(lengths)), wraps), 3, 1)), []
    for (name, (low, high)), step in zip(domain.bounds.items(), sizes, strict=True):
        ends = np.clip([low, high, *(end for s in shapes for end in s.bounds.get(name, ()))], low, high)
        stops = np.unique(snapped(ends, domain._slack[name]))
        runs = [np.linspace(a, b, max(round((b - a) / step), 1) + 1)[1:] for a, b in pairwise(stops)]
        axes.append(np.concatenate([stops[:1], *runs]))
    # A box that is small on two axes would draw slivers right across the grid.
    narrow = sum(
        np.diff(axis).min() < step / (2 * _STRETCHED) for axis, step in zip(axes, sizes, strict=True)
    )
    if len(axes) > 1 and (narrow > 1 or math.prod(map(len, axes)) > _LARGEST_GRID) and netgen.is_installed():
        return None
    mesh = grid_mesh(axes, ())
    units = sizes if sizes.max() > _STRETCHED * sizes.min() else np.ones(len(sizes))
    return replace(mesh, units=units).select(domain._inside(_columns(domain, mesh.corners.mean(axis=1))))


def _by_netgen(
    domain: Domain,
    parts: Sequence[Domain],
    seams: Sequence[Domain],
    plan: Blueprint,
    wraps: Sequence[int],
    degree: int,
    seconds: float,
) -> Mesh:
    """Its `regions` number the bodies, each of which lies in one part."""
    dimension = len(domain.bounds)
    ends = (np.transpose(list(domain.bounds.values())) - plan.origin) / plan.units
    found = netgen.run(
        "shapes",
        repr(domain),
        seconds,
        shapes=[
            *map(plan.tree, parts or [domain]),
            *(("common", plan.tree(domain), plan.tree(s)) for s in seams),
        ],
        dimension=dimension,
        periods={axis: ends[:, axis].tolist() for axis in wraps},
        nodes=simplex.nodes(dimension, degree),
        degree=degree,
        turn=netgen.TURN,
        size=min([_SIZE, *(_SIZE_IN_PERIOD * np.ptp(ends[:, axis]) for axis in wraps)]),
    )
    cells = found["cells"]
    mesh = Mesh.of(
        cells,
        found["corners"],
        found["bodies"],
        0 * cells,
        (),
        place=lambda _: found["places"],
        degree=degree,
    )
    return replace(
        mesh,
        corners=plan.origin + plan.units * mesh.corners,
        bends=plan.units * mesh.bends,
        units=plan.units / plan.units.max(),
    )


def _columns(domain: Domain, points: np.ndarray) -> Columns:
    return dict(zip(domain.bounds, points.T, strict=True))


def _in_regions(mesh: Mesh, parts: Sequence[Domain]) -> Mesh:
    if len(parts) < 2:
        return replace(mesh, regions=0 * mesh.regions)
    middles = mesh.place(np.full((1, mesh.dimension + 1), 1 / (mesh.dimension + 1)))[:, 0]
    return replace(mesh, regions=locate(parts, middles).astype(np.int32))


def _tagged(mesh: Mesh, domain: Domain) -> Mesh:
    """Each outer side is named by the shape that parts the points just within it from those just beyond."""
    facets, count = Facets(*np.nonzero(mesh.neighbours < 0)), mesh.dimension + 1
    # Not the middle, where another shape is likely to touch.
    probe = np.sqrt(np.arange(2, count + 1))
    shares = np.array([simplex.on_side(probe / probe.sum(), side) for side in range(count)])[
        facets.sides, None
    ]
    points = mesh.place(shares, facets.cells)[:, 0]
    extents = np.ptp(list(domain.bounds.values()), axis=1)
    inverse = simplex.inverted(mesh.tangents(shares, facets.cells)[:, 0] / extents)[0]
    normals = np.einsum("mab,mb->ma", inverse, simplex.side_normals(mesh.dimension)[facets.sides])
    normals *= extents / np.linalg.norm(normals, axis=1, keepdims=True)
    shapes, names = {id(shape): shape for shape in _shapes_in(domain)}, np.full(len(points), "", object)
    # A curved side is only near the true edge, so the step grows until it crosses.
    for step in 10.0 ** np.arange(-12, -1):
        rest = np.flatnonzero(names == "")
        inner, outer = (points[rest] + sign * step * normals[rest] for sign in (-1, 1))
        within, beyond, owners = domain._parting(_columns(domain, inner), _columns(domain, outer))
        for owner in np.unique(owners[within & ~beyond]).tolist():
            own = within & ~beyond & (owners == owner)
            names[rest[own]] = shapes[owner]._crossed(
                _columns(domain, inner[own]), _columns(domain, outer[own])
            )
        if (names != "").all():
            break
    else:
        raise ValueError(
            f"The mesh of {domain!r} has an edge at {points[names == ''][0].tolist()}, where the domain has "
            "none. Shapes that only just touch there should overlap, or lie further apart."
        )
    boundaries = tuple(dict.fromkeys([*domain.boundaries, *names]))
    tags = np.full_like(mesh.tags, INSIDE)
    tags[facets] = list(map(boundaries.index, names))
    return replace(mesh, tags=tags, boundaries=boundaries)


def _wrapped(mesh: Mesh, domain: Domain, wraps: Sequence[int]) -> Mesh:
    """With each vertex at the high end of a period numbered as the one at the low end."""
    if not wraps:
        return mesh
    from scipy.spatial import KDTree

    low, high = np.transpose(list(domain.bounds.values()))
    shares, numbers, tags = (mesh.corners - low) / (high - low), np.arange(mesh.cells.max() + 1), mesh.tags
    points = np.full((len(numbers), mesh.dimension), 0.5)
    points[mesh.cells] = shares
    for axis in wraps:
        first, last = (np.flatnonzero(np.abs(points[:, axis] - end) < _MATCHED) for end in (0, 1))
        misses, twins = KDTree(points[first]).query(points[last] - np.eye(mesh.dimension)[axis])
        if (
            len(first) != len(last)
            or misses.max() > _MATCHED
            or np.ptp(shares[..., axis], axis=1).max() > 0.499
        ):
            raise ValueError(
                f"The mesh cannot be periodic in {domain.coordinates[axis]}: its two ends must be flat and "
                "have the same shape and nodes, with three cells or more between them."
            )
        numbers[last] = numbers[first[twins]]
    for _ in wraps:
        numbers = numbers[numbers]
    joined = Mesh.of(
        np.unique(numbers[mesh.cells], return_inverse=True)[1].reshape(mesh.cells.shape),
        mesh.corners,
        mesh.regions,
        tags,
        mesh.boundaries,
        place=mesh.place,
        degree=mesh.degree,
        periods=(high - low) * np.isin(range(mesh.dimension), wraps),
        units=mesh.units,
    )
    return replace(joined, tags=np.where(joined.neighbours < 0, joined.tags, INSIDE))
