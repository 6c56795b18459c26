"""Complex fields and coefficients, against closed forms."""

import cmath

import jax
import jax.numpy as jnp
import meshio
import numpy as np
import pandas as pd
import pytest

import jaxpde as jp
from jaxpde.physics.terms.tracing import trace

P, X, K = jp.Field("p", complex=True), np.linspace(0, 1, 11), 4 - 0.5j


def duct(k=K, fields=P, **options):
    """A wave exp(-i k x) that leaves by the far end."""
    return jp.Problem(
        jp.Box(x=(0, 1)),
        fields,
        lambda at, c: at.p_xx + c["k"] ** 2 * at.p,
        coefficients={"k": k},
        conditions={
            "source": jp.Condition("x_min", lambda at, c: at.p - 1),
            "open": jp.Condition("x_max", lambda at, c: at.p_n + 1j * c["k"] * at.p),
        },
        **options,
    )


@pytest.fixture(scope="module", params=["elements", "patches"])
def wave(request):
    return jp.solve(duct(), method=request.param, tolerance=1e-8)


def test_a_damped_wave_and_what_is_asked_of_it(wave):
    exact = np.exp(-1j * K * X)
    assert wave.report.converged and wave.fields == ("p",) and list(wave.report.error) == ["p"]
    assert wave.coefficients == {"k": K}
    np.testing.assert_allclose(wave(x=X)["p"], exact, atol=1e-7)
    np.testing.assert_allclose(wave.derivative("p", "x", x=X), -1j * K * exact, atol=1e-5)
    np.testing.assert_allclose(jax.jit(wave.function)(x=X)["p"], exact, atol=1e-5)
    slope, size = wave.evaluate(lambda at, c: (at.d(c["k"] * at.p, "x"), abs(at.p)), x=X)
    np.testing.assert_allclose([slope, size], [-1j * K**2 * exact, abs(exact)], atol=1e-4)
    value, error = wave.integral(lambda at, c: at.p, with_error=True)
    assert abs(value - (1 - exact[-1]) / (1j * K)) <= 3 * error + 1e-12 < 1e-6
    assert wave.peak(lambda at, c: -abs(at.p)).value == pytest.approx(-abs(exact[-1]))
    with pytest.raises(ValueError, match=r"jnp\.abs"):
        wave.peak(lambda at, c: at.p)


def test_sensitivities_of_a_complex_and_of_a_real_quantity(wave):
    end = cmath.exp(-1j * K)
    assert wave.sensitivity(lambda at, c: at.p, x=1.0) == {"k": pytest.approx(-1j * end, rel=1e-5)}
    # The size is exp(k.imag).
    assert wave.sensitivity(lambda at, c: abs(at.p), x=1.0)["k"] == pytest.approx(1j * abs(end), rel=1e-5)


def test_files_and_figures_hold_both_parts(wave, tmp_path):
    wave.save(tmp_path / "saved")
    loaded, extra = jp.load(tmp_path / "saved"), {"slope": lambda at, c: at.p_x / c["k"]}
    for suffix in "csv", "npz", "vtu":
        loaded.export(tmp_path / f"p.{suffix}", 11, extra)
    table, cells = pd.read_csv(tmp_path / "p.csv"), meshio.read(tmp_path / "p.vtu")
    assert list(table) == ["x", *cells.point_data] == ["x", "p.real", "p.imag", "slope.real", "slope.imag"]
    np.testing.assert_allclose(table["slope.imag"], -table["p.real"], atol=1e-5)
    np.testing.assert_allclose(np.load(tmp_path / "p.npz")["p"], np.exp(-1j * K * X), atol=1e-7)
    assert [axes.get_title() for axes in loaded.plot(tmp_path / "p.png").axes] == ["p.real", "p.imag", "|p|"]
    read = duct(observations=jp.read_observations(tmp_path / "p.csv")).observations
    np.testing.assert_allclose(read["p.imag"], np.exp(-1j * K * X).imag, atol=1e-7)


def test_a_lone_plain_name_is_complex_if_its_equation_is():
    box = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 0.1)),
        "psi",
        lambda at, c: 1j * at.psi_t - at.psi_xx,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.psi - jnp.sin(jnp.pi * at.x)),
            "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.psi),
        },
    )
    exact = np.sin(np.pi * X) * np.exp(0.1j * np.pi**2)
    np.testing.assert_allclose(jp.solve(box)(x=X, t=0.1)["psi"], exact, atol=3e-6)


@pytest.mark.parametrize("method", ["elements", "patches"])
def test_a_part_that_is_mere_rounding_is_measured_against_the_whole(method):
    turn = cmath.exp(0.7j)
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        P,
        lambda at, c: turn * (at.p_xx + at.p),
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: turn * (at.p - jnp.sin(at.x)))},
    )
    solution = jp.solve(problem, method=method)
    assert solution.report.converged
    np.testing.assert_allclose(solution(x=X)["p"], np.sin(X), atol=1e-6)


@pytest.mark.parametrize("method", ["elements", "patches"])
def test_complex_materials_a_table_and_a_contact(method):
    """The flux k p_x is the same all along, so p rises by the flux over k, and by a jump at the joint."""
    k, contact = 2 + 1j, 0.3j
    problem = jp.Problem(
        jp.Box(x=(0, 2)),
        P,
        lambda at, c: at.d(c["k"] * at.p_x, "x"),
        regions={"left": jp.Box(x=(0, 1)), "right": jp.Box(x=(1, 2))},
        coefficients={"k": jp.ByRegion(left=1.0, right=jp.Table([k, 2 * k], x=[1, 2]))},
        conditions={
            "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.p - at.x / 2),
            "joint": jp.Interface(
                "left",
                "right",
                lambda at, c: (at.p, c["k"] * at.p_n),
                lambda at, c: (contact * c["k"] * at.p_n, 0),
            ),
        },
    )
    solution, flux = jp.solve(problem, method=method), 1 / (1 + contact + np.log(2) / k)
    assert solution.report.converged
    np.testing.assert_allclose(
        solution(x=[0.5, 1.5])["p"], [flux / 2, 1 - flux * np.log(4 / 3) / k], atol=1e-6
    )
    assert solution.coefficients["k"]["right"](x=1.5) == pytest.approx(1.5 * k)


def test_a_complex_field_heats_a_real_one():
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        (P, "T"),
        lambda at, c: (at.p_xx + 9 * at.p, at.T_xx + 2 * abs(at.p) ** 2),
        conditions={
            "ends": jp.Condition(["x_min", "x_max"], lambda at, c: (at.p - jnp.exp(3j * at.x), at.T))
        },
    )
    found = jp.solve(problem)(x=X)
    assert found["T"].dtype == float
    np.testing.assert_allclose(found["T"], X * (1 - X), atol=1e-6)


def test_a_complex_constant_is_found_from_complex_readings():
    noise = 1e-3 * np.random.default_rng(0).normal(size=(len(X), 2)) @ [1, 1j]
    readings = {"x": X, "p": np.where(X == 0.5, np.nan, np.exp(-1j * K * X) + noise)}
    problem = duct(jp.Unknown(3.5 + 0j), observations=readings, uncertainty={"p": 1e-3})
    assert problem.formulation.readings == len(X) - 1
    solution = jp.solve(problem)
    miss, error = solution.coefficients["k"] - K, solution.standard_errors["k"]
    assert solution.report.converged
    assert abs(miss.real) < 3 * error.real < 5e-3 and abs(miss.imag) < 3 * error.imag < 5e-3


@pytest.mark.slow
def test_the_network_takes_a_complex_field():
    solution = jp.solve(duct(), method="network", tolerance=1e-3)
    assert solution.report.converged and list(solution.report.error) == ["p"]
    np.testing.assert_allclose(solution(x=X)["p"], np.exp(-1j * K * X), atol=3e-3)


def test_a_coefficient_may_become_complex_and_real_again():
    lossy = duct(4.0).with_coefficients(k=K)
    assert lossy.formulation.stated == duct().formulation.stated
    assert lossy.with_coefficients(k=3).formulation.stated == lossy.formulation.stated


def test_a_wave_packet_is_a_ramp_and_a_wave_is_none():
    scope = duct(4.0).formulation.scope
    wave, packet = (
        trace("quantity", lambda at, c, w=width: jnp.exp(-1j * c["k"] * at.x + w(at.x)), scope).recording
        for width in (lambda x: 2j * x, lambda x: -(x**2))
    )
    assert not wave.watched("ramps") and len(packet.watched("ramps")) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: duct(fields=jp.Field("p")), r'jp.Field\("p", complex=True\)'),
        (
            lambda: jp.Problem(
                jp.Box(x=(0, 1)), (P, "T"), lambda at, c: (at.p_xx, at.T_xx + at.p * at.p.conj())
            ),
            "complex where the field 'T' is real",
        ),
        (lambda: duct(observations={"x": X, "p": X}), "p.real and p.imag"),
        (lambda: jp.Unknown(1j, of="x"), "each part an Unknown"),
        (lambda: jp.Field("p", complex="yes"), "True or False"),
        (lambda: duct(complex(1, np.nan)), "finite"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
