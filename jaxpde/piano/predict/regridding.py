"""A history on another grid of the model's domain, and the way back for its forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxpde.data.resampling import between_grids, is_even, regridded
from jaxpde.piano.networks.architecture import Architecture

Matrices = list[np.ndarray | None]


@dataclass(frozen=True)
class Regridding:
    there: Matrices
    back: Matrices

    @classmethod
    def between(
        cls, grid: tuple[int, ...], points: list[Any], shape: Architecture, trained: list[Any]
    ) -> "Regridding":
        """Without coordinates, a periodic axis omits its far end, and any other has a point on each wall."""
        if shape.tiled or shape.scattered or len(grid) != len(shape.grid):
            return cls([], [])
        there: Matrices = []
        back: Matrices = []
        for axis, (size, wanted, wraps) in enumerate(
            zip(grid, shape.grid, shape.periodic or [False] * len(grid), strict=True)
        ):
            ours, theirs = (own[axis] if own else None for own in (points, trained))
            if ours is None or theirs is None:
                if size != wanted and not all(
                    own is None or is_even(np.asarray(own)) for own in (ours, theirs)
                ):
                    raise ValueError(
                        f"Axis {axis} has uneven spacing, so resampling needs its coordinates both in the "
                        "training data and in the history. Read both by jp.read_trajectories."
                    )
                ours, theirs = (np.linspace(0, 1, count, endpoint=not wraps) for count in (size, wanted))
            ours, theirs = np.asarray(ours), np.asarray(theirs)
            same = size == wanted and np.allclose(ours, theirs, 0, 1e-4 * np.ptp(theirs) / wanted)
            if not same:
                check_domain("the history", axis, ours, theirs, wraps)
            there.append(None if same else between_grids(ours, theirs, wraps))
            back.append(None if same else between_grids(theirs, ours, wraps))
        return cls(there, back)

    def onto_model(self, values: np.ndarray) -> np.ndarray:
        if any(matrix is not None for matrix in self.there) and np.isnan(values).any():
            raise ValueError("Missing values cannot be resampled to another grid. Give the model's own grid.")
        return regridded(values, self.there)

    def onto_history(self, values: np.ndarray) -> np.ndarray:
        return regridded(values, self.back)


def check_domain(what: str, axis: int, ours: np.ndarray, theirs: np.ndarray, wraps: bool) -> None:
    if min(len(ours), len(theirs)) < 2:
        raise ValueError(f"Axis {axis} of the grid has a single point, and cannot be resampled.")
    cells = [np.ptp(own) / (len(own) - 1) for own in (ours, theirs)]
    apart = max(abs(ours.min() - theirs.min()), abs(ours.max() - theirs.max())) > 1.01 * max(cells)
    if apart or (wraps and abs(cells[0] * len(ours) / (cells[1] * len(theirs)) - 1) > 1e-3):
        raise ValueError(
            f"Along axis {axis} {what} has {len(ours)} points from {ours[0]:.4g} to {ours[-1]:.4g}, "
            f"and the training data had {len(theirs)} from {theirs[0]:.4g} to {theirs[-1]:.4g}. "
            "Resampling needs the same domain"
            + ", in which a periodic axis does not repeat its first point." * wraps
            + "." * (not wraps)
        )
