"""The tolerance at which a march will just reach its end before the deadline."""

import time
from bisect import bisect_left

from jaxpde.drivers.budget import Budget

# The work grows as this power of one over the tolerance.
_POWER = 0.5
# The share of the time left that the rest should take, and the most that a tolerance may become.
_AIM, _LOOSEST = 0.8, 0.3
# It may grow tenfold while the time left falls by this share. A pace often mends after a rough start.
_SHARE_FOR_A_DIGIT = 0.15


class Pace:
    """`work` has the seconds up to each of the `times`, as they would be at a tolerance of one."""

    def __init__(self, budget: Budget, start: float, end: float) -> None:
        self.budget, self.end, self.clock = budget, end, time.monotonic()
        self.times, self.work = [start], [0.0]

    def affordable(self, reached: float, tolerance: float) -> float:
        """After a step at that tolerance. The first is no guide, since it compiles and makes every factor."""
        spent, self.clock = time.monotonic() - self.clock, time.monotonic()
        left = max(self.budget.seconds_left, 1e-9)
        self.times.append(reached)
        self.work.append(self.work[-1] + spent * tolerance**_POWER)
        if len(self.times) == 2:
            return 0.0
        since = max(bisect_left(self.work, self.work[-1] / 2) - 1, 1)
        rate = (self.work[-1] - self.work[since]) / (reached - self.times[since])
        needed = (rate * (self.end - reached) / (_AIM * left)) ** (1 / _POWER)
        return min(needed, tolerance * (1 + spent / left) ** (2.3 / _SHARE_FOR_A_DIGIT), _LOOSEST)
