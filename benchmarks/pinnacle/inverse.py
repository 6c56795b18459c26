"""The cases that seek a coefficient from noisy readings. The score is the coefficient's error alone.

The field's values at the start and on the edge are not given, so they are stated as unknowns too.
"""

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.pinnacle.cases import case
from benchmarks.solving.scoring import SIDES, Case, reference_file

NOISE = 0.1


def spreading(at, c):
    """div(a grad u)."""
    return at.d(lambda at: c["a"] * at.u_x, "x") + at.d(lambda at: c["a"] * at.u_y, "y")


def sines(x, y, library):
    """sin(pi x) sin(pi y), and its two slopes."""
    sin_x, sin_y = library.sin(np.pi * x), library.sin(np.pi * y)
    return sin_x * sin_y, np.pi * library.cos(np.pi * x) * sin_y, np.pi * sin_x * library.cos(np.pi * y)


def poisson(seed: int = 0) -> Case:
    """The source is derived afresh, since PINNacle's has two wrong signs."""

    def conductivity(x, y):
        return 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2)

    def source(x, y):
        a, (u, u_x, u_y) = conductivity(x, y), sines(x, y, jnp)
        return 2 * np.pi**2 * a * u + a**2 * ((4 * x - 2) * u_x + (4 * y - 2) * u_y)

    x, y = np.reshape(np.meshgrid(*2 * [np.linspace(0, 1, 50)]), (2, -1))
    readings = sines(x, y, np)[0] + NOISE * np.random.default_rng(seed).normal(size=len(x))
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u",),
        coefficients={
            "a": jp.Unknown(1.0, positive=True, of=("x", "y")),
            "rim": jp.Unknown(0.0, of=("x", "y")),
        },
        residual=lambda at, c: spreading(at, c) + source(at.x, at.y),
        conditions={
            "edge": jp.Condition(SIDES, lambda at, c: c["a"] - conductivity(at.x, at.y)),
            "rim": jp.Condition(SIDES, lambda at, c: at.u - c["rim"]),
        },
        observations={"x": x, "y": y, "u": readings},
    )
    return case("Poisson, inverse (changed)", problem, 5.3e-3, lambda x, y: {"a": conductivity(x, y)}, gain=1)


def heat(seed: int = 0) -> Case:
    def source(x, y, t):
        s, s_x, s_y = sines(x, y, jnp)
        return jnp.exp(-t) * (2 * np.pi**2 * (2 + s) * s - s - s_x**2 - s_y**2)

    x, y, t = np.loadtxt(reference_file("pinnacle/heatinv_points.dat")).T
    readings = np.exp(-t) * sines(x, y, np)[0] + NOISE * np.random.default_rng(seed).normal(size=len(x))
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), y=(-1, 1), t=(0, 1)),
        fields=("u",),
        coefficients={
            "a": jp.Unknown(1.0, positive=True, of=("x", "y")),
            "start": jp.Unknown(0.0, of=("x", "y")),
            "rim": jp.Unknown(0.0, of=("x", "y", "t")),
        },
        residual=lambda at, c: at.u_t - spreading(at, c) - source(at.x, at.y, at.t),
        conditions={
            "edge": jp.Condition(SIDES, lambda at, c: c["a"] - 2),
            "start": jp.Condition("t_min", lambda at, c: at.u - c["start"]),
            "rim": jp.Condition(SIDES, lambda at, c: at.u - c["rim"]),
        },
        observations={"x": x, "y": y, "t": t, "u": readings},
    )
    return case("Heat, inverse", problem, 5e-2, lambda x, y, t: {"a": 2 + sines(x, y, np)[0]}, gain=1)
