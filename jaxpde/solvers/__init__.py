"""Classical solvers that make training data."""

from jaxpde.solvers.cylinder import Wake, cylinder_wake
from jaxpde.solvers.finite_differences import burgers
from jaxpde.solvers.linear import reaction_diffusion
from jaxpde.solvers.spectral import vorticity

__all__ = ["Wake", "burgers", "cylinder_wake", "reaction_diffusion", "vorticity"]
