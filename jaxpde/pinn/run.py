"""What the stages of one `solve` or `learn_init` share: the recipe, randomness and the trainer."""

import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.migration import described
from jaxpde.pinn.migration import resumed
from jaxpde.pinn.recipe import ADAM, GAUSS_NEWTON, Recipe
from jaxpde.training.checkpoints import Checkpoints, Result, Snapshot, fingerprint, stored_settings
from jaxpde.training.devices import Devices
from jaxpde.training.loop import Algorithm, Callback, SoFar, State
from jaxpde.training.machine import check_fits
from jaxpde.training.trainer import Trainer
from jaxpde.validation import check_choice, check_count

_FEWEST_UNITS = 16


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """Random numbers that depend on the seed and their purpose alone, never on what ran before."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def _check_memory(recipe: Recipe, devices: int) -> None:
    """A gradient keeps at least two numbers for each point and unit, and three for each weight."""
    widths, size = recipe.hidden or (_FEWEST_UNITS,), np.dtype(recipe.precision).itemsize
    points = max(recipe.points or 0, recipe.boundary_points or 0)
    units = _FEWEST_UNITS if recipe.optimizer == GAUSS_NEWTON else sum(widths)  # it takes points in parts
    needed = size * (2 * units * points / devices + 3 * sum(a * b for a, b in pairwise(widths)))
    check_fits("This recipe", needed, "Use fewer points or smaller hidden layers.", on_device=True)


@dataclass
class StepTimer:
    """How long the latest step took."""

    seconds_per_step: float = 0.0
    _then: tuple[int, float] = (0, 0.0)

    def watch(self, devices: Devices, step: int, state: State) -> tuple[State, bool]:
        now = devices.now()
        if step == self._then[0] + 1 and step > 1:
            self.seconds_per_step = now - self._then[1]
        self._then = step, now
        return state, False


@dataclass(frozen=True)
class Run:
    """`snapshots` gathers every finished stage. `prefix` keeps the stages of different tasks apart.

    `unfinished(models, run)` makes the result that is saved with a checkpoint. `wanted_error` is the
    tolerance of `jp.solve`, which only an estimate of the error can meet.
    """

    recipe: Recipe
    seed: int
    trainer: Trainer
    prefix: str = ""
    snapshots: list[Snapshot[Any]] = field(default_factory=list)
    timer: StepTimer = field(default_factory=StepTimer)
    unfinished: Callable[[Sequence[Any], "Run"], Result] | None = None
    wanted_error: float | None = None

    @classmethod
    def begin(
        cls,
        problem: Formulation,
        recipe: Recipe,
        seed: int,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        progress: bool = False,
        devices: int = 1,
        **identity: Any,
    ) -> "Run":
        """Check the arguments. `identity` is whatever else a resumed run must have unchanged."""
        if problem.lumped:
            raise ValueError(f"{problem.only_for_elements} Call jp.solve with no method.")
        problem.refuse_ranges(
            "The network solves one member: give it a value by with_coefficients, or use jp.solve."
        )
        if not isinstance(recipe, Recipe):
            raise ValueError(f"recipe must be a jp.pinn.Recipe, such as Recipe.paper(), not {recipe!r}.")
        check_count("seed", seed, minimum=0)
        for name in recipe.weights:
            check_choice("term in weights:", name, {"observations": 0} | {t.name: 0 for t in problem.terms})
        trainer = Trainer(devices=Devices.first(devices), progress=progress)
        _check_memory(recipe, devices)
        if checkpoint_dir is None:
            return cls(recipe, seed, trainer)
        mark = next(iter(identity))
        stored = [own for own in stored_settings(checkpoint_dir) if mark in own]
        settings: dict[str, Any] = {
            "seed": int(seed),
            "recipe": recipe._settings(),
            "own code": recipe._behaviour(),
            "domain": described(problem.domain, (own["domain"] for own in stored)),
            "coefficients": {name: str(np.asarray(v).tolist()) for name, v in problem.coefficients.items()},
            "terms": [term.identity for term in problem.terms],
            "observations": fingerprint([dict(problem.observations or {}), problem.noise]),
            "regions": described([*problem.regions.values()], (own.get("regions", "") for own in stored)),
            "tables": fingerprint(problem.known),
            **identity,
        }
        # Without a schedule, a finished run can be given more steps.
        for name in [*recipe._unused(), *["steps"] * (recipe.optimizer != ADAM)]:
            del settings["recipe"][name]
        recipe, settings = resumed(recipe, settings, stored)
        trainer.checkpoints = Checkpoints(checkpoint_dir, settings, mark=mark)
        return cls(recipe, seed, trainer)

    @property
    def steps(self) -> int:
        return sum(snapshot.step for snapshot in self.snapshots)

    def rng(self, *purpose: object) -> np.random.Generator:
        return stream(self.seed, *purpose)

    def key(self, *purpose: object) -> jax.Array:
        return jax.random.key(int(self.rng("key", *purpose).integers(2**31)))

    def train(
        self,
        stage: str,
        algorithm: Algorithm[State],
        state: State,
        steps: int,
        *,
        chunk: int = 100,
        callbacks: Sequence[Callback[State]] = (),
        so_far: SoFar | None = None,
    ) -> Snapshot[State]:
        snapshot = self.trainer.train(
            jax.device_put(algorithm),
            state,
            key=self.key(stage),
            steps=steps,
            stage=self.prefix + stage,
            chunk=chunk,
            callbacks=callbacks,
            so_far=so_far if self.unfinished else None,
        )
        self.snapshots.append(snapshot)
        return snapshot

    def result_at(self, models: Sequence[Any], *latest: Snapshot[Any]) -> Result:
        """The result, were the run to end with these models after the `latest` stages."""
        assert self.unfinished
        with jax.enable_x64():
            return self.unfinished(models, replace(self, snapshots=[*self.snapshots, *latest]))

    def history(self) -> dict[str, np.ndarray]:
        """A term that a stage lacks, as a curriculum's tasks may lack observations, is NaN there."""
        stages = [snapshot for snapshot in self.snapshots if snapshot.step]
        return {
            name: np.concatenate([s.history.get(name, np.full(s.step, np.nan)) for s in stages])
            for name in dict.fromkeys(name for stage in stages for name in stage.history)
        }
