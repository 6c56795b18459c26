"""The mesh on whose nodes a simulation is sampled, where its domain is no box."""

from collections.abc import Sequence

import numpy as np

from jaxpde.data.clouds import Cloud
from jaxpde.geometry.domain import Domain, is_box, section_of
from jaxpde.geometry.mesh.refinement import bisected
from jaxpde.geometry.meshing import mesh_of, why_no_mesh
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.problem import Problem
from jaxpde.training.machine import check_fits

_CELLS = {1: "line", 2: "triangle", 3: "tetra"}
# A cell's longest edge in steps of the grid, at most. Halved cells then give about as many nodes as that has.
_LONGEST_EDGE = 2.0
_BYTES_PER_NODE = 2000


def nodes_of(problems: Sequence[Problem], points: int, frames: int) -> Cloud | None:
    """None for a box, and for domains that move or differ among the problems, which only a grid can hold."""
    domain = problems[0].domain
    if is_box(domain):
        return None
    sections = [section_of(domain, TIME, time) for time in np.linspace(*domain.bounds[TIME], frames)]
    if (space := sections[0]) is None or not (_alike(sections) and _alike([p.domain for p in problems])):
        return None
    check_fits(
        f"A mesh {points} nodes across", _BYTES_PER_NODE * points ** len(space.bounds), "Lower points."
    )
    if why_no_mesh(space, {}):
        axes = np.meshgrid(*(np.linspace(*ends, points) for ends in space.bounds.values()), indexing="ij")
        inside = space.contains(dict(zip(space.coordinates, axes, strict=True)))
        return Cloud(np.stack(axes, axis=-1)[inside], space.coordinates)
    mesh = mesh_of(space, {})
    step = (np.ptp(list(space.bounds.values()), axis=1) / mesh.units).max() / (points - 1)
    while (long := _longest_edges(mesh.corners / mesh.units) > _LONGEST_EDGE * step).any():
        mesh = bisected(mesh, long.astype(int)).mesh
    _, firsts, cells = np.unique(mesh.cells, return_index=True, return_inverse=True)
    inside_out = np.linalg.det(mesh.corners[:, 1:] - mesh.corners[:, :1]) < 0
    cells[inside_out, :2] = cells[inside_out, 1::-1]
    nodes = mesh.corners.reshape(-1, mesh.dimension)[firsts]
    # A curved edge is only near the domain's, and a solution is NaN just beyond that.
    inwards = mesh.corners.mean(axis=1)[firsts // (mesh.dimension + 1)] - nodes
    for share in np.logspace(-7, -1, 7):
        outside = ~space.contains(dict(zip(space.coordinates, nodes.T, strict=True)))
        nodes[outside] += share * inwards[outside]
    return Cloud(nodes, space.coordinates, ((_CELLS[mesh.dimension], cells),))


def _alike(shapes: Sequence[Domain | None]) -> bool:
    return len({str(own and own.describe()) for own in {id(own): own for own in shapes}.values()}) == 1


def _longest_edges(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(corners[:, :, None] - corners[:, None], axis=-1).max(axis=(1, 2))
