"""A march through time for a batch of members, which chooses its own grid and steps, and knows its error.

A twin marches beside it, on the next coarser grid and in steps of twice the size. Since the twin is never
corrected, the gap between them has all the error so far, in space and in time.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxpde.drivers.accuracy import Norms
from jaxpde.drivers.budget import Budget
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.fields import pooled
from jaxpde.physics.terms import EQUATION
from jaxpde.solution.findings import Cause, NotConverged
from jaxpde.spectral.features import Features
from jaxpde.spectral.grid import FourierGrid, marginals, resized, tails
from jaxpde.spectral.slabs import DEALIASED, DEGREE, Measures, Stepped, Steps, measure, run
from jaxpde.spectral.start import start_of

Sizes = Float[np.ndarray, "members fields"]

# The points that an axis may have, and by the number of axes the least and the most. Each grid is compiled.
_LADDER = np.sort([factor * 2**power for factor in (2, 3) for power in range(2, 14)])
_LEAST_POINTS, _MOST_POINTS = {1: 128, 2: 32, 3: 16}, {1: 2**13, 2: 2**11, 3: 2**8}
# A march with fewer points in all spends more on compiling a grid than on using it, so it skips every other.
_CHEAP_POINTS = 2**15
# The march's own error is taken as this share of the gap. Halved steps alone would leave a fifteenth. Near
# saturation, or where a field passes a kink, the twin may be no worse.
_SHARE_OF_GAP, _SATURATED = 1 / 2, 0.3
# As multiples of the goal: the modes that the twin leaves out of products, and the error between nodes.
_TAIL, _BETWEEN = 2.0, 0.5
# A slab's steps may use this share of what the gap has left of the goal, since such errors often fade.
_SHARE_OF_ROOM = 0.5
# An axis within this factor of needing more points gets them along with another, and none gives any up.
_NEARLY = 4.0
# For so many slabs after a grid has grown, it does not shrink.
_REST = 12
# A slab that exceeds what is allowed by no more than this factor is kept, and the next one does better.
_LENIENCY = 2.0
# An error above this share of the fields' level is far beyond the rounding of float32.
_ROUGH = 1e-5
_SAFETY, _MOST_GROWTH, _MOST_SHRINKING = 0.85, 3.0, 0.2
# A step that was too long, as an unstable one is, is approached again only by this factor a slab.
_RECOVERY = 1.1
# As shares of the span: the first slab, and the shortest.
_FIRST_SLAB, _SHORTEST = 1 / 32, 1e-13
# The host looks in after at most so many updates of a value, and so many steps from node to node.
_MOST_UPDATES, _MOST_SUBSTEPS = 2**22, 256
# After so many steps it gives up, if the whole would take so many.
_STEPS_TO_JUDGE, _MOST_STEPS = 2e4, 2e6
# Of the largest field's level.
_ROUNDING = 3e-14
# What a step holds at once, in arrays of the state's size.
_ARRAYS = 60


class Slab(NamedTuple):
    """The fields at even nodes from `start` to `end`. `allowed` is the error that it aimed for."""

    start: float
    end: float
    grid: FourierGrid
    fields: Complex[Array, "members nodes fields *modes"]
    norms: Norms
    error: Sizes
    allowed: Sizes
    tails: list[np.ndarray]
    steps: int


class Pace(NamedTuple):
    """The next slab's length and step, at most; and the step beyond which one failed."""

    length: float
    step: float
    ceiling: float


@dataclass(frozen=True, eq=False)
class FourierStepper:
    """The state at `time` and that of the twin, each with the modes that it had last. `grid` is the next.

    `norms` are of the times so far. `seen` is a low bound on each field's variation over all the times.
    """

    features: Features
    repeats: tuple[int, ...]
    fewest: tuple[int, ...]
    grid: FourierGrid
    time: float
    state: Any
    twin: Any
    pace: Pace
    norms: Norms
    seen: Sizes
    gap: Sizes
    steps: int = 0
    rest: int = 0

    @classmethod
    def first(cls, features: Features, goal: float) -> "FourierStepper":
        """The goal is a relative error."""
        start, (time, end) = start_of(features, goal / 4), features.bounds[TIME]
        if math.isnan(start.error):
            name = next(term.name for term in features.problem.stated[1:] if term.formula)
            raise NotConverged.of(Cause.NOT_FINITE, term=name)
        dimensions = len(start.repeats)
        # The coefficients must only be seen. What they drive then shows in the tails.
        waves = [own / 2 for own in features.waves_needed(goal)]
        fewest = [max(_holding(own), _LEAST_POINTS[dimensions]) for own in waves]
        noise = (_ROUNDING * np.abs(start.spectra).max(axis=start.grid.axes)[..., None]) ** 2
        points = [
            max(_holding(np.sum(beyond > goal**2 * beyond[..., :1] + noise, axis=-1).max()), own)
            for beyond, own in zip(tails(marginals(start.spectra, dimensions)), fewest, strict=True)
        ]
        if start.error > goal or max(points) > _MOST_POINTS[dimensions]:
            raise NotConverged.of(Cause.TOO_SHARP, place={TIME: time}, points=_MOST_POINTS[dimensions])
        zeros = np.zeros((len(features.problems), len(features.names.fields)))
        pace = Pace(_FIRST_SLAB * (end - time), _FIRST_SLAB * (end - time) / DEGREE, math.inf)
        grid = start.grid.with_points(points)
        return cls(
            features,
            start.repeats,
            tuple(fewest),
            grid,
            time,
            start.spectra,
            start.spectra,
            pace,
            Norms(zeros, zeros),
            zeros,
            zeros,
        )

    @property
    def span(self) -> float:
        start, end = self.features.bounds[TIME]
        return end - start

    def advanced(self, goal: float, least: Any, budget: Budget) -> tuple["FourierStepper", Slab]:
        """After one more slab. A field that varies by less than `least` is measured against that."""
        while True:
            budget.check_time()
            budget.check_room(_ARRAYS * math.prod(self.state.shape[:2]) * math.prod(self.grid.points))
            end, substeps = self._next_slab()
            fine, twin, found = self._tried(end, substeps)
            self, slab = self._judged(end, substeps, fine, twin, found, goal, least)
            if slab:
                return self, slab

    def _next_slab(self) -> tuple[float, int]:
        """Its end, and the steps from node to node. What is left to the next landing is shared evenly."""
        landings, (length, step, _) = self.features.landings, self.pace
        landing = landings[np.searchsorted(landings, self.time, "right")]
        values = math.prod(self.state.shape[:2]) * math.prod(self.grid.points)
        most = np.clip(_MOST_UPDATES // (DEGREE * values), 1, _MOST_SUBSTEPS)
        length = min(length, DEGREE * step * int(np.clip(length / (DEGREE * step) + 0.25, 1, most)))
        parts = math.ceil((landing - self.time) / length - 1e-9)
        end = landing if parts <= 1 else self.time + (landing - self.time) / parts
        return float(end), max(math.ceil((end - self.time) / (DEGREE * step) - 1e-6), 1)

    def _tried(self, end: float, substeps: int) -> tuple[Stepped, Stepped, Measures]:
        system, size = self.features.system, (end - self.time) / (DEGREE * substeps)
        first, last = (min(self.features.margin(own), (end - self.time) / 4) for own in (self.time, end))
        within = float(self.time + first), float(end - last)
        coarser = self.grid.with_points(list(map(_below, self.grid.points)))

        def on(
            grid: FourierGrid, about: Any, state: Any, time: float, size: float, substeps: int, intervals: int
        ) -> Stepped:
            steps = Steps(float(time), float(size), substeps, intervals, within)
            return run(system, grid, self.repeats, self.features.constants, about, state, steps)

        state, rough = _regridded(self.state, self.grid), _regridded(self.twin, coarser)
        fine = on(self.grid, state, state, self.time, size, substeps, DEGREE)
        twin = on(coarser, rough, rough, self.time, 2 * size, substeps, DEGREE // 2)
        finer = on(coarser, rough, twin.before, end - 2 * size * substeps, size, 2 * substeps, 1)
        return fine, twin, measure(system, fine, twin, finer, size * substeps)

    def _judged(
        self,
        end: float,
        substeps: int,
        fine: Stepped,
        twin: Stepped,
        found: Measures,
        goal: float,
        least: Any,
    ) -> tuple["FourierStepper", Slab | None]:
        """Itself for the next try, and the slab if it passes."""
        length, start = end - self.time, self.features.bounds[TIME][0]
        own, share = (
            Norms(found.mean, pooled(found.variation, self.features.names.fields)),
            length / self.span,
        )
        # A slab that fails may still tell how large the fields get, which those that start at zero need.
        is_sane = (found.steps + found.gap < _SATURATED * own.variation).all(axis=1, keepdims=True)
        seen = np.fmax(self.seen, is_sane * own.variation * math.sqrt(share))
        norms = self.norms.joined(own, length / (end - start))
        scale = np.maximum(np.maximum(norms.variation, seen), least)
        allowed = np.maximum(goal * scale, _ROUNDING * own.rms.max(axis=1, keepdims=True)) + 1e-290
        room = np.maximum(_SHARE_OF_ROOM * (allowed / _SHARE_OF_GAP - self.gap), allowed * math.sqrt(share))
        by_steps, by_nodes = (
            _excess(DEGREE / 2 * found.steps, room),
            _excess(found.between, _BETWEEN * allowed),
        )
        after = replace(self, seen=seen, pace=self._paced(length, substeps, by_steps, by_nodes))
        if max(by_steps, by_nodes) > _LENIENCY:
            if min(after.pace.length, after.pace.step) < _SHORTEST * max(self.span, 0.01 * abs(end)):
                is_void = self.time == start and not np.isfinite(found.variation).all()
                cause = Cause.NOT_FINITE if is_void else Cause.BLOW_UP
                raise NotConverged.of(cause, place={TIME: self.time}, term=EQUATION)
            return after, None
        if found.contradiction.max() > max(goal, 1e3 * _ROUNDING):
            raise NotConverged.of(Cause.CONTRADICTION, place={TIME: self.time}, term=EQUATION)
        is_rough = math.prod(points := self._points(found.tails, _TAIL * allowed)) > _CHEAP_POINTS
        grid = replace(
            self.grid.with_points(points), is_rough=bool(is_rough and (allowed > _ROUGH * own.rms).all())
        )
        after = replace(after, grid=grid, rest=max(self.rest - 1, 0))
        if np.greater(points, self.grid.points).any():
            if max(points) > (most := _MOST_POINTS[len(points)]):
                raise NotConverged.of(Cause.TOO_SHARP, place={TIME: self.time}, points=most)
            # Explicit terms need shorter steps on a finer grid.
            step = length / (DEGREE * substeps) / np.divide(points, self.grid.points).max()
            after = replace(after, pace=after.pace._replace(step=min(step, after.pace.step)), rest=_REST)
            if (self._needed(found.tails, _LENIENCY * _TAIL * allowed) > self.grid.points).any():
                return after, None
        steps = self.steps + DEGREE * substeps
        if (
            steps > _STEPS_TO_JUDGE
            and min(steps / (end - start), 1 / after.pace.step) * self.span > _MOST_STEPS
        ):
            raise NotConverged.of(Cause.TOO_STIFF, place={TIME: end}, steps=int(_MOST_STEPS))
        error = self._error(found, scale)
        slab = Slab(
            self.time, end, self.grid, fine.fields, own, error, allowed, found.tails, DEGREE * substeps
        )
        return replace(
            after, time=end, state=fine.state, twin=twin.state, norms=norms, gap=found.gap, steps=steps
        ), slab

    def _paced(self, length: float, substeps: int, by_steps: float, by_nodes: float) -> Pace:
        """From how far each error exceeded what was allowed. A slab cut short by a landing lowers nothing."""

        def changed(before: float, used: float, excess: float, order: int) -> float:
            factor = min(max(_SAFETY * (excess + 1e-30) ** (-1 / order), _MOST_SHRINKING), _MOST_GROWTH)
            return used * factor if factor < 1 else max(before, used * factor)

        size, before = length / (DEGREE * substeps), self.pace
        ceiling = _SAFETY * size if by_steps > _LENIENCY else _RECOVERY * before.ceiling
        # Steps that failed say nothing of the polynomial through them.
        longest = before.length if by_steps > _LENIENCY else changed(before.length, length, by_nodes, DEGREE)
        return Pace(longest, min(changed(before.step, size, by_steps, 4), ceiling), ceiling)

    def _needed(self, beyond: list[np.ndarray], allowed: Sizes) -> np.ndarray:
        waves = [np.sum(own > allowed[..., None] ** 2, axis=-1).max() for own in beyond]
        return np.maximum(list(map(_holding, waves)), self.fewest)

    def _points(self, beyond: list[np.ndarray], allowed: Sizes) -> list[int]:
        """Those that the next slab should have. Axes change together, since each grid must be compiled."""
        now, ample = np.array(self.grid.points), self._needed(beyond, allowed / _NEARLY)
        if (self._needed(beyond, allowed) > now).any():
            is_cheap = (
                self.state.shape[0] * now.prod() < _CHEAP_POINTS and now.max() < _MOST_POINTS[len(now)] / 2
            )
            return np.where(ample > now, 2 * now if is_cheap else list(map(_above, now)), now).tolist()
        may_shrink = (
            not self.rest
            and self.state.shape[0] * now.prod() > _CHEAP_POINTS
            and ((ample < now) | (now == self.fewest)).all()
        )
        return np.where(may_shrink & (ample < now), list(map(_below, now)), now).tolist()

    def _error(self, found: Measures, scale: Sizes) -> Sizes:
        """The tail counts in full, since that of a rough field falls too slowly for the gap to cover it."""
        has_kinks = any(own.sources.fields for own in self.features.system.recording.switches)
        share = 1.0 if has_kinks else np.clip(found.gap / (_SATURATED * scale + 1e-290), _SHARE_OF_GAP, 1)
        sides = zip(found.tails, self.grid.points, strict=True)
        tail = sum(own[..., math.ceil(DEALIASED * size)] for own, size in sides)
        return np.sqrt((share * found.gap) ** 2 + tail + found.between**2)


def _excess(error: Sizes, allowed: Sizes) -> float:
    return float(np.nan_to_num(error / allowed, nan=1e30, posinf=1e30).max())


def _below(points: int) -> int:
    return int(_LADDER[np.searchsorted(_LADDER, points) - 1])


def _above(points: int) -> int:
    return int(_LADDER[np.searchsorted(_LADDER, points) + 1])


def _holding(waves: float) -> int:
    """The fewest points whose twin takes all the modes with fewer waves than this into its products."""
    return int(_LADDER[min(int(np.searchsorted(np.ceil(DEALIASED * _LADDER), waves)) + 1, len(_LADDER) - 1)])


def _regridded(state: Any, grid: FourierGrid) -> Array:
    """Without the shortest waves of the new grid, whose phase it cannot tell."""
    if isinstance(state, jax.Array) and state.shape[2:] == grid.modes:
        return state
    inner = *(size - 1 for size in grid.points[:-1]), grid.modes[-1] - 1
    return jax.device_put(resized(resized(np.asarray(state), inner), grid.modes))
