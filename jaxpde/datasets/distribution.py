"""What defines a data set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Physics = dict[str, np.ndarray]
Draw = Callable[[np.random.Generator, int], Physics]


@dataclass(frozen=True)
class Distribution:
    """`draw(generator, n)` gives hidden values, and `solve(starts, times, **values)` their trajectories.

    Starts are Gaussian, with the deviation `spectrum(|k|^2)` at each wavenumber k. The solver's grid is by
    default `refinement` times finer than the one kept. `batch` trajectories are solved and cached together.
    A start has so many `fields`, and a frame so many `channels`. If `averaged`, a kept value is the mean of
    its cell, and otherwise that of one point.
    """

    dimensions: int
    frame_interval: float
    refinement: int
    batch: int
    spectrum: Callable[[np.ndarray], np.ndarray]
    draw: Draw
    solve: Callable[..., np.ndarray]
    draw_unseen: Draw | None = None
    dealiased: bool = False
    fields: int = 1
    channels: int = 1
    averaged: bool = False

    def random_starts(self, generator: np.random.Generator, n: int, points: int) -> np.ndarray:
        """Periodic fields of zero mean."""
        grid = (points,) * self.dimensions
        k = np.abs(np.meshgrid(*[np.fft.fftfreq(points, 1 / points)] * len(grid)))
        # A mode that dealiasing leaves out would stand still, and give its viscosity away as it faded.
        present = k.any(axis=0) & (3 * k.max(axis=0) < points if self.dealiased else True)
        noise = generator.standard_normal((n, *[self.fields] * (self.fields > 1), *grid, 2)) @ np.array(
            [1, 1j]
        )
        coefficients = present * self.spectrum(np.sum(k**2, axis=0)) * noise
        return np.fft.ifftn(coefficients, axes=range(-len(grid), 0), norm="forward").real
