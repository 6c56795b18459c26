"""Tables of numbers in CSV and TSV files, as spreadsheets in any country save them."""

import csv
import io
import os
import re
from dataclasses import dataclass

import numpy as np

from jaxpde.validation import as_path

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_DELIMITERS = "\t;,"
_LINES_BEFORE_NUMBERS = 100
_GROUP_SPACES = " \u00a0\u202f'\u2019"


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUP_SPACES}]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GROUP_SPACES),
    ",": str.maketrans(",", ".", "." + _GROUP_SPACES),
}


@dataclass(frozen=True)
class Table:
    """`rows` are numbered as in the spreadsheet. `faults` say why each other column is not numbers."""

    columns: dict[str, np.ndarray]
    rows: np.ndarray
    faults: dict[str, str]


def read_table(path: str | os.PathLike[str], *, decimal: str | None, encoding: str) -> Table:
    """The numbers under the headings. Titles above them, blank rows and `#` comments are passed over."""
    if decimal not in (None, *_NUMBER):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    if as_path(path).is_dir():
        raise ValueError(f"{path} is a folder. Name a CSV file.")
    try:
        text = as_path(path).read_text(encoding=encoding)
        delimiter, heading_row, headings = _find_headings(text, path)
    except (UnicodeError, csv.Error) as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or pass encoding='cp1252' or 'utf-16'."
        ) from error

    numbers, body = [], []
    for number, cells in _rows(text, delimiter):
        if number > heading_row and not _is_comment(cells) and cells[: len(headings)] != headings:
            if any(cells[len(headings) :]):
                raise ValueError(
                    f"Row {number} of {path} has {len(cells)} cells under {len(headings)} headings. "
                    "With decimal commas, separate the columns by semicolons."
                )
            numbers.append(number)
            body.append(cells + [""] * (len(headings) - len(cells)))

    cells_under = {
        i: [row[i].replace("\u2212", "-") for row in body] for i, name in enumerate(headings) if name
    }
    marks = {i: _possible_marks(cells) for i, cells in cells_under.items()}
    proven = {mark for possible in marks.values() if len(possible) == 1 for mark in possible}
    columns, faults = {}, {}
    for i, cells in cells_under.items():
        name = headings[i]
        try:
            if headings.count(name) > 1:
                raise ValueError("appears twice. Rename or remove one.")
            mark = decimal or _decimal_mark(cells, numbers, marks[i], proven, delimiter)
            columns[name] = _parse(cells, numbers, mark)
        except ValueError as error:
            faults[name] = f"Column {name!r} of {path} {error}"
    return Table(columns, np.array(numbers), faults)


def _rows(text: str, delimiter: str) -> "enumerate[list[str]]":
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return enumerate(([cell.strip() for cell in cells] for cells in reader), start=1)


def _is_comment(cells: list[str]) -> bool:
    return not any(cells) or (
        cells[0].startswith("#") and cells[0].lower() not in _MISSING and not any(cells[1:])
    )


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.replace("\u2212", "-")) for pattern in _NUMBER.values())


def _find_headings(text: str, path: str | os.PathLike[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the widest row of words above the first row with two numbers in it."""
    for delimiter in _DELIMITERS:
        best: tuple[int, list[str]] = (0, [])
        for number, cells in _rows(text, delimiter):
            found = sum(map(_is_number, cells))
            # A row of units, such as "m, m, K" or "[m], [m], [K]", is as wide as the headings above it.
            if not found and sum(map(bool, cells)) > max(1, sum(map(bool, best[1]))):
                best = number, cells
            if found >= 2 and best[1]:
                return delimiter, best[0], [best[1][0].lstrip("# ") or best[1][0], *best[1][1:]]
            if number > _LINES_BEFORE_NUMBERS:
                break
    raise ValueError(
        f"{path} has no row of headings with rows of numbers under it. It needs a heading for each "
        "coordinate and field, as in 'x,y,u', separated by commas, semicolons or tabs."
    )


def _possible_marks(cells: list[str]) -> set[str]:
    return {
        mark for mark, pattern in _NUMBER.items() if all(pattern.fullmatch(c) for c in cells if _is_number(c))
    }


def _decimal_mark(
    cells: list[str], rows: list[int], possible: set[str], proven: set[str], delimiter: str
) -> str:
    """What the column itself proves, else what the rest of the file does: 1,234 alone could be either."""
    if not possible:
        raise ValueError("mixes decimal points and decimal commas. Make them alike.")
    for candidates in possible, proven:
        if len(candidates) == 1:
            return next(iter(candidates))
    doubtful = [
        (row, c) for row, c in zip(rows, cells, strict=True) if ("," in c or "." in c) and _is_number(c)
    ]
    if not doubtful or (delimiter == "," and not any("," in cell for _, cell in doubtful)):
        return "."
    row, cell = doubtful[0]
    raise ValueError(
        f'has {cell!r} in row {row}, which could be decimals or thousands. Pass decimal="," or ".".'
    )


def _parse(cells: list[str], rows: list[int], mark: str) -> np.ndarray:
    values = np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        if _NUMBER[mark].fullmatch(cell):
            values[i] = float(cell.translate(_TO_PYTHON[mark]))
        elif cell.lower() not in _MISSING:
            raise ValueError(
                f"has {cell!r} in row {rows[i]}, which is not a number. Correct or empty that cell."
            )
    return values
