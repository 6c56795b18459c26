"""Training and validation data: split by trajectory, or by time when trajectories are few."""

from dataclasses import dataclass

import numpy as np

_VALIDATION_SHARE = 1 / 6
_FEWEST_TO_SPLIT_BY_TRAJECTORY = 6
_WINDOWS_OF_STEADY_PHYSICS = 10
_MOST_VALIDATION_CALLS = 10
_MOST_VALIDATION_CASES = 200
_FEWEST_VALIDATION_CASES = 24


@dataclass(frozen=True)
class Split:
    """No frame that a validation forecast is scored on is in `training`.

    `cases` holds a history and the frames after it, for each validation forecast. `span` is the
    number of frames over which the hidden physics is taken to stay the same.
    """

    training: np.ndarray
    cases: np.ndarray
    span: int
    many_trajectories: bool


def split(values: np.ndarray, window: int, validation: np.ndarray | None) -> Split:
    n, frames = values.shape[:2]
    many = n >= _FEWEST_TO_SPLIT_BY_TRAJECTORY
    if validation is not None:
        _check_length("The validation data", validation, window, windows=2)
    by_time = validation is None and not many and (n == 1 or frames >= 3 * window)
    _check_length("The data", values, window, windows=3 if by_time else 2)

    if by_time:
        end = frames - max(int(frames * _VALIDATION_SHARE), window)
        values, validation = values[:, :end], values[:, end - window :]
    elif validation is None:
        # Files are often sorted by their physics, so the last rows would be no fair sample.
        held_out = np.random.default_rng(0).permutation(n) < min(
            n * _VALIDATION_SHARE, _MOST_VALIDATION_CASES
        )
        values, validation = values[~held_out], values[held_out]
    assert validation is not None
    span = frames if many else min(values.shape[1], _WINDOWS_OF_STEADY_PHYSICS * window)
    return Split(values, _cases(validation, window, whole=many), span, many)


def _cases(values: np.ndarray, window: int, whole: bool) -> np.ndarray:
    """Many trajectories are each forecast whole. A few are forecast a short way, from many frames."""
    n, frames = values.shape[:2]
    ahead = frames - window if whole else max((frames - window) // (4 * window), 1) * window
    length = window + min(ahead, _MOST_VALIDATION_CALLS * window)
    starts = np.linspace(0, frames - length, max(_FEWEST_VALIDATION_CASES // n, 1)).astype(int)
    return np.concatenate([values[:, start : start + length] for start in np.unique(starts)])


def _check_length(what: str, values: np.ndarray, window: int, windows: int) -> None:
    frames = values.shape[1]
    if frames < windows * window:
        uses = "a history and a target" if windows == 2 else "a history, a target and a target for validation"
        remedy = f"Use a window of at most {frames // windows}" if frames >= windows else "Check the axes"
        raise ValueError(
            f"{what} has {frames} frames, and window={window} needs {windows * window}: {uses}. "
            f"{remedy}, or give longer trajectories."
        )
