"""PIANO's Table 2: every model's forecast errors on E1 to E6."""

from dataclasses import asdict

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import published
from experiments.piano.presets import PRESETS, TITLES
from experiments.piano.runs import TEST, Run, finished
from experiments.piano.scores import ERRORS, forecast_errors

NAME = "piano_forecasts"


def rows(job: Job) -> list[list[Run]]:
    return [
        Run(job, data_set, model).seeds(seeds)
        for data_set, study in PRESETS[job.preset].items()
        for model, seeds in study.seeds.items()
    ]


def measure(run: Run) -> Figures:
    model = run.trained()
    return forecast_errors(model, run.data(TEST), run.study.frames[0]) | asdict(model.report)


def cells(job: Job) -> list[Cell]:
    return [run.cell(NAME, measure) for runs in rows(job) for run in runs]


def report(job: Job) -> str:
    lines = []
    for runs in rows(job):
        if ours := finished(NAME, runs):
            data_set, model = runs[0].data_set, runs[0].model
            *theirs, size = published.FORECASTS[data_set][model]
            errors = (
                f"{over_seeds(ours, key, 100, 2)} ({value:.2f})"
                for key, value in zip(ERRORS, theirs, strict=True)
            )
            sizes = f"{ours[0]['parameters'] / 1e6:.2f} ({size:.2f})"
            lines.append([data_set.upper(), TITLES[model], *errors, sizes])
    return table(["Data", "Model", "Test l2", "Test l∞", "Future l2", "Future l∞", "Size, M"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
