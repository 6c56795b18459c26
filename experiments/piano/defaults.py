"""Fits with the default recipe, or with one change to it, timed and scored."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import jaxpde as jp
from experiments.cells import Cell, Figures, Job
from experiments.piano.presets import INVARIANTS, PRESETS, WINDOW
from experiments.piano.runs import TEST, TRAINING, VALIDATION, Run
from experiments.piano.scores import forecast_errors

SMOKE = {name: value for name, value in asdict(PRESETS["smoke"]["e1"].recipe).items() if value is not None}
del SMOKE["equation"]
GATED = {"backbone": "gated"}


@dataclass(frozen=True, eq=False)
class Fit:
    """With `told`, the model gets the hidden values in place of an embedding. `plain` has neither.

    These are studies of the gated network, so no equation is sought.
    """

    job: Job
    data_set: str
    variant: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    told: bool = False
    plain: bool = False

    @property
    def name(self) -> str:
        return f"{self.data_set}-{self.variant}"

    def data(self, part: int, unseen: bool = False) -> jp.Trajectories:
        """The 1-D sets number their kinds of physics, and a number would be read as an amount."""
        data = Run(self.job, self.data_set).data(part, unseen)[:]
        data.parameters = {k: v.astype(str) if v.dtype.kind == "i" else v for k, v in data.parameters.items()}
        return data

    def trained(self) -> jp.piano.Model:
        changes, training = (
            {**GATED, **self.changes, **(SMOKE if self.job.preset == "smoke" else {})},
            self.data(TRAINING),
        )
        return jp.piano.fit(
            training,
            window=WINDOW,
            invariant=None if self.told or self.plain else INVARIANTS[self.data_set],
            parameters=list(training.parameters) if self.told else (),
            validation=self.data(VALIDATION),
            recipe=jp.piano.Recipe(**changes, equation=False),
            checkpoint_dir=self.job.checkpoints(f"defaults/{self.name}"),
            progress=True,
        )

    def cell(self, experiment: str, scored_on: int = TEST) -> Cell:
        """The minutes are the process's own, on all its cores, and mean nothing for a resumed run."""
        study = Run(self.job, self.data_set).study

        def measure() -> Figures:
            scored = [self.data(part) for part in (TRAINING, VALIDATION, scored_on)][-1]
            began = time.process_time()
            model = self.trained()
            minutes = (time.process_time() - began) / 60
            return (
                forecast_errors(model, scored, study.frames[0]) | asdict(model.report) | {"minutes": minutes}
            )

        settings = {"trajectories": study.counts, **study.grid, "recipe": dict(self.changes), "seed": 0}
        return Cell(f"{experiment}/{self.name}", settings, measure)
