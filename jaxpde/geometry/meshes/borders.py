"""A mesh's outer sides as a figure of segments and arcs, or as a polyhedron, which patches can cut."""

from collections.abc import Sequence

import numpy as np

from jaxpde.geometry.mesh import Facets, Mesh, simplex
from jaxpde.geometry.mesh.arcs import turns_through
from jaxpde.geometry.meshes.polyhedron import Polyhedron
from jaxpde.geometry.primitives.curves import ON_CURVE, chains, fitted
from jaxpde.geometry.primitives.edges import Edge

# As a share of the mesh's size: how closely arcs follow a side that is another curve.
_FOLLOWED = 1e-6
_MOST_ARCS = 16
# A triangle in four, by its corners and then the middles of its sides.
_QUARTERS = [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]


def on_sides(mesh: Mesh, facets: Facets, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Barycentric points of the sides in space, and outward normals as long as the sides' Jacobians."""
    shares = np.zeros((len(facets.cells), points.shape[-2], mesh.dimension + 1))
    for side in range(mesh.dimension + 1):
        own = facets.sides == side
        shares[own] = simplex.on_side(points if points.ndim == 2 else points[own], side)
    inverse, jacobians = simplex.inverted(mesh.tangents(shares, facets.cells))
    normals = np.einsum("mqab,mb->mqa", inverse, simplex.side_normals(mesh.dimension)[facets.sides])
    return mesh.place(shares, facets.cells), normals * np.abs(jacobians)[..., None]


def facing_out(mesh: Mesh, facets: Facets) -> np.ndarray:
    """Whether each side's vertices, in order, run anticlockwise round the cell, or seen from outside."""
    corners = mesh.corners[facets.cells]
    return (simplex.inverted(corners[:, 1:] - corners[:, :1])[1] > 0) == (facets.sides % 2 == 0)


def _vertices(mesh: Mesh, facets: Facets) -> tuple[np.ndarray, np.ndarray]:
    """Each side's vertices, facing out, and the places of all the mesh's."""
    others = np.array([np.delete(range(mesh.dimension + 1), side) for side in range(mesh.dimension + 1)])
    vertices, points = (
        mesh.cells[facets.cells[:, None], others[facets.sides]],
        np.zeros((mesh.cells.max() + 1, mesh.dimension)),
    )
    points[mesh.cells] = mesh.corners
    return np.where(facing_out(mesh, facets)[:, None], vertices, vertices[:, ::-1]), points


def outlines(mesh: Mesh, joints: Sequence[str], circles: bool = False) -> list[list[Edge]]:
    """The edges of the whole, and then of each region. An edge that two of them share is fitted once.

    `joints` has the name of an edge with each region beyond it. With `circles`, even facets are an arc.
    """
    beyond = np.where(mesh.neighbours < 0, -1, mesh.regions[mesh.neighbours // 3])
    facets = Facets(*np.nonzero((beyond < 0) | (beyond > mesh.regions[:, None])))
    (sides, points), forward = _vertices(mesh, facets), facing_out(mesh, facets)
    points, size, meeting = (
        points @ [1, 1j],
        float(np.ptp(points[sides[:, 0]], axis=0).max()),
        np.bincount(sides.ravel()),
    )
    shares = np.linspace(0, 1, 2 * _MOST_ARCS + 1)
    curves = on_sides(mesh, facets, np.column_stack([1 - shares, shares]))[0] @ [1, 1j]
    curves = np.where(forward[:, None], curves, curves[:, ::-1])
    curves[:, [0, -1]] = points[sides]
    strides = 2 * _MOST_ARCS // _arcs_needed(curves[:, :: _MOST_ARCS // 2], size)
    names = [
        joints[other] if other >= 0 else mesh.boundaries[tag]
        for other, tag in zip(beyond[facets], mesh.tags[facets], strict=True)
    ]
    kinds = list(zip(mesh.regions[facets.cells].tolist(), beyond[facets].tolist(), names, strict=True))
    edges: list[list[Edge]] = [[] for _ in range(len(joints) + 1)]
    for chain in chains(sides.tolist(), kinds):
        inner, outer, name = kinds[chain[0]]
        nodes = np.concatenate([*(curves[k, : -1 : strides[k] // 2] for k in chain), curves[chain[-1], -1:]])
        loop = nodes[0] == nodes[-1] and meeting[sides[chain[0], 0]] == 2
        own = fitted(nodes[::2], nodes[1::2] if len(mesh.bends) else None, name, size, circles, loop)
        edges[inner + 1] += own
        edges[outer + 1] += own if outer < 0 else [Edge(e.end, e.start, joints[inner], *e[3:]) for e in own]
    return edges


def _arcs_needed(nodes: np.ndarray, size: float) -> np.ndarray:
    """A power of two for each side, from five points on it. An arc's error falls with its length cubed."""
    turns = [turns_through(nodes[:, [0, k, 4]]) for k in (1, 2, 3)]
    miss = np.ptp(turns, axis=0) * np.abs(nodes[:, 4] - nodes[:, 0]) / (16 * _FOLLOWED * size)
    return np.minimum(2 ** np.ceil(np.log2(np.maximum(miss, 1)) / 3).astype(int), _MOST_ARCS)


def polyhedron(mesh: Mesh, facets: Facets, coordinates: Sequence[str]) -> Polyhedron:
    """If any side is curved, each is cut in four."""
    (triangles, points), names = _vertices(mesh, facets), np.array(mesh.boundaries, object)[mesh.tags[facets]]
    middles = on_sides(mesh, facets, np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]]) / 2)[0]
    middles = np.where(facing_out(mesh, facets)[:, None, None], middles, middles[:, [1, 0, 2]])
    sides = np.sort(np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=2))
    straight = points[sides].mean(axis=2)
    bent = (
        np.abs(middles - straight).max(axis=2, keepdims=True)
        > ON_CURVE * np.ptp(points[triangles], axis=(0, 1)).max()
    )
    if not bent.any():
        return Polyhedron(coordinates, points, triangles, names)
    _, first, numbers = np.unique(sides @ [len(points), 1], return_index=True, return_inverse=True)
    six = np.hstack([triangles, len(points) + numbers.reshape(-1, 3)])
    points = np.vstack([points, np.where(bent, middles, straight).reshape(-1, 3)[first]])
    return Polyhedron(coordinates, points, six[:, _QUARTERS].reshape(-1, 3), np.repeat(names, 4))
