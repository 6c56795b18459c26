"""`mesh_of`: a grid or Netgen gives the cells, and the domain itself says what each cell and side is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxpde.geometry.domain import Box, Domain, Layers
from jaxpde.geometry.mesh import INSIDE, Facets, Mesh, simplex
from jaxpde.geometry.mesh.arcs import along_sides, turns_through, with_arcs
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.meshes.borders import on_sides
from jaxpde.geometry.meshes.meshed import Meshed
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.meshing import netgen
from jaxpde.geometry.meshing.csg import Blueprint, meshes_in
from jaxpde.geometry.meshing.extrusion import extruded
from jaxpde.geometry.pointset import TIME, touch
from jaxpde.geometry.primitives.outline import snapped
from jaxpde.geometry.quadrature.tracing import plain_shapes
from jaxpde.geometry.regions import locate

# The most boxes in the grid of a plain box, and in one that follows many boxes.
_PLAIN_GRID, _LARGEST_GRID = 48, 2000
# Cells that are longer than this, over their width, stay so as they are refined.
_STRETCHED = 4
# Beyond this many cells, small features have drawn needles through an extrusion, and Netgen does better.
_LARGEST_EXTRUSION = 4000
# With more flat faces than this, a surface is itself a mesh, and sewing it would be slow.
_MOST_SEWN = 500
# Netgen's longest edge, as a share of a period.
_SIZE_IN_PERIOD = 0.25
# The degree at which Netgen's curves are right to rounding.
_EXACT_DEGREE = 20
# As a share of the extent: how closely vertices at the two ends of a period must agree.
_MATCHED = 1e-6


class _Options(NamedTuple):
    wraps: Sequence[int]
    degree: int
    seconds: float


def why_no_mesh(domain: Domain, regions: Mapping[str, Domain]) -> str | None:
    """The reason that `mesh_of` would refuse the domain, if it is plain without meshing."""
    if TIME in domain.bounds:
        return f"A mesh fills space alone, and the domain has the coordinate {TIME}."
    if len(domain.bounds) > 3:
        return f"A mesh has at most three coordinates, and the domain has {len(domain.bounds)}."
    if _read_mesh(domain, regions) is not None:
        return None
    for own in (mesh for shape in (domain, *regions.values()) for mesh in meshes_in(shape)):
        if own.mesh.dimension == 3 and (
            own.coordinates != domain.coordinates if own.cad else len(own.mesh.bends)
        ):
            return (
                "A solid's curved mesh cannot be cut by other shapes, or by regions that its cells do not "
                "follow. Put them in the mesh, or read the part from its STEP file and add them to that."
            )
    if (
        not all(isinstance(shape, Box) for shape in _shapes_in(domain, *regions.values()))
        and not netgen.is_installed()
    ):
        return netgen.MISSING
    return None


def _read_mesh(domain: Domain, regions: Mapping[str, Domain]) -> Mesh | None:
    """The mesh that the domain was read with, if its cells follow the regions."""
    if not isinstance(domain, Meshed):
        return None
    key, parts = ("read", _identity(*regions.values())), list(regions.values())
    if key not in domain._cache:
        mesh, found = domain.mesh, None
        if len(parts) < 2:
            found = 0 * mesh.regions
        elif key[1] == _identity(*domain.regions.values()):
            found = mesh.regions
        elif all(isinstance(s, Box | Meshed) for part in parts for s in getattr(part, "layers", [part])):
            near_corners = (np.eye(mesh.dimension + 1) + _MATCHED) / (1 + _MATCHED * (mesh.dimension + 1))
            each = locate(parts, mesh.place(near_corners))
            if (each == each[:, :1]).all() and len(np.unique(each)) == len(parts):
                found = each[:, 0].astype(np.int32)
        names = {name: number for number, name in enumerate(domain.boundaries)}
        numbers = np.array([*(names.get(name, INSIDE) for name in mesh.boundaries), INSIDE], np.int32)
        named = replace(mesh, tags=numbers[mesh.tags], boundaries=domain.boundaries)
        domain._cache[key] = None if found is None else replace(named, regions=found)
    return domain._cache[key]


def _identity(*shapes: Domain) -> str:
    return str([shape.describe() for shape in shapes])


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
    degree = netgen.degree_for(accuracy, len(domain.bounds))
    key = "mesh", _identity(*regions.values()), _identity(*seams), tuple(periodic), degree
    if key not in domain._cache:
        parts, wraps = list(regions.values()), sorted(map(domain.coordinates.index, periodic))
        read = _read_mesh(domain, regions)
        is_cad = isinstance(domain, Meshed) and domain.cad and netgen.is_installed()
        if read is not None and not (is_cad and (wraps or (seams and len(domain.bounds) == 3))):
            mesh = _wrapped(read, domain, wraps)
        else:
            seams = [seam for seam in seams if touch(seam.bounds, domain.bounds) and netgen.is_installed()]
            options = _Options(wraps, degree, seconds)
            mesh = (
                _grid(domain, _shapes_in(domain, *parts, *seams), wraps)
                or _extrusion(domain, parts, seams, options)
                or _within_facets(domain, parts, options)
                or _by_netgen(domain, parts or [domain], seams, options)
            )
            mesh = _tagged(_wrapped(_in_regions(mesh, parts), domain, wraps), domain)
        domain._cache[key] = mesh
    return domain._cache[key]


def _shapes_in(*domains: Domain) -> list[Domain]:
    return list({id(shape): shape for domain in domains for shape, _ in plain_shapes(domain)}.values())


def _grid(domain: Domain, shapes: Sequence[Domain], wraps: Sequence[int]) -> Mesh | None:
    """A grid with a line at every side of a box, unless Netgen would do better."""
    if not all(isinstance(shape, Box) for shape in shapes):
        return None
    lengths = np.ptp(list(domain.bounds.values()), axis=1)
    size = lengths.min() / (2 if len(lengths) > 1 else 4)
    while np.prod(np.maximum(np.round(lengths / size), 1)) > _PLAIN_GRID:
        size *= 1.1
    sizes = np.minimum(size, lengths / np.where(np.isin(range(len(lengths)), wraps), 3, 1))
    axes = [_divided(_stops(domain, shapes, c), step) for c, step in zip(domain.bounds, sizes, strict=True)]
    # A box that is small on two axes would draw slivers right across the grid.
    narrow = sum(
        np.diff(axis).min() < step / (2 * _STRETCHED) for axis, step in zip(axes, sizes, strict=True)
    )
    if len(axes) > 1 and (narrow > 1 or math.prod(map(len, axes)) > _LARGEST_GRID) and netgen.is_installed():
        return None
    mesh = grid_mesh(axes, ())
    units = sizes if sizes.max() > _STRETCHED * sizes.min() else np.ones(len(sizes))
    return replace(mesh, units=units).select(domain._inside(domain._named_columns(_middles(mesh))))


def _by_netgen(domain: Domain, parts: Sequence[Domain], seams: Sequence[Domain], options: _Options) -> Mesh:
    """Of the `parts`, which fill the domain and may overlap."""
    plan, dimension = Blueprint(domain, _shapes_in(domain, *parts, *seams)), len(domain.bounds)
    ends = (np.transpose(list(domain.bounds.values())) - plan.origin) / plan.units
    # Netgen traces a circle unevenly, which takes a high degree. In a plane its middles are enough.
    found = netgen.run(
        "shapes",
        repr(domain),
        options.seconds,
        shapes=[*map(plan.tree, parts), *(("common", plan.tree(domain), plan.tree(seam)) for seam in seams)],
        dimension=dimension,
        periods={axis: ends[:, axis].tolist() for axis in options.wraps},
        nodes=simplex.nodes(dimension, options.degree if dimension == 3 else 2),
        degree=options.degree if dimension == 3 else _EXACT_DEGREE,
        turn=netgen.TURN,
        size=min([netgen.SIZE, *(_SIZE_IN_PERIOD * np.ptp(ends[:, axis]) for axis in options.wraps)]),
    )
    mesh = netgen.as_mesh(found)
    if dimension == 2:
        mesh = with_arcs(mesh, turns_through(along_sides(mesh, np.linspace(0, 1, 3))), options.degree)
    return netgen.moved(mesh, plan.origin, plan.units)


def _extrusion(
    domain: Domain, parts: Sequence[Domain], seams: Sequence[Domain], options: _Options
) -> Mesh | None:
    """Layers of prisms, if all the shapes are swept along one axis. Thin walls then cost few cells."""
    shapes = _shapes_in(domain, *parts, *seams)
    planes = {frozenset(shape.bounds) for shape in shapes if not isinstance(shape, Box)}
    if len(domain.bounds) != 3 or len(planes) != 1 or len(rest := set(domain.bounds) - planes.pop()) != 1:
        return None
    axis = domain.coordinates.index(name := rest.pop())
    stops = _stops(domain, shapes, name)

    def sections(solids: Sequence[Domain]) -> list[Domain]:
        middles = (stops[1:] + stops[:-1]) / 2
        cuts = [
            s._section(name, middle, 0.0) if name in s.bounds else s for s in solids for middle in middles
        ]
        return list({_identity(cut): cut for cut in cuts if cut and cut.bounds}.values())

    layers, across = sections([domain]), {c: ends for c, ends in domain.bounds.items() if c != name}
    plane = Layers(tuple(layers), (True,) * len(layers), across)
    if _caps_differ(domain, name, stops):
        seams = [*seams, *(s for s in _shapes_in(domain) if s.coordinates != (name,))]
    wraps = [own - (own > axis) for own in options.wraps if own != axis]
    base = _by_netgen(plane, sections(parts) or layers, sections(seams), options._replace(wraps=wraps))
    units = Blueprint(domain, shapes).units
    sides = (base.corners - np.roll(base.corners, 1, axis=1)) / np.delete(units, axis)
    step = units[axis] * min(netgen.SIZE, _STRETCHED * np.linalg.norm(sides, axis=2).max(axis=1).min())
    heights = _divided(stops, min(step, np.ptp(stops) / (3 if axis in options.wraps else 1)))
    if len(heights) > len(stops) and 3 * len(base) * (len(heights) - 1) > _LARGEST_EXTRUSION:
        return None
    mesh = replace(extruded(_wrapped(base, plane, wraps), heights, axis), units=units / units.max())
    return mesh.select(domain._inside(domain._named_columns(_middles(mesh))))


def _within_facets(domain: Domain, parts: Sequence[Domain], options: _Options) -> Mesh | None:
    """A finely faceted surface keeps its triangles."""
    if (
        not isinstance(domain, Polyhedron)
        or len(parts) > 1
        or options.wraps
        or len(domain._planes[1]) < _MOST_SEWN
    ):
        return None
    skin, plan = domain._skin, Blueprint(domain, [domain])
    points = (skin.points - plan.origin) / plan.units
    found = netgen.run("surface", repr(domain), options.seconds, points=points, triangles=skin.triangles)
    return netgen.moved(netgen.as_mesh(found), plan.origin, plan.units)


def _caps_differ(domain: Domain, name: str, stops: np.ndarray) -> bool:
    """Whether faces with different names lie at one height, where no section shows the edge between them."""
    caps = {
        (int(np.abs(stops - end).argmin()), shape._face(name, side))
        for shape, _, sign in domain._shapes(domain.bounds)
        if isinstance(shape, Box) and name in shape.bounds
        for side, end in zip(("min", "max"), shape.bounds[name], strict=True)
        if sign > 0 or stops[0] < end < stops[-1]
    }
    return len(caps) > len(dict(caps))


def _stops(domain: Domain, shapes: Sequence[Domain], name: str) -> np.ndarray:
    """Where the shapes begin and end along a coordinate."""
    ends = [end for shape in (domain, *shapes) for end in shape.bounds.get(name, ())]
    return np.unique(snapped(np.clip(ends, *domain.bounds[name]), domain._slack[name]))


def _divided(stops: np.ndarray, step: float) -> np.ndarray:
    runs = [np.linspace(a, b, max(round((b - a) / step), 1) + 1)[1:] for a, b in pairwise(stops)]
    return np.concatenate([stops[:1], *runs])


def _middles(mesh: Mesh) -> np.ndarray:
    return mesh.place(np.full((1, mesh.dimension + 1), 1 / (mesh.dimension + 1)))[:, 0]


def _in_regions(mesh: Mesh, parts: Sequence[Domain]) -> Mesh:
    if len(parts) < 2:
        return replace(mesh, regions=0 * mesh.regions)
    return replace(mesh, regions=locate(parts, _middles(mesh)).astype(np.int32))


def _tagged(mesh: Mesh, domain: Domain) -> Mesh:
    """Each outer side is named by the shape that parts the points just within it from those just beyond."""
    facets, extents = Facets(*np.nonzero(mesh.neighbours < 0)), np.ptp(list(domain.bounds.values()), axis=1)
    # Not the middle, where another shape is likely to touch.
    probe = np.sqrt(np.arange(2, mesh.dimension + 2))[None]
    points, normals = (own[:, 0] for own in on_sides(mesh, facets, probe / probe.sum()))
    normals *= extents**2 / np.linalg.norm(normals * extents, axis=1, keepdims=True)
    shapes, names = {id(shape): shape for shape in _shapes_in(domain)}, np.full(len(points), "", object)
    # A curved side is only near the true edge, so the step grows until it crosses.
    for step in 10.0 ** np.arange(-12, -1):
        rest = np.flatnonzero(names == "")
        inner, outer = (points[rest] + sign * step * normals[rest] for sign in (-1, 1))
        within, beyond, owners = domain._parting(domain._named_columns(inner), domain._named_columns(outer))
        for owner in np.unique(owners[within & ~beyond]).tolist():
            own = within & ~beyond & (owners == owner)
            names[rest[own]] = shapes[owner]._crossed(
                domain._named_columns(inner[own]), domain._named_columns(outer[own])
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
    low, high = np.transpose(list(domain.bounds.values()))
    for axis in wraps:
        if not mesh.periods[axis]:
            mesh = _joined(mesh, axis, low, high)
        shares = (mesh.corners[..., axis] - low[axis]) / (high - low)[axis]
        there = np.abs(np.abs(shares - 0.5) - 0.5) < _MATCHED
        bare = (there.sum(axis=1, keepdims=True) - there == mesh.dimension) & (mesh.neighbours < 0)
        if not mesh.periods[axis] or bare.any() or np.ptp(shares, axis=1).max() > 0.5 - _MATCHED:
            raise ValueError(
                f"The mesh cannot be periodic in {domain.coordinates[axis]}: its two ends must be flat and "
                "have the same shape and nodes, with three cells or more between them."
            )
    return replace(mesh, tags=np.where(mesh.neighbours < 0, mesh.tags, INSIDE)) if wraps else mesh


def _joined(mesh: Mesh, axis: int, low: np.ndarray, high: np.ndarray) -> Mesh:
    from scipy.spatial import KDTree

    shares, numbers = (mesh.corners - low) / (high - low), np.arange(mesh.cells.max() + 1)
    first, last = (np.abs(shares[..., axis] - end) < _MATCHED for end in (0, 1))
    misses, twins = KDTree(shares[first]).query(shares[last] - np.eye(mesh.dimension)[axis])
    if not last.any() or misses.max() > _MATCHED:
        return mesh
    numbers[mesh.cells[last]] = mesh.cells[first][twins]
    return Mesh.of(
        np.unique(numbers[mesh.cells], return_inverse=True)[1].reshape(mesh.cells.shape),
        mesh.corners,
        mesh.regions,
        mesh.tags,
        mesh.boundaries,
        place=mesh.place,
        degree=mesh.degree,
        periods=mesh.periods + (high - low) * np.eye(mesh.dimension)[axis],
        units=mesh.units,
    )
