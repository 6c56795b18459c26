"""The planes across which a term switches or changes steeply, from each switch's own condition.

Sampling the term would miss a flash or a thin layer. The condition passes smoothly through the place.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.mesh.levels import LevelSets
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms.recording import Axis, Recording
from jaxpde.physics.terms.scope import Scope
from jaxpde.physics.terms.switches import Switch

KINDS = "switches", "ramps"
# A ramp, such as tanh or exp, has done its changing beyond these levels.
_RAMP = np.array([-16.0, -5.0, 0.0, 5.0, 16.0])
# One that takes more than this share of the domain for a step between them needs no help to be seen.
_WIDE = 0.03
_MOST_REPEATS, _FIRST_CELLS, _CHUNK = 8192, 256, 2048


def planes_of(survey: Survey) -> dict[tuple[int, str], np.ndarray]:
    """Their places, for each axis and kind."""
    problem, scope = survey.problem, survey.problem.scope
    planes = {(axis, kind): np.zeros(0) for kind in KINDS for axis in range(len(survey.low))}
    for recording in dict.fromkeys(term.formula.recording for term in problem.stated if term.formula):
        for kind in KINDS:
            for number, switch in enumerate(recording.watched(kind)):
                if (axis := axis_of(switch, scope)) is None:
                    continue
                level = partial(_level, survey, recording, kind, number, axis)
                even = np.linspace(survey.low[axis], survey.high[axis], _FIRST_CELLS + 1)
                line = LevelSets(level, turning_values(switch, kind, partial(level, even)), kind == "ramps")
                if not len(line.values):
                    continue
                # A level may itself jump where an earlier switch flips.
                found = _places(line, np.union1d(even, planes[axis, "switches"]))
                planes[axis, kind] = np.union1d(planes[axis, kind], found)
    return planes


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


def _level(
    survey: Survey, recording: Recording, kind: str, number: int, axis: int, places: np.ndarray, _: Any = None
) -> np.ndarray:
    points = np.tile((survey.low + survey.high) / 2, (len(places) // _CHUNK + 1, _CHUNK, 1))
    points.reshape(-1, len(survey.low))[: len(places), axis] = places.ravel()
    scope = survey.problem.scope
    lookups = tuple(scope.lookups.items())
    found = [
        _levels(recording, kind, scope.names.coordinates, lookups, survey.constants, own) for own in points
    ]
    return np.nan_to_num(np.concatenate(found)[: len(places), number])


@partial(jax.jit, static_argnums=(0, 1, 2, 3), compiler_options={"xla_backend_optimization_level": 0})
def _levels(
    recording: Recording,
    kind: str,
    coordinates: tuple[str, ...],
    lookups: tuple[Any, ...],
    constants: Mapping[str, Array],
    points: Float[Array, "n d"],
) -> Float[Array, "n switches"]:
    def fetch(point: Array, key: Any) -> Any:
        if isinstance(key, str):
            return dict(lookups)[key](
                lambda leaf: jnp.asarray(constants.get(leaf, 1.0)), point, jnp.zeros(())
            )
        return point[coordinates.index(key.name)] if isinstance(key, Axis) else 0.0

    return jax.vmap(lambda point: recording.levels_from(partial(fetch, point), kind))(points)
