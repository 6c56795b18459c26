"""`read_domain`."""

import contextlib
import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Domain, check_name
from jaxpde.geometry.figures import Figure, from_shapely
from jaxpde.geometry.meshes import elements
from jaxpde.geometry.meshes.elements import OUTSIDE, UNNAMED_EDGE, UNNAMED_REGION, Facets, Middles
from jaxpde.geometry.meshes.shapes import Meshed
from jaxpde.geometry.meshes.skin import Skin
from jaxpde.geometry.meshes.solids import Solids
from jaxpde.geometry.pointset import ROUNDING
from jaxpde.geometry.primitives.curves import chains, fitted
from jaxpde.geometry.primitives.edges import Edge
from jaxpde.geometry.primitives.outline import snapped
from jaxpde.geometry.primitives.surfaces import dot
from jaxpde.validation import as_path, check_positive

_SAVE_ALL = "Gmsh saves only what is in a physical group: put the surface or volume in one too."


def read_domain(
    source: str | os.PathLike[str] | Any,
    *,
    coordinates: Sequence[str] | None = None,
    scale: float = 1.0,
    circles: bool = False,
) -> Domain:
    """The domain that a mesh file, a meshio mesh or a Shapely polygon covers.

    A mesh's named curves (in three dimensions, surfaces) are its boundaries, and the rest of its outside is
    `edge`. Its named surfaces (volumes) are `domain.regions`. A Shapely polygon has `edge` and `hole`.

    Args:
        coordinates: Names for the axes, in place of x, y and z.
        scale: Multiplies every length: 0.001 turns millimetres into metres.
        circles: Take even facets whose nodes lie on a circle for that circle. A second-order mesh needs no
        such guess, as its arcs are read from its nodes.
    """
    check_positive("scale", scale)
    if hasattr(source, "geom_type"):
        return from_shapely(source, _named_axes(coordinates, "xy"), scale, circles)
    mesh: Any = source if hasattr(source, "cell_sets") else _read(source)
    points = scale * np.asarray(mesh.points, float)
    if not len(points) or not np.isfinite(points).all():
        raise ValueError(
            "The mesh has no nodes, or has nodes that are not finite. Mesh the shape, then save it."
        )
    slack = 4 * ROUNDING * np.abs(points).max()
    points = np.column_stack([snapped(column, slack) for column in points.T])
    points, numbers = np.unique(points, axis=0, return_inverse=True)
    blocks = elements.blocks_of(mesh, numbers.ravel())
    if (dimension := max((block.dimension for block in blocks), default=0)) < 2:
        raise ValueError(f"The mesh has no elements with an area or a volume. {_SAVE_ALL}")
    used = np.concatenate([block.nodes.ravel() for block in blocks if block.dimension == dimension])
    extent = np.ptp(points[used], axis=0)
    axes = np.flatnonzero(extent > 1e-9 * extent.max())
    if len(axes) < dimension:
        raise ValueError("The mesh's elements are flat, so it covers nothing.")
    points, names = points[:, axes], _named_axes(coordinates, "".join("xyz"[axis] for axis in axes))
    middles = Middles([block for block in blocks if block.dimension == dimension], points)
    if len(axes) > dimension:
        return Meshed(
            Solids(names, middles, circles).exact(_closed(points, *elements.surface_of(blocks)))[0], names, {}
        )
    facets = elements.facets_of(blocks, points)
    named = facets.regions != [UNNAMED_REGION]
    whole, *parts = (_figures if dimension == 2 else _solids)(facets, middles, names, circles)
    return Meshed(whole, names, dict(zip(facets.regions, parts or [whole], strict=True)) if named else {})


def _read(source: Any) -> Any:
    import meshio

    path = as_path(source)
    if not path.is_file():
        raise ValueError(f"There is no mesh file {str(path)!r}.")
    # meshio prints its complaints, and ends the process when it cannot read a file.
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said), np.errstate(all="ignore"):
            return meshio.read(path)
    except (Exception, SystemExit) as error:
        reason = " ".join((said.getvalue() if isinstance(error, SystemExit) else str(error)).split())
        raise ValueError(
            f"{str(path)!r} cannot be read as a mesh: {reason} From Gmsh, "
            "mesh the shape and save it as a .msh "
            "file of version 2.2 or 4.1, without Mesh.SaveAll."
        ) from error


def _named_axes(coordinates: Sequence[str] | None, default: str) -> tuple[str, ...]:
    names = tuple(default if coordinates is None else coordinates)
    for name in names:
        check_name("coordinate", name)
    if not len(names) == len(set(names)) == len(default):
        raise ValueError(
            f"The shape has {len(default)} axes, so it needs as many different coordinates, not {names}."
        )
    return names


def _figures(facets: Facets, middles: Middles, coordinates: Sequence[str], circles: bool) -> list[Domain]:
    """The whole, and each region if there are several. An edge that two of them share is fitted once."""
    kinds = list(zip(facets.inner.tolist(), facets.outer.tolist(), facets.names, strict=True))
    size = float(np.ptp(middles.points[facets.nodes[:, 0]], axis=0).max())
    meeting = np.bincount(facets.nodes.ravel())
    edges: list[list[Edge]] = [[] for _ in range(len(facets.regions) + 1)]
    for chain in chains(facets.nodes.tolist(), kinds):
        (inner, outer, name), sides = kinds[chain[0]], facets.nodes[chain]
        nodes = middles.points[[*sides[:, 0], sides[-1, 1]]] @ [1, 1j]
        between = middles.of(sides)[0] @ [1, 1j] if middles.present else None
        loop = nodes[0] == nodes[-1] and meeting[sides[0, 0]] == 2
        own = fitted(nodes, between, name or UNNAMED_EDGE, size, circles, loop)
        edges[inner + 1] += own
        edges[outer + 1] += own if outer == OUTSIDE else [edge.between(edge.end, edge.start) for edge in own]
    return [Figure(coordinates, own) for own in edges[: None if len(facets.regions) > 1 else 1]]


def _solids(facets: Facets, middles: Middles, coordinates: Sequence[str], circles: bool) -> list[Domain]:
    outside = facets.outer == OUTSIDE
    skins = [Skin(middles.points, facets.nodes[outside], facets.names[outside])]
    for region in range(len(facets.regions)) if len(facets.regions) > 1 else ():
        triangles = np.concatenate(
            [facets.nodes[facets.inner == region], facets.nodes[facets.outer == region, ::-1]]
        )
        skins.append(Skin(middles.points, triangles, np.full(len(triangles), UNNAMED_EDGE, object)))
    solids = Solids(coordinates, middles, circles)
    shapes, exact = zip(*map(solids.exact, skins), strict=True)
    # Regions must fit the whole and one another, so a surface is curved in all of them or in none.
    return list(shapes if all(exact) or len(skins) == 1 else map(solids.faceted, skins))


def _closed(points: np.ndarray, triangles: np.ndarray, names: np.ndarray) -> Skin:
    """The skin of a mesh that has no volume elements, as from an STL file."""
    proper = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    skin = Skin(points, triangles[proper], names[proper])
    if (skin.neighbours < 0).any():
        place = points[skin.triangles[skin.neighbours < 0][0]].tolist()
        raise ValueError(
            "The mesh has only surface elements, which neither lie in a plane of two axes nor close round a "
            f"volume, all facing out: see near {place}. {_SAVE_ALL}"
        )
    volume = dot(skin.corners[:, 0] - points[0], skin.areas).sum()
    return skin if volume > 0 else Skin(points, skin.triangles[:, ::-1], skin.names)
