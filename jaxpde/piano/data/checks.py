"""Checks of what `fit` is given."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpde.data.statistics import Statistics
from jaxpde.data.trajectories import Trajectories, check_is_trajectories
from jaxpde.piano.data.cropping import INVARIANTS, Shape
from jaxpde.piano.data.layout import check_layout, layout_of
from jaxpde.piano.data.places import Places
from jaxpde.piano.data.splitting import Split
from jaxpde.validation import check_choice, check_count


def check_sets(data: Trajectories, validation: Trajectories | None) -> None:
    check_is_trajectories("data", data)
    if validation is not None:
        check_is_trajectories("validation", validation)
        if validation.values.shape[2:] != data.values.shape[2:]:
            raise ValueError(
                f"validation is {validation} and data is {data}. Give both the same grid and channels."
            )
        check_layout("validation", validation, layout_of(data))


def known_names(parameters: Any, data: Trajectories) -> tuple[str, ...]:
    names = _each_once("parameters", parameters)
    for name in names:
        check_choice("parameter", name, data.parameters)
    return names


def input_channels(inputs: Any, data: Trajectories) -> tuple[int, ...]:
    """A variable's name stands for all its channels."""
    found: list[int] = []
    for name in _each_once("inputs", inputs):
        own = [at for at, channel in enumerate(data.channels) if name in (channel, channel.partition("[")[0])]
        if not own:
            raise ValueError(
                f"There is no channel {name!r} to take as an input: the data has {data.channels}. "
                "Name the channels of an array, as in jp.Trajectories(array, axes, channels=[...])."
            )
        found += [at for at in own if at not in found]
    if len(found) == len(data.channels):
        raise ValueError("Every channel is an input, so there is nothing to forecast. Name fewer inputs.")
    return tuple(found)


def invariants(invariant: Any, known: Sequence[str]) -> tuple[str, ...]:
    names = _each_once("invariant", invariant)
    if known and names not in ((), ("temporal",)):
        raise ValueError("Known parameters take the place of an embedding. Leave out the invariant.")
    for name in names:
        check_choice("invariant", name, INVARIANTS)
    return () if known else names


def tile_shape(tile: Any, grid: Shape, places: Places) -> Shape | None:
    """A side longer than the grid's is cut to it."""
    if tile is None:
        return None
    sides: list[Any] = [tile] * len(grid) if isinstance(tile, numbers.Number | str) else list(tile)
    if len(sides) != len(grid):
        raise ValueError(f"tile={tile!r} does not fit the grid {grid}. Give one side, or one for each axis.")
    for side in sides:
        check_count("A side of a tile", side, minimum=2)
    shape = tuple(int(min(pair)) for pair in zip(sides, grid, strict=True))
    if shape != grid and places.count:
        kind = "lies at points" if places.scattered else "has uneven spacing"
        raise ValueError(
            f"Tiles must be alike, and the data {kind}. Leave out tile, or interpolate to an even grid."
        )
    return None if shape == grid else shape


def check_training(statistics: Statistics, parts: Split, data: Trajectories) -> None:
    if statistics.first_infinite:
        run, frame = statistics.first_infinite
        raise ValueError(
            f"The data holds infinity in {statistics.infinite} values, first in trajectory "
            f"{parts.runs[run]}, frame {frame}. Replace them with NaN, or cut them away."
        )
    if (infinite := np.isinf(parts.cases.values)).any():
        run = parts.cases.runs[np.argwhere(infinite)[0, 0]]
        raise ValueError(f"Trajectory {run}, used for validation, holds infinity. Replace that with NaN.")
    if not statistics.count.all():
        raise ValueError(f"{data.channels[statistics.count.argmin()]} is all NaN. Leave it out.")
    if not statistics.moves:
        raise ValueError(
            "The training frames are constant in time, so there is nothing to learn. Check the axes."
        )
    if statistics.empty_frames:
        run, frame = statistics.empty_frames[0]
        warnings.warn(
            f"{len(statistics.empty_frames)} frames are all NaN, first in trajectory {parts.runs[run]}, "
            f"frame {frame}. They count as gaps. If a simulation blew up there, leave that trajectory out.",
            stacklevel=3,
        )


def _each_once(what: str, given: Any) -> tuple[str, ...]:
    names = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{what} must be a name or a list of names, not {given!r}.")
    if len(set(names)) < len(names):
        raise ValueError(f"{what}={given!r} repeats a name. Give each once.")
    return names
