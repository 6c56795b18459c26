"""Boundary, initial and periodic conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Residual = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Condition:
    """`residual(at, c)` vanishes on the named boundaries: Dirichlet, Neumann, Robin or initial data."""

    on: str | Sequence[str]
    residual: Residual

    def __post_init__(self) -> None:
        names = [self.on] if isinstance(self.on, str) else self.on
        if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"A Condition first takes a boundary's name or a list of them, not {self.on!r}.")
        if not callable(self.residual):
            raise ValueError(
                f"A Condition's residual must be a function such as `lambda at, c: at.u - 1`, "
                f"not {self.residual!r}."
            )
        object.__setattr__(self, "on", tuple(dict.fromkeys(names)))


@dataclass(frozen=True)
class Periodic:
    """Every field repeats from one end of a coordinate's range to the other."""

    coordinate: str
