"""What the stages of one call share: checkpoints, devices, a deadline, and the end that divergence makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from jaxtyping import PRNGKeyArray

from jaxpde.training.checkpoints import Checkpoints, Result, Snapshot
from jaxpde.training.devices import Devices
from jaxpde.training.loop import Algorithm, Callback, DivergenceError, SoFar, State, Streaming, train

Delivered = TypeVar("Delivered", bound=Result | Sequence[Result])


@dataclass
class Trainer:
    """Once a stage has diverged, the rest take no steps, and `delivered` raises with what there is."""

    checkpoints: Checkpoints | None = None
    devices: Devices = field(default_factory=Devices)
    progress: bool = False
    deadline: float = math.inf
    divergence: DivergenceError | None = None

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.divergence else self.deadline - self.devices.now()

    def has_saved(self, stage: str) -> bool:
        """Whether the stage has a checkpoint, which is worth taking up even when no time is left."""
        return self.checkpoints is not None and self.checkpoints.holds(stage)

    def train(
        self,
        algorithm: Algorithm[State] | Streaming[State],
        state: State,
        *,
        key: PRNGKeyArray,
        steps: int,
        stage: str,
        chunk: int = 100,
        callbacks: Sequence[Callback[State]] = (),
        so_far: SoFar | None = None,
        later: float = 0,
    ) -> Snapshot[State]:
        try:
            return train(
                algorithm,
                state,
                key=key,
                steps=0 if self.divergence else steps,
                stage=stage,
                chunk=chunk,
                callbacks=callbacks,
                checkpoints=self.checkpoints,
                so_far=so_far,
                devices=self.devices,
                deadline=self.deadline,
                progress=self.progress,
                later=later,
            )
        except DivergenceError as error:
            if not (error.last_good and error.last_good.step):
                raise
            self.divergence = error
            return error.last_good

    def delivered(self, result: Delivered) -> Delivered:
        """Call it within `resumable`, since it saves the result among the checkpoints."""
        if self.checkpoints and self.devices.leads:
            self.checkpoints.finish(result)
        if self.divergence:
            self.divergence.result = result
            raise self.divergence
        return result
