"""When an embedding helps on E1 and E2: FNO and PIANO+FNO on plain frames and on their differences.

Linear probes show how plainly the operator's last input, and the embedding, display the physics.
At equal size PIANO is the narrower network, so an FNO of its width is trained too.
"""

from dataclasses import replace

import numpy as np

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import scores
from experiments.piano.presets import WINDOW
from experiments.piano.runs import TEST, TRAINING, Run, finished

NAME = "piano_gain"


def rows(job: Job) -> list[tuple[str, bool]]:
    """Data sets, and whether the input is differences."""
    if job.preset == "smoke":
        return [("e1", True)]
    return [(data_set, differences) for data_set in ("e1", "e2") for differences in (False, True)]


def models(job: Job, data_set: str, differences: bool) -> list[Run]:
    """An FNO of PIANO's size, one of its width if that differs, and PIANO."""
    piano = Run(job, data_set)
    if differences != piano.recipe.differences:
        variant = "differences" if differences else "frames"
        piano = replace(piano, variant=variant, changes={"differences": differences})
    fno = replace(piano, model="fno")
    if fno.recipe.width == piano.recipe.width:
        return [fno, fno, piano]
    changes = {**piano.changes, "width": piano.recipe.width}
    return [fno, replace(fno, variant=f"narrow-{fno.variant}".rstrip("-"), changes=changes), piano]


def last_input(run: Run, part: int) -> np.ndarray:
    before, last = run.data(part).values[:, WINDOW - 2 : WINDOW, :, 0].swapaxes(0, 1)
    return last - before if run.recipe.differences else last


def measure(run: Run) -> Figures:
    model = run.trained()
    shown = scores.embeddings(run, model) if run.invariant else [last_input(run, p) for p in (TRAINING, TEST)]
    errors = scores.forecast_errors(model, run.data(TEST), run.study.frames[0])
    return errors | {"probe": scores.probe(run, *shown)}


def cells(job: Job) -> list[Cell]:
    return [run.cell(NAME, measure) for row in rows(job) for run in models(job, *row)]


def report(job: Job) -> str:
    lines = []
    for data_set, differences in rows(job):
        ours = [finished(NAME, [run]) for run in models(job, data_set, differences)]
        probed = (over_seeds(runs, "probe", digits=2) for runs in (ours[0], ours[-1]))
        errors = (over_seeds(runs, "training_l2", 100, 2) for runs in ours)
        lines.append([data_set.upper(), "Differences" if differences else "Plain frames", *probed, *errors])
    probes = ["Probe of the last input", "Probe of the embedding"]
    return table(["Data", "Input", *probes, "FNO, equal size", "FNO, equal width", "PIANO+FNO"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
