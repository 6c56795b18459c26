"""The frequencies and sizes with which a network starts, against a solution that is known."""

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from jaxpde.pinn.network.survey import survey


def test_a_start_from_rest_hides_no_waves():
    def off(at):
        return at.u - jnp.sin(2 * at.x) * jnp.cos(2 * at.t)

    conditions = {
        "start": jp.Condition("t_min", lambda at, c: (off(at), at.u_t)),
        "ends": jp.Condition(["x_min", "x_max"], lambda at, c: off(at)),
    }
    string = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 80)), "u", lambda at, c: at.u_tt - at.u_xx, conditions=conditions
    )
    found = survey(string.formulation, 0)
    np.testing.assert_allclose(np.abs(found.waves.frequencies[:2, 1]), 80, atol=1.5)
    np.testing.assert_allclose(found.scales.size, np.sqrt((1 - np.sin(4) / 4) / 4), rtol=0.2)
