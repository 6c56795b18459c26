"""The rounds of a solve so far, and a line about them now and then."""

import sys
import time
from dataclasses import dataclass, field

import numpy as np

SECONDS_BETWEEN_LINES = 5.0


@dataclass
class History:
    """`cells` is the method's word for them. A march sets `reached`, as "t = 0.5"."""

    cells: str
    progress: bool = False
    began: float = field(default_factory=time.monotonic)
    rounds: list[tuple[float, ...]] = field(default_factory=list)
    reached: str = ""
    printed: float = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def note(self, cells: int, degree: int, steps: int, error: float) -> None:
        self.rounds.append((error, cells, degree, steps, seconds := self.seconds))
        if self.progress and seconds > self.printed + SECONDS_BETWEEN_LINES:
            mesh = self.describe(cells, degree) + (f" at {self.reached}" if self.reached else "")
            print(f"{seconds:.0f} s: {mesh}, error {error:.1e}", file=sys.stderr)
            self.printed = seconds

    def describe(self, cells: int, degree: int) -> str:
        return f"{cells:,} {self.cells}" + f" of degree {degree}" * bool(degree)

    def columns(self) -> dict[str, np.ndarray]:
        columns = np.array(self.rounds).reshape(-1, 5).T
        return dict(zip(("loss", self.cells, "degree", "steps", "seconds"), columns, strict=True))
