"""Check and time JAX's default device. Each command ends within ten minutes.

PyTorch and neuraloperator are the peers, if they are installed. The exit status is 1 if a check fails or
the time runs out.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

import jaxpde as jp
from benchmarks import works
from benchmarks.forecasting import systems
from benchmarks.speed import paper_scale, tables
from benchmarks.speed.arena import OURS, own_process, within
from benchmarks.speed.races import RACES
from experiments.results import write_result

TIMED = {"pinn-steps": ("adam-helmholtz", "meta", "adam-wake"), "fno-steps": ("fno-2d", "fno-1d", "rollout")}
_SMALL_PINN = replace(works.HELMHOLTZ, widths=(2, 8, 1), count=32)
SMALL_WORKS = {
    "adam-helmholtz": _SMALL_PINN,
    "fno-1d": works.Operator((8,), width=4, modes=2, batch=2, steps=5),
}
QUICK = ("spectral layer",)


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


def default_solve() -> float:
    """The mean absolute error of convection at a speed of 80, on all the devices."""
    solution = jp.pinn.solve(jp.equations.convection(80), progress=False, devices=jax.device_count())
    return paper_scale.convection_error(solution)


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
    "default solve": (default_solve, 1e-6),
    "patches and a family": (family, 1e-5),
    "forecasts by an FNO": (partial(forecasts, "fno"), 0.7),
    "forecasts by the default network": (partial(forecasts, "gated"), 0.3),
    "forecasts by an equation": (equation, 1e-3),
    "a forecast's rounding": (forecast_rounding, 2e-5),
}


def _checked(check: Callable[[], float], most: float) -> dict[str, Any]:
    began = time.monotonic()
    error = _in_own_process(check)
    return {"error": error, "passed": error <= most, "seconds": round(time.monotonic() - began, 1)}


def _in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """This process must leave the device's memory to the others."""
    with own_process() as process:
        return process.submit(function, *arguments).result()


def _race(name: str, small: bool) -> dict[str, Any]:
    race = RACES[name].among(OURS, "PyTorch", "neuraloperator")
    return replace(race, work=SMALL_WORKS[name]).run(1) if small else race.run(3)


def jobs(command: str, small: bool) -> dict[str, Callable[[], dict[str, Any]]]:
    if command == "checks":
        return {
            name: partial(_checked, *check) for name, check in CHECKS.items() if not small or name in QUICK
        }
    if command in TIMED:
        return {
            name: partial(_race, name, small) for name in TIMED[command] if not small or name in SMALL_WORKS
        }
    return {command: partial(_in_own_process, paper_scale.RUNS[command], small)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", nargs="?", default="checks", choices=["checks", *TIMED, *paper_scale.RUNS])
    parser.add_argument("--small", action="store_true", help="at a size that only shows that it runs")
    parser.add_argument("--results", type=Path, default=Path("runs"), help="the JSON goes in RESULTS/device")
    parser.add_argument("--max-seconds", type=float, default=570, help="stop after this long")
    given = parser.parse_args(arguments)
    folder, deadline = given.results / "device", time.monotonic() + given.max_seconds
    passed = True
    for name, job in jobs(given.command, given.small).items():
        began = time.monotonic()
        if (figures := within(deadline - began, job)) is None:
            print(f"{name}: out of time", flush=True)
            passed = False
            continue
        path, settings = folder / f"{name.replace(' ', '-')}.json", {"benchmark": name, "small": given.small}
        _in_own_process(write_result, path, settings, figures, time.monotonic() - began)
        passed &= figures.get("passed", True)
        print(f"{name}: {'timed' if 'contenders' in figures else figures}", flush=True)
    if given.command in TIMED:
        print(tables.ratios(folder))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
