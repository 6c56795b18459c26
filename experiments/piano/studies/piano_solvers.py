"""The generators' cost in 1-D, and their error in 2-D by refinement at the smallest viscosity."""

import time
from functools import partial

import numpy as np
from scipy.signal import resample

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table

NAME = "piano_solvers"
VISCOSITY = 1e-5
# Trajectories to time; the grids, of which the last is the reference; the times compared.
SIZES = {
    "smoke": (2, (8, 16), (0.5,)),
    "cpu": (1400, (64, 128, 256, 512), (2, 10, 20, 24)),
    "paper": (1400, (64, 128, 256, 1024), (2, 10, 20, 24)),
}


def generation_seconds(n: int) -> Figures:
    seconds = {}
    for name in "e1", "e2", "e3":
        began = time.monotonic()
        jp.datasets.generate(name, n=n, frames=240)
        seconds[name] = time.monotonic() - began
    return seconds


def refinement(grids: tuple[int, ...], times: tuple[float, ...]) -> Figures:
    """One start, which the coarsest grid holds exactly, is solved on each grid and compared on that one."""
    coarsest = grids[0]
    start = jp.datasets.generate("e4", n=1, frames=1, points=coarsest, solver_points=coarsest).values[
        0, 0, ..., 0
    ]

    def solve(points: int, **options: float) -> np.ndarray:
        diagonal = 2 * np.pi * np.indices((points, points)).sum(axis=0) / points
        w0 = resample(resample(start.astype(float), points, axis=0), points, axis=1)
        force = 0.1 * (np.sin(diagonal) + np.cos(diagonal))
        w = jp.solvers.vorticity(w0, times, viscosity=VISCOSITY, force=force, **options)
        return w[:, :: points // coarsest, :: points // coarsest]

    fields = {points: solve(points) for points in grids}
    pairs = {
        f"{points} points against {grids[-1]}": (fields[points], fields[grids[-1]]) for points in grids[:-1]
    }
    pairs[f"{grids[-2]} points against half the step"] = fields[grids[-2]], solve(grids[-2], courant=1.0)
    return {title: jp.metrics.relative_l2(*pair, axis=(1, 2)).tolist() for title, pair in pairs.items()}


def cells(job: Job) -> list[Cell]:
    n, grids, times = SIZES[job.preset]
    return [
        Cell(f"{NAME}/seconds", {"n": n, "seed": 0}, partial(generation_seconds, n)),
        Cell(
            f"{NAME}/refinement",
            {"grids": grids, "times": times, "seed": 0},
            partial(refinement, grids, times),
        ),
    ]


def report(job: Job) -> str:
    n, _, times = SIZES[job.preset]
    lines = [
        [title, *(f"{error:.1e}" for error in errors)]
        for ours in job.figures([f"{NAME}/refinement"])
        for title, errors in ours.items()
    ]
    costs = [
        f"{n:,} trajectories take "
        + ", ".join(f"{s:.0f} s for {name.upper()}" for name, s in ours.items())
        + "."
        for ours in job.figures([f"{NAME}/seconds"])
    ]
    return "\n\n".join([table(["Relative l2 difference", *(f"t = {t}" for t in times)], lines), *costs])


if __name__ == "__main__":
    main(__doc__, cells, report)
