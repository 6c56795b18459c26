"""`fit` with nothing set but a time limit, on all six sets, scored as in the paper's Table 2."""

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

NAME = "piano_targets"
EXAMPLES_SEED, UNSEEN_SEED, EXAMPLES = 4, 3, 5


def settings(job: Job, name: str) -> dict[str, Any]:
    """`trajectories` are those given to `fit`, and those scored."""
    if job.preset == "smoke":
        return {"trajectories": (16, 4), "grid": {"points": 8, "solver_points": 8}, "max_seconds": None}
    if name < "e4":
        return {"trajectories": (1200, 200), "grid": {}, "max_seconds": 600}
    if job.preset == "paper":
        return {"trajectories": (1200, 200), "grid": {}, "max_seconds": 3600}
    return {"trajectories": (72, 64), "grid": {"solver_points": 128}, "max_seconds": None}


def measure(job: Job, name: str) -> Figures:
    own, (frames, future) = settings(job, name), PRESETS[job.preset][name].frames
    generate = partial(jp.datasets.generate, name, cache_dir=job.runs / "data", **own["grid"])
    given, scored = own["trajectories"]
    training, began = generate(n=given, frames=frames, seed=TRAINING), time.monotonic()
    model = jp.piano.fit(
        training,
        window=WINDOW,
        invariant=INVARIANTS[name],
        recipe=jp.piano.Recipe(**SMOKE) if job.preset == "smoke" else None,
        max_seconds=own["max_seconds"],
        progress=True,
    )
    figures = {"method": model.report.method, "minutes": (time.monotonic() - began) / 60}
    figures |= {"equation": model.report.equation}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figures |= forecast_errors(model, generate(n=scored, frames=frames + future, seed=TEST), frames)
        if name == "e4":
            unseen = partial(generate, frames=frames, unseen=True)
            test, examples = unseen(n=scored // 4, seed=UNSEEN_SEED), unseen(n=EXAMPLES, seed=EXAMPLES_SEED)
            figures["unseen_l2"] = forecast_errors(model, test, frames)["training_l2"]
            figures["adapted_l2"] = forecast_errors(model.adapt(examples), test, frames)["training_l2"]
    return figures


def cells(job: Job) -> list[Cell]:
    names = ["e1"] if job.preset == "smoke" else INVARIANTS
    return [Cell(f"{NAME}/{n}", settings(job, n) | {"seed": 0}, partial(measure, job, n)) for n in names]


def report(job: Job) -> str:
    lines, unseen = [], ""
    for name in INVARIANTS:
        best = min(published.FORECASTS[name].values())
        for ours in job.figures([f"{NAME}/{name}"]):
            errors = (
                f"{100 * ours[key]:.2g} ({theirs:.2f})"
                for key, theirs in {"training_l2": best[0], "future_l2": best[2]}.items()
            )
            lines.append([name.upper(), ours["method"], *errors, f"{ours['minutes']:.1f}"])
            if "adapted_l2" in ours:
                unseen = (
                    f"\n\nOn E4's unseen viscosities the test l2 is {100 * ours['unseen_l2']:.2g}%, and "
                    f"{100 * ours['adapted_l2']:.2g}% after `adapt` on five examples."
                )
    return table(["Data", "Method", "Test l2", "Future l2", "Minutes"], lines) + unseen


if __name__ == "__main__":
    main(__doc__, cells, report)
