"""Errors of a prediction, in float64. `axis` is what each is taken over, as in NumPy: by default all."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["error_spectrum", "mae", "mean_log_energy", "relative_l2", "relative_linf", "rmse"]

Axis = int | tuple[int, ...] | None


def mae(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The mean absolute error."""
    return np.abs(_error(prediction, truth)).mean(axis)


def rmse(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The root of the mean squared error."""
    return _rms(_error(prediction, truth), axis)


def relative_l2(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The norm of the error over the norm of the truth."""
    return _ratio(rmse(prediction, truth, axis=axis), _rms(np.asarray(truth, float), axis))


def relative_linf(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The largest error over the largest magnitude of the truth."""
    return _ratio(np.abs(_error(prediction, truth)).max(axis), np.abs(np.asarray(truth, float)).max(axis))


def error_spectrum(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> np.ndarray:
    """The amplitude of the absolute error, on an even grid, at 0, 1, 2, ... cycles across the grid.

    The transform is along `axis`. Each entry is the root mean square over the other axes and over the
    modes whose wavenumber rounds to it.
    """
    error = np.abs(_error(prediction, truth))
    axes = tuple(range(error.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    if not axes or not error.size:
        raise ValueError("A spectrum needs values on a grid, along at least one axis.")
    power = np.abs(np.fft.fftn(error, axes=axes, norm="forward")) ** 2
    cycles = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in error.shape), indexing="ij", sparse=True)
    rings = np.broadcast_to(np.rint(np.sqrt(sum(cycles[a] ** 2 for a in axes))), error.shape).astype(int)
    whole = min(error.shape[a] for a in axes) // 2 + 1
    return np.sqrt(np.bincount(rings.ravel(), power.ravel())[:whole] / np.bincount(rings.ravel())[:whole])


def mean_log_energy(prediction: ArrayLike, truth: ArrayLike, *, axis: Axis = None) -> float:
    """The mean of log10 of the squared `error_spectrum`, in which every frequency counts alike."""
    with np.errstate(divide="ignore"):
        return float(2 * np.log10(error_spectrum(prediction, truth, axis=axis)).mean())


def _error(prediction: ArrayLike, truth: ArrayLike) -> np.ndarray:
    for given in prediction, truth:
        if isinstance(given, Mapping) or hasattr(given, "parameters"):
            raise ValueError('Compare arrays, such as solution(x=xs)["u"] or data.values.')
        if np.iscomplexobj(given):
            raise ValueError("The values are complex. Compare their real and imaginary parts.")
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
