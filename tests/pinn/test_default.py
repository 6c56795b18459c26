"""The default recipe against exact solutions. A loose tolerance only makes it stop sooner."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import jaxpde as jp
from jaxpde.pinn import Recipe

SIDES = ["x_min", "x_max", "y_min", "y_max"]


def solve(problem, tolerance=1e-4, **arguments):
    return jp.pinn.solve(problem, recipe=Recipe(tolerance=tolerance), progress=False, **arguments)


def error(solution, exact, field="u"):
    points = dict(zip(solution.domain.coordinates, solution.domain.sample(1000, seed=9).T, strict=True))
    return np.abs(solution(**points)[field] - exact(**points)).max()


@pytest.mark.slow
def test_units_do_not_matter():
    ends = {
        "cold": jp.Condition("x_min", lambda at, c: at.u - 300),
        "hot": jp.Condition("x_max", lambda at, c: at.u - 1000),
    }
    errors = []
    for length in 1, 100, 1e-3:
        solution = jp.pinn.solve(
            jp.Problem(jp.Box(x=(0, length)), "u", lambda at, c: at.u_xx, conditions=ends), progress=False
        )
        errors.append(error(solution, lambda x, length=length: 300 + 700 * x / length))
    assert max(errors) < 1e-4 and max(errors) < 10 * min(errors)


@pytest.mark.slow
def test_fast_convection_does_not_collapse_and_a_distant_start_is_no_trap():
    problem = jp.equations.convection(beta=80)
    start = jp.pinn.learn_init(problem, [{"beta": 5}, {"beta": 10}], progress=False)
    for init in None, start:
        solution = solve(problem, init=init)
        assert solution.report.converged
        assert error(solution, lambda x, t: np.sin(x - 80 * t)) < 1e-4


@pytest.mark.slow
def test_helmholtz_finds_its_own_frequencies():
    solution = solve(jp.equations.helmholtz(a1=6, a2=6))
    assert error(solution, lambda x, y: np.sin(6 * np.pi * x) * np.sin(6 * np.pi * y)) < 1e-4


@pytest.mark.slow
def test_diffusion_periodic_in_both_axes_decays_exactly_and_has_no_seam():
    def exact(x, y, t, np=np):
        return np.sin(np.pi * x) * np.cos(2 * np.pi * y) * np.exp(-0.02 * 5 * np.pi**2 * t)

    conditions = {"x": jp.Periodic("x"), "y": jp.Periodic("y")}
    conditions["start"] = jp.Condition("t_min", lambda at, c: at.u - exact(at.x, at.y, 0, jnp))
    domain = jp.Box(x=(0, 2), y=(0, 1), t=(0, 1))
    solution = solve(
        jp.Problem(domain, "u", lambda at, c: at.u_t - 0.02 * at.laplacian("u"), conditions=conditions), 1e-3
    )
    assert error(solution, exact) < 2e-3
    for along in (), ("x",), ("y",):
        corners = solution.derivative("u", *along, x=[[0], [2]], y=[0, 1], t=0.4)
        assert np.ptp(corners) < 1e-10


@pytest.mark.slow
def test_a_system_with_long_names_has_the_right_laplacians():
    def edge(at, c):
        return at.bowl - at.east**2 - at.north**2, at.saddle - at.east**2 + at.north**2

    problem = jp.Problem(
        jp.Polygon({"east": [0, 2, 0.5], "north": [0, 0, 1]}),
        ("bowl", "saddle"),
        lambda at, c: (
            at.laplacian("bowl") - 4,
            at.d("saddle", "east", "east") + at.d("saddle", "north", "north"),
        ),
        conditions={"edge": jp.Condition("edge", edge)},
    )
    solution = solve(problem)
    assert error(solution, lambda east, north: east**2 + north**2, "bowl") < 1e-3
    assert error(solution, lambda east, north: east**2 - north**2, "saddle") < 1e-3


@pytest.mark.slow
def test_a_long_nonlinear_swing_is_marched_through():
    start = jp.Condition("t_min", lambda at, c: (at.u - 2.5, at.u_t))
    problem = jp.Problem(
        jp.Box(t=(0, 12)), "u", lambda at, c: at.u_tt + 9.81 * jnp.sin(at.u), conditions={"start": start}
    )
    swing = solve_ivp(
        lambda t, y: [y[1], -9.81 * np.sin(y[0])],
        (0, 12),
        [2.5, 0],
        rtol=1e-10,
        atol=1e-10,
        dense_output=True,
    )
    assert error(solve(problem), lambda t: swing.sol(t)[0]) < 1e-2


def test_widening_keeps_the_function():
    from jaxpde.pinn.network.seeding import next_widths, widen

    solution = solve(jp.equations.convection(beta=3))
    wide = widen(solution.ansatz, next_widths(solution.ansatz), np.random.default_rng(0))
    widened = jp.Solution.of(solution.formulation, wide, solution.report)
    assert wide.size > 2 * solution.ansatz.size
    assert error(widened, lambda x, t: solution(x=x, t=t)["u"]) < 1e-13


@pytest.mark.parametrize("seed", [0, 1])
def test_the_exact_solution_has_no_residual_on_redrawn_points(seed):
    problem = jp.equations.convection(beta=3)
    _, start, seam = problem.formulation.terms
    rng = np.random.default_rng(seed)
    first, second = (start.draw(problem.formulation, 20, rng)["point"] for _ in range(2))
    assert not np.isin(first[:, 0], second[:, 0]).any()
    for point in second:
        exact = jnp.asarray([np.sin(point[0] - 3 * point[1])], "float32")
        assert abs(start.evaluate(exact, {"point": point.astype("float32")}, {"beta": np.float32(3)})) < 1e-6
    rows = seam.draw(problem.formulation, 20, rng)
    np.testing.assert_allclose(rows["mirror"] - rows["point"], np.tile([2 * np.pi, 0], (20, 1)))
