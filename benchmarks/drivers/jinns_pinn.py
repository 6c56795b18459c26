"""jinns' `solve`, on its own data generators and losses."""

import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax

from benchmarks.drivers import Entry
from benchmarks.equations import constrained, features, helmholtz, navier_stokes, scaled_residual
from benchmarks.works import Pinn, Sprint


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


class Scaled(jinns.loss.PDEStatio):
    name: str = eqx.field(static=True, kw_only=True)

    def equation(self, x: jax.Array, u: Any, params: Any) -> jax.Array:
        slopes, bends = jax.jacrev(u)(x, params), jax.hessian(u)(x, params)
        derivatives = lambda i, j: slopes[i, j], lambda i, j: bends[i, j, j]
        return scaled_residual(self.name, x[:1], x[1:], u(x, params), *derivatives, jnp.sin).reshape(1)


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


def sprint(work: Sprint, optimizer: str) -> Iterator[Callable]:
    """Natural gradients or self-scaled Broyden, in float64."""
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", True)
    u, weights = network(
        (3, 32, 32, 1),
        "PDEStatio",
        jnp.sin,
        input_transform=lambda x, _: jnp.stack(features(work.name, *x, jnp)),
        output_transform=lambda x, y, _: constrained(work.name, *x, y, jnp),
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    box = {"dim": 2, "min_pts": work.low, "max_pts": work.high}
    data = jinns.data.CubicMeshPDEStatio(key=jax.random.key(work.seed), n=work.count, **box)
    weight = jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0)
    loss = jinns.loss.LossPDEStatio(
        u=u, dynamic_loss=Scaled(name=work.name), loss_weights=weight, params=params
    )
    options = {"loss": loss, "verbose": False, "ahead_of_time": False} | _second_order(optimizer)

    @jax.jit
    def steps(params: Any, state: Any) -> tuple[Any, Any]:
        result = jinns.solve(init_params=params, opt_state=state, data=data, **options)
        return result[0], result[5]

    state, predict = options["optimizer"].init(params), jax.jit(jax.vmap(u, (0, None)))
    while True:
        params, state = jax.block_until_ready(steps(params, state))
        yield lambda points, params=params: predict(points, params)


def _second_order(name: str) -> dict[str, Any]:
    if name == "natural gradient":
        search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
        return {"optimizer": jinns.optimizers.vanilla_ngd(linesearch=search, gram_reg=1e-7), "n_iter": 10}

    def callback_value_fn(params: Any, batch: Any, loss: Any) -> jax.Array:
        return loss.evaluate(params, batch)[0]

    def callback_grad_fn(params: Any, batch: Any, loss: Any) -> Any:
        return jax.grad(lambda own: loss.evaluate(own, batch)[0])(params)

    variables = {"value": "train_loss_value", "grad_pt": "grads", "batch": "batch", "loss": "loss"}
    extras = {name: jinns.solver.GetJinnsVariableName(local) for name, local in variables.items()}
    return {
        "optimizer": jinns.optimizers.scale_by_SSBroyden_family(),
        "n_iter": 100,
        "extra_optax_args_and_kwargs": extras | {"value_fn": callback_value_fn, "grad_fn": callback_grad_fn},
    }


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
