"""Solve a PDE by Galerkin elements that JAX derives from the equation as written. `jp.solve` is the door."""

from jaxpde.elements.scheme import ElementScheme, jump_outside_fluxes, why_not_elements

__all__ = ["ElementScheme", "jump_outside_fluxes", "why_not_elements"]
