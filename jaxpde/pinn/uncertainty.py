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
from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.pinn.model import Model
from jaxpde.pinn.points import Rows
from jaxpde.pinn.rounds import LeastSquares, Stage
from jaxpde.pinn.run import Run
from jaxpde.pinn.sensitivity import natural_size

_MOST_FREE_WEIGHTS = 5500
_RIDGE = 1e-15

Path = tuple[str, ...]


def standard_errors(problem: Problem, model: Model, run: Run) -> dict[str, float]:
    """How far each unknown would move, with the network following it, under residuals drawn anew.

    It is infinite where moving the unknown by its own size costs no more than the fit's own error.
    """
    sought = [s for s in model.sought if not s.of]
    if not sought:
        return {}
    free = _free_paths(model)
    stage = Stage(problem, model, run, "standard errors")
    found = stage.examine(model.params, 0, 1)
    rows = stage.rows(found, 0)
    residuals, responses = jax.device_get(
        _responses(LeastSquares.of(problem, model), rows, free, tuple(s.name for s in sought))
    )
    physics = sum(np.sum(part**2) for name, part in residuals.items() if name != OBSERVATIONS)
    scatter = {name: part**2 for name, part in residuals.items()}
    if OBSERVATIONS in rows:  # one noise level for each field, less the freedom that the unknowns took
        seen = rows[OBSERVATIONS]["seen"]
        freedom = max(seen.sum() - len(sought), 1) / seen.sum()
        scatter[OBSERVATIONS] = seen * scatter[OBSERVATIONS].sum(0) / np.maximum(seen.sum(0), 1) / freedom

    errors, values = {}, {name: float(value) for name, value in model.constants().items()}
    for number, s in enumerate(sought):
        effect = sum(np.sum(part[number] ** 2) for part in responses.values())
        variance = sum(np.sum(part[number] ** 2 * scatter[name]) for name, part in responses.items())
        unit = values[s.name] if s.positive else model.scales.step[s.name]
        move = (
            1
            if s.positive
            else max(abs(values[s.name]), natural_size(s.name, found.parts, found.yardstick)) / unit
        )
        determined = effect * move**2 > 10 * physics + 1e-18
        errors[s.name] = float(abs(unit) * np.sqrt(variance) / effect) if determined else np.inf
    return errors


def _free_paths(model: Model) -> tuple[Path, ...]:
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
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The weighted residuals, and their change when one unknown moves by one and all else adjusts."""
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
    return residuals, jax.vmap(respond)(moves / jnp.sum(moves * units, axis=1, keepdims=True))
