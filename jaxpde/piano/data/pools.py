"""The training data that is on the device: all of it, or in each round a new draw of pieces."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.data.lazy import Values
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.scaling import Units
from jaxpde.piano.data.stretches import Stretches

VALUES_PER_POOL = 2**24
_MOST_VALUES_PER_PIECE = 2**26
_PIECES = 16
_WINDOWS_PER_PIECE = 4


class Pieces(NamedTuple):
    """In standard units, with the trajectory of each. If they have `lengths`, NaN follows the shorter."""

    values: Float[np.ndarray, "n t *grid c"]
    runs: np.ndarray
    lengths: np.ndarray | None


@dataclass(frozen=True)
class Pool:
    """A round holds `pieces` of at most `frames` frames, on the `grid` of a tile or of the whole.

    If it does not `rotate`, those are the stretches themselves.
    """

    values: Values
    stretches: Stretches
    pieces: int
    frames: int
    grid: Shape
    rotate: bool

    @classmethod
    def of(
        cls, values: Values, stretches: Stretches, window: int, tile: Shape | None, stream: bool
    ) -> "Pool":
        *space, channels = values.shape[2:]
        frames = int(stretches.lengths.max())
        if not stream and tile is None:
            # Beside one long stretch, many short ones would be mostly padding.
            frames = min(frames, max(2 * int(stretches.lengths.mean()), 2 * _WINDOWS_PER_PIECE * window))
            stretches = stretches.at_most(frames, overlap=3 * window)
            return cls(values, stretches, len(stretches), frames, tuple(space), rotate=False)
        grid = tile or tuple(space)
        per_frame = math.prod(grid) * channels
        frames = min(frames, max(VALUES_PER_POOL // _PIECES // per_frame, _WINDOWS_PER_PIECE * window))
        if frames * per_frame > _MOST_VALUES_PER_PIECE:
            raise ValueError(
                f"A sample of {frames} frames on the grid {grid} takes {4e-9 * frames * per_frame:.1f} GB. "
                "Train on smaller parts of the grid, as with tile=64, or use a shorter window."
            )
        pieces = min(VALUES_PER_POOL, 4 * values.size) // (frames * per_frame)
        return cls(values, stretches, max(pieces, 2), frames, grid, rotate=True)

    def draw(self, units: Units, seed: int, number: int) -> Pieces:
        """Those of the round with this number."""
        generator, own = np.random.default_rng([seed, number]), self.stretches
        rows = np.arange(len(own))
        if self.rotate and np.ptp(own.lengths):
            rows = generator.choice(rows, self.pieces, p=own.lengths / own.lengths.sum())
            rows[0] = own.lengths.argmax()  # so that the longest training rollout fits in one piece
        elif self.rotate:
            rows = np.sort(np.resize(generator.permutation(len(own)), self.pieces))
        lengths = np.minimum(own.lengths[rows], self.frames)
        pieces = np.full((self.pieces, self.frames, *self.grid, self.values.shape[-1]), np.nan, np.float32)
        for piece, row, length in zip(pieces, rows, lengths, strict=True):
            shape, first = (own.lengths[row], *self.values.shape[2:-1]), own.firsts[row]
            when, *where = random_box(generator, shape, (length, *self.grid))
            part = self.values[(own.runs[row], slice(first + when.start, first + when.stop), *where)]
            piece[:length] = units.to_standard(part)
        return Pieces(pieces, own.runs[rows], None if own.lengths.min() >= self.frames else lengths)

    def steps_per_round(self, window: int, batch: int, steps: int) -> int:
        """Enough to use each frame about twice, which repays the reading."""
        return max(2 * self.pieces * self.frames // (window * batch), 50) if self.rotate else max(steps, 1)


def random_box(generator: np.random.Generator, shape: Shape, sizes: Shape) -> list[slice]:
    corner = generator.integers(np.subtract(shape, sizes) + 1)
    return [slice(first, first + size) for first, size in zip(corner, sizes, strict=True)]
