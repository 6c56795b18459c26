"""The training data that is on the device: all of it, or in each round a new draw of pieces."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxpde.data.lazy import Values
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.scaling import Units

VALUES_PER_POOL = 2**24
_MOST_VALUES_PER_PIECE = 2**26
_PIECES = 16
_WINDOWS_PER_PIECE = 4


@dataclass(frozen=True)
class Pool:
    """A round holds `pieces` stretches of `frames` frames, on the `grid` of a tile or of the whole.

    If it does not `rotate`, those are the trajectories themselves.
    """

    values: Values
    pieces: int
    frames: int
    grid: Shape
    rotate: bool

    @classmethod
    def of(cls, values: Values, window: int, tile: Shape | None, stream: bool) -> "Pool":
        n, frames, *space, channels = values.shape
        if not stream and tile is None:
            return cls(values, n, frames, tuple(space), rotate=False)
        grid = tile or tuple(space)
        per_frame = math.prod(grid) * channels
        frames = min(frames, max(VALUES_PER_POOL // _PIECES // per_frame, _WINDOWS_PER_PIECE * window))
        if frames * per_frame > _MOST_VALUES_PER_PIECE:
            raise ValueError(
                f"A sample of {frames} frames on the grid {grid} takes {4e-9 * frames * per_frame:.1f} GB. "
                "Train on smaller parts of the grid, as with tile=64, or use a shorter window."
            )
        pieces = min(VALUES_PER_POOL, 4 * values.size) // (frames * per_frame)
        return cls(values, max(pieces, 2), frames, grid, rotate=True)

    def draw(
        self, units: Units, seed: int, number: int
    ) -> tuple[Float[np.ndarray, "n t *grid c"], np.ndarray]:
        """The pieces of a round in standard units, and the trajectory of each."""
        if not self.rotate:
            return units.to_standard(np.asarray(self.values)), np.arange(self.pieces)
        generator = np.random.default_rng([seed, number])
        runs = np.sort(np.resize(generator.permutation(len(self.values)), self.pieces))
        sizes = (self.frames, *self.grid)
        pieces = np.empty((self.pieces, *sizes, self.values.shape[-1]), np.float32)
        for piece, run in zip(pieces, runs, strict=True):
            piece[...] = units.to_standard(
                self.values[(run, *random_box(generator, self.values.shape[1:-1], sizes))]
            )
        return pieces, runs

    def steps_per_round(self, window: int, batch: int, steps: int) -> int:
        """Enough to use each frame about twice, which repays the reading."""
        return max(2 * self.pieces * self.frames // (window * batch), 50) if self.rotate else max(steps, 1)


def random_box(generator: np.random.Generator, shape: Shape, sizes: Shape) -> list[slice]:
    corner = generator.integers(np.subtract(shape, sizes) + 1)
    return [slice(first, first + size) for first, size in zip(corner, sizes, strict=True)]
