"""What converged means when `jp.solve` runs the network, against exact solutions."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.geometry.meshing import netgen
from jaxpde.pinn import Recipe, fitting
from jaxpde.pinn.verdict import estimate, judging
from jaxpde.solution.findings import Cause

ROD, ENDS, SMALL = jp.Box(x=(0, 1)), ["x_min", "x_max"], Recipe(hidden=(6,), steps=40, points=64)


def causes(solution):
    return [finding.cause for finding in solution.report.findings]


def bump(coordinates, level=0.0):
    """A nonlinear problem whose solution is level + 1 / (1 + r^2)."""

    def height(at):
        return 1 / (1 + sum(getattr(at, name) ** 2 for name in coordinates))

    def residual(at, c):
        own = height(at)
        laplacian = (8 - 2 * len(coordinates)) * own**2 - 8 * own**3
        return at.laplacian("u") - 5 * (at.u - level) ** 3 - laplacian + 5 * own**3

    edge = jp.Condition("edge", lambda at, c: at.u - level - height(at))
    return jp.Problem(
        jp.Box(**dict.fromkeys(coordinates, (0, 1)), name="edge"), "u", residual, conditions={"edge": edge}
    )


def true_error(solution, level=0.0):
    points = solution.domain.sample(2**17, seed=5)
    exact = 1 / (1 + np.sum(points**2, axis=1))
    found = solution(**dict(zip(solution.domain.coordinates, points.T, strict=True)))["u"] - level
    return np.sqrt(np.mean((found - exact) ** 2)) / exact.std()


@pytest.mark.parametrize(
    ("coordinates", "level"), [("abce", 293.15), pytest.param("abcefghi", 0, marks=pytest.mark.slow)]
)
def test_a_second_network_finds_the_error_where_patches_cannot(coordinates, level, monkeypatch):
    monkeypatch.setattr(estimate, "_MOST_WEIGHTS", 1500 if level else 4000)
    solution = jp.solve(bump(coordinates, level), tolerance=1e-2, progress=False)
    assert solution.report.converged and solution.report.method == "network"
    assert 0.7 < solution.report.error["u"] / true_error(solution, level) < 3
    assert "error of u" in str(solution.report) and "residual" not in str(solution.report)


@pytest.fixture
def pinned():
    """Readings stand in for both conditions, so patches cannot check it."""
    x = np.linspace(0, 1, 20)
    return lambda noise: jp.Problem(ROD, "u", lambda at, c: at.u_xx + 2).with_observations(
        {"x": x, "u": x * (1 - x) + noise * np.random.default_rng(0).normal(size=20)}
    )


@pytest.mark.slow
def test_noise_in_readings_that_stand_in_for_conditions_counts_as_error(pinned):
    solution, x = jp.solve(pinned(1e-3), tolerance=1e-3, progress=False), np.linspace(0, 1, 99)
    true = np.sqrt(np.mean((solution(x=x)["u"] - x * (1 - x)) ** 2)) / np.std(x * (1 - x))
    assert not solution.report.converged and true < solution.report.error["u"] < 0.02
    assert "misfit of the readings" in str(solution.report)


def test_without_an_estimate_a_fit_is_not_verified(pinned, monkeypatch, tmp_path):
    monkeypatch.setattr(judging, "estimate_error", lambda *_: None)
    report = jp.solve(pinned(0), tolerance=1e-3, checkpoint_dir=tmp_path, progress=False).report
    assert not report.converged and not report.error and not jp.load(tmp_path).report.converged
    assert "not verified" in report.reason and "residual of the equation" in str(report)


def rod(source, level):
    ends = {"ends": jp.Condition(ENDS, lambda at, c: at.u - level)}
    return jp.Problem(ROD, "u", lambda at, c: at.u_xx + source * jnp.exp(3 * at.x), conditions=ends)


def test_the_check_by_patches_leaves_a_fields_level_out():
    solution, x = jp.pinn.solve(rod(9, 1e4), recipe=SMALL, progress=False), np.linspace(0, 1, 999)
    rise = 1 + x * (np.exp(3) - 1) - np.exp(3 * x)
    true = np.sqrt(np.mean((solution(x=x)["u"] - 1e4 - rise) ** 2)) / rise.std()
    assert solution.report.error["u"] == pytest.approx(true, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 293.15])
def test_a_constant_field_converges(level):
    problem = jp.Problem(
        jp.Box(**dict.fromkeys("abce" if level else "a", (0, 1)), name="edge"),
        "u",
        lambda at, c: at.laplacian("u"),
        conditions={"edge": jp.Condition("edge", lambda at, c: at.u - (level or 20))},
    )
    assert jp.solve(problem, method="network", progress=False).report.converged


@pytest.mark.parametrize("readings", [1, 2])
def test_readings_that_the_fit_uses_up_give_no_standard_error(readings):
    """Without a start, one reading goes to that."""
    t, start = np.array([1.0, 0.2])[:readings], {"start": jp.Condition("t_min", lambda at, c: at.u - 5)}
    decay = jp.Problem(
        jp.Box(t=(0, 2)),
        "u",
        lambda at, c: at.u_t + c["rate"] * at.u,
        coefficients={"rate": jp.Unknown(1.0, positive=True)},
        conditions=start if readings == 1 else {},
        observations={"t": t, "u": 5 * np.exp(-1.5 * t)},
    )
    solution = jp.pinn.solve(decay, recipe=Recipe(hidden=(10, 8)), progress=False)
    assert solution.report.converged and solution.coefficients["rate"] == pytest.approx(1.5, rel=1e-3)
    assert np.isnan(solution.standard_errors["rate"]) and Cause.NO_SCATTER in causes(solution)


def test_one_sensor_does_not_stand_in_for_a_start_and_two_ends():
    t = np.linspace(0, 1, 30)
    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t - c["D"] * at.u_xx,
        coefficients={"D": jp.Unknown(1.0)},
        observations={"x": 0 * t + 0.5, "t": t, "u": np.exp(-0.1 * np.pi**2 * t)},
    )
    solution = jp.pinn.solve(
        problem, recipe=Recipe(hidden=(8, 6), steps=40, standard_errors=False), progress=False
    )
    assert not solution.report.converged and causes(solution) == [Cause.UNOBSERVED_MODE]


def test_a_few_readings_do_not_stand_in_for_an_initial_rate_in_five_dimensions():
    domain = jp.Box(**dict.fromkeys("abcef", (0, 1)), name="edge") * jp.Box(t=(0, 1))
    held = {"held": jp.Condition(["edge", "t_min"], lambda at, c: at.u - at.a)}
    points = dict(zip(domain.coordinates, domain.sample(30).T, strict=True))
    wave = jp.Problem(domain, "u", lambda at, c: at.u_tt - at.laplacian("u"), conditions=held)
    solution = jp.pinn.solve(
        wave.with_observations(points | {"u": points["a"]}), max_seconds=1e-9, progress=False
    )
    assert causes(solution) == [Cause.MISSING_CONDITION, Cause.TOO_FEW_READINGS]


def test_a_plate_with_half_its_conditions_converges_by_no_method():
    edge = {"edge": jp.Condition([*ENDS, "y_min", "y_max"], lambda at, c: at.u)}
    plate = jp.Problem(
        ROD * jp.Box(y=(0, 1)), "u", lambda at, c: at.u_xxxx + 2 * at.u_xxyy + at.u_yyyy - 1, conditions=edge
    )
    classical = jp.solve(plate, tolerance=1e-2, progress=False)
    for solution in classical, jp.pinn.solve(plate, max_seconds=1e-9, progress=False):
        assert not solution.report.converged and causes(solution)[0] is Cause.MISSING_CONDITION


@pytest.mark.parametrize("solve", [jp.pinn.solve, jp.solve])
def test_a_failure_to_allocate_is_a_refusal(solve, pinned, monkeypatch):
    monkeypatch.setattr(fitting, "by_gauss_newton", lambda *_: np.empty(2**58))
    with pytest.raises(ValueError, match="more memory than there is"):
        solve(pinned(0))


def test_a_fit_is_delivered_though_its_check_gets_no_mesh(monkeypatch):
    monkeypatch.setattr(netgen, "_LONGEST_SECONDS", 1e-3)
    domain = jp.Box(x=(0, 1), y=(0, 1), name="edge") - jp.Disk({"x": 0.5, "y": 0.5}, 0.2, name="edge")
    problem = jp.Problem(
        domain,
        "u",
        lambda at, c: at.laplacian("u") + at.u**2 - at.x**2,
        conditions={"edge": jp.Condition("edge", lambda at, c: at.u - at.x)},
    )
    solution = jp.pinn.solve(problem, recipe=SMALL, progress=False)
    assert solution.report.converged and not solution.report.error
    np.testing.assert_allclose(solution(x=0.9, y=0.1)["u"], 0.9, atol=1e-3)
