"""Solve a PDE with many small polynomial patches. `jp.solve` is the door to it."""

from jaxpde.patches.checking import check_by_patches
from jaxpde.patches.layout.plan import why_not_patches
from jaxpde.patches.rounds.endings import Cause
from jaxpde.patches.solving import Solved, solve_by_patches

__all__ = ["Cause", "Solved", "check_by_patches", "solve_by_patches", "why_not_patches"]
