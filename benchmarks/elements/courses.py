"""The six problems of the race of elements. A case's tolerance is the error that all must reach."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.elements.parts import STEEL, held_to_kelvin, kelvin
from benchmarks.solving import courses
from benchmarks.solving.scoring import Case, Exact

YOUNG, POISSON = STEEL
SHEAR, LAME = YOUNG / (2 + 2 * POISSON), YOUNG * POISSON / (1 + POISSON) / (1 - 2 * POISSON)
# The hollow sphere's outer radius is one.
BORE, PRESSURE = 0.4, 1e8
_POINTS = 2**13


def potential(x: Any, y: Any, z: Any, sqrt: Callable = np.sqrt) -> Any:
    """That of a point beside the unit cube."""
    return 1 / sqrt((x + 0.25) ** 2 + (y - 0.4) ** 2 + (z - 0.3) ** 2)


def swelling(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> dict[str, np.ndarray]:
    """Lamé's displacements."""
    radius, load = np.sqrt(x * x + y * y + z * z), PRESSURE * BORE**3 / (1 - BORE**3)
    strain = load * (1 / (3 * LAME + 2 * SHEAR) + 1 / (4 * SHEAR * radius**3))
    return {"u": strain * x, "v": strain * y, "w": strain * z}


def _cube() -> Any:
    return jp.Box(x=(0, 1), y=(0, 1), z=(0, 1), name="faces")


def heat() -> Case:
    held = jp.Condition("faces", lambda at, c: at.u - potential(at.x, at.y, at.z, jnp.sqrt))
    problem = jp.Problem(_cube(), "u", lambda at, c: at.laplacian("u"), conditions={"faces": held})
    return Case("Heat in a cube", problem, 1e-5, Exact(_cube(), potential, count=_POINTS))


def sphere() -> Case:
    centre, around = dict.fromkeys("xyz", 0), dict.fromkeys("xyz", (-2, 2))
    domain = jp.Disk(centre, 1, name="rim") - jp.Disk(centre, BORE, name="bore")
    for axis in "xyz":
        domain -= jp.Box(**around | {axis: (-2, 0)}, name=f"across_{axis}")
    rollers = {f"across_{axis}": {field: 0} for axis, field in zip("xyz", "uvw", strict=True)}
    problem = jp.equations.elasticity(domain, *STEEL, displacements=rollers, pressures={"bore": PRESSURE})
    return Case("A hollow sphere under pressure", problem, 1e-4, Exact(domain, swelling, count=4 * _POINTS))


def force() -> Case:
    return Case(
        "Steel beside a point force", held_to_kelvin(_cube()), 1e-5, Exact(_cube(), kelvin, count=_POINTS)
    )


def _plane(name: str) -> Callable[[], Case]:
    return lambda: replace(courses.COURSES[name].case(), tolerance=1e-6)


COURSES: dict[str, Callable[[], Case]] = {name: _plane(name) for name in ("source", "corner", "kovasznay")}
COURSES |= {"heat": heat, "sphere": sphere, "force": force}
