"""Where a forecast leaves the states that training saw. All is in standard units."""

import numpy as np
from jaxtyping import Float

from jaxpde.piano.predict.novelty import View, levels
from jaxpde.piano.predict.tiling import Tiling

# How far past the training data's range a value may lie, as a share of that range.
_MARGIN = 0.1
# The levels of a forecast are smoother than those of data, so they get a wider berth than a history's.
_LEVELS_MARGIN = 2


def first_strange_frames(
    forecast: Float[np.ndarray, "n frames *space c"],
    extremes: Float[np.ndarray, "2 c"] | None,
    view: View | None,
    tiling: Tiling,
    window: int,
) -> np.ndarray:
    """For each trajectory, counted from 0, or the number of frames if there is none."""
    (n, frames), inner = forecast.shape[:2], tuple(range(2, forecast.ndim - 1))
    strange = np.zeros((n, frames), bool)
    if extremes is not None:
        (least, most), margin = extremes, _MARGIN * np.ptp(extremes, axis=0) + 1e-5
        low, high = np.fmin.reduce(forecast, inner), np.fmax.reduce(forecast, inner)
        strange = ((low < least - margin) | (high > most + margin)).any(axis=-1)
    for end in range(window, frames + 1, window) if view else ():
        with np.errstate(over="ignore", invalid="ignore"):
            found = np.nan_to_num(levels(tiling.cut(forecast[:, end - window : end])))
        scores = tiling.by_trajectory(view.scores(found)).mean(axis=1)  # type: ignore[union-attr]
        strange[:, end - 1] |= scores > _LEVELS_MARGIN
    return np.where(strange.any(axis=1), strange.argmax(axis=1), frames)
