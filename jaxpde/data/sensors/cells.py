"""Numbers as spreadsheets in any country write them."""

import re
from collections.abc import Collection, Iterable

import numpy as np

MISSING = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\u2013", "\u2014"})
MARKS = (".", ",")
_GROUP_SPACES = " \u00a0\u2009\u202f'\u2019"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUP_SPACES}]\d{{3}})+)"
    return re.compile(
        rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+\u2212]?\d+|[dD][-+]\d+)?"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("\u2212dD", "-ee", "," + _GROUP_SPACES),
    ",": str.maketrans("\u2212dD,", "-ee.", "." + _GROUP_SPACES),
}


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def possible_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks under which every number among the cells is one: 1,5 allows one, and 1,500 both."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    return {
        mark
        for mark, other in (MARKS, MARKS[::-1])
        if not any(not _NUMBER[mark].fullmatch(cell) and _NUMBER[other].fullmatch(cell) for cell in marked)
    }


def parse(cells: np.ndarray, rows: np.ndarray, mark: str, missing: Collection[str]) -> np.ndarray:
    values, matches, to_python = np.full(len(cells), np.nan), _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
    for at, cell in enumerate(cells):
        if matches(cell):
            values[at] = float(cell.translate(to_python))
        elif cell.lower() not in missing:
            how = f" with the decimal mark {mark!r}" if is_number(cell) else ""
            raise ValueError(
                f"has {cell!r} in row {rows[at]}, which is not a number{how}. Correct or empty that cell, "
                f"or pass missing=[{cell!r}] if it stands for no reading."
            )
    return values
