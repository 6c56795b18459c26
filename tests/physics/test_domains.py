import json
import math
import operator
import pickle
import tracemalloc
from functools import partial, reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpde as jp
from jaxpde.geometry.descriptions import from_description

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


def test_a_polygon_of_ten_thousand_vertices_takes_little_memory():
    angles = np.linspace(0, 2 * np.pi, 10_000, endpoint=False)
    tracemalloc.start()
    polygon = jp.Polygon({"x": np.cos(angles), "y": np.sin(angles)})
    points = polygon.sample(2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 and np.mean(np.hypot(*points.T) < 0.5) == pytest.approx(0.25, abs=0.01)
    assert polygon.measure("edge") == pytest.approx(2 * np.pi)


@pytest.mark.parametrize("order", [1, -1])
def test_a_thousand_shapes_combine_in_either_order_and_are_saved(order):
    disks = [jp.Disk({"x": k % 40, "y": k // 40}, 0.4) for k in range(1100)]
    domain = reduce(lambda union, disk: operator.or_(*(union, disk)[::order]), disks)
    domain = from_description(json.loads(json.dumps(domain.describe())))
    points = domain.sample(500)
    assert np.hypot(*(points - points.round()).T).max() <= 0.4 and len(repr(domain)) < 1000
    assert domain.measure("rim") == pytest.approx(1100 * 0.8 * np.pi)


def test_a_hundred_holes_keep_their_edges():
    holes = [jp.Disk({"x": 0.5 + k % 10, "y": 0.5 + k // 10}, 0.3, name=f"hole {k}") for k in range(100)]
    domain = reduce(operator.sub, holes, jp.Box(x=(0, 10), y=(0, 9.5)))
    assert domain.measure("hole 7") == pytest.approx(0.6 * np.pi)
    assert domain.measure("hole 97") == pytest.approx(0.3 * np.pi, rel=1e-3)
    assert domain.measure("y_max") == pytest.approx(4, rel=1e-2)


def test_a_released_description_loads():
    box = {"kind": "box", "arguments": {"x": [0, 12], "y": [0, 4], "name": None}}
    notched = {"kind": "-", "parts": [{"kind": "-", "parts": [box, DISK.describe()]}, TRIANGLE.describe()]}
    np.testing.assert_array_equal(from_description(notched).sample(50), (PLATE - DISK - TRIANGLE).sample(50))


def test_edges_are_contained_in_twenty_coordinates():
    names = [f"x{k}" for k in range(20)]
    domain = jp.Box(**dict.fromkeys(names, (0, 1))) - jp.Box(**dict.fromkeys(names, (0.4, 0.6)))
    diagonal = np.array([-1e-10, -1e-6, 0.4, 0.5, 1 + 1e-10])
    assert domain.contains(dict.fromkeys(names, diagonal)).tolist() == [True, False, True, False, True]


def test_a_sample_too_large_is_refused():
    for draw in PLATE.sample, partial(PLATE.sample_boundary, "x_min"):
        with pytest.raises(ValueError, match="the limit is"):
            draw(10**9)


@pytest.mark.parametrize("dimension", [5, 20])
def test_a_ball_is_sampled_evenly_in_any_dimension(dimension):
    domain = jp.Disk({f"x{k}": 1 for k in range(dimension)}, 2) * jp.Box(t=(0, 3))
    radii = np.linalg.norm(domain.sample(4000)[:, :-1] - 1, axis=1) / 2
    assert radii.max() <= 1 and np.mean(radii**dimension < 0.3) == pytest.approx(0.3, abs=0.03)
    points, normals = domain.sample_boundary("rim", 4000)
    np.testing.assert_allclose(points[:, :-1], 1 + 2 * normals[:, :-1])
    np.testing.assert_allclose(np.mean(normals[:, :-1] ** 2, axis=0), 1 / dimension, rtol=0.1)
    volume = (4 * np.pi) ** (dimension / 2) / math.gamma(dimension / 2 + 1)
    assert (domain.measure("t_min"), domain.measure("rim")) == pytest.approx(
        (volume, 1.5 * dimension * volume)
    )


def test_a_cylinder_is_an_extruded_disk():
    cylinder = jp.Cylinder({"x": 3, "y": 2}, 0.4, z=(0, 2))
    assert cylinder.boundaries == ("rim", "z_min", "z_max")
    assert jp.Cylinder({"x": 3, "y": 2}, 0.4, name="bore", z=(0, 2)).boundaries == ("bore",)
    np.testing.assert_array_equal(cylinder.sample(20), DISK.extrude(z=(0, 2)).sample(20))
    with pytest.raises(ValueError, match="range of a third"):
        jp.Cylinder({"x": 3, "y": 2}, 0.4, x=(0, 2))


def test_a_domain_that_has_been_used_can_be_pickled():
    domain = (PLATE - DISK - TRIANGLE) * jp.Box(t=(0, 1))
    points, _ = domain.sample_boundary("hole", 20)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(domain)).sample_boundary("hole", 20)[0], points)
