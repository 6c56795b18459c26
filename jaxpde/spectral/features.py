"""What an equation's coefficients and sources do in space and time, so that no grid and no step misses it.

Switches and ramps are found from their own conditions, however narrow. All else is sampled along lines.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis, Recording
from jaxpde.physics.scales.planes import KINDS, axis_of, is_placed, planes_of
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms.rows import in_chunks
from jaxpde.physics.terms.tracing import Formula
from jaxpde.spectral.grid import marginals, tails
from jaxpde.spectral.system import Constants, EvolutionSystem

_LINES, _POINTS, _MOST_TIMES = 8, 4096, 56
# A ramp's level is smooth where the ramp is steep, so a few points on each of many lines tell its pace.
_RAMP_LINES, _RAMP_POINTS = 32, 128
# Eight steps may cover so many radians of what the coefficients do.
_RADIANS = 8.0
# `planes_of` can follow a level that turns so often, or that passes so many whole numbers.
_MOST_TURNS, _MOST_REPEATS = 600, 8000
_ROUNDING = 1e-12


class Features:
    """Of several members of one family at once. It needs JAX's x64 mode.

    A pace is in radians over the whole of a coordinate's range.
    """

    def __init__(self, problems: Sequence[Formulation]) -> None:
        self.problems, self.problem = problems, problems[0]
        self.system, self.names = EvolutionSystem.of(self.problem), self.problem.names
        stacked = {name: np.stack([own.known[name] for own in problems]) for name in self.problem.known}
        # The entry that no name can have gives a batch its size where there are no coefficients.
        self.constants = jax.device_put(stacked | {"": np.zeros(len(problems))})
        self.bounds = self.problem.domain.bounds

    def reads(self, name: str) -> bool:
        """Whether the equation depends on that coordinate itself."""
        axis, lookups = self.names.coordinates.index(name), self.system.lookups
        keys = {key for rows in self.system.dependences for own in rows for key in own.reads}
        return Axis(name, False) in keys or any(isinstance(k, str) and axis in lookups[k].axes for k in keys)

    def ramp_pace(self, formula: Formula, name: str) -> float:
        """That of its steepest ramp along a coordinate, or of its table's closest knots."""
        axis, scope, pace = self.names.coordinates.index(name), self.problem.scope, 0.0
        if name != TIME:
            lookups = [scope.lookups[own] for own in formula.coefficients]
            knots = [k for p in self.problems for own in lookups for a, k in own.knots(p.known) if a == axis]
            pace = max((np.ptp(self.bounds[name]) / np.diff(own).min() for own in knots), default=0.0)
        ramps = [
            name in own.sources.coordinates and (name != TIME or axis_of(own, scope) is None)
            for own in formula.recording.watched("ramps")
        ]
        if not any(ramps):
            return pace
        times = [self.bounds[TIME][0]] if formula is not self.problem.equation.formula else None
        lines = self._lines(name, np.linspace(0, 1, _RAMP_POINTS + 1), _RAMP_LINES, times)
        levels = self._sampled(lines, formula.recording, "ramps")[:, ramps]
        # A level that is far from zero, and nearly straight, leaves its ramp flat.
        changes = np.abs(np.diff(levels)) * (levels[..., 1:] * levels[..., :-1] <= 0)
        return max(pace, _RAMP_POINTS * max(changes.max(), np.sqrt(np.abs(np.diff(levels, 2)).max())))

    @cached_property
    def landings(self) -> np.ndarray:
        """The times on which a step must end, of which the end is the last."""
        start, end = self.bounds[TIME]
        times = [np.array([end]), *self._planes.values()]
        if self.reads(TIME):
            turned = np.cumsum(np.minimum(self._turning(), _RADIANS)) // _RADIANS
            times.append(np.linspace(start, end, _POINTS)[np.flatnonzero(np.diff(turned))])
        found = np.unique(np.concatenate(times))
        found = found[(start + _ROUNDING * (end - start) < found) & (found <= end)]
        return found[np.diff(found, append=np.inf) > _ROUNDING * (end - start)]

    def margin(self, time: float) -> float:
        """How far from a time the equation must be read, to be surely on one side of any switch there."""
        span, jumps = np.ptp(self.bounds[TIME]), np.r_[self.bounds[TIME], self._planes["switches"]]
        is_at_jump = np.abs(jumps - time).min() <= 2 * _ROUNDING * span
        return float(is_at_jump * (_ROUNDING * span + 4 * np.spacing(abs(time) + span)))

    @cached_property
    def is_too_busy(self) -> bool:
        """Whether it switches more often than can be followed, or has a ramp too brief to step through."""
        lines = self._lines(TIME, np.sort(np.random.default_rng(0).random(_POINTS)), 1)
        for kind, timed in self._timed.items():
            if any(timed):
                levels = self._sampled(lines, self.system.recording, kind)[:, timed]
                rises, repeats = (
                    np.diff(levels),
                    [own.repeats for own in self.system.recording.watched(kind)],
                )
                turns = (rises[..., 1:] * rises[..., :-1] < 0).sum(axis=-1).max()
                if (
                    turns > _MOST_TURNS
                    or np.ptp(levels, axis=-1)[:, np.array(repeats)[timed]].max(initial=0) > _MOST_REPEATS
                ):
                    return True
        return self._pace_in_time > _RADIANS * _POINTS

    def waves_needed(self, share: float) -> list[float]:
        """Along each axis, how many leave out only this share of any coefficient's or source's variation.

        It is infinite for one that is not smooth, as where it does not match across the seam.
        """
        found = []
        for name in self.names.space:
            waves = self.ramp_pace(self.system.formula, name) / np.pi
            if (beyond := self._tails.get(name)) is not None:
                waves = max(waves, int(np.sum(beyond > share**2)))
            found.append(waves if waves < _POINTS / 4 else math.inf)
        return found

    @cached_property
    def _tails(self) -> dict[str, np.ndarray]:
        """For each count of waves, the largest share of the variance on any line that lies beyond it."""
        between = (self.landings + np.r_[self.bounds[TIME][0], self.landings[:-1]]) / 2
        times = np.random.default_rng(0).permutation(between)[:_MOST_TIMES]
        times = np.r_[times, np.random.default_rng(1).uniform(*self.bounds[TIME], _LINES)]
        found = {}
        for name in filter(self.reads, self.names.space):
            count = len(times) if self.reads(TIME) or len(self.names.space) > 1 else 1
            values = self._sampled(self._lines(name, np.arange(_POINTS) / _POINTS, count, times))
            (beyond,) = tails(marginals(np.fft.rfft(values, norm="forward"), 1))
            noise = (_ROUNDING * np.abs(values).max(axis=(2, 3), keepdims=True)) ** 2
            variance = beyond[..., :1].max(axis=2, keepdims=True) + 1e-290
            found[name] = ((beyond - noise) / variance).max(axis=(0, 1, 2))
        return found

    @cached_property
    def _planes(self) -> dict[str, np.ndarray]:
        """The times of any member's switches, which include the knots of tables, and of its ramps."""
        axis, found = self.names.coordinates.index(TIME), {kind: np.zeros(0) for kind in KINDS}
        for problem in self.problems if self.reads(TIME) else ():
            found["switches"] = np.union1d(found["switches"], problem.knots.get(TIME, ()))
            if any(map(any, self._timed.values())):
                planes = planes_of(Survey(problem))
                found = {kind: np.union1d(own, planes[axis, kind]) for kind, own in found.items()}
        return found

    @cached_property
    def _timed(self) -> dict[str, list[bool]]:
        """For each switch and ramp, whether the time alone decides it."""
        axis, scope = self.names.coordinates.index(TIME), self.problem.scope
        return {k: [axis_of(own, scope) == axis for own in self.system.recording.watched(k)] for k in KINDS}

    @cached_property
    def _pace_in_time(self) -> float:
        return self.ramp_pace(self.system.formula, TIME)

    def _turning(self) -> np.ndarray:
        """The radians from each of many even times to the next. A high difference shows a faint pulse too."""
        count = _LINES if any(map(self.reads, self.names.space)) else 1
        values = self._sampled(self._lines(TIME, (np.arange(_POINTS) + 0.5) / _POINTS, count))
        size, noise = (
            np.ptp(values, axis=-1, keepdims=True),
            _ROUNDING * np.abs(values).max(axis=-1, keepdims=True),
        )
        found = np.full(_POINTS, self._pace_in_time / _POINTS)
        for order in 2, 6:
            shares = (np.abs(np.diff(values, order)) - noise).clip(0) / (size + 1e-290)
            found = np.maximum(found, np.pad(shares.max(axis=(0, 1, 2)) ** (1 / order), order // 2, "edge"))
        return found

    def _lines(
        self, name: str, shares: np.ndarray, count: int, times: Any = None
    ) -> Float[np.ndarray, "lines n d"]:
        """Along a coordinate, at random places in the others, and at these times if any are given."""
        low, high = np.array([self.bounds[own] for own in self.names.coordinates]).T
        unit = np.repeat(np.random.default_rng(0).random((count, 1, len(low))), len(shares), axis=1)
        unit[..., self.names.coordinates.index(name)] = shares
        points = low + (high - low) * unit
        if times is not None:
            points[..., self.names.coordinates.index(TIME)] = np.resize(times, (count, 1))
        return points

    def _sampled(
        self, lines: np.ndarray, recording: Recording | None = None, kind: str = ""
    ) -> Float[np.ndarray, "members outputs lines n"]:
        """The equation's expressions, or the levels of a recording's switches or ramps."""
        compiled = partial(_at_points, self.system, recording, kind, self.constants)
        found = np.nan_to_num(in_chunks(compiled, lines.reshape(-1, lines.shape[-1])), posinf=0, neginf=0)
        return np.moveaxis(found, 0, -1).reshape(*found.shape[1:], *lines.shape[:2])


def rough_switch(problem: Formulation, formula: Formula) -> str | None:
    """Why a switch in it is more than smooth modes, and steps that end on given times, can follow."""
    is_equation, time = formula is problem.equation.formula, problem.names.coordinates.index(TIME)
    for own in formula.recording.switches:
        by_place = own.sources.coordinates or any(map(problem.scope.is_local, own.sources.coefficients))
        is_timed = is_placed(own, problem.scope) and axis_of(own, problem.scope) == time
        if (by_place and not is_timed) or (own.sources.fields and (own.jumps or not is_equation)):
            what = "equation" if is_equation else "start"
            return f"The {what} has a switch, such as a jnp.where, that the time alone does not decide."
    return None


@partial(jax.jit, static_argnums=(0, 1, 2))
def _at_points(
    system: EvolutionSystem, recording: Recording | None, kind: str, constants: Constants, points: Array
) -> Array:
    inputs = system.recording.inputs
    arbitrary = dict(zip(inputs, np.random.default_rng(0).uniform(0.5, 1, len(inputs)), strict=True))

    def at_point(own: Constants, place: Array) -> Array:
        fetcher = partial(system.fetcher, own, dict(zip(system.names.coordinates, place, strict=True)))
        if recording:
            return recording.levels_from(fetcher({}), kind)
        # No fields show the sources, and arbitrary ones the coefficients.
        numbers = range(len(system.dependences))
        return jnp.hstack(
            [system.recording.expression(n, fetcher(v)) for v in ({}, arbitrary) for n in numbers]
        )

    return jax.vmap(jax.vmap(at_point, (0, None)), (None, 0))(constants, points)
