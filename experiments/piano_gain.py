"""When an embedding helps on E1: FNO and PIANO+FNO on plain frames and on differences between frames.

A linear probe of the operator's own input shows how much of the force each form already displays.
"""

import numpy as np

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import scores
from experiments.piano.presets import PAIR, WINDOW
from experiments.piano.runs import TEST, TRAINING, Run, finished

NAME = "piano_gain"


def pair(job: Job, differences: bool) -> list[Run]:
    if differences == Run(job, "e1").recipe.differences:
        return [Run(job, "e1", model) for model in PAIR]
    variant = "differences" if differences else "frames"
    return [Run(job, "e1", model, variant=variant, changes={"differences": differences}) for model in PAIR]


def last_input(run: Run, part: int) -> np.ndarray:
    before, last = run.data(part).values[:, WINDOW - 2 : WINDOW, :, 0].swapaxes(0, 1)
    return last - before if run.recipe.differences else last


def measure(run: Run) -> Figures:
    errors = scores.forecast_errors(run.trained(), run.data(TEST), run.study.frames[0])
    return errors | {"probe": scores.probe(run, last_input(run, TRAINING), last_input(run, TEST))}


def cells(job: Job) -> list[Cell]:
    forms = (True,) if job.preset == "smoke" else (True, False)
    return [run.cell(NAME, measure) for differences in forms for run in pair(job, differences)]


def report(job: Job) -> str:
    lines = []
    for differences, title in {False: "Plain frames", True: "Differences"}.items():
        ours = [finished(NAME, [run]) for run in pair(job, differences)]
        errors = (over_seeds(runs, "training_l2", 100, 2) for runs in ours)
        lines.append([title, over_seeds(ours[0], "probe"), *errors])
    return table(["Input", "Probe accuracy of one such frame", "FNO, training l2", "PIANO+FNO"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
