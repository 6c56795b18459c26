"""The network's rivals: a linear map, an equation and a stencil. The longest rollouts choose among them."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxpde.discovery.periodic.refinement import FEWEST_FRAMES, is_affordable, periodic_laws
from jaxpde.piano.data.pools import Pieces
from jaxpde.piano.data.scaling import separated
from jaxpde.piano.networks.architecture import Architecture
from jaxpde.piano.networks.rollout import Stepper
from jaxpde.piano.steppers.dmd import DISTURBANCE, Runs, linear_maps
from jaxpde.piano.steppers.equation import EquationStepper
from jaxpde.piano.steppers.kinds import runs_that_fit, stencils
from jaxpde.piano.steppers.linear import LinearStepper
from jaxpde.piano.steppers.stencil import StencilStepper
from jaxpde.piano.train.validation import Validation

Rival = EquationStepper | LinearStepper | StencilStepper

# A rival that leaves less than this share of persistence's error needs no network beside it. A network comes
# nearer to those that only approximate. Where they tie, the earlier holds further beyond the data.
_CONVINCING = {"equation": 0.003, "linear": 0.001, "stencil": 0.001}
METHODS = ("auto", "network", *_CONVINCING)
_CASES_TO_CHOOSE_BY = 32
# A rollout has grown if it reaches this many times the data's largest value.
_GROWN = 2
# A disturbed history may add this many times the disturbance to an error without harm.
_HARMLESS = 2


class Found(NamedTuple):
    """`error` is that of validation, and `score` that of the trial, which is infinite if a rollout grew."""

    law: Rival | None = None
    error: float = np.inf
    score: float = np.inf


@dataclass(frozen=True)
class Trial:
    """`longest` has the longest held-out rollouts. `bounded` has any longer ones, through training frames.

    Both start from disturbed histories.
    """

    validation: Validation
    longest: Validation
    bounded: Validation | None = None

    def score(self, stepper: Stepper, encoders: Any = None) -> float:
        if self.bounded:
            reached = np.abs(self.bounded.forecast(stepper, encoders))
            there = ~np.isnan(self.bounded.cases[:, self.bounded.window :])
            there &= ~np.isnan(self.bounded.cases[:, : self.bounded.window]).all(axis=1, keepdims=True)
            if not (reached[there] <= _GROWN * np.nanmax(np.abs(self.bounded.cases))).all():
                return np.inf
        return self.longest.error_of(stepper, encoders)

    def judged(self, law: Rival | None) -> Found:
        return Found(law, self.validation.error_of(law), self.score(law)) if law else Found()

    def is_convincing(self, found: Found) -> bool:
        share = _CONVINCING[found.law.method] if found.law else 0
        lasts = found.score < 3 * (share * self.longest.persistence_error() + DISTURBANCE)
        return lasts and found.error < share * self.validation.persistence_error()


def best_of(found: dict[str, Found]) -> Found:
    rivals = [found[name] for name in _CONVINCING if name in found]
    least = min((own.score for own in rivals), default=np.inf)
    return next((own for own in rivals if own.score <= least + _HARMLESS * DISTURBANCE), Found())


def obstacle(method: str, shape: Architecture, shortest: int, may_wrap: bool) -> str:
    """Why this method cannot serve this data, or nothing."""
    if method == "linear":
        return ""
    reasons = {
        "a model of tiles": shape.tiled,
        "data at points": shape.scattered,
        "data with missing values": shape.masked,
        "a model that is told its parameters": bool(shape.known),
        f"trajectories below {FEWEST_FRAMES} frames": shortest < FEWEST_FRAMES,
    }
    if method == "equation":
        reasons["a grid with uneven spacing"] = bool(shape.places)
        reasons[f"axes that do not all wrap round (periodic={shape.periodic})"] = not may_wrap
        reasons["a window below 3"] = shape.window < 3
        fits = is_affordable(shape.grid, shape.channels, len(shape.inputs))
    else:  # also on a line that was taken to wrap round, as one between two cold walls may be
        reasons |= {"more than one axis of space": len(shape.grid) > 1, "a window below 4": shape.window < 4}
        fits = shape.grid[0] >= 8 and runs_that_fit(shape.grid[0], shape.channels, shape.inputs) > 0
    reasons["so many channels, or so large or small a grid"] = not fits
    return next((reason for reason, holds in reasons.items() if holds), "")


def methods_to_try(
    method: str, allowed: bool, shape: Architecture, shortest: int, may_wrap: bool
) -> list[str]:
    """Those other than the network. `allowed` is the recipe's `equation`."""
    if method == "network" or (method == "auto" and not allowed):
        return []
    if method == "auto":
        return [own for own in _CONVINCING if not obstacle(own, shape, shortest, may_wrap)]
    if why_not := obstacle(method, shape, shortest, may_wrap) or (
        not allowed and "a recipe with equation=False"
    ):
        raise ValueError(f'method="{method}" cannot serve {why_not}. Use method="auto".')
    return [method]


def search(
    methods: list[str],
    pieces: Pieces,
    runs: Runs,
    cells: tuple[float, ...],
    trial: Trial,
    seed: int,
    progress: bool,
    has_time: Callable[[], bool] = lambda: True,
) -> dict[str, Found]:
    """By method, with "climatology" beside "linear". Those two learn from `runs`, the rest from `pieces`."""
    validation, found = trial.validation, dict[str, Found]()
    shape, values = validation.forecaster.architecture, np.asarray(pieces.values)
    lengths = np.full(len(values), values.shape[1]) if pieces.lengths is None else pieces.lengths

    def offer(law: Rival | None) -> None:
        """A wrong equation shows on the first cases, and a forecast by it can be slow."""
        first = validation.on_the_first(2)
        if law and first.error_of(law) < first.persistence_error():
            found[law.method] = min(
                trial.judged(law), found.get(law.method, Found()), key=lambda own: own.score
            )

    if progress:
        print(f"trying: {', '.join(methods)}", file=sys.stderr)
    if "linear" in methods:
        found["linear"], found["climatology"] = map(
            trial.judged, linear_maps(runs, shape.window, shape.inputs)
        )
    if "equation" in methods:
        order = np.concatenate(separated(np.arange(shape.channels), shape.inputs))
        zeros = np.array(validation.conserved.zeros or [0] * shape.channels)[order]
        for law in periodic_laws(
            values[..., order], len(shape.inputs), zeros, lengths, cells, seed, has_time
        ):
            offer(EquationStepper.of(law, shape.inputs))
            if trial.is_convincing(found.get("equation", Found())):
                break
    if "stencil" in methods and has_time() and not trial.is_convincing(best_of(found)):
        groups = stencils(values, lengths, shape.inputs, shape.window, seed)
        offer(_best_stencil(groups, validation.on_the_first(_CASES_TO_CHOOSE_BY), has_time))
    for name in methods if progress else ():
        print(
            f"{name}: " + (f"validation error {found[name].error:.3g}" if name in found else "none"),
            file=sys.stderr,
        )
    return found


def _best_stencil(
    groups: Iterable[list[StencilStepper]], judge: Validation, has_time: Callable[[], bool]
) -> Rival | None:
    best = Found()
    for group in groups:
        best = min(best, *(Found(own, judge.error_of(own)) for own in group), key=lambda own: own.error)
        if best.error < _CONVINCING["stencil"] * judge.persistence_error() or not has_time():
            break
    return best.law
