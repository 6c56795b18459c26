"""Integrals, peaks and files of a solution that is known exactly."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import meshio
import numpy as np
import pytest
import xarray
from scipy.special import i1

import jaxpde as jp

PLATE = jp.Box(x=(0, 2), y=(0, 1)) - jp.Disk({"x": 0.5, "y": 0.5}, 0.25, name="hole")
CUBE = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1)) - jp.Disk({"x": 0.5, "y": 0.4, "z": 1}, 0.3, name="dent")
TIME = jp.Box(t=(0, 2))


@dataclass
class Known:
    """`function(*coordinates, region)` is u. Its slope along a normal comes from a complex step."""

    names: object
    function: object
    unknowns = periodic = ()

    def values(self, reads, points, normals=None, regions=None):
        read = {
            (): lambda: self.function(*points.T, regions),
            ("n",): lambda: self.function(*(points + 1e-30j * normals).T, regions).imag * 1e30,
        }
        return np.column_stack([read[derivative]() for _, derivative in reads])

    def traced(self, points):
        return self.function(*points.T, None)[:, None]

    def constants(self):
        return {}


def known(domain, function, **more):
    problem = jp.Problem(
        domain=domain, fields=("u",), residual=lambda at, c: at.u, **{"conditions": {}} | more
    )
    return jp.Solution.of(
        problem.formulation, Known(problem.formulation.names, function), jp.pinn.Report(True, "", {}, 0, 0.0)
    )


def u(at, c):
    return at.u


@pytest.fixture(scope="module")
def plate():
    return known(PLATE * TIME, lambda x, y, t, _: np.exp(x) * (1 + t))


@pytest.fixture(scope="module")
def layers():
    """A flux of 6 through conductivities of 2 and 3, with a jump of 1 at the joint."""
    return known(
        jp.Box(x=(0, 2), y=(0, 1)),
        lambda x, y, region: np.where(region == 0, 3 * x, 2 * x + 2),
        regions={"a": jp.Box(x=(0, 1)), "b": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(a=2.0, b=3.0)},
        conditions={"glue": jp.Interface("a", "b", lambda at, c: c["k"] * at.u_n)},
    )


def test_every_question_gives_nan_outside_and_a_value_on_a_rounded_edge():
    pin = jp.Disk({"x": 1.5, "y": 0.5}, 0.0008, name="pin")
    solution = known((PLATE - pin) * TIME, lambda x, y, t, _: x + y * t)
    angles = np.linspace(0, 6, 200)
    edge = {
        "x": np.r_[0.5 + 0.25 * np.cos(angles), 2.001, 1.5 + 0.00079].round(5),
        "y": np.r_[0.5 + 0.25 * np.sin(angles), -0.0004, 0.5].round(3),
        "t": 2.0001,
    }
    outside = {"x": np.array([0.5, 0.74, 1.5, np.nan]), "y": 0.5, "t": 2.0}
    for ask in (
        lambda at: solution(**at)["u"],
        lambda at: solution.derivative("u", **at),
        lambda at: solution.evaluate(u, **at),
        lambda at: jax.jit(lambda at: solution.function(**at)["u"])(at),
        lambda at: jax.vmap(lambda x, y: solution.function(x=x, y=y, t=at["t"])["u"])(
            at["x"], np.resize(at["y"], len(at["x"]))
        ),
    ):
        np.testing.assert_allclose(ask(edge), edge["x"] + edge["y"] * edge["t"], rtol=1e-6)
        assert np.isnan(ask(outside)).all()
    slope = jax.grad(lambda y: solution.function(x=0.5, y=y, t=2.0)["u"])
    assert slope(0.1) == 2 and np.isnan(slope(0.5))
    with pytest.warns(UserWarning, match="t = 2.01 lies beyond"):
        assert np.isnan(solution(x=1, y=0.5, t=2.01)["u"])


def test_a_region_has_values_only_on_its_own_side(layers):
    np.testing.assert_array_equal(layers.evaluate(u, "a", x=[0.5, 1, 1.5], y=0), [1.5, 3, np.nan])


def test_the_function_keeps_its_digits_on_a_map():
    field = jp.Box(x=(5e6, 5e6 + 1), y=(0, 1)) - jp.Disk({"x": 5e6 + 0.5, "y": 0.5}, 0.1, name="well")
    solution = known(field, lambda x, y, _: (x - 5e6) * y)
    values = solution.function(x=5e6 + np.array([0.35, 0.5]), y=0.5)["u"]
    assert values.dtype == np.float32 and values[0] == pytest.approx(0.175) and np.isnan(values[1])
    scaled = jax.jit(lambda factor: factor * solution.function(x=5e6 + 0.35, y=1)["u"])
    assert scaled(2.0) == pytest.approx(0.7)
    slope = jax.grad(lambda x: solution.function(x=x, y=0.25)["u"] ** 2)
    with pytest.raises(ValueError, match="float32 rounds x"):
        slope(5e6 + 0.35)
    with jax.enable_x64():
        assert slope(5e6 + 0.35) == pytest.approx(0.35 / 8)


@pytest.mark.parametrize(("draw", "name"), [("plot", "u.png"), ("animate", "u.gif")])
def test_a_full_disk_leaves_the_old_figure_whole(plate, draw, name, tmp_path):
    resource = pytest.importorskip("resource")
    getattr(plate, draw)(tmp_path / name, t=[0, 1])
    old = (tmp_path / name).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="unchanged"):
            getattr(plate, draw)(tmp_path / name, t=[0, 1])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(name, old)]


def test_integrals_round_a_hole_are_exact(plate):
    disk = 2 * np.pi * 0.25 * i1(0.25) * np.exp(0.5)
    volume = np.exp(2) - 1 - disk
    assert plate.integral(u) == pytest.approx(4 * volume, rel=1e-11)
    np.testing.assert_allclose(plate.integral(u, t=[0, 2]), [volume, 3 * volume], rtol=1e-11)
    flux, length = plate.integral(lambda at, c: (at.u_n, 1.0), on="hole", t=1)
    assert (flux, length) == pytest.approx((-2 * disk, np.pi / 2), rel=1e-11)
    assert plate.integral(u, on="t_max") == pytest.approx(3 * volume, rel=1e-11)
    assert plate.integral(u, x=0.5, t=0) == pytest.approx(0.5 * np.exp(0.5), rel=1e-11)
    assert plate.integral(u, x=1, y=0.5, t=0) == pytest.approx(np.e)


def test_integrals_take_each_regions_own_side(layers):
    def flux(at, c):
        return c["k"] * at.u_n

    assert layers.integral(flux, on="glue") == pytest.approx(6)
    assert layers.integral(flux, on=["x_min", "x_max"]) == pytest.approx(0, abs=1e-12)
    assert [layers.integral(u, on=on) for on in ("a", "b", "glue", "y_min", None)] == pytest.approx(
        [1.5, 5, 3, 6.5, 6.5]
    )
    assert layers.integral(lambda at, c: at.x, on="glue", y=0.5) == pytest.approx(1)
    assert layers.peak(u, on="a").value == pytest.approx(3)


def test_a_kink_is_closed_in_on_and_a_seam_that_the_ansatz_names_is_exact():
    rod = known(jp.Box(x=(0, 1)), lambda x, _: np.abs(x - 0.3137) + (np.abs(x - 0.7) < 1e-7) * 1e7)
    smooth = (0.3137**2 + 0.6863**2) / 2
    assert rod.integral(u) == pytest.approx(smooth, rel=1e-8)
    seams = np.array([0, 0.3137, 0.7 - 1e-7, 0.7 + 1e-7, 1])[:, None]
    rod.ansatz.boxes = lambda: (seams[:-1], seams[1:])
    assert rod.integral(u) == pytest.approx(smooth + 2, rel=1e-8)
    assert rod.peak(u).place["x"] == pytest.approx(0.7, abs=1e-7)


def test_a_table_is_integrated_knot_by_knot():
    knots = np.sort(np.r_[0, np.random.default_rng(0).random(200), 1])
    rod = known(jp.Box(x=(0, 1)), lambda x, _: x, coefficients={"q": jp.Table(np.sin(300 * knots), x=knots)})
    assert rod.integral(lambda at, c: c["q"]) == pytest.approx(
        np.trapezoid(np.sin(300 * knots), knots), rel=1e-11
    )


def test_an_integral_that_does_not_settle_says_so():
    with pytest.warns(UserWarning, match="settled only"):
        known(jp.Box(x=(0, 1)), lambda x, _: 1 / x).integral(u)


def test_a_ball_in_five_coordinates_is_sampled():
    ball = known(jp.Disk(dict.fromkeys("vwxyz", 0.0), 1), lambda *x: 1 - sum(c**2 for c in x[:5]))
    assert ball.integral(u) == pytest.approx(8 * np.pi**2 / 15 * 2 / 7, rel=1e-3)
    assert ball.integral(lambda at, c: at.u_n, on="rim") == pytest.approx(-16 * np.pi**2 / 3)
    assert ball.peak(u).value == pytest.approx(1, abs=1e-8)


def test_peaks_are_found_inside_on_a_curve_and_at_a_corner(plate):
    value, place = plate.peak(lambda at, c: -((at.x - 1.2345) ** 2) - 30 * (at.y - at.x + 1) ** 2, t=1)
    assert value == pytest.approx(0, abs=1e-9)
    assert place == pytest.approx({"x": 1.2345, "y": 0.2345, "t": 1}, abs=1e-4)
    value, place = plate.peak(lambda at, c: -jnp.hypot(at.x - 0.53, at.y - 0.54), t=0)
    assert value == pytest.approx(-0.2, abs=1e-12)
    assert place == pytest.approx({"x": 0.65, "y": 0.7, "t": 0}, abs=1e-6)
    assert plate.peak(lambda at, c: at.u + at.y).value == pytest.approx(3 * np.exp(2) + 1, rel=1e-9)
    np.testing.assert_allclose(plate.peak(u, on="hole", t=[0, 1]).value, np.exp(0.75) * np.array([1, 2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.integral(u, on="holes"), "Did you mean 'hole'"),
        (lambda s: s.integral(u, t=3), "beyond"),
        (lambda s: s.integral(u, time=1), "coordinate"),
        (lambda s: s.integral(u, on="hole", x=0.5), "same at every x"),
        (lambda s: s.integral(u, x=0.5, y=0.5), "Nothing"),
        (lambda s: s.integral(lambda at, c: at.u_n), "normal|edge|boundary"),
        (lambda s: s.peak(lambda at, c: (at.u, at.x)), "one number"),
        (lambda s: s.to_xarray(quantities={"=1": u}), "begin with a letter"),
    ],
)
def test_what_cannot_be_computed_is_refused(plate, call, message):
    with pytest.raises(ValueError, match=message):
        call(plate)


def sizes(mesh):
    """The signed area or volume of each cell, from the Jacobian at its middle."""
    (block,) = mesh.cells
    dimension = block.dim
    signs = np.array([(-1, -1, -1), (1, -1, -1), (1, 1, -1), (-1, 1, -1)] * 2) * np.repeat(
        [[1, 1, 1], [1, 1, -1]], 4, 0
    )
    slopes = np.einsum(
        "cki,kj->cij", mesh.points[block.data][..., :dimension], signs[: 2**dimension, :dimension]
    )
    return np.linalg.det(slopes / 2 ** (dimension - 1))


def test_a_vtk_series_follows_the_hole(plate, tmp_path):
    quantities = {'q <"µ">': lambda at, c: (at.x, 2 * at.u)}
    plate.export(tmp_path / "heat.vtu", t=[0, 1.5], quantities=quantities)
    frames = ElementTree.parse(tmp_path / "heat.pvd").findall("*/DataSet")
    assert [float(frame.get("timestep")) for frame in frames] == [0, 1.5]
    mesh = meshio.read(tmp_path / frames[1].get("file"))
    x, y, _ = mesh.points.T
    np.testing.assert_allclose(mesh.point_data["u"], 2.5 * np.exp(x))
    np.testing.assert_allclose(mesh.point_data['q <"µ">'], np.c_[x, 5 * np.exp(x), 0 * x])
    assert np.hypot(x - 0.5, y - 0.5).min() == pytest.approx(0.25)
    assert sizes(mesh).min() >= -1e-15 and sizes(mesh).sum() == pytest.approx(2 - np.pi / 16, rel=1e-4)


@pytest.mark.parametrize(
    ("domain", "volume"),
    [(CUBE, 1 - 0.018 * np.pi), (jp.Box(z=(0, 2)) * PLATE, 4 - np.pi / 8)],
)
def test_vtk_cells_fill_a_solid(domain, volume, tmp_path):
    known(domain, lambda a, b, c, _: a + 2 * c).export(tmp_path / "solid.vtu", points=5)
    mesh = meshio.read(tmp_path / "solid.vtu")
    np.testing.assert_allclose(mesh.point_data["u"], mesh.points @ [1, 0, 2])
    assert sizes(mesh).min() > -1e-9 and sizes(mesh).sum() == pytest.approx(volume, rel=3e-3)


@pytest.mark.parametrize("held", "xyz")
def test_a_vtk_slice_keeps_its_place_and_its_vectors_their_axes(held, tmp_path):
    quantities = {
        "place": lambda at, c: (at.x, at.y, at.z),
        "within": lambda at, c: tuple(getattr(at, name) for name in "xyz" if name != held),
    }
    solution = known(jp.Box(x=(0, 1), y=(0, 2), z=(0, 3)), lambda x, y, z, _: x)
    solution.export(tmp_path / "slice.vtu", points=3, quantities=quantities, **{held: 0.25})
    mesh, is_held = meshio.read(tmp_path / "slice.vtu"), np.array([name == held for name in "xyz"])
    np.testing.assert_allclose(mesh.points[:, is_held], 0.25)
    np.testing.assert_allclose(mesh.point_data["place"], mesh.points)
    np.testing.assert_allclose(mesh.point_data["within"], mesh.points * ~is_held)


def test_vtk_keeps_a_jump_between_regions(layers, tmp_path):
    layers.export(tmp_path / "layers.vtu", points=5)
    mesh = meshio.read(tmp_path / "layers.vtu")
    assert set(mesh.point_data["u"][mesh.points[:, 0] == 1]) == {3, 4}
    assert sizes(mesh)[mesh.cell_data["region"][0] == 1].sum() == pytest.approx(1)


def test_a_dataset_comes_back_from_netcdf(plate, tmp_path):
    unsure = replace(plate, report=replace(plate.report, converged=False))
    unsure.to_xarray(points=9, quantities={"twice": lambda at, c: 2 * at.u}, t=1).to_netcdf(
        tmp_path / "u.nc", engine="scipy"
    )
    data = xarray.load_dataset(tmp_path / "u.nc", engine="scipy")
    assert data.u.dims == ("x", "y") and data.t == 1 and not data.converged
    assert np.isnan(data.u.sel(x=0.5, y=0.5))
    np.testing.assert_allclose(data.twice.sel(y=0), 4 * np.exp(data.x))


@pytest.mark.slow
def test_the_guide_runs_and_the_heat_that_enters_leaves(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (root / "docs/domains.md").read_text("utf-8"), re.DOTALL):
        exec(code, names)
    names["solution"].save("saved")
    leaving = jp.load("saved").integral(lambda at, c: -at.T_n, on=names["plate"].boundaries[:4])
    assert leaving == pytest.approx(names["heat"], rel=1e-3)
    assert np.hypot(names["place"]["x"] - 0.5, names["place"]["y"] - 0.5) == pytest.approx(0.25)
