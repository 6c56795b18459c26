"""One trained model, with its data. Experiments share both through the folder of runs."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import jaxpde as jp
from experiments.cells import Cell, Figures, Job
from experiments.piano.presets import INVARIANTS, PRESETS, WINDOW, Study

TRAINING, VALIDATION, TEST = range(3)


@dataclass(frozen=True)
class Run:
    """A `variant` is named for its `changes` to the recipe, or for its own `invariants`."""

    job: Job
    data_set: str
    model: str = "piano+fno"
    seed: int = 0
    variant: str = ""
    changes: Mapping[str, Any] = field(default_factory=dict)
    invariants: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.data_set, self.model, self.variant, f"seed{self.seed}")))

    @property
    def study(self) -> Study:
        return PRESETS[self.job.preset][self.data_set]

    @property
    def recipe(self) -> jp.piano.Recipe:
        width = self.study.widths.get(self.model, self.study.recipe.width)
        backbone = self.model.removeprefix("piano+")
        return replace(self.study.recipe, **{"backbone": backbone, "width": width, **self.changes})

    @property
    def invariant(self) -> tuple[str, ...]:
        return self.invariants or INVARIANTS[self.data_set] if self.model.startswith("piano+") else ()

    def seeds(self, count: int) -> list["Run"]:
        return [replace(self, seed=seed) for seed in range(count)]

    def data(self, part: int, unseen: bool = False) -> jp.Trajectories:
        """The same for every seed. Only the test part reaches into the future domain."""
        return _generate(self.job.preset, self.data_set, part, unseen, self.job.runs / "data")

    def trained(self) -> jp.piano.Model:
        """A finished run is read from its checkpoints, which refuse any other settings."""
        return jp.piano.fit(
            self.data(TRAINING),
            method="network",
            window=WINDOW,
            invariant=self.invariant,
            validation=self.data(VALIDATION),
            recipe=self.recipe,
            seed=self.seed,
            checkpoint_dir=self.job.checkpoints(self.name),
            progress=True,
        )

    def cell(self, experiment: str, measure: Callable[["Run"], Figures]) -> Cell:
        default = asdict(jp.piano.Recipe(backbone="fno", equation=self.recipe.equation))
        settings = {
            "data": self.data_set,
            "trajectories": self.study.counts,
            "frames": self.study.frames,
            **self.study.grid,
            "invariant": self.invariant,
            "recipe": {name: value for name, value in asdict(self.recipe).items() if value != default[name]},
            "seed": self.seed,
        }
        return Cell(f"{experiment}/{self.name}", settings, lambda: measure(self))


def finished(experiment: str, runs: list[Run]) -> list[Figures]:
    return [figures for run in runs for figures in run.job.figures([f"{experiment}/{run.name}"])]


@lru_cache(maxsize=3)
def _generate(preset: str, name: str, part: int, unseen: bool, cache: Path) -> jp.Trajectories:
    study = PRESETS[preset][name]
    return jp.datasets.generate(
        name,
        n=max(study.counts[part] // 4, 4) if unseen else study.counts[part],
        frames=sum(study.frames) if part == TEST else study.frames[0],
        seed=TEST + 1 if unseen else part,
        unseen=unseen,
        cache_dir=cache,
        **study.grid,
    )
