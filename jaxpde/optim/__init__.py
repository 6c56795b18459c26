"""Optimisers for any loss and any pytree."""

from jaxpde.optim.gating import glo, linear_gate
from jaxpde.optim.maml import maml_loss

__all__ = ["glo", "linear_gate", "maml_loss"]
