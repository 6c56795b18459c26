"""PIANO's Figure 5: embeddings and forecasts of physics that training never saw."""

import numpy as np
from matplotlib.figure import Figure

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import scores
from experiments.piano.pictures import add_legend, draw_umap
from experiments.piano.presets import PAIR, PRESETS, TITLES, WINDOW
from experiments.piano.runs import TEST, Run, finished

NAME = "piano_unseen"
PHYSICS = {"e1": "E1, forces cos 4x and sin 4x", "e4": "E4, viscosity 0.01 to 0.1"}


def runs(job: Job) -> list[Run]:
    studies = PRESETS[job.preset]
    return [
        Run(job, data_set, model)
        for data_set in PHYSICS
        for model in PAIR
        if model in studies[data_set].seeds
    ]


def measure(run: Run) -> Figures:
    model, parts = run.trained(), (run.data(TEST), run.data(TEST, unseen=True))
    seen, unseen = (scores.forecast_errors(model, part, run.study.frames[0])["training_l2"] for part in parts)
    figures: Figures = {"seen_l2": seen, "unseen_l2": unseen}
    if run.invariant:
        embedded = np.concatenate([model.embed(part[:, :WINDOW]) for part in parts])
        hidden = np.concatenate([scores.hidden_value(part) for part in parts])
        figures["umap"] = scores.umap_record(embedded, hidden, 2 if run.data_set == "e1" else 1)
    return figures


def cells(job: Job) -> list[Cell]:
    return [run.cell(NAME, measure) for run in runs(job)]


def report(job: Job) -> str:
    figure, lines = Figure(figsize=(10, 4), layout="constrained"), []
    panels = dict(zip(PHYSICS, figure.subplots(1, 2, squeeze=False).flat, strict=True))
    panels["e4"].axhspan(-2, -1, color="0.9")
    for run in runs(job):
        if ours := finished(NAME, [run]):
            errors = (over_seeds(ours, key, 100, 2) for key in ("seen_l2", "unseen_l2"))
            lines.append([PHYSICS[run.data_set], TITLES[run.model], *errors])
            if run.invariant:
                draw_umap(
                    panels[run.data_set], ours[0]["umap"], PHYSICS[run.data_set].replace(",", ", unseen:")
                )
    add_legend(figure)
    job.save(figure, NAME)
    return table(["Unseen physics", "Model", "Test l2, usual physics", "Test l2, unseen"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
