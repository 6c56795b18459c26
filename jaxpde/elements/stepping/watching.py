"""What could pass between the points of a step unseen: a narrow band of a field's values, or a small spot."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.form import WeakForm
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.scales.planes import Watched, moves, thresholds

# The equation is looked at so many times between two thresholds, and at so many places in each region.
_BETWEEN, _PLACES = 8, 4
# A peak that stands out by less than this share of the term's size is rounding.
_NOTICED = 1e-9
# Within this of zero, the level of a ramp such as tanh or exp is where most of its change is.
_CORE = 2.0
# A cell that spans so many bands holds a front still at one of its points, then the next. That is an error of
# about this share of the field's range in it.
_BANDS_IN_A_CELL, _OF_A_CELL = 3.0, 0.01


@dataclass
class PeakBands:
    """The bands of each field's values in which the equation has a peak, as a latent heat gives it.

    `searched` has the least and the greatest value that has been looked at, and `turns` the thresholds there.
    """

    form: WeakForm
    searched: dict[int, tuple[float, float]] = field(default_factory=dict)
    turns: dict[int, np.ndarray] = field(default_factory=dict)
    edges: dict[int, Float[np.ndarray, "bands 2"]] = field(default_factory=dict)

    def unresolved(self, local: Float[np.ndarray, "s cells nodes m"]) -> Float[np.ndarray, "cells m"]:
        """The error, all over the domain, from each cell whose few points cannot see a band within it."""
        found, lows, highs = np.zeros(local.shape[1::2]), local.min(axis=2), local.max(axis=2)
        for number, turns in self.turns.items():
            if len(turns) > 1:
                gaps = np.minimum(np.diff(turns, prepend=-np.inf), np.diff(turns, append=np.inf))
                low, high = lows[..., number, None], highs[..., number, None]
                heights = (high - low) * np.minimum((high - low) / (_BANDS_IN_A_CELL * gaps), 1) ** 4
                found[:, number] = np.max(heights * ((low < turns) & (turns < high)), axis=(0, 2))
        return _OF_A_CELL * found / np.sqrt(np.count_nonzero(found, axis=0).clip(1))

    def passed(self, values: Float[np.ndarray, "1+s size m"]) -> Bool[np.ndarray, "size m"]:
        """Where a field has passed a threshold."""
        found = np.zeros(values.shape[1:], bool)
        for number, turns in self.turns.items():
            found[:, number] = np.ptp(np.searchsorted(turns, values[..., number]), axis=0) > 0
        return found

    def longest(self, nodes: np.ndarray, values: Float[np.ndarray, "1+s size m"]) -> float | None:
        """None if no node passes a whole band from one stage to the next.

        Otherwise, the share of the step by which the first that does has reached the middle of it.
        """
        shares, times = [], np.array([0, *nodes])
        for number in self.form.thresholded:
            before, after = values[:-1, :, number], values[1:, :, number]
            for low, high in self._within(number, values[..., number].min(), values[..., number].max()):
                passes = (np.minimum(before, after) < low) & (np.maximum(before, after) > high)
                if len(stages := np.nonzero(passes)[0]):
                    within = ((low + high) / 2 - before[passes]) / (after - before)[passes]
                    shares.append(np.min(times[stages] + within * np.diff(times)[stages]))
        return min(shares, default=None)

    def _within(self, number: int, low: float, high: float) -> np.ndarray:
        least, greatest = self.searched.get(number, (np.inf, -np.inf))
        if low < high and (low < least or high > greatest):
            low, high = min(low, least), max(high, greatest)
            self.searched[number] = ends = low - 2 * (high - low), high + 2 * (high - low)
            self.turns[number] = thresholds(self.form.survey, number, *ends)
            self.edges[number] = self._peaks(number, self.turns[number], ends)
        return self.edges.get(number, np.zeros((0, 2)))

    def _peaks(self, number: int, turns: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
        """Their edges at half their height. What stands in `at.d` is conserved, and so cannot be passed."""
        if len(turns) < 2:
            return np.zeros((0, 2))
        from scipy.signal import find_peaks

        turns = np.array([ends[0], *turns, ends[1]])
        knots = np.interp(
            (np.arange(_BETWEEN * (len(turns) - 1)) + 0.5) / _BETWEEN, np.arange(len(turns)), turns
        )
        knots = np.union1d(knots, turns[1:-1, None] + 1e-6 * np.diff(turns).min() * np.array([-1, 1]))
        found = []
        for line in (sign * own for own in self._sources(number, knots) for sign in (1, -1)):
            peaks = find_peaks(line, prominence=_NOTICED * np.abs(line).max() + 1e-300, width=0)[1]
            found.append(np.interp([peaks["left_ips"], peaks["right_ips"]], np.arange(len(knots)), knots).T)
        return np.unique(np.concatenate(found), axis=0)

    def _sources(self, number: int, values: np.ndarray) -> Float[np.ndarray, "lines n"]:
        """Each equation at a few places, with the field at these values and everything changing in time."""
        form, at = self.form, self.form.survey.samples[self.form.problem.equation]
        at = at[np.repeat(np.arange(_PLACES * max(len(form.problem.regions), 1)), len(values))]
        batch = form.batch_at(at.points, None, at.regions[None])
        jets = batch.jets * np.eye(1 + form.dimension)[0, :, None]
        jets[0, number, 0] = np.resize(values, len(at.points))
        rates = np.full(
            (1, form.order * form.fields, 1 + form.dimension * form.reads_slopes_of_rates, len(at.points)),
            np.ptp(values) / np.ptp(form.problem.domain.bounds[TIME]),
        )
        stored = len(form.interior.equation.function.stored)
        batch = batch._replace(
            jets=jets, rates=rates, stored=np.zeros((stored, len(at.points))) if stored else None
        )
        found = kernels.values_of(form.interior, form.coefficients(Parameters.first(form.problem)), batch)
        return np.nan_to_num(found[0, :, 0], posinf=0, neginf=0).reshape(-1, len(values))


class Spots:
    """The switches and ramps that move, such as a laser's spot. Once nodes see one, the error follows it."""

    def __init__(self, form: WeakForm) -> None:
        each = Watched.all(form.survey)
        self.form, self.each = (
            form,
            [o for o in each if moves(o.switch, form.problem.scope) and not o.switch.repeats],
        )

    def hiding(self, space: LagrangeSpace, times: np.ndarray) -> Bool[np.ndarray, " cells"]:
        """The cells that may hold one at some of these times, while no node anywhere shows it."""
        found, axis = np.zeros(len(space.mesh), bool), self.form.problem.domain.coordinates.index(TIME)
        for watched in self.each:
            rows = np.tile(watched.middle, (len(times), space.size, 1))
            rows[..., self.form.axes], rows[..., axis] = space.places, times[:, None]
            rows[..., self.form.dimension + 1] = space.regions
            core = _CORE * (watched.kind == "ramps")
            for levels in watched.level(np.concatenate(rows)).reshape(len(times), -1):
                if levels.min() > core or levels.max() < -core:
                    local = np.abs(levels)[space.nodes] - core
                    found |= local.min(axis=1) < np.ptp(local, axis=1) / space.degree
        return found
