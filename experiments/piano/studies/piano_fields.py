"""PIANO's Figures 2 and 4: forecasts of vorticity beside the truth, and examples of each data set."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main
from experiments.piano.presets import PAIR, PRESETS, TITLES, WINDOW
from experiments.piano.runs import TEST, Run

NAME = "piano_fields"
CLASSES = {
    "force": jp.datasets.E1_FORCES,
    "diffusivity": jp.datasets.E2_DIFFUSIVITIES,
    "walls": jp.datasets.E3_WALLS,
}
FRAMES_SHOWN = 6


def physics(data: jp.Trajectories, row: int) -> str:
    return "\n".join(
        f"{name} {CLASSES[name][column[row]] if name in CLASSES else f'{column[row]:.2g}'}"
        for name, column in data.parameters.items()
    )


def examples(job: Job) -> Figure:
    """The test trajectories with the first and the last hidden value: 1-D ones whole, 2-D ones at the end."""
    names = PRESETS[job.preset]
    figure = Figure(figsize=(2.2 * len(names), 4.8), layout="constrained")
    for name, panels in zip(names, figure.subplots(2, len(names), squeeze=False).T, strict=True):
        data = Run(job, name).data(TEST)
        order = np.argsort(next(iter(data.parameters.values())))
        for row, axes in zip(order[[0, -1]], panels, strict=True):
            values = data.values[row, ..., 0]
            shown, labels = (values, ("t", "x")) if values.ndim == 2 else (values[-1], ("x", "y"))
            limit = np.abs(shown).max()
            axes.imshow(shown.T, origin="lower", aspect="auto", cmap="RdBu_r", vmin=-limit, vmax=limit)
            axes.set(xlabel=labels[0], ylabel=labels[1], xticks=[], yticks=[])
            axes.set_title(f"{name.upper()}: {physics(data, row)}", fontsize="medium")
    return figure


def forecasts(job: Job, name: str) -> Figure:
    """The test trajectory at the first quartile of viscosity."""
    data = Run(job, name).data(TEST)
    row = int(np.argsort(data.parameters["viscosity"])[len(data) // 4])
    truth = data.values[row, WINDOW:, ..., 0]
    fields = {"Truth": truth} | {
        TITLES[model]: Run(job, name, model).trained().forecast(data[row, :WINDOW], len(truth))[0, ..., 0]
        for model in PAIR
        if model in PRESETS[job.preset][name].seeds
    }
    frames = np.linspace(WINDOW, len(truth), FRAMES_SHOWN).astype(int) - 1
    figure = Figure(figsize=(1.6 * FRAMES_SHOWN, 1.75 * len(fields)), layout="compressed")
    grid, limit = figure.subplots(len(fields), FRAMES_SHOWN, squeeze=False), np.abs(truth).max()
    for (title, values), panels in zip(fields.items(), grid, strict=True):
        panels[0].set_ylabel(title)
        for frame, axes in zip(frames, panels, strict=True):
            image = axes.imshow(values[frame].T, origin="lower", cmap="RdBu_r", vmin=-limit, vmax=limit)
            axes.set(
                xticks=[], yticks=[], title=f"t = {(WINDOW + frame + 1) / 10:g}" if title == "Truth" else ""
            )
    figure.colorbar(image, ax=grid, label="vorticity")
    figure.suptitle(f"{name.upper()}: {physics(data, row)}")
    return figure


def cells(job: Job) -> list[Cell]:
    def drawn(name: str, draw: Callable[[], Figure]) -> Figures:
        job.save(draw(), f"{NAME}-{name}")
        return {}

    flows = [name for name in ("e4", "e6") if name in PRESETS[job.preset]]
    pictures = {"examples": partial(examples, job)} | {name: partial(forecasts, job, name) for name in flows}
    return [
        Cell(f"{NAME}/{name}", {"seed": 0}, partial(drawn, name, draw)) for name, draw in pictures.items()
    ]


def report(job: Job) -> str:
    return "\n".join(map(str, sorted(job.pictures.glob(f"{NAME}-*-{job.preset}.png"))))


if __name__ == "__main__":
    main(__doc__, cells, report)
