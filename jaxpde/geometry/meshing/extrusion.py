"""Layers of tetrahedra over a mesh of triangles."""

import numpy as np

from jaxpde.geometry.mesh import INSIDE, Mesh

# A prism's three tetrahedra, by each vertex's place in the triangle and its floor. Every upright side is
# cut upwards from its lower-numbered vertex, so neighbours agree.
_VERTICES = np.array([[0, 0, 1, 2], [0, 1, 1, 2], [0, 1, 2, 2]])
_FLOORS = np.array([[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]])


def extruded(base: Mesh, heights: np.ndarray, axis: int) -> Mesh:
    """The `heights` lie along a new axis, which comes at the place `axis`."""
    layers, triangles, kinds = np.indices((len(heights) - 1, len(base), 3)).reshape(3, -1)
    floors, vertices = layers[:, None] + _FLOORS[kinds], (triangles[:, None], _VERTICES[kinds])

    def lifted(points: np.ndarray, along: np.ndarray) -> np.ndarray:
        return np.concatenate([points[..., :axis], along[..., None], points[..., axis:]], axis=-1)

    def place(points: np.ndarray) -> np.ndarray:
        below = np.stack([base.place(points @ np.eye(3)[own]) for own in _VERTICES], axis=1)
        return lifted(below[triangles, kinds], heights[floors] @ points.T)

    return Mesh.of(
        floors * (base.cells.max() + 1) + base.cells[vertices],
        lifted(base.corners[vertices], heights[floors]),
        base.regions[triangles],
        np.full(floors.shape, INSIDE),
        (),
        place=place,
        degree=base.degree,
        periods=np.insert(base.periods, axis, 0),
    )
