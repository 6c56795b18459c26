import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.physics.terms.tracing import trace

ROD = jp.Box(x=(0, 1))
ENDS = {"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T)}


def test_a_number_that_becomes_a_table_keeps_the_values_that_the_function_closed_over():
    def residual(at, c):
        return at.d(c["k"] * at.T_x, "x") + source

    source = 8.0
    problem = jp.Problem(ROD, "T", residual, coefficients={"k": 1.0}, conditions=ENDS)
    source = 80.0
    tabled = problem.with_coefficients(k=jp.Table([2.0, 2.0], x=[0, 1]))
    assert jp.solve(tabled)(x=0.5)["T"] == pytest.approx(0.5)


def test_an_array_may_change_its_length_unless_the_function_has_changed():
    def residual(at, c):
        return at.T_xx + scale * c["loads"].sum()

    scale = 1.0
    problem = jp.Problem(ROD, "T", residual, coefficients={"loads": np.ones(2)}, conditions=ENDS)
    assert jp.solve(problem.with_coefficients(loads=np.ones(8)))(x=0.5)["T"] == pytest.approx(1.0)
    scale = 2.0
    with pytest.raises(ValueError, match="Make a new Problem"):
        problem.with_coefficients(loads=np.ones(8))


def test_each_switch_has_its_own_level_and_sources():
    def residual(at, c):
        pulse = jnp.where(at.t % 2 < c["width"], 1.0, 0.0)
        return at.T_t - at.d(jnp.where(at.T < 3, 2.0, 1.0) * at.T_x, "x") + pulse * jnp.abs(at.x - 0.25)

    problem = jp.Problem(jp.Box(x=(0, 1), t=(0, 9)), "T", residual, coefficients={"width": 0.5}).formulation
    recording = problem.equation.formula.recording
    levels = trace("levels", recording.levels, problem.scope)
    with jax.enable_x64():
        values = levels(jnp.array([7.0]), {"point": jnp.array([0.75, 5.0])}, problem.known)
    found = {
        (*sorted(set().union(*switch.sources)), switch.jumps, switch.repeats, float(level))
        for switch, level in zip(recording.switches, values, strict=True)
    }
    assert found >= {
        ("t", True, True, 2.5),
        ("t", "width", True, False, 0.5),
        ("T", True, False, 4.0),
        ("x", False, False, 0.5),
    }
