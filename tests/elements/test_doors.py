"""Elements behind `jp.solve`: when "auto" takes them, and all that their solutions can do."""

import json
import runpy
import shutil
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde import classical
from jaxpde.drivers.history import History
from jaxpde.geometry.meshing import netgen
from jaxpde.solution.findings import Cause

solve = partial(jp.solve, progress=False)
ROD, SQUARE, CUBE = jp.Box(x=(0, 1)), jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
X = np.linspace(0, 1, 11)
RELEASED = Path(__file__).parents[1] / "fixtures" / "meshes-0.2"


def held(residual, domain=ROD, **options):
    """With u = x on the whole edge."""
    edge = jp.Condition(list(domain.boundaries), lambda at, c: at.u - at.x)
    return jp.Problem(domain, "u", residual, conditions={"edge": edge}, **options)


def layers(at):
    return jnp.where(at.x < 0.4, 1.0, 6.0)


def cube_file(folder):
    import meshio

    corners = np.indices((2, 2, 2)).reshape(3, -1).T * 1.0
    cells = [[0, a, a + b, 7] for a in (1, 2, 4) for b in (1, 2, 4) if a != b]
    meshio.write_points_cells(folder / "cube.vtu", corners, [("tetra", cells)])
    return folder / "cube.vtu"


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        (lambda: held(lambda at, c: at.u_xx / c["k"] + jnp.sin(at.x), coefficients={"k": 2.0}), "patches"),
        (lambda: jp.equations.steady_flow(SQUARE, 0.1, inlets={"y_max": (1, 0)}), "patches"),
        (
            lambda: held(lambda at, c: at.laplacian("u") + 1, SQUARE - jp.Box(x=(0.5, 2), y=(0.5, 2))),
            "elements",
        ),
        (lambda: held(lambda at, c: at.u_t - at.u_xx + layers(at), ROD * jp.Box(t=(0, 1))), "elements"),
        (lambda: held(lambda at, c: at.u_t - at.u_xx + at.x, ROD * jp.Box(t=(0, 1))), "patches"),
        (lambda: held(lambda at, c: at.laplacian("u"), CUBE), "elements"),
        (lambda: held(lambda at, c: at.u_xx + layers(at)), "elements"),
        (lambda: held(lambda at, c: at.u_xx + jnp.exp(-1e6 * (at.x - 0.3) ** 2)), "elements"),
        (lambda: held(lambda at, c: at.u_xx + 1 / (at.x + 1e-3)), "elements"),
        (lambda: held(lambda at, c: at.u_xx - at.u**2), "elements"),
        (
            lambda: held(lambda at, c: at.u_xx + c["q"], coefficients={"q": jp.Table(X, x=X)}),
            "elements",
        ),
    ],
)
def test_auto_asks_first_the_method_that_suits(problem, method):
    assert classical.preferred([problem().formulation])[0] == method


def test_a_jump_inside_the_flux_is_solved_with_no_warning():
    problem = held(lambda at, c: at.d(layers(at) * at.u_x, "x"))
    with warnings.catch_warnings(action="error"):
        solution = solve(problem)
    assert solution.report.converged and solution.report.method == "elements"
    np.testing.assert_allclose(solution(x=X)["u"], np.interp(X, [0, 0.4, 1], [0, 0.8, 1]), atol=1e-9)
    with pytest.warns(UserWarning, match="jumps at x = 0.4"):
        assert not solve(problem, method="patches").report.converged


@pytest.mark.parametrize(
    "residual",
    [lambda at, c: layers(at) * at.u_xx - 1, lambda at, c: at.d(layers(at) * at.u_x, "x") / layers(at)],
)
def test_a_jump_in_front_of_the_flux_is_not_converged(residual):
    with pytest.warns(UserWarning, match="jumps at x = 0.4"):
        report = solve(held(residual)).report
    assert not report.converged and report.findings[0].cause is Cause.MISSTATED


def test_the_default_tolerance_is_looser_beyond_two_coordinates():
    for domain, tolerance in (SQUARE, 1e-6), (CUBE, 1e-3):
        report = solve(held(lambda at, c: at.laplacian("u"), domain)).report
        assert report.converged and report.findings[0].figures["tolerance"] == tolerance


@pytest.mark.parametrize(
    ("residual", "first", "last"),
    [
        (lambda at, c: at.u_xx + 2, "patches", "elements"),
        (lambda at, c: at.u_xx - at.u**2, "elements", "patches"),
        (lambda at, c: at.u_xx + layers(at), "elements", "elements"),
    ],
)
def test_the_other_method_takes_over_from_a_stall_if_it_can_be_trusted(monkeypatch, residual, first, last):
    real = classical.CLASSICAL[first]

    def stalling(*arguments):
        (found,), _ = real.solve(*arguments)
        report = replace(found.report, converged=False, error={"u": 1e-3})
        return [replace(found, report=report)], Cause.SINGULARITY

    monkeypatch.setitem(classical.CLASSICAL, first, real._replace(solve=stalling))
    report = solve(held(residual)).report
    assert (report.method, report.converged) == (last, last != first)


def test_a_solid_that_lacks_a_condition_is_refused_with_that_cause(tmp_path):
    part = jp.read_domain(cube_file(tmp_path)).named(foot=lambda at: at.z < 1e-9)
    foot = {"foot": jp.Condition("foot", lambda at, c: at.u)}
    with pytest.raises(ValueError, match="has no condition"):
        solve(jp.Problem(part, "u", lambda at, c: at.laplacian("u") + 1, conditions=foot))


def test_a_run_resumes_by_the_method_that_began_it(tmp_path):
    problem = held(lambda at, c: at.u_xx - at.u**2)
    solve(problem, method="patches", checkpoint_dir=tmp_path)
    assert solve(problem, checkpoint_dir=tmp_path).report.method == "patches"


def heated(domain=SQUARE, **coefficients):
    """With k = 2 and q = 3 unless given, u = x + q / 2k x (1 - x)."""
    sides = [name for name in domain.boundaries if not name.startswith("x_")]
    conditions = {"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u - c["end"] * at.x)}
    conditions |= {"sides": jp.Condition(sides, lambda at, c: at.u_n)} if sides else {}
    return jp.Problem(
        domain,
        "u",
        lambda at, c: sum(at.d(c["k"] * at.d("u", axis), axis) for axis in domain.coordinates) + c["q"],
        coefficients={"k": 2.0, "q": 3.0, "end": 1.0} | coefficients,
        conditions=conditions,
    )


def ring(**coefficients):
    """u = a log r."""
    domain = jp.Disk({"x": 0, "y": 0}, 2, name="outer") - jp.Disk({"x": 0, "y": 0}, 1, name="inner")
    conditions = {
        "held": jp.Condition("inner", lambda at, c: at.u),
        "fed": jp.Condition("outer", lambda at, c: at.u_n - c["a"] / 2),
    }
    return jp.Problem(
        domain,
        "u",
        lambda at, c: at.laplacian("u"),
        coefficients={"a": 1.0} | coefficients,
        conditions=conditions,
    )


@pytest.fixture(scope="module")
def logarithm():
    return solve(ring(), method="elements", tolerance=1e-8)


def test_a_solution_is_a_function_with_two_derivatives(logarithm):
    def u(x):
        return logarithm.function(x=x, y=0.7)["u"]

    x, square = 1.2, 1.2**2 + 0.7**2
    with jax.enable_x64():
        found = jax.jit(u)(x), jax.jit(jax.grad(u))(x), jax.grad(jax.grad(u))(x)
    exact = np.log(square) / 2, x / square, 1 / square - 2 * x**2 / square**2
    np.testing.assert_allclose(found, exact, rtol=1e-4)
    assert logarithm.evaluate(lambda at, c: at.u_xx, x=x, y=0.7) == pytest.approx(exact[2], rel=1e-4)


def test_a_saved_solution_opens_and_is_drawn_without_the_mesher(logarithm, tmp_path, monkeypatch):
    import meshio

    logarithm.save(tmp_path / "saved")
    monkeypatch.setattr(netgen, "is_installed", lambda: False)
    monkeypatch.delattr(netgen, "run")
    opened = jp.load(tmp_path / "saved")
    assert opened.report == logarithm.report
    np.testing.assert_array_equal(opened(x=1 + X, y=0)["u"], logarithm(x=1 + X, y=0)["u"])
    assert opened.integral(lambda at, c: at.u_n, on="outer") == pytest.approx(2 * np.pi, rel=1e-6)
    opened.export(tmp_path / "ring.vtu")
    written = meshio.read(tmp_path / "ring.vtu")
    np.testing.assert_allclose(written.point_data["u"], np.log(np.hypot(*written.points.T[:2])), atol=1e-5)
    opened.plot(tmp_path / "ring.png")
    assert (tmp_path / "ring.png").stat().st_size > 5000


def test_a_stopped_run_goes_on_from_its_mesh_and_so_does_init(tmp_path, monkeypatch):
    problem, note = held(lambda at, c: 1e-8 * at.u_xx - at.u), History.note

    def stopping(self, *round_):
        if len(self.rounds) == 2:
            raise KeyboardInterrupt
        note(self, *round_)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "note", stopping)
        solve(problem, method="elements", checkpoint_dir=tmp_path)
    stopped = jp.load(tmp_path)
    hurried = solve(problem, checkpoint_dir=tmp_path, max_seconds=1e-4)
    assert not (stopped.report.converged or hurried.report.converged)
    np.testing.assert_array_equal(hurried(x=X)["u"], stopped(x=X)["u"])
    for resumed in solve(problem, checkpoint_dir=tmp_path), solve(problem, method="elements", init=stopped):
        assert resumed.report.converged and resumed.history["elements"][0] >= stopped.history["elements"][-1]
        assert resumed(x=1 - 1e-4)["u"] == pytest.approx(np.exp(-1), rel=1e-4)


def test_no_time_gives_a_verdict_and_no_error():
    report = solve(heated(), method="elements", max_seconds=1e-4).report
    assert not report.converged and report.findings[0].cause is Cause.TIME


def test_a_family_is_saved_resumed_and_differentiated(tmp_path):
    problem = held(lambda at, c: at.u_xx - c["m"] ** 2 * at.u, coefficients={"m": jp.Range(1, 30)})
    family = solve(problem, method="elements", tolerance=1e-5, checkpoint_dir=tmp_path)
    again = solve(problem, tolerance=1e-5, checkpoint_dir=tmp_path)
    assert again.report.steps == 0
    x, m = X[:, None], np.array([1.3, 8.0, 29.0])
    for each in family, jp.load(tmp_path), again:
        assert each.report.converged and each.report.method == "elements"
        np.testing.assert_allclose(each(x=x, m=m)["u"], np.sinh(m * x) / np.sinh(m), atol=1e-5)
    slope = float(jax.grad(lambda m: family.function(x=0.5, m=m)["u"])(2.0))
    assert slope == pytest.approx(-np.tanh(1) / np.cosh(1) / 4, rel=1e-3)
    assert family.sensitivity(lambda at, c: at.u, x=0.5, m=2.0)["m"] == pytest.approx(slope, rel=1e-3)


def test_a_family_keeps_the_jump_at_a_contact():
    problem = jp.equations.conduction(
        SQUARE,
        jp.ByRegion(left=1.0, right=jp.Range(1, 3)),
        regions={"left": SQUARE, "right": jp.Box(x=(0.4, 1))},
        contacts={("left", "right"): 0.5},
        temperatures={"x_min": 0, "x_max": 1},
    )
    family = solve(problem, method="elements", tolerance=1e-4)
    exact = np.array([0.399, 0.9 + 0.001 / 1.7]) / (0.9 + 0.6 / 1.7)
    assert family.report.converged
    np.testing.assert_allclose(family(x=np.array([0.399, 0.401]), y=0.3, k=1.7)["T"], exact, rtol=1e-4)


@pytest.mark.parametrize(
    ("residual", "cause"),
    [
        (lambda at, c: at.d(jnp.where(at.x < c["a"], 1, 6) * at.u_x, "x") + at.u_yy, "flux continuous"),
        (
            lambda at, c: (
                at.laplacian("u") + jnp.where((at.x - c["a"]) ** 2 + (at.y - 0.4) ** 2 < 1e-6, 1e6, 0)
            ),
            "miss its middle",
        ),
    ],
)
def test_a_range_that_moves_a_switch_is_refused_where_patches_are_wrong(residual, cause):
    with pytest.raises(ValueError, match=f"'a' moves one.*{cause}"):
        solve(held(residual, SQUARE, coefficients={"a": jp.Range(0.3, 0.43)}), tolerance=1e-3)


@pytest.mark.parametrize("domain", [ROD, SQUARE, CUBE])
def test_sensitivities_of_a_mean_a_flux_and_a_curvature(domain):
    solution = solve(heated(domain), method="elements")
    for quantity, on, exact in (
        (lambda at, c: at.u, None, {"k": -3 / 48, "q": 1 / 24, "end": 0.5}),
        (lambda at, c: c["k"] * at.u_n, "x_max", {"k": 1.0, "q": -0.5, "end": 2.0}),
        (lambda at, c: at.u_xx + at.u_x, None, {"k": 0.75, "q": -0.5, "end": 1.0}),
    ):
        assert solution.sensitivity(quantity, on=on) == pytest.approx(exact, rel=1e-5)


def differences(problem, name, moved, figure, step=1e-4):
    up, down = (
        figure(solve(problem.with_coefficients(**{name: moved(own)}), method="elements", tolerance=1e-9))
        for own in (step, -step)
    )
    return (up - down) / (2 * step)


def test_sensitivities_to_a_table_to_regions_and_to_edges_of_a_nonlinear_problem():
    knots = np.array([0, 0.3, 0.55, 1])
    problem = jp.Problem(
        ROD,
        "u",
        lambda at, c: at.d(c["k"] * (1 + at.u**2) * at.u_x, "x") - 3 * at.u_x + c["q"],
        regions={"a": ROD, "b": jp.Box(x=(0.4, 1))},
        coefficients={"k": jp.ByRegion(a=1.0, b=3.0), "q": jp.Table(np.ones(4), x=knots), "h": 2.0},
        conditions={
            "held": jp.Condition("x_min", lambda at, c: at.u - 0.5),
            "cooled": jp.Condition("x_max", lambda at, c: at.u_n + c["h"] * at.u**3),
            "joint": jp.Interface("a", "b", lambda at, c: (at.u, c["k"] * at.u_n)),
        },
    )
    found = solve(problem).sensitivity(lambda at, c: at.u**2, x=0.7)
    slope = partial(differences, problem, figure=lambda solution: solution(x=0.7)["u"] ** 2)
    assert found["h"] == pytest.approx(slope("h", lambda step: 2 + step), rel=1e-5)
    assert found["k"]["b"] == pytest.approx(slope("k", lambda step: jp.ByRegion(a=1.0, b=3 + step)), rel=1e-5)
    entry = slope("q", lambda step: jp.Table(1 + step * np.eye(4)[2], x=knots))
    assert found["q"][2] == pytest.approx(entry, rel=1e-5)


def test_sensitivities_see_an_integral_and_a_load_that_is_switched_off():
    problem = jp.Problem(
        ROD,
        "u",
        lambda at, c: at.u_xx + c["q"] * jnp.where(jnp.abs(at.x - 0.3) < 1e-3, 500.0, 0.0),
        coefficients={"q": 0.0, "mean": 2.0},
        conditions={
            "end": jp.Condition("x_min", lambda at, c: at.u_n - c["q"] + 1),
            "other": jp.Condition("x_max", lambda at, c: at.u_n + 2 * c["q"] - 1),
            "level": jp.Integral(lambda at, c: at.u - c["mean"]),
        },
    )
    # The part of u that q multiplies is -x - max(x - 0.3, 0), less its mean.
    exact = {"q": -1.7 + 0.5 + 0.7**2 / 2 + 1e-6 / 6, "mean": 1.0}
    assert solve(problem).sensitivity(lambda at, c: at.u, on="x_max") == pytest.approx(exact, rel=1e-6)


def test_sensitivities_of_a_flow():
    inlet = {"x_min": lambda at, c: (at.y * (1 - at.y), 0)}
    solution = solve(jp.equations.steady_flow(SQUARE, 0.1, inlets=inlet, outlets="x_max"), method="elements")
    found = solution.sensitivity(lambda at, c: at.p, on="x_min")
    assert found["viscosity"] == pytest.approx(2, rel=1e-5) and abs(found["density"]) < 1e-6


@pytest.mark.parametrize("domain", [SQUARE, CUBE])
def test_unknowns_and_their_errors_are_those_of_least_squares(domain):
    rng = np.random.default_rng(0)
    places = dict(zip(domain.coordinates, rng.random((3, 30)), strict=False))
    design = np.column_stack([places["x"] * (1 - places["x"]) / 4, places["x"]])
    readings = design @ [3, 1] + rng.normal(0, 0.01, 30)
    problem = heated(domain, q=jp.Unknown(0.0), end=jp.Unknown(0.5))
    solution = solve(problem.with_observations(places | {"u": readings}), method="elements")
    best, (squares,), *_ = np.linalg.lstsq(design, readings)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 28)
    assert solution.report.converged
    np.testing.assert_allclose([solution.coefficients[name] for name in ("q", "end")], best, rtol=1e-5)
    np.testing.assert_allclose([solution.standard_errors[name] for name in ("q", "end")], errors, rtol=1e-3)


def test_an_unknown_field_and_an_unknown_of_a_nonlinear_problem_are_found():
    x = np.linspace(0.02, 0.98, 25)
    problem = heated(ROD, q=jp.Unknown(0.0, of="x")).with_observations({"x": x, "u": x**3})
    assert solve(problem, method="elements").coefficients["q"](x=0.5) == pytest.approx(-6, rel=1e-3)
    problem = held(lambda at, c: at.d((1 + c["b"] * at.u) * at.u_x, "x"), coefficients={"b": jp.Unknown(0.5)})
    solution = solve(problem.with_observations({"x": x, "u": (np.sqrt(1 + 8 * x) - 1) / 2}))
    assert solution.report.method == "elements" and solution.coefficients["b"] == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize("name", ["plane", "solid"])
def test_released_runs_on_a_mesh_open_and_resume(name, tmp_path):
    made, answers = (
        runpy.run_path(str(RELEASED / "make.py")),
        json.loads((RELEASED / "answers.json").read_text()),
    )
    calls = {
        name: partial(solve, tolerance=1e-2),
        f"{name}-network": partial(jp.pinn.solve, recipe=made["RECIPE"]),
    }
    for stored, call in calls.items():
        folder, places = shutil.copytree(RELEASED / stored, tmp_path / stored), made["places"](name)
        np.testing.assert_allclose(jp.load(folder)(**places)["u"], answers[stored], rtol=1e-9)
        with pytest.raises(ValueError, match="another run"):
            call(made["problem"](name, scale=1.001), checkpoint_dir=folder)
        resumed = call(made["problem"](name), checkpoint_dir=folder)
        assert resumed.report.method == ("patches" if stored == name else "network")
        np.testing.assert_allclose(resumed(**places)["u"], answers[stored], rtol=1e-3)


def test_a_clipped_boundary_value_leaves_a_smooth_problem_to_the_patches():
    edge = jp.Condition(SQUARE.boundaries, lambda at, c: at.u - jnp.clip(at.x, 0, 1))
    solution = solve(jp.Problem(SQUARE, "u", lambda at, c: at.laplacian("u"), conditions={"edge": edge}))
    assert solution.report.method == "patches" and solution(x=0.3, y=0.6)["u"] == pytest.approx(0.3)
