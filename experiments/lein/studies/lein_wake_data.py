"""Generate the cylinder wakes with ngsolve, into RUNS/wakes-PRESET, and check them."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.lein import wakes

NAME = "lein_wake_data"
X, Y = np.linspace(2, 6, 65), np.linspace(-1.5, 1.5, 49)
# By Reynolds number. Faster flows have thinner layers: at 1,000 a cell of 0.18 sheds 6% too often.
CELLS = {100: 0.299, 200: 0.256, 300: 0.235, 400: 0.22, 500: 0.21, 600: 0.201, 800: 0.165, 1000: 0.14}


def settings(job: Job) -> dict[int, dict[str, Any]]:
    if job.preset == "smoke":
        return {100: {"cell": 0.8, "settle": 5, "frames": 17, "interval": 0.1}}
    finer = {"cpu": 1, "paper": 0.7}[job.preset]
    return {
        reynolds: {"cell": cell * finer, "settle": 25, "frames": 51, "interval": 0.1}
        for reynolds, cell in CELLS.items()
    }


def generated(job: Job) -> Path:
    return job.runs / f"wakes-{job.preset}"


def measure(job: Job, reynolds: int) -> Figures:
    wake = jp.solvers.cylinder_wake(reynolds, X, Y, **settings(job)[reynolds])
    wakes.save(wake, generated(job))
    return {"reynolds": reynolds, "strouhal": wake.strouhal}


def cells(job: Job) -> list[Cell]:
    return [Cell(f"{NAME}/re{re}", own, partial(measure, job, re)) for re, own in settings(job).items()]


def report(job: Job) -> str:
    """Of the wakes that this job generated, and else of the committed ones."""
    rows = []
    for found in job.figures(cell.name for cell in cells(job)):
        reynolds = found["reynolds"]
        own = (generated(job) / f"re{reynolds}.npz").exists()
        wake = wakes.load(reynolds, generated(job) if own else wakes.SAMPLES)
        advection, viscosity = wakes.fitted_coefficients(wake)
        strouhal = f"{wake.strouhal:.3f} ({wakes.expected_strouhal(reynolds):.3f})"
        rows.append([str(reynolds), strouhal, f"{advection:.4f}", f"{viscosity * reynolds:.3f}"])
    return table(["Re", "Strouhal number (expected)", "Fitted advection", "Fitted viscosity times Re"], rows)


if __name__ == "__main__":
    main(__doc__, cells, report)
