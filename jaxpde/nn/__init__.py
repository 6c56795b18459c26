"""Flax modules. Fields are laid out as (batch, *space, channels)."""

from jaxpde.nn.encoder import Encoder
from jaxpde.nn.fno import FNO
from jaxpde.nn.mlp import MLP
from jaxpde.nn.spectral import DyConv, SpectralConv

__all__ = ["FNO", "MLP", "DyConv", "Encoder", "SpectralConv"]
