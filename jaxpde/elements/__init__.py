"""Solve a PDE by Galerkin elements that JAX derives from the equation as written. `jp.solve` is the door."""

from jaxpde.elements.adjoint import sensitivities
from jaxpde.elements.history.ansatz import stored_fields
from jaxpde.elements.members import members_of
from jaxpde.elements.scheme import ElementScheme, jump_outside_fluxes, why_not_elements
from jaxpde.elements.stepping.scheme import SteppingScheme
from jaxpde.elements.tangents import has_too_many_numbers

__all__ = [
    "ElementScheme",
    "SteppingScheme",
    "has_too_many_numbers",
    "jump_outside_fluxes",
    "members_of",
    "sensitivities",
    "stored_fields",
    "why_not_elements",
]
