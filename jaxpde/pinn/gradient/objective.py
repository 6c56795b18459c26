"""The loss that the gradient optimisers lower."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpde.physics.coefficients import Range
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS, Term, share_points
from jaxpde.physics.terms.rows import Rows, column_of, take
from jaxpde.pinn.gradient.weighting import weights_for
from jaxpde.pinn.network.model import MEMBER, NetworkAnsatz, cast
from jaxpde.pinn.network.survey import survey
from jaxpde.pinn.run import Run

_POOL = 2**17
_DEFAULT_POINTS = 1000


@struct.dataclass
class Objective:
    """The weighted mean squares of the terms, on `counts` points drawn afresh from `pools`.

    Shapes are sampled on the host, where rejection is easy. A step takes a run of a large pool at a
    random offset, and a run of a Halton sequence is itself a Halton set. If the problem has `ranges`, each
    row belongs to a member of its own.
    """

    model: NetworkAnsatz
    pools: dict[str, Rows]
    factors: dict[str, Array]
    terms: tuple[Term, ...] = struct.field(pytree_node=False)
    counts: tuple[int, ...] = struct.field(pytree_node=False)
    ranges: tuple[tuple[str, Range], ...] = struct.field(pytree_node=False, default=())

    @classmethod
    def build(
        cls, problem: Formulation, model: NetworkAnsatz, run: Run, others: Sequence[Formulation] = ()
    ) -> "Objective":
        """In the recipe's precision. Automatic scaling divides each residual by its typical size.

        `others` are members of the family that the objective will serve too.
        """
        recipe, rng, terms = run.recipe, run.rng("pools"), model.terms_to_fit(problem)
        sizes = {term.name: np.ones(term.size) for term in terms}
        if recipe.auto_scale:
            sizes |= survey(problem, run.seed).sizes
        inside = recipe.points or _DEFAULT_POINTS
        edges = recipe.boundary_points or _DEFAULT_POINTS
        counts = share_points(problem, terms, inside, edges, inside, len(problem.ranges))
        pools = {}
        for term in terms:
            size = np.iinfo(int).max if term.name == OBSERVATIONS else max(_POOL, 8 * counts[term.name])
            pools[term.name] = term.draw(problem, size, rng, recipe.sampling)
            if term.is_global:
                pools[term.name], counts[term.name] = take(pools[term.name], np.newaxis), 1
        weights = weights_for(recipe, [*others, problem])
        factors = {t.name: np.sqrt(weights.get(t.name, 1.0)) / sizes[t.name] for t in terms}
        ranges = tuple(problem.ranges.items())
        return cast(cls(model, pools, factors, terms, tuple(counts.values()), ranges), recipe.precision)

    def draw(self, key: PRNGKeyArray, fixed: bool = False) -> dict[str, Rows]:
        """A run of each pool. `fixed` takes the first always, except of readings, which all must be seen."""
        offsets = jax.random.randint(key, (len(self.terms),), 0, 2**30, jnp.int32)
        rows = {}
        for term, count, offset in zip(self.terms, self.counts, offsets, strict=True):
            pool, first = self.pools[term.name], 0 if fixed and term.name != OBSERVATIONS else offset
            rows[term.name] = take(pool, (first + jnp.arange(count, dtype=jnp.int32)) % len(pool["point"]))
            if self.ranges:
                rows[term.name] |= self._members(jax.random.fold_in(key, offset), count, pool["point"].dtype)
        return rows

    def _members(self, key: PRNGKeyArray, count: int, dtype: Any) -> dict[str, Any]:
        """One for each row, crowded towards the ends as Chebyshev's points are: a fit fails there first."""
        unit = jnp.cos(jnp.pi * jax.random.uniform(key, (count, len(self.ranges)), dtype))
        pairs = zip(self.ranges, unit.T, strict=True)
        return {MEMBER: unit} | {column_of(name): own.from_unit(column) for (name, own), column in pairs}

    def squares(
        self, params: dict, known: Mapping[str, Array], rows: Mapping[str, Rows]
    ) -> dict[str, Float[Array, " rows"]]:
        """The weighted squared residual at each row, for the terms in `rows`."""
        model = self.model.with_params(params)
        return {
            t.name: jnp.sum((model.residuals(t, known, rows[t.name]) * self.factors[t.name]) ** 2, axis=1)
            for t in self.terms
            if t.name in rows
        }

    def loss(
        self, params: dict, known: Mapping[str, Array], rows: Mapping[str, Rows]
    ) -> tuple[Array, dict[str, Array]]:
        """The total, and each term's share of it."""
        shares = jax.tree.map(jnp.mean, self.squares(params, known, rows))
        return jnp.stack(list(shares.values())).sum(), shares
