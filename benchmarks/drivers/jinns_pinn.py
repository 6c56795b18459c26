"""jinns' `solve`, on its own data generators and losses."""

import warnings
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax

from benchmarks.drivers import Entry
from benchmarks.equations import helmholtz, navier_stokes
from benchmarks.works import Pinn


class Helmholtz(jinns.loss.PDEStatio):
    method: str = eqx.field(static=True, kw_only=True, default="trace_hessian_x")

    def equation(self, x: jax.Array, u: Any, params: Any) -> jax.Array:
        laplacian = jinns.loss.laplacian_rev(x, u, params, self.method)
        return helmholtz(x[0], x[1], u(x, params), lambda _, axis: (laplacian, 0)[axis], jnp.sin)


class NavierStokes(jinns.loss.PDENonStatio):
    def equation(self, t_x: jax.Array, u: Any, params: Any) -> jax.Array:
        slopes = jax.jacfwd(u)(t_x, params)
        bends = jax.jacfwd(jax.jacfwd(lambda x: u(jnp.r_[t_x[:1], x], params)))(t_x[1:])
        velocity = u(t_x, params)[:2]
        return jnp.stack(
            navier_stokes(*velocity, lambda i, j: slopes[i, j], lambda i, j: bends[i, j - 1, j - 1])
        )


def network(widths: tuple[int, ...], kind: str, first: Any = jax.nn.tanh, **options: Any) -> tuple[Any, Any]:
    layers = [part for sizes in pairwise(widths) for part in ((eqx.nn.Linear, *sizes), (jax.nn.tanh,))]
    layers[1] = (first,)
    return jinns.nn.PINN_MLP.create(
        key=jax.random.key(0), eqx_list=tuple(layers[:-1]), eq_type=kind, **options
    )


def adam(work: Pinn, method: str = "trace_hessian_x") -> Entry:
    warnings.simplefilter("ignore")  # of the conditions that a wake does without
    u, weights = network(work.widths, "PDENonStatio" if work.name == "wake" else "PDEStatio")
    given = [jnp.asarray(part) for kernel, bias in work.layers for part in (kernel.T, bias)]
    params = jinns.parameters.Params(
        nn_params=jax.tree.unflatten(jax.tree.structure(weights), given), eq_params={}
    )
    loss, data, batch = (_wake if work.name == "wake" else _helmholtz)(work, u, params, method)
    options = {"optimizer": optax.adam(work.rate), "verbose": False, "ahead_of_time": False}

    @jax.jit  # by itself, `solve` would compile at every call
    def steps(params: Any, data: dict) -> Any:
        return jinns.solve(n_iter=work.steps, init_params=params, loss=loss, **data, **options)[0]

    def answer() -> dict[str, float]:
        value, gradient = jax.jit(jax.value_and_grad(lambda own: loss(own, batch)[0]))(params)
        return {"loss": float(value), "gradient": float(optax.tree.norm(gradient))}

    return Entry(lambda: jax.block_until_ready(steps(params, data)), answer, work.steps)


def _helmholtz(work: Pinn, u: Any, params: Any, method: str) -> tuple[Any, dict, Any]:
    box = {"dim": 2, "min_pts": work.low, "max_pts": work.high}
    data = jinns.data.CubicMeshPDEStatio(key=jax.random.key(1), n=work.count, nb=work.count, **box)
    loss = jinns.loss.LossPDEStatio(
        u=u,
        dynamic_loss=Helmholtz(method=method),
        boundary_condition=jinns.loss.Dirichlet(),
        loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=work.weight, boundary_loss=1 / 4),
        params=params,
    )
    ours = work.inside, np.stack(np.split(work.fitted[0], 4), axis=-1)
    return (
        loss,
        {"data": data},
        eqx.tree_at(lambda b: (b.domain_batch, b.border_batch), data.get_batch()[1], ours),
    )


def _wake(work: Pinn, u: Any, params: Any, method: str) -> tuple[Any, dict, Any]:
    box = {
        "dim": 2,
        "min_pts": work.low[1:],
        "max_pts": work.high[1:],
        "tmin": work.low[0],
        "tmax": work.high[0],
    }
    data = jinns.data.CubicMeshPDENonStatio(key=jax.random.key(1), n=work.count, ni=4, **box)
    points, targets = map(jnp.asarray, work.fitted)
    readings = jinns.data.DataGeneratorObservations(
        key=jax.random.key(2), observed_pinn_in=points, observed_values=targets
    )
    loss = jinns.loss.LossPDENonStatio(
        u=u,
        dynamic_loss=NavierStokes(),
        obs_slice=jnp.s_[:2],
        loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=work.weight, observations=1.0),
        params=params,
    )
    batch = eqx.tree_at(lambda b: b.domain_batch, data.get_batch()[1], work.inside)
    return (
        loss,
        {"data": data, "obs_data": readings},
        jinns.data.append_obs_batch(batch, readings.get_batch()[1]),
    )
