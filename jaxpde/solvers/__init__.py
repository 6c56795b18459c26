"""Classical solvers that make training data."""

from jaxpde.solvers.finite_differences import burgers

__all__ = ["burgers"]
