"""Dates, times of day and durations, as seconds."""

import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?([-/.])\d\d?[-/.](\d{4}|\d\d)"
_DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?"
DATE = re.compile(_DATE, re.IGNORECASE)
CLOCK = re.compile(rf"(?:\d+ days?,? )?{_CLOCK}", re.IGNORECASE)
_STAMP = re.compile(rf"{_DATE}(?:(?:T|,? +){_CLOCK}(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)?", re.IGNORECASE)
_ZONE = re.compile(r":\d\d(?:[.,]\d+)? ?[-+ZU]")
_HOUR, _DAY = 3600, 86400


def is_time(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell) or CLOCK.fullmatch(cell))


def seconds(cells: np.ndarray, rows: np.ndarray, start: Any, dayfirst: bool | None, what: str) -> np.ndarray:
    """Since `start`, or else since the earliest. The cells are not empty, and the first is a time."""
    if CLOCK.fullmatch(cells[0]):
        return _of_clock(cells, rows, start, what)
    readings = _possible_dates(cells, dayfirst)
    whole = [dates for dates in readings if not dates.hasnans]
    if not whole:
        at = max(int(dates.isna().argmax()) for dates in readings)
        raise ValueError(
            f"has {cells[at]!r} in row {rows[at]}, which is no date of the form {cells[0]!r}. Correct it."
        )
    first, last = (since(dates, start) for dates in (whole[0], whole[-1]))
    if not np.array_equal(first, last):
        at = int(np.argmax(first != last))
        raise ValueError(
            f"has {cells[at]!r} in row {rows[at]}, where the day could come first or the month. "
            "Pass dayfirst=True or False."
        )
    return first


def since(dates: "pd.DatetimeIndex", start: Any = None) -> np.ndarray:
    import pandas as pd

    if start is None:
        return np.asarray((dates - dates.min()) / pd.Timedelta(seconds=1), float)
    try:
        origin = pd.to_datetime(str(start), format="ISO8601")
    except ValueError:
        raise ValueError(f"has dates, so write start={start!r} as in '2024-03-31 14:30:00'.") from None
    if (origin.tz is None) != (dates.tz is None):
        raise ValueError(f"and start={start!r} must both have a time zone, as in +01:00, or both have none.")
    return np.asarray((dates - origin) / pd.Timedelta(seconds=1), float)


def _possible_dates(cells: np.ndarray, dayfirst: bool | None) -> list["pd.DatetimeIndex"]:
    """One reading, or two where the day and the month could swap. A cell that does not fit is NaT."""
    import pandas as pd

    text, joined = pd.Index(cells, dtype=object), "\n".join(cells)
    if "," in joined:
        text = text.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True).str.replace(",", "")
    # A time without a zone cannot be set against one that has it.
    zoned = text.str.contains(_ZONE) if _ZONE.search(joined) else np.zeros(len(cells), bool)

    def read(text: "pd.Index") -> "pd.DatetimeIndex":
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if dates.hasnans:  # months by name, or AM and PM: much slower
            full = [cell if _STAMP.fullmatch(cell) else "" for cell in text]
            dates = pd.to_datetime(full, format="mixed", errors="coerce", utc=True)
        return (dates if zoned[0] else dates.tz_localize(None)).where(zoned == zoned[0])

    if not (found := re.match(_YEAR_LAST, cells[0])):
        return [read(text)]
    century = "20" * (len(found[2]) == 2)
    dayfirst = True if dayfirst is None and found[1] == "." else dayfirst
    orders = [order for order, first in ((r"\2-\1", True), (r"\1-\2", False)) if dayfirst in (None, first)]
    parts = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"
    return [read(text.str.replace(parts, rf"{century}\g<3>-{order}", regex=True)) for order in orders]


def _of_clock(cells: np.ndarray, rows: np.ndarray, start: Any, what: str) -> np.ndarray:
    """Times that begin within the first hour are durations, and later ones are times of day."""
    values = np.array([_clock_seconds(cell, f"in row {row}") for cell, row in zip(cells, rows, strict=True)])
    if (back := np.flatnonzero((np.diff(values) < -_DAY / 2) & (values[1:] < values[0]))).size:
        raise ValueError(f"passes midnight in row {rows[back[0] + 1]}. Add the date to each time.")
    if start is not None:
        return values - _clock_seconds(str(start), "as its start=")
    if values.min() < _HOUR:
        return values
    first = cells[values.argmin()]
    warnings.warn(
        f"{what} is taken as times of day, and counted in seconds from {first}. Pass start={first!r} to "
        "confirm that, or start='0:00:00' if they are durations.",
        stacklevel=2,
    )
    return values - values.min()


def _clock_seconds(cell: str, where: str) -> float:
    if not CLOCK.fullmatch(cell):
        raise ValueError(f"has {cell!r} {where}, which is not a time such as 14:30:00. Correct it.")
    days, _, clock = (
        re.split(r"( days?,? )", cell.lower()) if "day" in cell.lower() else ("0", "", cell.lower())
    )
    parts = [float(part) for part in clock.rstrip("apm ").replace(",", ".").split(":")]
    if clock.endswith("m"):
        parts = [parts[0] % 12 + 12 * clock.endswith("pm"), *parts[1:], 0][:3]
    elif len(parts) == 2 and not re.search("[.,]", clock):
        raise ValueError(
            f"has {cell!r} {where}, which could be hours and minutes or minutes and seconds. "
            "Write the times as in 14:30:00."
        )
    return int(days) * _DAY + sum(part * 60**power for power, part in enumerate(reversed(parts)))
