"""A first look at a problem's terms on many points, before any field is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.patches.layout.plan import Plan
from jaxpde.physics.scales.breaks import find_breaks
from jaxpde.physics.terms import Boundary, Equation, Term

_PROBES = {0: 2, 1: 4096, 2: 24576}
_FEW = 128


@dataclass(frozen=True)
class Probes:
    """Random points of a term, which no fit ever uses."""

    points: Float[np.ndarray, "m d"]
    normals: Float[np.ndarray, "m d"] | None
    regions: np.ndarray

    def __getitem__(self, index: Any) -> "Probes":
        return Probes(
            self.points[index], None if self.normals is None else self.normals[index], self.regions[index]
        )


class Survey:
    """`constants` has the unknown constants at their guesses."""

    def __init__(self, plan: Plan, constants: Mapping[str, Any], seed: int) -> None:
        self.plan, self.constants = plan, constants
        rng = np.random.default_rng(seed)
        self.probes: dict[Term, Probes] = {
            t: _probes(plan, t, rng) for t in plan.terms if isinstance(t, Equation | Boundary)
        }

    @cached_property
    def levels(self) -> Float[np.ndarray, " fields"]:
        """The constant fields that best meet the conditions. Newton's method starts from them."""
        plan, levels = self.plan, np.ones(self.plan.fields)  # not zero, where T^4 has no slope
        conditions = [term for term in self.probes if term is not plan.equation]
        # An evolution begins at its start, whatever the walls ask.
        conditions = [term for term in conditions if f"{plan.time}_min" in term.where] or conditions
        pulled = np.zeros(plan.fields, bool)
        for _ in range(100 if conditions else 0):
            residuals, slopes = map(
                np.concatenate, zip(*(self._at_levels(t, levels) for t in conditions), strict=True)
            )
            alone = np.count_nonzero(slopes, axis=1, keepdims=True) == 1
            asks = np.divide(residuals[:, None], slopes, np.zeros_like(slopes), where=alone & (slopes != 0))
            votes = (alone & (slopes != 0)).sum(axis=0)
            change, pulled = asks.sum(axis=0) / np.maximum(votes, 1), pulled | (votes > 0)
            levels = levels - change
            if np.all(np.abs(change) <= 1e-6 * np.abs(levels) + 1e-30):
                break
        else:  # they creep towards a zero at which the conditions have no slope, as in radiation into space
            levels = np.where(np.abs(levels) < 1e-9, 1.0, levels)
        return np.where(pulled & np.isfinite(levels), levels, 0.0)

    @cached_property
    def free_levels(self) -> tuple[int, ...]:
        """The fields to which any constant may be added, as to a pressure."""
        plan, felt = self.plan, set()
        for term in plan.terms:
            slopes = self._generic[term][:, 1:] if term in self.probes else np.ones((1, len(term.reads), 1))
            for read, (name, derivative) in enumerate(term.reads):
                if set(derivative) <= {plan.time} and np.any(slopes[:, read] != 0):
                    felt.add(name)
        return tuple(number for number, name in enumerate(plan.names.fields) if name not in felt)

    @cached_property
    def anchor(self) -> Probes:
        """The point at which free levels are zero: the middle if that is well inside, or else one that is."""
        plan, space = self.plan, slice(self.plan.space_dimension)
        candidates = np.vstack([(plan.low + plan.high) / 2, self.probes[plan.equation].points[:_FEW]])
        domain, rng = plan.problem.domain, np.random.default_rng(0)
        edges, normals = map(
            plan.from_problem, domain.sample_boundary(domain.boundaries, 1024, seed=rng, method="uniform")
        )
        gaps = ((candidates[:, None] - edges[normals[:, space].any(axis=1)]) / (plan.high - plan.low))[
            ..., space
        ]
        depth = np.linalg.norm(gaps, axis=2).min(axis=1, initial=1)
        depth[0] *= 2 * domain.contains(dict(zip(plan.axes, candidates[0], strict=True)))
        point = candidates[[depth.argmax()]]
        return Probes(point, None, plan.locate(point))

    @cached_property
    def varying(self) -> tuple[Term, ...]:
        """The terms that depend on the place, and so may hide a feature between a patch's points."""
        return tuple(term for term, found in self._generic.items() if np.any(np.ptp(found, axis=2) != 0))

    @cached_property
    def has_nonlinear_transport(self) -> bool:
        """Whether the equation's slope in some derivative depends on the fields."""
        term = self.plan.equation
        other = self.linearise(term, 1.7 * self._generic_values(term), self.probes[term][:_FEW])
        slopes = [1 + number for number, (_, derivative) in enumerate(term.reads) if derivative]
        return not np.allclose(other[:, slopes], self._generic[term][:, slopes, :_FEW], rtol=1e-12, atol=0)

    @cached_property
    def rough(self) -> tuple[Term, ...]:
        """Those of them that can switch from one formula to another."""
        return tuple(t for t in self.varying if t.formula and t.formula.is_piecewise(self.plan.problem.scope))

    @cached_property
    def wavenumbers(self) -> Float[np.ndarray, " d"]:
        """Along each axis, that of the free waves of an equation such as Helmholtz's. Zero if it has none."""
        plan, term = self.plan, self.plan.equation
        expansion, found = plan.expansion(term.reads), np.zeros(plan.dimension)
        at_rest = self.linearise(term, self._level_values(term, self.levels), self.probes[term][:_FEW])
        slopes = dict(
            zip(expansion.plains, expansion.to_plain(at_rest[:, 1:], None).swapaxes(0, 1), strict=True)
        )
        for (field, orders), curving in slopes.items():
            if (
                max(orders) == sum(orders) == 2
                and (level := slopes.get((field, (0,) * plan.dimension))) is not None
            ):
                squares = np.nan_to_num(level / curving, posinf=0).clip(0).mean(axis=1).max()
                found[orders.index(2)] = max(found[orders.index(2)], np.sqrt(squares))
        return found

    @cached_property
    def breaks(self) -> list[np.ndarray]:
        """For each axis, the places of the planes across which some term jumps or kinks."""
        found: list[list[float]] = [[] for _ in self.plan.axes]
        for term in self.rough:
            probes, table = self.probes[term], self._generic[term].reshape(-1, len(self.probes[term].points))
            ranges = np.ptp(np.nan_to_num(table, posinf=0, neginf=0), axis=1)
            mix = np.random.default_rng(0).uniform(1, 2, len(table)) / np.where(ranges > 0, ranges, np.inf)

            def along(
                points: np.ndarray, origin: np.ndarray, term: Term = term, mix: Any = mix
            ) -> np.ndarray:
                own = self.probes[term][origin]
                found = self.linearise(
                    term, self._generic_values(term), Probes(points, own.normals, own.regions)
                )
                return mix @ np.nan_to_num(found.reshape(len(mix), -1), posinf=0, neginf=0)

            for axis, places in enumerate(found):
                places += find_breaks(
                    along, probes.points, mix @ np.nan_to_num(table), axis, self.plan.low, self.plan.high
                )
        return [np.unique(places) for places in found]

    @cached_property
    def driven(self) -> Float[np.ndarray, " fields"]:
        """A low guess at each field's size from what drives it, for times before the drive has begun."""
        plan, sizes = self.plan, np.zeros(self.plan.fields)
        for term, probes in self.probes.items():
            found = np.nan_to_num(self.linearise(term, self._level_values(term, self.levels), probes[:2048]))
            expansion = plan.expansion(term.reads)
            slopes = np.abs(
                expansion.to_plain(found[:, 1 : 1 + len(term.reads)], probes[:2048].normals)
            ).mean(2)
            effects = np.zeros((term.size, plan.fields + len(plan.names.unknown_fields)))
            for number, (field, orders) in enumerate(expansion.plains):
                effects[:, field] += slopes[:, number] * np.prod(
                    (8 / (plan.high - plan.low)) ** np.array(orders)
                )
            for drive, effect in zip(
                np.abs(found[:, 0]).mean(axis=1), effects[:, : plan.fields], strict=True
            ):
                if np.count_nonzero(effect) == 1:
                    sizes[effect.argmax()] = max(sizes[effect.argmax()], drive / effect.max())
        return 1e-2 * sizes

    def linearise(self, term: Term, values: Float[np.ndarray, " reads"], probes: Probes) -> np.ndarray:
        """The term at probes, with the same values read at each."""
        everywhere = np.broadcast_to(values[:, None], (len(values), len(probes.points)))
        return self.plan.linearise(
            term, self.constants, everywhere, probes.points, probes.normals, probes.regions
        )

    @cached_property
    def _generic(self) -> dict[Term, np.ndarray]:
        return {t: self.linearise(t, self._generic_values(t), probes) for t, probes in self.probes.items()}

    def _generic_values(self, term: Term) -> np.ndarray:
        """Values near the levels, at which no part of a term vanishes by chance."""
        values = self._level_values(term, self.levels)
        return values + np.random.default_rng(0).uniform(0.1, 0.3, len(values)) * np.where(
            values, np.abs(values), 1
        )

    def _level_values(self, term: Term, levels: np.ndarray) -> np.ndarray:
        guesses = {name: unknown.guess for name, unknown in self.plan.problem.unknowns.items()}
        level = guesses | dict(zip(self.plan.names.fields, levels, strict=True))
        return np.array([0.0 if derivative else level[name] for name, derivative in term.reads])

    def _at_levels(self, term: Term, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each residual, and its mean slope in each level."""
        found = self.linearise(term, self._level_values(term, levels), self.probes[term][:_FEW])
        means = np.nan_to_num(found, posinf=0, neginf=0).mean(axis=2)
        is_level = [[read == (name, ()) for name in self.plan.names.fields] for read in term.reads]
        return means[:, 0], means[:, 1 : 1 + len(term.reads)] @ np.array(is_level, float)


def _probes(plan: Plan, term: Term, rng: np.random.Generator) -> Probes:
    count = _PROBES[min(plan.dimension - isinstance(term, Boundary), 2)] * max(len(term.where), 1)
    rows = term.draw(plan.problem, min(count, _PROBES[2]), rng, "uniform")
    points = plan.from_problem(rows["point"])
    normals = plan.from_problem(rows["normal"]) if "normal" in rows else None
    return Probes(points, normals, plan.locate(points))
