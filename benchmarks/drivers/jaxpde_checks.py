"""Our loss and gradient at a work's own weights, which a peer must match. Nothing here is timed.

No public call takes raw weights, so this is the one driver that reaches inside the library.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxpde as jp
from benchmarks.works import Meta, Operator, Pinn
from experiments.piano.stages import operator_of
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights
from jaxpde.pinn.gradient.objective import Objective
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.run import Run


def pinn(
    work: Pinn, problem: jp.Problem, recipe: jp.pinn.Recipe, meta: Meta | None = None
) -> dict[str, float]:
    (points, targets), run = work.fitted, Run.begin(problem.formulation, recipe, 0)
    rows = {"residual": {"point": work.inside}}
    if work.name == "wake":
        rows["observations"] = {"point": points, "target": targets, "seen": np.ones_like(targets)}
    else:
        rows["walls"] = {"point": points}
    with jax.enable_x64():
        objective = Objective.build(problem.formulation, fresh_model(problem.formulation, run), run)
    layers = {f"layer_{i}": {"kernel": kernel, "bias": bias} for i, (kernel, bias) in enumerate(work.layers)}
    given = {name: value for name, value in problem.coefficients.items() if not isinstance(value, jp.Unknown)}
    rows, known = jax.tree.map(jnp.asarray, (rows, given))

    def loss(params: dict) -> jax.Array:
        if meta is None:
            return objective.loss(params, known, rows)[0]
        members = [given | {"a1": a, "a2": b} for a, b in meta.tasks]
        tasks = jax.tree.map(lambda *own: jnp.array(own, jnp.float32), *members)
        return jp.optim.maml_loss(
            lambda own, task, _: objective.loss(own, task, rows),
            params,
            tasks,
            jax.random.key(0),
            inner_rate=meta.inner_rate,
        )[0]

    value, gradient = jax.jit(jax.value_and_grad(loss))({**objective.model.params, "network": layers})
    return {"loss": float(value), "gradient": float(optax.tree.norm(gradient))}


def operator(work: Operator, recipe: jp.piano.Recipe) -> dict[str, float]:
    """Without the padding that `fit` adds and the peers lack."""
    stage = operator_of(work.frames[..., None], recipe, work.window)
    stage = replace(stage, forecaster=Forecaster(replace(stage.forecaster.architecture, padding=0), None))
    names = "lift", *(f"pointwise_{layer}" for layer in range(4)), "hidden", "output"
    params = {name: {"kernel": k, "bias": b} for name, (k, b) in zip(names, work.layers, strict=True)}
    for layer, kernel in enumerate(work.kernels):
        params[f"spectral_{layer}"] = {"kernel": np.concatenate([kernel.real, kernel.imag], axis=-1)}
    batch = stage.sample(jax.random.key(0), runs=jnp.arange(work.batch))
    loss, gradient = jax.jit(type(stage).loss_and_gradient)(stage, NetworkWeights({"params": params}), batch)
    return {"loss": float(loss), "gradient": float(optax.tree.norm(gradient.operator["params"]["lift"]))}
