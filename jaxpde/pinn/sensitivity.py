"""Residuals on the host, with their slopes in what they read, and from those their natural sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.at import Names
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL
from jaxpde.physics.terms import Row, Term
from jaxpde.pinn.model import Model
from jaxpde.pinn.objective import read_row
from jaxpde.pinn.points import Rows

_CHUNK = 1024


def in_chunks(function: Callable[[Any], Any], rows: Any) -> Any:
    """Map a compiled function over rows in pieces of one size: bounded memory, and one compilation."""
    count = len(jax.tree.leaves(rows)[0])
    pieces = []
    for start in range(0, count, _CHUNK):
        index = np.minimum(np.arange(start, start + _CHUNK), count - 1)
        pieces.append(jax.device_get(function(jax.tree.map(lambda column, i=index: column[i], rows))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *pieces)


@dataclass(frozen=True)
class Linearised:
    """A term at some rows: what it reads there, its residuals, and their slopes."""

    term: Term
    rows: Rows
    values: Float[np.ndarray, "n reads"]
    residuals: Float[np.ndarray, "n size"]
    slopes: Float[np.ndarray, "n size reads"]
    constant_slopes: dict[str, np.ndarray]

    def gentlest(self, names: Names, half: np.ndarray) -> Float[np.ndarray, " reads"]:
        """What each read would be for a field that changes by one over half of the domain."""
        rate = dict(zip(names.coordinates, 1 / half, strict=True))
        rate[LAPLACIAN[0]] = sum(rate[name] ** 2 for name in names.space)
        if "normal" in self.rows:
            rate[NORMAL] = np.mean(np.abs(self.rows["normal"]) @ (1 / half))
        return np.array([np.prod([rate[d] for d in derivative]) for _, derivative in self.term.reads])

    def magnitudes(
        self, names: Names, half: np.ndarray, spreads: Mapping[str, float]
    ) -> Float[np.ndarray, "n reads"]:
        """How large each read is. A value counts by its field's spread, since its zero is arbitrary."""
        least = self.gentlest(names, half) * [spreads[name] for name, _ in self.term.reads]
        is_derivative = [bool(derivative) and self.term.kind != "seam" for _, derivative in self.term.reads]
        return np.maximum(least, np.abs(self.values) * is_derivative)

    def sizes(
        self, names: Names, half: np.ndarray, spreads: Mapping[str, float]
    ) -> Float[np.ndarray, "n size"]:
        """The size, at each row, of the parts that cancel in a residual. It has the residual's units."""
        return np.einsum("nmr,nr->nm", np.abs(self.slopes), self.magnitudes(names, half, spreads))


def linearise(term: Term, values: np.ndarray, rows: Rows, constants: Mapping[str, Any]) -> Linearised:
    constants = {name: np.asarray(value, float) for name, value in constants.items()}
    residuals, (slopes, constant_slopes) = in_chunks(partial(_linearise, term, constants), (values, rows))
    return Linearised(term, rows, values, residuals, slopes, constant_slopes)


def linearise_model(term: Term, model: Model, known: Mapping[str, Any], rows: Rows) -> Linearised:
    values = in_chunks(partial(_read, term, model), rows)
    return linearise(term, values, rows, {**known, **model.constants()})


def field_spreads(linearised: list[Linearised], floors: Mapping[str, float]) -> dict[str, float]:
    """Each field's largest standard deviation over the rows of any term, but at least its floor."""
    spreads = dict(floors)
    for part in linearised:
        for (name, derivative), column in zip(part.term.reads, part.values.T, strict=True):
            if not derivative:
                spreads[name] = max(spreads[name], float(np.std(column)))
    return spreads


@partial(jax.jit, static_argnums=0)
def _read(term: Term, model: Model, rows: Row) -> Array:
    return jax.vmap(partial(read_row, term, model))(rows)


@partial(jax.jit, static_argnums=0)
def _linearise(term: Term, constants: dict[str, Array], batch: tuple[Array, Row]) -> Any:
    def one(values: Array, row: Row) -> Any:
        scalars = {name: value for name, value in constants.items() if not value.ndim}

        def residuals(values: Array, scalars: dict[str, Array]) -> Array:
            return term.evaluate(values, row, constants | scalars)

        return residuals(values, scalars), jax.jacfwd(residuals, argnums=(0, 1))(values, scalars)

    return jax.vmap(one)(*batch)
