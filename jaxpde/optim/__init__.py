"""Optimisers for any loss and any pytree."""

from jaxpde.optim.curvature import top_eigenpairs
from jaxpde.optim.gating import glo, linear_gate
from jaxpde.optim.gauss_newton import GaussNewtonState, gauss_newton_step
from jaxpde.optim.maml import maml_loss
from jaxpde.optim.soap import scale_by_soap

__all__ = [
    "GaussNewtonState",
    "gauss_newton_step",
    "glo",
    "linear_gate",
    "maml_loss",
    "scale_by_soap",
    "top_eigenpairs",
]
