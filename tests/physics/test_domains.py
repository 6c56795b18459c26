import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpde as jp
from jaxpde.physics.shapes import from_description

PLATE = jp.Box(x=(0, 12), y=(0, 4))
DISK = jp.Disk(center={"x": 3, "y": 2}, radius=0.4, name="hole")
TRIANGLE = jp.Polygon({"x": [2.6, 3.4, 3], "y": [1.7, 1.7, 2.5]}, name="hole")


def inside(domain, points):
    return domain.contains(dict(zip(domain.coordinates, points.T, strict=True)), tolerance=0)


@pytest.mark.parametrize("hole", [DISK, TRIANGLE])
def test_a_small_hole_gets_all_its_points_with_normals_into_it(hole):
    domain = PLATE - hole
    points, normals = (part.astype(np.float32) for part in domain.sample_boundary("hole", 500))
    assert points.shape == (500, 2)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)
    assert inside(hole, points + 1e-4 * normals).mean() > 0.99
    assert inside(domain, points - 1e-4 * normals).all()
    assert not inside(hole, domain.sample(5000)).any()


def test_every_point_of_a_side_has_that_sides_normal():
    points, normals = jp.Box(x=(0, 1), y=(0, 1)).sample_boundary("x_max", 4096)
    assert points[:, 1].min() < 1e-3 and points[:, 1].max() > 1 - 1e-3
    assert (points[:, 0] == 1).all() and (normals == [1, 0]).all()


def test_edges_are_sampled_by_length():
    points, _ = PLATE.sample_boundary(["x_min", "y_min"], 4000)
    assert np.mean(points[:, 0] == 0) == pytest.approx(4 / 16, abs=0.01)


@given(st.floats(0.2, 1.4), st.floats(0.3, 0.9), st.booleans())
def test_the_divergence_theorem_holds_for_unions_and_differences(x, radius, unite):
    box, disk = jp.Box(x=(0, 1), y=(0, 2)), jp.Disk(center={"x": x, "y": 0.8}, radius=radius)
    domain = box | disk if unite else box - disk
    low, high = np.array(list(domain.bounds.values())).T
    grid = low + (high - low) * (np.indices((400, 400)).reshape(2, -1).T + 0.5) / 400
    area = inside(domain, grid).mean() * np.prod(high - low)
    flux = 0.0
    for name in domain.boundaries:
        points, normals = domain.sample_boundary(name, 2000)
        flux += domain.measure(name) * np.sum(points * normals, axis=1).mean()
    assert flux / 2 == pytest.approx(area, abs=0.02)


def test_a_ball_times_time_has_spatial_normals_and_a_start():
    domain = jp.Disk(center={"x": 0, "y": 0, "z": 0}, radius=2) * jp.Box(t=(0, 3))
    points, normals = domain.sample_boundary("rim", 1000)
    np.testing.assert_allclose(normals, np.c_[points[:, :3] / 2, np.zeros(1000)], atol=1e-12)
    start, _ = domain.sample_boundary("t_min", 4000)
    assert (start[:, 3] == 0).all()
    assert np.mean(np.linalg.norm(start[:, :3], axis=1) < 1) == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.parametrize("method", ["halton", "uniform"])
def test_draws_differ_by_seed_alone(method):
    first, again, other = (PLATE.sample(64, seed=seed, method=method) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.isin(first, other).any()


def test_a_description_rebuilds_the_domain():
    domain = ((PLATE - DISK) | TRIANGLE) * jp.Box(t=(0, 1))
    np.testing.assert_array_equal(from_description(domain.describe()).sample(50), domain.sample(50))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jp.Box(x=(1, 0)), "x"),
        (lambda: jp.Disk(center={"x": 0, "y": 0}, radius=0), "radius"),
        (lambda: jp.Polygon({"x": [0, 1, 0, 1], "y": [0, 1, 1, 0]}), "cross"),
        (lambda: DISK - PLATE, "empty"),
        (lambda: PLATE - jp.Box(x=(0, 1)), "same coordinates"),
        (lambda: PLATE * jp.Box(x=(0, 1)), "'x'"),
    ],
)
def test_impossible_shapes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
