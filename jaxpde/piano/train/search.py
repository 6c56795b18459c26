"""The search for an equation, or on a line for a stencil: one more candidate for validation."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.equation.discovery import FEWEST_FRAMES, discover, is_affordable
from jaxpde.piano.equation.kinds import runs_that_fit, stencils
from jaxpde.piano.equation.law import Law
from jaxpde.piano.equation.stencil import Stencil
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.train.validation import Validation

# An equation that leaves less than this share of persistence's error needs no network as its rival.
# A network comes nearer to a stencil, which only approximates.
_CONVINCING = {Law.method: 0.003, Stencil.method: 0.001}
_CASES_TO_CHOOSE_BY = 32


class Found(NamedTuple):
    law: Law | Stencil | None = None
    error: float = np.inf

    def is_convincing(self, validation: Validation) -> bool:
        return (
            self.law is not None
            and self.error < _CONVINCING[self.law.method] * validation.persistence_error()
        )


def obstacle(shape: Architecture, shortest: int) -> str:
    """Why no equation can be sought in this data, or nothing."""
    wraps = all(shape.periodic or [False])
    reasons = {
        "a model of tiles": shape.tiled,
        "data with missing values": shape.masked,
        "a model that is told its parameters": bool(shape.known),
        f"axes that do not all wrap round (periodic={shape.periodic})": not wraps and len(shape.grid) > 1,
        f"a window below {4 - wraps}, or trajectories below {FEWEST_FRAMES} frames": shape.window < 4 - wraps
        or shortest < FEWEST_FRAMES,
        "so many channels, or so large or small a grid": not (
            _suits_equation(shape) or _suits_stencil(shape)
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _suits_equation(shape: Architecture) -> bool:
    return all(shape.periodic or [False]) and is_affordable(shape.grid, shape.channels, len(shape.inputs))


def _suits_stencil(shape: Architecture) -> bool:
    """Also on a line that was taken to wrap round, as one between two cold walls may be."""
    points, *others = shape.grid
    return (
        not others
        and points >= 8
        and shape.window >= 4
        and runs_that_fit(points, shape.channels, shape.inputs) > 0
    )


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
    personal, found = bool(shape.encoders), Found()
    if _suits_equation(shape):
        found = _judged(discover(values, lengths, shape.inputs, cells, personal, seed, has_time), validation)
    if _suits_stencil(shape) and has_time() and not found.is_convincing(validation):
        groups = stencils(values, lengths, shape.inputs, shape.window, personal, seed)
        stencil = _best_of(groups, _on_the_first(validation, _CASES_TO_CHOOSE_BY), has_time)
        found = min(found, _judged(stencil, validation), key=lambda own: own.error)
    if progress:
        print(
            f"equation: {f'validation error {found.error:.3g}' if found.law else 'none fits'}",
            file=sys.stderr,
        )
    return found


def _judged(law: Law | Stencil | None, validation: Validation) -> Found:
    """A wrong equation shows on the first cases, and a forecast by it can be slow."""
    first = _on_the_first(validation, 2)
    return (
        Found(law, validation.error_of(law))
        if law and first.error_of(law) < first.persistence_error()
        else Found()
    )


def _best_of(
    groups: Iterable[list[Stencil]], judge: Validation, has_time: Callable[[], bool]
) -> Law | Stencil | None:
    best = Found()
    for group in groups:
        best = min(best, *(Found(own, judge.error_of(own)) for own in group), key=lambda own: own.error)
        if best.is_convincing(judge) or not has_time():
            break
    return best.law


def _on_the_first(validation: Validation, count: int) -> Validation:
    return replace(validation, cases=validation.cases[:count], known=validation.known[:count])
