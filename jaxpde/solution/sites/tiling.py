"""A site as small cells that follow the domain's edges, for files and figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxpde.geometry.mesh.mesh import number_rows
from jaxpde.geometry.pointset import TIME
from jaxpde.geometry.quadrature.tiles import tiles
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.sites.boxes import BoxSite
from jaxpde.solution.sites.choosing import sites
from jaxpde.solution.sites.meshes import MeshSite
from jaxpde.solution.sites.site import Site
from jaxpde.training.machine import check_fits

# Nodes, and the numbers of each cell's corners among them.
Tiling = tuple[Nodes, Int[np.ndarray, "cells corners"]]

# By the number of coordinates: points to an axis, boxes to an axis, and the least steps across one of those
# or along the edge of a mesh's cell.
POINTS, _BOXES = {1: 401, 2: 97, 3: 25}, {1: 1, 2: 12, 3: 6}
_LEAST_STEPS, _LEAST_ON_AN_EDGE = {1: 16, 2: 6, 3: 3}, {1: 8, 2: 4, 3: 2}
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_CORNERS: dict[int, list[Any]] = {
    1: [(0,), (1,)],
    2: _SQUARE,
    3: [(*corner, level) for level in (0, 1) for corner in _SQUARE],
}
_FACES = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
# A skin's colours look smooth with about so many triangles of one size, or so many points to an axis.
_SKIN_TRIANGLES, _SKIN_POINTS = 30_000, 37


def tiled(parts: Sequence[Site], count: int, cache: dict) -> Tiling:
    """With about `count` points to an axis: simplices on a mesh, or else cubes. None is inside out."""
    found = []
    for site in parts:
        if isinstance(site, MeshSite):
            nodes, corners = _simplices(site, count)
        else:
            assert isinstance(site, BoxSite)
            points, corners = _cubes(site, count, cache)
            nodes = site.nodes(np.zeros(len(points), int), points)
        found.append((nodes, corners))
    return _joined(found)


def skin(approximation: Approximation, fixed: dict[str, float], triangles: int = _SKIN_TRIANGLES) -> Tiling:
    """The surface of a solid, in triangles or quadrilaterals."""
    domain = approximation.domain
    if approximation.mesh is not None:
        faces = [name for name in domain.boundaries if name not in (f"{TIME}_min", f"{TIME}_max")]
        (site,) = sites(approximation, faces, fixed)
        assert isinstance(site, MeshSite)
        lengths = np.ptp(approximation.mesh.corners[site.simplices.cells], axis=1).max(axis=1)
        steps = np.ceil(lengths * np.sqrt(triangles / np.sum(lengths**2))).astype(int)
        return _joined([site.tiles(np.flatnonzero(steps == own), own) for own in np.unique(steps).tolist()])
    nodes, cubes = tiled(sites(approximation, None, fixed), _SKIN_POINTS, {})
    quads = cubes[:, _FACES].reshape(-1, 4)
    numbers = number_rows(np.sort(quads, axis=1))
    quads = quads[np.bincount(numbers)[numbers] == 1]
    # Boxes of different sizes share no face, but lie against each other.
    space = np.not_equal(domain.coordinates, TIME)
    corners = nodes.points[quads]
    areas = np.cross(*(corners[:, 2:] - corners[:, :2])[..., space].swapaxes(0, 1))
    beyond = corners.mean(axis=1)
    beyond[:, space] += 0.2 * areas / np.sqrt(np.linalg.norm(areas, axis=1, keepdims=True) + 1e-300)
    quads = quads[~domain.contains(dict(zip(domain.coordinates, beyond.T, strict=True)), 0)]
    used, numbers = np.unique(quads, return_inverse=True)
    return nodes.take(used), numbers.reshape(quads.shape)


def _joined(parts: Sequence[Tiling]) -> Tiling:
    nodes, corners = zip(*parts, strict=True)
    offsets = np.cumsum([0, *(len(own.points) for own in nodes[:-1])])
    return Nodes.joined(nodes), np.concatenate(list(map(np.add, corners, offsets)))


def _simplices(site: MeshSite, count: int) -> Tiling:
    dimension, cells = site.dimension, len(site.simplices)
    least = round(_LEAST_ON_AN_EDGE[dimension] * count / POINTS[dimension])
    steps = max(least, int(np.ceil((count - 1) / cells ** (1 / dimension))))
    check_fits(
        f"A mesh of {cells * steps**dimension:,} cells",
        400 * cells * steps**dimension,
        "Ask for fewer points.",
    )
    nodes, corners = site.tiles(np.arange(cells), steps)
    free = [name not in site.fixed for name in site.approximation.domain.coordinates]
    points = nodes.points[:, free][corners]
    turned = np.linalg.det(points[:, 1:] - points[:, :1]) < 0
    corners[turned, :2] = corners[turned, 1::-1]
    return nodes, corners


def _cubes(site: BoxSite, count: int, cache: dict) -> tuple[np.ndarray, np.ndarray]:
    """Points, and the corners of each cell. The last frame's serve again if the boxes are the same."""
    dimension = site.dimension
    boxes = site.boxes(min(_BOXES[dimension], count - 1))
    key = site.shape, np.array(boxes).tobytes()
    if site.region in cache and cache[site.region][0] == key:
        return cache[site.region][1]
    start, end = np.transpose([site.approximation.domain.bounds[name] for name in site.shape.bounds])
    least = max(round(_LEAST_STEPS[dimension] * count / POINTS[dimension]), 1)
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
            tuple(slice(1, None) if step else slice(-1) for step in corner) for corner in _CORNERS[dimension]
        ]
        corners.append(np.column_stack([numbers[pick].ravel() for pick in picks]))
    points = np.concatenate([grid.reshape(-1, dimension) for grid in grids])
    _, first, same = np.unique(
        ((points - start) / (end - start)).round(13) + 0.0, axis=0, return_index=True, return_inverse=True
    )
    cache[site.region] = key, (points[first], same.ravel()[np.concatenate(corners)])
    return cache[site.region][1]
