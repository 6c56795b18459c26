"""The skin of a solid, coloured by its fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from jaxpde.plot.canvas import literal
from jaxpde.plot.solutions import PANELS_PER_ROW, Columns, Path, colour_limits, finished

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The largest displacement is drawn as about this share of the solid's size.
_DEFORMATION = 0.06
# Toward the light, which is near the default camera. The side away from it keeps this much of its colour.
_LIGHT, _AMBIENT = np.array([0.25, -0.55, 0.8]), 0.6


def skins(
    points: Columns,
    faces: Int[np.ndarray, "faces corners"],
    fields: Columns,
    displacements: Sequence[np.ndarray] | None,
    held: Mapping[str, float],
    converged: bool,
    path: Path,
) -> "Figure":
    """A panel for each field. It and the displacements have a value for each point."""
    import matplotlib.pyplot as plt

    places, notes = (
        np.column_stack(list(points.values())),
        [f"{name} = {at:.4g}" for name, at in held.items()],
    )
    if displacements is not None and (
        factor := exaggeration(places, moves := np.column_stack(displacements))
    ):
        places = places + factor * moves
        notes.append(f"displaced {factor:g} times")
    columns = min(len(fields), PANELS_PER_ROW)
    rows = -(-len(fields) // columns)
    figure = plt.figure(figsize=(6.0 * columns, 4.6 * rows), layout="constrained")
    for number, (name, values) in enumerate(fields.items(), start=1):
        title = ", ".join([name, *notes])
        draw_skin(figure, (rows, columns, number), list(points), places[None], faces, values[None], title)
    return finished(figure, converged, path)


def exaggeration(places: Float[np.ndarray, "points d"], moves: Float[np.ndarray, "... d"]) -> float:
    """A round factor that makes the displacements easy to see, or zero if there are none."""
    largest = np.linalg.norm(moves, axis=-1).max()
    return (
        float(f"{_DEFORMATION * np.linalg.norm(np.ptp(places, axis=0)) / largest:.1g}")
        if largest > 0
        else 0.0
    )


def draw_skin(
    figure: "Figure",
    slot: tuple[int, int, int],
    labels: Sequence[str],
    places: Float[np.ndarray, "frames points 3"],
    faces: Int[np.ndarray, "faces corners"],
    values: Float[np.ndarray, "frames points"],
    title: str,
) -> Callable[[int], Any]:
    """The first frame, within the limits of all. The result shows another."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection

    axes = figure.add_subplot(*slot, projection="3d")
    scale = ScalarMappable(Normalize(*colour_limits(values)))
    axes.add_collection3d(skin := Poly3DCollection(places[0][faces], linewidths=0.3))
    everywhere = np.concatenate(places)
    lengths = np.ptp(everywhere, axis=0)
    for axis, label, column, length in zip("xyz", labels, everywhere.T, lengths, strict=True):
        axes.set(**{f"{axis}label": label, f"{axis}lim": (column.min(), column.max())})
        getattr(axes, f"{axis}axis").labelpad = 4 + 10 * length / lengths.max()
        axes.locator_params(axis, nbins=max(round(5 * length / lengths.max()), 1))
    axes.set_box_aspect(lengths, zoom=0.85)
    axes.set_title(literal(title))
    figure.colorbar(scale, ax=axes, shrink=0.7, pad=0.08)

    def show(frame: int) -> None:
        corners = places[frame][faces]
        normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1])
        facing = np.abs(normals @ _LIGHT) / (np.linalg.norm(normals, axis=1) + 1e-300)
        brightness = (_AMBIENT + (1 - _AMBIENT) * facing).clip(0, 1)[:, None]
        colours = scale.to_rgba(values[frame][faces].mean(axis=1))[:, :3] * brightness
        skin.set_verts(corners)
        # Edges of the faces' own colour close the hairline gaps between them.
        skin.set(facecolor=colours, edgecolor=colours)

    show(0)
    return show
