"""`jp.solve` itself: its choices, its refusals, its time limit, and what it stores."""

import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from benchmarks.solving import targets
from jaxpde.drivers import budget
from jaxpde.drivers.history import History
from jaxpde.physics.scales import kernels

ENDS, LINE = ("x_min", "x_max"), jp.Box(x=(0, 1))
by_patches = partial(jp.solve, method="patches")


@pytest.fixture(scope="module")
def burgers():
    return targets.burgers(0.02).problem


@pytest.fixture(scope="module")
def corner():
    return targets.corner().problem


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "patch"}, "Did you mean 'patches'"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"tolerance": 5}, "relative error"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"init": "runs/solution"}, "jp.load"),
    ],
)
def test_bad_options_are_refused(corner, options, message):
    with pytest.raises(ValueError, match=message):
        jp.solve(corner, **options)


@pytest.mark.slow
def test_what_patches_cannot_take_goes_to_the_network_or_is_refused(stated):
    x = np.linspace(0, 1, 20)
    unheld = stated(LINE, lambda at, c: at.u_xx + 2, {}, observations={"x": x, "u": x * (1 - x)})
    with pytest.raises(ValueError, match="stand in for conditions"):
        jp.solve(unheld, method="patches")
    five = jp.Box(**dict.fromkeys("abcef", (0, 1)), name="edge")
    with pytest.raises(ValueError, match="up to 3 dimensions"):
        jp.solve(
            stated(five, lambda at, c: at.laplacian("u"), {"edge": lambda at, c: at.u - 1}), method="patches"
        )
    solution = jp.solve(unheld, progress=False)
    assert solution.report.method == "network" and solution.report.converged
    assert solution.report.error["u"] < 1e-6 and solution(x=0.5)["u"] == pytest.approx(0.25, rel=1e-6)


def test_a_solution_saves_loads_and_differentiates(burgers, tmp_path):
    solution = jp.solve(burgers, tolerance=1e-7, progress=False)
    solution.save(tmp_path / "solution")
    loaded, points = jp.load(tmp_path / "solution"), {"x": np.linspace(-1, 1, 33), "t": 0.7}
    assert loaded.report == solution.report
    np.testing.assert_array_equal(loaded(**points)["u"], solution(**points)["u"])
    u, u_t, u_x, u_xx = (loaded.derivative("u", *along, **points) for along in ("", "t", "x", "xx"))
    np.testing.assert_allclose(u_t + u * u_x, 0.02 * u_xx, atol=5e-3)


def test_points_on_a_reentrant_edge_get_their_own_side(corner):
    solution, along = jp.solve(corner, tolerance=1e-4), np.linspace(0.01, 1, 50)
    np.testing.assert_allclose([solution(x=0, y=-along)["u"], solution(x=along, y=0)["u"]], 0, atol=2e-3)


def test_a_start_spares_the_rounds_that_it_has_made(corner):
    rough = by_patches(corner, tolerance=1e-4)
    again = by_patches(corner, tolerance=1e-4, init=rough)
    assert len(rough.history["patches"]) > 2 and again.history["patches"].tolist() == [
        rough.history["patches"][-1]
    ]


def test_a_start_far_larger_than_the_answer_is_no_trap(stated):
    problem = stated(
        LINE, lambda at, c: at.u_xx + c["q"], {ENDS: lambda at, c: at.u}, coefficients={"q": 8e9}
    )
    solution = jp.solve(problem.with_coefficients(q=8e-6), init=jp.solve(problem))
    assert solution.report.converged and solution(x=0.5)["u"] == pytest.approx(1e-6, rel=1e-6)


def test_another_member_compiles_nothing(burgers):
    jp.solve(burgers, tolerance=1e-3)
    compiled = kernels._linearise._cache_size()
    jp.solve(burgers.with_coefficients(nu=0.05), tolerance=1e-5)
    assert kernels._linearise._cache_size() == compiled and not jax.config.jax_enable_x64


def test_the_time_limit_returns_the_best_so_far(corner, monkeypatch):
    note = History.note

    def run_out(log, *arguments):
        note(log, *arguments)
        if len(log.rounds) == 2:
            monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 1e4)

    monkeypatch.setattr(History, "note", run_out)
    solution = by_patches(corner, tolerance=1e-9, max_seconds=1000, progress=False)
    assert not solution.report.converged and "max_seconds" in solution.report.reason
    assert max(targets.corner().score(solution).values()) < 3 * solution.report.error["u"] < 1e-2


@pytest.mark.parametrize("name", ["burgers", "corner"])
def test_an_interrupted_solve_opens_and_resumes(name, request, tmp_path, monkeypatch):
    problem, note = request.getfixturevalue(name), History.note
    whole = by_patches(problem, tolerance=1e-5, progress=False)
    rounds = len(whole.history["loss"])

    def interrupt(log, *arguments):
        if len(log.rounds) == rounds - 2:
            raise KeyboardInterrupt
        note(log, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "note", interrupt)
        by_patches(problem, tolerance=1e-5, checkpoint_dir=tmp_path, progress=False)
    assert "resume" in jp.load(tmp_path).report.reason
    resumed = by_patches(problem, tolerance=1e-5, checkpoint_dir=tmp_path, progress=False)
    assert (
        resumed.report.converged
        and resumed.history["patches"][0] > whole.history["patches"][0]
        and jp.load(tmp_path).report.converged
    )
    points = dict(zip(problem.domain.coordinates, problem.domain.sample(500).T, strict=True))
    np.testing.assert_allclose(resumed(**points)["u"], whole(**points)["u"], atol=2e-4)
    hurried = by_patches(problem, tolerance=1e-5, checkpoint_dir=tmp_path, max_seconds=1e-3, progress=False)
    np.testing.assert_allclose(hurried(**points)["u"], resumed(**points)["u"], atol=1e-12)


def test_a_checkpoint_of_another_problem_is_refused(burgers, tmp_path):
    jp.solve(burgers, tolerance=1e-2, checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match="another run"):
        jp.solve(burgers.with_coefficients(nu=0.1), checkpoint_dir=tmp_path)


def test_too_large_a_problem_is_refused_and_too_fine_a_grid_is_not_made(stated, corner, monkeypatch):
    square = jp.Box(x=(0, 1), y=(0, 1), name="edge")
    waves = stated(
        square, lambda at, c: at.laplacian("u") + 1e10 * at.u, {"edge": lambda at, c: at.u - jnp.sin(at.x)}
    )
    with pytest.raises(ValueError, match="GB of memory"):
        jp.solve(waves)
    monkeypatch.setattr(budget, "memory", lambda: 8e7)
    report = jp.solve(corner, tolerance=1e-9, progress=False).report
    assert not report.converged and "memory" in report.reason and report.error["u"] < 1e-2


def test_the_first_saves_of_patches_still_open():
    solution = jp.load(Path(__file__).parents[1] / "fixtures" / "patches-0.2" / "solution")
    x, t = np.linspace(0, 2, 21)[:, None], np.linspace(0, 1, 7)
    np.testing.assert_allclose(solution(x=x, t=t)["u"], np.sin(x) * np.exp(-t / 2), atol=1e-6)
    assert solution.report.converged and solution.coefficients["D"] == pytest.approx(0.5, rel=1e-5)
