"""Neural operators: the spectral layer both ways, a training step, and a rollout."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.timing import Timing, compare
from jaxpde.nn import SpectralConv
from jaxpde.nn.fourier import faster_method, wavenumbers
from jaxpde.piano import Recipe
from jaxpde.piano.contrastive import Contrastive
from jaxpde.piano.pushforward import Pushforward
from jaxpde.piano.scaling import Changes
from jaxpde.piano.sizing import make_plan
from jaxpde.piano.splitting import split
from jaxpde.training.loop import run_chunk

Rows = list[tuple[str, Timing]]

# Batch, grid, modes, channels.
LAYERS = [
    (32, (64,), (16,), 32),
    (16, (1024,), (64,), 16),
    (8, (4096,), (1024,), 8),
    (8, (64, 64), (12, 12), 32),
    (2, (256, 256), (64, 64), 8),
]
WINDOW = 20
KEY = jax.random.key(0)


def spectral_layers() -> Rows:
    """Forward and backward, for the input as well as the kernel, in the layout that an FNO uses."""
    rows = []
    for batch, grid, modes, channels in LAYERS:
        x = jax.random.normal(jax.random.key(0), (*grid, batch, channels))
        calls = {
            method: gradient_call(SpectralConv(channels, modes, method, batch_axis=-2), x)
            for method in ("fft", "matmul")
        }
        size = f"{' x '.join(map(str, grid))} points, {modes[0]} modes"
        for method, timing in compare(calls).items():
            chosen = " (chosen)" if method == faster_method(wavenumbers(grid, modes)) else ""
            rows.append((f"spectral layer, {size}, {method}{chosen}", timing))
    return rows


def gradient_call(layer: SpectralConv, x: jax.Array) -> Callable[[], object]:
    gradient = jax.grad(lambda weights, x: jnp.sum(layer.apply(weights, x) ** 2), argnums=(0, 1))
    return partial(jax.jit(gradient), jax.jit(layer.init)(jax.random.key(1), x), x)


def operator_updates(values: np.ndarray, recipe: Recipe, invariants: tuple[str, ...], steps: int) -> partial:
    """The updates that `fit` runs: sampling, the push-forward calls, the gradient and AdamW."""
    data = split(values, WINDOW, values[:1])
    plan = make_plan(recipe, data, WINDOW, invariants)
    algorithm = Pushforward(
        values=jnp.asarray(values),
        embeddings=jnp.ones((len(values), 1, plan.architecture.embedding_size)),
        changes=Changes.of(values, WINDOW) if recipe.differences else None,
        architecture=plan.architecture,
        descent=plan.operator.descent,
        span=data.span,
        batch=plan.operator.batch,
        unroll=plan.unroll,
    )
    return partial(run_chunk, algorithm, algorithm.init(KEY), KEY, 0, steps, steps)


def encoder_updates(values: np.ndarray, recipe: Recipe, invariants: tuple[str, ...], steps: int) -> partial:
    plan = make_plan(recipe, split(values, WINDOW, values[:1]), WINDOW, invariants)
    shape, stage = plan.architecture.encoders[0], plan.encoders[0]
    algorithm = Contrastive(
        jnp.asarray(values), recipe.temperature, shape, stage.descent, WINDOW, plan.span, stage.batch
    )
    return partial(run_chunk, algorithm, algorithm.init(KEY), KEY, 0, steps, steps)


def training_step(grid: tuple[int, ...], steps: int) -> Rows:
    values = np.random.default_rng(0).standard_normal((12, 200, *grid, 1), np.float32)
    name = f"FNO training step, {' x '.join(map(str, grid))} points"
    return list(
        compare({name: operator_updates(values, Recipe(backbone="fno"), (), steps)}, steps, rounds=3).items()
    )


def rollout() -> Rows:
    """`Model.forecast` at the paper's size: scaling, embedding, mixing and 11 calls."""
    data = jp.datasets.generate("e1", n=200, frames=2 * WINDOW)
    model = jp.piano.fit(data, recipe=Recipe.paper(steps=1, batch=1, encoder_steps=0))
    jax.clear_caches()  # `fit` has compiled the embedding
    call = partial(model.forecast, data[:, :WINDOW], frames=11 * WINDOW)
    return list(compare({"PIANO rollout, 200 trajectories, 11 calls": call}, rounds=3).items())


def run() -> Rows:
    return [*spectral_layers(), *training_step((64,), 50), *training_step((64, 64), 10), *rollout()]
