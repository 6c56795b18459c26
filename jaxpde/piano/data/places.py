"""What a network is told of where each value lies, wherever an index does not say it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.data.resampling import is_even
from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data.layout import points_of


@dataclass(frozen=True)
class Places:
    """`features` follow the values in a network's input. An even grid has none."""

    features: Float[np.ndarray, "*space k"] | None = None
    scattered: bool = False

    @classmethod
    def of(cls, data: Trajectories) -> "Places":
        if data.points is None:
            return cls.on_grid(points_of(data), data.values.shape[2:-1])
        return cls(scaled(data.points, bounds_of(data.points)), scattered=True)

    @classmethod
    def on_grid(cls, axes: Sequence[np.ndarray | None], grid: tuple[int, ...]) -> "Places":
        """For each uneven axis, the coordinate and the logarithm of the spacing."""
        columns = []
        for axis, own in enumerate(axes):
            if own is not None and not is_even(own):
                widths = np.abs(np.gradient(own))
                both = scaled(own, bounds_of(own)), np.log(widths / widths.mean() + 1e-6)
                others = tuple(other for other in range(len(grid)) if other != axis)
                columns += [np.broadcast_to(np.expand_dims(each, others), grid) for each in both]
        return cls(np.stack(columns, axis=-1, dtype=np.float32) if columns else None)

    @property
    def count(self) -> int:
        return 0 if self.features is None else self.features.shape[-1]


def bounds_of(points: np.ndarray) -> np.ndarray:
    return np.stack([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])


def scaled(points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """From -1 to 1 between the bounds of each coordinate."""
    extent = np.ptp(bounds, axis=0)
    return (2 * (points - bounds.mean(axis=0)) / np.where(extent > 0, extent, 1)).astype(np.float32)
