"""Solve a PDE, and find its unknown coefficients, with a physics-informed network."""

from jaxpde.pinn.learning import learn_init
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.solution import Solution
from jaxpde.pinn.solving import solve
from jaxpde.pinn.start import LearnedStart
from jaxpde.pinn.verdict import Report

__all__ = ["LearnedStart", "Recipe", "Report", "Solution", "learn_init", "solve"]
