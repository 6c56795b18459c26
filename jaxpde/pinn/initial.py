"""The model from which training starts."""

import jax.numpy as jnp
import numpy as np

from jaxpde.nn.mlp import MLP
from jaxpde.physics.problem import Problem
from jaxpde.pinn.model import Model, Scales, cast
from jaxpde.pinn.run import Run


def initial_model(problem: Problem, run: Run, starts: tuple[Model, ...]) -> Model:
    if starts:
        return starts[0]
    inputs, outputs = len(problem.domain.coordinates), len(problem.fields)
    network = run.recipe.network or MLP(run.recipe.hidden or (50,) * 5, outputs)
    params = network.init(run.key("network"), jnp.zeros(inputs))["params"]
    scales = Scales(
        np.zeros(inputs), np.ones(inputs), np.zeros(outputs), np.ones(outputs), np.zeros(outputs), {}, {}
    )
    return cast(Model({"network": params, "unknowns": {}}, scales, problem._names, network), "float64")
