"""Regions, tables, integrals and unknowns, against exact answers."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp

solve = partial(jp.solve, method="patches")
ENDS, LINE = ("x_min", "x_max"), jp.Box(x=(0, 1))


def joined(at, c):
    return at.u, c["k"] * at.u_n


def test_two_layers_with_a_contact_resistance(stated):
    conditions = {
        "x_min": lambda at, c: c["k"] * at.u_n - 1e5,
        "x_max": lambda at, c: at.u - 300,
        "joint": jp.Interface("chip", "sink", joined, jump=lambda at, c: (2e-4 * c["k"] * at.u_n, 0.0)),
    }
    regions = {"chip": jp.Box(x=(0, 0.002)), "sink": jp.Box(x=(0.002, 0.005))}
    k = jp.ByRegion(chip=1.5, sink=300.0)
    problem = stated(
        jp.Box(x=(0, 0.005)),
        lambda at, c: c["k"] * at.u_xx,
        conditions,
        regions=regions,
        coefficients={"k": k},
    )
    assert solve(problem)(x=0.0)["u"] == pytest.approx(300 + 1 + 20 + 400 / 3, rel=1e-10)


@pytest.mark.parametrize("timed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_round_inclusion_has_its_kink(stated, true_error, timed):
    def exact(x, y, t=0, library=np):
        squared = x**2 + y**2
        return x * library.where(squared < 0.16, 2 / 11, 1 - 9 / 11 * 0.16 / library.maximum(squared, 0.1))

    square = jp.Box(x=(-1, 1), y=(-1, 1), name="edge")
    given = {("edge", "t_min") if timed else "edge": lambda at, c: at.u - exact(at.x, at.y, library=jnp)}
    problem = stated(
        square * jp.Box(t=(0, 1)) if timed else square,
        lambda at, c: c["k"] * at.laplacian("u") - (at.u_t if timed else 0),
        given | {"joint": jp.Interface("core", "plate", joined)},
        regions={"plate": square, "core": jp.Disk({"x": 0, "y": 0}, 0.4)},
        coefficients={"k": jp.ByRegion(plate=1.0, core=10.0)},
    )
    solution = solve(problem, tolerance=1e-3 if timed else 1e-6, progress=False)
    assert solution.report.converged and true_error(solution, exact) < 3 * solution.report.error["u"]


def test_regions_with_no_interface_join_smoothly(stated, true_error):
    disk = jp.Disk({"x": 0, "y": 0}, 1)
    problem = stated(
        disk,
        lambda at, c: at.laplacian("u") + c["q"],
        {"rim": lambda at, c: at.u},
        regions={"rest": disk, "heater": jp.Disk({"x": 0, "y": 0}, 0.4)},
        coefficients={"q": jp.ByRegion(rest=0.0, heater=1.0)},
    )

    def exact(x, y):
        return np.maximum(0.16 - x**2 - y**2, 0) / 4 - 0.08 * np.log(np.maximum(np.hypot(x, y), 0.4))

    assert true_error(solve(problem, tolerance=1e-5, progress=False), exact) < 2e-5


def test_a_noisy_log_is_integrated_exactly(stated):
    times = np.linspace(0, 10, 201)
    power = np.random.default_rng(0).uniform(0, 2, len(times))
    table = {"q": jp.Table(power, t=times)}
    problem = stated(
        jp.Box(t=(0, 10)), lambda at, c: at.u_t - c["q"], {"t_min": lambda at, c: at.u}, coefficients=table
    )
    solution = solve(problem, tolerance=1e-4, progress=False)
    exact = np.cumsum([0, *(power[1:] + power[:-1]) / 40])
    assert solution.report.converged and np.linalg.norm(
        solution(t=times)["u"] - exact
    ) < 3e-4 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    "level",
    [jp.Integral(lambda at, c: at.u, equals=2.0), jp.Condition({"x": 0.5, "y": 0.3}, lambda at, c: at.u - 2)],
)
def test_a_level_by_an_integral_or_a_point(stated, true_error, level):
    def residual(at, c):
        return at.laplacian("u") + jnp.pi**2 * jnp.cos(jnp.pi * at.x)

    square = jp.Box(x=(0, 1), y=(0, 1), name="edge")
    solution = solve(stated(square, residual, {"edge": lambda at, c: at.u_n, "level": level}))
    assert solution.report.converged and true_error(solution, lambda x, y: 2 + np.cos(np.pi * x)) < 1e-6


@pytest.mark.parametrize(("guess", "mode"), [(5.0, 1), (35.0, 2)])
def test_an_eigenvalue_is_the_one_near_its_guess(stated, guess, mode):
    conditions = {ENDS: lambda at, c: at.u, "size": jp.Integral(lambda at, c: at.u**2, equals=1.0)}
    problem = stated(
        LINE, lambda at, c: at.u_xx + c["E"] * at.u, conditions, coefficients={"E": jp.Unknown(guess)}
    )
    solution = solve(problem, tolerance=1e-9)
    assert solution.report.converged and solution.coefficients["E"] == pytest.approx(
        (mode * np.pi) ** 2, rel=1e-9
    )
    assert abs(solution(x=0.5 / mode)["u"]) == pytest.approx(2**0.5, rel=1e-8)


@pytest.fixture(scope="module")
def fin(stated):
    conditions = {"x_min": lambda at, c: at.u - c["base"], "x_max": lambda at, c: at.u_n}
    return stated(
        LINE,
        lambda at, c: c["k"] * at.u_xx - c["h"] * at.u,
        conditions,
        coefficients={"k": 1.0, "h": 4.0, "base": 1.0},
    )


def readings_of_a_fin(rate, noise, seed=0, count=40):
    x = np.linspace(0, 1, count)
    return {
        "x": x,
        "u": np.cosh(rate * (1 - x)) / np.cosh(rate) + noise * np.random.default_rng(seed).normal(size=count),
    }


def test_a_constant_and_its_standard_error_are_those_of_a_curve_fit(fin):
    from scipy.optimize import curve_fit

    readings = readings_of_a_fin(2, 0.01)
    (rate,), ((variance,),) = curve_fit(
        lambda x, h: np.cosh(h**0.5 * (1 - x)) / np.cosh(h**0.5), readings["x"], readings["u"], [3]
    )
    for unknown in jp.Unknown(50.0, positive=True), jp.Unknown(0.0):
        solution = solve(fin.with_coefficients(h=unknown).with_observations(readings))
        assert solution.report.converged and solution.report.method == "patches"
        assert solution.coefficients["h"] == pytest.approx(rate, rel=1e-5)
        assert solution.standard_errors["h"] == pytest.approx(variance**0.5, rel=1e-2)


def test_stated_noise_sets_the_standard_error(fin):
    unknown, readings = fin.with_coefficients(h=jp.Unknown(1.0)), readings_of_a_fin(2, 0.0)
    errors = [solve(unknown.with_observations(readings, {"u": s})).standard_errors["h"] for s in (0.01, 0.03)]
    assert errors[0] > 0.01 and errors[1] == pytest.approx(3 * errors[0], rel=1e-4)


def test_unknowns_that_cannot_be_separated_are_named_and_a_second_experiment_parts_them(fin, stated):
    k, h = jp.Unknown(2.0, positive=True), jp.Unknown(1.0, positive=True)
    first = fin.with_coefficients(k=k, h=h).with_observations(readings_of_a_fin(2, 1e-4))
    report = solve(first).report
    assert not report.converged and "cannot separate 'k' and 'h'" in report.reason

    x = np.linspace(0, 2, 9)
    heated = stated(
        jp.Box(x=(0, 2)),
        lambda at, c: c["conductivity"] * at.u_xx + 1,
        {ENDS: lambda at, c: at.u},
        coefficients={"conductivity": k},
        observations={"x": x, "u": x * (2 - x) / 6 + 1e-4 * np.random.default_rng(1).normal(size=9)},
    )
    one, two = solve([first, heated])
    assert one.report.converged and one.coefficients["k"] == two.coefficients["conductivity"]
    assert abs(one.coefficients["h"] - 12) < 3 * one.standard_errors["h"] < 0.05


def test_a_diffusivity_from_readings_in_time(stated):
    rng = np.random.default_rng(0)
    x, t = rng.uniform(0, 1, (2, 60))
    readings = {
        "x": x,
        "t": t,
        "u": np.exp(-0.1 * np.pi**2 * t) * np.sin(np.pi * x) + 0.005 * rng.normal(size=60),
    }
    conditions = {ENDS: lambda at, c: at.u, "t_min": lambda at, c: at.u - jnp.sin(jnp.pi * at.x)}
    unknown = {"D": jp.Unknown(1.0, positive=True)}
    problem = stated(
        jp.Box(x=(0, 1), t=(0, 1)),
        lambda at, c: at.u_t - c["D"] * at.u_xx,
        conditions,
        coefficients=unknown,
        observations=readings,
    )
    solution = solve(problem, progress=False)
    assert (
        solution.report.converged
        and abs(solution.coefficients["D"] - 0.1) < 3 * solution.standard_errors["D"] < 2e-3
    )


@pytest.mark.parametrize(("noise", "accuracy"), [(0.0, 1e-5), (1e-3, 0.03)])
def test_a_conductivity_that_varies(stated, noise, accuracy):
    x = np.linspace(0, 1, 80)
    readings = {"x": x, "u": np.log1p(x) + noise * np.random.default_rng(0).normal(size=len(x))}
    problem = stated(
        LINE,
        lambda at, c: at.d(lambda at: c["k"] * at.u_x, "x"),
        {"x_min": lambda at, c: at.u, "x_max": lambda at, c: c["k"] * at.u_n - 1},
        coefficients={"k": jp.Unknown(1.0, positive=True, of="x")},
        observations=readings,
    )
    solution = solve(problem, progress=False)
    error = np.sqrt(np.mean((solution.coefficients["k"](x=x) - 1 - x) ** 2))
    assert solution.report.converged and error < accuracy and error < 3 * solution.standard_errors["k"] + 1e-5


def test_readings_that_the_problem_cannot_explain_fail(fin):
    readings = readings_of_a_fin(2, 0.0)
    report = solve(fin.with_observations(readings | {"u": readings["u"] + 273})).report
    assert not report.converged and "does not explain the observations" in report.reason
