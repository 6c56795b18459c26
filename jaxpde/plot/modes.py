"""A body as it swings in one of its modes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from jaxpde.plot.canvas import literal, new_figure
from jaxpde.plot.solids import draw_skin, exaggeration
from jaxpde.plot.solutions import Columns, Path, animated, colour_limits

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.figure import Figure


def swinging_body(
    points: Columns,
    faces: Int[np.ndarray, "faces corners"],
    fields: Columns,
    moves: Float[np.ndarray, "frames points d"],
    titles: Sequence[str],
    converged: bool,
    path: Path,
) -> "FuncAnimation":
    """A plane body or a solid's skin. Each field has a row of values at the points for each frame."""
    rest = np.column_stack(list(points.values()))
    places = rest + exaggeration(rest, moves) * moves
    figure, draw = new_figure(6.0 * len(fields), 4.4), _draw_plane if len(points) == 2 else draw_skin
    setters = [
        draw(figure, (1, len(fields), number), list(points), places, faces, stack, name)
        for number, (name, stack) in enumerate(fields.items(), start=1)
    ]
    return animated(figure, setters, titles, converged, path)


def _draw_plane(
    figure: "Figure",
    slot: tuple[int, int, int],
    labels: Sequence[str],
    places: Float[np.ndarray, "frames points 2"],
    faces: np.ndarray,
    values: Float[np.ndarray, "frames points"],
    title: str,
) -> Callable[[int], Any]:
    from matplotlib.collections import PolyCollection

    axes = figure.add_subplot(*slot, xlabel=labels[0], ylabel=labels[1], aspect="equal", title=literal(title))
    cells = PolyCollection([], array=[], clim=colour_limits(values), antialiased=False, linewidths=0)
    axes.add_collection(cells)
    axes.update_datalim(places.reshape(-1, 2))
    axes.autoscale_view()
    figure.colorbar(cells, ax=axes, shrink=0.7)

    def show(frame: int) -> None:
        cells.set_verts(places[frame][faces])
        cells.set_array(values[frame][faces].mean(axis=1))

    show(0)
    return show
