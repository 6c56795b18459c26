"""The time and memory that a solve may take, checked before and during each large piece of work."""

import math
import time
from dataclasses import dataclass, field

from jaxpde.training.machine import memory

# The rest is for JAX, the tables of the cells, and the user's own program.
_SHARE_OF_MEMORY = 0.4


class OutOfTime(Exception):
    pass


class OutOfMemory(Exception):
    pass


@dataclass
class Budget:
    deadline: float = math.inf
    room: float = field(default_factory=lambda: _SHARE_OF_MEMORY * memory())

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def check_room(self, numbers: float, patches: int) -> None:
        if 8 * numbers > self.room:
            raise OutOfMemory(
                f"{patches:,} patches would need {8 * numbers / 1e9:,.1f} GB of memory, "
                f"and a solve may take {self.room / 1e9:,.1f}."
            )
