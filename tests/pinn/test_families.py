"""Many members: by one network, and in turn."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.pinn import deepening
from jaxpde.pinn.ranges import fitting

X = np.linspace(0, 1, 21)


def fin(m, root=1.0):
    conditions = {
        "root": jp.Condition("x_min", lambda at, c: at.u - c["root"]),
        "tip": jp.Condition("x_max", lambda at, c: at.u_n),
    }
    return jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: at.u_xx - c["m"] ** 2 * at.u,
        coefficients={"m": m, "root": root},
        conditions=conditions,
    )


def exact(m, root=1.0, x=X):
    return root * np.cosh(m * (1 - x)) / np.cosh(m)


FINS = fin(jp.Range(1, 3, log=True), jp.Range(1, 2))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deepening, "_FIRST_STEPS", 4000)
        patch.setattr(deepening, "_POINTS", 32)
        patch.setattr(fitting, "WIDTHS", (12, 12, 12))
        options = {"method": "network", "checkpoint_dir": folder, "progress": False}
        family = jp.solve(FINS, tolerance=3e-2, **options)
        return family, jp.solve(FINS, tolerance=3e-2, **options), folder


@pytest.mark.slow
def test_one_network_solves_a_family_and_its_error_bounds_the_members(trained):
    family = trained[0]
    members = [(m, root) for m in (1, 1.4, 2.5, 3) for root in (1, 1.3, 2)]
    worst = max(
        np.linalg.norm(family(x=X, m=m, root=r)["u"] - exact(m, r)) / exact(m, r).std() for m, r in members
    )
    assert family.report.converged and family.report.method == "network"
    assert 0.5 < family.report.error["u"] / (worst / np.sqrt(len(X))) < 2


@pytest.mark.slow
def test_a_network_family_answers_as_any_family_does(trained):
    family, tip = trained[0], {"x": 1.0, "root": 1.5}
    slope = -1.5 * np.tanh(2) / np.cosh(2)
    assert family.derivative("u", "m", m=2.0, **tip) == pytest.approx(slope, rel=0.02)
    assert jax.grad(lambda m: family.function(m=m, **tip)["u"])(2.0) == pytest.approx(slope, rel=0.02)
    assert family.derivative("u", "x", "root", x=0.0, m=2.0, root=1.5) == pytest.approx(
        -2 * np.tanh(2), rel=0.02
    )
    means = family.integral(lambda at, c: at.u, m=[1.0, 2.0], root=1.0)
    np.testing.assert_allclose(means, np.tanh([1, 2]) / [1, 2], rtol=0.01)
    with pytest.raises(ValueError, match="outside the family's range"):
        family(m=4.0, **tip)


@pytest.mark.slow
def test_a_network_family_resumes_and_opens(trained, tmp_path):
    family, resumed, folder = trained
    family.save(tmp_path / "fins")
    for other in resumed, jp.load(folder), jp.load(tmp_path / "fins"):
        np.testing.assert_array_equal(other(x=X, m=1.7, root=1.2)["u"], family(x=X, m=1.7, root=1.2)["u"])
        assert other.report.error == family.report.error
    with pytest.raises(ValueError, match="same ranges"):
        jp.solve(fin(jp.Range(1, 2)), method="network", init=family)


def test_a_network_family_with_no_time_is_not_converged():
    assert not jp.solve(FINS, method="network", max_seconds=0.01, progress=False).report.converged


def test_members_in_turn_start_from_the_nearest(tmp_path):
    rates, recipe = (2.0, 6.0, 2.1), jp.pinn.Recipe(tolerance=1e-6, hidden=(8, 8))
    solutions = jp.pinn.solve_many([fin(m) for m in rates], recipe=recipe, checkpoint_dir=tmp_path)
    for m, solution in zip(rates, solutions, strict=True):
        np.testing.assert_allclose(solution(x=X)["u"], exact(m), atol=1e-5)
    assert solutions[2].report.steps <= solutions[0].report.steps / 2
    assert jp.load(tmp_path / "jaxpde-result-2").coefficients["m"] == 6
