"""Solve, identify and forecast families of PDEs in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpde import datasets, equations, metrics, nn, optim, piano, pinn, plot, solvers
    from jaxpde.data.observations import read_observations
    from jaxpde.data.readers import read_trajectories
    from jaxpde.data.trajectories import Trajectories
    from jaxpde.discovery.law import Law
    from jaxpde.discovery.search import discover
    from jaxpde.geometry.domain import Box
    from jaxpde.geometry.reading import read_domain
    from jaxpde.geometry.shapes import Cylinder, Disk, Polygon
    from jaxpde.loading import load
    from jaxpde.modal import modes
    from jaxpde.physics.coefficients import ByRegion, Range, Table
    from jaxpde.physics.conditions import Condition, Integral, Interface, Periodic
    from jaxpde.physics.fields import Field
    from jaxpde.physics.problem import Problem
    from jaxpde.physics.unknowns import Unknown
    from jaxpde.piano.steady.learning import learn_operator
    from jaxpde.solution import Solution
    from jaxpde.solving import solve
    from jaxpde.training.loop import DivergenceError

__version__ = "0.2.0"

__all__ = [
    "Box",
    "ByRegion",
    "Condition",
    "Cylinder",
    "Disk",
    "DivergenceError",
    "Field",
    "Integral",
    "Interface",
    "Law",
    "Periodic",
    "Polygon",
    "Problem",
    "Range",
    "Solution",
    "Table",
    "Trajectories",
    "Unknown",
    "datasets",
    "discover",
    "equations",
    "learn_operator",
    "load",
    "metrics",
    "modes",
    "nn",
    "optim",
    "piano",
    "pinn",
    "plot",
    "read_domain",
    "read_observations",
    "read_trajectories",
    "solve",
    "solvers",
]

# Names resolve on first use, so that `jaxpde --help` does not wait for JAX.
_HOMES = {
    "Box": "geometry.domain",
    "ByRegion": "physics.coefficients",
    "Condition": "physics.conditions",
    "Cylinder": "geometry.shapes",
    "Disk": "geometry.shapes",
    "DivergenceError": "training.loop",
    "Field": "physics.fields",
    "Integral": "physics.conditions",
    "Interface": "physics.conditions",
    "Law": "discovery.law",
    "Periodic": "physics.conditions",
    "Polygon": "geometry.shapes",
    "Problem": "physics.problem",
    "Range": "physics.coefficients",
    "Solution": "solution",
    "Table": "physics.coefficients",
    "Trajectories": "data.trajectories",
    "Unknown": "physics.unknowns",
    "discover": "discovery.search",
    "learn_operator": "piano.steady.learning",
    "load": "loading",
    "modes": "modal",
    "read_domain": "geometry.reading",
    "read_observations": "data.observations",
    "read_trajectories": "data.readers",
    "solve": "solving",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxpde.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"jaxpde.{name}")
    raise AttributeError(f"module 'jaxpde' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
