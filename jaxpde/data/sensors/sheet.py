"""The cells under a file's headings, as columns of numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.data.sensors import cells, clocks
from jaxpde.data.sensors.layout import Layout, body_of
from jaxpde.data.sensors.suspects import note_day_numbers, summary_labels, without_codes
from jaxpde.data.sensors.text import SPACES, LongRow, open_quote, split

if TYPE_CHECKING:
    import pandas as pd

_REMARK = re.compile(r"[^\d.+-]\D*(?:\d+\D*)?")


@dataclass(frozen=True)
class Options:
    """As in `read_observations`. `ragged` lets rows be longer than the headings, as a workbook's may be."""

    decimal: str | None = None
    missing: tuple[float | str, ...] | None = None
    start: Any = None
    dayfirst: bool | None = None
    ragged: bool = False


class Sheet:
    """pandas reads plain numbers at once. Any other column is read cell by cell, and only if it is used.

    `rows` are numbered as in the spreadsheet.
    """

    def __init__(self, text: str, layout: Layout, source: str, options: Options) -> None:
        self._layout, self._source, self._options = layout, source, options
        self._content = body_of(text, layout, source).encode()
        self._missing = cells.MISSING | {m.lower() for m in options.missing or () if isinstance(m, str)}
        self._sampled = [cells.possible_marks(column) for column in zip(*layout.sample, strict=True)]
        proven = Counter(mark for marks in self._sampled if len(marks) == 1 for mark in marks)
        is_comma = layout.separator != "," and proven[","] > proven["."]
        self._mark = options.decimal or ("," if is_comma else ".")
        self._parsed: dict[tuple[int, str], np.ndarray] = {}

        worded = {at for at in range(layout.width) if not any(cells.is_number(r[at]) for r in layout.sample)}
        frame = self._split_all(worded)
        self._numbers = {at: frame[at].to_numpy(float) for at in frame if frame[at].dtype.kind in "iuf"}
        self._kept = np.ones(len(frame), bool)
        self.rows = len(layout.above) + 1 + np.arange(len(frame))
        self._has_breaks = len(frame) <= self._content.count(b"\n")
        others = [at for at in frame if at not in self._numbers]
        self._texts = {at: self._stripped(frame[at]) for at in others if at in worded}
        self._read_texts([at for at in others if at not in self._texts])
        if layout.separator == SPACES:
            self._check_full()
        self._keep(self._readings())

    def values(self, at: int, heading: str, used: Collection[int] | None) -> np.ndarray:
        """A column, given the others that are `used` with it, if that is known."""
        what = f"Column {heading!r} of {self._source}"
        try:
            mark = "" if self._is_time(at) else self._options.decimal or self._decimal_mark(at, used)
            if (at, mark) not in self._parsed:
                self._parsed[at, mark] = (
                    self._of_numbers(at, mark, heading, what) if mark else self._of_times(at, what)
                )
        except ValueError as error:
            raise ValueError(f"{what} {error}") from None
        return self._parsed[at, mark]

    def has_values(self, at: int) -> bool:
        return any(cells.is_number(row[at]) or clocks.is_time(row[at]) for row in self._layout.sample)

    def _split(self, **options: Any) -> "pd.DataFrame":
        layout = self._layout
        return split(
            self._content, layout.separator, layout.width, self._source, len(layout.above), **options
        )

    def _split_all(self, worded: set[int]) -> "pd.DataFrame":
        layout = self._layout
        # Among spaces an empty cell is a short row, which has to show.
        missing = self._missing - ({""} if layout.separator == SPACES else set())
        spellings = {way for word in missing for way in (word, word.upper(), word.title())} | {"NaN"}
        options = {
            "decimal": self._mark,
            "keep_default_na": False,
            "na_values": {at: spellings for at in range(layout.width) if at not in worded},
            "dtype": dict.fromkeys(worded, object),
            "usecols": range(layout.width) if self._options.ragged else None,
        }
        try:
            return self._split(**options)
        except LongRow:  # perhaps by empty cells alone
            separator = re.escape(layout.separator.encode())
            self._content = re.sub(rb'(?m)(?:%b *(?:"")?)++$' % separator, b"", self._content)
        try:
            return self._split(**options)
        except LongRow as long:
            raise self._uneven(long.row, f"{long.cells} cells") from None

    def _uneven(self, row: int, count: str) -> ValueError:
        remedy = (
            "Between spaces, write NaN for a missing reading, and name the columns by a list as columns="
            if self._layout.separator == SPACES
            else "With decimal commas, separate the columns by semicolons. Put quotes around text that holds "
            "the separator"
        )
        return ValueError(
            f"Row {row} of {self._source} has {count} under {self._layout.width} headings. {remedy}."
        )

    def _read_texts(self, columns: list[int]) -> None:
        if columns:
            frame = self._split(usecols=columns, dtype=object, na_filter=False)
            self._texts |= {at: self._stripped(frame[at])[self._kept] for at in columns}

    def _text(self, at: int) -> np.ndarray:
        self._read_texts([] if at in self._texts else [at])
        return self._texts[at]

    def _filled(self, at: int) -> np.ndarray:
        return self._texts[at] != "" if at in self._texts else ~np.isnan(self._numbers[at])

    def _stripped(self, column: "pd.Series") -> np.ndarray:
        """The cells of a column. One that holds other rows began with a stray quotation mark."""
        texts, separator = (
            [cell if isinstance(cell, str) else "" for cell in column.to_numpy()],
            self._layout.separator,
        )
        for at, cell in enumerate(texts if self._has_breaks else ()):
            parts = re.split(f"[{separator}\n]", cell) if "\n" in cell and separator in cell else ()
            if sum(cells.is_number(part.strip()) for part in parts) >= 2:
                raise open_quote(len(self._layout.above) + 1 + at, self._source)
        return np.array([*map(str.strip, texts)], object)

    def _check_full(self) -> None:
        """Among spaces, nothing shows which cell a short row lacks."""
        last = self._layout.width - 1
        if last in self._texts and (short := self._filled(0) & ~self._filled(last)).any():
            raise self._uneven(self.rows[short.argmax()], "too few cells")

    def _readings(self) -> np.ndarray:
        """Which rows are neither blank, nor the headings again, nor a summary of the others."""
        blank, summary = np.ones(len(self.rows), bool), dict[int, str]()
        for at in range(self._layout.width):
            for label in summary_labels(self._texts.get(at, ())):
                labelled = self._texts[at] == label
                # Further right it is more likely a note, unless it is the last row's alone.
                is_foot = (
                    labelled.sum() == 1 and labelled[-1] and not label.lower().startswith(("min", "max"))
                )
                summary |= dict.fromkeys(np.flatnonzero(labelled & (blank | is_foot)), label)
            blank &= ~self._filled(at)
        repeated = np.zeros(len(self.rows), bool)
        for above in self._layout.above:
            if len(filled := [at for at, cell in enumerate(above) if cell]) > 1 and {*filled} <= {
                *self._texts
            }:
                repeated |= np.all([self._texts[at] == above[at] for at in filled], axis=0)
        kept = ~blank & ~repeated
        if 0 in self._texts:  # a remark that has a row to itself, such as "End of data"
            alone = np.flatnonzero(
                kept & ~np.any([self._filled(at) for at in range(1, self._layout.width)], 0)
            )
            kept[[row for row in alone if _REMARK.fullmatch(self._texts[0][row])]] = False
        if 0 < len(summary) < kept.sum():
            first = min(summary)
            more = f", and so are {len(summary) - 1} more like it" if len(summary) > 1 else ""
            warnings.warn(
                f"Row {self.rows[first]} of {self._source} is headed {summary[first]!r}, so it is taken as a "
                f"summary and left out{more}. If it is a reading, give it another name.",
                stacklevel=2,
            )
            kept[list(summary)] = False
        return kept

    def _keep(self, kept: np.ndarray) -> None:
        if not kept.all():
            self._kept, self.rows = kept, self.rows[kept]
            self._numbers = {at: column[kept] for at, column in self._numbers.items()}
            self._texts = {at: column[kept] for at, column in self._texts.items()}

    def _first(self, at: int) -> str:
        """The first cell that is not missing, in a column of text."""
        column = () if at in self._numbers else self._texts.get(at, ())
        return next((cell for cell in column if cell.lower() not in self._missing), "")

    def _is_time(self, at: int) -> bool:
        return clocks.is_time(self._first(at))

    def _of_times(self, at: int, what: str) -> np.ndarray:
        """A column of dates and one of times beside it are one moment, under either heading."""
        column = self._texts[at]
        given = np.array([cell[:1].isdigit() or cell.lower() not in self._missing for cell in column])
        for date, clock in (at, at + 1), (at - 1, at), (at, at - 1), (at + 1, at):
            day = self._first(date).removesuffix(" 00:00:00")
            if clocks.DATE.fullmatch(day) and clocks.CLOCK.fullmatch(self._first(clock)):
                pairs = zip(self._texts[date], self._texts[clock], strict=True)
                column = np.array([f"{d.removesuffix(' 00:00:00')} {c}" for d, c in pairs], object)
                break
        values, options = np.full(len(column), np.nan), self._options
        values[given] = clocks.seconds(column[given], self.rows[given], options.start, options.dayfirst, what)
        return values

    def _of_numbers(self, at: int, mark: str, heading: str, what: str) -> np.ndarray:
        if at in self._numbers and mark == self._mark:
            values = self._numbers[at]
        else:
            values = cells.parse(self._text(at), self.rows, mark, self._missing)
        self._check_aligned(at, values)
        note_day_numbers(values, heading, what)
        if self._options.missing is None:
            remedy = "Pass missing=[...] with this file's codes, or missing=[] if it has none."
            return without_codes(values, self.rows, what, remedy, drop=True)
        codes = [code for code in self._options.missing if not isinstance(code, str)]
        return np.where(np.isin(values, codes), np.nan, values)

    def _check_aligned(self, at: int, values: np.ndarray) -> None:
        """Tabs that line up on a screen may differ in number from row to row."""
        headings = self._layout.headings
        if self._layout.separator != "\t" or not headings:
            return
        for other in at - 1, at + 1:
            is_unnamed = other > 0 and other in self._numbers and not headings[other]
            if is_unnamed and (astray := np.isnan(values) & self._filled(other)).any():
                raise ValueError(
                    f"is empty in row {self.rows[astray.argmax()]}, beside a number with no heading. "
                    "Put exactly one tab between cells."
                )

    def _marks(self, at: int) -> set[str]:
        if at in self._numbers and self._sampled[at] == {self._mark}:
            return {self._mark}
        return set(cells.MARKS) if self._is_time(at) else cells.possible_marks(self._text(at))

    def _decimal_mark(self, at: int, used: Collection[int] | None) -> str:
        """What the column proves, else what those used with it do: 1,234 alone could be either."""
        usual = self._layout.separator in (",", SPACES)  # no such file has points for thousands alone
        if at in self._numbers:
            proves = any(self._sampled[other] == {self._mark} for other in (at, *(used or ())))
            disputed = any(self._sampled[other] == set(cells.MARKS) - {self._mark} for other in used or ())
            if (proves or (usual and self._mark == ".")) and not disputed:
                return self._mark
        if not (own := self._marks(at)):
            raise ValueError("mixes decimal points and decimal commas. Make them alike.")
        if len(own) == 1:
            return own.pop()
        marked = (
            (row, cell)
            for row, cell in zip(self.rows, self._text(at), strict=True)
            if re.search("[.,]", cell)
        )
        row, cell = next((pair for pair in marked if cells.is_number(pair[1])), (0, ""))
        if not cell:
            return self._mark
        others = range(self._layout.width) if used is None else used
        proven = {mark for other in others if len(marks := self._marks(other)) == 1 for mark in marks}
        # Where any column may be a stray one, they can show decimals, but never that a value is thousands.
        if len(proven) == 1 and (used is not None or min(proven) in cell):
            return proven.pop()
        if usual and not any("," in cell for cell in self._text(at)):
            return "."
        raise ValueError(
            f'has {cell!r} in row {row}, which could be decimals or thousands. Pass decimal="," or ".".'
        )
