"""The planes across which a term switches or changes steeply, from each switch's own condition.

Sampling the term would miss a flash or a thin layer. The condition passes smoothly through the place.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.mesh.levels import LevelSets
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names
from jaxpde.physics.recorded.recording import Axis, Recording
from jaxpde.physics.recorded.switches import Switch
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms.scope import Scope

KINDS = "switches", "ramps"
# A ramp, such as tanh or exp, has done its changing beyond these levels.
_RAMP = np.array([-16.0, -5.0, 0.0, 5.0, 16.0])
# One that takes more than this share of the domain for a step between them needs no help to be seen.
_WIDE = 0.03
_MOST_REPEATS, _FIRST_CELLS, _CHUNK = 8192, 256, 2048
# The search for where a level comes closest to zero: its rounds, and how its cloud shrinks in each.
_ZOOMS, _SHRINKING = 16, 0.4
# A switch's time is known to these shares of the span, of the time since the start, and of the time itself.
_DOUBTS = 1e-11, 2e-9, 1e-15


class Stops(NamedTuple):
    """Ascending times, with both ends. Terms jump or kink at the `breaks`. `landings` adds steep ramps."""

    breaks: np.ndarray
    landings: np.ndarray

    def before(self, time: float) -> float:
        """The time itself or, at a break, one that is surely on its earlier side."""
        is_break = self.breaks[np.searchsorted(self.breaks, time).clip(max=len(self.breaks) - 1)] == time
        return time - _doubt(time, *self.breaks[[0, -1]]) if is_break else time


@dataclass(frozen=True)
class Watched:
    """One of a term's switches or ramps. A row has the coordinates, the region's number and the fields."""

    survey: Survey
    recording: Recording
    kind: str
    number: int
    switch: Switch

    @classmethod
    def all(cls, survey: Survey) -> Iterator["Watched"]:
        for recording in dict.fromkeys(t.formula.recording for t in survey.problem.stated if t.formula):
            for kind in KINDS:
                each = enumerate(recording.watched(kind))
                yield from (cls(survey, recording, kind, *own) for own in each if not own[1].hidden)

    @property
    def middle(self) -> np.ndarray:
        return np.array(
            [*(self.survey.low + self.survey.high) / 2, 0, *np.zeros(len(self.survey.problem.fields))]
        )

    def level(self, rows: np.ndarray) -> np.ndarray:
        scope, chunks = (
            self.survey.problem.scope,
            np.resize(rows, (len(rows) // _CHUNK + 1, _CHUNK, len(self.middle))),
        )
        facts = self.recording, self.kind, scope.names, tuple(scope.lookups.items()), self.survey.constants
        return np.nan_to_num(
            np.concatenate([_levels(*facts, own) for own in chunks])[: len(rows), self.number]
        )

    def along(self, through: np.ndarray, column: int, ends: np.ndarray) -> np.ndarray:
        """Where it turns on a line, which is first cut at the `ends`."""

        def level(places: np.ndarray, _: Any = None) -> np.ndarray:
            return self.level(np.where(np.arange(len(through)) == column, places.reshape(-1, 1), through))

        line = LevelSets(
            level, turning_values(self.switch, self.kind, partial(level, ends)), self.kind == "ramps"
        )
        return _places(line, ends) if len(line.values) else np.zeros(0)

    def closest(self) -> np.ndarray:
        """The row, within the domain's bounds, at which its level is nearest to zero."""
        low, high, best, rng = self.survey.low, self.survey.high, self.middle, np.random.default_rng(0)
        for zoom in range(_ZOOMS):
            rows = np.tile(best, (_CHUNK - 1, 1))
            steps = _SHRINKING**zoom * (high - low) * rng.uniform(-0.5, 0.5, (_CHUNK - 2, len(low)))
            rows[1:, : len(low)] = (best[: len(low)] + steps).clip(low, high)
            best = rows[np.abs(self.level(rows)).argmin()]
        return best


@lru_cache(maxsize=1)
def _planes(survey: Survey) -> dict[tuple[int, str], np.ndarray]:
    planes = {(axis, kind): np.zeros(0) for kind in KINDS for axis in range(len(survey.low))}
    for own in Watched.all(survey):
        if (axis := axis_of(own.switch, survey.problem.scope)) is not None:
            # A level may itself jump where an earlier switch flips.
            found = own.along(own.middle, axis, np.union1d(_even(survey, axis), planes[axis, "switches"]))
            planes[axis, own.kind] = np.union1d(planes[axis, own.kind], found)
    return planes


def planes_of(survey: Survey) -> dict[tuple[int, str], np.ndarray]:
    """Their places, for each axis and kind."""
    return dict(_planes(survey))


@lru_cache(maxsize=1)
def stops_of(survey: Survey) -> Stops:
    """The times that no step may pass over. A feature that moves counts where it is strongest."""
    scope, planes = survey.problem.scope, planes_of(survey)
    axis = scope.names.coordinates.index(str(survey.time))
    low, high = survey.low[axis], survey.high[axis]
    knots = [own[bends > 0] for along, own, bends in bends_of(scope) if along == axis]
    breaks = np.unique(np.concatenate([planes[axis, "switches"], *knots]))
    passing = [
        own.along(own.closest(), axis, np.union1d(_even(survey, axis), planes[axis, "switches"]))
        for own in Watched.all(survey)
        if moves(own.switch, scope)
    ]

    def joined(kept: np.ndarray, times: np.ndarray) -> np.ndarray:
        times = np.unique(times[(low < times) & (times < high)])
        after, least = np.searchsorted(kept, times), 10 * _doubt(times, low, high)
        is_new = np.minimum(times - kept[after - 1], kept[after] - times) > least
        return np.union1d(kept, times[is_new & (np.diff(times, prepend=low) > least)])

    breaks = joined(np.array([low, high]), breaks)
    return Stops(breaks, joined(breaks, np.concatenate([planes[axis, "ramps"], *passing])))


def thresholds(survey: Survey, field: int, low: float, high: float) -> np.ndarray:
    """The values of a field, between these, at which some term switches or changes steeply."""
    problem, found = survey.problem, [np.zeros(0)]
    for own in (own for own in Watched.all(survey) if own.switch.sources.fields == {problem.fields[field]}):
        by_region = any(problem.scope.lookups[name].parts for name in own.switch.sources.coefficients)
        for region in range(len(problem.regions) if by_region else 1):
            through = own.middle + region * (np.arange(len(own.middle)) == len(survey.low))
            ends = np.union1d(np.linspace(low, high, _FIRST_CELLS + 1), np.concatenate(found))
            found.append(own.along(through, len(survey.low) + 1 + field, ends))
    return np.unique(np.concatenate(found))


def bends_of(scope: Scope) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each axis of each gridded table: its inner knots, and the most that the slope changes at each."""
    for lookup in (own for each in scope.lookups.values() for own in each.parts or [each]):
        for number, (axis, knots) in enumerate(lookup.knots(scope.known)):
            table = np.moveaxis(scope.known[lookup.name], number, -1).reshape(-1, len(knots))
            slopes = np.diff(table) / np.diff(knots)
            bends = np.abs(np.diff(slopes)).max(axis=0)
            yield axis, knots[1:-1], bends * (bends > 1e-12 * np.abs(slopes).max())


def moves(switch: Switch, scope: Scope) -> bool:
    """Whether the time and the place decide it together."""
    lookups = (
        own for n in switch.sources.coefficients for own in scope.lookups[n].parts or [scope.lookups[n]]
    )
    read = {*switch.sources.coordinates, *(scope.names.coordinates[a] for own in lookups for a in own.axes)}
    return is_placed(switch, scope) and TIME in read and axis_of(switch, scope) is None


def is_placed(switch: Switch, scope: Scope) -> bool:
    """Whether the place alone decides it."""
    by_place = switch.sources.coordinates or any(map(scope.is_local, switch.sources.coefficients))
    return bool(by_place) and not (switch.hidden or switch.sources.fields)


def axis_of(switch: Switch, scope: Scope) -> int | None:
    """The one coordinate that decides it, if there is one."""
    coordinates, _, coefficients = switch.sources
    if is_placed(switch, scope) and len(coordinates) == 1 and not any(map(scope.is_local, coefficients)):
        return scope.names.coordinates.index(min(coordinates))
    return None


def turning_values(switch: Switch, kind: str, samples: Callable[[], np.ndarray]) -> np.ndarray:
    """Those of its level at which something happens. `samples` gives the level all over the domain."""
    if kind == "ramps":
        return _RAMP if _WIDE * np.ptp(samples()) > np.diff(_RAMP).min() else np.zeros(0)
    if not switch.repeats:
        return np.zeros(1)
    low = np.floor((found := samples()).min())
    return np.arange(low, min(found.max() + 2, low + _MOST_REPEATS))


def _places(line: LevelSets, ends: np.ndarray) -> np.ndarray:
    mesh = line.cut(grid_mesh([ends], "ab")).mesh
    order = np.argsort(middles := mesh.corners.mean(axis=1)[:, 0])
    flips = np.diff(line.sides(middles[order, None], mesh.regions)) != 0
    places = mesh.corners[order].max(axis=(1, 2))[:-1][flips]
    if not line.is_ramp:
        return places
    gaps = np.diff([ends[0], *places, ends[-1]])
    return places[np.minimum(gaps[:-1], gaps[1:]) < _WIDE * np.ptp(ends)]


def _doubt(times: Any, low: float, high: float) -> Any:
    return np.minimum(_DOUBTS[0] * (high - low), _DOUBTS[1] * (times - low)) + _DOUBTS[2] * np.abs(times)


def _even(survey: Survey, axis: int) -> np.ndarray:
    """Time also has cells that shrink towards its start, where a flash may be very brief."""
    shares = np.linspace(0, 1, _FIRST_CELLS + 1)
    if survey.problem.domain.coordinates[axis] == TIME:
        shares = np.union1d(shares, 0.25 ** np.arange(5, 20))
    return np.unique(np.interp(shares, [0, 1], [survey.low[axis], survey.high[axis]]))


@partial(jax.jit, static_argnums=(0, 1, 2, 3), compiler_options={"xla_backend_optimization_level": 0})
def _levels(
    recording: Recording,
    kind: str,
    names: Names,
    lookups: tuple[Any, ...],
    constants: Mapping[str, Array],
    rows: Float[Array, "n d+1+fields"],
) -> Float[Array, "n switches"]:
    count = len(names.coordinates)

    def fetch(row: Array, key: Any) -> Any:
        if isinstance(key, str):
            return dict(lookups)[key](
                lambda leaf: jnp.asarray(constants.get(leaf, 1.0)), row[:count], row[count]
            )
        if isinstance(key, Axis):
            return row[names.coordinates.index(key.name)]
        return row[count + 1 + names.fields.index(key[0])] if key[0] in names.fields and not key[1] else 0.0

    return jax.vmap(lambda row: recording.levels_from(partial(fetch, row), kind))(rows)
