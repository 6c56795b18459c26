"""A prior on the weights of unknown fields, which would otherwise follow the readings' noise."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxpde.physics.terms import OBSERVATIONS, Term
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.network.slopes import unraveled

# How far a weight is expected to move in one stage: about the size that it has at first.
_DEVIATION = 0.3


def held_weights(model: NetworkAnsatz, terms: Sequence[Term]) -> np.ndarray:
    """The places, among all weights, of those that are held near their values at the start of a stage."""
    places = unraveled(np.arange(model.size), model.params)["unknowns"]
    fields = model.names.unknown_fields if any(term.name == OBSERVATIONS for term in terms) else ()
    leaves = jax.tree.leaves([places[name] for name in fields])
    return np.concatenate([np.zeros(0, int), *map(np.ravel, leaves)])


def stiffness(readings: Any) -> Any:
    """The scatter of the readings' weighted residuals stands for their noise, so exact ones feel no prior."""
    return (readings**2).mean() ** 0.5 / _DEVIATION
