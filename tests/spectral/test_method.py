"""The spectral method against closed forms: its errors, its estimate of them, and what it declines."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.numpy import cos, exp, sin
from scipy.special import erf

import jaxpde as jp
from jaxpde.solution.findings import Cause
from jaxpde.spectral.etdrk import etdrk4
from jaxpde.spectral.scheme import SpectralMarch, suits_spectral


def periodic(residual, start, fields="u", space="x", span=(0, 1), side=(0, 2 * np.pi), **others):
    conditions = {"start": jp.Condition("t_min", start)} | {name: jp.Periodic(name) for name in space}
    domain = jp.Box(t=span, **dict.fromkeys(space, side))
    return jp.Problem(domain, tuple(fields), residual, conditions=conditions, **others)


def from_sine(residual, **others):
    return periodic(residual, lambda at, c: at.u - sin(at.x), **others)


def solved(problem, exact, tolerance=1e-6, **options):
    """It must converge, and its estimate must cover its error."""
    solution = jp.solve(problem, tolerance=tolerance, **{"method": "spectral"} | options)
    assert solution.report.converged and solution.report.method == "spectral", solution.report
    points = dict(zip(problem.domain.coordinates, problem.domain.sample(4000).T, strict=True))
    found = solution(**points)
    for name, right in zip(problem.fields, np.atleast_2d(exact(**points)), strict=True):
        error = np.sqrt(np.mean((found[name] - right) ** 2)) / right.std()
        assert error < max(1.5 * solution.report.error[name], 1e-12), (name, error, solution.report)
    return solution


def cole_hopf(x, t, nu=0.1):
    def mirrors(power):
        gaps = np.subtract.outer(x - 4 * t, np.pi + 2 * np.pi * np.arange(-3, 4))
        return np.sum(gaps**power * np.exp(-(gaps**2) / (4 * nu * (np.expand_dims(t, -1) + 1))), axis=-1)

    return 4 + mirrors(1) / mirrors(0) / (t + 1)


def burgers_start(at, c):
    gaps = at.x - np.pi - 2 * np.pi * np.arange(-3, 4)
    weights = exp(-(gaps**2) / (4 * c["nu"]))
    return at.u - 4 - gaps @ weights / weights.sum()


BURGERS = periodic(
    lambda at, c: at.u_t + at.d(at.u**2 / 2 - c["nu"] * at.u_x, "x"), burgers_start, coefficients={"nu": 0.1}
)


@pytest.fixture(scope="module")
def burgers():
    return solved(BURGERS, cole_hopf, method="auto")


def test_steps_are_of_fourth_order():
    with jax.enable_x64():
        ends = [
            etdrk4(jnp.array(-3 + 2j), lambda w, t: (3 - 2j) * w - t * w**2, 1 / n)(1 + 0j, 0, n)
            for n in (32, 64)
        ]
        assert np.log2(abs(ends[0] - 2 / 3) / abs(ends[1] - 2 / 3)) == pytest.approx(4, abs=0.15)


def test_a_solution_answers_every_question(burgers, tmp_path):
    x, step = np.linspace(-7, 7, 50), 1e-4
    right = cole_hopf(x % (2 * np.pi), 0.37)
    assert burgers(x=x, t=0.37)["u"] == pytest.approx(right, abs=3e-5)
    rate = (cole_hopf(x % (2 * np.pi), 0.37 + step) - cole_hopf(x % (2 * np.pi), 0.37 - step)) / (2 * step)
    assert burgers.derivative("u", "t", x=x, t=0.37) == pytest.approx(rate, abs=1e-2)
    assert np.array(jax.jit(burgers.function)(x=x, t=0.37)["u"]) == pytest.approx(right, abs=2e-4)
    assert burgers.integral(lambda at, c: at.u, t=[0.2, 1.0]) == pytest.approx(8 * np.pi, rel=1e-7)
    fine = cole_hopf(np.linspace(0, 2 * np.pi, 200_001)[1:], 0.5)
    value, error = burgers.integral(lambda at, c: at.u**2, t=0.5, with_error=True)
    assert abs(value - 2 * np.pi * np.mean(fine**2)) < error < 1e-3
    peak = burgers.peak(lambda at, c: at.u, t=0.5)
    assert abs(peak.value - fine.max()) < 3 * peak.error < 1e-3
    burgers.plot(tmp_path / "u.png")
    burgers.export(tmp_path / "u.vtu", t=0.5)
    burgers.save(tmp_path / "saved")
    assert np.array_equal(jp.load(tmp_path / "saved")(x=x, t=0.37)["u"], burgers(x=x, t=0.37)["u"])


def test_a_stopped_solve_resumes_to_the_same_solution(burgers, tmp_path, monkeypatch):
    advance, begun = SpectralMarch.advance, []

    def stopping(march):
        begun.append(march.time)
        if len(begun) == 6:
            raise KeyboardInterrupt
        advance(march)

    monkeypatch.setattr(SpectralMarch, "advance", stopping)
    with pytest.raises(KeyboardInterrupt):
        jp.solve(BURGERS, checkpoint_dir=tmp_path)
    early, late = jp.load(tmp_path)(x=1.0, t=[begun[4], 1.0])["u"]
    assert early == pytest.approx(cole_hopf(1.0, begun[4]), abs=1e-4) and np.isnan(late)
    resumed = jp.solve(BURGERS, checkpoint_dir=tmp_path)
    assert begun[6] == begun[5] and resumed.report.error == pytest.approx(burgers.report.error)
    assert resumed(x=1.0, t=1.0)["u"] == pytest.approx(burgers(x=1.0, t=1.0)["u"], rel=1e-12)


def test_the_time_runs_out():
    report = jp.solve(BURGERS, method="spectral", max_seconds=1e-3).report
    assert not report.converged and Cause.TIME in [own.cause for own in report.findings]


def kdv(x, t):
    return 8 / np.cosh(2 * (x - 16 * t)) ** 2


def damped_flash(x, t):
    return np.sin(x) * (np.exp(-t) + np.exp(0.6 - t) * (1 + erf((t - 0.6) / 1e-6)) * np.sqrt(np.pi) / 2)


CASES = {
    "a soliton": (
        lambda: periodic(
            lambda at, c: at.u_t + 6 * at.u * at.u_x + at.u_xxx,
            lambda at, c: at.u - 8 / jnp.cosh(2 * at.x) ** 2,
            span=(0, 0.1),
            side=(-8, 8),
        ),
        kdv,
    ),
    "a wave that exact steps could pass over": (
        lambda: periodic(lambda at, c: at.u_t + 512 * np.pi * at.u_x, lambda at, c: at.u - sin(at.x)),
        lambda x, t: np.sin(x - 512 * np.pi * t),
    ),
    "a mixed derivative": (
        lambda: from_sine(lambda at, c: at.u_t - at.u_xxt + at.u_x - at.d("u", *"x" * 6)),
        lambda x, t: np.exp(-t / 2) * np.sin(x - t / 2),
    ),
    "a string of varying density": (
        lambda: periodic(
            lambda at, c: (2 + cos(at.x)) * at.u_tt - at.u_xx + (1 + cos(at.x)) * sin(at.x - at.t),
            lambda at, c: (at.u - sin(at.x), at.u_t + cos(at.x)),
        ),
        lambda x, t: np.sin(x - t),
    ),
    "a flash": (
        lambda: from_sine(
            lambda at, c: at.u_t - at.u_xx - 1e6 * exp(-(((at.t - 0.6) / 1e-6) ** 2)) * sin(at.x)
        ),
        damped_flash,
    ),
    "one second in a day, and a table": (
        lambda: from_sine(
            lambda at, c: at.u_t - (c["D"] + jnp.where((at.t > 5e4) & (at.t < 5e4 + 1), 1, 0)) * at.u_xx,
            span=(0, 86400),
            coefficients={"D": jp.Table([0, 0, 2, 0, 0], t=[0, 2e4, 2e4 + 0.5, 2e4 + 1, 86400])},
        ),
        lambda x, t: np.sin(x) * np.exp(-1.0 * (t > 2e4 + 0.5) - (t > 5e4 + 0.5)),
    ),
    "a narrow source": (
        lambda: periodic(
            lambda at, c: at.u_t - exp(-(((at.x - 1) / 0.02) ** 2)), lambda at, c: at.u - sin(at.x)
        ),
        lambda x, t: np.sin(x) + t * np.exp(-(((x - 1) / 0.02) ** 2)),
    ),
    "a flow with a pressure": (
        lambda: periodic(
            lambda at, c: (
                at.u_t + at.u * at.u_x + at.v * at.u_y + at.p_x - 0.1 * at.laplacian("u"),
                at.v_t + at.u * at.v_x + at.v * at.v_y + at.p_y - 0.1 * at.laplacian("v"),
                at.u_x + at.v_y,
            ),
            lambda at, c: (at.u - 1 - sin(at.x) * cos(at.y), at.v + cos(at.x) * sin(at.y)),
            fields="uvp",
            space="xy",
        ),
        lambda x, y, t: (
            1 + np.sin(x - t) * np.cos(y) * np.exp(-0.2 * t),
            -np.cos(x - t) * np.sin(y) * np.exp(-0.2 * t),
            (np.cos(2 * (x - t)) + np.cos(2 * y) - np.cos(2 * t) - 1) * np.exp(-0.4 * t) / 4,
        ),
    ),
    "a potential, in a solid, from a start that repeats": (
        lambda: periodic(
            lambda at, c: (at.u_t + at.v_z, at.laplacian("v") + at.u),
            lambda at, c: at.u - sin(2 * at.x + 3 * at.y + at.z),
            fields="uv",
            space="xyz",
        ),
        lambda x, y, z, t: (
            np.sin(2 * x + 3 * y + z - t / 14),
            (np.sin(2 * x + 3 * y + z - t / 14) + np.sin(t / 14)) / 14,
        ),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_exact_solution_is_met_within_the_estimate(name):
    make, exact = CASES[name]
    solved(make(), exact)


def heat(at, c):
    return at.u_t - at.u_xx


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jp.equations.helmholtz(), "jp.Periodic"),
        (lambda: jp.equations.convection(jp.Unknown(1.0)), "'beta' has none"),
        (lambda: jp.equations.convection(jp.Range(1, 2)), "spectral method"),
        (lambda: from_sine(lambda at, c: at.u_tt - at.u_xx), "values of u, u_t"),
        (lambda: from_sine(lambda at, c: at.u_t**3 - at.u_xx), "linearly"),
        (lambda: from_sine(lambda at, c: at.d(at.u**3, "t") - at.u_xx), "of an expression"),
        (
            lambda: from_sine(lambda at, c: (at.u_t - at.v_xx, at.v**3 - at.u), fields="uv"),
            "'v' has no derivative",
        ),
        (lambda: periodic(heat, lambda at, c: at.u - jnp.where(at.x < 1e-6, 1, 0)), "start has a switch"),
        (
            lambda: from_sine(lambda at, c: heat(at, c) - jnp.where(at.x < at.t, 1, 0)),
            "equation has a switch",
        ),
        (lambda: from_sine(lambda at, c: at.u_t - (1 + at.x) * at.u_xx), "across the seam"),
        (
            lambda: from_sine(lambda at, c: heat(at, c) - exp(-(((at.x - 1) / 1e-7) ** 2))),
            "not smooth along x",
        ),
        (lambda: from_sine(lambda at, c: heat(at, c) - (sin(1e5 * at.t) > 0.9999)), "too often"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        jp.solve(make(), method="spectral")


def test_auto_leaves_kinks_and_shocks_to_a_mesh():
    kinked = periodic(heat, lambda at, c: at.u - at.x * (2 * np.pi - at.x))
    inviscid = from_sine(lambda at, c: at.u_t + at.u * at.u_x)
    assert suits_spectral(jp.equations.convection().formulation, 1e-6)
    assert not suits_spectral(kinked.formulation, 1e-6) and not suits_spectral(inviscid.formulation, 1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: periodic(heat, lambda at, c: at.u - at.x), Cause.TOO_SHARP),
        (lambda: periodic(lambda at, c: heat(at, c) - at.u**2, lambda at, c: at.u - 2), Cause.BLOW_UP),
        (
            lambda: periodic(
                lambda at, c: (heat(at, c), at.v_xx - at.u), lambda at, c: at.u - 1 - sin(at.x), "uv"
            ),
            Cause.CONTRADICTION,
        ),
    ],
)
def test_what_has_no_smooth_solution_is_not_converged(make, cause):
    report = jp.solve(make(), method="spectral").report
    assert not report.converged and cause in [own.cause for own in report.findings], report
