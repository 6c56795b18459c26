"""What the stages of a step say of their own error in time, and what they foretell of the next step."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Norms, Sizes
from jaxpde.drivers.marching.radau import mixed, series_at
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.stages.equations import Span, Step
from jaxpde.elements.stages.following import tail

# Nodes at which forecasts of each degree are compared.
_WITNESSES = 500


class Course(NamedTuple):
    """The fields over a step, as a `series` in Legendre's polynomials.

    `error` is that of the series, and `lag` that of the fields at the end, which later steps inherit.
    """

    span: Span
    series: Float[np.ndarray, "modes size m"]
    stages: Float[np.ndarray, "s size m"]
    norms: Norms
    error: Sizes
    lag: Float[np.ndarray, "size m"]

    @classmethod
    def of(cls, step: Step, changes: np.ndarray) -> "Course":
        """A field that jumps at the start, as to meet a new condition, is given by its stages alone."""
        system, tableau, count = step.system, step.tableau, len(step.tableau)
        stages = step.start.values[0] + (changes := without_impulse(step, changes))
        whole, alone = mixed(tableau.to_series[:, 1:], changes), mixed(tableau.to_modes, changes)
        last, (before, third) = _sizes(system, whole[-1:])[0], _sizes(system, alone[:-3:-1])
        is_smooth = last <= before
        series = np.where(is_smooth, whole, np.concatenate([alone, 0 * alone[:1]]))
        series[0] += step.start.values[0]
        ratios = np.where(is_smooth, last / (before + 1e-300), before / (third + 1e-300))
        # A mode that turns by z radians has a ratio of z / (4s - 2), and Radau's error is of order 2s in z.
        radians = (4 * count - 2) * ratios
        share = np.minimum(radians**count * math.factorial(count - 1) / math.factorial(2 * count - 1), 1)
        mean = system.mesh.volumes @ system.means(series[0]) / system.mesh.volumes.sum()
        variation = np.linalg.norm(_sizes(system, np.concatenate([series[:1] - mean, series[1:]])), axis=0)
        lag = np.where(is_smooth, whole[-1], alone[-1]) * share * math.sqrt(2 * count + 1)
        if step.follows_break and not is_smooth[moving := step.form.pairing.orders > 0].all():
            # One share for all, or the lag would make some of what the fields conserve between them.
            lag = alone[-1] * share[moving].max() * math.sqrt(2 * count + 1)
        error = np.minimum(last, before) * tail(ratios)
        if step.follows_break and (
            pressures := list(step.form.pressures)
        ):  # whose last mode went with the impulse
            error[pressures] = third[pressures] * min(np.delete(ratios, pressures).max(), 1)
        return cls(step.span, series, stages, Norms(mean, variation), error, lag)

    def at(self, times: np.ndarray, order: int = 0) -> Float[np.ndarray, "n size m"]:
        table = series_at((times - self.span.begin) / self.span.length, len(self.series) - 1, order)
        return mixed(table / self.span.length**order, self.series)

    def onward(self, times: np.ndarray) -> Float[np.ndarray, "n modes"]:
        """The change in each polynomial from the end to later times."""
        table = series_at(
            (np.append(times, self.span.end) - self.span.begin) / self.span.length, len(self.series) - 1
        )
        return table[:-1] - table[-1]

    def best_degree(self, times: np.ndarray, changes: np.ndarray, sizes: Sizes) -> int:
        """That up to which its series would best have foretold these changes. The highest may be noise."""
        some = slice(None, None, len(changes[0]) // _WITNESSES + 1)
        parts = self.onward(times).T[:, :, None, None] * self.series[:, None, some]
        return int(np.sum(((parts.cumsum(axis=0) - changes[:, some]) / sizes) ** 2, axis=(1, 2, 3)).argmin())


def without_impulse(step: Step, changes: np.ndarray) -> np.ndarray:
    """A pressure forces a start onto its constraint by an impulse, which is no part of any later value."""
    if not (step.follows_break and (pressures := list(step.form.pressures))):
        return changes
    shape, top, changes = step.tableau.slopes.sum(axis=1), step.tableau.to_modes[-1], changes.copy()
    changes[..., pressures] -= shape[:, None, None] * mixed(top / (top @ shape), changes[..., pressures])
    return changes


def _sizes(system: GalerkinSystem, modes: Float[np.ndarray, "k size m"]) -> Float[np.ndarray, "k m"]:
    return system.rms(np.concatenate(modes, axis=1)).reshape(len(modes), -1)
