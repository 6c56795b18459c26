"""Elements behind `jp.solve`: when "auto" takes them, and all that their solutions can do."""

import warnings
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde import classical
from jaxpde.solution.findings import Cause

solve = partial(jp.solve, progress=False)
ROD, SQUARE, CUBE = jp.Box(x=(0, 1)), jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
X = np.linspace(0, 1, 11)


def held(residual, domain=ROD, **options):
    """With u = x on the whole edge."""
    edge = jp.Condition(list(domain.boundaries), lambda at, c: at.u - at.x)
    return jp.Problem(domain, "u", residual, conditions={"edge": edge}, **options)


def layers(at):
    return jnp.where(at.x < 0.4, 1.0, 6.0)


def cube_file(folder):
    import meshio

    corners = np.indices((2, 2, 2)).reshape(3, -1).T * 1.0
    cells = [[0, a, a + b, 7] for a in (1, 2, 4) for b in (1, 2, 4) if a != b]
    meshio.write_points_cells(folder / "cube.vtu", corners, [("tetra", cells)])
    return folder / "cube.vtu"


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        (lambda: held(lambda at, c: at.u_xx / c["k"] + jnp.sin(at.x), coefficients={"k": 2.0}), "patches"),
        (lambda: jp.equations.steady_flow(SQUARE, 0.1, inlets={"y_max": (1, 0)}), "patches"),
        (lambda: held(lambda at, c: at.u_t - at.u_xx + layers(at), ROD * jp.Box(t=(0, 1))), "patches"),
        (lambda: held(lambda at, c: at.laplacian("u"), CUBE), "elements"),
        (lambda: held(lambda at, c: at.u_xx + layers(at)), "elements"),
        (lambda: held(lambda at, c: at.u_xx + jnp.exp(-1e6 * (at.x - 0.3) ** 2)), "elements"),
        (lambda: held(lambda at, c: at.u_xx + 1 / (at.x + 1e-3)), "elements"),
        (lambda: held(lambda at, c: at.u_xx - at.u**2), "elements"),
        (
            lambda: held(lambda at, c: at.u_xx + c["q"], coefficients={"q": jp.Table(X, x=X)}),
            "elements",
        ),
    ],
)
def test_auto_asks_first_the_method_that_suits(problem, method):
    assert classical.preferred([problem().formulation])[0] == method


def test_a_jump_inside_the_flux_is_solved_with_no_warning():
    problem = held(lambda at, c: at.d(layers(at) * at.u_x, "x"))
    with warnings.catch_warnings(action="error"):
        solution = solve(problem)
    assert solution.report.converged and solution.report.method == "elements"
    np.testing.assert_allclose(solution(x=X)["u"], np.interp(X, [0, 0.4, 1], [0, 0.8, 1]), atol=1e-9)
    with pytest.warns(UserWarning, match="jumps at x = 0.4"):
        assert not solve(problem, method="patches").report.converged


@pytest.mark.parametrize(
    "residual",
    [lambda at, c: layers(at) * at.u_xx - 1, lambda at, c: at.d(layers(at) * at.u_x, "x") / layers(at)],
)
def test_a_jump_in_front_of_the_flux_is_not_converged(residual):
    with pytest.warns(UserWarning, match="jumps at x = 0.4"):
        report = solve(held(residual)).report
    assert not report.converged and report.findings[0].cause is Cause.MISSTATED


def test_the_default_tolerance_is_looser_beyond_two_coordinates():
    for domain, tolerance in (SQUARE, 1e-6), (CUBE, 1e-3):
        report = solve(held(lambda at, c: at.laplacian("u"), domain)).report
        assert report.converged and report.findings[0].figures["tolerance"] == tolerance


@pytest.mark.parametrize(
    ("residual", "first", "last"),
    [
        (lambda at, c: at.u_xx + 2, "patches", "elements"),
        (lambda at, c: at.u_xx - at.u**2, "elements", "patches"),
        (lambda at, c: at.u_xx + layers(at), "elements", "elements"),
    ],
)
def test_the_other_method_takes_over_from_a_stall_if_it_can_be_trusted(monkeypatch, residual, first, last):
    real = classical.CLASSICAL[first]

    def stalling(*arguments):
        (found,), _ = real.solve(*arguments)
        report = replace(found.report, converged=False, error={"u": 1e-3})
        return [replace(found, report=report)], Cause.SINGULARITY

    monkeypatch.setitem(classical.CLASSICAL, first, real._replace(solve=stalling))
    report = solve(held(residual)).report
    assert (report.method, report.converged) == (last, last != first)


def test_a_solid_that_lacks_a_condition_is_refused_with_that_cause(tmp_path):
    part = jp.read_domain(cube_file(tmp_path)).named(foot=lambda at: at.z < 1e-9)
    foot = {"foot": jp.Condition("foot", lambda at, c: at.u)}
    with pytest.raises(ValueError, match="has no condition"):
        solve(jp.Problem(part, "u", lambda at, c: at.laplacian("u") + 1, conditions=foot))


def test_a_run_resumes_by_the_method_that_began_it(tmp_path):
    problem = held(lambda at, c: at.u_xx - at.u**2)
    solve(problem, method="patches", checkpoint_dir=tmp_path)
    assert solve(problem, checkpoint_dir=tmp_path).report.method == "patches"
