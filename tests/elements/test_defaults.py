"""With nothing set: fluxes that jump are conserved, small loads are found, and the stable branch is taken."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_bvp

import jaxpde as jp
from jaxpde.solution.findings import Cause
from tests.geometry.measuring import needs_netgen

C, conduction = jp.Condition, jp.equations.conduction
ROD, SQUARE = jp.Box(x=(0, 1)), jp.Box(x=(0, 1), y=(0, 1))


def solve(problem, **options):
    solution = jp.solve(problem, progress=False, **options)
    assert solution.report.converged, solution.report.reason
    return solution


def rod(flux, left, right):
    ends = {"left": C("x_min", lambda at, c: at.T - left), "right": C("x_max", lambda at, c: at.T - right)}
    return jp.Problem(ROD, "T", lambda at, c: at.d(flux, "x"), conditions=ends)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("flux", "middle"),
    [
        (lambda at: jnp.where(at.x < 0.25, 1.0, 3.0) * at.T_x, 2 / 3),
        (lambda at: (2 + jnp.tanh((at.x - 0.25) / 1e-8)) * at.T_x, 2 / 3),
        (lambda at: jnp.where(at.T < 0.5, 3.0, 1.0) * at.T_x, 1 / 3),
        (lambda at: at.T_x - jnp.where(at.x < 0.5, 1.0, 0.0), 0.75),
        (lambda at: jnp.where(10 * at.x % 1 < 0.001, 1e-3, 1.0) * (1 + at.x // 0.5) * at.T_x, 2 / 3),
    ],
    ids=["place", "steep", "field", "strain", "repeated"],
)
def test_a_flux_that_jumps_is_conserved(flux, middle):
    assert solve(rod(flux, 0.0, 1.0))(x=0.5)["T"] == pytest.approx(middle, 1e-5)


def test_a_jump_in_front_of_a_first_derivative_is_not_moved_into_the_flux():
    def residual(at, c):
        return at.T_xx - jnp.where(at.x < 0.5, 0.0, 1.0) * at.d(2 * at.T, "x")

    ends = {"left": C("x_min", lambda at, c: at.T), "right": C("x_max", lambda at, c: at.T - 1)}
    assert solve(jp.Problem(ROD, "T", residual, conditions=ends))(x=0.5)["T"] == pytest.approx(1 / np.e, 1e-5)


@pytest.mark.parametrize("width", [1e-5, 1e-7])
def test_a_load_in_a_narrow_band_is_found(width):
    def source(at, c):
        return jnp.where((at.x > 0.365) & (at.x < 0.365 + width), 1 / width, 0.0)

    solution = solve(conduction(ROD, 1.0, source=source, temperatures={"x_min": 0.0}))
    assert solution(x=1.0)["T"] == pytest.approx(0.365 + width / 2, 1e-6)


@pytest.mark.slow
@needs_netgen
def test_a_flat_jump_through_a_ball_is_followed():
    def height(at):
        return at.x + 2 * at.y - at.z - 0.3

    def conductivity(at):
        return jnp.where(height(at) < 0, 1.0, 4.0)

    problem = jp.Problem(
        jp.Disk({"x": 0, "y": 0, "z": 0}, 1),
        "T",
        lambda at, c: sum(at.d(conductivity(at) * at.d("T", axis), axis) for axis in "xyz"),
        conditions={"skin": C("rim", lambda at, c: at.T - height(at) / conductivity(at))},
    )
    found = solve(problem)(x=[0.0, 0.5], y=0.0, z=0.0)["T"]
    np.testing.assert_allclose(found, [-0.3, 0.05], atol=1e-4)


def hot_pixel():
    grid, knots = np.zeros((201, 201)), np.linspace(0, 1, 201)
    grid[60, 140] = 200.0**2
    return jp.Table(grid, x=knots, y=knots)


@pytest.mark.parametrize(
    "source",
    [
        lambda at, c: jnp.where((abs(at.x - 0.3) < 5e-4) & (abs(at.y - 0.7) < 5e-4), 1e6, 0.0),
        lambda at, c: jnp.where((at.x - 0.3) ** 2 + (at.y - 0.7) ** 2 < 1e-5, 1e5 / np.pi, 0.0),
        lambda at, c: 1e7 / np.pi * jnp.exp(-1e7 * ((at.x - 0.3) ** 2 + (at.y - 0.7) ** 2)),
        hot_pixel(),
    ],
    ids=["chip", "spot", "bell", "pixel"],
)
def test_a_small_load_is_found(source):
    """All of its unit of heat flows down, so the top's mean is the load's height."""
    solution = solve(conduction(SQUARE, 1.0, source=source, temperatures={"y_min": 300.0}), tolerance=1e-4)
    assert solution.integral(lambda at, c: at.T - 300, on="y_max") == pytest.approx(0.7, 2e-4)


def test_a_small_patch_of_a_wall_is_found():
    fluxes = {"x_min": lambda at, c: jnp.where(abs(at.y - 0.7) < 5e-5, 1e4, 0.0)}
    solution = solve(conduction(SQUARE, 1.0, fluxes=fluxes, temperatures={"y_min": 0.0}), tolerance=1e-4)
    assert solution.integral(lambda at, c: at.T, on="y_max") == pytest.approx(0.7, 2e-4)


@pytest.mark.parametrize(
    ("source", "given", "ends", "start"),
    [
        (lambda T: -5e-7 * T**4, {"fluxes": {"x_min": 1e3}}, lambda a, b: [a[1] + 1e3, b[1]], 200),
        (lambda T: -5 * T / (0.1 + T), {"temperatures": {"x_max": 1.0}}, lambda a, b: [a[1], b[0] - 1], 0.3),
        (lambda T: 80 * T * (1 - T), {"temperatures": {"x_max": 0.0}}, lambda a, b: [a[1], b[0]], 1),
    ],
    ids=["radiation", "a pole", "unstable rest"],
)
def test_the_solution_is_the_one_that_the_fields_settle_to(source, given, ends, start):
    x = np.linspace(0, 1, 200)
    peer = solve_bvp(
        lambda x, y: [y[1], -source(y[0])],
        ends,
        x,
        [start * (0.02 + x**3) ** (start < 1), 0 * x],
        tol=1e-8,
        max_nodes=10**5,
    )
    assert peer.success and peer.y[0].min() > -1e-9 and peer.y[0].max() > 0.9
    solution = solve(conduction(ROD, 1.0, source=lambda at, c: source(at.T), **given))
    np.testing.assert_allclose(solution(x=x)["T"], peer.sol(x)[0], atol=1e-5 * np.ptp(peer.y[0]))


def test_init_chooses_another_branch():
    """Bratu's problem, whose middle is 2 log cosh(q / 4) for each root of q = 2 cosh(q / 4)."""
    cold = dict.fromkeys(ROD.boundaries, 0.0)
    problem = conduction(ROD, 1.0, source=lambda at, c: 2 * jnp.exp(at.T), temperatures=cold)
    hot = solve(conduction(ROD, 1.0, source=24.0, temperatures=cold))
    middles = [solve(problem, init=init)(x=0.5)["T"] for init in (None, hot)]
    np.testing.assert_allclose(
        middles, 2 * np.log(np.cosh(np.array([2.357551054, 8.507199571]) / 4)), rtol=1e-6
    )


def test_a_mode_that_costs_nothing_is_reported():
    ends = {"ends": C(ROD.boundaries, lambda at, c: at.T)}
    resonant = jp.Problem(ROD, "T", lambda at, c: at.T_xx + (5 * np.pi) ** 2 * at.T, conditions=ends)
    pinned = jp.Problem(
        SQUARE,
        ("u", "v"),
        lambda at, c: [
            sum(at.d(jp.equations.stress(at, c)[i, j], "xy"[j]) for j in range(2)) for i in range(2)
        ],
        coefficients={"E": 1.0, "nu": 0.3},
        conditions={
            "free": C(SQUARE.boundaries, jp.equations.traction),
            "pin": C({"x": 0.5, "y": 0.5}, lambda at, c: (at.u - 1, at.v)),
        },
    )
    for problem in resonant, pinned:
        report = jp.solve(problem, method="elements", progress=False).report
        assert not report.converged
        assert {Cause.FREE_MODE, Cause.UNDRIVEN_MODE} & {finding.cause for finding in report.findings}


@pytest.mark.parametrize(
    ("residual", "edge", "cause"),
    [
        (lambda at, c: at.u_xx * at.u_yy - 1, lambda at, c: at.u, "linear in its second derivatives"),
        (lambda at, c: at.u_xx - at.u_yy, lambda at, c: at.u, "diffuse along every axis"),
        (lambda at, c: at.laplacian("u"), lambda at, c: at.u + at.u_y, "along the edge alone"),
        (lambda at, c: at.laplacian("u"), lambda at, c: (at.u, at.u_n), "one condition for each field"),
    ],
)
def test_what_elements_cannot_take_is_refused_with_the_cause(residual, edge, cause):
    problem = jp.Problem(SQUARE, "u", residual, conditions={"edge": C(SQUARE.boundaries, edge)})
    with pytest.raises(ValueError, match=cause):
        jp.solve(problem, method="elements")


@pytest.mark.slow
def test_a_capacitor_in_inversion_keeps_its_carriers_positive():
    """Densities run from 1e7 to 1e24. At rest, the surface obeys Boltzmann's integral."""
    silicon, oxide, charge, thermal, holes, electrons = 1.036e-10, 3.453e-4, 1.6e-19, 0.026, 1e21, 1e11
    problem = jp.Problem(
        jp.Box(y=(0, 1e-5)),
        ("psi", "n", "p"),
        lambda at, c: (
            silicon * at.psi_yy + charge * (at.p - at.n - holes + electrons),
            at.d(thermal * at.n_y - at.n * at.psi_y, "y"),
            at.d(thermal * at.p_y + at.p * at.psi_y, "y"),
        ),
        conditions={
            "bulk": C("y_min", lambda at, c: (at.psi, at.n - electrons, at.p - holes)),
            "gate": C("y_max", lambda at, c: silicon * at.psi_y - oxide * (3 - at.psi)),
            "electrons": C("y_max", lambda at, c: at.n - electrons * jnp.exp(at.psi / thermal)),
            "holes": C("y_max", lambda at, c: at.p - holes * jnp.exp(-at.psi / thermal)),
        },
    )
    surface = float(solve(problem)(y=1e-5)["psi"])
    v = surface / thermal
    energy = holes * (np.expm1(-v) + v) + electrons * (np.expm1(v) - v)
    assert oxide * (3 - surface) == pytest.approx(np.sqrt(2 * silicon * charge * thermal * energy), 1e-4)
