import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit

import jaxpde as jp
from jaxpde.pinn import Recipe

QUICK = Recipe(hidden=(10, 8))


def solve(problem, recipe=QUICK):
    return jp.pinn.solve(problem, recipe=recipe, progress=False)


@pytest.mark.slow
def test_a_flux_and_a_robin_coefficient_are_found_in_si_units():
    x = np.linspace(0.005, 0.045, 5)
    wall = jp.Problem(
        jp.Box(x=(0, 0.05)),
        "T",
        lambda at, c: at.T_xx,
        coefficients={"h": jp.Unknown(10, positive=True), "q": jp.Unknown(1e3)},
        conditions={
            "heated": jp.Condition("x_min", lambda at, c: 45 * at.T_n - c["q"]),
            "cooled": jp.Condition("x_max", lambda at, c: 45 * at.T_n + c["h"] * (at.T - 293)),
        },
        observations={"x": x, "T": 293 + 2e4 / 120 + 2e4 * (0.05 - x) / 45},
    )
    solution = solve(wall)
    assert solution.report.converged
    assert solution.coefficients == pytest.approx({"h": 120, "q": 2e4}, rel=1e-4)
    assert {leaf.dtype for leaf in jax.tree.leaves(solution.ansatz)} == {np.dtype("float64")}


def decay(t, readings, guess=1.0, positive=True):
    return jp.Problem(
        jp.Box(t=(0, 2)),
        "u",
        lambda at, c: at.u_t + c["rate"] * at.u,
        coefficients={"rate": jp.Unknown(guess, positive)},
        conditions={"start": jp.Condition("t_min", lambda at, c: at.u - 5)},
        observations={"t": t, "u": readings},
    )


def test_noisy_readings_give_the_classical_estimate_and_standard_error():
    t = np.linspace(0.1, 2, 15)
    readings = 5 * np.exp(-2.5 * t) + 0.05 * np.random.default_rng(0).normal(size=15)
    (rate,), ((variance,),) = curve_fit(lambda t, rate: 5 * np.exp(-rate * t), t, readings)
    solution = solve(decay(t, readings))
    assert solution.coefficients["rate"] == pytest.approx(rate, abs=0.1 * variance**0.5)
    assert solution.standard_errors["rate"] == pytest.approx(variance**0.5, rel=0.05)


def test_a_positive_unknown_stays_positive_where_the_data_want_it_negative():
    t = np.linspace(0.1, 2, 15)
    solution = solve(decay(t, 5 * np.exp(0.5 * t)))
    assert 0 < solution.coefficients["rate"] < 0.1 and not solution.report.converged


@pytest.mark.slow
def test_unknowns_that_only_act_together_are_reported():
    x = np.linspace(0, 1, 9)
    rod = jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: c["k"] * at.u_xx + c["q"],
        coefficients={"k": jp.Unknown(1, positive=True), "q": jp.Unknown(1)},
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u)},
        observations={"x": x, "u": 3 * x * (1 - x) + 0.01 * np.random.default_rng(0).normal(size=9)},
    )
    solution = solve(rod)
    assert solution.standard_errors == {"k": np.inf, "q": np.inf}
    assert not solution.report.converged and "do not determine" in solution.report.reason


@pytest.mark.slow
def test_an_unknown_field_of_x_alone_is_recovered(tmp_path):
    x, t = np.random.default_rng(0).random((2, 200))
    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t + c["k"] * at.u,
        coefficients={"k": jp.Unknown(1, positive=True, of="x")},
        conditions={"start": jp.Condition("t_min", lambda at, c: at.u - 2 - jnp.sin(3 * at.x))},
        observations={"x": x, "t": t, "u": (2 + np.sin(3 * x)) * np.exp(-(1 + x**2) * t)},
    )
    solve(problem, Recipe(hidden=(10, 8), steps=60)).save(tmp_path / "run")
    solution = jp.load(tmp_path / "run")
    np.testing.assert_allclose(solution.coefficients["k"](x=x), 1 + x**2, rtol=2e-3)
    assert not solution.derivative("k", "t", x=x, t=t).any()


@pytest.fixture(scope="module")
def noisy_rod():
    """Its conductivity is 1 + x."""
    x = np.linspace(0, 1, 300)
    return jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: c["k"] * at.u_x - 1,
        coefficients={"k": jp.Unknown(1, positive=True, of="x")},
        conditions={"end": jp.Condition("x_min", lambda at, c: at.u)},
        observations={"x": x, "u": np.log(1 + x) + 0.02 * np.random.default_rng(0).normal(size=len(x))},
    )


def error_in_conductivity(solution):
    x = np.linspace(0, 1, 100)
    return np.linalg.norm(solution.coefficients["k"](x=x) - 1 - x) / np.linalg.norm(1 + x)


@pytest.mark.parametrize("on_host", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_unknown_conductivity_does_not_follow_the_noise(noisy_rod, on_host):
    assert error_in_conductivity(solve(noisy_rod, Recipe(hidden=(10, 8), steps=120, fused=on_host))) < 0.05


def test_a_classical_method_recovers_from_a_start_with_a_wild_conductivity(noisy_rod):
    start = solve(noisy_rod, Recipe(hidden=(10, 8), steps=1))
    field = start.ansatz.params["unknowns"]["k"]
    field["layer_0"]["kernel"] = 20 * field["layer_0"]["kernel"]
    field["layer_2"]["shortcut"] = np.ones((10, 1))
    assert np.ptp(np.log(start.coefficients["k"](x=np.linspace(0, 1, 100)))) > 5
    assert error_in_conductivity(jp.solve(noisy_rod, init=start, progress=False)) < 0.05


MILLION_ROWS = """
import re, numpy as np, jaxpde as jp
rng = np.random.default_rng(0)
t = 2 * rng.random(10**6)
problem = jp.Problem(
    jp.Box(t=(0, 2)), "u", lambda at, c: at.u_t + c["rate"] * at.u, coefficients={"rate": jp.Unknown(1)},
    observations={"t": t, "u": 5 * np.exp(-2.5 * t) + 0.01 * rng.normal(size=len(t))},
)
solution = jp.pinn.solve(problem, recipe=jp.pinn.Recipe(hidden=(10, 8), steps=40), progress=False)
error = np.abs(solution(t=t)["u"] - 5 * np.exp(-2.5 * t)).max()
# getrusage would give the peak of the parent process instead, if that is higher.
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(solution.coefficients["rate"], error, int(peak) / 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.slow
def test_a_million_readings_train_and_predict_in_bounded_memory(python):
    rate, error, gigabytes = map(float, python("-c", MILLION_ROWS).stdout.split())
    assert rate == pytest.approx(2.5, rel=2e-3) and error < 0.01 and gigabytes < 2
