"""A solved problem and the verdict on it, whichever method made it."""

from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report

__all__ = ["Report", "Solution"]
