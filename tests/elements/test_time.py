"""Marches on the elements, against series, balances and SciPy's integrators."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import erfc

import jaxpde as jp
from benchmarks.elements import stepping, stiff
from jaxpde.drivers import solving
from jaxpde.elements.stepping.march import Lines
from jaxpde.solution.findings import Cause

Condition, heat, SIDES = jp.Condition, jp.equations.conduction, ["x_min", "x_max", "y_min", "y_max"]
X, Y, T = np.random.default_rng(0).random((3, 500))


def solve(problem, **options):
    solution = jp.solve(problem, progress=False, **options)
    assert solution.report.converged and solution.report.method == "elements", solution.report.reason
    return solution


def plate(rate=0.1, **more):
    conditions = {
        "start": Condition(
            "t_min", lambda at, c: at.u - c["height"] * jnp.sin(np.pi * at.x) * jnp.sin(np.pi * at.y)
        ),
        "edge": Condition(SIDES, lambda at, c: at.u),
    }
    domain, coefficients = jp.Box(x=(0, 1), y=(0, 1), t=(0, 1)), {"D": rate, "height": 1.0}
    return jp.Problem(
        domain,
        "u",
        lambda at, c: at.u_t - c["D"] * at.laplacian("u"),
        coefficients=coefficients,
        conditions=conditions,
        **more,
    )


def cooled(x, y, t, rate=0.1):
    return np.sin(np.pi * x) * np.sin(np.pi * y) * np.exp(-2 * np.pi**2 * rate * t)


@pytest.fixture(scope="module")
def cooling():
    return solve(plate(), tolerance=1e-5)


def test_the_estimate_covers_space_and_time(cooling):
    error = np.sqrt(np.mean((cooling(x=X, y=Y, t=T)["u"] - cooled(X, Y, T)) ** 2)) / cooled(X, Y, T).std()
    assert error / 2 < cooling.report.error["u"] < min(20 * error, 1e-5)


def test_it_is_a_function_of_any_time_also_when_loaded(cooling, tmp_path):
    cooling.save(tmp_path / "plate")
    loaded, rates = jp.load(tmp_path / "plate"), -0.2 * np.pi**2 * cooled(X, Y, T)
    assert np.array_equal(loaded(x=X, y=Y, t=T)["u"], cooling(x=X, y=Y, t=T)["u"])
    assert loaded.derivative("u", "t", x=X, y=Y, t=T) == pytest.approx(rates, abs=2e-3)
    assert jax.grad(lambda t: loaded.function(x=X[0], y=Y[0], t=t)["u"])(T[0]) == pytest.approx(
        rates[0], abs=2e-3
    )
    assert loaded.integral(lambda at, c: at.u, t=0.5) == pytest.approx(
        4 / np.pi**2 * np.exp(-0.1 * np.pi**2), 1e-5
    )


def test_a_sensitivity_through_time(cooling):
    found, total = cooling.sensitivity(lambda at, c: at.u, t=0.7), 4 / np.pi**2 * np.exp(-0.14 * np.pi**2)
    assert found == pytest.approx({"height": total, "D": -1.4 * np.pi**2 * total}, rel=1e-4)


def test_each_entry_of_a_schedule_and_a_load_of_zero_have_their_sensitivity():
    power = jp.Table([0.0, 4, 1, 3], t=[0, 1, 2, 4])
    problem = heat(
        jp.Box(x=(0, 2), t=(0, 4)), 1.0, capacity=5.0, initial=300.0, fluxes={"x_min": power}, source=0.0
    )
    found = solve(problem, tolerance=1e-5).sensitivity(lambda at, c: at.T, t=4)
    assert found["flux_x_min"] == pytest.approx(np.array([0.5, 1, 1.5, 1]) / 5, rel=1e-4)
    assert found["source"] == pytest.approx(8 / 5, rel=1e-4)


def test_readings_give_a_rate_and_a_start_with_their_standard_errors():
    readings = {
        "x": X,
        "y": Y,
        "t": T,
        "u": 2 * cooled(X, Y, T) + np.random.default_rng(1).normal(0, 0.01, 500),
    }
    problem = plate(jp.Unknown(0.5, positive=True), observations=readings).with_coefficients(
        height=jp.Unknown(1.0)
    )
    solution, slopes = solve(problem), np.array([-4 * np.pi**2 * T, 1 + 0 * T]) * cooled(X, Y, T)
    for name, true, deviation in zip(
        ("D", "height"), (0.1, 2), 0.01 * np.diag(np.linalg.inv(slopes @ slopes.T)) ** 0.5, strict=True
    ):
        assert solution.coefficients[name] == pytest.approx(true, abs=3 * deviation)
        assert solution.standard_errors[name] == pytest.approx(deviation, rel=0.15)


def test_a_condition_on_an_unknown_alone_is_kept():
    x = np.linspace(0, 1, 40)
    conditions = {
        "ends": Condition(["x_min", "x_max"], lambda at, c: at.u - at.x),
        "known": Condition("x_min", lambda at, c: c["k"] - 3),
    }
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: at.d(c["k"] * at.u_x, "x"),
        coefficients={"k": jp.Unknown(1.0, positive=True, of=("x",))},
        conditions=conditions,
        observations={"x": x, "u": np.log2(1 + x)},
    )
    assert solve(problem, method="elements")(x=x)["k"] == pytest.approx(3 + 3 * x, rel=1e-3)


def test_a_family_through_time(tmp_path):
    family, rates = solve(plate(jp.Range(0.05, 0.2))), 0.05 + 0.15 * X[::-1]
    family.save(tmp_path / "family")
    for each in family, jp.load(tmp_path / "family"):
        assert each(x=X, y=Y, t=T, D=rates)["u"] == pytest.approx(cooled(X, Y, T, rates), abs=1e-3)
    slope = jax.grad(lambda rate: family.function(x=0.5, y=0.5, t=0.5, D=rate)["u"])(0.1)
    assert slope == pytest.approx(-(np.pi**2) * cooled(0.5, 0.5, 0.5), rel=5e-3)


def test_a_march_resumes_at_the_time_it_had_reached(cooling, tmp_path, monkeypatch):
    begun, advance = [], Lines.advance

    def interrupted(march):
        begun.append(march.time)
        if len(begun) == 2:
            raise KeyboardInterrupt
        advance(march)

    monkeypatch.setattr(Lines, "advance", interrupted)
    monkeypatch.setattr(solving, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        solve(plate(), tolerance=1e-5, checkpoint_dir=tmp_path)
    resumed = solve(plate(), tolerance=1e-5, checkpoint_dir=tmp_path)
    assert begun[2] == begun[1] > 0
    assert resumed(x=X, y=Y, t=T)["u"] == pytest.approx(cooled(X, Y, T), abs=2e-5)


def test_a_start_that_disagrees_with_a_wall():
    solution = solve(
        heat(jp.Box(x=(0, 10), t=(0, 1)), 1.0, capacity=1.0, initial=0.0, temperatures={"x_min": 1.0})
    )
    assert solution(x=3 * X, t=T)["T"] == pytest.approx(erfc(1.5 * X / T**0.5), abs=2e-5)


@pytest.mark.parametrize(
    "flux, heat_in",
    [
        (lambda at, c: jnp.where(at.t < 1e-3, 2e7, 0.0), 2e4),
        (lambda at, c: jnp.where((at.t - 0.3) % 25 < 2e-3, 1e6, 0.0), 8e3),
        (lambda at, c: 1e6 * jnp.exp(-(((at.t - 41.37) / 0.01) ** 2)), 1e4 * np.sqrt(np.pi)),
    ],
)
def test_no_step_passes_over_a_brief_load(flux, heat_in):
    problem = heat(jp.Box(x=(0, 0.002), t=(0, 100)), 5.0, capacity=1e6, initial=300.0, fluxes={"x_min": flux})
    assert solve(problem, tolerance=1e-4)(x=0.001, t=100)["T"] - 300 == pytest.approx(heat_in / 2e3, rel=1e-4)


@pytest.mark.parametrize(
    "gain",
    [
        lambda at: (2e3 + jnp.where(abs(at.T - 330) < 0.5, 2e5, 0.0)) * at.T_t,
        lambda at: at.d(2e3 * at.T + 2e5 * jnp.clip(at.T - 329.5, 0, 1), "t"),
    ],
)
def test_latent_heat_is_not_skipped(gain):
    conditions = {
        "start": Condition("t_min", lambda at, c: at.T - 300),
        "ends": Condition(["x_min", "x_max"], lambda at, c: at.T_n),
    }
    domain = jp.Box(x=(0, 0.01), t=(0, 3000))
    problem = jp.Problem(domain, "T", lambda at, c: gain(at) - 2.5e-4 * at.T_xx - 100, conditions=conditions)
    assert solve(problem, tolerance=1e-4)(x=0.005, t=3000)["T"] == pytest.approx(350, abs=0.003)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["capacity", "enthalpy"])
def test_a_front_melts_its_way_as_neumanns_does(form):
    def residual(at, c):
        if form == "capacity":
            return (1 + jnp.where(abs(at.T) < 0.1, 250.0, 0.0)) * at.T_t - at.T_xx
        return at.d(at.T + 25 * jnp.tanh(at.T / 0.05), "t") - at.T_xx

    conditions = {
        "solid": Condition(["t_min", "x_max"], lambda at, c: at.T + 10),
        "hot": Condition("x_min", lambda at, c: at.T - 20),
    }
    solution = solve(
        jp.Problem(jp.Box(x=(0, 6), t=(0, 1)), "T", residual, conditions=conditions), tolerance=1e-3
    )
    pace = brentq(lambda s: 20 / (1 - erfc(s)) - 10 / erfc(s) - 50 * s * np.pi**0.5 * np.exp(s**2), 0.01, 2)
    rest = erfc(X / T**0.5)
    exact = np.where(rest > erfc(pace), 20 - 20 * (1 - rest) / (1 - erfc(pace)), 10 * rest / erfc(pace) - 10)
    assert solution(x=2 * X, t=T)["T"] == pytest.approx(exact, abs=0.15)


def test_a_drum_keeps_its_phase():
    conditions = {
        "start": Condition(
            "t_min", lambda at, c: (at.u, at.u_t - jnp.sin(np.pi * at.x) * jnp.sin(np.pi * at.y))
        ),
        "edge": Condition(SIDES, lambda at, c: at.u),
    }
    domain, rate = jp.Box(x=(0, 1), y=(0, 1), t=(0, 10)), np.pi * 2**0.5
    solution = solve(
        jp.Problem(domain, "u", lambda at, c: at.u_tt - at.laplacian("u"), conditions=conditions)
    )
    assert solution(x=X, y=Y, t=10 * T)["u"] == pytest.approx(
        cooled(X, Y, 0) * np.sin(10 * rate * T) / rate, abs=4e-4
    )


@pytest.mark.slow
def test_long_steps_do_not_damp_a_mode_that_grows_from_a_trace():
    def gains(a, b, t):
        growth = 1 - a**2 - b**2
        return growth * a - 5 * b + 1e-7, growth * b + 5 * a

    def residual(at, c):
        own = gains(at.a - at.t, at.b - at.t, at.t)
        return [at.d(name, "t") - 1 - at.laplacian(name) - gain for name, gain in zip("ab", own, strict=True)]

    conditions = {
        "start": Condition("t_min", lambda at, c: (at.a, at.b)),
        "ends": Condition(["x_min", "x_max"], lambda at, c: (at.a_n, at.b_n)),
    }
    problem = jp.Problem(jp.Box(x=(0, 1), t=(0, 25)), ("a", "b"), residual, conditions=conditions)
    exact = solve_ivp(lambda t, y: gains(*y, t), (0, 25), [0, 0], "DOP853", rtol=1e-11, atol=1e-18).y[:, -1]
    found = solve(problem, method="elements", tolerance=1e-3)(x=0.5, t=25)
    assert [found["a"] - 25, found["b"] - 25] == pytest.approx(exact, abs=0.03)


@pytest.mark.slow
def test_a_flow_that_a_pressure_drives_starts_up_as_the_series_says():
    def residual(at, c):
        forces = [
            at.d(u, "t") + at.u * at.d(u, "x") + at.v * at.d(u, "y") + at.d("p", x) - 0.1 * at.laplacian(u)
            for u, x in ("ux", "vy")
        ]
        return *forces, at.u_x + at.v_y

    conditions = {
        "start": Condition(["t_min", "y_min", "y_max"], lambda at, c: (at.u, at.v)),
        "ends": Condition(["x_min", "x_max"], lambda at, c: (at.p - 1 + at.x, at.v)),
    }
    found = solve(
        jp.Problem(jp.Box(x=(0, 1), y=(0, 1), t=(0, 1)), ("u", "v", "p"), residual, conditions=conditions)
    )
    waves = np.pi * np.arange(1, 400, 2)[:, None]
    exact = np.sum(40 / waves**3 * np.sin(waves * Y) * (1 - np.exp(-0.1 * waves**2 * T)), axis=0)
    assert found(x=X, y=Y, t=T)["u"] == pytest.approx(exact, abs=2e-3)
    assert found(x=X, y=Y, t=T)["p"] == pytest.approx(1 - X, abs=2e-3)


@pytest.mark.slow
def test_a_shock_forms_and_moves_at_the_speed_that_conserves():
    conditions = {
        "start": Condition("t_min", lambda at, c: at.u - jnp.clip(2 - 4 * at.x, 0, 1)),
        "inlet": Condition("x_min", lambda at, c: at.u - 1),
    }
    domain = jp.Box(x=(0, 1), t=(0, 0.75))
    solution = solve(
        jp.Problem(domain, "u", lambda at, c: at.u_t + at.d(at.u**2 / 2, "x"), conditions=conditions),
        tolerance=1e-2,
    )
    assert Cause.SMEARED in [finding.cause for finding in solution.report.findings]
    assert solution.integral(lambda at, c: at.u, t=0.75) == pytest.approx(0.75, rel=1e-4)
    assert solution(x=[0.72, 0.78], t=0.75)["u"] == pytest.approx([1, 0], abs=0.02)


def test_a_stream_with_nothing_given_at_its_inlet_does_not_converge():
    conditions = {"start": Condition("t_min", lambda at, c: at.u - at.x**2)}
    problem = jp.Problem(
        jp.Box(x=(0, 1), y=(0, 1), t=(0, 1)), "u", lambda at, c: at.u_t + at.u_x, conditions=conditions
    )
    assert not jp.solve(problem, progress=False, max_seconds=15).report.converged


@pytest.mark.parametrize(
    "case",
    [stiff.tank, stiff.step, stepping.driven_bar]
    + [
        pytest.param(own, marks=pytest.mark.slow)
        for own in (stiff.phases, stiff.shock_tube, stepping.pulsed_die)
    ],
)
def test_benchmarks(case):
    own = case()
    assert (
        max(own.score(solve(own.problem, tolerance=own.tolerance, method="elements")).values()) < own.target
    )
