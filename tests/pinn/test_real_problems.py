"""The network on regions, interfaces, tables, integrals and points, against exact solutions."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.pinn import Recipe

WALL = jp.Box(x=(0, 0.005))
LAYERS = {"chip": WALL, "sink": jp.Box(x=(0.002, 0.005))}
SMALL = Recipe(hidden=(6,), steps=40, points=64)


@pytest.mark.slow
def test_a_contact_between_materials_is_resolved_and_survives_a_save(tmp_path):
    problem = jp.equations.conduction(
        WALL,
        jp.ByRegion(chip=jp.Unknown(3, positive=True), sink=300),
        regions=LAYERS,
        source=jp.ByRegion(chip=0, sink=jp.Table([0, 6e7], x=[0.002, 0.005])),
        fluxes={"x_min": 1e5},
        temperatures={"x_max": 300},
        contacts={("chip", "sink"): 1e-4},
    ).with_observations({"x": [0, 0], "T": [311.3 + 400 / 3] * 2}, uncertainty={"T": [0.5, 1]})
    jp.pinn.solve(problem, recipe=SMALL, progress=False).save(tmp_path)
    solution = jp.load(tmp_path)
    assert solution.report.converged and solution.coefficients["k"]["chip"] == pytest.approx(1.5, rel=1e-3)
    # The drop across the chip is 200 / k, and the two readings are worth one of deviation 1 / sqrt(5).
    assert solution.standard_errors["k"]["chip"] == pytest.approx(1.5**2 / 200 / 5**0.5, rel=0.02)
    sides = [solution.evaluate(lambda at, c: at.T, side, x=0.002) for side in LAYERS]
    np.testing.assert_allclose(sides, [311.3, 301.3], atol=1e-2)
    flux = solution.evaluate(lambda at, c: -c["k"] * at.T_x, x=[0.001, 0.005])
    np.testing.assert_allclose(flux, [1e5, 1.9e5], rtol=1e-3)
    with jax.enable_x64():
        slope = jax.grad(lambda point: solution.ansatz.read([("T", ())], point)[0])
        np.testing.assert_allclose(
            jax.jit(jax.vmap(slope))(np.c_[[0.001, 0.005]])[:, 0], -flux / [1.5, 300], 1e-3
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "error"),
    [
        (Recipe(steps=40), 1e-6),
        (Recipe(optimizer="lbfgs", hidden=(6,), steps=300, points=64), 2e-3),
    ],
)
@pytest.mark.parametrize(
    ("level", "offset"),
    [(jp.Integral(lambda at, c: at.u), 0), (jp.Condition({"x": 1}, lambda at, c: at.u - 2), 2)],
)
def test_an_insulated_rod_with_a_source_that_jumps_gets_its_level(level, offset, recipe, error):
    rod = jp.Box(x=(0, 2))
    problem = jp.Problem(
        rod,
        "u",
        lambda at, c: at.u_xx + c["q"],
        regions={"heated": rod, "cooled": jp.Box(x=(1, 2))},
        coefficients={"q": jp.ByRegion(heated=2, cooled=-2)},
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u_n), "level": level},
    )
    solution, x = jp.pinn.solve(problem, recipe=recipe, progress=False), np.linspace(0, 2, 21)
    exact = offset + np.where(x < 1, 1 - x**2, (2 - x) ** 2 - 1)
    assert solution.report.converged and np.abs(solution(x=x)["u"] - exact).max() < error


@pytest.mark.slow
def test_an_eigenvalue_is_an_unknown():
    conditions = {
        "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
        "size": jp.Integral(lambda at, c: at.u**2, equals=1),
    }
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: at.u_xx + c["k"] * at.u,
        coefficients={"k": jp.Unknown(7)},
        conditions=conditions,
    )
    solution = jp.pinn.solve(problem, recipe=SMALL, progress=False)
    assert solution.report.converged and solution.coefficients["k"] == pytest.approx(np.pi**2, rel=1e-5)
    assert abs(solution(x=0.5)["u"]) == pytest.approx(2**0.5, rel=1e-5)


@pytest.mark.slow
def test_the_papers_recipe_takes_every_kind_of_term_on_any_number_of_devices():
    rod = jp.Box(x=(0, 2))
    problem = jp.Problem(
        rod,
        "u",
        lambda at, c: at.d(c["k"] * at.u_x, "x") + c["q"],
        regions={"a": rod, "b": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(a=1, b=2), "q": jp.Table([1, 0, 2], x=[0, 1, 2])},
        conditions={
            "pin": jp.Condition({"x": 0.5}, lambda at, c: at.u),
            "joint": jp.Interface(..., ..., lambda at, c: (at.u, c["k"] * at.u_n)),
            "total": jp.Integral(lambda at, c: at.u, 1, on="b"),
        },
    )
    recipe = Recipe.paper(
        hidden=(4,), steps=200, meta_steps=2, points=16, resampling="rad", learning_rate=0.02
    )
    start = jp.pinn.learn_init(
        problem, [{"k": jp.ByRegion(a=1, b=b)} for b in (1, 3)], recipe=recipe, progress=False
    )
    one, two = (jp.pinn.solve(problem, init=start, devices=n, progress=False).history["loss"] for n in (1, 2))
    np.testing.assert_allclose(one[:20], two[:20], rtol=1e-3)
    assert one[-1] < 0.1 * one[0]
