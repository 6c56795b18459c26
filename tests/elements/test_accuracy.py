"""Elements against exact solutions and balances, for each kind of equation and condition."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.drivers.budget import Budget
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements import ElementScheme
from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem, Setup
from jaxpde.elements.weak.form import WeakForm
from jaxpde.geometry.mesh import simplex
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.physics.scales.survey import Survey

C, equations = jp.Condition, jp.equations
SQUARE = jp.Box(x=(0, 1), y=(0, 1))
RING = jp.Disk({"x": 0, "y": 0}, 2, name="outer") - jp.Disk({"x": 0, "y": 0}, 1, name="inner")


def solve(problem, tolerance=1e-6):
    solution = jp.solve(problem, method="elements", tolerance=tolerance, progress=False)
    assert solution.report.converged, solution.report.reason
    return solution


def error(solution, exact, field="u"):
    points = solution.domain.sample(20_000, method="uniform").T
    found, true = (
        solution(**dict(zip(solution.domain.coordinates, points, strict=True)))[field],
        exact(*points),
    )
    return np.sqrt(np.mean((found - true) ** 2)) / np.std(true)


@pytest.mark.parametrize(("axes", "degrees", "cells"), [("x", 7, 3), ("xy", 6, 4), ("xyz", 4, 3)])
def test_each_degree_converges_at_one_order_more(axes, degrees, cells):
    def phase(at):
        return sum((2 - number / 2) * getattr(at, axis) for number, axis in enumerate(axes))

    box, slopes = jp.Box(**dict.fromkeys(axes, (0, 1))), 2 - np.arange(len(axes)) / 2
    problem = jp.Problem(
        box,
        "u",
        lambda at, c: at.laplacian("u") + slopes @ slopes * jnp.sin(phase(at)),
        conditions={"edge": C(box.boundaries, lambda at, c: at.u - jnp.sin(phase(at)))},
    ).formulation

    def error_on(count, degree):
        mesh = grid_mesh([np.linspace(0, 1, count + 1)] * len(axes), box.boundaries)
        system = GalerkinSystem(setup, mesh, degree)
        jacobian = GalerkinJacobian(system, np.zeros((system.space.size, 1)), Parameters.first(problem))
        coefficients = system.space.coefficients(jacobian.step(jacobian.residual, np.zeros(1)))
        points, weights = simplex.quadrature(len(axes), 2 * degree + 2)
        gaps = (simplex.bernstein(points, degree) @ coefficients)[..., 0] - np.sin(
            mesh.place(points) @ slopes
        )
        return np.sqrt(mesh.volumes @ gaps**2 @ weights)

    with ElementScheme.context():
        setup = Setup(WeakForm(Survey(problem)), Budget())
        for degree in range(1, degrees + 1):
            order = np.log2(error_on(cells, degree) / error_on(2 * cells, degree))
            assert order == pytest.approx(degree + 1, abs=0.3), degree


def test_the_estimate_holds_at_a_re_entrant_corner():
    def exact(x, y, library=np):
        return (x**2 + y**2) ** (1 / 3) * library.sin(2 / 3 * (library.arctan2(-x - y, y - x) + 0.75 * np.pi))

    shape = jp.Box(x=(-1, 1), y=(-1, 1)) - jp.Box(x=(0, 2), y=(-2, 0), name="notch")
    held = C(shape.boundaries, lambda at, c: at.u - exact(at.x, at.y, jnp))
    problem = jp.Problem(shape, "u", lambda at, c: at.laplacian("u"), conditions={"edge": held})
    for tolerance in 1e-2, 1e-4, 1e-7:
        solution = solve(problem, tolerance)
        assert 1 / 3 < error(solution, exact) / solution.report.error["u"] < 3


def test_a_period_and_a_free_level():
    def exact(x, y, library=np):
        return library.sin(2 * np.pi * x) * library.cos(np.pi * y)

    conditions = {"seam": jp.Periodic("x"), "walls": C(["y_min", "y_max"], lambda at, c: at.u_n)}
    problem = jp.Problem(
        SQUARE,
        "u",
        lambda at, c: at.laplacian("u") + 5 * np.pi**2 * exact(at.x, at.y, jnp) + c["excess"],
        coefficients={"excess": 0.0},
        conditions=conditions,
    )
    assert error(solve(problem), exact) < 2e-6
    unbalanced = jp.solve(problem.with_coefficients(excess=0.1), method="elements").report
    assert not unbalanced.converged and "no solution" in unbalanced.reason


def test_a_contact_resistance_between_two_materials():
    regions = {"glue": SQUARE, "metal": jp.Box(x=(0.4, 1))}
    given = {"contacts": {("glue", "metal"): 0.5}, "temperatures": {"x_min": 1, "x_max": 0}}
    solution = solve(
        equations.conduction(SQUARE, jp.ByRegion(glue=1.0, metal=200.0), regions=regions, **given)
    )
    flux = 1 / (0.4 + 0.5 + 0.6 / 200)
    np.testing.assert_allclose(
        solution(x=[0.2, 0.7], y=0.3)["T"], [1 - 0.2 * flux, 0.3 / 200 * flux], rtol=1e-9
    )


def test_a_joint_whose_flux_and_jump_the_equation_does_not_show():
    rod = jp.Box(x=(0, 2))
    problem = jp.Problem(
        rod,
        "u",
        lambda at, c: at.u_xx,
        regions={"left": rod, "right": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(left=1.0, right=300.0), "share": jp.ByRegion(left=3.0, right=1.0)},
        conditions={
            "ends": C(rod.boundaries, lambda at, c: at.u - at.x),
            "joint": jp.Interface("left", "right", lambda at, c: (c["share"] * at.u, c["k"] * at.u_n)),
        },
    )
    assert solve(problem)(x=0.5)["u"] == pytest.approx(1 / (3 + 1 / 300), 1e-9)


def test_a_ring_slides_along_its_curved_wall():
    def balance(at, c):
        return [sum(at.d(equations.stress(at, c)[i, j], "xy"[j]) for j in range(2)) for i in range(2)]

    def sliding(at, c):
        (along_x, along_y), nx, ny = equations.traction(at, c), at.normal("x"), at.normal("y")
        return at.u * nx + at.v * ny, along_x * ny - along_y * nx

    driven = C("inner", lambda at, c: (at.u - at.x + at.y, at.v - at.y - at.x))
    moduli = {"E": 1.0, "nu": 0.3, "plane_strain": 0.0}
    conditions = {"driven": driven, "sliding": C("outer", sliding)}
    solution = solve(jp.Problem(RING, ("u", "v"), balance, coefficients=moduli, conditions=conditions), 1e-5)
    assert error(solution, lambda x, y: x * (4 / (x**2 + y**2) - 1) / 3 - y) < 1e-5


def test_a_flow_between_turning_cylinders_has_its_pressure_and_torque():
    flow = equations.steady_flow(RING, 0.1, inlets={"inner": lambda at, c: (-at.y, at.x)})
    solution = solve(flow, 1e-4)
    assert error(solution, lambda x, y: -y * (4 / (x**2 + y**2) - 1) / 3) < 1e-4
    rise = np.diff(solution(x=[1.0, 2.0], y=0.0)["p"])[0]
    assert rise == pytest.approx((7.5 - 8 * np.log(2)) / 9, 1e-3)

    def moment(at, c):
        along_x, along_y = equations.fluid_force(at, c)
        return at.x * along_y - at.y * along_x

    assert solution.integral(moment, on="inner") == pytest.approx(-16 / 3 * np.pi * 0.1, 1e-5)


def test_a_thin_layer_behind_a_wind():
    rod = jp.Box(x=(0, 1))
    ends = {"ends": C(rod.boundaries, lambda at, c: at.u)}
    solution = solve(jp.Problem(rod, "u", lambda at, c: at.u_x - 1e-6 * at.u_xx - 1, conditions=ends))
    x = np.array([0.3, 0.999, 1 - 3e-6, 1 - 1e-6])
    np.testing.assert_allclose(solution(x=x)["u"], x - np.exp((x - 1) / 1e-6), atol=1e-3)
    assert solution(x=0.3)["u"] == pytest.approx(0.3, 1e-6)


def test_the_reaction_of_a_clamp_balances_the_load():
    beam = jp.Box(x=(0, 3), y=(0, 1), z=(0, 1))
    loads = {"displacements": {"x_min": {"u": 0, "v": 0, "w": 0}}, "tractions": {"x_max": (0, 0, -1.0)}}
    solution = solve(equations.elasticity(beam, 1.0, 0.3, **loads), 0.05)
    np.testing.assert_allclose(solution.integral(equations.traction, on="x_min"), [0, 0, 1], atol=1e-3)


def test_nafems_t4():
    plate, cooled = jp.Box(x=(0, 0.6), y=(0, 1)), dict.fromkeys(("x_max", "y_max"), (750, 0))
    solution = solve(equations.conduction(plate, 52.0, temperatures={"y_min": 100}, convection=cooled))
    assert solution(x=0.6, y=0.2)["T"] == pytest.approx(18.25376, 1e-5)


@pytest.mark.slow
def test_a_plate_with_a_hole_has_its_peak_stress_by_default():
    hole = jp.Cylinder({"x": 0, "y": 0}, 0.005, name="hole", z=(-0.001, 0.006))
    plate = jp.Box(x=(0, 0.05), y=(0, 0.025), z=(0, 0.005)) - hole
    symmetric = {"x_min": {"u": 0}, "y_min": {"v": 0}, "z_min": {"w": 0}}
    problem = equations.elasticity(
        plate, 210e9, 0.3, displacements=symmetric, tractions={"x_max": (1e8, 0, 0)}
    )
    solution = jp.solve(problem, progress=False)
    peak = solution.evaluate(lambda at, c: equations.stress(at, c)[0, 0], x=0, y=0.005, z=0)
    assert solution.report.converged and peak == pytest.approx(329.6e6, 5e-3)
    assert solution(x=0.05, y=0, z=0)["u"] == pytest.approx(2.51075e-5, 2e-4)
