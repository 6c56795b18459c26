"""Coefficients that are to be found."""

import cmath
import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property


@dataclass(frozen=True)
class Unknown:
    """A coefficient to find, starting from `guess`.

    With `positive` it stays above zero throughout. With `of="x"`, or several coordinates, it is a
    field of those alone: `c["k"]` is its value at the point, and `at.k_x` its derivative. A constant
    with a complex guess is complex.
    """

    guess: float
    positive: bool = False
    _: KW_ONLY
    of: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        guess = self.guess.item() if getattr(self.guess, "shape", None) == () else self.guess  # type: ignore[attr-defined]
        if not isinstance(guess, numbers.Complex) or not cmath.isfinite(guess):
            raise ValueError(f"An Unknown's guess must be one finite number, not {self.guess!r}.")
        is_real = isinstance(guess, numbers.Real)
        if not is_real and (self.positive or self.of):
            raise ValueError(
                "A complex Unknown is one constant, and cannot be positive. Give each part an Unknown of its "
                'own, and write c["a"] + 1j * c["b"].'
            )
        if self.positive and complex(guess).real <= 0:
            raise ValueError(f"A positive Unknown needs a guess above zero, not {guess}.")
        object.__setattr__(self, "guess", float(guess.real) if is_real else complex(guess))
        object.__setattr__(self, "of", (self.of,) if isinstance(self.of, str) else tuple(self.of))

    @cached_property
    def _parts(self) -> "tuple[Unknown | float, Unknown | float]":
        """Kept, since problems share an unknown by sharing its object."""
        if isinstance(self.guess, complex):
            return Unknown(self.guess.real), Unknown(self.guess.imag)
        return self, 0.0
