"""E1 to E3: flows on an interval, with a hidden force, diffusivity or kind of wall."""

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxpde.datasets.distribution import Distribution, Draw
from jaxpde.solvers import burgers, reaction_diffusion
from jaxpde.solvers.linear import WALLS

Profiles = dict[str, Callable[[np.ndarray], np.ndarray]]

_FORCES: Profiles = {
    "0": np.zeros_like,
    "1": np.ones_like,
    "cos x": np.cos,
    "cos 2x": lambda x: np.cos(2 * x),
    "cos 3x": lambda x: np.cos(3 * x),
    "sin x": np.sin,
    "sin 2x": lambda x: np.sin(2 * x),
    "sin 3x": lambda x: np.sin(3 * x),
    "tanh x": np.tanh,
    "tanh 2x": lambda x: np.tanh(2 * x),
    "tanh 3x": lambda x: np.tanh(3 * x),
    "-tanh x": lambda x: -np.tanh(x),
    "-tanh 2x": lambda x: -np.tanh(2 * x),
    "-tanh 3x": lambda x: -np.tanh(3 * x),
}
_UNSEEN_FORCES: Profiles = {"cos 4x": lambda x: np.cos(4 * x), "sin 4x": lambda x: np.sin(4 * x)}
_DIFFUSIVITIES: Profiles = {
    "1": np.ones_like,
    "2": lambda x: 2 * np.ones_like(x),
    "1 + cos x": lambda x: 1 + np.cos(x),
    "1 - cos x": lambda x: 1 - np.cos(x),
    "1 + sin x": lambda x: 1 + np.sin(x),
    "1 - sin x": lambda x: 1 - np.sin(x),
    "1 + cos 2x": lambda x: 1 + np.cos(2 * x),
    "1 - cos 2x": lambda x: 1 - np.cos(2 * x),
    "1 + sin 2x": lambda x: 1 + np.sin(2 * x),
    "1 - sin 2x": lambda x: 1 - np.sin(2 * x),
}
E1_FORCES, E2_DIFFUSIVITIES, E3_WALLS = tuple(_FORCES), tuple(_DIFFUSIVITIES), WALLS

_PI = 3.14  # as in the authors' data, where the paper prints pi


def _tenth_of(profiles: Profiles, chosen: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: 0.1 * np.stack([profile(x) for profile in profiles.values()])[chosen]


def _forced(starts: np.ndarray, times: np.ndarray, force: np.ndarray) -> np.ndarray:
    profile = _tenth_of(_FORCES | _UNSEEN_FORCES, force)
    return burgers(starts, times, extent=(-_PI, _PI), diffusivity=0.1, force=profile)


def _unevenly_diffused(starts: np.ndarray, times: np.ndarray, diffusivity: np.ndarray) -> np.ndarray:
    return burgers(starts, times, extent=(-_PI, _PI), diffusivity=_tenth_of(_DIFFUSIVITIES, diffusivity))


def _walled(starts: np.ndarray, times: np.ndarray, walls: np.ndarray) -> np.ndarray:
    solve = partial(
        reaction_diffusion,
        starts,  # all of them for each kind of wall, which is cheaper than compiling for each count
        times,
        extent=(0, 1),
        diffusivity=0.1,
        growth=0.1,
        force=lambda x: 0.1 * np.sin(2 * _PI * x),
        wall_value=0.2,
    )
    return np.stack([solve(walls=kind) for kind in WALLS])[walls, np.arange(len(starts))]


def _one_of(name: str, count: int, first: int = 0) -> Draw:
    return lambda generator, n: {name: first + generator.integers(count, size=n)}


_family = partial(
    Distribution,
    dimensions=1,
    frame_interval=0.025,
    refinement=2,
    batch=50,  # small enough to stay in the processor's cache
    spectrum=lambda squares: np.sqrt(54) / (4 * np.pi**2 * squares + 9),
)
FAMILIES = {
    "e1": _family(
        draw=_one_of("force", len(_FORCES)),
        draw_unseen=_one_of("force", len(_UNSEEN_FORCES), first=len(_FORCES)),
        solve=_forced,
    ),
    "e2": _family(draw=_one_of("diffusivity", len(_DIFFUSIVITIES)), solve=_unevenly_diffused),
    "e3": _family(draw=_one_of("walls", len(WALLS)), solve=_walled),
}
