"""What the drivers promise for any method: the measure of error, standard errors, and the budget."""

import time

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.drivers.history import History
from jaxpde.patches.algebra.system import System
from jaxpde.patches.layout.cells import PatchCell
from jaxpde.solution.findings import Cause

ENDS, LINE, STRIP = ("x_min", "x_max"), jp.Box(x=(0, 1)), jp.Box(x=(0, 1), t=(0, 1))
DISK = jp.Disk({"x": 0, "y": 0}, 1)


def solved(problem, **options):
    return jp.solve(problem, method="patches", progress=False, **options)


def causes(solution):
    return [finding.cause for finding in solution.report.findings]


@pytest.mark.parametrize("timed", [False, True])
def test_a_level_makes_no_difference(stated, timed):
    def exact(x, t=0.0, library=np):
        return library.cos(25 * x) * library.cos(25 * t) if timed else library.tanh(40 * (x - 0.4))

    def given(at, c):
        return at.u - c["level"] - exact(at.x, at.t if timed else 0.0, jnp)

    def front(at, c):
        return at.u_xx + 3200 * exact(at.x, library=jnp) * (1 - exact(at.x, library=jnp) ** 2)

    wave = STRIP, lambda at, c: at.u_tt - at.u_xx, {(*ENDS, "t_min"): given, "t_min": lambda at, c: at.u_t}
    problem = stated(*wave if timed else (LINE, front, {ENDS: given}), coefficients={"level": 0.0})
    points = dict(zip(problem.domain.coordinates, problem.domain.sample(4000).T, strict=True))
    low, high = (solved(problem.with_coefficients(level=level), tolerance=1e-4) for level in (0.0, 1e5))
    true = np.sqrt(np.mean((high(**points)["u"] - 1e5 - exact(**points)) ** 2)) / exact(**points).std()
    assert high.report.converged and true < 3 * high.report.error["u"] < 3e-4
    assert high.report.error["u"] == pytest.approx(low.report.error["u"], rel=0.1)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-12])
@pytest.mark.parametrize("timed", [False, True])
def test_a_constant_field_converges(stated, tolerance, timed):
    def balance(at, c):
        return at.laplacian("u") + (293.15 - at.u) * (1 + 1e-6 * at.u**2) - (at.u_t if timed else 0)

    start = {"t_min": lambda at, c: at.u - 293.15, ENDS: lambda at, c: at.u_n}
    problem = stated(STRIP, balance, start) if timed else stated(DISK, balance, {"rim": lambda at, c: at.u_n})
    solution = solved(problem, tolerance=tolerance)
    value = solution(x=0.3, **{"t" if timed else "y": 0.5})["u"]
    assert solution.report.converged and value == pytest.approx(293.15, rel=1e-11)


def test_a_uniform_flow_converges(stated):
    def stokes(at, c):
        return at.p_x - at.laplacian("u"), at.p_y - at.laplacian("v"), at.u_x + at.v_y

    solution = solved(stated(DISK, stokes, {"rim": lambda at, c: (at.u - 2.3, at.v)}, "uvp"))
    assert solution.report.converged
    assert solution(x=0.3, y=0.2) == pytest.approx({"u": 2.3, "v": 0, "p": 0}, abs=1e-9)


@pytest.fixture(scope="module")
def heated(stated):
    """u is q x (1 - x) / 2."""
    conditions = {ENDS: lambda at, c: at.u}
    return stated(LINE, lambda at, c: at.u_xx + c["q"], conditions, coefficients={"q": jp.Unknown(1.0)})


def test_one_reading_tells_no_standard_error_unless_its_own_is_stated(heated):
    alone = solved(heated.with_observations({"x": [0.5], "u": [0.5]}))
    assert alone.report.converged and alone.coefficients["q"] == pytest.approx(4)
    assert np.isnan(alone.standard_errors["q"]) and Cause.NO_SCATTER in causes(alone)
    stated = solved(heated.with_observations({"x": [0.5], "u": [0.5]}, {"u": 0.01}))
    assert stated.standard_errors["q"] == pytest.approx(0.08)


def test_experiments_of_unequal_precision_are_weighted_as_stated(heated):
    x, noises = np.linspace(0.1, 0.9, 8), np.array([[1e-1], [1e-4]])
    shape = x * (1 - x) / 2
    readings = 4 * shape + noises * np.random.default_rng(0).normal(size=(2, 8))
    runs = [
        heated.with_observations({"x": x, "u": u}, {"u": s}) for u, (s,) in zip(readings, noises, strict=True)
    ]
    information, (solution, _) = np.sum((shape / noises) ** 2), solved(runs)
    assert solution.coefficients["q"] == pytest.approx(np.sum(shape * readings / noises**2) / information)
    assert solution.standard_errors["q"] == pytest.approx(information**-0.5)


def test_the_error_of_a_fitted_field_includes_the_noise(heated):
    x = np.linspace(0, 1, 60)
    source, exact = np.pi**2 * np.sin(np.pi * x), np.sin(np.pi * x)
    readings = {"x": x, "u": exact + 0.01 * np.random.default_rng(0).normal(size=len(x))}
    solution = solved(heated.with_coefficients(q=jp.Unknown(1.0, of="x")).with_observations(readings))
    found, error = solution(x=x), solution.report.error
    assert solution.report.converged and Cause.NOISE in causes(solution) and len(solution.history["loss"]) < 4
    assert 0.2 < np.linalg.norm(found["q"] - source) / np.linalg.norm(source) / error["q"] < 3
    assert 0.2 < np.sqrt(np.mean((found["u"] - exact) ** 2)) / exact.std() / error["u"] < 3


def test_memory_that_runs_out_unforeseen_leaves_the_best_so_far(stated, monkeypatch):
    def fail(*arguments, **options):
        raise MemoryError

    def note_and_fail(history, *arguments, note=History.note):
        note(history, *arguments)
        monkeypatch.setattr(System, "solve", fail)

    problem = stated(LINE, lambda at, c: 1e-4 * at.u_xx - at.u + 1, {ENDS: lambda at, c: at.u})
    monkeypatch.setattr(History, "note", note_and_fail)
    solution = solved(problem, tolerance=1e-10)
    assert Cause.MEMORY in causes(solution) and solution(x=0.5)["u"] == pytest.approx(1, rel=1e-3)
    with pytest.raises(ValueError, match="more memory than is free"):
        solved(problem)


def test_the_deadline_is_heard_between_the_cells_of_a_mesh(stated, monkeypatch):
    measured = []

    def slowly(cell, *arguments, measure=PatchCell.measured):
        measured.append(cell)
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 1e4)
        return measure(cell, *arguments)

    monkeypatch.setattr(PatchCell, "measured", slowly)
    problem = stated(DISK, lambda at, c: at.laplacian("u") + 1, {"rim": lambda at, c: at.u})
    assert Cause.TIME in causes(solved(problem, max_seconds=1000)) and len(set(measured)) == 1
