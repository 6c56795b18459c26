"""Textbook solutions meet the ready-made problems, and give the textbook's quantities."""

import jax.numpy as jnp
import numpy as np
import pytest
from physics.exact import solution_of
from PIL import Image

import jaxpde as jp
from jaxpde import equations

CENTER = {"x": 0, "y": 0}


def solved(problem, function):
    solution = solution_of(problem, function)
    assert max(solution.report.residuals.values()) < 1e-9, solution.report.residuals
    return solution


def test_a_wall_of_three_layers_with_a_contact_resistance_and_a_cooled_face():
    wall = jp.Box(x=(0, 3), y=(0, 1))
    problem = equations.conduction(
        wall,
        jp.ByRegion(a=2, b=5, c=10),
        regions={"a": wall, "b": jp.Box(x=(1, 3)), "c": jp.Box(x=(2, 3))},
        fluxes={"x_min": 100},
        convection={"x_max": (20, 300)},
        contacts={("b", "a"): 0.1},
    )

    def layers(x, y, region):
        return [jnp.array([345 + 50 * (1 - x), 315 + 20 * (2 - x), 305 + 10 * (3 - x)])[region]]

    solution = solved(problem, layers)
    assert {"insulated", "contact of b and a", "joint (b, c)"} < solution.report.residuals.keys()
    np.testing.assert_allclose(solution.evaluate(lambda at, c: -c["k"] * at.T_x, x=[0.5, 1.5, 2.5], y=0), 100)
    assert [solution.evaluate(lambda at, c: at.T, side, x=1, y=0) for side in "ab"] == [345, 335]
    assert solution.coefficients["k"] == {"a": 2, "b": 5, "c": 10}


def test_a_cooling_slab_is_drawn_in_slices_and_animated(tmp_path):
    problem = equations.conduction(
        jp.Box(x=(0, np.pi), t=(0, 1)),
        3.0,
        source=jp.Table([0, 12], t=[0, 1]),
        capacity=6.0,
        initial=lambda at, c: jnp.sin(at.x),
        temperatures=dict.fromkeys(["x_min", "x_max"], lambda at, c: at.t**2),
    )
    solution = solved(problem, lambda x, t, _: [jnp.sin(x) * jnp.exp(-t / 2) + t**2])
    assert solution.coefficients["source"](t=0.25) == 3
    with pytest.raises(ValueError, match="outside its range"):
        solution.evaluate(lambda at, c: c["source"], x=1, t=1.0005)
    axes = solution.plot(tmp_path / "a.png", {"$x_{$": lambda at, c: at.T_x}, t=[0, 1]).axes[0]
    x, late = axes.lines[1].get_data()
    np.testing.assert_allclose(late, np.cos(x) * np.exp(-0.5), atol=1e-12)
    solution.animate(tmp_path / "a.gif", t=[0, 0.5, 1])
    assert Image.open(tmp_path / "a.gif").n_frames == 3


@pytest.mark.parametrize("plane", ["stress", "strain"])
def test_a_quarter_of_lames_pipe_under_pressure(plane):
    young, poisson, pressure = 2e11, 0.3, 3e6
    quarter = (
        jp.Disk(CENTER, 2)
        - jp.Disk(CENTER, 1, "bore")
        - jp.Box(x=(-3, 0), y=(-3, 3))
        - jp.Box(x=(-3, 3), y=(-3, 0))
    )
    rollers = {"x_max": {"u": 0}, "y_max": {"v": 0}}
    problem = equations.elasticity(
        quarter, young, poisson, displacements=rollers, pressures={"bore": pressure}, plane=plane
    )
    uniform = 1 - poisson if plane == "stress" else (1 + poisson) * (1 - 2 * poisson)

    def lame(x, y, _):
        stretch = pressure / 3 / young * (uniform + (1 + poisson) * 4 / (x**2 + y**2))
        return stretch * x, stretch * y

    solution = solved(problem, lame)
    radial, hoop, axial = -3e6, 5e6, 0.6e6 * (plane == "strain")
    found = solution.evaluate(lambda at, c: tuple(jnp.diag(equations.stress(at, c))), x=1, y=0)
    np.testing.assert_allclose(found, [radial, hoop, axial], atol=1e-6)
    equivalent = np.sqrt(((radial - hoop) ** 2 + (hoop - axial) ** 2 + (axial - radial) ** 2) / 2)
    assert solution.evaluate(equations.von_mises, x=0.6, y=0.8) == pytest.approx(equivalent)


@pytest.mark.slow
def test_a_hanging_bar_in_three_dimensions_is_drawn_in_slices(tmp_path):
    young, poisson, weight = 7.0, 0.25, 2.0

    def hanging(x, y, z, _):
        across = -poisson * weight * z / young
        return across * x, across * y, weight * (z**2 + poisson * (x**2 + y**2)) / (2 * young)

    problem = equations.elasticity(
        jp.Box(x=(0, 1), y=(0, 1), z=(0, 3)),
        young,
        poisson,
        displacements={"x_min": {"u": 0}, "y_min": {"v": 0}},
        tractions={"z_max": (0, 0, 3 * weight)},
        body_force=(0, 0, -weight),
    )
    figure = solved(problem, hanging).plot(tmp_path / "slices.png", equations.von_mises, z=[1, 2])
    maps = {axes.get_title(): axes.collections[0] for axes in figure.axes if axes.get_title()}
    for z in 1, 2:
        np.testing.assert_allclose(maps[f"von mises, z = {z}"].get_array(), weight * z)
        np.testing.assert_allclose(maps[f"von mises, z = {z}"].get_clim(), [2, 4])


def test_poiseuille_flow_and_its_drag_on_the_wall():
    inlet = {"x_min": lambda at, c: (at.y * (1 - at.y), 0)}
    problem = equations.steady_flow(jp.Box(x=(0, 4), y=(0, 1)), 0.3, 1000, inlets=inlet, outlets="x_max")
    solution = solved(problem, lambda x, y, _: (y * (1 - y), 0 * x, 0.6 * (4 - x)))
    force = solution.approximation.quantity(equations.fluid_force, on_edge=True)(
        np.array([[1.0, 0]]), np.array([[0.0, -1]])
    )
    np.testing.assert_allclose(force, [[0.3, -1.8]])


def test_a_drum_of_fluid_that_turns_has_a_mean_pressure_of_zero():
    problem = equations.steady_flow(jp.Disk(CENTER, 1), 0.1, 8, inlets={"rim": lambda at, c: (-at.y, at.x)})
    assert "level" in solved(problem, lambda x, y, _: (-y, x, 4 * (x**2 + y**2) - 2)).report.residuals


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda box: equations.conduction(box, 1, temperatures={"left": 0}), "'left'"),
        (lambda box: equations.conduction(box, 1, temperatures={"x_min": 0}, fluxes={"x_min": 1}), "in both"),
        (lambda box: equations.conduction(box, 1, capacity=1), "neither"),
        (lambda box: equations.conduction(box, 1, convection={"x_min": 10}), "coefficient, temperature"),
        (lambda box: equations.elasticity(box, 1, 0.3, displacements={"x_min": 0}), "must be a dict"),
        (
            lambda box: equations.elasticity(box, 1, 0.5, displacements={}, plane="strain"),
            "between -1 and 0.5",
        ),
        (lambda box: equations.steady_flow(box, 1, inlets={"x_min": 1}), "each of x, y"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make(jp.Box(x=(0, 1), y=(0, 1)))


CAN = jp.Box(r=(0, 1), z=(0, 2))
BALL = jp.Disk({"r": 0, "z": 0}, 1) - jp.Box(r=(-2, 0), z=(-2, 2), name="axis")


@pytest.mark.parametrize("length", [{}, {"z": (0, 0.02)}])
def test_a_tube_conducts_as_the_logarithm_of_its_radius(length):
    problem = equations.conduction(
        jp.Box(r=(0.01, 0.05), **length), 15.0, temperatures={"r_min": 400, "r_max": 300}
    )
    solution, where = jp.solve(problem, progress=False), dict.fromkeys(length, 0.01)
    assert solution(r=0.03, **where)["T"] == pytest.approx(400 - 100 * np.log(3) / np.log(5), rel=1e-6)
    heat = solution.integral(lambda at, c: 2 * np.pi * at.r * c["k"] * at.T_n, on="r_min", **where)
    assert heat == pytest.approx(2 * np.pi * 15 * 100 / np.log(5), rel=1e-4)


def test_a_heated_ball_needs_no_condition_on_its_axis_whatever_that_is_called():
    problem = equations.conduction(BALL, 2.0, source=12.0, convection={"rim": (4.0, 0.0)})
    solution = jp.solve(problem, progress=False)
    assert solution.report.converged and solution(r=0, z=0)["T"] == pytest.approx(2, rel=1e-5)
    solved(
        equations.conduction(jp.Box(r=(0, 1), name="skin"), 2.0, source=8.0, convection={"skin": (4.0, 0.0)}),
        lambda r, _: [2 - r**2],
    )


def test_a_coated_wire_warms_evenly():
    problem = equations.conduction(
        jp.Box(r=(0, 2), t=(0, 1)),
        jp.ByRegion(core=2.0, coat=1.0),
        regions={"coat": jp.Box(r=(0, 2)), "core": jp.Box(r=(0, 1))},
        capacity=8.0,
        initial=lambda at, c: jnp.maximum(at.r**2, 2 * at.r**2 - 1),
        fluxes={"r_max": 8.0, "r_min": 0},
    )
    solved(problem, lambda r, t, region: [t + jnp.where(region == 1, r**2, 2 * r**2 - 1)])


def test_a_hollow_ball_under_pressure_has_lames_stresses_on_its_axis_too():
    shell = BALL - jp.Disk({"r": 0, "z": 0}, 0.5, "bore") - jp.Box(r=(-2, 2), z=(-2, 0), name="equator")
    problem = equations.elasticity(
        shell, 3.0, 0.25, displacements={"equator": {"w": 0}}, pressures={"bore": 7}
    )

    def lame(r, z, _):
        stretch = (0.5 + 1.25 / 2 / (r**2 + z**2) ** 1.5) / 3
        return stretch * r, stretch * z

    solution = solved(problem, lame)
    diagonal = solution.evaluate(
        lambda at, c: tuple(jnp.diag(equations.stress(at, c))), r=[0.5, 0], z=[0, 0.5]
    )
    np.testing.assert_allclose(diagonal, [[-7, 5], [5, 5], [5, -7]], rtol=1e-6)
    pull = solution.integral(lambda at, c: 2 * np.pi * at.r * equations.traction(at, c)[1], on="equator")
    assert pull == pytest.approx(-7 * np.pi / 4, rel=1e-6)


@pytest.mark.parametrize(("plane", "middle"), [("stress", 3.3 / 8), (None, 2.4 / 0.7 / 8)])
def test_a_spinning_disk_and_a_spinning_shaft(plane, middle):
    problem = equations.elasticity(
        jp.Box(r=(0, 1)), 5.0, 0.3, displacements={}, body_force=lambda at, c: [at.r], plane=plane
    )
    solution = jp.solve(problem, progress=False)
    value, place = solution.peak(lambda at, c: equations.stress(at, c)[1, 1])
    assert solution.report.converged and value == pytest.approx(middle, rel=1e-5) and place["r"] < 0.01


def test_flow_in_a_pipe_and_against_a_wall():
    inlet = {"z_min": lambda at, c: (0, 1 - at.r**2)}
    pipe = solved(
        equations.steady_flow(CAN, 0.3, 1000, inlets=inlet, outlets="z_max"),
        lambda r, z, _: (0 * r, 1 - r**2, 1.2 * (2 - z)),
    )
    drag = pipe.integral(lambda at, c: 2 * np.pi * at.r * equations.fluid_force(at, c)[1], on="r_max")
    assert drag == pytest.approx(2.4 * np.pi)

    def stagnation(r, z, _):
        return r, -2 * z, 3 * (1 / 4 + 8 / 3 - r**2 / 2 - 2 * z**2)

    given = dict.fromkeys(["r_max", "z_min", "z_max"], lambda at, c: (at.r, -2 * at.z))
    solved(equations.steady_flow(CAN, 0.3, 3, inlets=given), stagnation)
    solved(
        equations.navier_stokes(CAN * jp.Box(t=(0, 1)), 0.3), lambda r, z, t, _: (0 * r, r**2 + t, 0.2 * z)
    )


@pytest.mark.parametrize(
    ("domain", "held", "message"),
    [
        (CAN, "r_min", "is the axis"),
        (jp.Box(r=(0, 1), z=(0, 1), name="all"), "all", "partly on the axis"),
        (jp.Box(r=(-1, 1)), "r_max", "only the half"),
        (jp.Box(r=(1, 2), theta=(0, 1)), "r_max", "beside 'theta'"),
    ],
)
def test_what_cannot_be_revolved_is_refused(domain, held, message):
    with pytest.raises(ValueError, match=message):
        equations.conduction(domain, 1.0, temperatures={held: 300})
