"""The network in NumPy, against JAX's derivatives of the Flax module."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxpde as jp
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.newton.rounds import NewtonStage
from jaxpde.pinn.run import Run


def flow_with_unknowns():
    """Two fields, a seam, mixed and third derivatives, a normal, readings, and each kind of unknown."""

    def residual(at, c):
        return (
            at.u_t + c["a"] * at.u * at.v_x - c["k"] * at.laplacian("u") + at.u_xt,
            at.v_t + c["b"] * at.v_xxx + at.d(c["k"] * at.u_x, "x") + c["f"],
        )

    unknowns = {
        "a": jp.Unknown(2.0),
        "b": jp.Unknown(0.3, positive=True),
        "k": jp.Unknown(0.5, positive=True, of="x"),
        "f": jp.Unknown(0.5, of="t"),
    }
    conditions = {"start": jp.Condition("t_min", lambda at, c: (at.u_n, at.v - 1)), "seam": jp.Periodic("x")}
    problem = jp.Problem(
        jp.Box(x=(0, 2), t=(0, 1)), ("u", "v"), residual, coefficients=unknowns, conditions=conditions
    )
    return problem.with_observations({"x": [0.5, 1.5], "t": [0.2, 0.7], "u": [1.0, 2.0]})


def two_materials():
    """Regions, their joint, and an integral."""
    return jp.Problem(
        jp.Box(x=(0, 2), y=(0, 1), name="edge"),
        "u",
        lambda at, c: c["k"] * at.laplacian("u") + jnp.sin(at.u),
        coefficients={"k": jp.ByRegion(left=1.0, right=5.0)},
        conditions={
            "edge": jp.Condition("edge", lambda at, c: at.u_n - at.x),
            "joint": jp.Interface("left", "right", lambda at, c: (at.u, c["k"] * at.u_n)),
            "mean": jp.Integral(lambda at, c: at.u**2, equals=1.0),
        },
        regions={"left": jp.Box(x=(0, 1), y=(0, 1)), "right": jp.Box(x=(1, 2), y=(0, 1))},
    )


@pytest.mark.parametrize(
    ("build", "auto_scale"),
    [
        (two_materials, True),
        *(pytest.param(flow_with_unknowns, own, marks=pytest.mark.slow) for own in (True, False)),
    ],
)
def test_residuals_and_jacobian_are_those_of_jax(build, auto_scale):
    problem = build().formulation
    recipe = jp.pinn.Recipe(hidden=(4, 3), points=6, boundary_points=6, auto_scale=auto_scale, fused=False)
    with jax.enable_x64():
        run = Run.begin(problem, recipe, 0)
        nested = fresh_model(problem, run)
        weights, unravel = ravel_pytree(nested.params)
        weights = np.asarray(weights) + 0.2 * np.random.default_rng(0).normal(size=len(weights))
        stage = NewtonStage(problem, nested.replace(fused=True), run, "trial")
        rows = stage.begin().rows
        shares, jacobian = stage.algorithm.dense(rows).linearised(weights)

        def residuals(weights):
            blocks = stage.algorithm.replace(model=nested).blocks(rows).values()
            return jnp.concatenate(
                [jax.vmap(f, (None, 0))(unravel(weights), own).ravel() for f, own in blocks]
            )

        right = jax.jit(lambda w: (residuals(w), jax.jacfwd(residuals)(w)))(weights)
    assert stage.algorithm.on_host
    for found, wanted in zip((np.concatenate(list(shares.values())), jacobian), right, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11 * np.abs(wanted).max())
