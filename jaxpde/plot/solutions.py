"""Curves and maps of fields on a grid."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jaxpde.physics.domain import TIME
from jaxpde.validation import as_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_PER_ROW = 3
_LONGEST_TRUE_SHAPE = 6


def held_coordinates(
    bounds: Mapping[str, tuple[float, float]], fixed: Mapping[str, float]
) -> dict[str, float]:
    """Beyond two free coordinates, time is held at its end and the others midway."""
    free = sorted((name for name in bounds if name not in fixed), key=lambda name: name == TIME)
    if not free or any(np.ndim(value) for value in fixed.values()):
        raise ValueError("Hold coordinates at one number each, as in t=0.5, and leave at least one free.")
    return {c: bounds[c][1] if c == TIME else sum(bounds[c]) / 2 for c in free[2:]} | dict(fixed)


def panels(
    grid: Mapping[str, np.ndarray],
    fields: Mapping[str, np.ndarray],
    held: Mapping[str, float],
    warning: str,
    path: str | os.PathLike[str] | None,
) -> "Figure":
    """A curve or a map of each field, over the axes of the `grid` that are not `held`."""
    import matplotlib.pyplot as plt

    shown = {name: values for name, values in grid.items() if name not in held}
    columns = min(len(fields), _PANELS_PER_ROW)
    rows = -(-len(fields) // columns)
    figure = plt.figure(figsize=(5.2 * columns, 3.9 * rows), layout="compressed")
    for number, (name, values) in enumerate(fields.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(", ".join([name, *(f"{c} = {value:.4g}" for c, value in held.items())]))
        _draw(axes, shown, values.squeeze())
    if warning:
        figure.suptitle(warning, color="firebrick")
    if path is not None:
        as_path(path).parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(as_path(path), dpi=110, bbox_inches="tight")
        plt.close(figure)  # or a sweep that saves many would keep them all
    return figure


def _draw(axes: "Axes", grid: dict[str, np.ndarray], values: np.ndarray) -> None:
    across, *others = grid
    axes.set_xlabel(across)
    if not others:
        axes.plot(grid[across], values)
        axes.grid(alpha=0.3)
        return
    (up,) = others
    axes.set_ylabel(up)
    # A singular corner would otherwise take the whole colour scale.
    low, high = np.nanpercentile(values, (0.1, 99.9))
    image = axes.pcolormesh(grid[across], grid[up], values.T, vmin=low, vmax=high, rasterized=True)
    axes.figure.colorbar(image, ax=axes)
    lengths = np.ptp(grid[across]), np.ptp(grid[up])
    if TIME not in grid and max(lengths) < _LONGEST_TRUE_SHAPE * min(lengths):
        axes.set_aspect("equal")
