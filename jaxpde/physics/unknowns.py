"""Coefficients that are to be found."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Unknown:
    """A coefficient to find, starting from `guess`.

    With `positive` it stays above zero throughout. With `of="x"`, or several coordinates, it is a
    field of those alone: `c["k"]` is its value at the point, and `at.k_x` its derivative.
    """

    guess: float
    positive: bool = False
    _: KW_ONLY
    of: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        guess = self.guess.item() if getattr(self.guess, "shape", None) == () else self.guess  # type: ignore[attr-defined]
        if not isinstance(guess, numbers.Real) or not math.isfinite(guess):
            raise ValueError(f"An Unknown's guess must be one finite number, not {self.guess!r}.")
        if self.positive and float(guess) <= 0:
            raise ValueError(f"A positive Unknown needs a guess above zero, not {guess}.")
        object.__setattr__(self, "guess", float(guess))
        object.__setattr__(self, "of", (self.of,) if isinstance(self.of, str) else tuple(self.of))
