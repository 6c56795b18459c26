"""Learning-rate annealing (Wang, Teng and Perdikaris 2021): loss weights that balance the gradients."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxpde.physics.terms import EQUATION

ANNEAL_EVERY = 10
_MEMORY = 0.9


def annealed(weights: Mapping[str, Array], gradients: Mapping[str, Any], damped: bool) -> dict[str, Array]:
    """Move each weight towards the equation's largest gradient over its own term's mean gradient.

    `damped` follows the authors' code, which differentiates the term with its weight on. The weight then
    settles near the square root of that ratio.
    """
    largest = jnp.stack([matrix.max() for matrix in _matrices(gradients[EQUATION])]).max()
    updated = {}
    for name, weight in weights.items():
        mean = jnp.stack([matrix.mean() for matrix in _matrices(gradients[name])]).mean()
        target = largest / (mean * weight if damped else mean)
        updated[name] = jnp.where(jnp.isfinite(target), _MEMORY * weight + (1 - _MEMORY) * target, weight)
    return updated


def _matrices(gradient: Any) -> list[Array]:
    """The magnitudes without the biases, unless a network has nothing else."""
    leaves = [jnp.abs(leaf) for leaf in jax.tree.leaves(gradient["network"])]
    return [leaf for leaf in leaves if leaf.ndim > 1] or leaves
