"""Ready-made problems, the quantities to ask of them, and exact solutions for scoring."""

from jaxpde.equations.flows import flow, fluid_force, navier_stokes, steady_flow
from jaxpde.equations.heat import conduction
from jaxpde.equations.solids import elasticity, stress, traction, vibration, von_mises
from jaxpde.equations.waves import convection, convection_solution, helmholtz, helmholtz_solution

__all__ = [
    "conduction",
    "convection",
    "convection_solution",
    "elasticity",
    "flow",
    "fluid_force",
    "helmholtz",
    "helmholtz_solution",
    "navier_stokes",
    "steady_flow",
    "stress",
    "traction",
    "vibration",
    "von_mises",
]
