"""The derivatives of an integral of a solution in all the coefficients, by an adjoint solve."""

from jaxpde.patches.sensitivity.rounds import sensitivities

__all__ = ["sensitivities"]
