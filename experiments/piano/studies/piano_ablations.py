"""PIANO's Tables 3 and 5 and Figure 3: what each part does for the embedding and for the forecast."""

from matplotlib.figure import Figure

from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import published, scores
from experiments.piano.pictures import add_legend, draw_umap
from experiments.piano.runs import TEST, Run, finished
from jaxpde.piano import analysis

NAME = "piano_ablations"
VARIANTS = {
    "": "PIANO",
    "joint": "No contrastive stage",
    "whole": "No split-merge",
    "swapped": "Swapped cropping",
}
SWAPPED = {"e1": ("spatiotemporal",), "e4": ("temporal",)}
COLUMNS = {"e1": scores.CLUSTER_SCORES, "e4": {"rank": "Rank correlation", "linear": "Linear correlation"}}


def rows(job: Job, data_set: str) -> list[list[Run]]:
    runs = [
        Run(job, data_set),
        Run(job, data_set, variant="joint", changes={"contrastive": False}),
        Run(job, data_set, variant="whole", invariants=("global",)),
        Run(job, data_set, variant="swapped", invariants=SWAPPED[data_set]),
    ]
    if job.preset == "smoke":
        return [[run] for run in runs[: 2 if data_set == "e1" else 1]]
    seeds = runs[0].study.seeds["piano+fno"]
    return [run.seeds(1 if job.preset == "cpu" and run.variant else seeds) for run in runs]


def measure(run: Run) -> Figures:
    model, test = run.trained(), run.data(TEST)
    training, embedded = scores.embeddings(run, model)
    hidden = scores.hidden_value(test)
    picture = scores.umap_record(embedded, hidden, 2 if run.data_set == "e1" else 1)
    if run.data_set == "e1":
        structure = analysis.cluster_scores(embedded, hidden)
    else:
        structure = analysis.correlations(scores.umap_columns(picture)["x"], hidden)
    errors = scores.forecast_errors(model, test, run.study.frames[0])
    return errors | structure | {"probe": scores.probe(run, training, embedded), "umap": picture}


def cells(job: Job) -> list[Cell]:
    return [run.cell(NAME, measure) for data_set in SWAPPED for runs in rows(job, data_set) for run in runs]


def report(job: Job) -> str:
    figure, tables = Figure(figsize=(14, 6.5), layout="constrained"), []
    for data_set, panels in zip(SWAPPED, figure.subplots(2, len(VARIANTS), squeeze=False), strict=True):
        lines = []
        for runs, axes in zip(rows(job, data_set), panels, strict=False):
            if ours := finished(NAME, runs):
                title, (probe, *theirs) = (
                    VARIANTS[runs[0].variant],
                    published.ABLATIONS[data_set][runs[0].variant],
                )
                errors = zip(("training_l2", "future_l2"), theirs, strict=True)
                lines.append(
                    [
                        title,
                        *(f"{over_seeds(ours, key, 100, 2)} ({value:.2f})" for key, value in errors),
                        f"{over_seeds(ours, 'probe')} ({probe:.3f})",
                        *(over_seeds(ours, key, digits=2) for key in COLUMNS[data_set]),
                    ]
                )
                draw_umap(axes, ours[0]["umap"], f"{data_set.upper()}: {title}")
        probe_title = "Probe accuracy" if data_set == "e1" else "Probe error"
        header = [data_set.upper(), "Test l2", "Future l2", probe_title, *COLUMNS[data_set].values()]
        tables.append(table(header, lines))
    add_legend(figure)
    job.save(figure, NAME)
    return "\n\n".join(tables)


if __name__ == "__main__":
    main(__doc__, cells, report)
