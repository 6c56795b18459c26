"""PIANO's Table 4: the cost of training and forecasting at the paper's sizes. Use an idle machine."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano import published
from experiments.piano.presets import INVARIANTS, PRESETS, TITLES, WINDOW
from experiments.piano.stages import encoder_of, operator_of
from experiments.timing import steady_seconds, training
from jaxpde.piano import Recipe

NAME = "piano_costs"
# Enough that starting the loop, some 50 ms, is a small share of a call.
UPDATES = {"encoder": 200, "operator": 30}
# Samples in a batch, by data set.
BATCHES = {"smoke": {"e1": 2}, "cpu": {"e1": 100, "e4": 2}, "paper": {"e1": 100, "e4": 100}}


def models(job: Job, data_set: str) -> list[str]:
    return [model for name, model in published.COSTS if name == data_set][job.preset == "smoke" :]


def measure(job: Job, data_set: str) -> Figures:
    """Milliseconds per sample. All of a data set's work is interleaved, so that its ratios hold."""
    batch, smoke = BATCHES[job.preset][data_set], job.preset == "smoke"
    grid = (8,) if smoke else (64,) if data_set == "e1" else (64, 64)
    values = np.random.default_rng(0).standard_normal((max(batch, 8), 4 * WINDOW, *grid, 1), np.float32)
    data = jp.Trajectories(values, "nt" + "xy"[: len(grid)] + "c")
    calls: dict[str, Callable[[], Any]] = {}
    sizes = {}
    for model in models(job, data_set):
        base = PRESETS["smoke" if smoke else "paper"][data_set].recipe
        recipe: Recipe = replace(
            base, backbone=model.removeprefix("piano+"), batch=batch, encoder_batch=batch
        )
        invariants = INVARIANTS[data_set] if model.startswith("piano+") else ()
        for name, stage_of in [("encoder", encoder_of), ("operator", operator_of)][not invariants :]:
            stage = stage_of(values, recipe, WINDOW, invariants)
            calls[f"{model} {name}"] = training(stage, stage.init(jax.random.key(0)), UPDATES[name])
        briefly = replace(recipe, steps=1, encoder_steps=0, equation=False)
        fitted = jp.piano.fit(data, invariant=invariants, validation=data[:1], recipe=briefly)
        calls[f"{model} forecast"] = partial(fitted.forecast, data[:batch, :WINDOW], 11 * WINDOW)
        sizes[f"{model} parameters"] = fitted.report.parameters
    return sizes | {
        name: 1e3 * seconds / batch / UPDATES.get(name.split()[-1], 1)
        for name, seconds in steady_seconds(calls, rounds=3).items()
    }


def cells(job: Job) -> list[Cell]:
    return [
        Cell(f"{NAME}/{data_set}", {"batch": batch, "seed": 0}, partial(measure, job, data_set))
        for data_set, batch in BATCHES[job.preset].items()
    ]


def report(job: Job) -> str:
    lines = []
    for data_set in BATCHES[job.preset]:
        for ours in job.figures([f"{NAME}/{data_set}"]):
            for model in models(job, data_set):
                stages = zip(
                    ("encoder", "operator", "forecast"), published.COSTS[data_set, model], strict=True
                )
                times = [
                    f"{ours[f'{model} {stage}']:.3g} ({theirs})" if theirs else "" for stage, theirs in stages
                ]
                lines.append([data_set.upper(), TITLES[model], *times, f"{ours[f'{model} parameters']:,}"])
    return table(["Data", "Model", "Encoder training", "Operator training", "Forecast", "Parameters"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
