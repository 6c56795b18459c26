"""The search for an equation, as one more candidate for validation to judge."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.equation.discovery import FEWEST_FRAMES, discover, is_affordable
from jaxpde.piano.equation.law import Law
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.train.validation import Validation

# An equation that leaves less than this share of persistence's error needs no network as its rival.
_CONVINCING = 0.003


class Found(NamedTuple):
    law: Law | None = None
    error: float = np.inf

    def is_convincing(self, validation: Validation) -> bool:
        return self.error < _CONVINCING * validation.persistence_error()


def obstacle(shape: Architecture, shortest: int) -> str:
    """Why no equation can be sought in this data, or nothing."""
    reasons = {
        "a model of tiles": shape.tiled,
        "data with missing values": shape.masked,
        "a model that is told its parameters": bool(shape.known),
        f"axes that do not all wrap round (periodic={shape.periodic})": not all(shape.periodic or [False]),
        f"a window below 3, or trajectories below {FEWEST_FRAMES} frames": shape.window < 3
        or shortest < FEWEST_FRAMES,
        "so many channels, or so large or small a grid": not is_affordable(
            shape.grid, shape.channels, len(shape.inputs)
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def search(
    pieces: Pieces,
    cells: tuple[float, ...],
    validation: Validation,
    seed: int,
    progress: bool,
    has_time: Callable[[], bool] = lambda: True,
) -> Found:
    shape, values = validation.forecaster.architecture, np.asarray(pieces.values)
    lengths = np.full(len(values), values.shape[1]) if pieces.lengths is None else pieces.lengths
    if progress:
        print("equation: searching", file=sys.stderr)
    law = discover(values, lengths, shape.inputs, cells, bool(shape.encoders), seed, has_time)
    # A wrong equation shows on the first cases, and a forecast by it can be slow.
    first = replace(validation, cases=validation.cases[:2], known=validation.known[:2])
    found = Found()
    if law and first.error_of(law) < first.persistence_error():
        found = Found(law, validation.error_of(law))
    if progress:
        print(
            f"equation: {f'validation error {found.error:.3g}' if found.law else 'none fits'}",
            file=sys.stderr,
        )
    return found
