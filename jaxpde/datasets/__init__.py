"""Trajectories to learn from: ready-made data sets, and the solutions of your own problems."""

from jaxpde.datasets.generation import generate
from jaxpde.datasets.intervals import E1_FORCES, E2_DIFFUSIVITIES, E3_WALLS
from jaxpde.datasets.simulation import simulate

__all__ = ["E1_FORCES", "E2_DIFFUSIVITIES", "E3_WALLS", "generate", "simulate"]
