"""How the ranges enter the equation and the conditions, which is known at any value with no solve.

A few checks can all miss a narrow feature of a range. But the solution can have one only where a term does,
or where the problem is near a resonance or a fold, and those show from afar.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.family import leja
from jaxpde.family.members import Place
from jaxpde.physics.scales.survey import Survey
from jaxpde.physics.terms import Term
from jaxpde.physics.terms.rows import Rows, in_chunks, take

# A feature that is narrower than one part in so many of a range can still be missed.
_PLACES = 4096
# Each term is watched at a few points, and at those among many where it is highest and lowest.
_POINTS, _CANDIDATES = 8, 2048
# A place is suspect if the members' polynomial is this much further off a term there than at any check.
_SURPRISE = 10.0
_OPTIONS = {"xla_backend_optimization_level": 0}  # these small programs run only briefly


class Forcing:
    """Each term's residual where the fields are at their levels, and its slopes in them."""

    def __init__(self, survey: Survey) -> None:
        self.survey, problem, rng = survey, survey.problem, np.random.default_rng(survey.seed)
        self.places = 2 * leja.spread(np.arange(_PLACES), len(problem.ranges), survey.seed) - 1
        ranged = {
            name
            for name, lookup in problem.scope.lookups.items()
            if any(own.name in problem.ranges for own in (lookup, *lookup.parts))
        }
        self.rows: dict[Term, Rows] = {}
        for term in (t for t in problem.stated if t.formula and ranged & set(t.formula.coefficients)):
            rows = term.draw(problem, _CANDIDATES, rng, "uniform")
            found = self._evaluate(term, rows, self.places[: len(rows["point"])])
            chosen = np.unique([*range(_POINTS), *found.argmin(axis=0), *found.argmax(axis=0)])
            self.rows[term] = take(rows, chosen[chosen < len(found)])
        self.tables = self._at(self.places)

    def suspect(
        self, inside: np.ndarray, cardinal: Any, nodes: Sequence[Place], checks: Sequence[Place], goal: float
    ) -> Place | None:
        """Of the `places` that are `inside`, where interpolation errs far more than the checks can show.

        `cardinal` maps places to the weights of the `nodes` there.
        """
        if not inside.any():
            return None
        places, worst = self.places[inside], np.zeros(inside.sum())
        weights, solved = cardinal(np.vstack([checks, places])), self._at(np.array([*nodes, *checks]))
        for table, own in zip(self.tables, solved, strict=True):
            truth = np.concatenate([own[len(nodes) :], table[inside]])
            gaps = np.linalg.norm(np.tensordot(weights, own[: len(nodes)], 1) - truth, axis=1)
            gaps /= np.linalg.norm(truth, axis=1).max(axis=0) + 1e-300
            allowed = np.maximum(_SURPRISE * gaps[: len(checks)].max(axis=0), goal)
            worst = np.maximum(worst, np.max(gaps[len(checks) :] / allowed, axis=1))
        return tuple(places[worst.argmax()].tolist()) if worst.max() > 1 else None

    def _at(self, places: np.ndarray) -> list[Float[np.ndarray, "places points entries"]]:
        tables = []
        for term, rows in self.rows.items():
            place, point = np.divmod(np.arange(len(places) * len(rows["point"])), len(rows["point"]))
            found = self._evaluate(term, take(rows, point), places[place])
            tables.append(found.reshape(len(places), len(rows["point"]), -1))
        return tables

    def _evaluate(self, term: Term, rows: Rows, places: np.ndarray) -> Float[np.ndarray, "rows entries"]:
        """Each row at its own place."""
        survey, ranges = self.survey, self.survey.problem.ranges.items()
        given = {name: own.from_unit(unit) for (name, own), unit in zip(ranges, places.T, strict=True)}
        states = survey.uniform(term, survey.levels), survey.generic_values(term)
        found = in_chunks(partial(_entries, term, survey.constants, *states), (rows, given))
        return np.nan_to_num(found, posinf=0, neginf=0)


@partial(jax.jit, static_argnums=0, compiler_options=_OPTIONS)
def _entries(term: Term, constants: dict[str, Array], level: Array, generic: Array, batch: Any) -> Array:
    def one(row: Any, given: dict[str, Array]) -> Array:
        residual = partial(term.evaluate, row=row, constants=constants | given)
        return jnp.concatenate([residual(level), jax.jacfwd(residual)(generic).ravel()])

    return jax.vmap(one)(*batch)
