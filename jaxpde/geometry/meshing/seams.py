"""The shape on whose edge some points lie, which a mesher can follow exactly."""

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.meshes.meshed import Meshed
from jaxpde.geometry.shapes import Disk

_ON_IT = 1e-8


def sphere_through(points: np.ndarray, domain: Domain) -> Disk | None:
    """The circle, sphere or cylinder along an axis on which they lie."""
    names, dimension = np.array(domain.coordinates), points.shape[1]
    if len(points) < 3 * dimension or dimension < 2:
        return None
    middle, size = points.mean(axis=0), np.ptp(points, axis=0).max()
    for axes in np.ones(dimension, bool), *~np.eye(dimension, dtype=bool)[: 3 * (dimension == 3)]:
        own = (points - middle)[:, axes] / size
        *centre, _ = np.linalg.lstsq(np.column_stack([2 * own, np.ones(len(own))]), np.sum(own**2, axis=1))[0]
        radii = np.linalg.norm(own - centre, axis=1)
        if np.ptp(radii) < _ON_IT and radii[0] < 100:
            return Disk(
                dict(zip(names[axes].tolist(), middle[axes] + size * np.array(centre), strict=True)),
                size * radii.mean(),
            )
    return None


def beyond_plane_through(points: np.ndarray, domain: Domain) -> Domain | None:
    """A tetrahedron that holds all of a solid on one side of their plane."""
    if len(points) < 4:
        return None
    _, spreads, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    if spreads[2] >= _ON_IT * spreads[1]:
        return None
    reach = np.linalg.norm(np.ptp(list(domain.bounds.values()), axis=1))
    corners = (
        points.mean(axis=0) + reach * np.array([[-2, -2, 0], [8, -2, 0], [-2, 8, 0], [-2, -2, 10]]) @ axes
    )
    cell = Mesh.of(np.arange(4)[None], corners[None], np.zeros(1), np.zeros((1, 4)), ["seam"])
    return Meshed(domain.coordinates, cell)
