"""Generators of the PIANO paper's data sets."""

from jaxpde.datasets.generation import generate
from jaxpde.datasets.intervals import E1_FORCES, E2_DIFFUSIVITIES, E3_WALLS

__all__ = ["E1_FORCES", "E2_DIFFUSIVITIES", "E3_WALLS", "generate"]
