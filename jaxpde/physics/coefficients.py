"""Coefficients that vary: from region to region, or as a table of measured values."""

import math
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data.observations import read_observations

_MOST_SCATTERED = {2: 200_000, 3: 20_000}


class ByRegion:
    """A coefficient with a value in each of the problem's regions: `ByRegion(chip=1.5, sink=300.0)`.

    A value is anything that a coefficient may be. One `Unknown` object given to several regions is one
    unknown. For names with spaces, pass a dict.
    """

    def __init__(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        if not isinstance(values, Mapping | None) or not (values or named):
            raise ValueError("ByRegion takes a value for each region, as in ByRegion(chip=1.5, sink=300.0).")
        self.values = MappingProxyType({**(values or {}), **named})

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
        table = _numbers("values", values)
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
        self._points, self._values = self._distinct(np.column_stack(axes), table)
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

    def _distinct(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a value, each once, in the order of a grid."""
        rows = np.column_stack([points, values])
        if (bad := np.flatnonzero(~np.isnan(values) & ~np.isfinite(rows).all(axis=1))).size:
            raise ValueError(f"Row {bad[0]} of the Table (counting from 0) is not finite: {rows[bad[0]]}.")
        rows = np.unique(rows[~np.isnan(values)], axis=0)
        if (twice := np.flatnonzero((rows[1:, :-1] == rows[:-1, :-1]).all(axis=1))).size:
            place = ", ".join(f"{c} = {v:g}" for c, v in zip(self._coordinates, rows[twice[0]], strict=False))
            raise ValueError(
                f"The Table has two values at {place}. Keep one or, for a step, move the second a little."
            )
        return rows[:, :-1], rows[:, -1]

    def __repr__(self) -> str:
        return f"Table({len(self._values)} values over {', '.join(self._coordinates)})"


def _numbers(name: str, given: ArrayLike) -> np.ndarray:
    array = np.ma.asarray(given)
    if array.dtype.kind not in "iuf":
        raise ValueError(
            f"A Table's {name} must be numbers, not {array.dtype}. Give times in the problem's own unit, "
            'and read a file by Table.read("log.csv", "power", t="time").'
        )
    return array.astype(float).filled(np.nan)
