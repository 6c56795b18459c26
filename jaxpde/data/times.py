"""Times of frames: numbers, NumPy dates, or the dates of another calendar."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

# Months differ by a tenth, and are as even as monthly data can be.
_DATE_TOLERANCE, _NUMBER_TOLERANCE = 0.11, 0.01


def is_dated(times: np.ndarray) -> bool:
    return times.dtype.kind == "M" or (times.size > 0 and hasattr(times.flat[0], "calendar"))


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
    steps = np.sort(np.diff(times))
    return steps[(len(steps) - 1) // 2]


def uneven_steps(times: np.ndarray | None) -> np.ndarray:
    """The frames after which the step differs from the usual one."""
    if times is None or len(times) < 3:
        return np.zeros(0, int)
    steps, usual = np.diff(times), usual_step(times)
    tolerance = _DATE_TOLERANCE if is_dated(times) else _NUMBER_TOLERANCE
    rounding = 2 * np.spacing(np.abs(times).max()) if times.dtype.kind == "f" else 0 * usual
    return np.flatnonzero(np.abs(steps - usual) > tolerance * abs(usual) + rounding)


def continued(times: np.ndarray, count: int) -> np.ndarray:
    """The `count` times that follow at least two: by the calendar's rule if they keep one, as months do."""
    import xarray as xr

    if is_dated(times) and len(times) > 2 and (rule := xr.infer_freq(xr.DataArray(times))):
        calendar = {"calendar": times[0].calendar, "use_cftime": True} if times.dtype == object else {}
        return xr.date_range(times[-1], periods=count + 1, freq=rule, **calendar).values[1:]
    even = times.dtype.kind == "f" and not uneven_steps(times).size
    step = (float(times[-1]) - float(times[0])) / (len(times) - 1) if even else usual_step(times)
    return times[-1] + np.arange(1, count + 1) * step


def shown(time: np.ndarray) -> str:
    """A time or a step, as people write it."""
    import pandas as pd

    kind = np.asarray(time).dtype.kind
    return f"{time:g}" if kind in "iuf" else str(pd.Series([time])[0])
