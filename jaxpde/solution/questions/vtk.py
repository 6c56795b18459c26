"""A solution as VTK files for ParaView, on cells that follow the domain's edges."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.mesh.mesh import number_rows
from jaxpde.geometry.pointset import TIME
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites import Site, sections, sites
from jaxpde.solution.sites.tiling import POINTS, tiled
from jaxpde.training.drafts import replacing
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_count

_FRAMES = 21
# By the number of coordinates, and of corners.
_CELLS = {(1, 2): "line", (2, 3): "triangle", (2, 4): "quad", (3, 4): "tetra", (3, 8): "hexahedron"}
# Points that agree to so many decimals of the domain's extent are one.
_DECIMALS = 9


def write(
    approximation: Approximation,
    path: Path,
    points: int | None,
    quantities: Mapping[str, Quantity],
    coordinates: Mapping[str, ArrayLike],
) -> None:
    """One `.vtu` file; or, for several times, numbered ones and the `.pvd` file that lists them."""
    given, bounds = columns_of(approximation.domain, coordinates), approximation.domain.bounds
    if listed := [name for name, values in given.items() if values.ndim and name != TIME]:
        raise ValueError(
            f"A VTK file holds {listed[0]} whole or at one value. Give one number, or leave it out."
        )
    if TIME in bounds:
        given.setdefault(TIME, np.linspace(*bounds[TIME], _FRAMES))
    if not 1 <= (dimension := len(bounds) - len(given)) <= 3:
        raise ValueError(
            f"A VTK file has one to three coordinates in space, not {dimension}. "
            "Hold the others still, as in "
            "z=0.5, or write a .csv file."
        )
    if TIME not in bounds and path.suffix.lower() == ".pvd":
        raise ValueError("A .pvd file lists times, and this solution has no t. Write a .vtu file.")
    points = POINTS[dimension] if points is None else points
    check_count("points", points, minimum=2)
    check_fits(
        f"A mesh of {points:,} points to an axis", 400 * int(points) ** dimension, "Ask for fewer points."
    )
    shape, frames = sections(approximation.domain, given)
    series = bool(shape) or path.suffix.lower() == ".pvd"
    path.parent.mkdir(parents=True, exist_ok=True)
    cache: dict = {}
    listing = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(listing, "Collection")
    for number, fixed in enumerate(frames):
        target = path.with_name(f"{path.stem}_{number:04}.vtu") if series else path
        mesh = _mesh(approximation, sites(approximation, None, fixed), points, quantities, cache)
        with replacing(target) as draft:
            mesh.write(draft, file_format="vtu")
        ElementTree.SubElement(collection, "DataSet", timestep=repr(fixed.get(TIME)), file=target.name)
    if series:
        with replacing(path.with_suffix(".pvd")) as draft:
            ElementTree.ElementTree(listing).write(draft, encoding="utf-8", xml_declaration=True)


def _mesh(
    approximation: Approximation,
    parts: Sequence[Site],
    count: int,
    quantities: Mapping[str, Quantity],
    cache: dict,
) -> Any:
    """Each region has points of its own, so that a jump between two is drawn as one.

    Within a region, a point that several cells share has the mean of their values.
    """
    import meshio

    free = [axis for axis, name in enumerate(approximation.domain.coordinates) if name not in parts[0].fixed]
    # A slice stays where it lies in the body, so that a vector's components keep their axes.
    space = [axis for axis, name in enumerate(approximation.domain.coordinates) if name != TIME]
    shown = space if len(space) <= 3 else free
    nodes, corners = tiled(parts, count, cache)
    low, high = np.transpose(list(approximation.domain.bounds.values()))
    regions = np.zeros(len(nodes.points), int) if nodes.regions is None else nodes.regions
    places = np.column_stack([np.rint((nodes.points - low) / (high - low) * 10**_DECIMALS), regions])
    same = number_rows((places - places.min(axis=0)).astype(np.int64))
    points = np.zeros((same.max() + 1, len(shown)))
    points[same] = nodes.points[:, shown]
    # A section through a vertex leaves slivers.
    corners = corners[(np.diff(np.sort(same[corners], axis=1), axis=1) > 0).sum(axis=1) >= len(free)]
    values = [
        *approximation.fields_at(nodes).T[:, :, None],
        *(own.at(nodes) for own in quantities.values()),
    ]
    data = {}
    for name, columns in zip([*approximation.fields, *quantities], values, strict=True):
        table = np.column_stack([np.bincount(same, column) / np.bincount(same) for column in columns.T])
        # meshio writes names as they are.
        title = escape(name, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
        data[title] = table[:, 0] if table.shape[1] == 1 else _on_axes(table, space, free, shown)
    return meshio.Mesh(
        np.pad(points, [(0, 0), (0, 3 - len(shown))]),
        [(_CELLS[len(free), corners.shape[1]], same[corners])],
        data,
        {"region": [regions[corners[:, 0]]]} if approximation.scope.regions else {},
    )


def _on_axes(table: np.ndarray, space: list[int], free: list[int], shown: list[int]) -> np.ndarray:
    """ParaView takes three columns for a vector. Ours has one for each axis of the space, or of the slice."""
    axes = next((own for own in (space, free) if len(own) == table.shape[1]), None)
    if axes is not None:
        components = dict(zip(axes, table.T, strict=True))
        table = np.column_stack([components.get(axis, np.zeros(len(table))) for axis in shown])
    return np.pad(table, [(0, 0), (0, max(3 - table.shape[1], 0))])
