"""The tolerance at which a march will just reach its end before the deadline."""

import math
import time
from bisect import bisect_left

from jaxpde.drivers.budget import Budget

# The work grows as this power of one over the tolerance.
_POWER = 0.5
# The share of the time left that the rest should take, and the most that a tolerance may become.
_AIM, _LOOSEST = 0.7, 0.3
# Beyond this a looser one saves little and spoils much, so it waits until half of the time is gone.
_ROUGH = 1e-2
# The pace is first judged after this share of the time left. In each further such share, it may lose a digit.
_SHARE = 0.12


class Pacing:
    """`work` has the seconds until each of the `ages` was reached, as they would be at a tolerance of one.

    The first step is left out, since it compiles and makes every factor.
    """

    def __init__(self, budget: Budget, start: float, end: float) -> None:
        self.budget, self.start, self.end = budget, start, end
        self.ages, self.work, self.began, self.clock = list[float](), list[float](), 0.0, 0.0

    def affordable(self, reached: float, tolerance: float) -> float:
        """After a step at that tolerance."""
        now, left = time.monotonic(), max(self.budget.seconds_left, 1e-9)
        spent, self.clock, self.began = now - self.clock, now, self.began or now
        self.ages.append(age := reached - self.start)
        self.work.append(self.work[-1] + spent * tolerance**_POWER if self.work else 0.0)
        if not now - self.began > _SHARE * left:
            return 0.0
        # Work grows as a power of the age, which is one unless the steps grow, as after a rough start.
        since = bisect_left(self.work, self.work[-1] / 2) - 1
        earlier, recent = self.ages[since], self.work[-1] - self.work[since]
        power = min(math.log(self.work[-1] / max(self.work[since], recent / 2)) / math.log(age / earlier), 1)
        rest = recent * ((self.end - self.start) ** power - age**power) / (age**power - earlier**power)
        needed = (rest / (_AIM * left)) ** (1 / _POWER)
        is_desperate = now - self.began > left and rest > left * tolerance**_POWER
        return min(
            needed, tolerance * 10 ** min(spent / (_SHARE * left), 3), _LOOSEST if is_desperate else _ROUGH
        )
