"""Solve a PDE with many small polynomial patches. `jp.solve` is the door to it."""

from jaxpde.patches.layout.layout import why_not_patches
from jaxpde.patches.members import PatchMembers
from jaxpde.patches.scheme import solve_by_patches
from jaxpde.patches.sensitivity import sensitivities

__all__ = ["PatchMembers", "sensitivities", "solve_by_patches", "why_not_patches"]
