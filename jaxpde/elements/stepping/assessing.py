"""What error a step may have, what it does have, and which cells it would need."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Goal, Norms, Sizes, references
from jaxpde.elements.algebra.system import GalerkinSystem, Setup
from jaxpde.elements.stages import following
from jaxpde.elements.stages.equations import Span
from jaxpde.elements.stages.following import Ripples
from jaxpde.elements.stages.smearing import crossings, smeared
from jaxpde.elements.stepping.pair import TAIL_OF_DRIFT, Pair, TrialStep
from jaxpde.elements.stepping.watching import PeakBands
from jaxpde.physics.scales.balance import natural_sizes

# Shares of a step's tolerance: for its error in time, and for what a new mesh aims at.
_IN_TIME, _AIM = 0.7, 0.45
# Diffusion soon forgets a rough start, so for this share of the time after one, errors may be greater.
# The very first step, which holds all the finer scales of that start, has so many times the share.
_YOUTH, _AT_BIRTH = 1 / 4, 6.0
# So early a layer is still thin, and the variation is yet to grow to about this share of the range.
_THIN, _OF_RANGE = 1e-2, 0.2
# For this share of that time, the error of a field without a rate counts in proportion to the time since.
_INFANCY = 1e-3
# A field that is smaller than this beside the others is measured by it.
_SHARE_OF_NATURAL = 1e-3
# A cell that is smeared this strongly holds a shock. Its share of the domain is made the tolerance.
_AT_A_SHOCK = 0.15
# By dimension: a front is a shock if cells of this share of the domain cannot hold it.
SHOCK_WIDTH = {1: 5e-4, 2: 5e-3, 3: 3e-2}


class Verdict(NamedTuple):
    """A trial's errors in time and in each cell, squared, in units of what is allowed."""

    sizes: Sizes
    in_time: float
    shares: Float[np.ndarray, " cells"]
    ripples: Ripples

    @property
    def in_space(self) -> float:
        return math.sqrt(self.shares.sum())


@dataclass
class Assessor:
    """`foreseen` is the fields' variation up to the `furthest` time that any trial has reached."""

    setup: Setup
    furthest: float
    foreseen: Sizes

    def __post_init__(self) -> None:
        self.form, self.breaks, self.bands = (
            self.setup.form,
            self.setup.form.stops.breaks,
            PeakBands(self.setup.form),
        )

    def sizes(self, variation: Sizes, goal: Goal) -> Sizes:
        sizes = np.maximum(variation, goal.least)
        return np.maximum(sizes, _SHARE_OF_NATURAL * natural_sizes(self.form.survey.couplings, sizes))

    def verdict(self, pair: Pair, trial: TrialStep, before: Norms, goal: Goal) -> Verdict:
        """`before` are the norms of the steps so far."""
        system, span, course, strengths = pair.system, trial.step.span, trial.course, pair.strengths
        ripples, volume = (
            Ripples.of(system, course.stages, trial.step.tableau.weights),
            system.mesh.volumes.sum(),
        )
        if strengths is not None:
            ripples = smeared(ripples, system, course.stages, strengths)
        if self.form.thresholded:
            ripples = ripples.plus(volume * self.bands.unresolved(course.stages[:, system.space.nodes]) ** 2)
        sizes = self._sizes_at(trial, np.sqrt(ripples.squares.sum(axis=0) / volume), before, goal)
        youth = _YOUTH * (_AT_BIRTH if trial.step.follows_break and self._age(span) < 2 * _THIN else 1)
        leniency = math.sqrt(max(youth / self._age(span), 1)) if self.form.forgets else 1
        allowed = goal.tolerance * leniency * sizes / self._weights(span)
        shares, error = (ripples.squares / allowed**2).max(axis=1) / volume, course.error
        if self.setup.has_shocks:
            shares = np.sqrt(shares * system.mesh.volumes / volume)
            if strengths is not None:
                shares = np.maximum(shares, 2.0 * (strengths > _AT_A_SHOCK))
            shares *= np.log2(system.mesh.volumes) > _finest(system, goal) + 1e-6
            error = _mean_size(system, course.series[-1])
        elif not self.form.forgets:  # so that the lags of all steps add up to no more
            steps = np.ptp(self.breaks) / span.length
            # What is too quick to follow is lost only once, and such losses add up as squares.
            lost = system.rms(course.series[-1]) * math.sqrt(steps)
            error = np.maximum(error, np.minimum(system.rms(course.lag) * steps / 2, lost))
        in_time = float(np.max((error + system.rms(self._kink(pair, trial))) / allowed)) / _IN_TIME
        if strengths is not None:
            in_time = max(in_time, crossings(system, course, strengths) ** len(course.stages))
        return Verdict(sizes, in_time, shares, ripples)

    def needed(self, pair: Pair, verdict: Verdict, goal: Goal) -> Float[np.ndarray, " cells"]:
        """The logarithms of the volumes."""
        system, ripples = pair.system, verdict.ripples
        worst = (ripples.squares / verdict.sizes**2).argmax(axis=1)
        ratios = ripples.ratios[np.arange(len(worst)), worst]
        wanted = following.wanted_volumes(system.mesh, system.degree, verdict.shares, ratios, _AIM**2)
        if pair.strengths is None:
            return wanted
        own, finest = np.log2(system.mesh.volumes), _finest(system, goal)
        if not self.setup.has_shocks:
            return np.maximum(wanted, own - system.mesh.dimension)
        at_finest = np.where(pair.strengths > _AT_A_SHOCK / 2, finest, own + 1)
        return np.maximum(np.where(own <= finest + 1e-6, at_finest, wanted), finest)

    def lag(self, pair: Pair, trial: TrialStep) -> Float[np.ndarray, "size m"]:
        """The error in time that later steps inherit. A stored amount is right even where its field kinks."""
        lag = trial.course.lag + self._kink(pair, trial)
        return lag * ~self.bands.passed(trial.values) if self.form.stores else lag

    def errors(self, trial: TrialStep, verdict: Verdict, gaps: Float[np.ndarray, "s size m"]) -> Sizes:
        """Over a step, from its gaps to the poorer solution.

        At a shock it is their mean size, which unlike their square falls in step with the shock's width.
        """
        if self.setup.has_shocks:
            each = trial.step.tableau.weights @ [_mean_size(trial.step.system, own) for own in gaps]
        else:
            each = _extrapolated(trial, verdict.ripples, gaps)
        return each * self._weights(trial.step.span)

    def _sizes_at(self, trial: TrialStep, in_space: Sizes, before: Norms, goal: Goal) -> Sizes:
        span, course = trial.step.span, trial.course
        norms = before.joined(course.norms, span.length / (span.end - self.breaks[0]))
        if span.end >= self.furthest:
            self.furthest, self.foreseen = span.end, norms.variation
        seen = norms._replace(variation=self.foreseen)
        sizes = self.sizes(references(seen, in_space + course.error, self.form.survey.couplings), goal)
        if self.form.forgets and self._age(span) < _THIN and span.begin < self.breaks[1]:
            ranges = np.ptp(course.stages, axis=(0, 1)) * (self.form.pairing.orders > 0)
            sizes = np.maximum(sizes, _OF_RANGE * ranges)
        return np.maximum(sizes, 1e-14 * norms.rms / goal.tolerance)

    def _age(self, span: Span) -> float:
        """The time since the start or a switch, as a share of that between such."""
        breaks, number = self.breaks, np.searchsorted(self.breaks, span.begin, "right")
        between = max(breaks[number] - breaks[number - 1], np.ptp(breaks) / (len(breaks) - 1))
        return (span.end - breaks[number - 1]) / between

    def _weights(self, span: Span) -> Sizes:
        """A field with no rate, such as a pressure, may be unbounded at first, and passes nothing on."""
        return np.where(self.form.pairing.orders > 0, 1, min(self._age(span) / _INFANCY, 1))

    def _kink(self, pair: Pair, trial: TrialStep) -> Float[np.ndarray, "size m"]:
        """The error that a change of rate before the first stage would leave, which no mode shows."""
        latest, span = pair.taken, trial.step.span
        if pair.is_fresh or not latest or not self.form.thresholded or self.form.stores:
            return np.zeros(trial.changes.shape[1:])
        jump = (latest.at(np.array([span.begin]), 1) - trial.course.at(np.array([span.begin]), 1))[0]
        return jump * (self.form.pairing.orders > 0) * span.length * trial.step.tableau.nodes[0] / 2


def _finest(system: GalerkinSystem, goal: Goal) -> float:
    """The logarithm of the volume of a cell at a shock."""
    width = max(goal.tolerance, SHOCK_WIDTH[system.mesh.dimension])
    return math.log2(system.mesh.volumes.sum()) + system.mesh.dimension * math.floor(math.log2(width))


def _extrapolated(trial: TrialStep, ripples: Ripples, gaps: Float[np.ndarray, "s size m"]) -> Sizes:
    """The root mean square error over a step. Within cells it falls with the degree as their modes do."""
    system, weights = trial.step.system, trial.step.tableau.weights
    columns, volumes = np.concatenate(gaps, axis=1), system.mesh.volumes[:, None]
    whole, drift = (
        weights @ own.reshape(len(volumes), len(gaps), -1)
        for own in (system.squares(columns), volumes * system.means(columns) ** 2)
    )
    squares = (whole - drift).clip(0) * following.tail(ripples.ratios) ** 2 + drift * TAIL_OF_DRIFT**2
    return np.hypot(np.sqrt(squares.sum(axis=0) / volumes.sum()), trial.course.error)


def _mean_size(system: GalerkinSystem, weights: np.ndarray) -> Sizes:
    return np.sqrt(system.mesh.volumes) @ np.sqrt(system.squares(weights)) / system.mesh.volumes.sum()
