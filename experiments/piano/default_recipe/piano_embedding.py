"""What each encoder takes off the gated backbone's error, when both fits have the same time."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano.defaults import GATED, SMOKE, Fit
from experiments.piano.presets import INVARIANTS, PRESETS, WINDOW
from experiments.piano.runs import TEST, TRAINING, VALIDATION, Run
from experiments.piano.scores import rollout_errors

NAME = "piano_embedding"
PLAIN, CONTRASTIVE, REGRESSION, TOLD = "plain", "gated", "regression", "told"
COLUMNS = {
    PLAIN: "Plain backbone",
    CONTRASTIVE: "Contrastive encoder",
    REGRESSION: "Regression encoder",
    TOLD: "Told the physics",
}
CLEAN, LONGER, LONGEST, NOISY, SHORT = "clean", "longer", "longest", "noisy", "two-frames"
NOISE, SHORT_WINDOW = 0.05, 2
TITLES = {
    CLEAN: "",
    LONGER: ", more time",
    LONGEST: ", 40 minutes",
    NOISY: f", {NOISE:.0%} noise",
    SHORT: ", two frames",
}
# Of the time, for an encoder that serves an operator with a shorter window.
ENCODER_SHARE = 0.3


@dataclass(frozen=True)
class Trial:
    job: Job
    data_set: str
    frames: str
    encoder: str

    @property
    def name(self) -> str:
        return f"{NAME}/{self.data_set}-{self.frames}-{self.encoder}"

    @property
    def seconds(self) -> int:
        on_line, in_plane = {LONGER: (600, 900), LONGEST: (600, 2400)}.get(self.frames, (180, 270))
        return 3600 if self.job.preset == "paper" else on_line if self.data_set < "e4" else in_plane

    def seen(self, part: int) -> jp.Trajectories:
        data = Fit(self.job, self.data_set).data(part)
        if self.frames == NOISY:
            noise = np.random.default_rng(part).standard_normal(data.values.shape, np.float32)
            data.values = data.values + NOISE * data.values.std() * noise
        return data

    def fit(self, sets: list[jp.Trajectories], changes: dict[str, Any], **options: Any) -> jp.piano.Model:
        recipe = jp.piano.Recipe(**(SMOKE if self.job.preset == "smoke" else GATED) | changes, equation=False)
        return jp.piano.fit(sets[TRAINING], validation=sets[VALIDATION], recipe=recipe, **options)

    def measure(self) -> Figures:
        sets = [self.seen(part) for part in (TRAINING, VALIDATION, TEST)]
        embeds = self.encoder in (CONTRASTIVE, REGRESSION)
        changes: dict[str, Any] = {"encoder": self.encoder, "plain_first": False} if embeds else {}
        options: dict[str, Any] = {
            "invariant": INVARIANTS[self.data_set] if embeds else None,
            "window": WINDOW,
        }
        if self.encoder == TOLD:
            changes, options["parameters"] = {"plain_first": False}, list(sets[TRAINING].parameters)
        began = time.monotonic()
        if self.frames == SHORT and embeds:
            only_encoder = changes | {"steps": 1}
            encoder = self.fit(sets, only_encoder, **options, max_seconds=ENCODER_SHARE * self.seconds)
            for own in sets:
                own.parameters = {
                    f"code {i}": code for i, code in enumerate(encoder.embed(own[:, :WINDOW]).T)
                }
            changes, options = {"plain_first": False}, {"parameters": list(sets[TRAINING].parameters)}
        options["window"] = SHORT_WINDOW if self.frames == SHORT else WINDOW
        model = self.fit(sets, changes, **options, max_seconds=self.seconds - (time.monotonic() - began))
        figures = {"seconds": time.monotonic() - began, "validation_error": model.report.validation_error}
        run = Run(self.job, self.data_set)
        truth = run.data(TEST).values[:, WINDOW:]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            forecast = model.forecast(sets[TEST][:, WINDOW - model.window : WINDOW], frames=truth.shape[1])
        return figures | rollout_errors(forecast, truth, run.study.frames[0])

    def cell(self) -> Cell:
        study = PRESETS[self.job.preset][self.data_set]
        settings = {"trajectories": study.counts, **study.grid, "max_seconds": self.seconds, "seed": 0}
        return Cell(self.name, settings, self.measure)


def trials(job: Job) -> list[list[Trial]]:
    """A row for each set and kind of frames. The harder kinds have one encoder."""
    if job.preset == "smoke":
        return [[Trial(job, "e1", NOISY, PLAIN)], [Trial(job, "e1", SHORT, REGRESSION)]]
    rows = [(name, CLEAN, tuple(COLUMNS)) for name in INVARIANTS]
    if job.preset == "cpu":
        # Each set has the encoder that did better on validation in the rows above.
        rows += [(name, LONGER, (PLAIN, REGRESSION if name < "e3" else CONTRASTIVE)) for name in INVARIANTS]
        rows += [(name, LONGEST, (PLAIN, CONTRASTIVE)) for name in ("e4", "e5")]
    rows += [(name, frames, (PLAIN, REGRESSION)) for frames in (NOISY, SHORT) for name in ("e1", "e2")]
    return [[Trial(job, name, frames, encoder) for encoder in encoders] for name, frames, encoders in rows]


def cells(job: Job) -> list[Cell]:
    return [trial.cell() for row in trials(job) for trial in row]


def report(job: Job) -> str:
    lines = []
    for row in trials(job):
        errors = {trial.encoder: own["training_l2"] for trial in row for own in job.figures([trial.name])}
        texts = {encoder: f"{100 * error:.3g}" for encoder, error in errors.items()}
        for encoder in errors.keys() - {PLAIN} if PLAIN in errors else ():
            texts[encoder] += f", {errors[encoder] / errors[PLAIN] - 1:+.0%}"
        title = row[0].data_set.upper() + TITLES[row[0].frames]
        lines.append([title, *(texts.get(own, "") for own in COLUMNS)])
    return table(["Test l2", *COLUMNS.values()], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
