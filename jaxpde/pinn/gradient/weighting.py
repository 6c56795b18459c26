"""The weight on the equation that `Recipe.paper()` takes from the problem, since the paper gives none."""

from collections.abc import Sequence

import numpy as np

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import Equation
from jaxpde.pinn.network.survey import sampled_problem
from jaxpde.pinn.recipe import Recipe
from jaxpde.pinn.run import stream


def weights_for(recipe: Recipe, members: Sequence[Formulation]) -> dict[str, float]:
    """A large source would drown the conditions, so the residual is divided by its order of magnitude.

    Whole orders keep the weight the same over much of a family, and so between a start and a fit from it.
    A residual that is scaled already needs no more.
    """
    weights = dict(recipe.weights)
    for name in () if recipe.auto_scale else recipe._lowered:
        weights[name] = min(float(weights[name]), 1 / 100 ** _order(members, name))
    return weights


def _order(members: Sequence[Formulation], name: str) -> int:
    """Of the largest root mean square that the residual has where every field is zero."""
    sizes = [1.0]
    for member in members:
        sampled, zero = sampled_problem(member, stream(0, "weights")), np.zeros(len(member.fields))
        for term in (term for term in sampled.rows if isinstance(term, Equation) and term.name == name):
            residuals = sampled.at(term, sampled.uniform(term, zero)).residuals
            sizes.append(np.sqrt(np.mean(np.sum(residuals**2, axis=1))))
    return int(np.log10(max(sizes)))
