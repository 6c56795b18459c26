"""The time and memory that a solve may take, checked before and during each large piece of work."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from jaxpde.solution.findings import Cause, NotConverged
from jaxpde.training.machine import memory

# The rest is for JAX, the tables of the cells, and the user's own program.
_SHARE_OF_MEMORY = 0.4

# No other start and no shorter step can help with these.
EXHAUSTED = frozenset({Cause.TIME, Cause.MEMORY})


@dataclass
class Budget:
    """`deadline` is a time on the monotonic clock, and `room` is in bytes."""

    deadline: float = math.inf
    room: float = field(default_factory=lambda: _SHARE_OF_MEMORY * memory())

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check_time(self, needed: float = 0.0) -> None:
        """`needed` is a low guess at the seconds of work that is about to begin and cannot be stopped."""
        if needed > self.seconds_left:
            raise NotConverged.of(Cause.TIME)

    def check_room(self, numbers: float) -> None:
        """Before so many float64 numbers are held at once."""
        if 8 * numbers > self.room:
            raise self.out_of_memory(needed=8 * numbers / 1e9)

    def out_of_memory(self, **figures: float) -> NotConverged:
        return NotConverged.of(Cause.MEMORY, None, None, allowed=self.room / 1e9, **figures)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """For memory that no check foresaw, or that other programs have taken."""
        try:
            yield
        except MemoryError:
            raise self.out_of_memory() from None

    def refusal(self, stop: NotConverged, remedy: str) -> ValueError:
        """For a call that ran out of memory with nothing to return."""
        needed = stop.finding.figures.get("needed")
        need = f"{needed:,.1f} GB of memory" if needed else "more memory than is free"
        return ValueError(f"The mesh needs {need}, and a solve may take {self.room / 1e9:,.1f} GB. {remedy}")
