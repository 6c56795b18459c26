"""Forecasts of a large grid by a model of one tile: tiles overlap by half, and blend after each call."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.piano.data.cropping import Shape


@dataclass(frozen=True)
class Tiling:
    grid: Shape
    tile: Shape

    @property
    def boxes(self) -> list[tuple[slice, ...]]:
        def along(size: int, side: int) -> list[slice]:
            firsts = np.linspace(0, size - side, math.ceil(2 * (size - side) / side) + 1).round().astype(int)
            return [slice(first, first + side) for first in firsts]

        return list(itertools.product([slice(None)], [slice(None)], *map(along, self.grid, self.tile)))

    def cut(self, frames: np.ndarray) -> np.ndarray:
        """The tiles as more rows: the first tile of every trajectory, then the second, and so on."""
        return (
            frames
            if self.grid == self.tile
            else _library(frames).concatenate([frames[box] for box in self.boxes])
        )

    def by_trajectory(self, rows: np.ndarray) -> np.ndarray:
        """Rows for the tiles of `cut`, as (n, tiles, ...)."""
        return np.stack(np.split(rows, len(self.boxes)), axis=1)

    def blend(self, tiles: np.ndarray) -> np.ndarray:
        """A tile counts least at its edges, where it cannot see what comes in."""
        ramps = (np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2 for side in self.tile)
        weight = reduce(np.multiply.outer, ramps)[None, None, ..., None]
        parts = _library(tiles).split(tiles, len(self.boxes))
        total = _library(tiles).zeros((*parts[0].shape[:2], *self.grid, tiles.shape[-1]))
        weights = np.zeros((1, 1, *self.grid, 1))
        for box, part in zip(self.boxes, parts, strict=True):
            if isinstance(total, jax.Array):
                total = total.at[box].add(weight * part)
            else:
                total[box] += weight * part
            weights[box] += weight
        return (total / weights).astype(tiles.dtype)

    def rollout(self, forecast: Callable[[Any, Any], Any], tiles: Any, given: Any) -> Any:
        """`forecast(tiles, given)` goes as far as the inputs `given` do, which here cover the whole grid."""
        if self.grid == self.tile:
            return forecast(tiles, given)
        windows = []
        for first in range(0, given.shape[1], window := tiles.shape[1]):
            windows.append(self.blend(forecast(tiles, self.cut(given[:, first : first + window]))))
            tiles = self.cut(windows[-1])
        return _library(tiles).concatenate(windows, axis=1)


def _library(array: Any) -> Any:
    return jnp if isinstance(array, jax.Array) else np
