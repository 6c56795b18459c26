"""Forecast errors by lead time, beside persistence."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxpde.data.lazy import Values
from jaxpde.piano.data.scaling import latest

if TYPE_CHECKING:
    import pandas as pd

_MOST_FORECASTS = 1000
_VALUES_PER_BATCH = 2_000_000

Forecast = Callable[[np.ndarray, np.ndarray], np.ndarray]


def errors_by_lead(
    forecast: Forecast, values: Values, window: int, frames: int, period: int | None
) -> "pd.DataFrame":
    """`forecast(histories, runs)` from every frame that allows it, or from a thousand spread evenly."""
    import pandas as pd

    n, before = len(values), max(window, period or 0)
    length = before + frames
    spare = values.shape[1] - length
    if spare < 0:
        raise ValueError(
            f"The data has {values.shape[1]} frames, and a history of {before} with {frames} to score needs "
            f"{length}. Score fewer frames, or give longer trajectories."
        )
    starts = np.linspace(0, spare, min(spare + 1, math.ceil(_MOST_FORECASTS / n))).round().astype(int)
    cases = np.array([(run, start) for start in starts for run in range(n)])
    batch = max(_VALUES_PER_BATCH // (length * math.prod(values.shape[2:])), 1)

    sums = []
    for rows in np.split(cases, range(batch, len(cases), batch)):
        whole = np.stack([values[run, start : start + length] for run, start in rows])
        history, truth = whole[:, before - window : before], whole[:, before:]
        last = latest(history)
        guesses = [forecast(history, rows[:, 0]), last, 0 * truth]
        if period:
            earlier = whole[:, before - period + np.arange(frames) % period]
            guesses.append(np.where(np.isnan(earlier), last, earlier))
        sums.append([_squares(guess, truth, last) for guess in guesses])
    (squared, counts), persisted, (sizes, _), *repeated = np.concatenate(sums, axis=2)

    def rmse(squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.sqrt(squares.sum(axis=0) / counts.sum(axis=0))

    lead, channel = np.indices(squared.shape[1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.sqrt(squared / np.where(squared == 0, 1, sizes))
        columns = {
            "lead": lead + 1,
            "channel": channel,
            "rmse": rmse(squared, counts),
            "persistence_rmse": rmse(*persisted),
            "relative_l2": relative.sum(axis=0) / (counts > 0).sum(axis=0),
            "skill": 1 - rmse(squared, counts) / rmse(*persisted),
        } | ({"periodic_rmse": rmse(*repeated[0])} if period else {})
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def _squares(guess: np.ndarray, truth: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    """Over space, the sum of squared errors and the count, where the truth and the history have a value."""
    space, scored = tuple(range(2, truth.ndim - 1)), ~(np.isnan(truth) | np.isnan(last))
    return [((guess.astype(float) - truth) ** 2).sum(space, where=scored), scored.sum(space)]
