"""The data as the weak form reads it: on rising coordinates, with small gaps closed, and with its noise."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage, sparse

# Points in each local polynomial. Fewer would not follow a wave of six points to a thousandth.
STENCIL = 8
# A gap is closed by a cubic, which hardly magnifies noise, if its neighbours are this near. Others are holes.
_GAP_STENCIL, _WIDEST_GAP = 4, 4
# A smooth field vanishes in this difference, and what is left is averaged over so many points.
_DIFFERENCE, _NOISE_SPAN = np.array([1, -4, 6, -4, 1]) / np.sqrt(70), 15
# A spike is so many median differences high, and this share of the field's spread, alike along all axes.
_SPIKE, _LEAST_SPIKE, _ALIKE = 10, 0.1, 0.25
# As a share of a field's spread. Less would be lost to rounding when it is added.
_LEAST_NOISE = 1e-8


@dataclass(frozen=True)
class NoisyFields:
    """`coordinates` are the times and then each axis of space. `noise` is a standard deviation."""

    values: Float[np.ndarray, "c n t *space"]
    coordinates: list[np.ndarray]
    holes: Bool[np.ndarray, "n t *space"]
    noise: Float[np.ndarray, "c n t *space"]

    @classmethod
    def of(cls, frames: Float[np.ndarray, "n t *space c"], coordinates: list[np.ndarray]) -> "NoisyFields":
        values = np.moveaxis(frames, -1, 0).astype(float, order="C")
        values = np.flip(values, tuple(axis for axis, own in enumerate(coordinates, 2) if own[0] > own[-1]))
        coordinates = [np.sort(own) for own in coordinates]
        values[np.isinf(values)] = np.nan
        if np.isnan(values).any(axis=0).all():
            raise ValueError("No point has a value in every channel. Leave out the channels that are NaN.")
        for field in values:
            field[_spikes(field)] = np.nan
        noise = np.stack([_noise(field) for field in values])
        for field in values:
            _close_gaps(field, coordinates)
        return cls(np.nan_to_num(values), coordinates, np.isnan(values).any(axis=0), noise)


def lagrange(nodes: np.ndarray, points: np.ndarray, order: int = 0) -> np.ndarray:
    """The weights of each row of `nodes` in a derivative of their polynomial, at that row's point."""
    width, count = np.ptp(nodes, axis=1, keepdims=True), nodes.shape[1]
    powers = ((nodes - points[:, None]) / width)[:, None] ** np.arange(count)[:, None]
    wanted = math.factorial(order) * (np.arange(count) == order)
    return np.linalg.solve(powers, wanted) / width**order


def interpolation(
    grid: np.ndarray, points: np.ndarray, order: int = 0, count: int = STENCIL
) -> sparse.csr_array:
    """From values on a grid to a derivative at some points, through the `count` nearest values."""
    count = min(count, len(grid))
    firsts = np.clip(np.searchsorted(grid, points) - count // 2, 0, len(grid) - count)
    near = firsts[:, None] + np.arange(count)
    weights, ends = lagrange(grid[near], points, order), count * np.arange(len(points) + 1)
    return sparse.csr_array((weights.ravel(), near.ravel(), ends), (len(points), len(grid)))


def _differenced(values: np.ndarray, axis: int) -> np.ndarray:
    return ndimage.correlate1d(values, _DIFFERENCE, axis, mode="constant", cval=np.nan)


def _spikes(field: np.ndarray) -> np.ndarray:
    """Single wrong values. Unlike a front, one has the same height along each axis, and across them all."""
    axes, middle = range(1, field.ndim), _DIFFERENCE.max()
    height = reduce(_differenced, axes, field) / middle ** len(axes)
    found = np.abs(height) > _LEAST_SPIKE * np.nanstd(field)
    for axis in axes if found.any() else ():
        own = _differenced(field, axis) / middle
        found &= np.abs(own - height) < _ALIKE * np.abs(height)
        found &= np.abs(own) > _SPIKE * np.nanmedian(np.abs(own))
    return found


def _noise(field: np.ndarray) -> np.ndarray:
    """Differences along every axis in turn leave nothing of a field that is smooth along any one of them.

    Where gaps leave too few of those, differences along the smoothest axis serve.
    """
    axes = range(1, field.ndim)
    left = reduce(_differenced, axes, field)
    if np.isfinite(left).sum() < 0.1 * np.isfinite(field).sum():
        left = min((_differenced(field, axis) for axis in axes), key=_mean_square)
    size, known = (1, *[_NOISE_SPAN] * len(axes)), np.isfinite(left)
    total, share = (ndimage.uniform_filter(own, size) for own in (np.where(known, left, 0) ** 2, 1.0 * known))
    # Each run's mean fills in where few differences lie near.
    usual = np.expand_dims([np.nan_to_num(_mean_square(run), posinf=0) for run in left], tuple(axes))
    least = _LEAST_NOISE * np.nanstd(field)
    return np.sqrt((np.abs(total) + 0.02 * usual) / (np.abs(share) + 0.02) + least**2)


def _mean_square(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.mean(known**2)) if known.size else np.inf


def _close_gaps(field: np.ndarray, coordinates: list[np.ndarray]) -> None:
    """In place, along the axis on which the field is smoothest first."""
    if not np.isnan(field).any():
        return
    for axis in sorted(range(1, field.ndim), key=lambda own: _mean_square(np.diff(field, 2, own))):
        lines, grid = np.moveaxis(field, axis, -1), coordinates[axis - 1]
        known, gaps = np.flatnonzero(~np.isnan(lines)), np.flatnonzero(np.isnan(lines))
        line, place = np.divmod(gaps, len(grid))
        after = np.searchsorted(known, gaps)
        first, end = (np.searchsorted(known, own * len(grid)) for own in (line, line + 1))
        inside = (first < after) & (after < end) & (end - first >= _GAP_STENCIL)
        inside[inside] = known[after[inside]] - known[after[inside] - 1] <= _WIDEST_GAP + 1
        starts = np.clip(after - _GAP_STENCIL // 2, first, end - _GAP_STENCIL)[inside]
        near = known[starts[:, None] + np.arange(_GAP_STENCIL)]
        weights = lagrange(grid[near % len(grid)], grid[place[inside]])
        lines.flat[gaps[inside]] = (weights * lines.flat[near]).sum(axis=1)
