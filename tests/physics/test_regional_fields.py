"""Fields that exist in some regions only, and a residual for each region, against closed forms."""

import jax
import jax.numpy as jnp
import meshio
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.solution.findings import Cause

METHODS = ["elements", "patches"]
PLATE, WATER = jp.Box(x=(0, 2), y=(-1, 1)), jp.Box(x=(0, 2), y=(0, 1))
ROD, HALVES = jp.Box(x=(0, 2)), {"left": jp.Box(x=(0, 1)), "right": jp.Box(x=(1, 2))}
U = jp.Field("u", on="right")


def flow(at, c):
    """Not in the order of the fields. The shear heats the water."""
    momentum = [at.d("p", x) - c["mu"] * at.laplacian(u) for u, x in ("ux", "vy")]
    return at.laplacian("T") + c["mu"] * at.u_y**2, at.u_x + at.v_y, *momentum


def couette(mu=2.0, **changes):
    """u = y. The steel is four times as good a conductor, so T = mu (1 + y) / 10 in it."""
    conditions = {
        "ends": jp.Condition(["x_min", "x_max", "y_max"], lambda at, c: (at.u - at.y, at.v)),
        "no slip": jp.Condition("steel", lambda at, c: (at.u, at.v)),
        "cold": jp.Condition(["y_min", "y_max"], lambda at, c: at.T),
        "insulated": jp.Condition(["x_min", "x_max"], lambda at, c: at.T_n),
        "wall": jp.Interface("steel", "water", lambda at, c: (at.T, c["k"] * at.T_n)),
    }
    return jp.Problem(
        PLATE,
        ("T", *(jp.Field(name, on="water") for name in "uvp")),
        {"steel": lambda at, c: -at.T_xx - at.T_yy, "water": flow},
        regions={"steel": PLATE, "water": WATER},
        coefficients={"mu": mu, "k": jp.ByRegion(steel=4.0, water=1.0)},
        conditions={name: own for name, own in (conditions | changes).items() if own},
    )


def rod(residual=None, conditions=None, fields=("T", U), q=1.0, **options):
    """u = 300 + q (x - 2) (x - 0.5), whose slope at x = 1 is -q / 2. T = x."""
    return jp.Problem(
        ROD,
        fields,
        residual or {"left": lambda at, c: at.T_xx, "right": lambda at, c: (at.u_xx - 2 * c["q"], at.T_xx)},
        regions=HALVES,
        coefficients={"q": q},
        conditions={
            "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T - at.x),
            "far": jp.Condition("x_max", lambda at, c: at.u - 300),
            "edge": jp.Condition("left", lambda at, c: at.u_n - at.T * c["q"] / 2),
        }
        | (conditions or {}),
        **options,
    )


@pytest.fixture(scope="module", params=METHODS)
def sheared(request):
    return jp.solve(couette(), method=request.param)


@pytest.mark.slow
def test_a_flow_beside_a_solid(sheared, tmp_path):
    sheared.save(tmp_path / "saved")
    loaded, y = jp.load(tmp_path / "saved"), np.array([-0.5, 0, 0.5])
    assert loaded.report.converged and list(loaded.coefficients) == ["mu", "k"]
    np.testing.assert_allclose(loaded(x=1, y=y)["T"], [0.1, 0.2, 0.35], atol=1e-7)
    np.testing.assert_allclose(loaded.derivative("u", "y", x=1, y=y), [np.nan, 1, 1], atol=1e-6)
    np.testing.assert_allclose(
        loaded.evaluate(lambda at, c: at.u_y * at.T, x=1, y=y), [np.nan, 0.2, 0.35], 1e-6
    )
    np.testing.assert_allclose(loaded.function(x=1, y=y[::2])["u"], [np.nan, 0.5], 1e-5)
    assert jax.grad(lambda y: loaded.function(x=1, y=y)["T"])(-0.5) == pytest.approx(0.2, 1e-4)
    loaded.export(tmp_path / "flow.vtu", 5)
    cells = meshio.read(tmp_path / "flow.vtu")
    assert np.isnan(cells.point_data["u"][cells.points[:, 1] < -0.01]).all()


@pytest.mark.slow
def test_questions_are_answered_where_their_fields_exist(sheared):
    assert sheared.integral(lambda at, c: at.u + 1) == pytest.approx(3)
    assert sheared.integral(lambda at, c: at.u + 1, on="x_max") == pytest.approx(1.5)
    assert sheared.integral(lambda at, c: at.u_n, on="no slip") == pytest.approx(-2)
    assert sheared.peak(lambda at, c: -1 - at.u).value == pytest.approx(-1)
    assert sheared.sensitivity(lambda at, c: at.u * at.T, x=1, y=0.5)["mu"] == pytest.approx(0.0875, 1e-4)
    with pytest.raises(ValueError, match="reads 'u' in the region 'steel'"):
        sheared.integral(lambda at, c: at.u, on="y_min")
    with pytest.raises(ValueError, match="each of its values apart"):
        sheared.integral(lambda at, c: (at.u, at.T))


def test_an_absent_field_costs_the_elements_no_unknowns():
    from jaxpde.drivers.budget import Budget
    from jaxpde.drivers.parameters import Parameters
    from jaxpde.elements.algebra.system import GalerkinJacobian, GalerkinSystem, Setup
    from jaxpde.elements.weak.form import WeakForm
    from jaxpde.geometry.meshing import mesh_of
    from jaxpde.physics.scales.survey import Survey

    problem = rod().formulation
    with jax.enable_x64():
        setup, mesh = Setup(WeakForm(Survey(problem)), Budget()), mesh_of(ROD, problem.regions)
        system = GalerkinSystem(setup, mesh, 2)
        jacobian = GalerkinJacobian(system, np.zeros((system.space.size, 2)), Parameters.first(problem))
    assert len(jacobian.operator) == (2 * len(mesh) - 1) + 2 * np.sum(mesh.regions == 1)


@pytest.mark.parametrize("method", [*METHODS, pytest.param("network", marks=pytest.mark.slow)])
def test_a_flux_through_the_inner_edge_points_out_of_the_fields_side(method):
    solution = jp.solve(rod(), method=method, tolerance=1e-3)
    assert solution.report.converged
    np.testing.assert_allclose(solution(x=[0.5, 1, 1.5])["u"], [np.nan, 299.5, 299.5], atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_error_is_beside_the_fields_variation_in_its_own_region(method):
    def wave(at):
        return 1e4 + jnp.sin(40 * at.x)

    residual = {
        "left": lambda at, c: at.T_xx,
        "right": lambda at, c: (at.u_xx - at.d(wave, "x", "x"), at.T_xx),
    }
    held = jp.Condition(["left", "x_max"], lambda at, c: at.u - wave(at))
    conditions = {"ends": rod().conditions["ends"], "held": held}
    problem = jp.Problem(ROD, ("T", U), residual, regions=HALVES, conditions=conditions)
    x = np.linspace(1, 2, 500)
    found = jp.solve(problem, method=method, tolerance=1e-4)(x=x)["u"]
    assert np.std(found - 1e4 - np.sin(40 * x)) < 1e-4


@pytest.mark.parametrize("method", METHODS)
def test_an_interface_joins_a_field_of_each_side(method):
    """A gas is three times as soluble on the right, where it diffuses half as fast."""
    sides = {"left": lambda at, c: (3 * at.a, at.a_n), "right": lambda at, c: (at.b, at.b_n / 2)}
    problem = jp.Problem(
        ROD,
        (jp.Field("a", on="left"), jp.Field("b", on="right", complex=True)),
        {"left": lambda at, c: at.a_xx, "right": lambda at, c: at.b_xx},
        regions=HALVES,
        conditions={
            "full": jp.Condition("x_min", lambda at, c: at.a - 1),
            "empty": jp.Condition("x_max", lambda at, c: at.b - 1j),
            "real": jp.Condition("left", lambda at, c: at.b.imag),
            "joint": jp.Interface(
                "right",
                "left",
                sides | {"right": lambda at, c: jax.tree.map(jnp.real, sides["right"](at, c))},
            ),
        },
    )
    found = jp.solve(problem, method=method)(x=1.0)
    assert (found["a"], found["b"]) == pytest.approx((0.4, 1.2))


@pytest.mark.slow
def test_a_family_and_a_fit_with_a_sensor_on_the_edge():
    family = jp.solve(rod(q=jp.Range(1, 2)))
    np.testing.assert_allclose(family(x=[0.5, 1], q=1.5)["u"], [np.nan, 299.25], atol=1e-5)
    fit = jp.solve(rod(q=jp.Unknown(1.0), observations={"x": [1, 1.5], "u": [299.25, 299.25]}))
    assert fit.coefficients["q"] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("changes", "boundary"),
    [
        ({"no slip": None}, "steel against water"),
        ({"ends": jp.Condition(["x_min", "x_max", "y_max"], lambda at, c: at.u - at.y)}, "x_min of water"),
    ],
)
def test_a_missing_condition_is_named(changes, boundary):
    from jaxpde.solution.completeness import misstatement

    found = misstatement(couette(**changes).formulation, None)
    assert (found.cause, found.figures["boundary"]) == (Cause.MISSING_CONDITION, boundary)


def second(at, c):
    return at.u_xx, at.T_xx


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rod(second), "reads 'u' in the region 'left', but that field exists only in 'right'"),
        (lambda: rod({"right": second}), "a function .* for the region 'left'"),
        (lambda: rod({"right": second, "lift": second}), "lift"),
        (lambda: rod(lambda at, c: at.T_xx), r"'right' has 1 values.*\(T, u\)"),
        (
            lambda: rod({"left": lambda at, c: 2 * at.T_xx, "right": second}),
            "jumps between .*\n.*jp.Interface",
        ),
        (lambda: rod(fields=("T", jp.Field("u", on="middle"))), "middle"),
        (lambda: jp.Problem(ROD, U, second), "Add regions="),
        (lambda: rod(conditions={"far": jp.Condition("x_min", lambda at, c: at.u)}), "Leave out x_min"),
        (lambda: rod(conditions={"far": jp.Condition({"x": 0.5}, lambda at, c: at.u)}), "region 'left'"),
        (lambda: rod(conditions={"edge": jp.Condition("left", lambda at, c: at.T)}), "jp.Interface"),
        (lambda: rod(conditions={"joint": jp.Interface("left", "right", lambda at, c: at.u)}), "a Condition"),
        (lambda: rod(conditions={"mean": jp.Integral(lambda at, c: at.u, on="left")}), "region 'left'"),
        (lambda: rod(observations={"x": [1.5, 0.5], "u": [1, 1]}), "row 1 .* region 'left'"),
        (lambda: couette(cold=jp.Condition("x_min", lambda at, c: (at.u, at.T))), "region="),
        (
            lambda: couette(cold=jp.Condition("y_min", lambda at, c: at.T, region="water")),
            "no share of y_min",
        ),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
