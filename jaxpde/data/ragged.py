"""Runs of different lengths, held as one array in which NaN follows the end of each shorter run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpde.data import times
from jaxpde.data.lazy import Values
from jaxpde.data.limits import check_memory


def is_list_of_runs(given: Any, axes: Any) -> bool:
    """Whether `axes` names the axes of each entry, or else n and then those of entries that differ."""
    if not isinstance(given, list | tuple) or not given or not isinstance(axes, str):
        return False
    letters = "".join(filter(str.isalpha, axes))
    if "n" not in letters:
        return np.ndim(given[0]) == len(letters)
    return letters[0] == "n" and len({np.shape(run) for run in given}) > 1


def padded(runs: Sequence[np.ndarray]) -> np.ndarray:
    """Each run is (frames, *space, c)."""
    for number, run in enumerate(runs):
        if run.shape[1:] != runs[0].shape[1:]:
            raise ValueError(
                f"A frame of run {number} has the shape {run.shape[1:]}, and one of run 0 has "
                f"{runs[0].shape[1:]}. Runs may differ in length, but must share their grid and channels."
            )
    shape, dtype = (
        (len(runs), max(map(len, runs)), *runs[0].shape[1:]),
        np.result_type(*{r.dtype for r in runs}),
    )
    remedy = "Cut the longest runs into several."
    check_memory(f"Holding runs of the shape {shape}", int(np.prod(shape)) * dtype.itemsize, remedy)
    values = np.full(shape, np.nan, dtype)
    for row, run in zip(values, runs, strict=True):
        row[: len(run)] = run
    return values


def padded_times(rows: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Times go on at their own step past the end of a run, since dates of some calendars have no NaN."""

    def whole(row: np.ndarray) -> np.ndarray:
        if len(row) < 2:
            step = times.usual_step(longest) if len(longest := max(rows, key=len)) > 1 else 0
            return row[0] + np.arange(frames) * step
        return np.concatenate([row, times.continued(row, frames - len(row))]) if len(row) < frames else row

    return times.once_if_alike(np.stack([whole(row) for row in rows]))


def cut_each(
    values: Values, stamps: np.ndarray | None, lengths: np.ndarray, frames: slice
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The values, times and lengths when `frames` counts from the ends of each run itself."""
    chosen = [np.arange(length)[frames] for length in lengths]
    if not all(map(len, chosen)):
        run = next(number for number, own in enumerate(chosen) if not len(own))
        raise ValueError(f"Trajectory {run} has {lengths[run]} frames, and none is selected. Leave it out.")
    cut = padded([values[run, own] for run, own in enumerate(chosen)])
    if stamps is not None:
        rows = np.broadcast_to(stamps, values.shape[:2])
        stamps = padded_times([row[own] for row, own in zip(rows, chosen, strict=True)], cut.shape[1])
    return cut, stamps, np.array([len(own) for own in chosen])
