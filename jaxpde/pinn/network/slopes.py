"""The slopes of a term's residuals in a network's weights, as a dense array on the host."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxpde.physics.terms import Term
from jaxpde.physics.terms.rows import Row, Rows, in_chunks
from jaxpde.pinn.network import host
from jaxpde.pinn.network.model import NetworkAnsatz

_ROWS_AT_ONCE = 128


def raveled(params: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def unraveled(flat: np.ndarray, params: Any) -> dict[str, Any]:
    """Views like the `params`, of an array whose last axis is the weights."""
    leaves, tree = jax.tree.flatten(params)
    pieces = np.split(flat, np.cumsum([np.size(leaf) for leaf in leaves])[:-1], axis=-1)
    return jax.tree.unflatten(
        tree,
        [own.reshape(flat.shape[:-1] + np.shape(leaf)) for own, leaf in zip(pieces, leaves, strict=True)],
    )


def write_slopes(
    model: NetworkAnsatz,
    term: Term,
    rows: Rows,
    slopes: Float[np.ndarray, "n size reads"],
    zeros: Float[np.ndarray, "n size weights"],
) -> None:
    """Carry `slopes` in the term's reads back to the weights. Those in unknown constants stay zero."""
    if not model.suits_host:
        zeros[:] = in_chunks(partial(_compiled, term, jax.device_put(model)), (slopes, rows), _ROWS_AT_ONCE)
        return
    for number, (place, mixing) in enumerate(_places(term, rows)):
        own = np.zeros_like(zeros) if number else zeros
        host.write_slopes(model, place, slopes @ mixing, unraveled(own, model.params))
        if number:
            zeros += own


@partial(jax.jit, static_argnums=0)
def _compiled(term: Term, model: NetworkAnsatz, batch: tuple[Array, Row]) -> Float[Array, "n size weights"]:
    weights, unravel = ravel_pytree(model.params)

    def change(weights: Array, slopes: Array, row: Row) -> Array:
        return slopes @ term.read(model.with_params(unravel(weights)).read, row)

    return jax.vmap(jax.jacrev(change), (None, 0, 0))(weights, *batch)


def _places(term: Term, rows: Rows) -> list[tuple[tuple[Any, ...], np.ndarray]]:
    """Each place where a term reads, with the matrix from what is read there to the term's values."""
    places: list[tuple[Any, ...]] = []

    def recorded(*place: Any) -> np.ndarray:
        places.append(place)
        return np.zeros(len(place[0]))

    def mixing(which: int) -> np.ndarray:
        factors = iter(np.eye(len(places))[which])
        return term.read(lambda reads, *_: next(factors) * np.eye(len(reads)), rows)

    term.read(recorded, rows)
    return [(place, mixing(number)) for number, place in enumerate(places)]
