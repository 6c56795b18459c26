"""The default network on all six sets, beside the paper's best and, at equal time, without an embedding."""

import time
import warnings
from functools import partial
from typing import Any

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano import published
from experiments.piano.defaults import SMOKE
from experiments.piano.presets import INVARIANTS, PRESETS, WINDOW
from experiments.piano.runs import TEST, TRAINING
from experiments.piano.scores import forecast_errors

NAME, VARIANTS = "piano_default", ("default", "plain")


def settings(job: Job, name: str) -> dict[str, Any]:
    """`trajectories` are those given to `fit`, and those scored."""
    if job.preset == "smoke":
        return {"trajectories": (16, 4), "grid": {"points": 8, "solver_points": 8}, "max_seconds": None}
    if name < "e4" or job.preset == "paper":
        return {"trajectories": (1200, 200), "grid": {}, "max_seconds": 600 if name < "e4" else 3600}
    seconds = 900 if name == "e5" else 300  # E5 hides two quantities, and is still improving fast at 300
    return {"trajectories": (72, 32), "grid": {"solver_points": 128}, "max_seconds": seconds}


def measure(job: Job, name: str, variant: str) -> Figures:
    own, (frames, future) = settings(job, name), PRESETS[job.preset][name].frames
    generate = partial(jp.datasets.generate, name, cache_dir=job.runs / "data", **own["grid"])
    given, scored = own["trajectories"]
    training, began = generate(n=given, frames=frames, seed=TRAINING), time.monotonic()
    model = jp.piano.fit(
        training,
        method="network",
        window=WINDOW,
        invariant=None if variant == "plain" else INVARIANTS[name],
        recipe=jp.piano.Recipe(**SMOKE) if job.preset == "smoke" else None,
        max_seconds=own["max_seconds"],
        progress=True,
    )
    figures = {"backbone": model.report.backbone, "minutes": (time.monotonic() - began) / 60}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        errors = forecast_errors(model, generate(n=scored, frames=frames + future, seed=TEST), frames)
    return figures | errors | {"validation_error": model.report.validation_error}


def cells(job: Job) -> list[Cell]:
    return [
        Cell(
            f"{NAME}/{name}-{variant}",
            settings(job, name) | {"seed": 0},
            partial(measure, job, name, variant),
        )
        for variant in VARIANTS
        for name in (["e1"] if job.preset == "smoke" else INVARIANTS)
    ]


def report(job: Job) -> str:
    lines = []
    for name in INVARIANTS:
        best = min(published.FORECASTS[name].values())
        for ours in job.figures([f"{NAME}/{name}-default"]):
            errors = (
                f"{100 * ours[key]:.2g} ({theirs:.2f})"
                for key, theirs in {"training_l2": best[0], "future_l2": best[2]}.items()
            )
            plain = "".join(
                f"{100 * own['training_l2']:.3g}, {own['backbone']}"
                for own in job.figures([f"{NAME}/{name}-plain"])
            )
            lines.append([name.upper(), ours["backbone"], *errors, plain, f"{ours['minutes']:.1f}"])
    return table(["Data", "Backbone", "Test l2", "Future l2", "Test l2 with no embedding", "Minutes"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
