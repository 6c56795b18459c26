import json

import numpy as np
import pytest

from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.meshing import mesh_of, netgen
from jaxpde.geometry.regions import split

needs_netgen = pytest.mark.skipif(not netgen.is_installed(), reason="Netgen has no wheel for this platform")


def measures(mesh):
    """Each region's volume by its number, and each boundary's area by its name."""
    dimension = mesh.dimension
    rule = simplex.quadrature(dimension, 12)
    jacobians = np.linalg.det(mesh.tangents(rule.points))
    assert (jacobians * jacobians[:, :1] > 0).all()
    found = dict(enumerate(np.bincount(mesh.regions, np.abs(jacobians) @ rule.weights)))
    rule = simplex.quadrature(dimension - 1, 12)
    for name in mesh.boundaries:
        cells, sides = mesh.on_boundary([name])
        if len(cells):
            points = np.array([simplex.on_side(rule.points, side) for side in sides])
            inverse, jacobians = simplex.inverted(mesh.tangents(points, cells))
            normals = np.einsum("mqab,mb->mqa", inverse, simplex.side_normals(dimension)[sides])
            found[name] = np.sum(np.linalg.norm(normals, axis=2) * np.abs(jacobians) @ rule.weights)
    return found


def saved(domain):
    return from_description(json.loads(json.dumps(domain.describe())))


def meshed(domain, regions=None):
    """The measures of the mesh that elements get, after a trip through JSON."""
    domain = saved(domain)
    regions = regions or domain.regions
    return measures(mesh_of(domain, split(domain, regions) if regions else {}))
