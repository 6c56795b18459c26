"""Check and time JAX's default device, in minutes on a GPU: python -m benchmarks.device

It needs no extra. Plain PyTorch is the peer, if it is installed. The exit status is 1 unless all checks pass.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

import jaxpde as jp
from benchmarks.forecasting import systems
from benchmarks.speed import tables
from benchmarks.speed.arena import OURS, own_process, within
from benchmarks.speed.races import RACES
from experiments.results import write_result

TIMED = "adam-helmholtz", "meta", "fno-2d", "rollout", "adam-wake", "fno-1d"


def second_derivatives() -> float:
    """A float32 loss against float64. Products rounded to 10 bits would fail."""
    problem = jp.equations.helmholtz(1, 1)
    start = jp.pinn.solve(problem, recipe=jp.pinn.Recipe.paper(steps=300), progress=False)
    recipes = (jp.pinn.Recipe.paper(steps=1, precision=precision) for precision in ("float32", "float64"))
    single, double = (
        jp.pinn.solve(problem, init=start, recipe=recipe, progress=False).history["loss"][0]
        for recipe in recipes
    )
    return float(abs(single / double - 1))


def spectral_layer() -> float:
    """By matrix products against by FFT."""
    x = jax.random.normal(jax.random.key(0), (2, 32, 32, 4))
    layers = [jp.nn.SpectralConv(4, (6, 6), method) for method in ("matmul", "fft")]
    weights = layers[0].init(jax.random.key(1), x)
    by_products, by_fft = (np.asarray(layer.apply(weights, x)) for layer in layers)
    return float(np.linalg.norm(by_products - by_fft) / np.linalg.norm(by_fft))


def convection(beta: float, recipe: jp.pinn.Recipe, learned: bool = False) -> float:
    """The mean absolute error of a solve on all the devices."""
    problem, options = jp.equations.convection(beta), {"progress": False, "devices": jax.device_count()}
    tasks = [{"beta": easy} for easy in (5, 10, 15, 20, 25)]
    start = jp.pinn.learn_init(problem, tasks, recipe=recipe, **options) if learned else None
    solution = jp.pinn.solve(problem, init=start, recipe=recipe, **options)
    x, t = np.meshgrid(np.linspace(0, 2 * np.pi, 256), np.linspace(0, 1, 100))
    return float(np.abs(solution(x=x, t=t)["u"] - jp.equations.convection_solution(x, t, beta)).mean())


def forecasts(backbone: str) -> float:
    """A short fit's validation error over that of persistence."""
    recipe = jp.piano.Recipe(equation=False, backbone=backbone, steps=300, encoder_steps=100)
    report = jp.piano.fit(
        jp.datasets.generate("e1", n=60, frames=60), recipe=recipe, devices=jax.device_count()
    ).report
    return report.validation_error / report.persistence_error


def forecast_rounding() -> float:
    """A model with an input, on this device against the CPU. Products rounded to 10 bits would fail."""
    data, recipe = (
        systems.forced_burgers(24, 30, 0, periodic=False),
        jp.piano.Recipe(equation=False, steps=200, encoder_steps=50),
    )
    model, request = jp.piano.fit(data, window=5, inputs=["force"], recipe=recipe), (data[:4, :5], 10)
    here = np.asarray(model.function(*request, inputs=data[:4, 5:]))
    with TemporaryDirectory() as folder, jax.default_device(jax.devices("cpu")[0]):
        model.save(folder)
        return float(jp.metrics.relative_l2(here, jp.load(folder).forecast(*request, inputs=data[:4, 5:])))


def equation() -> float:
    """The validation error on Kuramoto-Sivashinsky, over a short span."""
    recipe = jp.piano.Recipe(encoder_steps=10)
    return jp.piano.fit(
        systems.kuramoto_sivashinsky(24, 24, 0), window=6, recipe=recipe
    ).report.validation_error


def family() -> float:
    """The slope of a cooling fin's tip in its coefficient, by `jax.grad`, against the closed form."""
    fin = jp.Problem(
        domain=jp.Box(x=(0, 1)),
        fields=("u",),
        coefficients={"m": jp.Range(1, 2)},
        residual=lambda at, c: at.u_xx - c["m"] ** 2 * at.u,
        conditions={
            "root": jp.Condition("x_min", lambda at, c: at.u - 1),
            "tip": jp.Condition("x_max", lambda at, c: at.u_x),
        },
    )
    solution = jp.solve(fin, tolerance=1e-8, progress=False)
    slope = jax.grad(lambda m: solution.function(x=1.0, m=m)["u"])(1.5)
    return abs(float(slope) + math.tanh(1.5) / math.cosh(1.5))


# Each check's error, and the most that it may be.
CHECKS: dict[str, tuple[Callable[[], float], float]] = {
    "second derivatives": (second_derivatives, 1e-4),
    "spectral layer": (spectral_layer, 3e-3),
    "default solve": (partial(convection, 80, jp.pinn.Recipe()), 1e-6),
    "patches and a family": (family, 1e-5),
    "forecasts by an FNO": (partial(forecasts, "fno"), 0.7),
    "forecasts by the default network": (partial(forecasts, "gated"), 0.3),
    "forecasts by an equation": (equation, 1e-3),
    "a forecast's rounding": (forecast_rounding, 2e-5),
}
PAPER_RUN = partial(convection, 70, jp.pinn.Recipe.paper(), learned=True)


def _checked(check: Callable[[], float], most: float) -> dict[str, Any]:
    with own_process() as process:
        began, error = time.monotonic(), process.submit(check).result()
    return {"error": error, "passed": error <= most, "seconds": round(time.monotonic() - began, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=Path, default=Path("runs"), help="the JSON goes in RESULTS/device")
    parser.add_argument("--max-seconds", type=float, default=420, help="stop after this long")
    given = parser.parse_args()
    folder, deadline = given.results / "device", time.monotonic() + given.max_seconds
    jobs = {
        **{name: partial(_checked, *check) for name, check in CHECKS.items()},
        **{name: partial(RACES[name].among(OURS, "PyTorch").run, 3) for name in TIMED},
        "the paper's convection run": partial(_checked, PAPER_RUN, math.inf),
    }
    passed = True
    for name, job in jobs.items():
        began = time.monotonic()
        if (figures := within(deadline - began, job)) is None:
            print(f"{name}: out of time", flush=True)
            passed &= name not in CHECKS
            continue
        with own_process() as process:  # this process must leave the device's memory to the others
            path = folder / f"{name.replace(' ', '-')}.json"
            process.submit(
                write_result, path, {"benchmark": name}, figures, time.monotonic() - began
            ).result()
        passed &= figures.get("passed", True)
        print(f"{name}: {figures if 'passed' in figures else 'timed'}", flush=True)
    print(tables.ratios(folder))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
