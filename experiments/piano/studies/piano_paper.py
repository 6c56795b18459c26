"""`Recipe.paper()` at its published size on E1: the test error against the operator's updates."""

import signal
import threading
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from matplotlib.figure import Figure

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano import published
from experiments.piano.runs import TEST, Run
from experiments.piano.scores import forecast_errors

NAME = "piano_paper"
MILESTONES = (2_000, 5_000, *range(10_000, 200_001, 10_000))
# The fit is stopped this often, as Ctrl-C would, to see how far it has come. It resumes exactly.
LEG_SECONDS = 240


def the_run(job: Job) -> Run:
    changes = {} if job.preset == "smoke" else asdict(jp.piano.Recipe.paper())
    return Run(job, "e1", variant="paper", changes=changes)


def trained_for(run: Run, updates: int) -> jp.piano.Model:
    """With the best weights of at least so many updates, or of all if the recipe stops before."""
    while True:
        # Until the operator's first checkpoint, the folder holds no model.
        with suppress(ValueError, FileNotFoundError):
            if (model := jp.load(run.job.checkpoints(run.name))).report.steps >= updates:
                return model
        timer = threading.Timer(LEG_SECONDS, signal.raise_signal, [signal.SIGINT])
        timer.start()
        try:
            return run.trained()
        except KeyboardInterrupt:
            if not timer.finished.wait(1):
                raise
        finally:
            timer.cancel()


def measure(updates: int, run: Run) -> Figures:
    model = trained_for(run, updates)
    return forecast_errors(model, run.data(TEST), run.study.frames[0]) | asdict(model.report)


def cells(job: Job) -> list[Cell]:
    milestones = MILESTONES[: 1 if job.preset == "smoke" else None]
    return [the_run(job).cell(f"{NAME}/{updates}", partial(measure, updates)) for updates in milestones]


def report(job: Job) -> str:
    points = {own["steps"]: own for own in job.figures(cell.name for cell in cells(job))}
    paper = published.FORECASTS["e1"]["piano+fno"]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for key, theirs, title in ("training_l2", paper[0], "Test l2"), ("future_l2", paper[2], "Future l2"):
        (line,) = axes.loglog(list(points), [100 * own[key] for own in points.values()], "o-", label=title)
        axes.axhline(theirs, color=line.get_color(), linestyle="--", label=f"{title}, the paper's")
    axes.set(xlabel="Updates of the operator", ylabel="Relative error, %", title="PIANO+FNO on E1")
    axes.legend()
    job.save(figure, NAME)
    rows = [
        [f"{steps:,}", f"{100 * own['training_l2']:.2f}", f"{100 * own['future_l2']:.2f}"]
        for steps, own in list(points.items())[-1:]
    ]
    return table(["Updates", "Test l2", "Future l2"], [*rows, ["The paper's", str(paper[0]), str(paper[2])]])


if __name__ == "__main__":
    main(__doc__, cells, report)
