"""`read_domain`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from jaxpde.geometry.domain import Domain, check_name
from jaxpde.geometry.figures import from_shapely
from jaxpde.geometry.mesh import Mesh, simplex
from jaxpde.geometry.mesh.arcs import along_sides, turns_through, with_arcs
from jaxpde.geometry.meshes.borders import outlines
from jaxpde.geometry.meshes.meshed import Cad, Meshed
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.meshes.skin import Skin, components, grouped
from jaxpde.geometry.meshing import netgen
from jaxpde.geometry.pointset import ROUNDING
from jaxpde.geometry.primitives.curves import ON_CURVE
from jaxpde.geometry.primitives.outline import Outline, snapped
from jaxpde.geometry.reading import cells, formats
from jaxpde.geometry.reading.kinds import ElementBlock, known, order_of
from jaxpde.validation import as_path, check_positive

_CAD = {".step": ".step", ".stp": ".step", ".brep": ".brep", ".brp": ".brep"}
# The degrees of the maps that follow a circle in a plane, a CAD file's curves, and its surfaces.
_ARC_DEGREE, _CAD_DEGREES = 8, {2: 10, 3: 4}
# Nodes are one if they are closer than this share of the shortest edge.
_SAME_NODE = 1e-5
_SAVE_ALL = " Gmsh saves only what is in a physical group: put the surface or volume in one too."


def read_domain(
    source: str | os.PathLike[str] | Any,
    *,
    coordinates: Sequence[str] | None = None,
    scale: float = 1.0,
    circles: bool = False,
) -> Domain:
    """The domain that a STEP or BREP file, a mesh file, a meshio mesh or a Shapely polygon covers.

    A mesh's named curves (in three dimensions, surfaces) are its boundaries, and the rest of its outside is
    `edge`. Its named surfaces (volumes), or an assembly's solids, are `domain.regions`. A CAD file's faces
    that have no name are `face_1`, `face_2`, and so on. A Shapely polygon has `edge` and `hole`.

    Args:
        coordinates: Names for the axes, in place of x, y and z.
        scale: Multiplies every length: 0.001 turns millimetres into metres. A STEP file's lengths come in
        millimetres, whatever unit it was saved in.
        circles: In a plane, take even facets whose nodes lie on a circle for that circle. A second-order mesh
        needs no such guess, as its arcs are read from its nodes.
    """
    check_positive("scale", scale)
    if hasattr(source, "geom_type"):
        return from_shapely(source, _named_axes(coordinates, "xy"), scale, circles)
    if hasattr(source, "cell_sets"):
        points, blocks, advice = cast(Any, source).points, formats.blocks_of(source), ""
    else:
        if not (path := as_path(source)).is_file():
            raise ValueError(f"There is no mesh file or CAD file {str(path)!r}.")
        if path.suffix.lower() in _CAD:
            if circles:
                raise ValueError("A CAD file has its curves exactly. Leave circles=True out.")
            return _from_cad(path, coordinates, scale)
        (points, blocks), advice = formats.read_file(path), _SAVE_ALL * (path.suffix.lower() == ".msh")
    if (dimension := max((block.dimension for block in blocks), default=0)) < 2:
        raise ValueError(f"The mesh has no elements with an area or a volume.{advice}")
    blocks = [known(block) for block in blocks if block.dimension >= dimension - 1]
    points, blocks = _merged(scale * np.asarray(points, float), blocks)
    extent = np.ptp(
        points[np.concatenate([b.nodes.ravel() for b in blocks if b.dimension == dimension])], axis=0
    )
    axes = np.flatnonzero(extent > 1e-9 * extent.max())
    if len(axes) < dimension:
        raise ValueError("The mesh's elements are flat, so it covers nothing.")
    points, names = points[:, axes], _named_axes(coordinates, "".join("xyz"[axis] for axis in axes))
    if circles and len(axes) == 3:
        raise ValueError(
            "circles=True is for a plane mesh. Read a solid from its STEP file, or mesh it at second order."
        )
    if len(axes) > dimension:
        return _enclosed(names, points, [block for block in blocks if block.dimension == 2], advice)
    mesh, regions = cells.filled(blocks, points)
    if dimension == 2 and ((order := max(order_of(b) for b in blocks if b.dimension == 2)) > 1 or circles):
        turns = (
            _guessed_turns(mesh)
            if order == 1
            else turns_through(along_sides(mesh, np.linspace(0, 1, order + 1)))
        )
        cells.check(mesh := with_arcs(mesh, turns * _is_border(mesh), _ARC_DEGREE))
    return Meshed(names, mesh, regions)


def _named_axes(coordinates: Sequence[str] | None, default: str) -> tuple[str, ...]:
    names = tuple(default if coordinates is None else coordinates)
    for name in names:
        check_name("coordinate", name)
    if not len(names) == len(set(names)) == len(default):
        raise ValueError(
            f"The shape has {len(default)} axes, so it needs as many different coordinates, not {names}."
        )
    return names


def _levelled(points: np.ndarray) -> np.ndarray:
    """Coordinates that differ by rounding become equal, so that a flat face is flat."""
    slack = 4 * ROUNDING * np.abs(points).max()
    return np.column_stack([snapped(np.append(0.0, column), slack)[1:] for column in points.T])


def _merged(points: np.ndarray, blocks: list[ElementBlock]) -> tuple[np.ndarray, list[ElementBlock]]:
    """Parts are joined wherever they have nodes at the same places."""
    from scipy.spatial import KDTree

    if not np.isfinite(points).all():
        raise ValueError("The mesh has nodes that are not finite. Mesh the shape again.")
    if any(block.nodes.min() < 0 or block.nodes.max() >= len(points) for block in blocks):
        raise ValueError("The mesh has elements whose nodes are missing. Save it again.")
    points, numbers = np.unique(_levelled(points), axis=0, return_inverse=True)
    corners = [points[numbers.ravel()[block.corners]] for block in blocks]
    lengths = np.concatenate([np.linalg.norm(np.diff(own, axis=1), axis=2).ravel() for own in corners])
    pairs = KDTree(points).query_pairs(
        _SAME_NODE * lengths[lengths > 0].min(initial=np.ptp(points)), output_type="ndarray"
    )
    _, first, same = np.unique(components(len(points), *pairs.T), return_index=True, return_inverse=True)
    return points[first], [block._replace(nodes=same[numbers.ravel()[block.nodes]]) for block in blocks]


def _is_border(mesh: Mesh) -> np.ndarray:
    return (mesh.neighbours < 0) | (mesh.regions[mesh.neighbours // 3] != mesh.regions[:, None])


def _guessed_turns(mesh: Mesh) -> np.ndarray:
    """The angle through which each side turns, if it is one of the even facets of a circle."""
    edges = outlines(mesh, [""] * (mesh.regions.max() + 1), circles=True)[1:]
    arcs, turns = Outline([edge for own in edges for edge in own if edge.radius]), np.zeros(mesh.cells.shape)
    slack = 2 * ON_CURVE * np.ptp(mesh.corners, axis=(0, 1)).max()
    for cell, side in np.argwhere(_is_border(mesh)):
        ends = np.delete(mesh.corners[cell], side, axis=0)
        start, end = ends @ [1, 1j]
        for arc in arcs.near(*ends.mean(axis=0) - abs(end - start), *ends.mean(axis=0) + abs(end - start)):
            center = complex(*arc.center)
            middle = center + arc.radius * np.exp(1j * np.angle(start + end - 2 * center))
            if max(map(arc.distance, ends)) <= slack and arc.spans(
                (middle.real, middle.imag), (slack, slack)
            ):
                turns[cell, side] = np.angle((end - center) / (start - center))
    return turns


def _enclosed(
    coordinates: Sequence[str], points: np.ndarray, blocks: list[ElementBlock], advice: str
) -> Domain:
    """The solid within a mesh that has only a surface, as from an STL file, however its facets face."""
    labels, names = cells.labelled(blocks, cells.UNNAMED_EDGE)
    rows = [
        np.column_stack([block.corners[:, [0, k, k + 1]], own])[own >= 0]
        for block, own in zip(blocks, labels, strict=True)
        for k in range(1, block.corners.shape[1] - 1)
    ]
    table = np.concatenate(rows)
    table = table[(np.diff(np.sort(table[:, :3])) > 0).all(axis=1)]
    triangles, own, count = table[:, :3], np.array(names, object)[table[:, 3]], len(table)
    sides = Skin(points, triangles, own).sides.reshape(-1, 2)
    _, numbers, uses = np.unique(np.sort(sides) @ [len(points), 1], return_inverse=True, return_counts=True)
    if (uses != 2).any():
        raise ValueError(
            "The mesh has only surface elements, which neither lie in a plane of two axes nor close round a "
            f"volume, two at each edge: see near {points[sides[uses[numbers] != 2][0, 0]].tolist()}.{advice}"
        )
    # Each triangle appears twice, once for each way that it may face, and is joined to those that agree.
    one, other = np.argsort(numbers).reshape(-1, 2).T
    against = count * (sides[one, 0] == sides[other, 0])
    ways = components(
        2 * count,
        np.append(one // 3, one // 3 + count),
        np.append(other // 3 + against, other // 3 + count - against),
    ).reshape(2, -1)
    triangles = np.where((ways[0] < ways[1])[:, None], triangles, triangles[:, ::-1])
    for shell in grouped(np.unique(ways.min(axis=0), return_inverse=True)[1]):
        skin, rest = Skin(points, triangles[shell], own[shell]), np.delete(triangles, shell, axis=0)
        probe = dict(zip(coordinates, skin.corners[0].mean(axis=0)[:, None], strict=True))
        is_void = len(rest) and Polyhedron(coordinates, points, rest, np.delete(own, shell))._inside(probe)[0]
        if (skin.volume < 0) != bool(is_void):
            triangles[shell] = triangles[shell, ::-1]
    return Polyhedron(coordinates, points, triangles, own)


def _from_cad(path: Path, coordinates: Sequence[str] | None, scale: float) -> Domain:
    found = netgen.run(
        "file",
        repr(str(path)),
        content=path.read_bytes(),
        suffix=_CAD[path.suffix.lower()],
        nodes={dimension: simplex.nodes(dimension, degree) for dimension, degree in _CAD_DEGREES.items()},
        degrees=_CAD_DEGREES,
        turn=netgen.TURN,
        size=netgen.SIZE,
    )
    cad = Cad(found["breps"], (scale * found["origin"]).tolist(), scale * found["size"])
    mesh = cells.with_sides(netgen.as_mesh(found), [found["sides"]], found["boundaries"])
    dimension = mesh.dimension
    mesh = netgen.moved(mesh, np.array(cad.origin[:dimension]), np.full(dimension, cad.size))
    mesh = replace(mesh, corners=_levelled(mesh.corners.reshape(-1, dimension)).reshape(mesh.corners.shape))
    return Meshed(_named_axes(coordinates, "xyz"[:dimension]), mesh, found["regions"], cad)
