"""Coefficients that vary: from region to region, as a table of measured values, or from member to member."""

import copy
import math
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from types import MappingProxyType
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.observations import read_observations
from jaxpde.physics.at import as_typed
from jaxpde.physics.unknowns import Unknown

_MOST_SCATTERED = {2: 200_000, 3: 20_000}

# A range's own ends may come back rounded to float32.
_ROUNDING = 2e-7

_NOT_DIFFERENTIABLE = (
    "jax.grad, jit and vmap cannot go through a Problem or jp.solve. For derivatives in the coefficients, "
    "call solution.sensitivity(quantity). Or give a coefficient as jp.Range(low, high), solve once, and "
    "use family.function, which is pure JAX."
)


@dataclass(frozen=True)
class Range:
    """A coefficient that takes every value from `low` to `high`, so that `jp.solve` solves the whole family.

    With `log`, members are spaced by their ratios, which suits a range of a decade or more.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False

    def __post_init__(self) -> None:
        for name in "low", "high":
            given = getattr(self, name)
            refuse_traced(given)
            end = given.item() if getattr(given, "shape", None) == () else given
            if isinstance(end, bool) or not isinstance(end, Real) or not math.isfinite(end):
                raise ValueError(f"A Range's {name} must be one finite number, not {given!r}.")
            object.__setattr__(self, name, float(end))
        object.__setattr__(self, "log", bool(self.log))
        if not self.low < self.high:
            raise ValueError(f"A Range needs low below high, not {self.low:g} and {self.high:g}.")
        if self.log and self.low <= 0:
            raise ValueError(f"A Range with log=True must lie above zero, and this begins at {self.low:g}.")

    def from_unit(self, unit: ArrayLike) -> Any:
        """From -1 and 1 to exactly the ends."""
        unit = unit if isinstance(unit, jax.Array) else np.asarray(unit)
        below, above = (1 - unit) / 2, (1 + unit) / 2
        return self.low**below * self.high**above if self.log else self.low * below + self.high * above

    def to_unit(self, values: Any, library: Any) -> Any:
        if self.log:
            return 2 * library.log(values / self.low) / math.log(self.high / self.low) - 1
        return 2 * (values - self.low) / (self.high - self.low) - 1

    def holds(self, values: Any) -> Any:
        least = 0 if self.log else 1e-12 * (self.high - self.low)
        below, above = (max(_ROUNDING * abs(end), least) for end in (self.low, self.high))
        return (self.low - below <= values) & (values <= self.high + above)


class ByRegion:
    """A coefficient with a value in each of the problem's regions: `ByRegion(chip=1.5, sink=300.0)`.

    A value is anything that a coefficient may be. One `Unknown` object given to several regions is one
    unknown. For names with spaces, pass a dict.
    """

    def __init__(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        if not isinstance(values, Mapping | None) or not (values or named):
            raise ValueError("ByRegion takes a value for each region, as in ByRegion(chip=1.5, sink=300.0).")
        self.values = MappingProxyType({**(values or {}), **named})

    def __getitem__(self, region: str) -> Any:
        return self.values[as_typed(region, self.values)]

    def __repr__(self) -> str:
        return f"ByRegion({', '.join(f'{name}={value!r}' for name, value in self.values.items())})"


class Table:
    """A coefficient given at points, and linear between them: `Table(watts, t=seconds)`.

    Over several coordinates, `values` is a grid with one axis for each, in the order of the keywords, or
    one column beside a column for each coordinate. Such points may be scattered. A row whose value is
    NaN is a missing reading. A problem refuses to read a table outside its range.

    >>> Table([[1, 2, 3], [4, 5, 6]], x=[0, 1], y=[0, 5, 10])
    Table(6 values over x, y)
    """

    def __init__(self, values: ArrayLike, /, **coordinates: ArrayLike) -> None:
        if not coordinates:
            raise ValueError("A Table needs the points of its values, as in Table(watts, t=seconds).")
        table = _numbers("values", values, "iufc")
        self._shape = table.shape
        axes = [_numbers(name, column) for name, column in coordinates.items()]
        if table.ndim > 1 and all(axis.shape == table.shape for axis in axes):
            table, axes = table.ravel(), [axis.ravel() for axis in axes]
        expected = [table.shape] * len(axes) if table.ndim == 1 else [(length,) for length in table.shape]
        if [axis.shape for axis in axes] != expected:
            shapes = ", ".join(f"{name} {axis.shape}" for name, axis in zip(coordinates, axes, strict=True))
            raise ValueError(
                f"A Table's values have the shape {table.shape}, and its coordinates {shapes}. Give columns "
                "of one length, or a grid with one axis for each coordinate, in the order of the keywords."
            )
        is_grid = table.ndim > 1
        if is_grid:
            table, axes = table.ravel(), [axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]
        self._coordinates = tuple(coordinates)
        self._points, self._values, self._rows = self._distinct(np.column_stack(axes), table)
        self._knots = [np.unique(column) for column in self._points.T]
        self._is_grid = math.prod(map(len, self._knots)) == len(self._values)
        if min(map(len, self._knots)) < 2:
            raise ValueError("A Table needs values at two or more places along each of its coordinates.")
        if not self._is_grid and len(self._values) > (most := _MOST_SCATTERED.get(len(axes), 2000)):
            raise ValueError(
                f"A Table takes at most {most:,} scattered points in {len(axes)} coordinates, not "
                f"{len(self._values):,}. Thin them out, or give a full grid, which may be of any size."
            )

    @classmethod
    def read(cls, path: str | os.PathLike[str], column: str, /, **coordinates: str) -> "Table":
        """From a sensor file, by its headings: `Table.read("log.csv", "power", t="time")`.

        For a file that needs options, pass columns of `jp.read_observations` to `Table`.
        """
        if not all(isinstance(heading, str) for heading in (column, *coordinates.values())):
            raise ValueError('Table.read takes headings, as in Table.read("log.csv", "power", t="time").')
        found = read_observations(path).select(list(coordinates.values()), [column])
        return cls(found[column], **{name: found[heading] for name, heading in coordinates.items()})

    def _distinct(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows that have a value, each once, in the order of a grid; and the number that each had."""
        rows = np.column_stack([points, values.real, values.imag])
        if (bad := np.flatnonzero(~np.isnan(values) & ~np.isfinite(rows).all(axis=1))).size:
            row = np.append(points[bad[0]], values[bad[0]])
            raise ValueError(f"Row {bad[0]} of the Table (counting from 0) is not finite: {row}.")
        rows, first = np.unique(rows[~np.isnan(values)], axis=0, return_index=True)
        if (twice := np.flatnonzero((rows[1:, :-2] == rows[:-1, :-2]).all(axis=1))).size:
            place = ", ".join(f"{c} = {v:g}" for c, v in zip(self._coordinates, rows[twice[0]], strict=False))
            raise ValueError(
                f"The Table has two values at {place}. Keep one or, for a step, move the second a little."
            )
        kept = np.flatnonzero(~np.isnan(values))[first]
        return rows[:, :-2], values[kept], kept

    @cached_property
    def _parts(self) -> tuple["Table", "Table"]:
        real, imaginary = copy.copy(self), copy.copy(self)
        real._values, imaginary._values = self._values.real, self._values.imag
        return real, imaginary

    def as_given(self, figures: np.ndarray) -> np.ndarray:
        # A figure for each value in use, arranged as the values were given. Rows not in use get zero.
        arranged = np.zeros(self._shape, figures.dtype)
        arranged.flat[self._rows] = figures
        return arranged

    def __repr__(self) -> str:
        return f"Table({len(self._values)} values over {', '.join(self._coordinates)})"


def is_complex(given: Any) -> bool:
    if isinstance(given, ByRegion):
        return any(map(is_complex, given.values.values()))
    if isinstance(given, Table | Unknown):
        return np.iscomplexobj(given._values if isinstance(given, Table) else given.guess)
    refuse_traced(given)
    return np.iscomplexobj(given)


def parts_of(given: Any) -> tuple[Any, Any]:
    """A coefficient's real and imaginary part, each as a coefficient."""
    if isinstance(given, ByRegion):
        each = {region: parts_of(own) for region, own in given.values.items()}
        real, imaginary = (ByRegion({region: own[part] for region, own in each.items()}) for part in (0, 1))
        return real, imaginary
    if isinstance(given, Table | Unknown):
        return given._parts
    return (given, 0.0) if isinstance(given, Range) else (np.real(given), np.imag(given))


def is_traced(given: Any) -> bool:
    parts = given if isinstance(given, list | tuple) else [given]
    return any(isinstance(part, jax.core.Tracer) for part in parts)


def refuse_traced(given: Any) -> None:
    if is_traced(given):
        raise ValueError(_NOT_DIFFERENTIABLE)


def _numbers(name: str, given: ArrayLike, kinds: str = "iuf") -> np.ndarray:
    refuse_traced(given)
    array: Any = np.ma.asarray(given)
    if array.dtype.kind not in kinds:
        raise ValueError(
            f"A Table's {name} must be numbers, not {array.dtype}. Give times in the problem's own unit, "
            'and read a file by Table.read("log.csv", "power", t="time").'
        )
    return array.astype(complex if array.dtype.kind == "c" else float).filled(np.nan)
