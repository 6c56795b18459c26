"""Sensor readings: a table with a column per coordinate and per observed field."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.spreadsheets import read_table

_UNIT = re.compile(r"\s*(\(.*\)|\[.*\])$")


class Observations(Mapping[str, np.ndarray]):
    """Columns of numbers by name, with NaN for a missing reading, that remember where each row came from.

    A column that is not all numbers is an error only if it is used, so notes and sensor names do no harm.
    """

    def __init__(
        self,
        columns: Mapping[str, Float[np.ndarray, " rows"]],
        rows: np.ndarray,
        source: str,
        faults: Mapping[str, str] | None = None,
    ) -> None:
        self._columns, self._rows, self._source = dict(columns), rows, source
        self._faults = dict(faults or {})

    def __getitem__(self, name: str) -> np.ndarray:
        heading = self._heading(name, others=())
        if heading is None:
            raise KeyError(name)
        if heading in self._faults:
            raise ValueError(self._faults[heading])
        return self._columns[heading]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"Observations({len(self._rows)} rows of {', '.join(self._columns)} from {self._source})"

    def locate(self, index: int) -> str:
        return f"row {self._rows[index]} of {self._source}"

    def select(self, coordinates: Sequence[str], fields: Sequence[str]) -> "Observations":
        """The columns of a problem, under its names, in the rows that hold a reading."""
        names = [*coordinates, *fields]
        headings = {name: self._heading(name, others=names) for name in names}
        found = {name: self[heading] for name, heading in headings.items() if heading is not None}
        present = f"The columns of {self._source} are: {', '.join([*self._columns, *self._faults])}."
        if missing := [name for name in coordinates if name not in found]:
            raise ValueError(f"No column holds the coordinate {missing[0]!r}. {present}")
        observed = [name for name in fields if name in found and not np.isnan(found[name]).all()]
        if not observed:
            raise ValueError(f"No column holds readings of a field ({', '.join(fields)}). {present}")

        used = np.any([~np.isnan(found[name]) for name in observed], axis=0)
        for name in (*coordinates, *observed):
            bad = np.flatnonzero(
                used & (np.isinf(found[name]) if name in observed else ~np.isfinite(found[name]))
            )
            if bad.size:
                raise ValueError(
                    f"{name!r} is missing or infinite in {self.locate(bad[0])}. Correct that row."
                )
        columns = {name: found[name][used] for name in (*coordinates, *observed)}
        return Observations(columns, self._rows[used], self._source)

    def _heading(self, name: str, others: Sequence[str]) -> str | None:
        """The column for `name`: exactly so, else without its unit, else in another letter case."""
        bare = {heading: _UNIT.sub("", heading) for heading in (*self._columns, *self._faults)}
        if name in bare:
            return name
        matches = [heading for heading, stem in bare.items() if stem == name]
        if not matches:
            # With time t and temperature T, a column spelt as one is never the other.
            matches = [h for h, stem in bare.items() if stem.lower() == name.lower() and stem not in others]
        if len(matches) > 1:
            raise ValueError(
                f"{' and '.join(map(repr, matches))} in {self._source} could both be {name!r}. Rename one."
            )
        return matches[0] if matches else None


def read_observations(
    path: str | os.PathLike[str], *, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> Observations:
    """Read a CSV or TSV file, as a spreadsheet saves it, for `Problem(observations=...)`.

    Headings match the problem's names in any letter case, and may carry a unit, as in `x (m)`; nothing
    is converted. An empty cell is a missing reading. Pass `decimal="."` or `","` if the file is ambiguous.
    """
    table = read_table(path, decimal=decimal, encoding=encoding)
    return Observations(table.columns, table.rows, str(path), table.faults)


def as_observations(given: Any) -> Observations:
    """Observations from a mapping or data frame of columns. A single number stands for a whole column."""
    if isinstance(given, Observations):
        return given
    if not hasattr(given, "keys"):
        raise ValueError(
            f"observations must map names to columns, not be a {type(given).__name__}. "
            "For a file, pass jp.read_observations(path)."
        )
    columns: dict[str, np.ndarray] = {}
    faults = {}
    for name in given:
        try:
            columns[str(name)] = np.ma.asarray(given[name], float).filled(np.nan).copy()
        except (TypeError, ValueError) as error:
            faults[str(name)] = f"The observations of {name!r} are not all numbers: {error}."
    shapes = {name: np.squeeze(column).shape for name, column in columns.items() if column.size != 1}
    if len(set(shapes.values())) > 1:
        raise ValueError(
            f"The columns of the observations must be of one length, but their shapes are {shapes}."
        )
    count = int(np.prod(next(iter(shapes.values()), ())))
    columns = {name: np.broadcast_to(column.ravel(), count) for name, column in columns.items()}
    return Observations(columns, np.arange(count), "the observations (counting from 0)", faults)
