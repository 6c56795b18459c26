import math

import numpy as np
import pytest
import shapely

import jaxpde as jp
from jaxpde.geometry import quadrature
from tests.geometry.measuring import meshed, needs_netgen, saved

PI = math.pi
SQUARE, CUBE = jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
HOLE = jp.Disk({"x": 0.5, "y": 0.5}, 0.25, "hole")
ROUND = jp.read_domain(shapely.Point(0, 0).buffer(1), circles=True)

CASES = {
    "end of a line": (jp.Box(x=(0, 2)), lambda at: at.x > 1, 1),
    "sides of a box": (CUBE, lambda at: (at.x > 0.999) | (at.z < 0.001), 2),
    "all but what touches the floor": (CUBE, lambda at: at.z > 1e-4, 1),
    "hole": (SQUARE - HOLE, lambda at: (abs(at.x - 0.5) < 0.3) & (abs(at.y - 0.5) < 0.3), PI / 2),
    "what is left of a side": (
        SQUARE - jp.Box(x=(0.5, 2), y=(0.5, 2)),
        lambda at: (at.y > 0.9) & (at.x < 0.6),
        0.5,
    ),
    "one prong": (SQUARE - jp.Box(x=(0.3, 0.6), y=(0.5, 2)), lambda at: (at.y > 0.9) & (at.x < 0.5), 0.3),
    "one fin": (
        CUBE - jp.Box(x=(0.3, 0.6), y=(-1, 2), z=(0.5, 2)),
        lambda at: (at.z > 0.9) & (at.x > 0.5),
        0.4,
    ),
    "polygon": (jp.Polygon({"x": [0, 0, 3], "y": [0, 4, 0]}), lambda at: at.x / 3 + at.y / 4 > 0.999, 5),
    "cap": (jp.Cylinder({"x": 0, "y": 0}, 1, "all", z=(0, 2)), lambda at: at.z > 1.9, PI),
    "swept outline": (ROUND.extrude(z=(0, 2)), lambda at: at.x**2 + at.y**2 > 0.999, 4 * PI),
}


@needs_netgen
@pytest.mark.parametrize("case", CASES)
def test_a_name_means_the_same_to_samples_rules_and_meshes(case):
    plain, test, measure = CASES[case]
    domain = saved(plain.named(picked=test))
    assert domain.measure("picked") == pytest.approx(measure, rel=3e-3)
    rules = quadrature.boundary_rules(domain, *np.transpose([*domain.bounds.values()]), 8)
    assert rules["picked"].weights.sum() == pytest.approx(measure)
    before, after = meshed(plain), meshed(domain)
    assert (after["picked"], sum(after.values())) == pytest.approx((measure, sum(before.values())))


def test_names_survive_time_and_holes_and_leave_the_start_alone():
    domain = (SQUARE.named(wall=lambda at: at.y < 0.01) - HOLE) * jp.Box(t=(0, 2))
    assert saved(domain).measure("wall") == pytest.approx(2)
    assert domain.named(skin=lambda at: at.x > -1).boundaries == ("skin", "t_min", "t_max")


@pytest.mark.parametrize(
    ("faces", "message"),
    [
        ({"top": lambda at: at.y > 1}, "'top' picks no face"),
        ({"half": lambda at: at.y > 0}, "'half' picks no face"),
        ({"a": lambda at: at.y > -2, "b": lambda at: at.x > -2}, "'a' picks no face"),
        ({"a": lambda at: at.z > 0}, "arrays of x, y"),
        ({"a": lambda at: at.x > 0 and at.y > 0}, "join comparisons"),
        ({"a": lambda at: at.x}, "must be a comparison"),
        ({"a": "x_min"}, "by a function"),
    ],
)
def test_a_name_that_picks_nothing_is_refused(faces, message):
    with pytest.raises(ValueError, match=message):
        ROUND.named(**faces)


@pytest.mark.parametrize(
    "domain",
    [
        jp.Box(x=(0, 1)),
        (SQUARE - HOLE) * jp.Box(t=(0, 1)),
        CUBE - jp.Disk(dict.fromkeys("xyz", 0.5), 0.2, "void"),
    ],
)
def test_a_plot_names_every_face(domain):
    texts = {text.get_text().removesuffix(" (hidden)") for axes in domain.plot().axes for text in axes.texts}
    assert texts - {"x", "y", "z"} == set(domain.boundaries) - {"t_min", "t_max"}
