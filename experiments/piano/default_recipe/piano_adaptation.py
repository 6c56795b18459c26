"""The default models of E1 and E4 on physics that they never saw: their novelty, and three ways to adapt."""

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
# For each data set, the examples to adapt to, and its kinds of unseen physics with their forces.
EXAMPLES = {"e1": 1, "e4": 5}
KINDS = {"e1": {"E1, cos 4x": 14, "E1, sin 4x": 15}, "e4": {"E4, viscosity 0.01 to 0.1": None}}
EXAMPLES_SEED = 4


def data_sets(job: Job) -> list[str]:
    return ["e1"] if job.preset == "smoke" else list(KINDS)


def of_kind(data: jp.Trajectories, force: int | None) -> jp.Trajectories:
    return data if force is None else data[data.parameters["force"].astype(int) == force]


def novelty(fit: Fit) -> Figures:
    model, parts = fit.trained(), {"usual": fit.data(TEST), "unseen": fit.data(TEST, unseen=True)}
    return {name: float(np.mean(model.novelty(part[:, :WINDOW]) > 1)) for name, part in parts.items()}


def adapted(fit: Fit, way: str) -> Figures:
    """Examples of one kind, and errors on other trajectories of that kind."""
    name, study = fit.data_set, PRESETS[fit.job.preset][fit.data_set]
    frames, model, steps = study.frames[0], fit.trained(), 2 if fit.job.preset == "smoke" else None
    pool = jp.datasets.generate(name, n=8, frames=frames, seed=EXAMPLES_SEED, unseen=True, **study.grid)
    if way == "meta":
        model = model.meta_train(fit.data(TRAINING), steps=steps, progress=True)
    figures: Figures = {"seconds": 0}
    for title, force in KINDS[name].items():
        examples, test = of_kind(pool, force)[: EXAMPLES[name]], of_kind(fit.data(TEST, unseen=True), force)
        part, began = "context" if way == "context" else "weights", time.process_time()
        own = model if way == "none" else model.adapt(examples, part=part, steps=steps)
        figures["seconds"] = max(figures["seconds"], time.process_time() - began)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            figures[title] = forecast_errors(own, test, frames)["training_l2"]
    return figures


def cells(job: Job) -> list[Cell]:
    listed, ways = [], ["meta"] if job.preset == "smoke" else WAYS
    for name in data_sets(job):
        fit, settings = (
            Fit(job, name),
            {"examples": EXAMPLES[name], "examples_seed": EXAMPLES_SEED, "seed": 0},
        )
        listed.append(Cell(f"{NAME}/{name}-novelty", {"seed": 0}, partial(novelty, fit)))
        listed += [Cell(f"{NAME}/{name}-{way}", settings, partial(adapted, fit, way)) for way in ways]
    return listed


def report(job: Job) -> str:
    flagged = [
        [name.upper(), f"{ours['unseen']:.1%}", f"{ours['usual']:.1%}"]
        for name in data_sets(job)
        for ours in job.figures([f"{NAME}/{name}-novelty"])
    ]
    kinds, lines = [title for name in data_sets(job) for title in KINDS[name]], []
    for way, title in WAYS.items():
        if found := job.figures(f"{NAME}/{name}-{way}" for name in data_sets(job)):
            errors = {kind: f"{100 * error:.2f}" for ours in found for kind, error in ours.items()}
            seconds = max(ours["seconds"] for ours in found)
            lines.append([title, *(errors.get(kind, "-") for kind in kinds), f"{seconds:.0f}"])
    shares = table(["Novelty above 1", "Unseen physics", "Usual physics"], flagged)
    return f"{shares}\n\n{table(['Test l2', *kinds, 'Most seconds'], lines)}"


if __name__ == "__main__":
    main(__doc__, cells, report)
