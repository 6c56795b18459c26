"""PIANO+FNO beside an FNO of equal size on E1, and the linear probe of the encoder.

    python -m experiments.piano_e1 --preset smoke|cpu|paper

Finished cells are skipped, and an interrupted one resumes from its checkpoint.
"""

import argparse
import json
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxpde as jp
from experiments.results import RESULTS, write_result
from jaxpde.piano import Model, Recipe

WINDOW, TRAINING_FRAMES, TEST_FRAMES = 20, 200, 240
INVARIANTS = {"fno": None, "piano": "temporal"}
COLUMNS = {
    "training_l2": "Training l2 %",
    "training_linf": "Training l-inf %",
    "future_l2": "Future l2 %",
    "future_linf": "Future l-inf %",
    "probe_accuracy": "Probe %",
}


@dataclass(frozen=True)
class Preset:
    """The trajectories for training, validation and test, and a recipe for each model."""

    counts: tuple[int, int, int]
    seeds: tuple[int, ...]
    recipes: dict[str, Recipe]


PRESETS = {
    "smoke": Preset(
        (40, 8, 8), (0,), dict.fromkeys(INVARIANTS, Recipe(steps=10, encoder_steps=10, width=8, batch=4))
    ),
    # Width 51 gives the FNO at least as many parameters as PIANO's operator and encoder together.
    "cpu": Preset((1000, 200, 200), (0, 1, 2), {"fno": Recipe(width=51), "piano": Recipe()}),
    "paper": Preset((1000, 200, 200), (0, 1, 2), dict.fromkeys(INVARIANTS, Recipe.paper())),
}


@cache
def make_data(counts: tuple[int, int, int]) -> list[jp.Trajectories]:
    lengths = (TRAINING_FRAMES, TRAINING_FRAMES, TEST_FRAMES)
    return [
        jp.datasets.generate("e1", n=n, frames=frames, seed=seed)
        for seed, (n, frames) in enumerate(zip(counts, lengths, strict=True))
    ]


def forecast_errors(model: Model, test: jp.Trajectories) -> dict[str, float]:
    """The paper's errors of one free rollout: l2 frame by frame, l-inf over space and time."""
    truth = test.values[:, WINDOW:]
    forecast = model.forecast(test[:, :WINDOW], frames=truth.shape[1])
    end = TRAINING_FRAMES - WINDOW
    errors = {}
    for domain, frames in {"training": slice(end), "future": slice(end, None)}.items():
        pair = forecast[:, frames], truth[:, frames]
        errors[f"{domain}_l2"] = float(jp.metrics.relative_l2(*pair, axis=(2, 3)).mean())
        errors[f"{domain}_linf"] = float(jp.metrics.relative_linf(*pair, axis=(1, 2, 3)).mean())
    return errors


def probe_accuracy(model: Model, data: list[jp.Trajectories]) -> float:
    """Softmax regression from embedding to force. Validation picks its penalty, and test scores it."""
    training, validation, test = ((model.embed(part[:, :WINDOW]), part.parameters["force"]) for part in data)
    probes = [
        make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=5000)).fit(*training)
        for c in (0.1, 1, 10, 100)
    ]
    return float(max(probes, key=lambda probe: probe.score(*validation)).score(*test))


def run_cell(preset: Preset, name: str, seed: int, result: Path, checkpoints: Path) -> None:
    training, validation, test = data = make_data(preset.counts)
    recipe, resumed = preset.recipes[name], checkpoints.exists()
    began = time.perf_counter()
    model = jp.piano.fit(
        training,
        window=WINDOW,
        invariant=INVARIANTS[name],
        validation=validation,
        recipe=recipe,
        seed=seed,
        checkpoint_dir=checkpoints,
        progress=True,
    )
    seconds = time.perf_counter() - began
    figures = forecast_errors(model, test) | asdict(model.report)
    if INVARIANTS[name]:
        figures["probe_accuracy"] = probe_accuracy(model, data)
    settings = {"model": name, "seed": seed, "trajectories": preset.counts, "recipe": asdict(recipe)}
    write_result(result, settings | {"resumed": resumed}, figures, seconds)


def table(results: dict[str, list[Path]]) -> str:
    """Markdown, with the mean and the deviation over seeds."""
    rows = [["Model", *COLUMNS.values(), "Parameters", "Updates", "Seconds"]]
    rows.append(["---"] * len(rows[0]))
    for name, paths in results.items():
        records = [json.loads(path.read_text()) for path in paths]
        figures = {key: np.array([r["figures"][key] for r in records]) for key in records[0]["figures"]}
        scores = [
            f"{100 * figures[key].mean():.3f} ± {100 * figures[key].std():.3f}" if key in figures else ""
            for key in COLUMNS
        ]
        costs = figures["parameters"], figures["steps"], [record["seconds"] for record in records]
        rows.append([name, *scores, *(f"{np.mean(cost):,.0f}" for cost in costs)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    parser.add_argument("--out", type=Path, help="a folder for results and checkpoints, to start afresh")
    arguments = parser.parse_args()
    preset, run = PRESETS[arguments.preset], Path("piano_e1", arguments.preset)
    scratch = (arguments.out or Path("runs")) / run
    folder = scratch if arguments.out or arguments.preset == "smoke" else RESULTS / run

    results = {name: [folder / f"{name}-{seed}.json" for seed in preset.seeds] for name in INVARIANTS}
    for number, seed in enumerate(preset.seeds):
        for name, paths in results.items():
            if not paths[number].exists():
                run_cell(preset, name, seed, paths[number], scratch / paths[number].stem)
    print(table(results))


if __name__ == "__main__":
    main()
