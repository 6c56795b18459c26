"""Trajectories at other times, and fields on another grid of the same domain."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data import times

# A step this many times the usual one of its run is a gap, and stays one.
_LONGEST_BRIDGE = 4
# The share of a cell by which a point of an even axis may be off: few digits, or Gaussian latitudes.
_EVEN = 0.02


def at_times(run: Float[np.ndarray, "t *space c"], stamps: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """By cubic splines, or by straight lines if values are missing. Both kinds of time are plain numbers."""
    from scipy.interpolate import make_interp_spline

    there = ~np.isnan(run).all(axis=tuple(range(1, run.ndim)))
    run, stamps = run[there], stamps[there]
    if len(stamps) < 2:
        return np.full((len(wanted), *run.shape[1:]), np.nan, run.dtype)
    steps = np.diff(stamps)
    before = np.clip(np.searchsorted(stamps, wanted) - 1, 0, len(steps) - 1)
    share = (wanted - stamps[before]) / steps[before]
    if len(stamps) > 3 and np.isfinite(run).all():
        found = make_interp_spline(stamps, run, 3)(wanted)
    else:
        later = share.reshape(-1, *[1] * (run.ndim - 1))
        found = (1 - later) * run[before] + later * run[before + 1]
    beyond = np.maximum(-share, share - 1) > 1e-6
    in_gap = (steps[before] > _LONGEST_BRIDGE * np.median(steps)) & (np.minimum(share, 1 - share) > 1e-6)
    found[beyond | in_gap] = np.nan
    return found.astype(run.dtype)


def is_even(axis: np.ndarray) -> bool:
    """Longitudes may pass through zero."""
    if len(axis) < 3:
        return True
    axis = np.unwrap(axis, period=360) if np.ptp(np.sign(np.diff(axis))) else axis
    off, cell = axis - np.linspace(axis[0], axis[-1], len(axis)), np.ptp(axis) / (len(axis) - 1)
    rounding = np.spacing(np.float32(np.abs(axis).max()))
    return not np.abs(off).max() > _EVEN * cell + min(rounding, 0.1 * cell)


def by_splines(source: np.ndarray, target: np.ndarray, degree: int) -> Float[np.ndarray, "target source"]:
    from scipy.interpolate import make_interp_spline

    order = np.argsort(source)
    return make_interp_spline(source[order], np.eye(len(source))[order], min(degree, len(source) - 1))(target)


def between_grids(
    source: np.ndarray, target: np.ndarray, periodic: bool
) -> Float[np.ndarray, "target source"]:
    """The matrix from values at the points `source` of an axis to values at `target`."""
    if not periodic:
        return by_splines(source, target, 3)
    if not is_even(source):
        raise ValueError(
            "A periodic axis with uneven spacing cannot be resampled. Give the training data's grid."
        )
    period = (source[-1] - source[0]) * len(source) / (len(source) - 1)
    modes = np.arange(-(len(source) // 2), len(source) // 2 + 1)
    # Of an even grid's shortest wave, the two signs are one wave.
    weights = np.where(2 * np.abs(modes) == len(source), 0.5, 1) / len(source)
    there, here = (np.exp(2j * np.pi * np.outer(x - source[0], modes) / period) for x in (target, source))
    return ((there * weights) @ here.conj().T).real


def regridded(values: Any, matrices: list[np.ndarray | None]) -> Any:
    """`values` is (n, t, *space, c), and each space axis has a matrix or stays as it is."""
    for axis, matrix in enumerate(matrices, start=2):
        if matrix is not None:
            values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis).astype(values.dtype)
    return values


def evenly(
    run: np.ndarray, stamps: np.ndarray, step: float, units: str, last: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A run and its times at every `step`: from its first frame, or the `last` so many up to its end."""
    elapsed = times.elapsed(stamps, units)
    if (np.diff(elapsed) <= 0).any():
        frame = int(np.argmax(np.diff(elapsed) <= 0))
        raise ValueError(f"Time does not go forward after frame {frame}. Sort the frames, and drop repeats.")
    count = int(elapsed[-1] / step + 1e-6) + 1
    wanted = step * np.arange(count) if last is None else elapsed[-1] + step * np.arange(1 - last, 1)
    return at_times(run, elapsed, wanted), times.after(stamps[0], wanted, units)
