"""LeIn-PINN's Table 12: the time and memory of each stage on convection. Use an idle machine."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.lein import published
from experiments.lein.families import CONVECTION
from experiments.lein.fits import Fit
from experiments.memory import peak_megabytes

NAME = "lein_costs"
STAGES = {"meta": "Learning the start", "learned": "A fit from it", "xavier": "A fit from a Xavier start"}


def run(job: Job, stage: str) -> Figures:
    """With no checkpoints to resume from. What a start holds does not change a fit's cost."""
    fit = Fit(job, CONVECTION, 70, "lein")
    learn = partial(jp.pinn.learn_init, fit.problem, list(map(CONVECTION.task, CONVECTION.tasks)))
    start = learn(recipe=replace(fit.recipe, meta_steps=1, inner_steps=0)) if stage == "learned" else None
    began = time.monotonic()
    if stage == "meta":
        learn(recipe=fit.recipe)
    else:
        jp.pinn.solve(fit.problem, init=start, recipe=fit.recipe)
    return {"minutes": (time.monotonic() - began) / 60, "megabytes": peak_megabytes()}


def in_a_new_process(job: Job, stage: str) -> Figures:
    """So that it compiles for itself and has a peak of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run, job, stage).result()


def cells(job: Job) -> list[Cell]:
    settings = Fit(job, CONVECTION, 70, "lein").settings
    return [Cell(f"{NAME}/{stage}", settings, partial(in_a_new_process, job, stage)) for stage in STAGES]


def report(job: Job) -> str:
    rows = [
        [STAGES[stage], f"{ours['minutes']:.1f} ({minutes})", f"{ours['megabytes']:.0f} ({megabytes})"]
        for stage, (minutes, megabytes) in published.TABLE_12.items()
        for ours in job.figures([f"{NAME}/{stage}"])
    ]
    return table(["Stage", "Minutes", "Peak memory, MB"], rows)


if __name__ == "__main__":
    main(__doc__, cells, report)
