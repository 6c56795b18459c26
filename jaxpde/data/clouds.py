"""Where values lie that are on no grid: at a mesh's nodes or cells, or at scattered sensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.data.axes import SPACE

# Points are the same if they agree to this share of the cloud's extent, as after a file of six digits.
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Cloud:
    """`names` are those of the coordinates. `cells` are meshio's blocks: a kind, and rows of node numbers.

    If the values belong to the cells, the `points` are their centres, and the mesh has other `nodes`.
    """

    points: Float[np.ndarray, "p dimensions"]
    names: tuple[str, ...] = tuple(SPACE)
    cells: tuple[tuple[str, np.ndarray], ...] = ()
    nodes: np.ndarray | None = None

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.points.T, strict=False))


def checked_points(given: Any, count: int, what: str = "points") -> Float[np.ndarray, "p dimensions"]:
    """A vector stands for points on a line."""
    try:
        points = np.asarray(given).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be an array of real numbers, (p, dimensions).") from error
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or len(points) != count or not 1 <= points.shape[1] <= len(SPACE):
        remedy = "Give a row for each, with one to three coordinates"
        if points.ndim > 2:
            remedy = "All frames and runs must share their points: interpolate a mesh that changes to one"
        elif points.shape[1:] == (count,):
            remedy = "Transpose it"
        raise ValueError(
            f"{what} has the shape {np.shape(given)}, and the values lie at {count} points. {remedy}."
        )
    if (bad := ~np.isfinite(points).all(axis=1)).any():
        raise ValueError(f"Row {bad.argmax()} of {what} is {points[bad.argmax()]}. Leave that point out.")
    return points


def difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    """How two sets of points differ, or nothing."""
    if ours.shape != theirs.shape:
        return "there are {} points with {} coordinates, in place of {} with {}".format(
            *ours.shape, *theirs.shape
        )
    rounding = np.spacing(np.abs(theirs).max(axis=0).astype(np.float32))
    moved = ~(np.abs(ours - theirs) <= _TOLERANCE * np.ptp(theirs, axis=0).max() + rounding).all(axis=1)
    at = moved.argmax()
    return f"point {at} lies at {ours[at]}, in place of {theirs[at]}" if moved.any() else ""
