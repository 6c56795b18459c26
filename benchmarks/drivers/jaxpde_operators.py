"""The updates of `fit`, through the loop that it runs, and `Model.forecast`."""

import warnings
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxpde as jp
from benchmarks.drivers import Entry
from benchmarks.works import Operator, Rollout, Spectral
from experiments.piano.stages import operator_of
from experiments.timing import training
from jaxpde.piano import Recipe
from jaxpde.piano.networks.forecaster import Forecaster, Weights
from jaxpde.piano.train.pushforward import Pushforward


def train(work: Operator) -> Entry:
    sizes = {"width": work.width, "modes": work.modes, "batch": work.batch, "learning_rate": work.rate}
    stage = operator_of(work.frames[..., None], Recipe.paper(**sizes), work.window)
    stage = replace(stage, forecaster=Forecaster(replace(stage.forecaster.architecture, padding=0), None))
    names = "lift", *(f"pointwise_{layer}" for layer in range(4)), "hidden", "output"
    params = {name: {"kernel": k, "bias": b} for name, (k, b) in zip(names, work.layers, strict=True)}
    for layer, kernel in enumerate(work.kernels):
        params[f"spectral_{layer}"] = {"kernel": np.concatenate([kernel.real, kernel.imag], axis=-1)}
    weights = Weights({"params": params})

    def answer() -> dict[str, float]:
        batch = stage.sample(jax.random.key(0), runs=jnp.arange(work.batch))
        loss, gradient = jax.jit(Pushforward.loss_and_gradient)(stage, weights, batch)
        return {"loss": float(loss), "gradient": float(optax.tree.norm(gradient.operator["params"]["lift"]))}

    return Entry(training(stage, stage.start(weights), work.steps), answer, work.steps)


def rollout(work: Rollout) -> Entry:
    window, frames = work.plain.window, work.calls * work.plain.window
    data = jp.datasets.generate("e1", n=work.plain.batch, frames=2 * window)
    recipe = Recipe.paper(steps=1, batch=1, encoder_steps=0)
    model = jp.piano.fit(data, window=window, validation=data[:2], recipe=recipe)
    jax.clear_caches()  # `fit` has compiled the embedding
    warnings.simplefilter("ignore", UserWarning)  # an untrained encoder finds much that is novel
    call = partial(model.forecast, data[:, :window], frames)
    return Entry(call, lambda: {"parameters": model.report.parameters, "frames": call().size})


def epoch(work: Operator, trajectories: int) -> Entry:
    """The default recipe's updates, as many as draw each trajectory once."""
    values = np.resize(work.frames[..., None], (trajectories, 2 * work.window, *work.grid, 1))
    stage = operator_of(values, Recipe(), work.window, ("temporal",))
    return Entry(training(stage, stage.init(jax.random.key(0)), trajectories // stage.settings.batch), dict)


def spectral_layer(work: Spectral, method: str) -> Entry:
    """In the layout that an FNO uses."""
    layer = jp.nn.SpectralConv(work.channels, (work.modes,) * len(work.grid), method, batch_axis=-2)
    x = jax.random.normal(jax.random.key(0), (*work.grid, work.batch, work.channels))
    gradient = jax.jit(jax.grad(lambda weights, x: jnp.sum(layer.apply(weights, x) ** 2), argnums=(0, 1)))
    weights = jax.jit(layer.init)(jax.random.key(1), x)

    def call() -> list:
        return jax.block_until_ready([gradient(weights, x) for _ in range(5)])

    return Entry(call, lambda: {"gradient": float(optax.tree.norm(call()[0]))}, 5)


def product(size: int) -> Entry:
    """Of two square float32 matrices, in full precision."""
    matrix, multiply = jnp.ones((size, size)), jax.jit(partial(jnp.matmul, precision="highest"))
    return Entry(lambda: jax.block_until_ready([multiply(matrix, matrix) for _ in range(4)]), dict, 4)
