"""Sides of triangles that are arcs of circles, to rounding."""

from dataclasses import replace

import numpy as np
from jaxtyping import Complex

from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.mesh.mesh import Mesh

# In radians: a side that turns by less is straight, and nodes that agree so well lie on one circle.
_SAME_TURN = 1e-8


def along_sides(mesh: Mesh, shares: np.ndarray) -> Complex[np.ndarray, "n 3 q"]:
    """Points on each side, from its lower vertex to its higher, as offsets from the cell's first corner."""
    points = np.column_stack([1 - shares, shares])
    return np.stack([mesh.offsets(simplex.on_side(points, side)) @ [1, 1j] for side in range(3)], axis=1)


def turns_through(nodes: Complex[np.ndarray, "*sides q"]) -> np.ndarray:
    """The angle of the arc through each row of nodes, or zero if they lie on none."""
    turns = 2 * np.angle((nodes[..., -1:] - nodes[..., 1:-1]) / (nodes[..., 1:-1] - nodes[..., :1]))
    return turns[..., 0] * (np.ptp(turns, axis=-1) < _SAME_TURN) * (np.abs(turns[..., 0]) > _SAME_TURN)


def with_arcs(mesh: Mesh, turns: np.ndarray, degree: int) -> Mesh:
    """Each side with a turn becomes that arc, evenly traced. The change fades towards the other sides."""
    if not len(cells := np.flatnonzero(turns.any(axis=1))):
        return mesh
    curved = np.flatnonzero(turns.any(axis=1) | (mesh.bent >= 0))
    degree = max(degree, mesh.degree)
    points = simplex.nodes(2, degree)
    bends = np.zeros((len(curved), len(points), 2))
    if (mesh.bent >= 0).any():
        bends = mesh.offsets(points, curved) - points @ (mesh.corners[curved] - mesh.corners[curved, :1])
    for side in range(3):
        first, last = np.delete(points, side, axis=1).T
        within, own = first * last > 0, cells[turns[cells, side] != 0]
        shares = (1 + last - first)[within] / 2
        now = along_sides(mesh.select(own), np.array([0, 1, *shares]))[:, side]
        turn = 1j * turns[own, side, None]
        arc = now[:, :1] + (now[:, 1:2] - now[:, :1]) * np.expm1(turn * shares) / np.expm1(turn)
        change = (arc - now[:, 2:]) * (first * last)[within] / (shares * (1 - shares))
        bends[np.ix_(np.searchsorted(curved, own), within)] += np.stack([change.real, change.imag], axis=-1)
    bent = np.full(len(mesh), -1)
    bent[curved] = np.arange(len(curved))
    return replace(mesh, bent=bent, bends=simplex.from_nodes(2, degree) @ bends)
