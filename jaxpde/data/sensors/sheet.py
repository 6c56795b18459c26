"""A sensor file's columns, each of which is turned into numbers when it is used."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from jaxpde.data.sensors import clocks, numbers
from jaxpde.data.sensors.headings import Columns
from jaxpde.data.sensors.layout import SPACES, Preamble, find_preamble, is_value, width_of
from jaxpde.data.sensors.suspects import note_day_numbers, without_codes
from jaxpde.data.sensors.text import WORKBOOKS, read_sheets, read_text
from jaxpde.data.sensors.units import clash
from jaxpde.validation import check_choice


@dataclass(frozen=True)
class Dialect:
    """How a file is written, as far as the caller of `read_observations` said."""

    columns: Columns
    decimal: str | None
    encoding: str
    sheet: str | None
    missing: tuple[float | str, ...] | None
    start: Any
    dayfirst: bool | None


class Sheet:
    """`rows` are numbered as in the spreadsheet."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        from jaxpde.data.sensors.rows import read_rows  # which imports pandas

        text, preamble = _table_in(path, dialect)
        self.source, self.headings = preamble.source, _headings(preamble, dialect.columns)
        self._dialect, self._parsed = dialect, dict[tuple[int, str | None], np.ndarray]()
        self._missing = numbers.MISSING | {m.lower() for m in dialect.missing or () if isinstance(m, str)}
        self._samples = [[row[at] for row in preamble.sample if row[at:]] for at in range(len(self.headings))]
        # Text with commas or spaces between its cells never has points for thousands alone.
        is_workbook = path.suffix.lower() in WORKBOOKS
        self._usual = {"."} if preamble.separator in (",", SPACES) and not is_workbook else set()
        marks = {*(dialect.decimal or "")} or numbers.proven_marks(chain(*self._samples)) or self._usual
        mark = min(marks) if len(marks) == 1 and not is_workbook else None
        cells = read_rows(text, replace(preamble, headings=self.headings), mark)
        self.rows, self._cells = cells.index.to_numpy(), [cells[at].to_numpy() for at in cells]
        self._texts = {at: column for at, column in enumerate(self._cells) if column.dtype == object}
        for at, heading in enumerate(self.headings):
            if heading.lower() in ("unit", "units") and (pair := clash(self._texts.get(at, ()))):
                raise ValueError(
                    f"Column {heading!r} of {self.source} says that some readings are in {pair[0]} and some "
                    f"in {pair[1]}. Convert them, or give each sensor a column, as in 'T (K) @ x=0.1'."
                )

    def values(self, at: int, heading: str, used: Collection[int] | None) -> np.ndarray:
        """A column, given the others that are `used` with it, if that is known."""
        what, is_time = f"Column {heading!r} of {self.source}", self.is_time(at)
        try:
            key = at, None if is_time else self._dialect.decimal or self._decimal_mark(at, used)
            if key not in self._parsed:
                self._parsed[key] = self._seconds(at, what) if is_time else self._numbers(*key, heading, what)
        except ValueError as error:
            raise ValueError(f"{what} {error}") from None
        return self._parsed[key]

    def has_values(self, at: int) -> bool:
        return any(map(is_value, self._samples[at]))

    def is_time(self, at: int) -> bool:
        return clocks.is_time(self._first(at))

    def _first(self, at: int) -> str:
        return next((cell for cell in self._texts.get(at, ()) if cell.lower() not in self._missing), "")

    def _numbers(self, at: int, mark: str | None, heading: str, what: str) -> np.ndarray:
        values, codes = self._cells[at], self._dialect.missing
        if at in self._texts:
            values = numbers.parse(values, self.rows, mark, self._missing, bool(self._dialect.decimal))
        note_day_numbers(values := values.astype(float), heading, what)
        if codes is None:
            remedy = "Pass missing=[...] with this file's codes, or missing=[] if it has none."
            return without_codes(values, self.rows, what, remedy, drop=True)
        return np.where(
            np.isin(values, [code for code in codes if not isinstance(code, str)]), np.nan, values
        )

    def _seconds(self, at: int, what: str) -> np.ndarray:
        """A column of dates and one of times beside it are one moment, under either heading."""
        column, dialect = self._texts[at], self._dialect
        given = np.array([cell[:1].isdigit() or cell.lower() not in self._missing for cell in column])
        for date, clock in (at, at + 1), (at - 1, at), (at, at - 1), (at + 1, at):
            day = self._first(date).removesuffix(" 00:00:00")
            if clocks.DATE.fullmatch(day) and clocks.CLOCK.fullmatch(self._first(clock)):
                pairs = zip(self._texts[date], self._texts[clock], strict=True)
                column = np.array([f"{d.removesuffix(' 00:00:00')} {c}" for d, c in pairs], object)
                break
        values = np.full(len(column), np.nan)
        values[given] = clocks.seconds(column[given], self.rows[given], dialect.start, dialect.dayfirst, what)
        return values

    def _marks(self, at: int) -> set[str]:
        return set() if self.is_time(at) else numbers.proven_marks(self._texts.get(at, self._samples[at]))

    def _decimal_mark(self, at: int, used: Collection[int] | None) -> str | None:
        """What a column of text proves, else what those used with it do: 1,234 alone could be either."""
        if not (present := {mark for mark in numbers.MARKS if mark in "".join(self._texts.get(at, ()))}):
            return None
        if len(marks := self._marks(at)) > 1:
            raise ValueError("mixes decimal points and decimal commas. Make them alike.")
        if not marks:
            marks = set().union(*map(self._marks, range(len(self.headings)) if used is None else used))
            # Where any column may be a stray one, they can show decimals, but never thousands.
            if len(marks) != 1 or (used is None and marks != present):
                marks = self._usual if present == {"."} else set()
        return min(marks, default=None)


def _table_in(path: Path, dialect: Dialect) -> tuple[str, Preamble]:
    """A workbook must have just one sheet with a table, unless one is named."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a CSV file or a workbook.")
    if path.suffix.lower() in WORKBOOKS:
        texts = read_sheets(path)
        if dialect.sheet is not None:
            check_choice("sheet", dialect.sheet, texts)
            texts = {dialect.sheet: texts[dialect.sheet]}
        found = {name: find_preamble(text, f"sheet {name!r} of {path}", ",") for name, text in texts.items()}
    elif dialect.sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheets. Leave out sheet=.")
    else:
        texts = {"": read_text(path, dialect.encoding)}
        found = {"": find_preamble(texts[""], str(path), "\t;|, ")}
    tables = {name: (texts[name], preamble) for name, preamble in found.items() if preamble}
    if len(tables) > 1:
        raise ValueError(f"{path} has tables on several sheets. Pass sheet=, one of: {', '.join(tables)}.")
    if not tables:
        fault = "has no rows of numbers under headings" if "".join(texts.values()).strip() else "is empty"
        raise ValueError(
            f"{path} {fault}. It needs headings for the coordinates and fields, as in 'x,y,u', and under "
            "them plain numbers, separated by commas, semicolons, tabs or spaces."
        )
    return tables.popitem()[1]


def _headings(preamble: Preamble, columns: Columns) -> list[str]:
    """One for each column. Among spaces, a list of names tells their number better than the headings do."""
    headings = [repr(float(h)) if re.fullmatch(r"-?\d+e-\d+", h) else h for h in preamble.headings]
    if not isinstance(columns, list | tuple):
        return headings
    if preamble.separator == SPACES and any(headings):
        return headings if len(headings) == len(columns) else [""] * len(columns)
    if len(columns) != (
        filled := max(width_of(row[: len(headings)]) for row in [headings, *preamble.sample])
    ):
        raise ValueError(
            f"columns= lists {len(columns)} names, and {preamble.source} has {filled} columns. Name each in "
            'order, with None for one that is not needed, or give a dict such as {"t": "time"}.'
        )
    return headings
