"""Sensor readings: a table with a column per coordinate and per observed field."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.sensors.arrays import as_numbers
from jaxpde.data.sensors.headings import Columns, Heading, matches, renamed
from jaxpde.data.sensors.numbers import MARKS
from jaxpde.data.sensors.sheet import Dialect, Sheet
from jaxpde.data.sensors.suspects import without_codes
from jaxpde.data.sensors.units import check_span, clash, converted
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
        self._columns, self.rows, self._source = dict(columns), rows, source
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
        return f"Observations({len(self.rows)} rows of {', '.join(self._headings())} from {self._source})"

    def locate(self, index: int) -> str:
        return f"row {self.rows[index]} of {self._source}"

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
            return np.full(len(self.rows), place[name] if name in coordinates else np.nan)

        present = [*coordinates, *(name for name in fields if found[name])] if sensors else []
        columns = {name: np.concatenate([column(name, *sensor) for sensor in sensors]) for name in present}
        observed = [name for name in fields if name in columns and not np.isnan(columns[name]).all()]
        if not observed:
            raise self._unclear(f"No column holds readings of a field ({', '.join(fields)}).", fields[0])

        rows = np.tile(self.rows, len(sensors))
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

    def check_units(self, bounds: Mapping[str, tuple[float, float]], fields: Sequence[str]) -> None:
        """Refuse coordinates that miss these bounds or fill a sliver of them, and that would fit in SI."""
        names = [*bounds, *fields]
        found = {name: self._matches(name, names) for name in names}
        used = [heading.text for own in found.values() for heading in own]
        for name, ends in bounds.items():
            if found[name] and (unit := self._open_unit(heading := found[name][0].text)):
                check_span(
                    self._read(heading, used), unit, ends, name, f"Column {heading!r} of {self._source}"
                )

    def uncertainty(self, heading: str, field: str) -> np.ndarray:
        """A column of standard deviations, in the unit that the readings of `field` are given in."""
        return self[heading]

    def _headings(self) -> list[str]:
        return [*self._columns, *self._faults]

    def _numeric(self) -> Collection[str]:
        return self._columns

    def _open_unit(self, heading: str) -> str:
        """The unit of a column, unless the user has said which the problem wants."""
        return Heading.of(heading).note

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
            return matches(name, [*map(Heading.of, self._headings())], names, self._numeric())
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
            if units := clash(self._open_unit(heading.text) for heading in headings):
                raise ValueError(
                    f"The columns of {name!r} in {self._source} are in {' and in '.join(units)}. Give "
                    f'jp.read_observations the unit of the problem, as in units={{"{name}": "{units[0]}"}}.'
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
        return without_codes(self._read(heading, used), self.rows, what, remedy, drop=False)


class _InFile(Observations):
    """Each column is read when it is used. `_wanted` has the unit that the user asked of it."""

    def __init__(self, sheet: Sheet, columns: Columns, units: Mapping[str, str]) -> None:
        named = renamed(sheet.headings, columns, sheet.source)
        faults = {
            name: f"Column {name!r} of {sheet.source} appears twice. Rename one, or use columns=."
            for name, count in Counter(name for name, _ in named).items()
            if count > 1
        }
        super().__init__({}, sheet.rows, sheet.source, faults)
        self._sheet, self._places = sheet, {name: at for name, at in named if name not in faults}
        self._wanted: dict[str, str] = {}
        for name, unit in units.items():
            if not (found := self._matches(name, [*units])):
                raise self._unclear(f"units= names {name!r}, which no column holds.", name)
            self._wanted |= {heading.text: unit for heading in found}

    def __iter__(self) -> Iterator[str]:
        for heading in self._places:
            try:
                self._read(heading, None)
            except ValueError:
                continue
            yield heading

    def uncertainty(self, heading: str, field: str) -> np.ndarray:
        own, fields = self._matches(heading, [heading])[0].text, self._matches(field, [field])
        if not fields or own in self._faults:
            return self[heading]
        stated = self._unit(fields[0].text)
        unit, wanted = self._unit(own) or stated, self._wanted.get(fields[0].text, stated)
        values = self._sheet.values(self._places[own], own, None)
        return converted(values, unit, wanted, as_difference=True) if clash([unit, wanted]) else values

    def _headings(self) -> list[str]:
        return [*self._places, *self._faults]

    def _numeric(self) -> Collection[str]:
        return {*self._faults, *(name for name, at in self._places.items() if self._sheet.has_values(at))}

    def _unit(self, heading: str) -> str:
        """Dates and times are read as seconds. A name from `columns=` may bring its own unit."""
        if (at := self._places.get(heading)) is None:
            return ""
        return (
            "s"
            if self._sheet.is_time(at)
            else Heading.of(heading).note or Heading.of(self._sheet.headings[at]).note
        )

    def _open_unit(self, heading: str) -> str:
        return "" if heading in self._wanted else self._unit(heading)

    def _read(self, heading: str, used: Collection[str] | None) -> np.ndarray:
        if heading in self._faults:
            raise ValueError(self._faults[heading])
        others = None if used is None else [self._places[name] for name in used if name in self._places]
        values = self._sheet.values(self._places[heading], heading, others)
        if (wanted := self._wanted.get(heading)) is None:
            return values
        if not (unit := self._unit(heading)):
            raise ValueError(
                f"Column {heading!r} of {self._source} states no unit to convert from. Add one to its "
                'heading, or to its name, as in columns={"t (min)": "time"}.'
            )
        try:
            return converted(values, unit, wanted)
        except ValueError as error:
            raise ValueError(f"Column {heading!r} of {self._source} is in {unit}, and {error}") from None

    def _remedy(self, name: str) -> str:
        return (
            f'Say which is which, as in columns={{"{name}": "its heading"}}, or with a column for each '
            'sensor as in columns={"T @ x=0.1": "its heading"}.'
        )


def read_observations(
    path: str | os.PathLike[str],
    *,
    columns: Columns | None = None,
    units: Mapping[str, str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    missing: float | str | Iterable[float | str] | None = None,
    start: Any = None,
    dayfirst: bool | None = None,
) -> Observations:
    """Read a table of text or an .xlsx workbook, for `Problem(observations=...)`.

    Headings match the problem's names, and may carry a unit, as in `x (m)`, which is converted only by
    `units`. An empty cell is a missing reading. Dates and times become seconds.

    Args:
        columns: Which column is which: a dict from a name to a heading or to a column's number from 0,
            or a list that names every column in order. A name such as "T @ x=0.1" is one sensor's column.
        units: The unit that the problem wants for a name, as in {"t": "s"} for the heading `t (min)`.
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
    if isinstance(columns, list | tuple) and not all(isinstance(name, str | None) for name in columns):
        raise ValueError(f"A list as columns= holds a name, or None, for each column, not {columns!r}.")
    units = {} if units is None else units
    if not isinstance(units, Mapping) or not all(isinstance(text, str) for text in (*units, *units.values())):
        raise ValueError(f'units must be a dict such as {{"t": "s"}}, not {units!r}.')
    columns, codes = {} if columns is None else columns, None if missing is None else _codes(missing)
    dialect = Dialect(columns, decimal, encoding, sheet, codes, start, dayfirst)
    return _InFile(Sheet(as_path(path), dialect), columns, units)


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
