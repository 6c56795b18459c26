"""Families against closed forms, on members that no solve has seen."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxpde as jp
from jaxpde.family import leja, members
from jaxpde.pinn.tasks import with_ranges

X = np.linspace(0, 1, 201)[:, None]
ENDS = {"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T)}
FIN = jp.Problem(
    jp.Box(x=(0, 1)),
    "T",
    lambda at, c: at.T_xx - c["m"] ** 2 * at.T,
    coefficients={"m": jp.Range(0.5, 5, log=True), "base": 1.0},
    conditions={
        "base": jp.Condition("x_min", lambda at, c: at.T - c["base"]),
        "tip": jp.Condition("x_max", lambda at, c: at.T_x),
    },
)


def fin(x, m):
    return np.cosh(m * (1 - x)) / np.cosh(m)


def worst(found, exact):
    return np.max(np.linalg.norm(found - exact, axis=0) / np.linalg.norm(exact, axis=0))


def rod(source, **coefficients):
    """T is `source(c)` x (1 - x) / 2."""
    return jp.Problem(
        jp.Box(x=(0, 1)), "T", lambda at, c: at.T_xx + source(c), coefficients=coefficients, conditions=ENDS
    )


@pytest.fixture(scope="module")
def family():
    return jp.solve(FIN, tolerance=1e-6, progress=False)


def test_the_interpolant_reproduces_its_own_polynomials():
    indices = np.array([(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (3, 0)])
    points = np.random.default_rng(0).uniform(-1, 1, (5, 2))

    def cubic(at):
        return 1 + at[:, 0] ** 3 - 2 * at[:, 0] * at[:, 1]

    assert leja.cardinal(points, indices) @ cubic(leja.nodes()[indices]) == pytest.approx(cubic(points))


def test_every_member_is_within_the_tolerance_and_near_the_estimate(family):
    m = np.geomspace(0.5, 5, 60)
    error = worst(family(x=X, m=m)["T"], fin(X, m))
    assert isinstance(family, jp.Solution) and family.report.converged
    assert error < 1e-6 and error < 3 * family.report.error["T"]
    assert family.coefficients == {"m": jp.Range(0.5, 5, log=True), "base": 1.0}


def test_many_points_take_the_compiled_way_to_the_same_values(family):
    x, m = np.random.default_rng(0).uniform([0, 0.5], [1, 5], (200_000, 2)).T
    assert np.abs(family(x=x, m=m)["T"][-50:] - family(x=x[-50:], m=m[-50:])["T"]).max() < 1e-13
    assert np.abs(family(x=x, m=2)["T"] - fin(x, 2)).max() < 1e-6


def test_it_is_differentiated_evaluated_and_integrated_like_any_solution(family):
    m, h = np.array([0.7, 3.0]), 1e-3
    assert family.derivative("T", "x", x=0, m=m) == pytest.approx(-m * np.tanh(m), rel=1e-5)
    curvature = (fin(0.4, m + h) - 2 * fin(0.4, m) + fin(0.4, m - h)) / h**2
    assert family.derivative("T", "m", "m", x=0.4, m=m) == pytest.approx(curvature, abs=1e-3)
    assert family.evaluate(lambda at, c: c["m"] * at.T, x=0.4, m=m) == pytest.approx(
        m * fin(0.4, m), rel=1e-5
    )
    assert family.integral(lambda at, c: c["m"] * at.T, m=m) == pytest.approx(np.tanh(m), rel=1e-5)
    assert family.peak(lambda at, c: -at.T, m=2).value == pytest.approx(-fin(1, 2), rel=1e-5)
    slopes = family.sensitivity(lambda at, c: c["m"] * at.T, m=2)
    assert slopes == pytest.approx({"m": np.cosh(2) ** -2, "base": np.tanh(2)}, rel=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precise", [False, True])
def test_its_function_goes_through_jit_vmap_and_grad(family, precise):
    with jax.enable_x64(precise):
        tip = jax.jit(jax.vmap(jax.value_and_grad(lambda m: family.function(x=1.0, m=m)["T"])))
        m = jnp.array([0.5, 2.0, 5.0, 5.1])
        values, slopes = tip(m)
        grid = family.function(x=X.copy(), m=m[:3])["T"]
    assert values.dtype == (np.float64 if precise else np.float32)
    m = np.array(m[:3], float)
    assert np.array(values[:3]) == pytest.approx(1 / np.cosh(m), abs=3e-6)
    assert np.array(slopes[:3]) == pytest.approx(-np.tanh(m) / np.cosh(m), abs=2e-4)
    assert np.isnan(values[3]) and np.isnan(slopes[3])
    assert worst(np.array(grid), family(x=X, m=m)["T"]) < (1e-13 if precise else 1e-6)


def test_it_saves_loads_plots_and_exports(family, tmp_path):
    family.save(tmp_path / "fin")
    for again in jp.load(tmp_path / "fin"), pickle.loads(pickle.dumps(family)):
        assert np.array_equal(again(x=X, m=[1, 2])["T"], family(x=X, m=[1, 2])["T"])
        assert again.report == family.report and again.coefficients == family.coefficients
    assert len(family.plot(tmp_path / "fin.png").axes[0].lines) == 5
    assert family.plot(tmp_path / "tip.png", x=1).axes[0].get_xlabel() == "m"
    family.export(tmp_path / "fin.csv", points=5, m=[1, 2])
    table = pd.read_csv(tmp_path / "fin.csv")
    assert len(table) == 10 and table["T"].to_numpy() == pytest.approx(fin(table["x"], table["m"]), abs=1e-5)
    assert family.to_xarray(points=7)["T"].sizes == {"x": 7, "m": 3}
    member = jp.solve(FIN.with_coefficients(m=9.0), init=family)
    assert member(x=0.2)["T"] == pytest.approx(fin(0.2, 9), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(x=0.5, m=5.01), "outside the family's range"),
        (lambda f: f.function(x=0.5, m=0.1), "outside the family's range"),
        (lambda f: f.integral(lambda at, c: at.T, m=np.nan), "outside the family's range"),
        (lambda f: f(x=0.5), "needs a value of 'm'"),
        (lambda f: f(x=0.5, m=1, base=2), "Unknown coordinate or range 'base'"),
        (lambda f: f.export("fin.vtu", m=[1, 2]), "one number for m"),
        (lambda f: jax.grad(lambda m: f(x=0.5, m=m)["T"])(1.0), "solution.function"),
        (lambda f: jax.grad(lambda m: jp.solve(FIN.with_coefficients(m=m)))(1.0), "solution.sensitivity"),
        (lambda f: jax.grad(lambda q: rod(lambda c: q))(1.0), "solution.sensitivity"),
        (lambda f: jp.Range(2, 1), "low below high"),
        (lambda f: jp.Range(0, 1, log=True), "above zero"),
        (lambda f: jp.Range(0, np.inf), "finite"),
        (lambda f: rod(lambda c: c["x"], x=jp.Range(0, 1)), "cannot be called 'x'"),
        (lambda f: jp.solve(FIN.with_coefficients(base=jp.Unknown(1.0))), "cannot also find"),
        (lambda f: jp.solve(FIN.with_observations({"x": [0.5], "T": [1.0]})), "one member"),
        (lambda f: jp.pinn.solve(FIN), "'m' is a Range"),
        (lambda f: jp.pinn.learn_init(FIN, [{"base": 2.0}]), "'m' is a Range"),
    ],
)
def test_what_cannot_be_done_is_refused(family, call, message):
    with pytest.raises(ValueError, match=message):
        call(family)


def test_a_dependence_that_every_axis_hides_is_found_by_the_checks():
    wide = jp.Range(-1, 1)
    found = jp.solve(rod(lambda c: 1 + c["a"] * c["b"] * c["c"], a=wide, b=wide, c=wide), progress=False)
    assert found.report.converged
    assert found(x=0.5, a=0.9, b=-0.8, c=0.7)["T"] == pytest.approx((1 - 0.504) / 8, rel=1e-6)


def test_a_kink_gets_pieces():
    found = jp.solve(rod(lambda c: 1 + jnp.abs(c["a"]), a=jp.Range(-1, 3)), progress=False)
    a = np.linspace(-1, 3, 83)
    assert found.report.converged
    assert worst(found(x=X, a=a)["T"], (1 + np.abs(a)) * X * (1 - X) / 2) < 1e-6
    assert np.array(found.function(x=0.5, a=a)["T"]) == pytest.approx((1 + np.abs(a)) / 8, rel=1e-5)


def test_small_members_of_a_wide_range_keep_their_digits():
    found = jp.solve(
        rod(lambda c: 1 / c["k"], k=jp.Range(1e-2, 1e2, log=True)), tolerance=1e-4, progress=False
    )
    k = np.geomspace(1e-2, 1e2, 41)
    assert found.report.converged and worst(found(x=X, k=k)["T"], X * (1 - X) / 2 / k) < 1e-4


def test_a_member_with_no_solution_is_named():
    bratu = jp.Problem(
        jp.Box(x=(0, 1)),
        "T",
        lambda at, c: at.T_xx + c["heat"] * jnp.exp(at.T),
        coefficients={"heat": jp.Range(1, 4)},
        conditions=ENDS,
    )
    report = jp.solve(bratu, tolerance=1e-3, progress=False).report
    assert not report.converged and report.error["T"] == np.inf and "heat = 4" in report.reason


def test_ranges_by_region_and_a_field_that_is_zero():
    wall = jp.Problem(
        jp.Box(x=(0, 2)),
        ("T", "v"),
        lambda at, c: (c["k"] * at.T_xx + at.v, at.v_xx - at.T_xx),
        regions={"brick": jp.Box(x=(0, 1)), "foam": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(brick=1.0, foam=jp.Range(1, 2))},
        conditions={
            "faces": jp.Condition(["x_min", "x_max"], lambda at, c: (at.T - at.x / 2, at.v)),
            "joint": jp.Interface("brick", "foam", lambda at, c: (at.T, c["k"] * at.T_n, at.v, at.v_n)),
        },
    )
    found = jp.solve(wall, tolerance=1e-4, progress=False)
    assert found.report.converged and found.history["members"][-1] < 25
    assert found.coefficients == {"k": {"brick": 1.0, "foam": jp.Range(1, 2)}}
    for k in 1.5, {"foam": 1.5}, jp.ByRegion(foam=1.5):
        assert found(x=1.5, k=k)["T"] == pytest.approx(0.8, rel=1e-4)
    slopes = jax.vmap(jax.grad(lambda x: found.function(x=x, k=1.5)["T"]))(jnp.array([0.5, 1.5]))
    assert np.array(slopes) == pytest.approx([0.6, 0.4], rel=1e-3)


def test_a_run_resumes_with_the_members_that_it_had(tmp_path, monkeypatch):
    problem, calls, solve = FIN.with_coefficients(m=jp.Range(1, 2)), [], members.Members._solve

    def stopped_once(self, place, near):
        calls.append(place)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return solve(self, place, near)

    monkeypatch.setattr(members.Members, "_solve", stopped_once)
    options = {"tolerance": 1e-3, "checkpoint_dir": tmp_path, "progress": False}
    with pytest.raises(KeyboardInterrupt):
        jp.solve(problem, **options)
    assert "resume" in jp.load(tmp_path).report.reason
    hurried = jp.solve(problem, max_seconds=1e-3, **options)
    assert not hurried.report.converged and hurried.report.error["T"] < 0.1 and len(calls) == 5
    assert jp.solve(problem, **options).report.converged and jp.load(tmp_path).report.converged
    assert len(set(calls)) == len(calls) - 1
    with pytest.raises(ValueError, match="another run"):
        jp.solve(problem.with_coefficients(m=jp.Range(0.5, 2.5)), **options)


def test_with_no_time_it_says_so():
    found = jp.solve(FIN, max_seconds=1e-4)
    assert not found.report.converged and "max_seconds" in found.report.reason
    assert np.isnan(found(x=0.5, m=1)["T"])


def test_a_range_gives_tasks_to_learn_from():
    for problem, tasks in (FIN, None), (FIN.with_coefficients(m=1.0), {"m": jp.Range(0.5, 5, log=True)}):
        values = [task.coefficients["m"] for task in with_ranges(problem.formulation, tasks)]
        assert values == pytest.approx(np.geomspace(5, 0.5, 8))


@pytest.mark.slow
def test_a_start_learned_from_a_range_solves_a_member():
    start = jp.pinn.learn_init(FIN, progress=False)
    found = jp.pinn.solve(FIN.with_coefficients(m=6.0), init=start, progress=False)
    assert worst(found(x=X)["T"], fin(X, 6.0)) < 1e-3


@pytest.mark.slow
def test_a_jump_is_no_family():
    report = jp.solve(rod(lambda c: 2 + jnp.sign(c["a"] - 0.3), a=jp.Range(0, 1)), progress=False).report
    assert not report.converged and "jumps near a = 0." in report.reason


@pytest.mark.parametrize("where", ["source", "conductivity", "wall"])
def test_a_narrow_bump_is_found_wherever_the_range_enters(where):
    def bump(c, own):
        return jnp.exp(-(((c["a"] - 0.37) / 0.01) ** 2)) * (where == own)

    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        "T",
        lambda at, c: (1 + bump(c, "conductivity")) * at.T_xx + 8 * (1 + bump(c, "source")),
        coefficients={"a": jp.Range(0, 1)},
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T - bump(c, "wall"))},
    )
    found = jp.solve(problem, tolerance=1e-2, progress=False)
    assert found.report.converged
    assert found(x=0.5, a=[0.37, 0.7])["T"] == pytest.approx(
        [0.5 if where == "conductivity" else 2, 1], rel=1e-2
    )


def test_a_level_costs_a_family_no_digits_even_where_a_member_is_constant():
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        "T",
        lambda at, c: at.T_xx + 8 * jnp.sin(c["a"]),
        coefficients={"a": jp.Range(0, 2)},
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T - 1e5)},
    )
    found, a = jp.solve(problem, tolerance=1e-5, progress=False), np.linspace(0.1, 2, 20)
    assert found.report.converged and worst(found(x=X, a=a)["T"] - 1e5, 4 * np.sin(a) * X * (1 - X)) < 1e-5
