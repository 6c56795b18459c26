import warnings
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.physics.posedness import zero_solves
from jaxpde.pinn import Recipe
from jaxpde.pinn.newton import growth
from jaxpde.solution.completeness import missing_information

ENDS = ["x_min", "x_max"]
INSULATED = jp.Problem(
    jp.Box(x=(0, 1)),
    "u",
    lambda at, c: at.u_xx + 1,
    conditions={"ends": jp.Condition(ENDS, lambda at, c: at.u_n)},
)


def test_a_collapsed_fit_is_called_so():
    recipe = Recipe.paper(hidden=(16, 16), steps=1500, points=128, boundary_points=128)
    solution = jp.pinn.solve(jp.equations.convection(beta=80), recipe=recipe, progress=False)
    x = np.linspace(0, 6, 50)
    assert np.ptp(solution(x=x, t=0.9)["u"]) < 0.1 * np.ptp(np.sin(x - 72))
    assert not solution.report.converged and "collapsed" in solution.report.reason


@pytest.mark.parametrize("max_seconds", [None, 600])
def test_a_problem_without_a_solution_does_not_converge(max_seconds):
    report = jp.pinn.solve(
        INSULATED, recipe=Recipe(hidden=(6, 6)), max_seconds=max_seconds, progress=False
    ).report
    assert not report.converged and "contradict" in report.reason and "max_seconds" not in report.reason


def test_running_out_of_time_is_the_reason_given():
    report = jp.pinn.solve(jp.equations.convection(), max_seconds=0.01, progress=False).report
    assert not report.converged and "max_seconds" in report.reason


@pytest.mark.parametrize(
    ("left_out", "message"), [("start", "no initial condition"), ("right", "'x_max' has no")]
)
def test_a_missing_condition_is_named(left_out, message):
    conditions = {
        "start": jp.Condition("t_min", lambda at, c: at.u - jnp.sin(jnp.pi * at.x)),
        "left": jp.Condition("x_min", lambda at, c: at.u),
        "right": jp.Condition("x_max", lambda at, c: at.u),
    }

    def gap():
        domain = jp.Box(x=(0, 1), t=(0, 1))
        return missing_information(
            jp.Problem(domain, "u", lambda at, c: at.u_t - at.u_xx, conditions=conditions).formulation
        )

    assert gap() is None
    del conditions[left_out]
    assert message in str(gap())


def rod(residual, left=lambda at, c: at.u, **others):
    ends = {"left": jp.Condition("x_min", left), "right": jp.Condition("x_max", lambda at, c: at.u)}
    return jp.Problem(jp.Box(x=(0, 1)), "u", residual, conditions=ends, **others)


def at_once(problem, **options):
    """The verdict on the first weights, which compiles no training step."""
    return jp.pinn.solve(problem, max_seconds=1e-9, progress=False, **options)


def test_a_jump_written_with_where_is_not_converged():
    problem = rod(lambda at, c: jnp.where(at.x < 0.4, 1.5, 300) * at.u_xx, lambda at, c: at.u - 1)
    with pytest.warns(UserWarning, match=r"jumps at x = 0\.4.*Interface"):
        report = at_once(problem).report
    assert not report.converged and "Interface" in report.reason


def test_zero_is_not_passed_off_as_a_mode():
    report = at_once(rod(lambda at, c: at.u_xx + jnp.pi**2 * at.u)).report
    assert not report.converged and "Zero solves" in report.reason and "jp.Integral" in report.reason
    assert not zero_solves(rod(lambda at, c: at.u_xx + jnp.where(at.x > 0.99, 1, 0)).formulation)


def test_a_root_without_a_slope_is_named():
    problem = rod(lambda at, c: at.u_xx + jnp.where(at.u > 5, jnp.sqrt(at.u - 5), 1))
    assert "'residual' has no finite slope" in at_once(problem).report.reason


def test_the_step_of_an_optimiser_owns_up_to_a_nan_jacobian(x64):
    blocks = {"root": (lambda weight, row: jnp.sqrt(weight**2) - row, jnp.ones(3))}
    _, info = jax.jit(lambda state: jp.optim.gauss_newton_step(blocks, state))(jp.optim.GaussNewtonState(0.0))
    assert np.isnan(info["loss"]) and info["root"] == 3


@pytest.mark.slow
def test_a_start_far_larger_than_the_answer_does_not_let_zero_pass():
    family, recipe = (
        rod(lambda at, c: at.u_xx + c["q"], coefficients={"q": 8e6}),
        Recipe(hidden=(6, 6), steps=40),
    )
    large = jp.pinn.solve(family, recipe=recipe, progress=False)
    small = jp.pinn.solve(family.with_coefficients(q=8e-6), init=large, recipe=recipe, progress=False)
    assert small.report.converged and small(x=0.5)["u"] == pytest.approx(1e-6, rel=1e-4)


def test_the_default_cap_on_steps_is_not_called_a_contradiction(monkeypatch):
    monkeypatch.setattr(growth, "_TRIAL_STEPS", 1)
    monkeypatch.setattr(growth, "_EFFORTS", [replace(growth._EFFORTS[0], steps=1)])
    report = jp.pinn.solve(INSULATED, recipe=Recipe(hidden=(6, 6)), progress=False).report
    assert "default steps ran out" in report.reason and "contradict" not in report.reason


@pytest.mark.parametrize(
    ("recipe", "setting"),
    [
        (Recipe(sampling="uniform"), "sampling"),
        (Recipe(learning_rate=0.1), "learning_rate"),
        (Recipe(inner_steps=2), "inner_steps"),
        (Recipe(optimizer="adam", tolerance=1e-3), "tolerance"),
        (Recipe(optimizer="lbfgs", learning_rate=0.1), "learning_rate"),
    ],
)
def test_a_setting_without_effect_is_refused(recipe, setting):
    with pytest.raises(ValueError, match=f"recipe's {setting} has no effect"):
        jp.pinn.solve(jp.equations.convection(), recipe=recipe)


def test_a_start_warns_that_it_brings_its_own_network():
    start = jp.load(Path(__file__).parents[1] / "fixtures/pinn-0.1/start")
    with warnings.catch_warnings(action="error"):
        start.recipe._refuse_unused(start._models)
        with pytest.raises(UserWarning, match="recipe's hidden has no effect"):
            jp.pinn.solve(jp.equations.convection(), init=start, recipe=Recipe(hidden=(9,)))
