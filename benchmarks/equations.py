"""The residuals that the peers evaluate. `slope(i, j)` and `bend(i, j)` derive field i along axis j."""

import math
from collections.abc import Callable
from typing import Any

from benchmarks.works import MODES, VISCOSITY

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
