"""Ready-made problems, with their exact solutions for scoring."""

from jaxpde.equations.flows import navier_stokes
from jaxpde.equations.waves import convection, convection_solution, helmholtz, helmholtz_solution

__all__ = ["convection", "convection_solution", "helmholtz", "helmholtz_solution", "navier_stokes"]
