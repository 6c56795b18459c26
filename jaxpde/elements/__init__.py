"""Solve a PDE by Galerkin elements that JAX derives from the equation as written. `jp.solve` is the door."""

from jaxpde.elements.adjoint import sensitivities
from jaxpde.elements.history.ansatz import stored_fields
from jaxpde.elements.members import ElementMembers
from jaxpde.elements.scheme import ElementScheme, jump_outside_fluxes, why_not_elements
from jaxpde.elements.stepping.scheme import SteppingScheme

__all__ = [
    "ElementMembers",
    "ElementScheme",
    "SteppingScheme",
    "jump_outside_fluxes",
    "sensitivities",
    "stored_fields",
    "why_not_elements",
]
