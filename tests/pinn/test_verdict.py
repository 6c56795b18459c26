import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.physics.posedness import missing_information
from jaxpde.pinn import Recipe

ENDS = ["x_min", "x_max"]


def test_a_collapsed_fit_is_called_so():
    recipe = Recipe.paper(hidden=(16, 16), steps=1500, points=128, boundary_points=128)
    solution = jp.pinn.solve(jp.equations.convection(beta=80), recipe=recipe, progress=False)
    x = np.linspace(0, 6, 50)
    assert np.ptp(solution(x=x, t=0.9)["u"]) < 0.1 * np.ptp(np.sin(x - 72))
    assert not solution.report.converged and "collapsed" in solution.report.reason


def test_a_problem_without_a_solution_does_not_converge():
    insulated = {"ends": jp.Condition(ENDS, lambda at, c: at.u_n)}
    heated = jp.Problem(jp.Box(x=(0, 1)), "u", lambda at, c: at.u_xx + 1, conditions=insulated)
    report = jp.pinn.solve(heated, recipe=Recipe(hidden=(6, 6)), progress=False).report
    assert not report.converged and "contradict" in report.reason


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
            jp.Problem(domain, "u", lambda at, c: at.u_t - at.u_xx, conditions=conditions)
        )

    assert gap() is None
    del conditions[left_out]
    assert message in gap()
