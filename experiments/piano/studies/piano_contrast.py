"""PIANO's Table 6: the linear probe by the contrastive stage's batch size and temperature."""

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import published, scores
from experiments.piano.runs import Run, finished

NAME = "piano_contrast"
DATA_SETS = {"smoke": ("e1",), "cpu": ("e1",), "paper": ("e1", "e4")}
UPDATES = {"smoke": 2, "cpu": 1500, "paper": None}


def settings(job: Job) -> list[tuple[int, float]]:
    return list(published.CONTRAST)[: 1 if job.preset == "smoke" else None]


def runs(job: Job, data_set: str, batch: int, temperature: float) -> list[Run]:
    changes = {"encoder_batch": batch, "temperature": temperature, "encoder_steps": UPDATES[job.preset]}
    # The operator plays no part here, so it gets the least that `fit` allows.
    run = Run(job, data_set, variant=f"batch{batch}-temperature{temperature}", changes=changes | {"steps": 2})
    return run.seeds(3 if job.preset == "paper" else 1)


def measure(run: Run) -> Figures:
    return {"probe": scores.probe(run, *scores.embeddings(run, run.trained()))}


def cells(job: Job) -> list[Cell]:
    return [
        run.cell(NAME, measure)
        for data_set in DATA_SETS[job.preset]
        for setting in settings(job)
        for run in runs(job, data_set, *setting)
    ]


def report(job: Job) -> str:
    lines = [["Temperature", *(str(temperature) for _, temperature in settings(job))]]
    for data_set in DATA_SETS[job.preset]:
        ours = {s: over_seeds(finished(NAME, runs(job, data_set, *s)), "probe") for s in settings(job)}
        title = "E1, probe accuracy" if data_set == "e1" else "E4, probe error"
        lines.append([title, *(f"{value} ({published.CONTRAST[s][data_set]})" for s, value in ours.items())])
    return table(["Batch", *(str(batch) for batch, _ in settings(job))], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
