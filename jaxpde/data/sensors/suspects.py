"""Numbers that are not readings: loggers' codes for a failed one, and dates that have lost their format."""

import re
import warnings

import numpy as np

# Codes that nobody measures, and codes that somebody might.
_SURE = (-999, -999.9, -999.99, -999.25, -9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768)
_LIKELY = (-99, -99.9, -99.99, -127, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 65535)
_HUGE, _OVERLOAD = 1e20, 9e36
_DAYS_TO_2000, _DAYS_TO_2050 = 36526, 54789


def without_codes(values: np.ndarray, rows: np.ndarray, what: str, remedy: str, drop: bool) -> np.ndarray:
    """Name each code that lies far from the other readings. With `drop`, the sure ones become NaN."""
    size = np.where(np.isfinite(values), np.abs(values), np.nan)
    coded = np.isin(values, _SURE + _LIKELY) | (size >= _HUGE)
    if not coded.any():
        return values
    others = values[~coded & np.isfinite(values)]
    for code in np.unique(values[coded])[:10] if not others.size else _far(np.unique(values[coded]), others):
        sure = code in _SURE or abs(code) >= (_HUGE if others.size else _OVERLOAD)
        if not sure and not others.size:
            continue
        found = np.flatnonzero(values == code)
        more = f" and {found.size - 1:,} more" if found.size > 1 else ""
        fate = "It is left out." if sure and drop else "It is kept as a reading."
        warnings.warn(
            f"{what} has {code:g} in row {rows[found[0]]}{more}, which looks like a code for a failed "
            f"reading. {fate} {remedy}",
            stacklevel=2,
        )
        values = np.where(values == code, np.nan, values) if sure and drop else values
    return values


def _far(codes: np.ndarray, others: np.ndarray) -> np.ndarray:
    gap = np.maximum(others.min() - codes, codes - others.max())
    apart = np.where(np.abs(codes) >= _HUGE, 1e6 * np.abs(others).max(), np.abs(codes) / 2)
    return codes[gap > np.maximum(np.ptp(others), apart)]


def note_day_numbers(values: np.ndarray, heading: str, what: str) -> None:
    """A spreadsheet's date that has lost its format is a count of days since 1900."""
    if not re.fullmatch("t|(?i:time|date|timestamp|datetime)", heading) or not values.size:
        return
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if _DAYS_TO_2000 < least <= most < min(least + 1000, _DAYS_TO_2050):
        warnings.warn(
            f"{what} begins at {least:g}, like a spreadsheet's dates shown as numbers of days, and is "
            f"read so. Format it as dates to get seconds, or add its unit, as in '{heading} (s)'.",
            stacklevel=2,
        )
