"""A problem's residuals under a model, and the loss made of them."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.physics.problem import Problem
from jaxpde.physics.terms import Row, Term
from jaxpde.physics.unknowns import Unknown
from jaxpde.pinn.model import Model
from jaxpde.pinn.points import Rows, draw_rows, share_points
from jaxpde.pinn.recipe import Recipe

_POOL = 2**17
_DEFAULT_POINTS = 1000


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


@struct.dataclass
class Objective:
    """The weighted mean squares of the terms, on `counts` points drawn afresh from `pools`.

    Shapes are sampled on the host, where rejection is easy. A step takes a run of a large pool at a
    random offset, and a run of a Halton sequence is itself a Halton set.
    """

    model: Model
    pools: dict[str, Rows]
    factors: dict[str, Array]
    terms: tuple[Term, ...] = struct.field(pytree_node=False)
    counts: tuple[int, ...] = struct.field(pytree_node=False)

    @classmethod
    def build(
        cls,
        problem: Problem,
        model: Model,
        recipe: Recipe,
        sizes: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> "Objective":
        """`sizes` are the typical sizes of each term's residuals, by which they are divided."""
        terms = trained_terms(problem, model)
        inside = recipe.points or _DEFAULT_POINTS
        counts = share_points(problem, terms, inside, recipe.boundary_points or _DEFAULT_POINTS, inside)
        pools = {}
        for term in terms:
            size = np.iinfo(int).max if term.kind == "observations" else max(_POOL, 8 * counts[term.name])
            pools[term.name] = draw_rows(problem, term, size, rng, recipe.sampling)
        factors = {t.name: np.sqrt(recipe.weights.get(t.name, 1.0)) / sizes[t.name] for t in terms}
        return cls(model, pools, factors, terms, tuple(counts.values()))

    def loss(
        self, params: dict, known: Mapping[str, Array], key: PRNGKeyArray
    ) -> tuple[Array, dict[str, Array]]:
        """The total, and each term's share of it."""
        model = self.model.with_params(params)
        offsets = jax.random.randint(key, (len(self.terms),), 0, 2**30, jnp.int32)
        shares = {}
        for term, count, offset in zip(self.terms, self.counts, offsets, strict=True):
            pool = self.pools[term.name]
            run = (offset + jnp.arange(count, dtype=jnp.int32)) % len(pool["point"])
            rows = {name: column[run] for name, column in pool.items()}
            residuals = residuals_at(term, model, known, rows)
            shares[term.name] = jnp.sum((residuals * self.factors[term.name]) ** 2) / count
        return jnp.stack(list(shares.values())).sum(), shares
