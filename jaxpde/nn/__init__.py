"""Flax modules. Fields are laid out as (batch, *space, channels)."""

from jaxpde.nn.encoder import Encoder
from jaxpde.nn.ffno import FFNO
from jaxpde.nn.fno import FNO
from jaxpde.nn.gated import GatedEncoder, GatedOperator
from jaxpde.nn.lordnet import LordNet
from jaxpde.nn.mlp import MLP
from jaxpde.nn.mwt import MWT
from jaxpde.nn.slices import SliceEncoder, SliceOperator
from jaxpde.nn.spectral import DyConv, SpectralConv
from jaxpde.nn.unet import UNet

__all__ = [
    "FFNO",
    "FNO",
    "MLP",
    "MWT",
    "DyConv",
    "Encoder",
    "GatedEncoder",
    "GatedOperator",
    "LordNet",
    "SliceEncoder",
    "SliceOperator",
    "SpectralConv",
    "UNet",
]
