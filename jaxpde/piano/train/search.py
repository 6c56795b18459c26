"""The search for an equation, or on a line for a stencil: one more candidate for validation."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.equation.discovery import FEWEST_FRAMES, discover, is_affordable
from jaxpde.piano.equation.kinds import runs_that_fit, stencils
from jaxpde.piano.equation.law import EquationStepper
from jaxpde.piano.equation.stencil import StencilStepper
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.train.validation import Validation

# An equation that leaves less than this share of persistence's error needs no network as its rival.
# A network comes nearer to a stencil, which only approximates.
_CONVINCING = {EquationStepper.method: 0.003, StencilStepper.method: 0.001}
_CASES_TO_CHOOSE_BY = 32
METHODS = ("auto", "network", EquationStepper.method, StencilStepper.method)


class Found(NamedTuple):
    law: EquationStepper | StencilStepper | None = None
    error: float = np.inf

    def is_convincing(self, validation: Validation) -> bool:
        return (
            self.law is not None
            and self.error < _CONVINCING[self.law.method] * validation.persistence_error()
        )


def obstacle(method: str, shape: Architecture, shortest: int) -> str:
    """Why this method cannot serve this data, or nothing."""
    reasons = {
        "a model of tiles": shape.tiled,
        "data with missing values": shape.masked,
        "a model that is told its parameters": bool(shape.known),
        f"trajectories below {FEWEST_FRAMES} frames": shortest < FEWEST_FRAMES,
    }
    if method == "equation":
        wraps = all(shape.periodic or [False])
        reasons[f"axes that do not all wrap round (periodic={shape.periodic})"] = not wraps
        reasons["a window below 3"] = shape.window < 3
        fits = is_affordable(shape.grid, shape.channels, len(shape.inputs))
    else:  # also on a line that was taken to wrap round, as one between two cold walls may be
        reasons |= {"more than one axis of space": len(shape.grid) > 1, "a window below 4": shape.window < 4}
        fits = shape.grid[0] >= 8 and runs_that_fit(shape.grid[0], shape.channels, shape.inputs) > 0
    reasons["so many channels, or so large or small a grid"] = not fits
    return next((reason for reason, holds in reasons.items() if holds), "")


def methods_to_try(method: str, allowed: bool, shape: Architecture, shortest: int) -> list[str]:
    """Those other than the network. `allowed` is the recipe's `equation`."""
    if method in ("auto", "network"):
        return [
            own for own in METHODS[2:] if method == "auto" and allowed and not obstacle(own, shape, shortest)
        ]
    if why_not := obstacle(method, shape, shortest) or (not allowed and "a recipe with equation=False"):
        raise ValueError(f'method="{method}" cannot serve {why_not}. Use method="auto".')
    return [method]


def search(
    methods: list[str],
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
    found = Found()
    if "equation" in methods:
        found = _judged(discover(values, lengths, shape.inputs, cells, seed, has_time), validation)
    if "stencil" in methods and has_time() and not found.is_convincing(validation):
        groups = stencils(values, lengths, shape.inputs, shape.window, seed)
        stencil = _best_of(groups, _on_the_first(validation, _CASES_TO_CHOOSE_BY), has_time)
        found = min(found, _judged(stencil, validation), key=lambda own: own.error)
    if progress:
        print(
            f"equation: {f'validation error {found.error:.3g}' if found.law else 'none fits'}",
            file=sys.stderr,
        )
    return found


def _judged(law: EquationStepper | StencilStepper | None, validation: Validation) -> Found:
    """A wrong equation shows on the first cases, and a forecast by it can be slow."""
    first = _on_the_first(validation, 2)
    return (
        Found(law, validation.error_of(law))
        if law and first.error_of(law) < first.persistence_error()
        else Found()
    )


def _best_of(
    groups: Iterable[list[StencilStepper]], judge: Validation, has_time: Callable[[], bool]
) -> EquationStepper | StencilStepper | None:
    best = Found()
    for group in groups:
        best = min(best, *(Found(own, judge.error_of(own)) for own in group), key=lambda own: own.error)
        if best.is_convincing(judge) or not has_time():
            break
    return best.law


def _on_the_first(validation: Validation, count: int) -> Validation:
    return replace(validation, cases=validation.cases[:count], known=validation.known[:count])
