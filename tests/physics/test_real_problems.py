"""Regions, tables, interfaces, integrals and derivatives of expressions, as the terms that solvers see."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator, RegularGridInterpolator

import jaxpde as jp
from jaxpde.physics.derivatives import nested
from jaxpde.physics.posedness import hidden_jump
from jaxpde.solution.completeness import missing_information

pytestmark = pytest.mark.usefixtures("x64")

ROD, SQUARE = jp.Box(x=(0, 1)), jp.Box(x=(0, 1), y=(0, 1))
HALVES = {"chip": ROD, "sink": jp.Box(x=(0.4, 1))}
ENDS = {"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T)}
RNG = np.random.default_rng(0)


def residuals(problem, field, name="residual", rows=None):
    """A term's residuals for the one field `field(point, region)`, and their rows."""
    (term,) = (term for term in problem.formulation.terms if term.name == name)
    rows, names = (
        rows or term.draw(problem.formulation, 20, np.random.default_rng(0)),
        problem.formulation.names,
    )

    def reader(reads, point, normal, region):
        directions = dict(zip(names.coordinates, np.eye(len(point)), strict=True), n=normal)
        found = nested(lambda p: field(p, region), point, [d for _, d in reads], directions, names.space)
        return jnp.stack([found[d] for _, d in reads])

    evaluate = jax.jit(
        jax.vmap(lambda row: term.evaluate(term.read(reader, row), row, problem.formulation.known))
    )
    return np.asarray(evaluate(rows)), rows


def looked_up(table, domain, points):
    problem = jp.Problem(domain, "T", lambda at, c: c["q"] + at.T, coefficients={"q": table})
    return residuals(problem, lambda p, _: 0 * p[0], rows={"point": points})[0][:, 0]


def conduction(k, conditions=ENDS, source=1.0, residual=lambda at, c: c["k"] * at.T_xx + c["q"]):
    return jp.Problem(
        ROD, "T", residual, regions=HALVES, coefficients={"k": k, "q": source}, conditions=conditions
    )


def wavy(point, region=None):
    return jnp.sin(2 * point[0] + point[1] ** 2)


def captured(at, c):
    k = c["k"] * (1 + at.T**2)
    return at.d(lambda at: k * at.T_x, "x") + at.d(k * at.T_y, "y")


@pytest.mark.parametrize(
    "residual",
    [
        lambda at, c: sum(at.d(lambda at, i=i: c["k"] * (1 + at.T**2) * at.d("T", i), i) for i in "xy"),
        lambda at, c: sum(at.d(lambda at, i=i: c["k"] * at.d(at.T + at.T**3 / 3, i), i) for i in "xy"),
        captured,
    ],
)
def test_the_derivative_of_an_expression_reaches_tables_and_values_from_outside_it(residual):
    problem = jp.Problem(SQUARE, "T", residual, coefficients={"k": jp.Table([1, 3], x=[0, 1])})
    found, rows = residuals(problem, wavy)
    flux = jax.jacfwd(lambda p: (1 + 2 * p[0]) * (1 + wavy(p) ** 2) * jax.grad(wavy)(p))
    np.testing.assert_allclose(
        found[:, 0], jax.jit(jax.vmap(lambda p: jnp.trace(flux(p))))(rows["point"]), 1e-11
    )
    assert {d for _, d in problem.formulation.terms[0].reads} == {(), ("x",), ("y",), ("x", "x"), ("y", "y")}


def test_higher_derivatives_of_a_laplacian_and_of_a_vector():
    problem = jp.Problem(
        SQUARE, "T", lambda at, c: tuple(at.d((at.laplacian("T"), at.x**2 * at.y), "x", "y"))
    )
    found, rows = residuals(problem, wavy)
    exact = jax.jit(jax.vmap(jax.hessian(lambda p: jnp.trace(jax.hessian(wavy)(p)))))(rows["point"])[:, 0, 1]
    np.testing.assert_allclose(found, np.column_stack([exact, 2 * rows["point"][:, 0]]), 1e-11)


def test_tables_agree_with_scipy_however_they_are_given():
    points, xs, ys = SQUARE.sample(200), np.array([0, 0.1, 0.7, 1]), np.array([1, 0.2, 0])
    grid, (x, y) = RNG.normal(size=(4, 3)), np.meshgrid(xs, ys, indexing="ij")
    exact, order = RegularGridInterpolator((xs, ys), grid)(points), RNG.permutation(12)
    shuffled = jp.Table(grid.ravel()[order], x=x.ravel()[order], y=y.ravel()[order])
    for table in jp.Table(grid, x=xs, y=ys), jp.Table(grid.T, y=ys, x=xs), jp.Table(grid, x=x, y=y), shuffled:
        np.testing.assert_allclose(looked_up(table, SQUARE, points), exact, atol=1e-13)
    places = np.r_[[[0, 0], [0, 1], [1, 0], [1, 1]], RNG.uniform(size=(300, 2))]
    values = RNG.normal(size=len(places))
    scattered = looked_up(jp.Table(values, x=places[:, 0], y=places[:, 1]), SQUARE, points)
    np.testing.assert_allclose(scattered, LinearNDInterpolator(places, values)(points), atol=1e-11)


def test_a_table_from_a_sensor_file_skips_missing_readings(tmp_path):
    (tmp_path / "log.csv").write_text("Time (s);Power (W)\n0;1,5\n2;\n4;3,5\n10;0\n")
    table, domain = jp.Table.read(tmp_path / "log.csv", "power", t="time"), jp.Box(t=(0, 10))
    np.testing.assert_allclose(
        looked_up(table, domain, np.array([[0.0], [2], [7], [10]])), [1.5, 2.5, 1.75, 0]
    )
    knots = jp.Problem(domain, "T", lambda at, c: at.T - c["q"], coefficients={"q": table}).formulation.knots
    np.testing.assert_equal(knots, {"t": [0, 4, 10]})


def test_a_table_must_cover_where_it_is_read_and_no_more():
    short = jp.Table([1, 2], x=[0, 0.4])
    with pytest.raises(ValueError, match=r"'q' outside its range, at x = 1\. Its x runs from 0 to 0\.4"):
        conduction(1.0, source=short)
    fitting = conduction(1.0, source=jp.ByRegion(chip=short, sink=0))
    with pytest.raises(ValueError, match="outside its range"):
        fitting.with_coefficients(q=jp.ByRegion(chip=0, sink=short))
    conduction(
        1.0, {"left": jp.Condition("x_min", lambda at, c: at.T - c["q"])}, short, lambda at, c: at.T_xx
    )
    with pytest.raises(ValueError, match="outside its range"):
        looked_up(jp.Table([1, 2, 3], x=[0, 1, 0], y=[0, 0, 1]), SQUARE, None)


def test_an_interface_reads_each_side_with_the_first_ones_normal():
    def joint(first, second, jump=None):
        equal = jp.Interface(first, second, lambda at, c: (at.T, c["k"] * at.T_n), jump=jump)
        problem = conduction(jp.ByRegion(chip=2.0, sink=5.0), ENDS | {"joint": equal})
        return residuals(problem, lambda p, region: (1 + 2 * region) * p[0], "joint")[0][0]

    np.testing.assert_allclose(joint("chip", "sink"), [1.2 - 0.4, 15 - 2])
    np.testing.assert_allclose(joint("sink", "chip"), [0.4 - 1.2, -2 + 15])
    np.testing.assert_allclose(joint("chip", "sink", lambda at, c: (0.1 * c["k"] * at.T_n, 0)), [0.6, 13])


@pytest.mark.parametrize(
    "k", [jp.ByRegion(chip=1.5, sink=300), jp.ByRegion(chip=jp.Unknown(1), sink=jp.Unknown(1))]
)
def test_a_jump_in_the_leading_coefficient_is_refused_with_the_line_to_add(k):
    with pytest.raises(ValueError) as caught:
        conduction(k, source=jp.ByRegion(chip=1, sink=0))
    line = str(caught.value).splitlines()[-1].strip()
    assert line == '"joint": jp.Interface("chip", "sink", lambda at, c: (at.T, c["k"] * at.T_n))'
    assert missing_information(conduction(k, ENDS | eval(f"{{{line}}}")).formulation) is None


def test_only_a_jump_that_carries_flux_needs_an_interface():
    same, differing = jp.Unknown(1), jp.ByRegion(chip=1, sink=2)
    assert list(conduction(jp.ByRegion(chip=same, sink=same)).formulation.unknowns) == ["k[chip]"]
    problem = conduction(jp.ByRegion(chip=2, sink=2), source=differing)
    with pytest.raises(ValueError, match="'k' jumps"):
        problem.with_coefficients(k=differing)
    with pytest.raises(ValueError, match="'q' jumps"):
        conduction(1.0, source=differing, residual=lambda at, c: at.d(at.T_x - c["q"], "x"))
    half = conduction(differing, ENDS | {"joint": jp.Interface("chip", "sink", lambda at, c: at.T)})
    assert "holds 1 values equal, and the equation needs 2" in str(missing_information(half.formulation))


@pytest.mark.parametrize(
    ("residual", "place"),
    [
        (lambda at, c: jnp.where(at.x < 0.4, 1.5, 300) * at.T_xx, "x = 0.4,"),
        (lambda at, c: at.d((2 + jnp.sign(at.x - 0.7)) * at.T_x, "x") - at.T_t, "x = 0.7,"),
        (lambda at, c: at.T_xx + jnp.where(at.x < 0.4, 1, 0), None),
        (lambda at, c: jnp.where(at.x < 0.4, 1.5, 300) * at.T_t - at.T_xx, None),
        (lambda at, c: at.T_t - jnp.where(at.t < 0.4, 1.5, 300) * at.T_xx, None),
        (lambda at, c: (jnp.abs(at.x - 0.3) + 2 + jnp.tanh(1e4 * (at.x - 0.5))) * at.T_xx, None),
    ],
)
def test_a_jump_written_into_the_residual_is_found(residual, place):
    found = hidden_jump(jp.Problem(jp.Box(x=(0, 1), t=(0, 1)), "T", residual).formulation)
    assert found is None if place is None else place in found and "Interface" in found


@pytest.mark.parametrize(
    ("on", "exact"),
    [(None, 1 / 3 - np.pi / 4**3 * (1 + 1 / 16)), ("rim", np.pi * (1 / 8 + 1 / 64)), ("left", 0.2**3 / 3)],
)
def test_an_integral_on_the_domain_a_boundary_or_a_region(on, exact):
    domain = SQUARE - jp.Disk({"x": 0.5, "y": 0.5}, 0.25)
    problem = jp.Problem(
        domain,
        "T",
        lambda at, c: at.laplacian("T"),
        regions={"rest": domain, "left": jp.Box(x=(0, 0.2))},
        conditions={"size": jp.Integral(lambda at, c: at.T**2, equals=exact, on=on)},
    )
    found, rows = residuals(problem, lambda p, _: p[0], "size")
    np.testing.assert_allclose(problem.formulation.terms[1].combine(found, rows), 0, atol=1e-10)


def test_a_point_condition_runs_along_the_other_coordinates():
    domain = jp.Disk({"x": 0, "y": 0}, 1) * jp.Box(t=(0, 2))
    problem = jp.Problem(
        domain, "T", lambda at, c: at.T_t, conditions={"pin": jp.Condition({"x": 0.8}, lambda at, c: at.T)}
    )
    x, y, t = problem.formulation.terms[1].draw(problem.formulation, 200, RNG)["point"].T
    assert (x == 0.8).all() and 0.55 < np.abs(y).max() < 0.6001 and np.ptp(t) > 1.9


def test_readings_are_weighed_by_their_uncertainty():
    table = {"x": [0.1, 0.2, 0.3], "T": [1, np.nan, 3], "spread": [0.1, np.nan, 0.4]}
    for stated in "spread", table["spread"]:
        problem = conduction(1.0).with_observations(table, uncertainty={"T": stated})
        found, rows = residuals(problem, lambda p, _: 0 * p[0], "observations")
        np.testing.assert_allclose(np.sort(found / rows["noise"], axis=0), [[-10], [-7.5]])


def test_a_name_that_python_rewrites_can_be_read():
    micro = "\N{MICRO SIGN}"
    residual = eval(f"lambda at, c: at.{micro}_xx + at.{micro}")
    assert jp.Problem(ROD, micro, residual).formulation.terms[0].reads == ((micro, ("x", "x")), (micro, ()))


def one(at, c):
    return at.T


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jp.Table([1, 2]), "needs the points"),
        (lambda: jp.Table([1, 2, 3], x=[0, 1]), r"shape \(3,\).*x \(2,\)"),
        (lambda: jp.Table(np.ones((2, 3)), x=[0, 1, 2], y=[0, 1]), "order of the keywords"),
        (lambda: jp.Table([1, 2, 3], x=[0, 1, 1]), "two values at x = 1"),
        (lambda: jp.Table([1, 2], x=[0, np.nan]), "Row 1"),
        (lambda: jp.Table("log.csv", x=[0, 1]), "Table.read"),
        (lambda: looked_up(jp.Table([1, 2, 3], x=[0, 1, 2], y=[0, 1, 2]), SQUARE, None), "on one line"),
        (lambda: conduction(jp.Table([1, 2], z=[0, 1])), "'z'"),
        (lambda: conduction(jp.ByRegion(chip=1)), "no value in the region 'sink'"),
        (lambda: conduction(jp.ByRegion(chip=1, snik=1)), "Did you mean 'sink'"),
        (lambda: jp.Problem(ROD, "T", one, coefficients={"k": jp.ByRegion(a=1)}), "regions="),
        (lambda: conduction(1, {"j": jp.Interface("chip", "base", one)}), "'j'.*'base'"),
        (lambda: conduction(1, {"j": jp.Interface("chip", "sink", one, lambda at, c: (0, 0))}), "jump has 2"),
        (lambda: conduction(1, {"p": jp.Condition({"x": 2}, one)}), "outside the domain"),
        (lambda: conduction(1, {"p": jp.Condition({"x": 0}, lambda at, c: at.T_n)}), "only on a boundary"),
        (lambda: conduction(1, {"i": jp.Integral(one, on="top")}), "'top'"),
        (lambda: conduction(1, {"i": jp.Integral(one, (1, 2))}), "equals has 2"),
        (lambda: conduction(1).with_observations({"x": [0.1], "T": [1]}, {"T": 0}), "above zero"),
        (lambda: conduction(1).with_observations(None, {"T": 1}), "there are none"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
