"""Sensor readings: a table with a column per coordinate and per observed field."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.sensors.arrays import as_numbers
from jaxpde.data.sensors.cells import MARKS
from jaxpde.data.sensors.headings import Heading, matches
from jaxpde.data.sensors.sheet import Options
from jaxpde.data.sensors.suspects import without_codes
from jaxpde.data.sensors.table import Columns, Table, read_table
from jaxpde.validation import as_path

_MOST_LISTED = 30
# The readings at one place that headings give, or at none: each field's heading.
_Sensor = tuple[dict[str, float], dict[str, str]]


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
        found = self._matches(name, [name]) if isinstance(name, str) else []
        if len(found) != 1:
            raise KeyError(name)
        return self._read(found[0].text, None)

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and len(self._matches(name, [name])) == 1
        except ValueError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Observations({len(self._rows)} rows of {', '.join(self)} from {self._source})"

    def locate(self, index: int) -> str:
        return f"row {self._rows[index]} of {self._source}"

    def select(self, coordinates: Sequence[str], fields: Sequence[str]) -> "Observations":
        """The columns of a problem, under its names, in the rows that hold a reading.

        Columns whose headings give a place, as `T @ x=0.1` does, follow each other as more rows.
        """
        names = [*coordinates, *fields]
        found = {name: self._matches(name, names) for name in names}
        sensors = self._sensors({name: found[name] for name in fields}, coordinates)
        for name in coordinates:
            if not found[name] and not (sensors and all(name in place for place, _ in sensors)):
                raise self._unclear(f"No column holds the coordinate {name!r}.", name)
        used = [heading.text for own in found.values() for heading in own]

        def column(name: str, place: dict[str, float], headings: dict[str, str]) -> np.ndarray:
            if name in coordinates and name not in place:
                return self._read(found[name][0].text, used)
            if name in headings:
                return self._readings(headings[name], used)
            return np.full(len(self._rows), place[name] if name in coordinates else np.nan)

        present = [*coordinates, *(name for name in fields if found[name])] if sensors else []
        columns = {name: np.concatenate([column(name, *sensor) for sensor in sensors]) for name in present}
        observed = [name for name in fields if name in columns and not np.isnan(columns[name]).all()]
        if not observed:
            raise self._unclear(f"No column holds readings of a field ({', '.join(fields)}).", fields[0])

        rows = np.tile(self._rows, len(sensors))
        kept = np.any([~np.isnan(columns[name]) for name in observed], axis=0)
        for name in (*coordinates, *observed):
            bad = kept & (np.isinf(columns[name]) if name in observed else ~np.isfinite(columns[name]))
            if bad.any():
                raise ValueError(
                    f"{name!r} is missing or infinite in row {rows[bad.argmax()]} of {self._source}. "
                    "Correct that row."
                )
        return Observations(
            {n: columns[n][kept] for n in (*coordinates, *observed)}, rows[kept], self._source
        )

    def _headings(self) -> list[str]:
        return [*self._columns, *self._faults]

    def _has_values(self, heading: str) -> bool:
        return heading in self._columns

    def _read(self, heading: str, used: Collection[str] | None) -> np.ndarray:
        if heading in self._faults:
            raise ValueError(self._faults[heading])
        return self._columns[heading]

    def _readings(self, heading: str, used: Collection[str]) -> np.ndarray:
        return self._read(heading, used)

    def _matches(self, name: str, names: Sequence[str]) -> list[Heading]:
        if name in self._columns:
            return [Heading(name, name, "", ())]
        try:
            return matches(name, [*map(Heading.of, self._headings())], names, self._has_values)
        except ValueError as doubt:
            raise self._unclear(str(doubt), name) from None

    def _sensors(self, found: dict[str, list[Heading]], coordinates: Sequence[str]) -> list[_Sensor]:
        sensors: dict[tuple, _Sensor] = {}
        for name, headings in found.items():
            settings = {tuple(pair for pair in h.place if pair[0] not in coordinates) for h in headings}
            if len(settings) > 1:
                other = min(filter(None, settings))[0][0]
                raise self._unclear(
                    f"The columns of {name!r} differ in {other!r}, which is no coordinate.", name
                )
            count = Counter[tuple]()
            for heading in headings:
                count[heading.place] += 1
                sensor = sensors.setdefault((heading.place, count[heading.place]), (dict(heading.place), {}))
                sensor[1][name] = heading.text
        return list(sensors.values())

    def _remedy(self, name: str) -> str:
        return f"Name the right one {name!r}."

    def _unclear(self, fault: str, name: str) -> ValueError:
        headings = self._headings()
        listed = ", ".join(headings[:_MOST_LISTED]) + ", ..." * (len(headings) > _MOST_LISTED)
        return ValueError(f"{fault} The columns of {self._source} are: {listed}. {self._remedy(name)}")


class _InMemory(Observations):
    def _readings(self, heading: str, used: Collection[str]) -> np.ndarray:
        what, remedy = f"Column {heading!r} of {self._source}", "Write NaN for a missing one."
        return without_codes(self._read(heading, used), self._rows, what, remedy, drop=False)


class _InFile(Observations):
    def __init__(self, table: Table) -> None:
        super().__init__({}, table.sheet.rows, table.source, table.faults)
        self._table = table

    def __iter__(self) -> Iterator[str]:
        for heading in self._table.places:
            try:
                self._read(heading, None)
            except ValueError:
                continue
            yield heading

    def __repr__(self) -> str:
        return f"Observations({len(self._rows)} rows of {', '.join(self._headings())} from {self._source})"

    def _headings(self) -> list[str]:
        return [*self._table.places, *self._faults]

    def _has_values(self, heading: str) -> bool:
        return heading in self._faults or self._table.sheet.has_values(self._table.places[heading])

    def _read(self, heading: str, used: Collection[str] | None) -> np.ndarray:
        return super()._read(heading, used) if heading in self._faults else self._table.read(heading, used)

    def _remedy(self, name: str) -> str:
        return (
            f'Say which is which, as in columns={{"{name}": "its heading"}}, or with a column for each '
            'sensor as in columns={"T @ x=0.1": "its heading"}.'
        )


def read_observations(
    path: str | os.PathLike[str],
    *,
    columns: Columns | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    missing: float | str | Iterable[float | str] | None = None,
    start: Any = None,
    dayfirst: bool | None = None,
) -> Observations:
    """Read a table of text or an .xlsx workbook, for `Problem(observations=...)`.

    Headings match the problem's names, and may carry a unit, as in `x (m)`; nothing is converted. An
    empty cell is a missing reading. Dates and times become seconds.

    Args:
        columns: Which column is which: a dict from a name to a heading or to a column's number from 0,
            or a list that names every column in order. A name such as "T @ x=0.1" is one sensor's column.
        decimal: "." or ",", if the file is ambiguous.
        encoding: Of a text file, if it is not UTF-8.
        sheet: The name of a workbook's sheet, if several hold tables.
        missing: The numbers or words that stand for a failed reading. By default the usual codes, such
            as -9999, are named in a warning.
        start: The date or time of day at which t is zero. By default, the earliest in the file.
        dayfirst: Whether 03/04/2024 is the third of April, if the file is ambiguous.
    """
    if decimal not in (None, *MARKS):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    if not isinstance(columns, Mapping | list | tuple | None):
        raise ValueError(
            f'columns must be a dict such as {{"t": "time"}} or a list of names, not {columns!r}.'
        )
    if dayfirst not in (None, True, False):
        raise ValueError(f"dayfirst must be True or False, not {dayfirst!r}.")
    options = Options(decimal, None if missing is None else _codes(missing), start, dayfirst)
    return _InFile(read_table(as_path(path), columns, sheet, encoding, options))


def _codes(missing: Any) -> tuple[float | str, ...]:
    codes = list(missing) if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    if not all(isinstance(code, Real | str) for code in codes):
        raise ValueError(f'missing must be numbers or words, as in [-9999, "OPEN"], not {missing!r}.')
    return tuple(_number_or_word(code) for code in codes)


def _number_or_word(code: Any) -> float | str:
    try:
        return float(code)
    except ValueError:
        return code


def as_observations(given: Any) -> Observations:
    """Observations from a mapping or data frame of columns. A single number stands for a whole column."""
    if isinstance(given, Observations):
        return given
    if not hasattr(given, "keys"):
        raise ValueError(
            f"observations must map names to columns, not be a {type(given).__name__}. "
            "For a file, pass jp.read_observations(path)."
        )
    index = getattr(given, "index", None)  # a data frame's, which often holds the times
    levels = {name: index.get_level_values(name) for name in getattr(index, "names", ()) if name}  # type: ignore[union-attr]
    columns: dict[str, np.ndarray] = {}
    faults = {}
    for name, column in (levels | {name: given[name] for name in given}).items():
        try:
            columns[str(name)] = as_numbers(column)
        except (TypeError, ValueError) as error:
            faults[str(name)] = f"The observations of {name!r} are not all numbers: {error}."
    shapes = {name: np.squeeze(column).shape for name, column in columns.items() if column.size != 1}
    if len(set(shapes.values())) > 1:
        raise ValueError(
            f"The columns of the observations must be of one length, but their shapes are {shapes}."
        )
    count = int(np.prod(next(iter(shapes.values()), ())))
    columns = {name: np.broadcast_to(column.ravel(), count) for name, column in columns.items()}
    return _InMemory(columns, np.arange(count), "the observations (counting from 0)", faults)
