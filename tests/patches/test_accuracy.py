"""Solutions and their estimates, against exact answers."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from benchmarks.solving import estimates, targets

solve = partial(jp.solve, method="patches")
QUICK = (
    *("bratu", "bedded_beam", "supported_plate", "kovasznay", "corner", "step_source", "heated_core"),
    *("quenched_rod", "burgers", "advection", "van_der_pol", "layer_1d", "narrow_source", "lagged_pipe"),
)
LONG = "pellet", "pressed_tube", "plucked_string", "soliton", "hot_lid", "crack", "inner_layer", "helmholtz"
ENDS, SQUARE = ("x_min", "x_max"), jp.Box(x=(0, 1), y=(0, 1), name="edge")


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in LONG)])
def test_the_estimate_is_near_the_true_error(name):
    case = estimates.cases(0)[name]()
    solution = solve(case.problem, tolerance=case.tolerance, progress=False)
    true, estimate = max(estimates.true_errors(case, solution).values()), max(solution.report.error.values())
    assert solution.report.converged and solution.report.method == "patches"
    assert estimate <= case.tolerance and true < 3 * estimate + 1e-13 and estimate < 30 * true + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("name", ["burgers", "allen_cahn", "layer_2d", "oscillator", "predators"])
def test_hard_problems_reach_their_tolerance(name):
    case = targets.CASES[name]()
    solution = solve(case.problem, tolerance=case.tolerance, progress=False)
    assert solution.report.converged and max(case.score(solution).values()) < case.tolerance


@pytest.mark.slow
def test_the_cavity_matches_ghia(reference_data):
    case = targets.cavity()
    solution = solve(case.problem, tolerance=5e-3, progress=False)
    assert solution.report.converged and max(case.score(solution).values()) < 0.025
    assert "'p' is unbounded" in solution.report.reason and "level of 'p'" in solution.report.reason


def test_units_and_offsets_make_no_difference(stated):
    def flow(length, speed, density, origin):
        def residual(at, c):
            viscosity = density * speed * length / 5
            return (
                density * (at.u * at.u_x + at.v * at.u_y) + at.p_x - viscosity * at.laplacian("u"),
                density * (at.u * at.v_x + at.v * at.v_y) + at.p_y - viscosity * at.laplacian("v"),
                at.u_x + at.v_y,
            )

        def lid(at, c):
            return at.u - speed * jnp.sin(jnp.pi * (at.x - origin) / length) ** 4, at.v

        conditions = {"y_max": lid, (*ENDS, "y_min"): lambda at, c: (at.u, at.v)}
        domain = jp.Box(x=(origin, origin + length), y=(0, length))
        solution = solve(stated(domain, residual, conditions, "uvp"), tolerance=1e-3, progress=False)
        found = solution(x=origin + 0.3 * length, y=0.8 * length)
        return found["u"] / speed, found["p"] / density / speed**2, solution.history["patches"][-1]

    np.testing.assert_allclose(flow(2e-6, 3e-4, 1e3, 1e-3), flow(1, 1, 1, 0), rtol=1e-6)


def test_a_field_that_is_zero_does_not_stop_convergence(stated, true_error):
    def stokes(at, c):
        return at.p_x - at.laplacian("u"), at.p_y - at.laplacian("v"), at.u_x + at.v_y

    problem = stated(SQUARE, stokes, {"edge": lambda at, c: (at.u - at.y * (1 - at.y), at.v)}, "uvp")
    solution = solve(problem, progress=False)
    assert solution.report.converged and true_error(solution, lambda x, y: y * (1 - y)) < 1e-9
    assert true_error(solution, lambda x, y: 1 - 2 * x, "p") < 1e-8


def test_a_source_between_the_patches_points_is_found(stated):
    width, place = 2e-4, 0.3141

    def residual(at, c):
        return at.u_xx + jnp.exp(-(((at.x - place) / width) ** 2)) / (width * np.sqrt(np.pi))

    solution = solve(stated(jp.Box(x=(0, 1)), residual, {ENDS: lambda at, c: at.u}), progress=False)
    assert solution.report.converged
    assert solution(x=0.8)["u"] == pytest.approx(place * 0.2, rel=1e-5)


def test_a_heater_that_starts_late_gets_a_slab_of_its_own(stated, true_error):
    def residual(at, c):
        return at.u_t + at.u - jnp.where(at.t > 3.217, 1.0, 0.0)

    problem = stated(jp.Box(t=(0, 8)), residual, {"t_min": lambda at, c: at.u})
    solution = solve(problem, tolerance=1e-10, progress=False)
    assert true_error(solution, lambda t: 1 - np.exp(np.minimum(3.217 - t, 0))) < 1e-10
    assert len(solution.history["patches"]) < 12


def test_a_start_at_which_the_equation_is_degenerate_is_left(stated, true_error):
    conditions = {"x_min": lambda at, c: at.u + 1, "x_max": lambda at, c: at.u - 1}
    problem = stated(jp.Box(x=(0, 1)), lambda at, c: at.u_x**2 * at.u_xx, conditions)
    assert true_error(solve(problem, progress=False), lambda x: 2 * x - 1) < 1e-6


def test_radiation_into_space_starts_from_no_temperature(stated):
    radiates = {ENDS: lambda at, c: 10 * at.u_n + 5.67e-8 * at.u**4}
    solution = solve(stated(jp.Box(x=(0, 0.1)), lambda at, c: 10 * at.u_xx + 1e6, radiates))
    assert solution.report.converged and solution(x=0)["u"] == pytest.approx((5e4 / 5.67e-8) ** 0.25)


def test_a_slender_beam_is_soft_but_not_free():
    depth = 0.01

    beam = jp.equations.elasticity(
        jp.Box(x=(0, 1), y=(-depth / 2, depth / 2)),
        young=2e11,
        poisson=0.0,
        displacements={"x_min": {"u": 0, "v": 0}},
        tractions={"x_max": lambda at, c: (-2e9 * at.y, 0.0)},
    )
    solution = solve(beam, tolerance=1e-4, progress=False)
    assert solution.report.converged and solution(x=1, y=0)["v"] == pytest.approx(0.005, rel=1e-4)


def test_a_domain_that_moves_is_solved_all_at_once(stated, true_error):
    def exact(x, t, library=np):
        return library.exp(-t) * library.cos(x)

    domain = jp.Polygon({"x": [0, 1, 1.5, 0], "t": [0, 0, 1, 1]}, name=["given", "given", "end", "given"])
    problem = stated(
        domain, lambda at, c: at.u_t - at.u_xx, {"given": lambda at, c: at.u - exact(at.x, at.t, jnp)}
    )
    solution = solve(problem, progress=False)
    assert solution.report.converged and true_error(solution, exact) < 1e-6


@pytest.mark.slow
def test_three_dimensions_and_time(stated, true_error):
    def exact(x, y, z, t, library=np):
        return library.exp(-3 * t) * library.sin(x) * library.cos(y) * library.sin(z + 1)

    domain = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1), name="walls") * jp.Box(t=(0, 0.5))
    given = {("walls", "t_min"): lambda at, c: at.u - exact(at.x, at.y, at.z, at.t, jnp)}
    solution = solve(
        stated(domain, lambda at, c: at.u_t - at.laplacian("u"), given), tolerance=1e-4, progress=False
    )
    assert solution.report.converged and true_error(solution, exact) < 1e-4
