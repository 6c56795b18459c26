"""Columns that are already in memory, as numbers."""

import datetime
from typing import Any

import numpy as np

from jaxpde.data.sensors import clocks


def as_numbers(given: Any) -> np.ndarray:
    """Durations become seconds, and dates the seconds since the earliest."""
    values = np.ma.asarray(given.to_numpy() if hasattr(given, "to_numpy") else given)
    plain = values.data
    if plain.dtype.kind == "c":
        raise ValueError("they are complex")
    if plain.dtype.kind == "m":
        plain = plain / np.timedelta64(1, "s")
    elif plain.dtype.kind == "M":
        plain = (plain - np.fmin.reduce(values.compressed())) / np.timedelta64(1, "s")
    elif plain.dtype.kind == "O":
        plain = _of_objects(plain.ravel()).reshape(plain.shape)
    return np.where(np.ma.getmaskarray(values), np.nan, plain.astype(float))


def _of_objects(objects: np.ndarray) -> np.ndarray:
    import pandas as pd

    absent = pd.isna(objects)
    first = next(iter(objects[~absent]), None)
    if isinstance(first, datetime.timedelta | np.timedelta64):
        return np.asarray(pd.to_timedelta(objects) / pd.Timedelta(seconds=1))
    if isinstance(first, datetime.date | np.datetime64):
        return clocks.since(pd.to_datetime(objects, utc=True))
    return np.where(absent, np.nan, objects).astype(float)
