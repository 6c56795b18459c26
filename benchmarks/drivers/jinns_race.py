"""jinns in the race of `benchmarks.solving.race`."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import optax

from benchmarks.drivers.jinns_pinn import network

POINTS = 1500, 300


class Equations(jinns.loss.PDEStatio):
    residuals: Callable = eqx.field(static=True, kw_only=True)

    def equation(self, x: jax.Array, u: Any, params: Any) -> jax.Array:
        orders = u(x, params), jax.jacfwd(u)(x, params), jax.jacfwd(jax.jacfwd(u))(x, params)
        return jnp.stack(self.residuals(*x, lambda field, *axes: orders[len(axes)][field, *axes], jnp))


def train(residuals: Callable, points: Any) -> Iterator[Callable]:
    """Natural gradients in float64, which beat its SSBroyden. It yields the network as it learns."""
    warnings.simplefilter("ignore")  # of the boundary conditions, which are given as observations
    jax.config.update("jax_enable_x64", True)
    low, high = points.edge.min(axis=0), points.edge.max(axis=0)
    u, weights = network(
        (2, 24, 24, points.values.shape[1]),
        "PDEStatio",
        input_transform=lambda x, _: (4 * x - 2 * (low + high)) / (high - low),
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    box = {"dim": 2, "min_pts": tuple(low), "max_pts": tuple(high)}
    inside = jinns.data.CubicMeshPDEStatio(key=jax.random.key(0), n=len(points.inside), **box)
    options = {
        "data": eqx.tree_at(lambda data: data.omega, inside, jnp.asarray(points.inside)),
        "obs_data": jinns.data.DataGeneratorObservations(
            key=jax.random.key(1),
            observed_pinn_in=jnp.asarray(points.edge),
            observed_values=jnp.asarray(points.values),
        ),
        "loss": jinns.loss.LossPDEStatio(
            u=u,
            dynamic_loss=Equations(residuals=residuals),
            loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, observations=1.0),
            params=params,
        ),
        "optimizer": jinns.optimizers.vanilla_ngd(
            linesearch=optax.scale_by_backtracking_linesearch(max_backtracking_steps=15), gram_reg=1e-7
        ),
    }

    @jax.jit  # by itself, `solve` would compile at every call
    def steps(params: Any, state: Any) -> tuple[Any, Any]:
        result = jinns.solve(
            n_iter=10, init_params=params, opt_state=state, verbose=False, ahead_of_time=False, **options
        )
        return result[0], result[5]

    state, predict = options["optimizer"].init(params), jax.jit(jax.vmap(u, (0, None)))
    while True:
        params, state = jax.block_until_ready(steps(params, state))
        yield lambda places, params=params: predict(places, params)
