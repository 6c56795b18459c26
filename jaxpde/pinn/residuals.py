"""A problem's residuals under a model."""

from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import Row, Term
from jaxpde.physics.unknowns import Unknown
from jaxpde.pinn.model import Model


def trained_terms(problem: Problem, model: Model) -> tuple[Term, ...]:
    """Every term but those that the network satisfies by construction."""
    return tuple(term for term in problem._terms if not (term.kind == "seam" and model.is_periodic))


def known_coefficients(problem: Problem) -> dict[str, np.ndarray]:
    return {name: np.asarray(v) for name, v in problem.coefficients.items() if not isinstance(v, Unknown)}


def read_row(term: Term, model: Model, row: Row) -> Float[Array, " reads"]:
    values = model.read(term.reads, row["point"], row.get("normal"))
    return values - model.read(term.reads, row["mirror"]) if term.kind == "seam" else values


def residual_at(term: Term, model: Model, known: Mapping[str, Array], row: Row) -> Float[Array, " size"]:
    return term.evaluate(read_row(term, model, row), row, {**known, **model.constants()})


def residuals_at(
    term: Term, model: Model, known: Mapping[str, Array], rows: Row
) -> Float[Array, "rows size"]:
    """`residual_at` for many rows, in the layout that trains fastest."""
    values = read_row(term, model, {name: column.T for name, column in rows.items()})
    return jax.vmap(term.evaluate, (1, 0, None))(values, rows, {**known, **model.constants()})
