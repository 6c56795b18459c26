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

# For each axis, the coordinates of the finer grid and of the network's.
Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def walls_of(wanted: Float[np.ndarray, "n *space c"]) -> Float[np.ndarray, "axes 2"]:
    """Each end's offset, where a channel's spread among the samples falls to zero there. Otherwise NaN."""
    apart, found = wanted - mean_where_known(wanted, (0,)), np.full((wanted.ndim - 2, 2), np.nan)
    for axis, end in np.ndindex(found.shape):
        lines = np.moveaxis(apart, axis + 1, 0)[:: -1 if end else 1][:3]
        weights = by_splines(np.arange(len(lines)), -np.array([*_OFFSETS, *np.subtract(_OFFSETS, 1)]), 2)
        spreads = np.sqrt(mean_where_known(lines**2, tuple(range(1, lines.ndim - 1))))
        at_wall, inside = np.split(np.abs(weights @ spreads) + 1e-6, 2)
        shares = (at_wall / inside).min(axis=1)
        found[axis, end] = _OFFSETS[shares.argmin()] if shares.min() < _HELD else np.nan
    return found


def placements(
    finer: Sequence[int], grid: Sequence[int], walls: np.ndarray, periodic: Sequence[bool]
) -> list[Pairs]:
    """How two grids without coordinates may lie in one domain. A periodic axis omits its far end."""
    walls = np.where(np.array(periodic)[:, None], [0, 1], walls)
    return [
        [
            tuple((np.arange(size) + low) / (size - 1 + low + high) for size in sizes)  # type: ignore[misc]
            for *sizes, (low, high) in zip(finer, grid, np.nan_to_num(walls, nan=offset), strict=True)
        ]
        for offset in (_OFFSETS if np.isnan(walls).any() else _OFFSETS[:1])
    ]


def opinions(
    answer: Callable[[np.ndarray], np.ndarray],
    given: np.ndarray,
    ways: Sequence[Pairs],
    periodic: Sequence[bool],
) -> list[np.ndarray]:
    """One for each of the `ways`, and a last that differs if the network's grid misses detail.

    That one fits the network's grid to all of `given`, where the others sample it, and returns by splines of
    a lower degree.
    """
    space = tuple(range(1, given.ndim - 1))
    least, most = given.min(space, keepdims=True), given.max(space, keepdims=True)

    def through(down: list[Any], up: list[Any]) -> np.ndarray:
        coarse = np.clip(regridded(given[:, None], down)[:, 0], least, most)  # a jump would ring
        return regridded(answer(coarse)[:, None], up)[:, 0]

    def matrices(pairs: Pairs, step: int) -> list[np.ndarray]:
        ordered = (own[::step] for own in pairs)
        return [between_grids(a, b, wraps) for (a, b), wraps in zip(ordered, periodic, strict=True)]

    middle = ways[len(ways) // 2]
    rough = [_by_lower_degree(*own, wraps) for own, wraps in zip(middle, periodic, strict=True)]
    fitted = [np.linalg.pinv(own, rtol=1e-3) for own in matrices(middle, -1)]
    return [*(through(matrices(own, 1), matrices(own, -1)) for own in ways), through(fitted, rough)]


def _by_lower_degree(finer: np.ndarray, own: np.ndarray, wraps: bool) -> np.ndarray:
    if not wraps:
        return by_splines(own, finer, 2)
    period = (own[1] - own[0]) * len(own)
    thrice = by_splines(np.concatenate([own - period, own, own + period]), finer, 3)
    return thrice.reshape(len(finer), 3, -1).sum(axis=1)
