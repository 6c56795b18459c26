"""A tank, a thermostat and a mass: fields that are one number at each time."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import j0, j1

import jaxpde as jp

Condition, TANK = jp.Condition, ("u", jp.Field("tank", of="t"))


def solve(problem, **options):
    solution = jp.solve(problem, progress=False, **options)
    assert solution.report.converged, solution.report.reason
    return solution


def diffusion(at, c):
    return at.u_t - at.laplacian("u")


def soaking(space, wall, sealed, size=0.5, start=lambda at, c: (at.u, at.tank - 1)):
    conditions = {
        "start": Condition("t_min", start),
        "wall": Condition(wall, lambda at, c: (at.u - at.tank, c["size"] * at.tank_t + at.u_n)),
    } | ({"sealed": Condition(sealed, lambda at, c: at.u_n)} if sealed else {})
    return jp.Problem(
        space * jp.Box(t=(0, 1)), TANK, diffusion, coefficients={"size": size}, conditions=conditions
    )


def roots(function, count=30):
    grid = np.linspace(0.1, np.pi * count, 40 * count)
    return np.array(
        [brentq(function, *grid[n : n + 2]) for n in np.flatnonzero(np.diff(np.sign(function(grid))))]
    )


def test_a_sheet_soaks_up_a_stirred_tank_as_in_cranks_series():
    solution, times = (
        solve(soaking(jp.Box(x=(0, 1)), "x_min", "x_max"), tolerance=1e-5),
        np.array([0.01, 0.1, 1]),
    )
    q = roots(lambda q: np.sin(q) + 0.5 * q * np.cos(q))[:, None]
    exact = 1 / 3 + np.sum(np.exp(-(q**2) * times) / (1.5 + q**2 / 4), axis=0)
    assert solution(x=[[0.0], [0.7]], t=times)["tank"] == pytest.approx(np.tile(exact, (2, 1)), abs=2e-5)


@pytest.mark.slow
def test_a_disk_in_a_tank_loses_nothing():
    solution = solve(soaking(jp.Disk({"x": 0, "y": 0}, 1, name="rim"), "rim", None))
    q = roots(lambda q: q * j0(q) + 2 * j1(q))
    exact = 0.5 + np.sum(4 * np.exp(-0.1 * q**2) / (8 + q**2))
    assert solution(x=0.3, y=0.2, t=0.1)["tank"] == pytest.approx(exact, abs=1e-3)
    assert solution.integral(lambda at, c: at.u + at.tank, t=0.5) == pytest.approx(np.pi, rel=1e-4)


def test_a_tank_takes_the_mean_of_an_uneven_exchange():
    def exchange(at, c):
        gained = (1 + at.y) * (at.tank - at.u)
        return at.u_n - gained, 2 * at.tank_t + gained

    conditions = {
        "start": Condition("t_min", lambda at, c: (at.u - at.y, at.tank - 3)),
        "wall": Condition("x_min", exchange),
        "sealed": Condition(["x_max", "y_min", "y_max"], lambda at, c: at.u_n),
    }
    solution = solve(
        jp.Problem(jp.Box(x=(0, 1), y=(0, 1), t=(0, 20)), TANK, diffusion, conditions=conditions)
    )
    assert solution.integral(lambda at, c: at.u + 2 * at.tank, t=[0.3, 20]) == pytest.approx(6.5, rel=1e-5)
    assert solution(x=0.5, y=0.5, t=20)["tank"] == pytest.approx(6.5 / 3, rel=1e-4)


def test_a_thermostat_with_a_sensor_within_the_rod():
    conditions = {
        "start": Condition("t_min", lambda at, c: (at.u, at.power)),
        "heater": Condition("x_min", lambda at, c: at.u_n - at.power),
        "cold": Condition("x_max", lambda at, c: at.u),
        "control": Condition({"x": 0.25}, lambda at, c: at.power_t - 4 * (1 - at.u)),
    }
    fields = "u", jp.Field("power", of="t")
    solution = solve(jp.Problem(jp.Box(x=(0, 1), t=(0, 3)), fields, diffusion, conditions=conditions))
    waves, times = np.pi * (np.arange(400) + 0.5), np.array([0.5, 1.5, 3])

    def rates(_, state):
        return [4 * (1 - state[1:] @ np.cos(waves / 4)), *(2 * state[0] - waves**2 * state[1:])]

    modal = solve_ivp(rates, (0, 3), np.zeros(401), "LSODA", times, rtol=1e-9, atol=1e-11).y[0]
    assert solution(x=0.9, t=times)["power"] == pytest.approx(modal, abs=3e-5)


def test_a_mass_on_a_rod_swings_at_its_own_frequency():
    rate = brentq(lambda k: k * np.tan(k) - 0.5, 0.1, 1.5)

    def start(at, c):
        return at.u - jnp.sin(rate * at.x), at.u_t, at.X - np.sin(rate), at.X_t

    conditions = {
        "start": Condition("t_min", start),
        "held": Condition("x_min", lambda at, c: at.u),
        "mass": Condition("x_max", lambda at, c: (2 * at.X_tt + at.u_n, at.u - at.X)),
    }
    fields, times = ("u", jp.Field("X", of="t")), np.linspace(0, 10, 7)
    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 10)), fields, lambda at, c: at.u_tt - at.u_xx, conditions=conditions
    )
    assert solve(problem)(x=0, t=times)["X"] == pytest.approx(np.sin(rate) * np.cos(rate * times), abs=1e-6)


def test_what_cannot_be_such_a_field_is_refused():
    rod, start = jp.Box(x=(0, 1)), {"start": Condition("t_min", lambda at, c: (at.u, at.tank))}
    with pytest.raises(ValueError, match='of="t" alone'):
        jp.Field("tank", of="x")
    with pytest.raises(ValueError, match="both time and space"):
        jp.Problem(rod, TANK, lambda at, c: at.u_xx)
    with pytest.raises(ValueError, match="has no equation"):
        jp.Problem(rod * jp.Box(t=(0, 1)), TANK, diffusion, conditions=start)
    with pytest.raises(ValueError, match="whose equation is a"):
        jp.Problem(rod * jp.Box(t=(0, 1)), TANK, lambda at, c: (at.u_t, at.tank_t), conditions=start)
    for method in "patches", "network":
        with pytest.raises(ValueError, match="Only elements"):
            jp.solve(soaking(rod, "x_min", "x_max"), method=method)
    with pytest.raises(ValueError, match=r"start.*'tank'|'tank'.*start"):
        jp.solve(soaking(rod, "x_min", "x_max", start=lambda at, c: at.u))
    uneven = soaking(rod, "x_min", "x_max", start=lambda at, c: (at.u, at.tank - at.x))
    assert not jp.solve(uneven, progress=False).report.converged
