"""Forecast errors by lead time, beside persistence."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxpde.piano.data.scaling import latest, separated
from jaxpde.piano.data.splitting import Cut

if TYPE_CHECKING:
    import pandas as pd

_MOST_FORECASTS = 1000
_VALUES_PER_BATCH = 2_000_000

_ROUNDING = 1e-5

Forecast = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def errors_by_lead(
    forecast: Forecast, data: Cut, window: int, frames: int, period: int | None, inputs: tuple[int, ...] = ()
) -> "pd.DataFrame":
    """`forecast(histories, runs, given)` from every frame that allows it, or a thousand spread evenly."""
    import pandas as pd

    before = max(window, period or 0)
    length = before + frames
    values, stretches = data[0], data[1].at_least(length)
    if not len(stretches):
        raise ValueError(
            f"The data has {data[1].lengths.max()} frames, and a history of {before} with {frames} to "
            f"score needs {length}. Score fewer frames, or give longer trajectories."
        )
    choices = stretches.lengths - length + 1
    counts = np.minimum(choices, np.ceil(_MOST_FORECASTS * choices / choices.sum() - 1e-9)).astype(int)
    cases = np.array(
        [
            (run, first + start)
            for run, first, own, count in zip(stretches.runs, stretches.firsts, choices, counts, strict=True)
            for start in np.linspace(0, own - 1, count).round().astype(int)
        ]
    )
    batch = max(_VALUES_PER_BATCH // (length * math.prod(values.shape[2:])), 1)

    sums = []
    for rows in np.split(cases, range(batch, len(cases), batch)):
        whole = np.stack([values[run, start : start + length] for run, start in rows])
        history, (whole, given) = whole[:, before - window : before], separated(whole, inputs)
        truth, last = whole[:, before:], latest(whole[:, before - window : before])
        guesses = [separated(forecast(history, rows[:, 0], given[:, before:]), inputs)[0], last, 0 * truth]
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
        # Where nothing changes there is no error to remove. A model that errs there has no skill at all.
        exact = rmse(squared, counts) <= _ROUNDING * rmse(sizes, counts)
        skill = np.where(
            rmse(*persisted) > 0, 1 - rmse(squared, counts) / rmse(*persisted), np.where(exact, 0, np.nan)
        )
        columns = {
            "lead": lead + 1,
            "channel": channel,
            "rmse": rmse(squared, counts),
            "persistence_rmse": rmse(*persisted),
            "relative_l2": relative.sum(axis=0) / (counts > 0).sum(axis=0),
            "skill": skill,
        } | ({"periodic_rmse": rmse(*repeated[0])} if period else {})
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def _squares(guess: np.ndarray, truth: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    """Over space, the sum of squared errors and the count, where the truth and the history have a value."""
    space, scored = tuple(range(2, truth.ndim - 1)), ~(np.isnan(truth) | np.isnan(last))
    return [((guess.astype(float) - truth) ** 2).sum(space, where=scored), scored.sum(space)]
