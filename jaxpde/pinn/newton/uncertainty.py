"""Standard errors of the unknown constants, from the fit's linearisation."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxpde.optim.gauss_newton import gauss_newton_matrix
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.physics.terms.rows import Rows
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.rounds import LeastSquares, NewtonStage
from jaxpde.pinn.run import Run
from jaxpde.solution.uncertainty import standard_error

_MOST_FREE_WEIGHTS = 5500
_RIDGE = 1e-15
# Among more readings than this, those that the fit uses up make little difference to their scatter.
_FEW_READINGS = 256

Path = tuple[str, ...]


def standard_errors(problem: Formulation, model: NetworkAnsatz, run: Run) -> dict[str, float]:
    """How far each unknown would move, with the network following it, under residuals drawn anew."""
    sought = [s for s in model.unknowns if not s.of]
    if not sought:
        return {}
    free = _free_paths(model)
    stage = NewtonStage(problem, model, run, "standard errors")
    found = stage.examine(model.params, 0, 1)
    rows = stage.rows(found, 0)
    residuals, responses, used = jax.device_get(
        _responses(stage.algorithm, rows, free, tuple(s.name for s in sought))
    )
    errors, values = {}, {name: abs(float(value)) for name, value in model.constants().items()}
    for number, (name, positive, _) in enumerate(sought):
        unit = values[name] if positive else float(model.scales.step[name])
        size = unit if positive else found.size_of(name)
        response = {term: part[number] for term, part in responses.items()}
        errors[name] = unit * standard_error(
            residuals, response, rows.get(OBSERVATIONS), max(len(sought), used), size / unit
        )
    return errors


def _free_paths(model: NetworkAnsatz) -> tuple[Path, ...]:
    """The unknowns and, from the output back, as much of the network as the memory allows."""
    room, paths = _MOST_FREE_WEIGHTS, []
    for path, leaf in sorted(traverse_util.flatten_dict(model.params).items(), reverse=True):
        if path[0] == "unknowns" or np.size(leaf) <= room:
            room -= np.size(leaf)
            paths.append(path)
    return tuple(paths)


@partial(jax.jit, static_argnums=(2, 3))
def _responses(
    fit: LeastSquares, rows: Mapping[str, Rows], free: tuple[Path, ...], names: tuple[str, ...]
) -> tuple[dict[str, Array], dict[str, Array], Any]:
    """The weighted residuals, and their change when one unknown moves by one and all else adjusts.

    Last is the number of readings that the fit uses up, on its unknowns and on any missing conditions.
    """
    leaves = traverse_util.flatten_dict(fit.model.params)
    weights, unravel = ravel_pytree({path: leaves[path] for path in free})

    def of_free(function: Any, weights: Array, row: Any) -> Array:
        return function(traverse_util.unflatten_dict(leaves | unravel(weights)), row)

    blocks = {name: (partial(of_free, function), own) for name, (function, own) in fit.blocks(rows).items()}
    index = jnp.arange(len(weights), dtype=weights.dtype)
    units = jnp.stack([index == unravel(index)["unknowns", name] for name in names]).astype(weights.dtype)
    matrix = gauss_newton_matrix(blocks, weights)
    # An unknown that ends far from its guess has a huge entry, which must not stiffen the rest.
    diagonal = jnp.diag(matrix)
    ridge = _RIDGE * jnp.diag(jnp.maximum(diagonal, diagonal @ (1 - units.sum(axis=0))))
    factor = jax.lax.linalg.cholesky(matrix + ridge, symmetrize_input=False)
    residuals, respond = jax.linearize(
        lambda w: {name: jax.vmap(function, (None, 0))(w, own) for name, (function, own) in blocks.items()},
        weights,
    )
    moves = jax.scipy.linalg.cho_solve((factor, True), units.T).T
    used: Any = 0
    if OBSERVATIONS in residuals and residuals[OBSERVATIONS].size <= _FEW_READINGS:
        function, own = blocks[OBSERVATIONS]
        slopes = jax.vmap(jax.jacrev(function), (None, 0))(weights, own).reshape(-1, len(weights))
        used = jnp.sum(jax.scipy.linalg.solve_triangular(factor, slopes.T, lower=True) ** 2)
    return residuals, jax.vmap(respond)(moves / jnp.sum(moves * units, axis=1, keepdims=True)), used
