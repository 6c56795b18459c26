"""The skin of a solid, coloured by its fields."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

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
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection

    places, notes = (
        np.column_stack(list(points.values())),
        [f"{name} = {at:.4g}" for name, at in held.items()],
    )
    if displacements is not None and (largest := np.linalg.norm(displacements, axis=0).max()) > 0:
        factor = float(f"{_DEFORMATION * np.linalg.norm(np.ptp(places, axis=0)) / largest:.1g}")
        places = places + factor * np.column_stack(displacements)
        notes.append(f"displaced {factor:g} times")
    corners = places[faces]
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1])
    facing = np.abs(normals @ _LIGHT) / (np.linalg.norm(normals, axis=1) + 1e-300)
    brightness = (_AMBIENT + (1 - _AMBIENT) * facing).clip(0, 1)[:, None]
    columns = min(len(fields), PANELS_PER_ROW)
    rows = -(-len(fields) // columns)
    figure = plt.figure(figsize=(6.0 * columns, 4.6 * rows), layout="constrained")
    for number, (name, values) in enumerate(fields.items()):
        axes = figure.add_subplot(rows, columns, number + 1, projection="3d")
        scale = ScalarMappable(Normalize(*colour_limits(values)))
        colours = scale.to_rgba(values[faces].mean(axis=1))[:, :3] * brightness
        # Edges of the faces' own colour close the hairline gaps between them.
        axes.add_collection3d(
            Poly3DCollection(corners, facecolors=colours, edgecolors=colours, linewidths=0.3)
        )
        lengths = np.ptp(places, axis=0)
        for axis, label, column, length in zip("xyz", points, places.T, lengths, strict=True):
            axes.set(**{f"{axis}label": label, f"{axis}lim": (column.min(), column.max())})
            getattr(axes, f"{axis}axis").labelpad = 4 + 10 * length / lengths.max()
            axes.locator_params(axis, nbins=max(round(5 * length / lengths.max()), 1))
        axes.set_box_aspect(lengths, zoom=0.85)
        axes.set_title(literal(", ".join([name, *notes])))
        figure.colorbar(scale, ax=axes, shrink=0.7, pad=0.08)
    return finished(figure, converged, path)
