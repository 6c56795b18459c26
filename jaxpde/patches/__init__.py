"""Solve a PDE with many small polynomial patches. `jp.solve` is the door to it."""

from jaxpde.patches.layout.plan import why_not_patches
from jaxpde.patches.rounds.endings import Cause
from jaxpde.patches.solving import Solved, solve_by_patches

__all__ = ["Cause", "Solved", "solve_by_patches", "why_not_patches"]
