"""A solution as VTK files for ParaView, on cells that follow the domain's edges."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.pointset import TIME
from jaxpde.geometry.quadrature.tiles import tiles
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites import Site, sections, sites
from jaxpde.training.drafts import replacing
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_count

_FRAMES = 21
# By the number of coordinates: points to an axis, boxes to an axis, and the least steps across one of those.
_POINTS, _BOXES, _LEAST_STEPS = {1: 401, 2: 97, 3: 25}, {1: 1, 2: 12, 3: 6}, {1: 16, 2: 6, 3: 3}
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_CELLS: dict[int, tuple[str, list[Any]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", _SQUARE),
    3: ("hexahedron", [(*corner, level) for level in (0, 1) for corner in _SQUARE]),
}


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
    points = _POINTS[dimension] if points is None else points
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
    parts: list[Site],
    count: int,
    quantities: Mapping[str, Quantity],
    cache: dict,
) -> Any:
    """Each region has points of its own, so that a jump between two is drawn as one."""
    import meshio

    free = [axis for axis, name in enumerate(parts[0].coordinates) if name not in parts[0].fixed]
    # A slice stays where it lies in the body, so that a vector's components keep their axes.
    space = [axis for axis, name in enumerate(parts[0].coordinates) if name != TIME]
    shown = space if len(space) <= 3 else free
    reads = tuple((name, ()) for name in approximation.fields)
    points: list[np.ndarray] = []
    cells, regions, values = [], [], []
    for site in parts:
        own, corners = _cells(approximation, site, count, cache)
        lifted, region = site.lifted(own), site.regions(len(own))
        cells.append(corners + sum(map(len, points)))
        points.append(lifted[:, shown])
        regions.append(np.full(len(corners), site.region or 0))
        fields = approximation.ansatz.values(reads, lifted, None, region)
        values.append(
            [*fields.T[:, :, None], *(quantity(lifted, None, region) for quantity in quantities.values())]
        )
    data = {}
    for name, blocks in zip([*approximation.fields, *quantities], zip(*values, strict=True), strict=True):
        table = np.concatenate(blocks)
        # meshio writes names as they are.
        title = escape(name, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
        data[title] = table[:, 0] if table.shape[1] == 1 else _on_axes(table, space, free, shown)
    return meshio.Mesh(
        np.pad(np.concatenate(points), [(0, 0), (0, 3 - len(shown))]),
        [(_CELLS[len(free)][0], np.concatenate(cells))],
        data,
        {"region": [np.concatenate(regions)]} if approximation.scope.regions else {},
    )


def _on_axes(table: np.ndarray, space: list[int], free: list[int], shown: list[int]) -> np.ndarray:
    """ParaView takes three columns for a vector. Ours has one for each axis of the space, or of the slice."""
    axes = next((own for own in (space, free) if len(own) == table.shape[1]), None)
    if axes is not None:
        components = dict(zip(axes, table.T, strict=True))
        table = np.column_stack([components.get(axis, np.zeros(len(table))) for axis in shown])
    return np.pad(table, [(0, 0), (0, max(3 - table.shape[1], 0))])


def _cells(
    approximation: Approximation, site: Site, count: int, cache: dict
) -> tuple[np.ndarray, np.ndarray]:
    """Points, and the corners of each cell. The last frame's serve again if the boxes are the same."""
    dimension = len(site.axes)
    boxes = site.boxes(approximation, min(_BOXES[dimension], count - 1))
    key = site.shape, np.array(boxes).tobytes()
    if site.region in cache and cache[site.region][0] == key:
        return cache[site.region][1]
    start, end = np.transpose([approximation.domain.bounds[name] for name in site.shape.bounds])
    least = max(round(_LEAST_STEPS[dimension] * count / _POINTS[dimension]), 1)
    steps = [
        np.maximum(np.ceil((count - 1) * (high - low) / (end - start) - 1e-9), least).astype(int)
        for low, high in boxes
    ]
    total = int(np.prod(np.add(steps, 1.0), axis=1).sum())
    check_fits(f"A mesh of {total:,} points", 400 * total, "Ask for fewer points.")
    grids = [grid for box, own in zip(boxes, steps, strict=True) for grid in tiles(site.shape, *box, own)]
    if not grids:
        raise ValueError(f"No point with {dict(site.fixed)} lies in the domain.")
    corners, offset = [], 0
    for grid in grids:
        numbers = offset + np.arange(grid.size // dimension).reshape(grid.shape[:-1])
        offset += numbers.size
        spans = [
            np.diff(grid, axis=axis).reshape(-1, dimension).mean(axis=0)[np.argsort(site.axes)]
            for axis in range(dimension)
        ]
        numbers = numbers[:: 1 if np.linalg.det(spans) > 0 else -1]
        picks = [
            tuple(slice(1, None) if step else slice(-1) for step in corner) for corner in _CELLS[dimension][1]
        ]
        corners.append(np.column_stack([numbers[pick].ravel() for pick in picks]))
    points = np.concatenate([grid.reshape(-1, dimension) for grid in grids])
    _, first, same = np.unique(
        ((points - start) / (end - start)).round(13) + 0.0, axis=0, return_index=True, return_inverse=True
    )
    cache[site.region] = key, (points[first], same.ravel()[np.concatenate(corners)])
    return cache[site.region][1]
