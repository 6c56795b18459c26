"""The residuals that the peers evaluate. `slope(i, j)` and `bend(i, j)` derive field i along axis j."""

import math
from collections.abc import Callable
from typing import Any

from benchmarks.works import BETA, MODES, VISCOSITY

_WIDENING = 20


def helmholtz(x: Any, y: Any, u: Any, bend: Callable, sin: Callable, modes: Any = MODES) -> Any:
    wave_x, wave_y = math.pi * modes[0], math.pi * modes[1]
    return bend(0, 0) + bend(0, 1) + u - (1 - wave_x**2 - wave_y**2) * sin(wave_x * x) * sin(wave_y * y)


def navier_stokes(u: Any, v: Any, slope: Callable, bend: Callable) -> list[Any]:
    """For the fields u, v and p over t, x and y."""
    momenta = [
        slope(i, 0)
        + u * slope(i, 1)
        + v * slope(i, 2)
        + slope(2, i + 1)
        - VISCOSITY * (bend(i, 1) + bend(i, 2))
        for i in (0, 1)
    ]
    return [*momenta, slope(0, 1) + slope(1, 2)]


def scaled_residual(name: str, x: Any, y: Any, u: Any, slope: Callable, bend: Callable, sin: Callable) -> Any:
    """A sprint's equation, divided by the size of its terms."""
    if name == "helmholtz":
        return helmholtz(x, y, u, bend, sin) / (math.pi * math.hypot(*MODES)) ** 2
    return slope(0, 1) / BETA + slope(0, 0)


def features(name: str, x: Any, y: Any, library: Any) -> list[Any]:
    """A sprint's three inputs: periodic in x for convection, and widened to give a new network waves."""
    if name == "helmholtz":
        return [_WIDENING * x, _WIDENING * y, 0 * x]
    return [library.sin(x), library.cos(x), _WIDENING * (2 * y - 1)]


def constrained(name: str, x: Any, y: Any, output: Any, library: Any) -> Any:
    """A sprint's field, which meets the walls or the start exactly."""
    if name == "helmholtz":
        return (1 - x**2) * (1 - y**2) * output
    return library.sin(x) + library.tanh(_WIDENING * y) * output
