"""Solve a problem for all values in the `Range`s of its coefficients. `jp.solve` is the door to it."""

from jaxpde.family.solution import Family
from jaxpde.family.solving import solve_family

__all__ = ["Family", "solve_family"]
