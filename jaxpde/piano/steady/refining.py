"""An answer on a finer grid than training had, and the second opinions that tell whether it can be trusted.

The network runs on its own grid, between two interpolations. All is in standard units.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.resampling import between_grids, by_splines, regridded
from jaxpde.piano.data.scaling import mean_where_known

# How far beyond a grid's end point its wall may lie, in cells: a node on it, a cell's centre, an inner node.
_OFFSETS = (0.0, 0.5, 1.0)
# At a held wall, samples differ by less than this share of what they differ by one cell further in.
_HELD = 0.2
# A spread that grows by this factor from the second point to the third is a fading tail, and shows no wall.
_TAIL = 3

# For each axis, the coordinates of the finer grid and of the network's.
Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def walls_of(wanted: Float[np.ndarray, "n *space c"]) -> Float[np.ndarray, "axes 2"]:
    """Each end's offset, where a channel's spread among the samples falls to zero there. Otherwise NaN."""
    found = np.full((wanted.ndim - 2, 2), np.nan)
    for axis, end in np.ndindex(found.shape):
        lines = _spreads(wanted, axis)[:: -1 if end else 1][:3]
        weights = by_splines(np.arange(len(lines)), -np.array([*_OFFSETS, *np.subtract(_OFFSETS, 1)]), 2)
        at_wall, inside = np.split(np.abs(weights @ lines) + 1e-6, 2)
        shares = np.where(lines[-1] < _TAIL * lines[-2], at_wall / inside, np.inf).min(axis=1)
        found[axis, end] = _OFFSETS[shares.argmin()] if shares.min() < _HELD else np.nan
    return found


def has_quiet_ends(wanted: Float[np.ndarray, "n *space c"], axis: int) -> bool:
    """Fields that fade towards both ends join smoothly, whether or not the axis wraps round."""
    spreads = _spreads(wanted, axis)
    return bool((spreads[[0, -1]] <= _HELD * np.nanmean(spreads, axis=0)).all())


def placements(
    finer: Sequence[int], grid: Sequence[int], walls: np.ndarray, periodic: Sequence[bool]
) -> list[Pairs]:
    """How two grids without coordinates may lie in one domain. A periodic axis's offsets add up to a cell."""
    wraps = np.array(periodic)[:, None]
    ends = [np.where(wraps, [own, 1 - own], np.nan_to_num(walls, nan=own)) for own in _OFFSETS]
    return [
        [
            tuple((np.arange(size) + low) / (size - 1 + low + high) for size in sizes)  # type: ignore[misc]
            for *sizes, (low, high) in zip(finer, grid, offsets, strict=True)
        ]
        for offsets in np.unique(ends, axis=0)
    ]


def opinions(
    answer: Callable[[np.ndarray], np.ndarray],
    given: np.ndarray,
    ways: Sequence[Pairs],
    periodic: Sequence[bool],
) -> list[np.ndarray]:
    """One for each of the `ways`, and a last that differs if the network's grid misses detail.

    That one fits the network's grid to all of `given`, where the others sample it, and smooths the answer.
    """
    space = tuple(range(1, given.ndim - 1))
    least, most = given.min(space, keepdims=True), given.max(space, keepdims=True)

    def through(down: list[Any], up: list[Any]) -> np.ndarray:
        coarse = np.clip(regridded(given[:, None], down)[:, 0], least, most)  # a jump would ring
        return regridded(answer(coarse)[:, None], up)[:, 0]

    def matrices(pairs: Pairs, step: int) -> list[np.ndarray]:
        ordered = (own[::step] for own in pairs)
        return [between_grids(a, b, wraps) for (a, b), wraps in zip(ordered, periodic, strict=True)]

    back = matrices(ways[len(ways) // 2], -1)
    smoothed = [own @ _smoothing(own.shape[1], wraps) for own, wraps in zip(back, periodic, strict=True)]
    fitted = [np.linalg.pinv(own, rtol=1e-3) for own in back]
    return [*(through(matrices(own, 1), matrices(own, -1)) for own in ways), through(fitted, smoothed)]


def _spreads(wanted: np.ndarray, axis: int) -> Float[np.ndarray, "points c"]:
    """Among the samples, along one axis of space."""
    apart = np.moveaxis(wanted - mean_where_known(wanted, (0,)), axis + 1, 0)
    return np.sqrt(mean_where_known(apart**2, tuple(range(1, apart.ndim - 1))))


def _smoothing(count: int, wraps: bool) -> Float[np.ndarray, "count count"]:
    """Takes off a grid's shortest waves, which at a jump or in a thin layer are as large as those it misses.

    Two splines would not do: they ring alike, and differ by a fifteenth of their error at a jump.
    """
    same = np.eye(count)
    if wraps:
        return np.fft.ifft(np.fft.fft(same) * (np.abs(np.fft.fftfreq(count)) < 1 / 3)).real
    # Whittaker's smoother, which halves a wave of four cells.
    order = min(4, count - 1)
    bends = np.diff(same, order, axis=0) / np.sqrt(2) ** order
    return np.linalg.inv(same + bends.T @ bends)
