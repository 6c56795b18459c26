"""The updates of `fit`, `Model.forecast`, and the spectral layer."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import optax

import jaxpde as jp
from benchmarks.drivers import Entry, added_seconds, jaxpde_checks
from benchmarks.works import Operator, Rollout, Spectral
from jaxpde.piano import Recipe


def train(work: Operator) -> Entry:
    """`fit` pads each axis, so it does a little more arithmetic than the peers."""
    sizes = {"width": work.width, "modes": work.modes, "batch": work.batch, "learning_rate": work.rate}
    data = jp.Trajectories(work.frames, "ntxy"[: work.frames.ndim])

    def fit(steps: int) -> None:
        options = {"validation": data[:1], "devices": jax.local_device_count()}
        jp.piano.fit(
            data, window=work.window, invariant=None, recipe=Recipe.paper(steps=steps, **sizes), **options
        )

    steps = 4 * work.steps
    return Entry(
        added_seconds(fit, 1, 1 + steps), lambda: jaxpde_checks.operator(work, Recipe.paper(**sizes)), steps
    )


def rollout(work: Rollout) -> Entry:
    window, frames = work.plain.window, work.calls * work.plain.window
    data = jp.datasets.generate("e1", n=work.plain.batch, frames=2 * window)
    recipe = Recipe.paper(steps=1, batch=1, encoder_steps=0)
    model = jp.piano.fit(data, window=window, validation=data[:2], recipe=recipe)
    jax.clear_caches()  # `fit` has compiled the embedding
    warnings.simplefilter("ignore", UserWarning)  # an untrained encoder finds much that is novel
    call = partial(model.forecast, data[:, :window], frames)
    return Entry(call, lambda: {"parameters": model.report.parameters, "frames": call().size})


def spectral_layer(work: Spectral, method: str) -> Entry:
    """In the layout that an FNO uses."""
    layer = jp.nn.SpectralConv(work.channels, (work.modes,) * len(work.grid), method, batch_axis=-2)
    x = jax.random.normal(jax.random.key(0), (*work.grid, work.batch, work.channels))
    gradient = jax.jit(jax.grad(lambda weights, x: jnp.sum(layer.apply(weights, x) ** 2), argnums=(0, 1)))
    weights = jax.jit(layer.init)(jax.random.key(1), x)

    def call() -> list:
        return jax.block_until_ready([gradient(weights, x) for _ in range(5)])

    return Entry(call, lambda: {"gradient": float(optax.tree.norm(call()[0]))}, 5)
