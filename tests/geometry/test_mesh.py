import numpy as np
import pytest

from jaxpde.geometry.mesh import INSIDE, Mesh, simplex
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.mesh.refinement import bisected, cut

RNG = np.random.default_rng(0)


def cube(dimension, periodic=()):
    return grid_mesh([np.linspace(0, 1, 4)] * dimension, "abcdef", periodic)


def ring(dimension):
    """A quarter of a ring with radii 1 and 2, from cells whose vertices are numbered at random."""
    flat = cube(dimension)

    def bent(x):
        angle, radius = x[..., 1] * np.pi / 2, 1 + x[..., 0]
        return np.concatenate(
            [np.stack([radius * np.cos(angle), radius * np.sin(angle)], -1), x[..., 2:]], -1
        )

    cells = RNG.permutation(flat.cells.max() + 1)[flat.cells]
    arrays = cells, bent(flat.corners), flat.regions, flat.tags, flat.boundaries
    return Mesh.of(*arrays, place=lambda points: bent(flat.place(points)), degree=6)


def volume(mesh, cells=slice(None)):
    points, weights = simplex.quadrature(mesh.dimension, 10)
    return np.sum(np.abs(np.linalg.det(mesh.tangents(points, cells))) * weights)


def conforms(mesh):
    return np.array_equal(mesh.neighbours < 0, mesh.tags != INSIDE)


@pytest.mark.parametrize(
    ("dimension", "periodic"), [(1, ()), (1, [0]), (2, ()), (2, [1]), (3, ()), (3, [0, 2])]
)
def test_bisection_leaves_no_hanging_vertex(dimension, periodic):
    mesh = cube(dimension, periodic)
    for _ in range(3):
        mesh = bisected(
            mesh, 2 * (RNG.random(len(mesh)) < 0.1), 4 * (np.arange(mesh.cells.max() + 1) == 0)
        ).mesh
        assert conforms(mesh) and mesh.volumes.sum() == pytest.approx(1, 1e-13)
    assert mesh.volumes.min() <= 2.0**-12 * cube(dimension).volumes[0] * 1.001


@pytest.mark.parametrize("dimension", [2, 3])
def test_curved_cells_keep_their_shape_and_find_their_points(dimension):
    coarse = ring(dimension)
    mesh = bisected(coarse, RNG.integers(0, 4, len(coarse))).mesh
    assert conforms(mesh) and volume(mesh) == pytest.approx(0.75 * np.pi, 1e-8)
    points = RNG.uniform(0, [2, 2, 1][:dimension], (3000, dimension))
    cells, places = mesh.locate(points)
    inside = np.abs(np.hypot(*points.T[:2]) - 1.5) < 0.5
    assert np.array_equal(places.min(axis=1) > -1e-9, inside)
    np.testing.assert_allclose(
        mesh.place(places[inside, None], cells[inside])[:, 0], points[inside], atol=1e-12
    )


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_cut_puts_sides_on_each_plane(dimension):
    values = np.array([0.11, 0.12, 1 / 3, 0.5, 0.93])
    mesh = cut(cube(dimension), lambda points, cells: points[:, 0], values).mesh
    slabs = np.searchsorted(values, mesh.corners[..., 0].mean(axis=1))
    assert conforms(mesh)
    np.testing.assert_allclose(np.bincount(slabs, mesh.volumes), np.diff([0, *values, 1]), atol=1e-12)
