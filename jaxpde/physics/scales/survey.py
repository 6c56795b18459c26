"""A first look at a problem's terms on many points, before any field is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.geometry.regions import locate
from jaxpde.physics.at import REGION
from jaxpde.physics.causality import is_causal, swept_coordinate
from jaxpde.physics.expansion import expand
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.recorded.recording import Axis
from jaxpde.physics.scales import kernels
from jaxpde.physics.scales.balance import balancing_levels
from jaxpde.physics.scales.breaks import find_breaks
from jaxpde.physics.terms import Boundary, Equation, Seam, Term

# By the dimension of where a term holds. A feature that none of so many points hits goes unseen.
_POINTS = {0: 2, 1: 4096, 2: 24576}
# Enough for a mean, and enough for the mean of a drive that acts only here and there.
_FEW, _SOME = 128, 2048
# A drive is taken to vary by so many radians across the domain, and to give this share of its full response.
_RATE_OF_DRIVES, _LOW_GUESS = 8.0, 1e-2


@dataclass(frozen=True)
class TermPoints:
    """Random points of a term, which no fit ever uses."""

    points: Float[np.ndarray, "m d"]
    normals: Float[np.ndarray, "m d"] | None
    regions: np.ndarray

    def __getitem__(self, index: Any) -> "TermPoints":
        normals = None if self.normals is None else self.normals[index]
        return TermPoints(self.points[index], normals, self.regions[index])


class Survey:
    """Each fact is found when it is first asked for, and needs JAX's x64 mode.

    `constants` take the place of some coefficients, or of the unknowns' guesses. `time` is the swept
    coordinate, if there is one.
    """

    def __init__(self, problem: Formulation, constants: Mapping[str, Any] | None = None, seed: int = 0):
        self.problem, self.seed, self.time = problem, seed, swept_coordinate(problem)
        self.guesses = {name: unknown.guess for name, unknown in problem.unknowns.items()}
        sought = {name: np.asarray(self.guesses[name], float) for name in problem.scope.sought}
        self.constants = problem.known | sought | dict(constants or {})
        self.low, self.high = np.array([problem.domain.bounds[n] for n in problem.domain.coordinates]).T

    @cached_property
    def evolves(self) -> bool:
        """Whether it can be marched through `time`."""
        return self.time is not None and is_causal(self.problem, self.time)

    @cached_property
    def samples(self) -> dict[Term, TermPoints]:
        """Those of the equation, and of each condition on boundaries."""
        rng = np.random.default_rng(self.seed)
        return {t: self._draw(t, rng) for t in self.problem.stated if isinstance(t, Equation | Boundary)}

    @cached_property
    def levels(self) -> Float[np.ndarray, " fields"]:
        """The constant fields that best meet the conditions. Newton's method starts from them."""
        fields, conditions = self.problem.fields, [t for t in self.samples if isinstance(t, Boundary)]
        # An evolution begins at its start, whatever the walls ask.
        conditions = [term for term in conditions if f"{self.time}_min" in term.where] or conditions
        # A given value counts before the surroundings of a flux, which the field may never come near.
        by_value = [term for term in conditions if not any(along for _, along in term.reads)]
        held = {name for term in by_value for name, _ in term.reads}

        def at(levels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for term in conditions:
                found = self.linearise(term, self.uniform(term, levels), self.samples[term][:_FEW])
                found = np.nan_to_num(found, posinf=0, neginf=0).transpose(2, 0, 1)
                is_level = np.array([[read == (name, ()) for name in fields] for read in term.reads], float)
                is_level *= [term in by_value or name not in held for name in fields]
                yield found[..., 0], found[..., 1 : 1 + len(term.reads)] @ is_level

        return balancing_levels(at, len(fields))

    @cached_property
    def free_levels(self) -> tuple[int, ...]:
        """The fields to which any constant may be added, as to a pressure."""
        problem, felt = self.problem, set()
        for term in (t for t in (*problem.stated, *problem.smooth_joints) if not isinstance(t, Seam)):
            slopes = self._generic[term][:, 1:] if term in self.samples else np.ones((1, len(term.reads), 1))
            for read, (name, derivative) in enumerate(term.reads):
                if set(derivative) <= {self.time} and np.any(slopes[:, read] != 0):
                    felt.add(name)
        return tuple(number for number, name in enumerate(problem.fields) if name not in felt)

    @cached_property
    def anchor(self) -> dict[str, float]:
        """The place in space where free levels are zero: the middle if it is well inside, or one that is."""
        domain, inside = self.problem.domain, self.samples[self.problem.equation].points[:_FEW]
        candidates = np.vstack([(self.low + self.high) / 2, inside])
        space, rng = np.not_equal(domain.coordinates, self.time or ""), np.random.default_rng(0)
        edges, normals = domain.sample_boundary(domain.boundaries, 1024, seed=rng, method="uniform")
        gaps = (candidates[:, None] - edges[normals[:, space].any(axis=1)]) / (self.high - self.low)
        depth = np.linalg.norm(gaps[..., space], axis=2).min(axis=1, initial=1)
        depth[0] *= 2 * domain.contains(dict(zip(domain.coordinates, candidates[0], strict=True)))
        if (scope := self.problem.scope).homes:
            # Well within a region that has those fields: a whole cloud round the place is.
            cloud = candidates[:, None] + 1e-3 * (self.high - self.low) * rng.normal(size=(8, len(space)))
            depth *= scope.presence[locate(scope.regions, cloud)][..., self.free_levels].all(axis=(1, 2))
        place = zip(domain.coordinates, candidates[depth.argmax()].tolist(), strict=True)
        return {name: value for name, value in place if name != self.time}

    @cached_property
    def varying(self) -> tuple[Term, ...]:
        """The terms that depend on the place, and so may hide a feature between a mesh's points."""
        return tuple(term for term, found in self._generic.items() if np.any(np.ptp(found, axis=2) != 0))

    @cached_property
    def rough(self) -> tuple[Term, ...]:
        """Those of them that can switch from one formula to another."""
        return tuple(t for t in self.varying if t.formula and t.formula.is_piecewise(self.problem.scope))

    @cached_property
    def has_nonlinear_transport(self) -> bool:
        """Whether the equation's slope in some derivative depends on the fields."""
        term = self.problem.equation
        other = self.linearise(term, 1.7 * self.generic_values(term), self.samples[term][:_FEW])
        slopes = [1 + number for number, (_, derivative) in enumerate(term.reads) if derivative]
        return not np.allclose(other[:, slopes], self._generic[term][:, slopes, :_FEW], rtol=1e-12, atol=0)

    @cached_property
    def wavenumbers(self) -> Float[np.ndarray, " d"]:
        """Along each axis, that of the free waves of an equation such as Helmholtz's. Zero if it has none."""
        term, found = self.problem.equation, np.zeros(len(self.low))
        at_rest = self.linearise(term, self.uniform(term, self.levels), self.samples[term][:_FEW])
        slopes = self._plain_slopes(term, at_rest)
        for (field, orders), curving in slopes.items():
            if max(orders) == sum(orders) == 2 and (own := (field, (0,) * len(found))) in slopes:
                squares = np.nan_to_num(slopes[own] / curving, posinf=0).clip(0).mean(axis=1).max()
                found[orders.index(2)] = max(found[orders.index(2)], np.sqrt(squares))
        return found

    @cached_property
    def breaks(self) -> list[np.ndarray]:
        """For each axis, the places of the planes across which some term jumps or kinks."""

        def mixed(term: Term, mix: np.ndarray, points: np.ndarray, origins: np.ndarray) -> np.ndarray:
            own = self.samples[term][origins]
            there = self.linearise(
                term, self.generic_values(term), TermPoints(points, own.normals, own.regions)
            )
            return mix @ np.nan_to_num(there.reshape(len(mix), -1), posinf=0, neginf=0)

        found: list[list[float]] = [[] for _ in self.low]
        for term in self.rough:
            points = self.samples[term].points
            table = self._generic[term].reshape(-1, len(points))
            ranges = np.ptp(np.nan_to_num(table, posinf=0, neginf=0), axis=1)
            mix = np.random.default_rng(0).uniform(1, 2, len(table)) / np.where(ranges > 0, ranges, np.inf)
            along, values = partial(mixed, term, mix), mix @ np.nan_to_num(table)
            for axis, places in enumerate(found):
                places += find_breaks(along, points, values, axis, self.low, self.high)
        return [np.unique(places) for places in found]

    @cached_property
    def driven(self) -> Float[np.ndarray, " fields"]:
        """A low guess at how much each field varies, from what drives it."""
        sizes = np.zeros(len(self.problem.fields))
        for term, samples in self.samples.items():
            found = np.nan_to_num(self.linearise(term, self.uniform(term, self.levels), samples[:_SOME]))
            drives, effects = np.abs(found[:, 0]).mean(axis=1), self._effects(term, found, _RATE_OF_DRIVES)
            for drive, effect in zip(drives, effects, strict=True):
                if np.count_nonzero(effect) == 1:
                    sizes[effect.argmax()] = max(sizes[effect.argmax()], drive / effect.max())
        return _LOW_GUESS * sizes

    @cached_property
    def couplings(self) -> Float[np.ndarray, "equations fields"]:
        """How much each equation changes if a field near its level rises by one and falls again."""
        term = self.problem.equation
        return self._effects(term, np.nan_to_num(self._generic[term][..., :_SOME], posinf=0, neginf=0), np.pi)

    @cached_property
    def slopes(self) -> dict[Any, Float[np.ndarray, "equations m"]]:
        """The equation's, times its `signs`, in each plain derivative of a field, at its first samples."""
        term = self.problem.equation
        signs = self.signs[self.samples[term].regions[:_SOME]].T
        return self._plain_slopes(term, signs[:, None] * self._generic[term][..., :_SOME])

    @cached_property
    def signs(self) -> Float[np.ndarray, "regions equations"]:
        """They give a field's diffusion one sign, however the residual of each region is written."""
        term, problem = self.problem.equation, self.problem
        totals = np.zeros((max(len(problem.regions), 1), term.size))
        if term.formula and REGION in term.formula.coefficients:  # and then each row is its own field's
            in_space = np.isin(problem.names.coordinates, problem.names.space)
            for (field, orders), own in self._plain_slopes(term, self._generic[term][..., :_SOME]).items():
                if field < term.size and 2 in np.compress(in_space, orders):
                    np.add.at(totals[:, field], self.samples[term].regions[:_SOME], np.nan_to_num(own[field]))
        return np.where(totals > 0, -1.0, 1.0)

    def place(self, point: Mapping[str, float]) -> dict[str, float]:
        """For a finding: what is zero but for rounding, or for the size of a cell, is zero."""
        bounds = self.problem.domain.bounds
        return {name: own if abs(own) >= 1e-4 * np.ptp(bounds[name]) else 0.0 for name, own in point.items()}

    def generic_values(self, term: Term) -> np.ndarray:
        """Values near the levels, at which no part of a term vanishes by chance."""
        values = self.uniform(term, self.levels)
        shares = np.random.default_rng(0).uniform(0.1, 0.3, len(values))
        return values + shares * np.where(values, np.abs(values), 1)

    def uniform(self, term: Term, levels: np.ndarray) -> np.ndarray:
        """What a term reads where every field is constant."""
        level = self.guesses | dict(zip(self.problem.fields, levels, strict=True))
        return np.array([0.0 if derivative else level[name] for name, derivative in term.reads])

    def _effects(self, term: Term, found: np.ndarray, radians: float) -> Float[np.ndarray, "size fields"]:
        effects, rates = np.zeros((term.size, len(self.problem.fields))), radians / (self.high - self.low)
        for (field, orders), slopes in self._plain_slopes(term, found).items():
            if field < len(self.problem.fields):
                effects[:, field] += np.abs(slopes).mean(axis=1) * np.prod(rates ** np.array(orders))
        return effects

    def _plain_slopes(self, term: Term, found: np.ndarray) -> dict[Any, Float[np.ndarray, "size m"]]:
        """From a linearisation at the term's first samples."""
        expansion = expand(term.reads, self.problem.names, self.problem.domain.coordinates)
        normals = self.samples[term][: found.shape[2]].normals
        slopes = expansion.to_plain(found[:, 1 : 1 + len(term.reads)], normals)
        return dict(zip(expansion.plains, slopes.swapaxes(0, 1), strict=True))

    def linearise(self, term: Term, values: Float[np.ndarray, " reads"], at: TermPoints) -> np.ndarray:
        """With the same values read at each point."""
        everywhere = np.broadcast_to(values[:, None], (len(values), len(at.points)))
        sought = self.problem.scope.sought
        found = kernels.linearise(term, self.constants, sought, everywhere, at.points, at.normals, at.regions)
        if self.problem.scope.homes and isinstance(term, Equation):  # without those that hold a field at zero
            return found * self.problem.scope.presence[at.regions].T[:, None]
        return found

    @cached_property
    def _generic(self) -> dict[Term, np.ndarray]:
        return {t: self.linearise(t, self.generic_values(t), own) for t, own in self.samples.items()}

    def _reads_place(self, term: Term) -> bool:
        """One that does not can hide no feature, and fewer points will do."""
        return not term.formula or any(
            not key.of_normal
            if isinstance(key, Axis)
            else isinstance(key, str) and self.problem.scope.is_local(key)
            for key in term.formula.recording.inputs
        )

    def _draw(self, term: Term, rng: np.random.Generator) -> TermPoints:
        count = _POINTS[min(len(self.low) - isinstance(term, Boundary), 2)] * max(len(term.where), 1)
        most = _POINTS[2 if self._reads_place(term) else 1]
        rows = term.draw(self.problem, min(count, most), rng, "uniform")
        regions = rows.get("region", np.zeros(len(rows["point"]), int))
        return TermPoints(rows["point"], rows.get("normal"), regions)


@lru_cache(maxsize=1)
def survey_of(problem: Formulation, seed: int) -> Survey:
    """The choice of a method and the solve that follows it share one."""
    return Survey(problem, seed=seed)
