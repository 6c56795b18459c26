"""Forecasts from trajectories whose physics varies and is unknown (PIANO)."""

from jaxpde.piano import analysis
from jaxpde.piano.fitting import fit
from jaxpde.piano.model import Model
from jaxpde.piano.recipe import Recipe

__all__ = ["Model", "Recipe", "analysis", "fit"]
