"""Sensitivities against closed forms and central differences, and a solution as pure JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp

ENDS = {"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u)}


def total(at, c):
    return at.u


def rod(source, **coefficients):
    """The integral of u is that of the source times x (1 - x) / 2."""
    return jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: at.u_xx + source(at, c),
        coefficients=coefficients,
        conditions=ENDS,
    )


def central(problem, measure, name, vary, step=1e-4):
    low, high = (
        measure(jp.solve(problem.with_coefficients(**{name: vary(own)}), tolerance=1e-10, progress=False))
        for own in (-step, step)
    )
    return (high - low) / (2 * step)


def test_each_entry_of_a_table_in_the_order_given():
    knots = np.array([0.7, 0.0, 0.33, 0.5, 1.0, 0.1])
    values = np.where(knots == 0.5, np.nan, 1.0)
    found = jp.solve(rod(lambda at, c: c["q"], q=jp.Table(values, x=knots))).sensitivity(total)
    x, used = np.linspace(0, 1, 100_001), np.sort(knots[knots != 0.5])
    exact = [np.trapezoid(np.interp(x, used, used == knot) * x * (1 - x) / 2, x) for knot in knots]
    assert found["q"] == pytest.approx(exact, abs=1e-9)


def test_sources_that_are_switched_off_and_a_value_at_a_point():
    def source(at, c):
        return 1 + c["heaters"][0] * (at.x < 0.3) + c["heaters"][1] * jnp.sin(15 * jnp.pi * at.x)

    found = jp.solve(rod(source, heaters=np.zeros(2), unused=2.0)).sensitivity(total, x=0.7)
    assert found["heaters"] == pytest.approx([0.3 * 0.3**2 / 2, (15 * np.pi) ** -2], rel=1e-5)
    assert found["unused"] == 0


def test_a_coefficient_that_moves_a_jump_gets_no_silent_zero():
    solution = jp.solve(rod(lambda at, c: jnp.where(at.x < c["edge"], c["q"], 0), edge=0.5, q=1.0))
    with pytest.warns(UserWarning, match="'edge' is NaN"):
        found = solution.sensitivity(total)
    assert np.isnan(found["edge"]) and found["q"] == pytest.approx(1 / 24)


def test_a_march_goes_backwards():
    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t - c["D"] * at.u_xx,
        coefficients={"D": 0.1, "height": 2.0},
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u - c["height"] * jnp.sin(2 * jnp.pi * at.x)),
            "ring": jp.Periodic("x"),
        },
    )
    solution, rate = jp.solve(problem), 8 * np.pi**2
    for t in 0.3, 0.5:
        energy = 2 * np.exp(-0.1 * rate * t)
        found = solution.sensitivity(lambda at, c: at.u**2, t=t)
        assert found == pytest.approx({"D": -rate * t * energy, "height": energy}, rel=1e-5)
    x = jnp.array([0.2, 3.2, -0.8])
    wave = 2 * np.exp(-0.05 * rate * 0.3) * np.sin(0.4 * np.pi)
    assert np.array(jax.jit(solution.function)(x=x, t=0.3)["u"]) == pytest.approx(wave, rel=1e-5)
    assert np.isnan(solution.function(x=0.2, t=1.5)["u"])


def test_regions_interfaces_and_integral_conditions():
    problem = jp.Problem(
        jp.Box(x=(0, 2)),
        "u",
        lambda at, c: c["k"] * at.u_xx + 1 - 0.1 * at.u**3,
        regions={"a": jp.Box(x=(0, 1)), "b": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(a=1.0, b=3.0), "mass": 2.0},
        conditions={
            "left": jp.Condition("x_min", lambda at, c: at.u),
            "mass": jp.Integral(lambda at, c: c["mass"] * at.u, equals=1.0),
            "joint": jp.Interface("a", "b", lambda at, c: (at.u, c["k"] * at.u_n)),
        },
    )

    def flux(at, c):
        return c["k"] * at.u_n

    def measure(solution):
        return solution.integral(flux, on="x_max")

    found = jp.solve(problem).sensitivity(flux, on="x_max")
    assert found["mass"] == pytest.approx(central(problem, measure, "mass", lambda h: 2 + h), rel=1e-5)
    by_b = central(problem, measure, "k", lambda h: jp.ByRegion(a=1.0, b=3 + h))
    assert found["k"]["b"] == pytest.approx(by_b, rel=1e-5)


def test_a_curved_domain():
    """u is q (1 - r^2) / (4 k) + q / (2 h)."""
    problem = jp.Problem(
        jp.Disk(center={"x": 0, "y": 0}, radius=1, name="rim"),
        "u",
        lambda at, c: c["k"] * at.laplacian("u") + c["q"],
        coefficients={"k": 2.0, "q": 3.0, "h": 5.0},
        conditions={"rim": jp.Condition("rim", lambda at, c: c["k"] * at.u_n + c["h"] * at.u)},
    )
    solution = jp.solve(problem)
    exact = {"k": -3 * np.pi / 32, "q": np.pi / 16 + np.pi / 10, "h": -3 * np.pi / 50}
    assert solution.sensitivity(total) == pytest.approx(exact, rel=1e-6)
    angles = np.linspace(0, 7, 3000)
    rim = solution.function(x=np.cos(angles), y=np.sin(angles))["u"]
    assert np.array(rim) == pytest.approx(0.3, rel=1e-5)


def test_what_has_no_sensitivity_says_what_to_do(tmp_path):
    problem = rod(lambda at, c: c["q"], q=1.0)
    solution = jp.solve(problem)
    solution.save(tmp_path / "rod")
    with pytest.raises(ValueError, match="init=solution"):
        jp.load(tmp_path / "rod").sensitivity(total)
    assert jp.solve(problem, init=jp.load(tmp_path / "rod")).sensitivity(total) == pytest.approx(
        {"q": 1 / 12}
    )
    with pytest.raises(ValueError, match="one number"):
        solution.sensitivity(lambda at, c: (at.u, at.u_x))
    with pytest.raises(ValueError, match="one value"):
        solution.sensitivity(total, x=[0.1, 0.2])
    assert solution.sensitivity(lambda at, c: c["q"] ** 2) == pytest.approx({"q": 2.0})


def test_an_unknown_field_is_in_the_function():
    x = np.linspace(0.05, 0.95, 19)
    problem = rod(lambda at, c: c["q"], q=jp.Unknown(1.0, of="x"))
    solution = jp.solve(problem.with_observations({"x": x, "u": x - x**3}), tolerance=1e-4)
    for name, values in solution.function(x=x).items():
        assert np.array(values) == pytest.approx(solution(x=x)[name], abs=1e-4)
    with pytest.raises(ValueError, match="'q' is an Unknown"):
        solution.sensitivity(total)


@pytest.mark.slow
def test_a_networks_solution_has_a_function_and_a_sensitivity():
    solution = jp.solve(rod(lambda at, c: c["q"], q=2.0), method="network", tolerance=1e-4, progress=False)
    slopes = jax.jit(jax.vmap(jax.grad(lambda x: solution.function(x=x)["u"])))(jnp.array([0.2, 0.7]))
    assert np.array(slopes) == pytest.approx([0.6, -0.4], abs=1e-3)
    assert solution.sensitivity(total) == pytest.approx({"q": 1 / 12})
