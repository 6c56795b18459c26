"""No wrong answer is called converged, and the report says what is wrong."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp

ENDS, LINE, STRIP = ("x_min", "x_max"), jp.Box(x=(0, 1)), jp.Box(x=(0, 1), t=(0, 1))
SQUARE = jp.Box(x=(0, 1), y=(0, 1))
SIDES = (*ENDS, "y_min", "y_max")


def zero(at, c):
    return at.u


def sine(at, c):
    return at.u - jnp.sin(jnp.pi * at.x)


MANY = {
    "a wave with no initial velocity": (STRIP, lambda at, c: at.u_tt - at.u_xx, {"t_min": sine, ENDS: zero}),
    "advection with no inflow": (STRIP, lambda at, c: at.u_t + at.u_x, {"t_min": sine}),
    "slow advection with no inflow": (STRIP, lambda at, c: at.u_t + 0.05 * at.u_x, {"t_min": sine}),
    "a beam with two conditions": (LINE, lambda at, c: at.u_xxxx - 1, {ENDS: zero}),
    "an edge with no condition": (SQUARE, lambda at, c: at.laplacian("u") + 1, {SIDES[:3]: zero}),
    "heat with no start": (STRIP, lambda at, c: at.u_t - at.u_xx - 1, {ENDS: zero}),
}
NONE = {
    "a source with no way out": (SQUARE, lambda at, c: at.laplacian("u") + 1, {SIDES: lambda at, c: at.u_n}),
    "a condition too many": (LINE, lambda at, c: at.u_x - 1, {ENDS: zero}),
    "a driven resonance": (LINE, lambda at, c: at.u_xx + jnp.pi**2 * at.u - 1, {ENDS: zero}),
    "heat that runs backwards": (STRIP, lambda at, c: at.u_t + at.u_xx, {"t_min": sine, ENDS: zero}),
    "a runaway": (LINE, lambda at, c: at.u_xx + 5 * jnp.exp(at.u), {ENDS: zero}),
}


def report_of(problem, **options):
    return jp.solve(problem, method="patches", progress=False, **options).report


@pytest.mark.parametrize("name", MANY)
def test_a_missing_condition_is_named(stated, name):
    report = report_of(stated(*MANY[name]))
    assert not report.converged and "does not determine 'u'" in report.reason and "near x = " in report.reason


@pytest.mark.parametrize("name", NONE)
def test_no_solution_is_not_told_to_take_more_time(stated, name):
    report = report_of(stated(*NONE[name]))
    assert not report.converged and "no solution" in report.reason.lower()
    assert "max_seconds" not in report.reason and report.error["u"] == np.inf


def test_a_mode_needs_its_size_fixed(stated):
    report = report_of(stated(LINE, lambda at, c: at.u_xx + jnp.pi**2 * at.u, {ENDS: zero}))
    assert not report.converged and "Zero solves" in report.reason and "jp.Integral" in report.reason


def test_zero_is_right_where_nothing_else_solves(stated):
    report = report_of(stated(LINE, lambda at, c: at.u_xx + at.u, {ENDS: zero}))
    assert report.converged and "zero solves it" in report.reason


def test_a_free_level_is_only_mentioned(stated, true_error):
    def residual(at, c):
        return at.laplacian("u") + jnp.pi**2 * jnp.cos(jnp.pi * at.x)

    solution = jp.solve(
        stated(SQUARE, residual, {SIDES: lambda at, c: at.u_n}), method="patches", progress=False
    )
    assert solution.report.converged and "level of 'u'" in solution.report.reason
    assert true_error(solution, lambda x, y: np.cos(np.pi * x)) < 1e-6


def test_a_blow_up_is_placed(stated):
    problem = stated(jp.Box(t=(0, 2)), lambda at, c: at.u_t - at.u**2, {"t_min": lambda at, c: at.u - 1})
    solution = jp.solve(problem, method="patches", progress=False)
    assert (
        not solution.report.converged
        and "t = 1" in solution.report.reason
        and "blows up" in solution.report.reason
    )
    np.testing.assert_allclose(solution(t=[0.5, 1.5])["u"], [2, np.nan], rtol=1e-5)


@pytest.mark.parametrize("tolerance", [0.05, pytest.param(1e-6, marks=pytest.mark.slow)])
def test_a_shock_without_viscosity_is_refused(stated, tolerance):
    conditions = {"t_min": lambda at, c: at.u - 0.5 - jnp.sin(2 * jnp.pi * at.x), "seam": jp.Periodic("x")}
    report = report_of(stated(STRIP, lambda at, c: at.u_t + at.u * at.u_x, conditions), tolerance=tolerance)
    assert not report.converged and "shock" in report.reason


def test_chaos_is_not_converged_beyond_its_horizon(stated):
    def lorenz(at, c):
        return (
            at.u_t - 10 * (at.v - at.u),
            at.v_t - at.u * (28 - at.w) + at.v,
            at.w_t - at.u * at.v + 8 / 3 * at.w,
        )

    start = {"t_min": lambda at, c: (at.u + 8, at.v - 7, at.w - 27)}
    report = report_of(stated(jp.Box(t=(0, 12)), lorenz, start, "uvw"), tolerance=1e-13)
    assert not report.converged and "ounding" in report.reason


def test_a_term_that_is_not_finite_is_named(stated):
    report = report_of(stated(LINE, lambda at, c: at.u_xx + jnp.log(at.x - 0.5), {ENDS: zero}))
    assert not report.converged and "'residual' is not finite near x = 0" in report.reason


def test_a_jump_in_the_leading_coefficient_needs_an_interface(stated):
    def residual(at, c):
        return jnp.where(at.x < 0.002, 1.5, 300) * at.u_xx

    conditions = {"x_min": lambda at, c: 1.5 * at.u_n - 1e5, "x_max": lambda at, c: at.u - 300}
    with pytest.warns(UserWarning, match="Interface"):
        assert not report_of(stated(jp.Box(x=(0, 0.005)), residual, conditions)).converged


@pytest.mark.slow
def test_a_networks_wave_that_dies_out_is_not_converged(stated, true_error):
    problem = stated(
        jp.Box(x=(0, 300)), lambda at, c: at.u_xx + 2 * at.u, {"x_min": lambda at, c: (at.u - 1, at.u_x)}
    )
    solution = jp.pinn.solve(problem, recipe=jp.pinn.Recipe(steps=60), progress=False)
    assert not solution.report.converged or true_error(solution, lambda x: np.cos(2**0.5 * x)) < 0.05


def test_a_network_gets_its_error_from_patches(stated, true_error):
    problem = stated(LINE, lambda at, c: at.u_xx + 30 * jnp.exp(3 * at.x), {ENDS: zero})
    solution = jp.solve(problem, method="network", tolerance=1e-3, progress=False)
    true = true_error(solution, lambda x: 10 / 3 * (1 + x * (np.exp(3) - 1) - np.exp(3 * x)))
    assert solution.report.method == "network" and solution.report.converged
    values = solution(x=np.linspace(0, 1, 1000))["u"]
    assert solution.report.error["u"] == pytest.approx(
        true * np.sqrt(np.mean(values**2)) / values.std(), rel=0.2
    )


def test_a_network_is_told_of_its_missing_condition(stated):
    solution = jp.pinn.solve(
        stated(*MANY["a wave with no initial velocity"]),
        recipe=jp.pinn.Recipe(tolerance=1e-3),
        progress=False,
    )
    assert not solution.report.converged and "does not determine 'u'" in solution.report.reason
