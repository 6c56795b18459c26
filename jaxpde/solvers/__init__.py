"""Classical solvers that make training data."""

from jaxpde.solvers.cylinder import Wake, cylinder_wake
from jaxpde.solvers.finite_differences import burgers
from jaxpde.solvers.flow import vorticity
from jaxpde.solvers.linear import reaction_diffusion

__all__ = ["Wake", "burgers", "cylinder_wake", "reaction_diffusion", "vorticity"]
