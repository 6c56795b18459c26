"""PIANO's Figure 6: whether embeddings of temperature tell regions apart, on tiles of the ERA5 file."""

from dataclasses import asdict
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, over_seeds, table
from experiments.piano import scores
from experiments.piano.pictures import add_legend, draw_umap
from experiments.piano.presets import PRESETS, WINDOW
from jaxpde.piano import Recipe, analysis

NAME = "piano_weather"
FILE = "files/era5_t2m_uk_2019-03.nc"
SIDE, HOURS_APART, TRAINING_HOURS = 16, 2, 24 * 24
REGIONS = {
    f"{row}{column}": (top, left)
    for row, top in (("north", 0), ("south", 17))
    for column, left in (("-west", 0), ("", 16), ("-east", 33))
}
# The operator plays no part here, so it gets the least that `fit` allows.
RECIPES = {
    "smoke": PRESETS["smoke"]["e1"].recipe,
    "cpu": Recipe(backbone="fno", steps=2, encoder_steps=3000, favor_early=False),
    "paper": Recipe.paper(steps=2, standardize=True),
}
# Series to train on, their frames, and the windows of each region to score.
SIZES = {"smoke": (16, 40, 4), "cpu": (1000, 168, 100), "paper": (1000, 168, 100)}


def series(hours: np.ndarray, corners: np.ndarray, frames: int, rng: np.random.Generator) -> jp.Trajectories:
    """A tile at each corner, from a random hour on."""
    span = HOURS_APART * frames
    tiles = [
        hours[start : start + span : HOURS_APART, top : top + SIDE, left : left + SIDE]
        for start, (top, left) in zip(
            rng.integers(len(hours) - span, size=len(corners)), corners, strict=True
        )
    ]
    return jp.Trajectories(tiles, "n t x y")


def measure(job: Job) -> Figures:
    hours = jp.read_trajectories(job.reference_data / FILE).values[0, ..., 0]
    earlier, later = hours[:TRAINING_HOURS], hours[TRAINING_HOURS:]
    (count, frames, windows), rng = SIZES[job.preset], np.random.default_rng(0)
    anywhere = rng.integers(np.array(hours.shape[1:]) - SIDE + 1, size=(count, 2))
    model = jp.piano.fit(
        series(earlier, anywhere, frames, rng),
        method="network",
        window=WINDOW,
        invariant="temporal",
        recipe=RECIPES[job.preset],
        checkpoint_dir=job.runs / "checkpoints" / job.preset / NAME,
        progress=True,
    )
    regions = np.repeat(np.arange(len(REGIONS)), windows)
    corners = np.array(list(REGIONS.values()))[regions]
    parts = [series(period, corners, WINDOW, rng) for period in (earlier, later)]
    rows = {
        "embedding": [model.embed(part) for part in parts],
        "mean_map": [part.values.mean(axis=1).reshape(len(part), -1) for part in parts],
    }
    return {
        name: analysis.cluster_scores(test, regions)
        | {"probe": analysis.probe_classes(training, regions, test, regions)}
        for name, (training, test) in rows.items()
    } | {"umap": scores.umap_record(rows["embedding"][1], regions, 2)}


def cells(job: Job) -> list[Cell]:
    recipe = {name: value for name, value in asdict(RECIPES[job.preset]).items() if value is not None}
    del recipe["equation"]
    return [Cell(NAME, {"sizes": SIZES[job.preset], "recipe": recipe, "seed": 0}, partial(measure, job))]


def report(job: Job) -> str:
    lines, columns = [], {"probe": "Probe accuracy"} | scores.CLUSTER_SCORES
    for ours in job.figures([NAME]):
        for name, title in {"embedding": "Embedding", "mean_map": "The window's mean map"}.items():
            lines.append([title, *(over_seeds([ours[name]], key, digits=2) for key in columns)])
        figure = Figure(figsize=(6, 4), layout="constrained")
        draw_umap(figure.add_subplot(), ours["umap"], "ERA5: six regions in the last week", list(REGIONS))
        add_legend(figure)
        job.save(figure, NAME)
    return table(["Region from", *columns.values()], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
