"""Solve a PDE, and find its unknown coefficients, with a physics-informed network."""

from jaxpde.pinn import diagnostics
from jaxpde.pinn.lein.learning import learn_init
from jaxpde.pinn.lein.start import LearnedStart
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.solving import solve, solve_many
from jaxpde.solution.solution import Solution
from jaxpde.solution.verdict import Report

__all__ = ["LearnedStart", "Recipe", "Report", "Solution", "diagnostics", "learn_init", "solve", "solve_many"]
