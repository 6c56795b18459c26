"""Times of frames: numbers, NumPy dates, or the dates of another calendar."""

import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

# Months differ by a tenth, and are as even as monthly data can be.
_DATE_TOLERANCE, _NUMBER_TOLERANCE = 0.11, 0.01
_SECONDS = {
    name: seconds
    for names, seconds in {
        "ns nanosecond": 1e-9,
        "us µs microsecond": 1e-6,
        "ms millisecond": 1e-3,
        "s sec second": 1.0,
        "min minute": 60.0,
        "h hr hour": 3600.0,
        "d day": 86400.0,
    }.items()
    for name in names.split()
}
_DAY, _MONTHS_SEEN = datetime.timedelta(days=1), 48


def is_dated(times: np.ndarray) -> bool:
    return times.dtype.kind == "M" or (times.size > 0 and hasattr(times.flat[0], "calendar"))


def kind(times: np.ndarray) -> str:
    """Times can be compared only with others of their kind: numbers, durations, or a calendar's dates."""
    return getattr(times.flat[0], "calendar", times.dtype.kind if times.dtype.kind in "mM" else "number")


def once_if_alike(rows: np.ndarray) -> np.ndarray:
    """One row for all trajectories if theirs differ only by rounding, and otherwise the rows."""
    if not rows.size:
        return rows
    if rows.dtype.kind != "f":
        return rows[0] if (rows == rows[0]).all() else rows
    step = np.abs(np.diff(rows[0])).min(initial=np.inf)
    rounding = min(1e-6 * np.abs(rows[0]).max(), 1e-2 * step)
    return (
        rows[0] if np.allclose(rows, rows[0], rtol=0, atol=np.nan_to_num(rounding), equal_nan=True) else rows
    )


def decoded(times: "xr.Variable") -> "xr.Variable":
    """Dates where the units give them. Units such as "months since" stay numbers, which training accepts."""
    import pandas as pd
    import xarray as xr

    try:
        if times.dims == ("date",) and times.dtype.kind == "i" and "units" not in times.attrs:
            return times.copy(data=pd.to_datetime(times.values.astype(str), format="%Y%m%d").values)
        return xr.decode_cf(xr.Dataset({"times": times}), decode_timedelta=False)["times"].variable.compute()
    except (ValueError, OverflowError, ImportError):
        return times


def usual_step(times: np.ndarray) -> np.ndarray:
    """Of the frames, or of each row of them."""
    steps = np.sort(np.diff(times))
    return steps[..., (steps.shape[-1] - 1) // 2][()]


def seconds_in(units: str) -> float | None:
    """Of a unit of time such as "h" or "days since 2000", if it has a fixed length."""
    word = units.partition(" since ")[0].strip().lower()
    return _SECONDS.get(word) or _SECONDS.get(word.removesuffix("s") if len(word) > 2 else "")


def elapsed(times: np.ndarray, units: str = "") -> np.ndarray:
    """Since the first time of each row: in seconds where they are known, and otherwise as the numbers are."""
    spans = times - times[..., :1]
    if spans.dtype.kind in "mO":
        return spans.astype("m8[ns]" if spans.dtype.kind == "m" else "m8[us]") / np.timedelta64(1, "s")
    return spans.astype(float) * (seconds_in(units) or 1)


def after(first: Any, spans: np.ndarray, units: str = "") -> np.ndarray:
    """The inverse of `elapsed`."""
    if np.asarray(first).dtype.kind in "iuf":
        return first + spans / (seconds_in(units) or 1)
    durations = np.round(1e6 * spans).astype("m8[us]")
    return first + (durations.astype(object) if hasattr(first, "calendar") else durations)


def steps_of(times: np.ndarray, step: float, units: str = "") -> np.ndarray:
    """How many of `step`, which is as `elapsed` counts, lie between frames. It is 0 if no whole number."""
    counts = np.diff(elapsed(times, units)) / step
    tolerance = _DATE_TOLERANCE if is_dated(times) else _NUMBER_TOLERANCE
    rounding = (
        2 * np.spacing(np.abs(times).max()) * (seconds_in(units) or 1) if times.dtype.kind == "f" else 0
    )
    whole = np.round(counts)
    # The usual step is itself a little off, which adds up over a long gap.
    fits = np.abs(counts - whole) <= np.maximum(tolerance, whole * tolerance / 4) + rounding / abs(step)
    return np.where(fits & (whole > 0), whole, 0).astype(int)


def uneven_steps(times: np.ndarray | None) -> np.ndarray:
    """The frames after which the step, in any trajectory, differs from that trajectory's usual one."""
    if times is None or times.shape[-1] < 3:
        return np.zeros(0, int)
    rows = np.atleast_2d(times)
    return np.flatnonzero(_apart(np.diff(rows), usual_step(rows)[:, None], times).any(axis=0))


def different_steps(times: np.ndarray | None) -> str:
    """A sentence on how the trajectories' steps differ, or nothing if they do not."""
    if times is None or times.ndim == 1 or times.shape[1] < 2:
        return ""
    steps = usual_step(times)
    if not (others := np.flatnonzero(_apart(steps, steps[0], times))).size:
        return ""
    return (
        f"The trajectories have different time steps: {shown(steps[0])} in trajectory 0, and "
        f"{shown(steps[others[0]])} in trajectory {others[0]}."
    )


def _apart(steps: np.ndarray, usual: Any, times: np.ndarray) -> np.ndarray:
    tolerance = _DATE_TOLERANCE if is_dated(times) else _NUMBER_TOLERANCE
    rounding = 2 * np.spacing(np.abs(times).max()) if times.dtype.kind == "f" else 0 * usual
    return np.asarray(np.abs(steps - usual) > tolerance * abs(usual) + rounding, bool)


def continued(times: np.ndarray, count: int) -> np.ndarray:
    """The `count` times that follow at least two: by the calendar's rule if they keep one, as months do."""
    import xarray as xr

    if times.ndim > 1:
        return np.stack([continued(row, count) for row in times])
    if is_dated(times) and (later := _months_on(times, count)) is not None:
        return later
    if is_dated(times) and len(times) > 2 and (rule := xr.infer_freq(xr.DataArray(times))):
        calendar = {"calendar": times[0].calendar, "use_cftime": True} if times.dtype == object else {}
        return xr.date_range(times[-1], periods=count + 1, freq=rule, **calendar).values[1:]
    even = times.dtype.kind == "f" and not uneven_steps(times).size
    step = (float(times[-1]) - float(times[0])) / (len(times) - 1) if even else usual_step(times)
    return times[-1] + np.arange(1, count + 1) * step


def _months_on(times: np.ndarray, count: int) -> np.ndarray | None:
    """If the dates keep to the start, the middle or the end of every month, or every few, the next ones."""
    dates = (times if times.dtype == object else times.astype("M8[us]"))[-_MONTHS_SEEN:].tolist()
    if not all(hasattr(date, "month") for date in dates):
        return None
    months = [12 * date.year + date.month - 1 for date in dates]
    stride = min(np.diff(months).tolist())
    if stride < 1 or any((month - months[0]) % stride for month in months):
        return None

    def anchor(month: int, share: float) -> Any:
        midnight = {"day": 1, "hour": 0, "minute": 0, "second": 0, "microsecond": 0}
        first, end = (
            dates[0].replace(year=m // 12, month=m % 12 + 1, **midnight) for m in (month, month + 1)
        )
        return first + (end - first) * share

    offsets = {
        share: [d - anchor(m, share) for d, m in zip(dates, months, strict=True)] for share in (0, 1, 0.5)
    }
    spread = {share: max(own) - min(own) for share, own in offsets.items()}
    # Several fit months of one length, such as July and August. Then a date right at one of them is meant so.
    near = {0: False, 1: abs(offsets[1][0]) <= _DAY, 0.5: not offsets[0.5][0]}
    share = min(spread, key=lambda share: (spread[share], not near[share]))
    if spread[share] and (spread[share] > 3 * _DAY or len(set(np.diff(dates))) == 1):
        return None
    usual = sorted(offsets[share])[len(dates) // 2]
    # Dates that only roughly keep to the rule, such as a middle rounded to a day, repeat last year's.
    seen = dict(zip((month % 12 for month in months), offsets[0], strict=True)) if spread[share] else {}
    later = []
    for month in range(months[-1] + stride, months[-1] + (count + 1) * stride, stride):
        date = anchor(month, 0) + seen[month % 12] if month % 12 in seen else anchor(month, share) + usual
        while date >= anchor(month, 1):  # the 30th, in February
            date -= _DAY
        later.append(date)
    return np.array(later, times.dtype)


def shown(time: np.ndarray) -> str:
    """A time or a step, as people write it."""
    import pandas as pd

    kind = np.asarray(time).dtype.kind
    return f"{time:g}" if kind in "iuf" else str(pd.Series([time])[0])
