import math

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.meshing import mesh_of, netgen, why_no_mesh
from jaxpde.geometry.regions import split
from tests.geometry.measuring import measures, needs_netgen

PI = math.pi
SQUARE, CUBE = jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))


def disk(radius, *center, name="rim"):
    return jp.Disk(dict(zip("xyz", center, strict=False)), radius, name)


def sides(length, axes="xy"):
    return {f"{axis}_{end}": length for axis in axes for end in ("min", "max")}


CASES = {
    "thin coat": (
        disk(1, 0, 0),
        {"coat": disk(1, 0, 0), "core": disk(0.99, 0, 0)},
        {0: 0.0199 * PI, 1: 0.9801 * PI, "rim": 2 * PI},
    ),
    "cored rod": (
        disk(1, 0, 0).extrude(z=(0, 3)),
        {"top": jp.Box(z=(0, 3)), "foot": jp.Box(z=(0, 1)), "core": disk(0.5, 0, 0)},
        {0: 1.5 * PI, 1: 0.75 * PI, 2: 0.75 * PI, "rim": 6 * PI} | sides(PI, "z"),
    ),
    "cross holes": (
        CUBE
        - jp.Cylinder({"x": 0.25, "y": 0.5}, 0.1, "a", z=(-1, 2))
        - jp.Cylinder({"x": 0.75, "z": 0.5}, 0.1, "b", y=(0, 0.5)),
        {},
        {0: 1 - 0.015 * PI, "a": 0.2 * PI, "b": 0.11 * PI}
        | sides(1)
        | sides(1 - PI / 100, "z")
        | {"y_min": 1 - PI / 100},
    ),
    "thin shell": (
        disk(1, 0, 0, 0) - disk(0.9, 0, 0, 0, name="in"),
        {},
        {0: 4 * PI * (1 - 0.9**3) / 3, "rim": 4 * PI, "in": 4 * PI * 0.9**2},
    ),
    "line": (jp.Box(x=(0, 3)) - jp.Box(x=(1, 2), name="gap"), {}, {0: 2, "gap": 2} | sides(1, "x")),
    "ell": (
        SQUARE - jp.Box(x=(0.5, 1), y=(0.5, 2), name="notch"),
        {},
        {0: 0.75, "notch": 1} | sides(1) | {"x_max": 0.5, "y_max": 0.5},
    ),
    "coated": (CUBE, {"bulk": CUBE, "coat": jp.Box(z=(0.999, 2))}, {0: 0.999, 1: 0.001} | sides(1, "xyz")),
    "small heater": (
        SQUARE,
        {"bulk": SQUARE, "chip": jp.Box(x=(0.5, 0.501), y=(0.3, 0.301))},
        {0: 1 - 1e-6, 1: 1e-6} | sides(1),
    ),
    "hole and inclusion": (
        SQUARE - disk(0.1, 0.3, 0.3, name="hole"),
        {"a": SQUARE, "b": disk(0.25, 1, 1)},
        {0: 1 - PI / 100 - PI / 64, 1: PI / 64, "hole": PI / 5} | sides(1),
    ),
    "island": (
        (disk(3, 0, 0) - disk(2, 0, 0, name="moat")) | disk(1, 0, 0, name="shore"),
        {},
        {0: 6 * PI, "rim": 6 * PI, "moat": 4 * PI, "shore": 2 * PI},
    ),
    "named sides": (
        jp.Polygon({"y": [0, 1, 3, 0], "x": [0, 0, 0, 4]}, ["a", "b", "c", "d"]),
        {},
        {0: 6, "a": 1, "b": 2, "c": 5, "d": 4},
    ),
    "micrometres": (disk(1e-6, 0, 0), {}, {0: PI * 1e-12, "rim": PI * 2e-6}),
    "on a map": (disk(100, 5e5, 6e6), {}, {0: PI * 1e4, "rim": PI * 200}),
    "sliver": (jp.Polygon({"x": [0, 1, 0], "y": [0, 0, 1e-6]}), {}, {0: 5e-7, "edge": 2 + 1e-6}),
    "ball": (
        disk(1, 0, 0, 0),
        {"shell": disk(1, 0, 0, 0), "core": disk(0.5, 0, 0, 0)},
        {0: 7 * PI / 6, 1: PI / 6, "rim": 4 * PI},
    ),
    "blind hole": (
        CUBE - jp.Cylinder({"z": 0.5, "x": 0.5}, 0.25, "bore", y=(0.5, 1)),
        {},
        {0: 1 - PI / 32, "bore": PI / 4 + PI / 16} | sides(1, "xyz") | {"y_max": 1 - PI / 16},
    ),
    "flush union": (
        jp.Cylinder({"x": 0, "y": 0}, 0.5, "boss", z=(0, 1)) | CUBE,
        {},
        {0: 1 + 3 * PI / 16, "boss": 3 * PI / 4 + PI / 2}
        | sides(1, "xyz")
        | {"x_min": 0.5, "y_min": 0.5}
        | sides(1 - PI / 16, "z"),
    ),
    "hollow": (
        jp.Box(x=(0, 1.186), y=(0, 1.186), z=(0, 1.186)) - disk(0.173, 0.3, 0.3, 0.3),
        {},
        {0: 1.186**3 - 4 / 3 * PI * 0.173**3, "rim": 4 * PI * 0.173**2} | sides(1.186**2, "xyz"),
    ),
    "foil": (
        (SQUARE - disk(0.2, 0, 0)).extrude(z=(0, 1e-4)),
        {},
        {0: (1 - PI / 100) * 1e-4, "rim": PI * 1e-5}
        | sides(1e-4)
        | {"x_min": 8e-5, "y_min": 8e-5}
        | sides(1 - PI / 100, "z"),
    ),
    "thin tube": (
        (disk(1, 0, 0) - disk(0.98, 0, 0, name="bore")).extrude(z=(0, 2)),
        {},
        {0: PI * 0.0792, "rim": 4 * PI, "bore": 3.92 * PI} | sides(PI * 0.0396, "z"),
    ),
}


@needs_netgen
@pytest.mark.parametrize("case", CASES)
def test_a_coarse_mesh_has_the_exact_measures(case):
    domain, regions, exact = CASES[case]
    solid = len(domain.bounds) == 3
    mesh = mesh_of(domain, split(domain, regions) if regions else {}, accuracy=1e-6 if solid else 1e-10)
    assert measures(mesh) == pytest.approx(exact, rel=2e-5 if solid else 1e-9, abs=0)
    assert len(mesh) < (3000 if solid else 400)


@needs_netgen
@pytest.mark.parametrize(
    ("domain", "rim"),
    [
        (SQUARE, 0),
        (CUBE, 0),
        ((SQUARE - disk(0.2, 0.3, 0.4)).extrude(z=(0, 1)), 0.4 * PI),
        (SQUARE - disk(0.2, 0.3, 0.4), 0.4 * PI),
        (CUBE - disk(0.2, 0.3, 0.4, 0.5), 0.16 * PI),
    ],
)
def test_periodic_ends_share_their_vertices(domain, rim):
    regions = split(domain, {"all": domain, "corner": jp.Box(x=(0, 0.3), y=(0.8, 1))})
    mesh = mesh_of(domain, regions, periodic=domain.coordinates)
    found = measures(mesh)
    assert found.keys() <= {0, 1, "rim"}
    assert (found[1], found.get("rim", 0)) == pytest.approx((0.06, rim), rel=1e-4)
    assert ((mesh.neighbours < 0) == (mesh.tags >= 0)).all()


@needs_netgen
def test_unlike_ends_cannot_be_periodic():
    with pytest.raises(ValueError, match="periodic in x"):
        mesh_of(SQUARE - disk(0.2, 0, 0.5), {}, periodic=["x"])


@needs_netgen
@pytest.mark.parametrize("domain", [SQUARE, CUBE])
def test_cells_follow_a_seam(domain):
    mesh = mesh_of(domain, {}, seams=[disk(0.3, 0.9, 0.5)])
    points = mesh.place(simplex.nodes(mesh.dimension, 3))
    beyond = np.hypot(points[..., 0] - 0.9, points[..., 1] - 0.5) - 0.3
    assert ((beyond.min(axis=1) > -1e-5) | (beyond.max(axis=1) < 1e-5)).all()
    assert measures(mesh) == pytest.approx({0: 1} | sides(1, domain.coordinates))


@needs_netgen
def test_a_mesh_is_made_once_and_within_its_time():
    domain = disk(1, 0, 0)
    with pytest.raises(ValueError, match="did not finish"):
        mesh_of(domain, {}, seconds=0.01)
    assert mesh_of(domain, {}) is mesh_of(domain, {}, seconds=0.01)


def test_what_has_no_mesh_says_why(monkeypatch):
    assert "coordinate t" in why_no_mesh(SQUARE * jp.Box(t=(0, 1)), {})
    assert "at most three" in why_no_mesh(CUBE * jp.Box(w=(0, 1)), {})
    monkeypatch.setattr(netgen, "is_installed", lambda: False)
    assert "netgen-mesher" in why_no_mesh(disk(1, 0, 0), {})
    assert why_no_mesh(CUBE, {}) is None


@needs_netgen
def test_a_crash_of_the_mesher_is_an_error(monkeypatch, tmp_path):
    (tmp_path / "worker.py").write_text("import os; os._exit(139)")
    monkeypatch.setattr(netgen, "__file__", str(tmp_path / "netgen.py"))
    with pytest.raises(ValueError, match=r"crashed on Disk.*139"):
        mesh_of(disk(1, 0, 0), {})
