"""A fit's error, from solving the linearised problem for it with a second and wider network.

The slopes of that network in its weights are the basis, so that one linear solve replaces its training.
"""

from functools import partial
from itertools import chain, repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from scipy import linalg

from jaxpde.nn.mlp import MLP
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales.linearised import Linearised
from jaxpde.physics.terms import OBSERVATIONS, share_points
from jaxpde.physics.terms.rows import Rows, in_chunks
from jaxpde.pinn.network.model import NetworkAnsatz, cast
from jaxpde.pinn.network.seeding import WIDTHS, widen
from jaxpde.pinn.network.slopes import write_slopes
from jaxpde.pinn.verdict.perturbation import weighted_rows
from jaxpde.solution.examination import relative_errors

# The solve cannot be stopped. It takes this long for so many weights, and grows with their cube.
SECONDS_TO_ESTIMATE, _WEIGHTS_IN_THAT_TIME, _MOST_WEIGHTS = 15.0, 2700, 4000
SECONDS_TO_COMPILE = 4.0
_MORE_UNITS = 12
# New units are joined this weakly: their weights then have slopes, and the old weights keep theirs.
_FAINT = 1e-5
# The share of the rows that the solve never sees, on which the residual that it leaves is measured.
_HELD_OUT = 0.2
_ROWS_PER_WEIGHT, _ROWS_AT_ONCE = 3, 512
# Keeps the solve from using functions that differ by little more than rounding.
_RIDGE = 1e-10
# A correction that leaves more of the residual than this has not found the error.
_MOST_LEFT = 0.9
# No correction lowers a relative residual as small as this, which is then the error itself.
_ROUNDING = 1e-11


def estimate_error(
    problem: Formulation, model: NetworkAnsatz, seconds: float, rng: np.random.Generator
) -> dict[str, float] | None:
    """Of each field, relative to its variation. None if the second network cannot resolve it."""
    second, terms = _second_network(model, rng), model.terms_to_fit(problem)
    affordable = _WEIGHTS_IN_THAT_TIME * ((seconds - SECONDS_TO_COMPILE) / SECONDS_TO_ESTIMATE) ** (1 / 3)
    free = np.sort(rng.permutation(second.size)[: int(min(affordable, _MOST_WEIGHTS))])
    inside = _ROWS_PER_WEIGHT * len(free) // terms[0].size
    found = model.examine(problem, rng, share_points(problem, terms, inside, inside * 2 // 3, inside))
    fitted, held, readings = [], [], None
    for part in found.parts:
        rows = weighted_rows(part, found, _changes(second, part, free), problem.scope.sought)
        if part.term.name == OBSERVATIONS:
            readings = rows
        else:
            count = len(rows) - int(_HELD_OUT * len(rows))
            fitted.append(rows[:count])
            held.append(rows[count:] if count < len(rows) else rows)
    unseen = np.concatenate(held)
    residual = float(np.linalg.norm(unseen[:, -1]))
    if readings is not None:
        # Each side counts by the inverse of its scatter, so that noise cannot bend the physics.
        fitted.append(readings * residual / max(float(np.linalg.norm(readings[:, -1])), residual, 1e-300))
    step = _least_squares(fitted)
    left = np.linalg.norm(unseen[:, :-1] @ step + unseen[:, -1]) / max(residual, 1e-300)
    if not (left < _MOST_LEFT or residual < _ROUNDING):
        return None

    def correction(points: np.ndarray) -> np.ndarray:
        return in_chunks(partial(_correction, second, free, step[: len(free)]), points)

    errors = relative_errors(problem, model, correction, model.floors)
    # If the error that remains is the same share of the whole as the residual that remains, this bounds it.
    found_share = float(1 - left) if left < _MOST_LEFT else 1.0
    return {name: error / found_share for name, error in errors.items()}


def _second_network(model: NetworkAnsatz, rng: np.random.Generator) -> NetworkAnsatz:
    """The fit's own, widened if it is the built-in one. A fresh network resolves far less of the error."""
    if isinstance(model.network, MLP) and model.network.waves:
        least = chain(WIDTHS[2], repeat(0))
        model = widen(model, tuple(max(own + _MORE_UNITS, next(least)) for own in model.network.hidden), rng)
        joined = jax.tree.map(
            lambda w: np.where(w == 0, _FAINT * rng.normal(size=w.shape), w), model.params["network"]
        )
        model = model.with_params(model.params | {"network": joined})
    return jax.device_put(cast(model, "float64"))


def _least_squares(blocks: list[np.ndarray]) -> np.ndarray:
    """The combination of the other columns that best cancels the last, by QR."""
    norms = np.sqrt(sum(np.sum(block[:, :-1] ** 2, axis=0) for block in blocks))
    ridge = _RIDGE * np.where(norms > 0, norms, 1)[:, None] * np.eye(len(norms), len(norms) + 1)
    factor: Any = np.linalg.qr(np.concatenate([*blocks, ridge]), "r")
    return -linalg.solve_triangular(factor[:-1, :-1], factor[:-1, -1])


def _changes(second: NetworkAnsatz, part: Linearised, free: np.ndarray) -> Float[np.ndarray, "n size free"]:
    def of_some(batch: tuple[np.ndarray, Rows]) -> np.ndarray:
        slopes, rows = batch
        write_slopes(second, part.term, rows, slopes, block := np.zeros((*slopes.shape[:2], second.size)))
        return block[..., free]

    return in_chunks(of_some, (part.slopes, part.rows), _ROWS_AT_ONCE)


@jax.jit
def _correction(second: NetworkAnsatz, free: Array, step: Array, points: Array) -> Float[Array, "n fields"]:
    weights, unravel = ravel_pytree(second.params)
    reads = [(name, ()) for name in second.names.fields]

    def fields(weights: Array) -> Array:
        return jax.vmap(partial(second.with_params(unravel(weights)).read, reads))(points)

    return jax.jvp(fields, (weights,), (jnp.zeros_like(weights).at[free].set(step),))[1]
