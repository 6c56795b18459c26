"""The default model of E1 on the forces cos 4x and sin 4x: its novelty, and three ways to adapt it."""

import time
import warnings
from functools import partial

import numpy as np

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano.defaults import Fit
from experiments.piano.presets import PRESETS, WINDOW
from experiments.piano.runs import TEST, TRAINING
from experiments.piano.scores import forecast_errors

NAME = "piano_adaptation"
WAYS = {
    "none": "No adaptation",
    "context": "Only the context",
    "weights": "Fine-tuning, the default",
    "meta": "Fine-tuning from a start learned by MAML and GLO",
}
FORCES = {"14": "cos 4x", "15": "sin 4x"}
EXAMPLES_SEED = 4


def novelty(job: Job) -> Figures:
    fit = Fit(job, "e1")
    model, parts = fit.trained(), {"usual": fit.data(TEST), "unseen": fit.data(TEST, unseen=True)}
    return {name: float(np.mean(model.novelty(part[:, :WINDOW]) > 1)) for name, part in parts.items()}


def adapted(job: Job, way: str) -> Figures:
    """One example of a force, and errors on the other trajectories with that force."""
    fit, study, steps = Fit(job, "e1"), PRESETS[job.preset]["e1"], 2 if job.preset == "smoke" else None
    frames, test, model = study.frames[0], fit.data(TEST, unseen=True), fit.trained()
    pool = jp.datasets.generate("e1", n=16, frames=frames, seed=EXAMPLES_SEED, unseen=True, **study.grid)
    if way == "meta":
        model = model.meta_train(fit.data(TRAINING), steps=steps, progress=True)
    figures: Figures = {"seconds": 0}
    for force in np.unique(test.parameters["force"]).tolist():
        example, began = pool[pool.parameters["force"] == int(force)][:1], time.process_time()
        part = "context" if way == "context" else "weights"
        own = model if way == "none" else model.adapt(example, part=part, steps=steps)
        figures["seconds"] = max(figures["seconds"], time.process_time() - began)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            figures[force] = forecast_errors(own, test[test.parameters["force"] == force], frames)[
                "training_l2"
            ]
    return figures


def cells(job: Job) -> list[Cell]:
    settings = {"examples": 1, "examples_seed": EXAMPLES_SEED, "seed": 0}
    ways = [Cell(f"{NAME}/{way}", settings, partial(adapted, job, way)) for way in WAYS]
    return [Cell(f"{NAME}/novelty", {"seed": 0}, partial(novelty, job)), *ways]


def report(job: Job) -> str:
    lines = [
        [
            title,
            *(f"{100 * ours[force]:.2f}" if force in ours else "" for force in FORCES),
            f"{ours['seconds']:.0f}",
        ]
        for way, title in WAYS.items()
        for ours in job.figures([f"{NAME}/{way}"])
    ]
    flagged = [
        f"Novelty is above 1 for {ours['unseen']:.1%} of the histories with these forces, "
        f"and for {ours['usual']:.1%} of the usual ones."
        for ours in job.figures([f"{NAME}/novelty"])
    ]
    return "\n\n".join([*flagged, table(["From one example", *FORCES.values(), "Seconds"], lines)])


if __name__ == "__main__":
    main(__doc__, cells, report)
