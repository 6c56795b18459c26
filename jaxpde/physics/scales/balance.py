"""First guesses at each field's level and spread, from the balance of the terms alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxpde.physics.at import Names
from jaxpde.physics.fields import pooled
from jaxpde.physics.scales.linearised import FieldScales, Linearised, linearise
from jaxpde.physics.terms import Equation, Term
from jaxpde.physics.terms.rows import Rows

_NEWTON_STEPS, _SETTLED = 100, 1e-9
_ROUNDING = 1e-10  # of a field, beside the size at which it would matter in some equation
# By what fixes a field's spread, from the most to the least reliable.
CONDITION, COUPLING, SOURCE = range(3)


@dataclass(frozen=True)
class SampledProblem:
    """A problem's terms at fixed rows, with the unknowns at their guesses."""

    names: Names
    center: np.ndarray
    half: np.ndarray
    rows: dict[Term, Rows]
    constants: Mapping[str, np.ndarray]
    guesses: Mapping[str, float]

    def uniform(self, term: Term, levels: np.ndarray) -> np.ndarray:
        """What a term reads where every field is constant."""
        level = {**self.guesses, **dict(zip(self.names.fields, levels, strict=True))}
        row = [0.0 if derivative else level[name] for name, derivative in term.reads]
        return np.tile(row, (len(self.rows[term]["point"]), 1))

    def at(self, term: Term, values: np.ndarray) -> Linearised:
        """The term for these reads. Rows where it is not finite count as empty."""
        part = linearise(term, values, self.rows[term], self.constants)
        for array in part.residuals, part.slopes, *part.constant_slopes.values():
            array[~np.isfinite(array)] = 0
        return part

    def typical(self, term: Term, levels: np.ndarray, spreads: np.ndarray) -> Linearised:
        """The term for gently varying fields. At constant ones, products such as u u_x have no slope."""
        values = self.uniform(term, levels)
        sizes = self.at(term, values).least_magnitudes(self.field_scales(spreads))
        return self.at(term, values + sizes * np.random.default_rng(0).uniform(-1, 1, values.shape))

    def field_scales(self, spreads: np.ndarray) -> FieldScales:
        unknown = {name: 0.1 * abs(self.guesses[name]) for name in self.names.unknown_fields}
        return FieldScales(
            self.names, self.half, unknown | dict(zip(self.names.fields, spreads, strict=True))
        )

    @cached_property
    def owners(self) -> dict[Term, np.ndarray]:
        """For each term, a matrix that is one where a read (row) is of a field (column)."""
        return {
            t: np.array([[1.0 * (name == f) for f in self.names.fields] for name, _ in t.reads])
            for t in self.rows
        }


def find_levels(sampled: SampledProblem) -> np.ndarray:
    """The constant fields that best meet the conditions and readings."""

    def at(levels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for term in (term for term in sampled.rows if not isinstance(term, Equation)):
            part = sampled.at(term, sampled.uniform(term, levels))
            is_value = np.array([[not derivative] for _, derivative in term.reads])
            yield part.residuals, part.slopes @ (sampled.owners[term] * is_value)

    return balancing_levels(at, len(sampled.names.fields))


def balancing_levels(
    at: Callable[[np.ndarray], Iterable[tuple[np.ndarray, np.ndarray]]], fields: int
) -> np.ndarray:
    """By Newton's method. `at(levels)` gives each term's residuals (n, size) and their slopes in the levels.

    Each residual that reads one level alone has a vote on it. A level with no vote is zero.
    """
    levels = np.ones(fields)  # not zero, where T^4 has no slope and log T no value
    constrained = np.zeros(fields, bool)
    for _ in range(_NEWTON_STEPS):
        pull, votes = np.zeros(fields), np.zeros(fields)
        for residuals, slopes in at(levels):
            squares = np.mean(slopes**2, axis=0)
            alone = (squares > 0) & (np.count_nonzero(squares, axis=1) == 1)[:, None]
            asks = np.mean(slopes * residuals[..., None], axis=0) / np.where(alone, squares, np.inf)
            pull, votes = pull + asks.sum(axis=0), votes + alone.sum(axis=0)
        constrained |= votes > 0
        change = pull / np.maximum(votes, 1)
        levels = levels - change
        if np.all(np.abs(change) <= _SETTLED * np.abs(levels) + 1e-30):
            break
    else:  # they creep towards a zero at which the conditions have no slope, as in radiation into space
        levels = np.where(np.abs(levels) < _SETTLED, 1.0, levels)
    return np.where(constrained & np.isfinite(levels), levels, 0.0)


def natural_sizes(couplings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The least size at which each field would matter beside others of these `sizes`. Zero if it meets none.

    `couplings` has the change in each equation (row) when a field (column) varies by one. A field that is
    mere rounding counts as zero, or two such would vouch for each other, as v and p do in a shear flow.
    """

    def to_matter(sizes: np.ndarray) -> np.ndarray:
        others = (couplings * sizes) @ (1 - np.eye(len(sizes)))
        return (couplings > 0) * others / np.where(couplings > 0, couplings, 1)

    each = to_matter(sizes * (sizes > _ROUNDING * to_matter(sizes).max(axis=0)))
    least = np.where(each > 0, each, np.inf).min(axis=0)
    return np.where(np.isfinite(least), least, 0.0)


def find_spreads(
    sampled: SampledProblem, levels: np.ndarray, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How much each field must vary to cancel what drives it, and which kind of term said so.

    A pressure that no condition mentions gets its spread from the terms beside its gradient.
    `settled` holds spreads that are already known, and NaN for the others.
    """
    drives = np.concatenate(
        [np.abs(sampled.at(t, sampled.uniform(t, levels)).residuals).mean(0) for t in sampled.rows]
    )
    is_condition = np.concatenate([[not isinstance(term, Equation)] * term.size for term in sampled.rows])
    spreads = np.where(np.isnan(settled), np.where(levels != 0, np.abs(levels), 1.0), settled)
    unit = sampled.field_scales(np.ones(len(levels)))
    for _ in range(3):  # the slopes of nonlinear terms depend on the spreads
        parts = [sampled.typical(term, levels, spreads) for term in sampled.rows]
        effects = np.concatenate(
            [
                (np.abs(p.slopes) * p.least_magnitudes(unit)[:, None]).mean(0) @ sampled.owners[p.term]
                for p in parts
            ]
        )
        # A drive at the level of rounding errors is none.
        real = np.where(drives > 1e-8 * (effects @ np.abs(levels)) * is_condition, drives, 0)
        found, sources = _propagate(effects, real, is_condition, settled)
        # Where nothing drives one part of a complex field, it has the spread of the other.
        shared = pooled(np.nan_to_num(found), sampled.names.fields)
        found = np.where(shared > 0, shared, found)
        spreads = np.where(np.isnan(found), np.where(levels != 0, np.abs(levels), 1.0), found)
    return spreads, sources


def _propagate(
    effects: np.ndarray, drives: np.ndarray, is_condition: np.ndarray, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Settle fields one group at a time, by the most reliable residuals with the fewest open fields."""
    spreads, sources = settled.copy(), np.full(len(settled), SOURCE)
    while True:
        open_fields = (effects > 0) & np.isnan(spreads)
        coupled = effects @ np.nan_to_num(spreads)
        kinds = np.select([is_condition & (drives > 0), coupled > drives], [CONDITION, COUPLING], SOURCE)
        usable = open_fields.any(axis=1) & (drives + coupled > 0)
        if not usable.any():
            return spreads, sources
        ranks = np.where(usable, kinds * (len(spreads) + 1) + open_fields.sum(axis=1), np.inf)
        chosen = open_fields & (ranks == ranks.min())[:, None]
        needed = ((drives + coupled)[:, None] / np.where(chosen, effects, np.inf)).max(axis=0)
        spreads = np.where(chosen.any(axis=0), needed, spreads)
        sources = np.where(chosen.any(axis=0), kinds[ranks.argmin()], sources)
