"""Pictures and animations of the first of some trajectories, on its own coordinates."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data import times
from jaxpde.data.trajectories import Trajectories, check_is_trajectories, labels_of
from jaxpde.plot.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_CHANNELS, _MOST_PANELS, _MOST_ANIMATED = 4, 4, 200
# The area that a map's dots share, in square points.
_INK = 12_000


def frames(data: Trajectories, *, bounds: tuple[ArrayLike, ArrayLike] | None = None) -> "Figure":
    """A row for each of the first channels: a line over time, or four maps. A volume shows one slice.

    With the `bounds` from `Model.interval`, each gets a second row: the band round the last frame of a
    line, or the interval's width on each map.
    """
    view, limits = _View(data), [_View(data.following(own)) for own in bounds or ()]
    shown, count = view.spread(_MOST_PANELS if view.is_map else 1), 2 if limits else 1
    figure = new_figure(3 * len(shown) + 1.5 if view.is_map else 8, 2.9 * count * len(view.names))
    shared = view.is_map or not limits
    rows = figure.subplots(count * len(view.names), len(shown), squeeze=False, sharex=shared, sharey=shared)
    for channel, name in enumerate(view.names):
        _draw_row(view, rows[count * channel], shown, channel, name)
        if limits and view.is_map:
            widths = copy.copy(view)
            widths.values = limits[1].values - limits[0].values
            _draw_row(widths, rows[2 * channel + 1], shown, channel, f"width of the interval of {name}")
        elif limits:
            axes, (low, high) = rows[2 * channel + 1, 0], (own.values[-1, :, channel] for own in limits)
            axes.fill_between(view.across[0], low, high, alpha=0.3, label="interval")
            axes.plot(view.across[0], view.values[-1, :, channel], label="forecast")
            axes.set(xlabel=view.space[0], ylabel=name, title=view.title(len(view.values) - 1))
            axes.legend(frameon=False)
    for axes in rows.flat if shared else ():
        axes.label_outer()
    return figure


def _draw_row(view: "_View", row: np.ndarray, shown: list[int], channel: int, label: str) -> None:
    for axes, frame in zip(row, shown, strict=True):
        if view.is_map:
            mesh = view.draw_map(axes, frame, channel)
            axes.set_title(view.title(frame))
        else:
            mesh = axes.pcolormesh(
                1 + np.arange(len(view.values)), view.across[0], view.values[..., channel].T
            )
            axes.set(xlabel="frame", ylabel=view.space[0])
    row[0].figure.colorbar(mesh, ax=row, label=label)


def animation(data: Trajectories) -> "FuncAnimation":
    """What `frames` draws, in motion. `.save("name.gif", writer="pillow")` writes it."""
    from matplotlib.animation import FuncAnimation

    view = _View(data)
    figure = new_figure(4.8 * len(view.names), 3.8)
    row = figure.subplots(1, len(view.names), squeeze=False)[0]
    setters: list[Callable[[Any], Any]] = []
    for channel, axes in enumerate(row):
        if view.is_map:
            mesh = view.draw_map(axes, 0, channel)
            figure.colorbar(mesh, ax=axes, label=view.names[channel])
            setters.append(mesh.set_array)
        else:
            setters.append(axes.plot(view.across[0], view.values[0, :, channel])[0].set_ydata)
            axes.update_datalim([(view.across[0][0], limit) for limit in view.limits(channel)])
            axes.set(xlabel=view.space[0], ylabel=view.names[channel])
    title = figure.suptitle(view.title(0))
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # or the panels would shake

    def show(frame: int) -> list:
        title.set_text(view.title(frame))
        for channel, setter in enumerate(setters):
            setter(view.values[frame, ..., channel])
        return []

    return FuncAnimation(figure, show, view.spread(_MOST_ANIMATED), interval=120)


class _View:
    """A map has its first axis up the page, as latitude is. Points are seen along z."""

    def __init__(self, data: Trajectories) -> None:
        check_is_trajectories("data", data)
        labels, values = labels_of(data), data.values[0, : data.lengths[0], ..., :_MOST_CHANNELS]
        self.values = values[:, :, :, values.shape[3] // 2] if values.ndim == 5 else values
        self.is_map, self.times = self.values.ndim == 4, data[:1].times
        self.space = [literal(name) for name in labels.space]
        given = zip(map(labels.along, labels.space), values.shape[1:], strict=False)
        self.across = [np.arange(size) if own is None or not _is_ordered(own) else own for own, size in given]
        self.is_scattered = labels.cloud is not None
        if labels.cloud:
            columns = list(labels.cloud.columns.items())[1::-1]
            order = np.argsort(columns[0][1])
            self.values, self.is_map = self.values[:, order], len(columns) > 1
            self.space, self.across = [name for name, _ in columns], [own[order] for _, own in columns]
        named = [name + (f" ({units})" if units else "") for name, units in labels.channels().items()]
        self.names = [literal(name) for name in named[:_MOST_CHANNELS]]

    def spread(self, most: int) -> list[int]:
        return np.linspace(0, len(self.values) - 1, min(most, len(self.values))).round().astype(int).tolist()

    def limits(self, channel: int) -> tuple[float, float]:
        finite = self.values[..., channel][np.isfinite(self.values[..., channel])]
        return (finite.min(), finite.max()) if finite.size else (0, 1)

    def title(self, frame: int) -> str:
        return f"frame {frame + 1}" if self.times is None else times.shown(self.times[frame])

    def draw_map(self, axes: "Axes", frame: int, channel: int) -> Any:
        axes.set(xlabel=self.space[1], ylabel=self.space[0])
        least, most = self.limits(channel)
        where, values = (self.across[1], self.across[0]), self.values[frame, ..., channel]
        if self.is_scattered:
            return axes.scatter(*where, _INK / len(values), values, vmin=least, vmax=most, linewidths=0)
        return axes.pcolormesh(*where, values, vmin=least, vmax=most)


def _is_ordered(coordinate: np.ndarray) -> bool:
    return coordinate.dtype.kind in "iuf" and len(set(np.sign(np.diff(coordinate.astype(float))))) == 1
