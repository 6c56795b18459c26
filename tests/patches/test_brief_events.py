"""What passes too quickly for any point to hit it. The answers are balances of energy."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.equations import conduction

DAY = jp.Box(x=(0, 0.1), t=(0, 86400))


@pytest.mark.parametrize(
    "power",
    [
        lambda at, c: jnp.where(at.t < 0.01, 100.0, 0.0),
        lambda at, c: jnp.where((at.t - 300) % 21600 < 0.25, 1.0, 0.0),
        lambda at, c: jnp.exp(-((at.t - 35743.68) ** 2)) / np.sqrt(np.pi),
    ],
    ids=["flash", "pulses", "bell"],
)
def test_a_brief_load_leaves_its_heat(power):
    problem = conduction(DAY, 1e-6, capacity=0.1, initial=300.0, source=power)
    solution = jp.solve(problem, progress=False)
    assert solution.report.converged
    assert solution(x=0.05, t=86400)["T"] == pytest.approx(310, abs=1e-4)


@pytest.mark.slow
def test_a_latent_heat_is_not_stepped_over():
    def residual(at, c):
        latent = 2e6 / np.sqrt(np.pi) * jnp.exp(-100 * (at.T - 330) ** 2)
        return 800 * (2e3 + latent) * at.T_t - 0.2 * at.T_xx - 8e4

    conditions = {
        "start": jp.Condition("t_min", lambda at, c: at.T - 300),
        "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.T_x),
    }
    wax = jp.Problem(jp.Box(x=(0, 0.01), t=(0, 3000)), "T", residual, conditions=conditions)
    assert jp.solve(wax, tolerance=1e-4, progress=False)(x=0.005, t=3000)["T"] == pytest.approx(350, abs=0.05)
