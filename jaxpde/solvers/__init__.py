"""Classical solvers that make training data."""

from jaxpde.solvers.finite_differences import burgers
from jaxpde.solvers.linear import reaction_diffusion
from jaxpde.solvers.spectral import vorticity

__all__ = ["burgers", "reaction_diffusion", "vorticity"]
