"""The spectral method as one that the drivers can run: which problems it takes, and its march."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from jaxpde.drivers.accuracy import Goal, Norms
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess, March, MarchingScheme
from jaxpde.drivers.solving import solve
from jaxpde.geometry.domain import is_box
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.survey import survey_of
from jaxpde.physics.terms.lookups import Scattered
from jaxpde.solution.ansatz import Ansatz
from jaxpde.spectral.ansatz import FourierSeries, trimmed
from jaxpde.spectral.features import Features, rough_switch
from jaxpde.spectral.grid import FourierGrid, powers, resized
from jaxpde.spectral.slabs import TO_LEGENDRE
from jaxpde.spectral.start import start_of, starting_formulas, unfit_conditions
from jaxpde.spectral.stepper import FourierStepper, Pace, Slab
from jaxpde.spectral.system import EvolutionSystem

# A coefficient whose modes never fall below this share of it is not smooth.
_ROUGH = 1e-6
# To be the best method, it must hold the start this much better than is asked, on a modest grid.
_AMPLY, _PATIENCE = 0.01, 0.25
# The share of the goal that a slab may lose as it is stored.
_TRIMMED = 0.3


def unfit_statement(problem: Formulation) -> str | None:
    """Why the method takes no member of the problem's family."""
    space, domain = problem.names.space, problem.domain
    if (
        TIME not in domain.bounds
        or not 1 <= len(space) <= 3
        or {*problem.periodic} != {*space}
        or not is_box(domain)
    ):
        return f"It needs a Box with the time {TIME} and one to three other coordinates, each jp.Periodic."
    if problem.lumped:
        return problem.only_for_elements
    if lacking := [*problem.unknowns, *problem.ranges]:
        return f"It needs a value for each coefficient, and {lacking[0]!r} has none."
    if problem.regions or any(isinstance(own, Scattered) for own in problem.scope.lookups.values()):
        return "It takes no regions, and no table of scattered points."
    system = EvolutionSystem.of(problem)
    if obstacle := system.obstacle or unfit_conditions(problem):
        return obstacle
    assert problem.equation.formula
    formulas = problem.equation.formula, *starting_formulas(problem)
    return next(filter(None, (rough_switch(problem, own) for own in formulas)), None)


def unfit_values(features: Features) -> str | None:
    """Why it does not take these members."""
    if features.is_too_busy:
        return "The equation switches too often, or changes too briefly, for its steps to follow."
    for name, waves in zip(features.names.space, features.waves_needed(_ROUGH), strict=True):
        if waves == math.inf:
            return f"A coefficient or a source is not smooth along {name}, or does not match across the seam."
    return None


def why_not_spectral(problem: Formulation) -> str | None:
    with SpectralScheme.context():
        why_not = unfit_statement(problem) or unfit_values(_features_of(problem))
    return why_not and f"The spectral method cannot take this problem. {why_not}"


def is_smooth_enough(features: Features, tolerance: float) -> bool:
    """Whether modes beat a mesh: not at a kink, nor where a shock may form for want of viscosity."""
    system = features.system
    highest = max(
        sum(system.names.order(along, name) for name in system.names.space)
        for _, along in system.formula.reads
    )
    if any(own.sources.fields for own in system.recording.switches):
        return False
    if highest < 2 and survey_of(features.problem, 0).has_nonlinear_transport:
        return False
    share = _AMPLY * tolerance
    return (
        max(features.waves_needed(share)) < math.inf and start_of(features, share, _PATIENCE).error <= share
    )


def suits_spectral(problem: Formulation, tolerance: float) -> bool:
    with SpectralScheme.context():
        return not why_not_spectral(problem) and is_smooth_enough(_features_of(problem), tolerance)


@lru_cache(maxsize=1)
def _features_of(problem: Formulation) -> Features:
    """The choice of a method and the solve that follows it share them."""
    return Features([problem])


@dataclass
class SpectralScheme(MarchingScheme):
    name = "spectral"

    def __post_init__(self) -> None:
        self.history.cells = "modes"

    def march(self, parameters: Parameters, goal: Goal, guess: Guess | None) -> "SpectralMarch":
        return SpectralMarch(self, goal, self.blank(parameters))

    def blank(self, parameters: Parameters) -> FourierSeries:
        names, bounds = parameters.problem.names, parameters.problem.domain.bounds
        origin, lengths = zip(
            *((bounds[c][0], bounds[c][1] - bounds[c][0]) for c in names.space), strict=True
        )
        return FourierSeries(names, origin, lengths, (1,) * len(origin), (bounds[TIME][0],))

    def size_of(self, ansatz: FourierSeries) -> tuple[int, int]:
        return max(_count(own.shape[2:]) for own in ansatz.slabs), 0

    def to_arrays(self, ansatz: FourierSeries) -> dict[str, Any]:
        return {"series": ansatz.to_arrays()}

    def from_arrays(self, arrays: Mapping[str, Any], parameters: Parameters) -> FourierSeries:
        return FourierSeries.from_arrays(parameters.problem.names, arrays["series"])


class SpectralMarch(March):
    """A step of the driver's is a slab of the stepper's."""

    def __init__(self, scheme: SpectralScheme, goal: Goal, series: FourierSeries) -> None:
        super().__init__(scheme.survey, goal)
        self.scheme, self.series, self.features = scheme, series, _features_of(scheme.survey.problem)
        self.stepper: FourierStepper | None = None
        self.bytes = 0

    def advance(self) -> None:
        scheme, (tolerance, least) = self.scheme, self.goal
        stepper, slab = (self.stepper or FourierStepper.first(self.features, tolerance)).advanced(
            tolerance, least, scheme.budget
        )
        series, lost = _stored(slab)
        scheme.budget.check_room((self.bytes + series.nbytes) / 4)  # a save holds it twice
        error = np.hypot(slab.error[0], lost)
        own = replace(self.series, lengths=slab.grid.lengths, repeats=stepper.repeats)
        self.stepper, self.series, self.bytes = (
            stepper,
            own.extended(slab.end, series, error),
            self.bytes + series.nbytes,
        )
        self.record(slab.end, Norms(*(own[0] for own in slab.norms)), error, scheme.survey.couplings)
        scheme.history.note(
            _count(series.shape[2:]), 0, slab.steps, float(np.max(self.absolute / self.references))
        )

    def ansatz(self) -> Ansatz:
        return self.series

    def to_arrays(self) -> dict[str, Any]:
        assert self.stepper
        own = self.stepper
        sums = [
            *self.norms,
            self.squares,
            np.broadcast_to(self.goal.least, self.squares.shape),
            own.seen[0],
            own.gap[0],
        ]
        return {
            "series": self.series.to_arrays(),
            "state": np.asarray(own.state).view(float),
            "twin": np.asarray(own.twin).view(float),
            "points": np.array([own.fewest, own.grid.points]),
            "numbers": np.array([self.goal.tolerance, own.steps, *own.pace]),
            "sums": np.array(sums),
        }

    def restore(self, arrays: Mapping[str, Any]) -> None:
        self.series = series = FourierSeries.from_arrays(self.series.names, arrays["series"])
        (tolerance, steps, *pace), (fewest, points) = arrays["numbers"].tolist(), arrays["points"].tolist()
        mean, variation, self.squares, least, seen, gap = arrays["sums"]
        self.goal, self.norms = Goal(tolerance, least), Norms(mean, variation)
        self.time, self.steps, self.bytes = (
            series.ends[-1],
            len(series.slabs),
            sum(own.nbytes for own in series.slabs),
        )
        self.couplings = (self.time - self.start) * self.scheme.survey.couplings
        state, twin = (np.ascontiguousarray(arrays[name]).view(complex) for name in ("state", "twin"))
        grid, norms = (
            FourierGrid(tuple(points), series.lengths, series.origin),
            Norms(mean[None], variation[None]),
        )
        self.stepper = FourierStepper(
            self.features,
            series.repeats,
            tuple(fewest),
            grid,
            self.time,
            state,
            twin,
            Pace(*pace),
            norms,
            seen[None],
            gap[None],
            int(steps),
        )


def _stored(slab: Slab) -> tuple[np.ndarray, np.ndarray]:
    """The first member's series with only the terms that matter, and the most that the rest come to."""
    allowed = _TRIMMED * slab.allowed[0]
    # A first cut, by the tails that are known, spares most of the work on a large grid.
    waves = [max(np.sum(own[0] > (allowed[:, None] / 4) ** 2, axis=1).max(), 1) for own in slab.tails]
    shape = np.minimum([*(2 * own - 1 for own in waves[:-1]), waves[-1]], slab.grid.modes).tolist()
    series = np.tensordot(TO_LEGENDRE, resized(np.asarray(slab.fields)[0], shape), 1).swapaxes(0, 1)
    kept = trimmed(series, allowed)
    lost = series.copy()
    lost[:, : kept.shape[1]] -= resized(kept, shape)
    cut = sum(
        np.pad(own[0], ((0, 0), (0, 1)))[:, count] for own, count in zip(slab.tails, waves, strict=True)
    )
    return kept, np.sqrt(cut + powers(lost).sum(axis=tuple(range(1, lost.ndim))))


def _count(modes: Sequence[int]) -> int:
    return math.prod(modes[:-1]) * (2 * modes[-1] - 1)


solve_by_modes = partial(solve, SpectralScheme)
