"""Forecast errors by lead time, beside persistence."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxpde import metrics

if TYPE_CHECKING:
    import pandas as pd

_MOST_FORECASTS = 1000
_VALUES_PER_BATCH = 4_000_000


def errors_by_lead(
    forecast: Callable[[np.ndarray, int], np.ndarray], values: np.ndarray, window: int, frames: int
) -> "pd.DataFrame":
    """Forecast from every frame that allows it, or from evenly spread ones if those are very many."""
    import pandas as pd

    n, length = len(values), window + frames
    spare = values.shape[1] - length
    if spare < 0:
        raise ValueError(
            f"The data has {values.shape[1]} frames, and a history of {window} with {frames} to score needs "
            f"{length}. Score fewer frames, or give longer trajectories."
        )
    starts = np.linspace(0, spare, min(spare + 1, math.ceil(_MOST_FORECASTS / n))).round().astype(int)
    cases = [(run, start) for start in starts for run in range(n)]
    batch = max(_VALUES_PER_BATCH // values[0, :length].size, 1)
    space = tuple(range(2, values.ndim - 1))

    scores = []
    for first in range(0, len(cases), batch):
        whole = np.stack([values[run, start : start + length] for run, start in cases[first : first + batch]])
        history, truth = whole[:, :window], whole[:, window:]
        predicted, persisted = forecast(history, frames), np.broadcast_to(history[:, -1:], truth.shape)
        scores.append(
            [
                metrics.rmse(predicted, truth, axis=space) ** 2,
                metrics.rmse(persisted, truth, axis=space) ** 2,
                metrics.relative_l2(predicted, truth, axis=space),
            ]
        )
    squared, persistence_squared, relative = np.concatenate(scores, axis=1).mean(axis=1)
    lead, channel = np.indices(squared.shape)
    columns = {
        "lead": lead + 1,
        "channel": channel,
        "rmse": np.sqrt(squared),
        "persistence_rmse": np.sqrt(persistence_squared),
        "relative_l2": relative,
    }
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})
