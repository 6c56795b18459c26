"""A tiny run of each kind, as a function of `fit`'s or `solve`'s options. Each returns its answers."""

from functools import cache

import jax.numpy as jnp
import numpy as np

import jaxpde as jp

X = np.linspace(0, 1, 7)
PROBLEM = jp.Problem(
    domain=jp.Box(x=(0, 1)),
    fields=("u",),
    coefficients={"rate": 2.0},
    residual=lambda at, c: at.u_x - c["rate"] * jnp.cos(at.u),
    conditions={"start": jp.Condition("x_min", lambda at, c: at.u)},
)
# No count here divides by two or by three devices.
ADAM = jp.pinn.Recipe.paper(
    steps=12, meta_steps=12, tasks_per_step=5, inner_rate=0.1, hidden=(4,), points=25, precision="float64"
)
GAUSS_NEWTON = jp.pinn.Recipe(steps=24, hidden=(3,), points=25, tolerance=1e-12)
PIANO = jp.piano.Recipe(
    equation=False,
    backbone="fno",
    encoder="gated",
    steps=12,
    batch=5,
    encoder_steps=12,
    encoder_batch=7,
    width=2,
    modes=2,
)


def waves():
    """Not of whole periods: Adam would magnify the rounding in gradients that symmetry makes zero."""
    n, t, x = np.ogrid[:8, :8, :8]
    return jp.Trajectories(np.sin(x / 2 - (0.1 + n / 10) * t + n), "n t x")


def adam(**options):
    solution = jp.pinn.solve(PROBLEM, recipe=ADAM, progress=False, **options)
    return np.r_[solution(x=X)["u"], solution.history["loss"]]


def gauss_newton(**options):
    solution = jp.pinn.solve(PROBLEM, recipe=GAUSS_NEWTON, progress=False, **options)
    return np.r_[solution(x=X)["u"], solution.history["loss"]]


def meta(**options):
    tasks = [{"rate": rate} for rate in range(6)]
    return jp.pinn.learn_init(PROBLEM, tasks, recipe=ADAM, progress=False, **options).history["loss"]


def piano(**options):
    model, history = jp.piano.fit(waves(), window=2, recipe=PIANO, **options), waves()[:2, :2]
    return np.r_[model.forecast(history, 3).ravel(), model.embed(history).ravel()]


def generated(checkpoint_dir):
    return jp.datasets.generate("e1", n=101, frames=2, points=8, cache_dir=checkpoint_dir).values


RUNS = {run.__name__: run for run in (adam, gauss_newton, meta, piano)}


@cache
def unbroken(name):
    return RUNS[name]()
