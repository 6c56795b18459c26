"""Whole runs at the papers' sizes, which need a GPU. Each takes whether to be `small` instead."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks.drivers import added_seconds
from benchmarks.elements import parts
from experiments.cells import Job
from experiments.lein import published
from experiments.lein.families import CONVECTION
from experiments.lein.fits import Fit, cells_of
from experiments.lein.methods import TABULATED, budget
from experiments.lein.rows import seeds

Figures = dict[str, Any]


def convection_error(solution: jp.Solution) -> float:
    x, t = np.meshgrid(np.linspace(0, 2 * np.pi, 256), np.linspace(0, 1, 100))
    exact = jp.equations.convection_solution(x, t, solution.coefficients["beta"])
    return float(np.abs(solution(x=x, t=t)["u"] - exact).mean())


def convection(small: bool) -> Figures:
    """LeIn-PINN's meta stage and its fit at a speed of 70, with compilation."""
    recipe = jp.pinn.Recipe.paper(**budget("smoke" if small else "paper", "convection", "full"))
    problem, began = jp.equations.convection(70), time.monotonic()
    tasks = [CONVECTION.task(case) for case in CONVECTION.tasks]
    start = jp.pinn.learn_init(problem, tasks, recipe=recipe, progress=False)
    solution = jp.pinn.solve(problem, init=start, progress=False)
    return {"seconds": time.monotonic() - began, "error": convection_error(solution)}


def table(small: bool) -> Figures:
    """LeIn-PINN's Table 1. On a GPU, the speeds and seeds of each method are one `vmap`."""
    methods = ["dynamic"] if small else [name for name in TABULATED if name not in ("default", "zero")]
    began, errors = time.monotonic(), {}
    with TemporaryDirectory() as folder:
        job = Job("smoke" if small else "paper", *[Path(folder)] * 4)
        for method in methods:
            speeds = published.BETAS[:1] if small else published.BETAS
            fits = [fit for speed in speeds for fit in seeds(Fit(job, CONVECTION, speed, method))]
            errors[method] = float(np.mean([cell.measure()["mae"] for cell in cells_of(fits)]))
            print(f"{method}: {errors[method]:.4f}, after {time.monotonic() - began:.0f} s", flush=True)
    return {"seconds": time.monotonic() - began, "mean errors": errors}


def e4(small: bool) -> Figures:
    """The time for a fifth of the paper's 1,000 training runs, and the updates of its recipe on them."""
    sizes = {"n": 6, "frames": 40, "points": 8, "solver_points": 8} if small else {"n": 200, "frames": 200}
    own = {"width": 2, "modes": 2, "batch": 2} if small else {}
    began, data = time.monotonic(), jp.datasets.generate("e4", **sizes)
    seconds, more = time.monotonic() - began, 20 if small else 200

    def fit(steps: int) -> None:
        recipe = jp.piano.Recipe.paper(steps=steps, encoder_steps=0, **own)
        jp.piano.fit(data, window=20, validation=data[:1], recipe=recipe, progress=False)

    fit(1)
    return {
        "seconds for each run": seconds / len(data),
        "updates each second": more / added_seconds(fit, 1, 1 + more)(),
    }


def elasticity(small: bool) -> Figures:
    """A million unknowns. The second solve finds its programs compiled."""
    case, seconds = parts.block((2, 2, 2) if small else (23, 23, 23)), []
    for _ in range(2):
        solution = jp.solve(case.problem, tolerance=0.1 if small else case.tolerance, progress=False)
        seconds.append(solution.report.seconds)
    return {"cold seconds": seconds[0], "seconds": seconds[1], "errors": case.score(solution)}


RUNS: dict[str, Callable[[bool], Figures]] = {
    run.__name__: run for run in (convection, table, e4, elasticity)
}
