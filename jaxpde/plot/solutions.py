"""Curves and maps of fields on a grid, still or through time."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.plot.canvas import literal, new_figure, save_animation, save_figure

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Bounds = dict[str, tuple[float, float]]
Columns = dict[str, np.ndarray]
Path = str | os.PathLike[str] | None

TIME = "t"
PANELS_PER_ROW, _MOST_SLICES = 3, 12
_LONGEST_TRUE_SHAPE = 6


def held_coordinates(bounds: Bounds, fixed: Columns) -> dict[str, Any]:
    """Beyond two free coordinates, time is held at its end and the others midway."""
    free = sorted((name for name in bounds if name not in fixed), key=lambda name: name == TIME)
    if not free or sum(values.size != 1 for values in fixed.values()) > 1:
        raise ValueError(
            "Hold coordinates at one number each, as in t=0.5, or one of them at a list. "
            "Leave at least one free."
        )
    return {c: bounds[c][1] if c == TIME else sum(bounds[c]) / 2 for c in free[2:]} | fixed


def panels(grid: Columns, fields: Columns, held: list[str], converged: bool, path: Path) -> "Figure":
    """Each field over the axes that are not `held`. Maps of slices share their colours, curves a panel."""
    import matplotlib.pyplot as plt

    shown, titles, stacks = _slices(grid, fields, held)
    each = len(titles) if len(shown) == 2 else 1
    if each > _MOST_SLICES:
        raise ValueError(f"A figure shows at most {_MOST_SLICES} slices, not {each}. Give fewer.")
    columns = min(each * len(fields), each if 1 < each <= 4 else PANELS_PER_ROW)
    rows = -(-each * len(fields) // columns)
    figure = plt.figure(figsize=(5.2 * columns, 3.9 * rows), layout="compressed")
    for number, (name, stack) in enumerate(stacks.items()):
        own = [figure.add_subplot(rows, columns, number * each + i + 1) for i in range(each)]
        for index, title in enumerate(titles):
            _draw(own[index % each], shown, stack, index, title)
            own[index % each].set_title(
                literal(", ".join(filter(None, [name, title * (each == len(titles))])))
            )
        if each < len(titles):
            own[0].legend(frameon=False, fontsize="small")
    return finished(figure, converged, path)


def finished(figure: "Figure", converged: bool, path: Path) -> "Figure":
    import matplotlib.pyplot as plt

    if not converged:
        figure.suptitle("Not converged", color="firebrick")
    if path is not None:
        plt.close(figure)  # or a sweep that saves many would keep them all
        save_figure(figure, path, dpi=110, bbox_inches="tight")
    return figure


def film(grid: Columns, fields: Columns, held: list[str], converged: bool, path: Path) -> "FuncAnimation":
    """One frame for each slice, with fixed limits."""
    shown, titles, stacks = _slices(grid, fields, held)
    figure, setters = new_figure(5.2 * len(stacks), 3.9), []
    for axes, (name, stack) in zip(
        figure.subplots(1, len(stacks), squeeze=False)[0], stacks.items(), strict=True
    ):
        setters.append(partial(_show, _draw(axes, shown, stack, 0, ""), stack))
        axes.set_title(literal(name))
    return animated(figure, setters, titles, converged, path)


def animated(
    figure: "Figure",
    setters: Sequence[Callable[[int], Any]],
    titles: Sequence[str],
    converged: bool,
    path: Path,
) -> "FuncAnimation":
    """Each setter puts a frame, by its number, into one panel."""
    from matplotlib.animation import FuncAnimation

    heading = figure.suptitle(titles[0], color="black" if converged else "firebrick")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # or the panels would shake

    def show(frame: int) -> list:
        heading.set_text(titles[frame] + ("" if converged else ", not converged"))
        for setter in setters:
            setter(frame)
        return []

    animation = FuncAnimation(figure, show, len(titles), interval=120)
    if path is not None:
        save_animation(animation, path, dpi=80)
    return animation


def colour_limits(values: np.ndarray) -> np.ndarray:
    """All but the very extremes, since a singular corner would take the whole scale."""
    return np.percentile(values[np.isfinite(values)] if np.isfinite(values).any() else [0.0], (0.1, 99.9))


def _show(setter: Callable[[Any], Any], stack: np.ndarray, frame: int) -> None:
    setter(stack[frame].T)


def _slices(grid: Columns, fields: Columns, held: list[str]) -> tuple[Columns, list[str], Columns]:
    """The free axes, a title for each slice, and each field with the slices along its first axis."""
    shown = {name: values for name, values in grid.items() if name not in held}
    places = np.broadcast_arrays(*(grid[name] for name in held))
    titles = [
        ", ".join(f"{c} = {v:.4g}" for c, v in zip(held, row, strict=True))
        for row in zip(*places, strict=True)
    ]
    order = [list(grid).index(name) for name in (*held, *shown)]
    stacks = {name: f.transpose(order).reshape(-1, *map(len, shown.values())) for name, f in fields.items()}
    return shown, titles or [""], stacks


def _draw(
    axes: "Axes", grid: Mapping[str, np.ndarray], stack: np.ndarray, index: int, label: str
) -> Callable[[Any], Any]:
    """One slice, within the limits of all. The result replaces its values."""
    across, *others = grid
    axes.set_xlabel(across)
    finite = stack[np.isfinite(stack)] if np.isfinite(stack).any() else np.zeros(1)
    if not others:
        axes.update_datalim([(grid[across][0], finite.min()), (grid[across][0], finite.max())])
        axes.grid(alpha=0.3)
        return axes.plot(grid[across], stack[index], label=label)[0].set_ydata
    (up,) = others
    axes.set_ylabel(up)
    low, high = colour_limits(stack)
    image = axes.pcolormesh(grid[across], grid[up], stack[index].T, vmin=low, vmax=high, rasterized=True)
    axes.figure.colorbar(image, ax=axes)
    lengths = np.ptp(grid[across]), np.ptp(grid[up])
    if TIME not in grid and max(lengths) < _LONGEST_TRUE_SHAPE * min(lengths):
        axes.set_aspect("equal")
    return image.set_array
