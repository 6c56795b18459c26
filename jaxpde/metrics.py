"""Errors of a prediction, in float64. `axis` is what each is taken over, as in NumPy: by default all."""

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["relative_l2", "relative_linf", "rmse"]

Axis = int | tuple[int, ...] | None


def rmse(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The root of the mean squared error."""
    return _rms(_error(prediction, truth), axis)


def relative_l2(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The norm of the error over the norm of the truth."""
    return _ratio(rmse(prediction, truth, axis=axis), _rms(np.asarray(truth, float), axis))


def relative_linf(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The largest error over the largest magnitude of the truth."""
    return _ratio(np.abs(_error(prediction, truth)).max(axis), np.abs(np.asarray(truth, float)).max(axis))


def _error(prediction: ArrayLike, truth: ArrayLike) -> np.ndarray:
    if np.shape(prediction) != np.shape(truth):
        raise ValueError(
            f"The prediction has the shape {np.shape(prediction)} and the truth {np.shape(truth)}. "
            "Give both the same shape."
        )
    return np.asarray(prediction, float) - np.asarray(truth, float)


def _rms(values: np.ndarray, axis: Axis) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis))


def _ratio(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Against a truth of zero, no error scores 0 and any other infinity."""
    with np.errstate(divide="ignore"):
        return error / np.where(error == 0, 1, size)
