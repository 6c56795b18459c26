"""E4 to E6: vorticity on the periodic unit square, with a hidden viscosity and force."""

from functools import partial

import numpy as np

from jaxpde.datasets.distribution import Distribution, Draw, Physics
from jaxpde.solvers import vorticity


def _stirred(
    starts: np.ndarray, times: np.ndarray, viscosity: np.ndarray, amplitude: np.ndarray | float = 0.1
) -> np.ndarray:
    diagonal = 2 * np.pi * np.indices(starts.shape[1:]).sum(axis=0) / starts.shape[1]
    force = np.multiply.outer(amplitude, np.sin(diagonal) + np.cos(diagonal))
    return vorticity(starts, times, viscosity=viscosity, force=force)


def _sheared(starts: np.ndarray, times: np.ndarray, viscosity: np.ndarray) -> np.ndarray:
    x = np.indices(starts.shape[1:])[0] / starts.shape[1]
    return vorticity(starts, times, viscosity=viscosity, force=0.1 * np.cos(8 * np.pi * x))


def _viscosities(lowest_power: int, highest_power: int) -> Draw:
    return lambda generator, n: {"viscosity": 10 ** generator.uniform(lowest_power, highest_power, n)}


def _viscosities_and_amplitudes(generator: np.random.Generator, n: int) -> Physics:
    power, amplitude = generator.uniform((-5, 0), (-2, 0.2), (n, 2)).T
    return {"viscosity": 10**power, "amplitude": amplitude}


_family = partial(
    Distribution,
    dimensions=2,
    frame_interval=0.1,
    refinement=4,
    batch=8,
    dealiased=True,
    spectrum=lambda squares: 7**1.5 * (4 * np.pi**2 * squares + 49) ** -1.25,
)
FAMILIES = {
    "e4": _family(draw=_viscosities(-5, -2), draw_unseen=_viscosities(-2, -1), solve=_stirred),
    "e5": _family(draw=_viscosities_and_amplitudes, solve=_stirred),
    "e6": _family(draw=_viscosities(-4, -2), solve=_sheared),
}
