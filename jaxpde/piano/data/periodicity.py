"""Which axes wrap round: by the user's word, else by the file's, else by the look of the fields."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.axes import SPACE
from jaxpde.data.trajectories import Trajectories, labels_of
from jaxpde.piano.data.scaling import mean_where_known

Stated = tuple[bool | None, ...]

_STRIDES, _MOST_RATIO, _MOST_WIDE_RATIO, _DEVIATIONS = (1, 2, 4, 8), 1.5, 2.5, 4
# A step across the ends that is so many times those beside it is a jump.
_MOST_JUMP = 3
_NOISE_ORDER, _MEDIAN_OF_A_SQUARE = 6, 0.455


def stated(periodic: Any, data: Trajectories, tile: Sequence[int] | None) -> Stated:
    """For each axis, or None where nobody says. An axis that a tile cuts does not wrap."""
    labels, grid = labels_of(data), data.values.shape[2:-1]
    names = {letter: axis for axis, letter in enumerate(SPACE[: len(grid)])}
    names |= {name: axis for axis, name in enumerate(labels.space)}
    given = [periodic] if isinstance(periodic, str) else periodic
    if labels.cloud:
        return at_points(periodic)
    if periodic is None:
        said = [labels.periodic.get(name) for name in labels.space]
    elif isinstance(periodic, bool | np.bool_):
        said = [bool(periodic)] * len(grid)
    elif _all(given, bool | np.bool_) and len(given) == len(grid):
        said = list(map(bool, given))
    elif _all(given, str) and set(given) <= set(names):
        said = [axis in map(names.get, given) for axis in range(len(grid))]
    else:
        raise ValueError(
            f"periodic={periodic!r} must be True, False, one of those for each of the {len(grid)} axes, "
            f"or the names of the axes that wrap round, from {labels.space}."
        )
    return tuple(
        own if side == size else False for own, side, size in zip(said, tile or grid, grid, strict=True)
    )


def at_points(periodic: Any) -> tuple[bool, ...]:
    if not (periodic is None or periodic is False):
        raise ValueError("Data at points has no axis that could wrap round. Leave out periodic.")
    return (False,)


def settled(said: Stated, frames: Float[np.ndarray, "n *space c"]) -> tuple[bool, ...]:
    return tuple(
        _wraps(np.moveaxis(frames, axis, 0)) if own is None else own for axis, own in enumerate(said, 1)
    )


def may_wrap(said: Stated, frames: Float[np.ndarray, "n *space c"]) -> bool:
    """Whether all axes could wrap round: nobody denies it, and no field jumps across the ends."""

    def joins(lines: np.ndarray) -> bool:
        steps = np.diff(lines.take([-2, -1, 0, 1], axis=0, mode="wrap"), axis=0)
        before, across, after = mean_where_known(steps**2, tuple(range(1, lines.ndim)))
        return bool(across <= _MOST_JUMP**2 * (before + after) / 2)

    return all(
        joins(np.moveaxis(frames, axis, 0)) if own is None else own for axis, own in enumerate(said, 1)
    )


def _all(given: Any, kind: Any) -> bool:
    return isinstance(given, list | tuple | np.ndarray) and all(isinstance(each, kind) for each in given)


def _wraps(lines: np.ndarray) -> bool:
    """Whether fields bend across the ends of the first axis no more than they do just inside.

    Noise bends them alike everywhere, so it is taken off, and the stencil widens until the rest stands out.
    """
    noise, wraps = 6 * _noise_variance(lines), False
    for stride in (own for own in _STRIDES if (6 if own == 1 else 16) * own <= len(lines)):
        bends = np.diff(lines.take(stride * np.arange(-3, 3) + stride // 2, axis=0), 2, axis=0)
        sizes = mean_where_known(bends**2, tuple(range(1, lines.ndim))) - noise
        # Further from the ends, a periodic field may well bend less than it does at them.
        ratio = _MOST_RATIO if stride == 1 else _MOST_WIDE_RATIO
        excess = sizes[1] + sizes[2] - ratio * (sizes[0] + sizes[3])
        wraps = bool(excess < 0 < sizes[1] + sizes[2] + 2 * noise)
        if abs(excess) > ratio * noise * (2 * _DEVIATIONS / math.sqrt(bends[0].size) + 0.1):
            break
    return wraps


def _noise_variance(lines: np.ndarray) -> float:
    """From high differences, in which a smooth field vanishes. Their median passes over fronts."""
    if len(lines) <= _NOISE_ORDER:
        return 0.0
    squares = np.diff(lines, _NOISE_ORDER, axis=0).reshape(-1, lines.shape[-1]) ** 2
    known = [column[~np.isnan(column)] for column in squares.T]
    usual = np.mean([np.median(column) if column.size else 0 for column in known])
    variance = usual / _MEDIAN_OF_A_SQUARE / math.comb(2 * _NOISE_ORDER, _NOISE_ORDER)
    return float(variance)
