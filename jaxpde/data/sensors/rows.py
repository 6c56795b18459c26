"""The rows under a file's headings, as pandas splits them, less those that are no readings."""

import io
import re
import warnings
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from jaxpde.data.sensors.layout import COMMENT, SPACES, Preamble
from jaxpde.data.sensors.numbers import is_number

_MOST_CELLS = 500_000_000
_REMARK = re.compile(r"[^\d.+=-]\D*(?:\d+\D*)?")
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?total|sum|average|avg|mean|median|min|max|minimum|maximum|std|stdev|std\.? ?dev"
    r"|standard deviation|count|summe|gesamt|mittelwert|moyenne|promedio|media)s?[.: ]*(?:\(.*\))?",
    re.IGNORECASE,
)


def read_rows(text: str, preamble: Preamble, mark: str | None) -> pd.DataFrame:
    """Indexed as in the spreadsheet. A column is text unless it is plain numbers with this decimal `mark`."""
    cells = _split(_body(text, preamble), preamble, mark)
    filled, texts = cells.notna() & (cells != ""), cells.select_dtypes(object)
    kept = filled.any(axis=1)
    for above in preamble.above:  # the headings again
        if len(own := {at: cell for at, cell in enumerate(above) if cell}) > 1 and {*own} <= {*texts}:
            kept &= (texts[[*own]] != [*own.values()]).any(axis=1)
    alone = cells[0][kept & ~filled.iloc[:, 1:].any(axis=1)]
    kept[[row for row, cell in alone.items() if _REMARK.fullmatch(str(cell))]] = False
    cells, filled = cells[kept], filled[kept]
    _check_aligned(cells, filled, preamble)
    return cells.drop(_summaries(texts[kept], filled, preamble.source))


def _body(text: str, preamble: Preamble) -> str:
    """With comments made blank, so that rows keep their numbers."""
    body = text.split("\n", preamble.lines)[-1].rstrip("\n")
    comment = r"(?m)^# \D.*" if preamble.is_numbered else rf"(?m)^{COMMENT}.*"
    if not any(mark in body for mark in "#%/`") or not (comments := re.findall(comment, body)):
        return body
    rows = [line for line in comments if sum(map(is_number, line.split(preamble.separator))) >= 2]
    if len(rows) > max(1, body.count("\n") + 1 - len(comments)):
        warnings.warn(
            f"Most rows of {preamble.source} begin with a comment's mark, as {rows[0].strip()!r} does, and "
            "are left out. If they are readings, remove the mark.",
            stacklevel=2,
        )
    quoted = rf'(?<![^{preamble.separator}\n])("[^"]*+(?:""[^"]*+)*+")'  # a line within a note is no comment
    return re.sub(f"{comment}|{quoted}", r"\1", body)


def _split(body: str, preamble: Preamble, mark: str | None) -> pd.DataFrame:
    separator, source, first = preamble.separator, preamble.source, len(preamble.above)
    lines, content = body.count("\n") + 1, body.encode()
    parts = map(bytes.split, io.BytesIO(content), repeat(separator.strip(SPACES).encode() or None))
    width = max(len(preamble.headings), max(map(len, parts)))
    if (size := lines * width) > _MOST_CELLS:
        raise ValueError(f"{source} has {size:,} cells, and the limit is {_MOST_CELLS:,}. Keep fewer.")
    content = f"{separator.join('0' * width)}\n".encode() + content  # pandas takes the first row's width

    def read(**options: Any) -> pd.DataFrame:
        options |= {"sep": r"\s+" if separator == SPACES else separator, "skip_blank_lines": False}
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default can miss the last digit
            options["float_precision"] = "round_trip"
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(io.BytesIO(content), header=None, skipinitialspace=True, **options)[1:]
        except pd.errors.ParserError as error:
            if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                raise _open_quote(first + int(found[1]), source) from None
            raise ValueError(f"{source} could not be split into cells: {error}") from error

    absent = ["NaN", "nan"] if separator == SPACES else ["NaN", "nan", ""]  # a short row has to show
    plain = read(decimal=mark, keep_default_na=False, na_values=absent) if mark else pd.DataFrame()
    columns = dict(plain.select_dtypes("number").items())
    others = [at for at in range(width) if at not in columns]
    for at, column in read(usecols=others, dtype=object, na_filter=False).items() if others else ():
        for row, cell in column.items() if len(column) < lines else ():
            # A cell that holds other rows began with a stray quotation mark.
            if "\n" in cell and sum(map(is_number, re.split(rf"\s*[{separator}\n]\s*", cell))) >= 2:
                raise _open_quote(first + row, source)
        columns[at] = pd.Series([*map(str.strip, column.to_numpy())], column.index, object)
    return pd.DataFrame(dict(sorted(columns.items())), copy=False).set_axis(columns[0].index + first)


def _open_quote(row: int, source: str) -> ValueError:
    return ValueError(
        f'Row {row} of {source} opens a quotation mark (") that it does not close, which would hide the '
        "rows after it. Remove the mark."
    )


def _check_aligned(cells: pd.DataFrame, filled: pd.DataFrame, preamble: Preamble) -> None:
    """Refuse a row whose cells may have slipped out from under their headings."""
    headings, width = preamble.headings, len(preamble.headings)
    faults = {f"more cells than its {width} headings": filled.iloc[:, width:].any(axis=1)}
    remedy = "With decimal commas, separate the columns by semicolons, and quote text that has the separator"
    if preamble.separator == SPACES:
        faults["too few cells"] = cells[width - 1] == ""
        remedy = "Between spaces, write NaN for a missing reading, and name the columns by a list as columns="
    elif preamble.separator == "\t":  # tabs that line up on a screen may differ in number from row to row
        unnamed = filled[[at for at in cells.select_dtypes("number") if 0 < at < width and not headings[at]]]
        beside = [at for at in range(width) if headings[at] and {at - 1, at + 1} & {*unnamed}]
        faults["a gap beside a number with no heading"] = unnamed.any(axis=1) & ~filled[beside].all(axis=1)
        remedy = "Put exactly one tab between cells"
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(f"Row {rows.idxmax()} of {preamble.source} has {fault}. {remedy}.")


def _summaries(texts: pd.DataFrame, filled: pd.DataFrame, source: str) -> list[int]:
    """The rows that are headed Average or the like."""
    found: dict[int, str] = {}
    for at, column in texts.items():
        for label in filter(_SUMMARY.fullmatch, set(column[np.asarray(column) >= "A"])):
            rows = column.index[column == label]
            # After other cells it is more likely a note, unless it is the last row's alone.
            is_foot = rows[0] == column.index[-1] and not label.lower().startswith(("min", "max"))
            found |= dict.fromkeys(rows[is_foot | ~filled.loc[rows, : at - 1].any(axis=1)], label)
    if not 0 < len(found) < len(texts):
        return []
    more = f", and so are {len(found) - 1} more like it" if len(found) > 1 else ""
    warnings.warn(
        f"Row {min(found)} of {source} is headed {found[min(found)]!r}, so it is taken as a summary and "
        f"left out{more}. If it is a reading, give it another name.",
        stacklevel=2,
    )
    return [*found]
