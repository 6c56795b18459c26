"""Conditions: on a boundary, at a point, across a period or an interface, and on an integral."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from types import EllipsisType
from typing import Any

import numpy as np

Residual = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Condition:
    """`residual(at, c)` vanishes on the named boundaries: Dirichlet, Neumann, Robin or initial data.

    `on` may instead hold coordinates still, as in `{"x": 0.0, "y": 0.0}`. The condition then holds at
    that point, for all values of any other coordinate. With `region`, it holds only in that region.

    A field that exists in some regions only has an edge where they meet another. That region's name stands
    for the edge, and the normal points out of the field's side.
    """

    on: str | Sequence[str] | Mapping[str, float]
    residual: Residual
    _: KW_ONLY
    region: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.on, Mapping) and self.on:
            on: Any = {name: _numbers(f"A Condition's {name}", value, 0) for name, value in self.on.items()}
        else:
            on = listed_names("A Condition first takes a point, a boundary's name or a list of them", self.on)
        _check_function("A Condition's residual", self.residual, "at.u - 1")
        object.__setattr__(self, "on", on)


@dataclass(frozen=True)
class Interface:
    """`equal(at, c)` is the same on both sides of the joint between two regions.

    For conduction that is `(at.T, c["k"] * at.T_n)`. On both sides the normal points out of the first
    region. `jump(at, c)` is read on the first side, and gives the second side's values less the first's:
    `(c["R"] * c["k"] * at.T_n, 0)` for a contact resistance R. `...` in place of a name stands for every
    region that shares an edge, and has no Interface by name there. To join fields that exist on one side
    each, `equal` may be a dict with a function for each of the two regions.
    """

    first: str | EllipsisType
    second: str | EllipsisType
    equal: Residual | Mapping[str, Residual]
    jump: Residual | None = None

    def __post_init__(self) -> None:
        named = [side for side in (self.first, self.second) if side is not ...]
        if not all(isinstance(side, str) for side in named) or len(set(named)) < len(named):
            raise ValueError(
                f"An Interface first takes the names of two regions, not {self.first!r} and {self.second!r}."
            )
        if isinstance(self.equal, Mapping) and len(named) < 2:
            raise ValueError("An Interface with a function for each side needs the names of both.")
        for function in self.equal.values() if isinstance(self.equal, Mapping) else [self.equal]:
            _check_function("What an Interface holds equal", function, '(at.T, c["k"] * at.T_n)')
        if self.jump is not None:
            _check_function("An Interface's jump", self.jump, "(0.1 * at.T_n, 0)")


@dataclass(frozen=True)
class Integral:
    """The integral of `integrand(at, c)` is `equals`, over the domain or `on` boundaries or regions.

    It runs over every coordinate, time included. It fixes what the other conditions leave free: the level
    of a pressure, or the size of a mode whose eigenvalue is an `Unknown`.
    """

    integrand: Residual
    equals: complex | Sequence[complex] = 0.0
    _: KW_ONLY
    on: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        _check_function("An Integral's integrand", self.integrand, "at.p")
        object.__setattr__(self, "equals", _numbers("An Integral's equals", self.equals, 1, "iufc"))
        if self.on is not None:
            object.__setattr__(
                self, "on", listed_names("An Integral's on names boundaries or regions", self.on)
            )


@dataclass(frozen=True)
class Periodic:
    """Every field repeats from one end of a coordinate's range to the other."""

    coordinate: str


def listed_names(rule: str, given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{rule}, not {given!r}.")
    return tuple(dict.fromkeys(names))


def _numbers(what: str, given: Any, most_axes: int, kinds: str = "iuf") -> Any:
    array = np.asarray(given)
    if array.dtype.kind not in kinds or array.ndim > most_axes or not np.isfinite(array).all():
        raise ValueError(f"{what} must be a finite number, not {given!r}.")
    plain = array.astype(complex if array.dtype.kind == "c" else float).tolist()
    return tuple(plain) if array.ndim else plain


def _check_function(what: str, given: Any, example: str) -> None:
    if not callable(given):
        raise ValueError(f"{what} must be a function such as `lambda at, c: {example}`, not {given!r}.")
