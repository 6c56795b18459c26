"""Numbers as spreadsheets in any country write them."""

import re
from collections.abc import Collection, Iterable

import numpy as np

MISSING = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\u2013", "\u2014"})
MARKS = (".", ",")
FORMULA = re.compile(r"=[^=].*", re.DOTALL)
_GROUP_SPACES = " \u00a0\u2009\u202f'\u2019"
# Beside readings that all stay under this, 1.234 is more likely a slip of the mark than a thousand and more.
_NEAR_THOUSANDS = 100


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUP_SPACES}]\d{{3}})+)"
    return re.compile(
        rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+\u2212]?\d+|[dD][-+]\d+)?"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}(?:[eEdD][-+\u2212]?\d+)?")
_TO_PYTHON = {
    ".": str.maketrans("\u2212dD", "-ee", "," + _GROUP_SPACES),
    ",": str.maketrans("\u2212dD,", "-ee.", "." + _GROUP_SPACES),
}


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell needs: 1,5 needs the comma, and 1,500 neither."""
    fits = ([mark for mark in MARKS if _NUMBER[mark].fullmatch(cell)] for cell in set(cells))
    return {marks[0] for marks in fits if len(marks) == 1}


def parse(
    cells: np.ndarray, rows: np.ndarray, mark: str | None, missing: Collection[str], is_stated: bool
) -> np.ndarray:
    """Unless the user stated the `mark`, a cell such as 1,234 must fit in with the others."""
    values, ambiguous = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    matches, to_python = _NUMBER[mark or "."].fullmatch, _TO_PYTHON[mark or "."]
    for at, cell in enumerate(cells):
        if matches(cell):
            values[at] = float(cell.translate(to_python))
            ambiguous[at] = (not mark or mark not in cell) and bool(_AMBIGUOUS.fullmatch(cell))
        elif FORMULA.fullmatch(cell):
            raise ValueError(
                f"has the formula {cell} in row {rows[at]}, which was never calculated. Open the file in a "
                "spreadsheet program, recalculate it and save it."
            )
        elif cell.lower() not in missing:
            how = f" with the decimal mark {mark!r}" if is_number(cell) else ""
            raise ValueError(
                f"has {cell!r} in row {rows[at]}, which is not a number{how}. Correct or empty that cell, "
                f"or pass missing=[{cell!r}] if it stands for no reading."
            )
    largest = np.fmax.reduce(np.abs(values[~ambiguous]), initial=0)
    if ambiguous.any() and not is_stated and (not mark or 0 < largest < _NEAR_THOUSANDS):
        at = int(ambiguous.argmax())
        raise ValueError(
            f"has {cells[at]!r} in row {rows[at]}, which could be decimals or thousands. Correct it, or pass "
            'decimal="," or ".".'
        )
    return values
