"""Which modes are wanted, the shift that finds them on one space, and the proof that none is skipped."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Complex, Int

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.modes.eigenpairs import Block, Eigenpairs, Pencil, by_cycles, by_factor
from jaxpde.drivers.modes.statement import Eigenproblem
from jaxpde.solution.findings import Cause, Finding, NotConverged

# Modes beyond those asked for, since their order may change from one space to the next.
GUARDS = 4
# The first shift, as a share of the highest eigenvalue, is just clear of the rounding of a rigid mode.
_FIRST_SHIFT, _MOST_DECADES, _MOST_SHIFTS = 1e-11, 16, 6
# As shares of the eigenvalues' spread: the shift's distance below the lowest, and its least from any.
_BELOW, _CLEAR = 0.03, 1e-3
# A set of modes ends at a gap of this share of the mean one, so that it splits no repeated eigenvalue.
_GAP = 0.3
# An eigenvalue below this share of the next one may be that of a rigid mode.
RIGID = 1e-6
# The share of the tolerance that iterations may leave, and the random vectors that join them.
_ALGEBRAIC, _PROBES = 0.05, 2
# The search for positive eigenvalues ends after so many times as many of the other sign.
_MOST_PASSED = 10
# In a solid, a factor of more unknowns than this takes far longer than the modes did, and none is made.
_MOST_TO_COUNT = 40_000
_SIDES = np.array([-1.0, 1.0])


class Spectrum(NamedTuple):
    """Eigenpairs, among them all within `radius` of `shift`. `chosen` has those asked for, in order."""

    values: Complex[np.ndarray, " k"]
    vectors: Block
    shift: float
    radius: float
    chosen: Int[np.ndarray, " count"]


@dataclass
class ModeSearch:
    """For the `count` modes nearest to the value `near` of the unknown, or else for the first.

    Where the spectrum has an end, `sense` is 1 if it rises from there and -1 if it falls. Where it has none,
    or that cannot be told, it is 0, and the first modes are those nearest to zero.
    """

    statement: Eigenproblem
    count: int
    near: float | None
    tolerance: float
    budget: Budget
    sense: int = 0
    shift: float | None = None

    def solve(self, pencil: Pencil, poorer: Spectrum | None) -> Spectrum:
        if self.shift is None:
            self._begin(pencil)
        pairs = None
        if poorer and self.sense and pencil.is_large and pencil.is_symmetric:
            pairs = self._iterated(pencil, poorer)
        found = self._spectrum(pairs or self._factored(pencil))
        self.shift = self._shift_for(found.values.real)
        return found

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """The lower the sooner wanted, in the unknown's own units. Those that are ruled out are infinite."""
        own = self.statement.rooted(values.real)
        ranks = self.sense * own if self.sense else np.abs(own - (self.near or 0.0))
        if self._only_positive:
            return np.where(values.real < -RIGID * np.abs(values).max(), np.inf, ranks)
        return ranks

    def certified(self, pencil: Pencil, found: Spectrum) -> Finding:
        """By Sylvester's law, a symmetric matrix gains a negative pivot as the shift passes an eigenvalue."""
        if not (pencil.is_symmetric and pencil.sign) or (
            self.sense and len(found.vectors) > _MOST_TO_COUNT and pencil.is_large
        ):
            return Finding(Cause.MODES_SEARCHED)
        ends = (
            [found.shift + self.sense * found.radius] if self.sense else found.shift + found.radius * _SIDES
        )
        pivots: list[Any] = [pencil.negative_pivots(end) for end in ends]
        if None in pivots:
            return Finding(Cause.MODES_SEARCHED)
        counted, within = np.ptp([*pivots, 0][:2]), np.sum(np.abs(found.values - found.shift) < found.radius)
        if counted != within:
            raise NotConverged.of(Cause.MODES_MISCOUNTED, counted=counted, found=within)
        return Finding(Cause.MODES_COUNTED)

    @property
    def _only_positive(self) -> bool:
        """A negative square is never passed over, since it shows that the body is unstable."""
        return self.statement.is_positive and self.statement.power == 1

    @property
    def _target(self) -> float:
        return float(self.statement.raised(self.near or 0.0))

    def _begin(self, pencil: Pencil) -> None:
        least = _FIRST_SHIFT * abs(pencil.stiffness).max() / abs(pencil.mass).max()
        self.shift = float(self._target - (pencil.sign or 1) * least)
        if self.near is None and pencil.sign and pencil.negative_pivots(self.shift) is not None:
            self.sense = pencil.sign
            self.sense *= self._move_beyond_the_end(pencil)

    def _move_beyond_the_end(self, pencil: Pencil) -> bool:
        """Of the spectrum, if it has one."""
        assert self.shift is not None
        for step in 0.0, *abs(self.shift) * 10.0 ** np.arange(_MOST_DECADES):
            if not pencil.negative_pivots(shift := self.shift - self.sense * step):
                self.shift = shift
                return True
        return False

    def _shift_for(self, values: np.ndarray) -> float:
        if self.sense:
            spread = np.ptp(values) or abs(values[0])
            return float(self.sense * (np.min(self.sense * values) - _BELOW * spread))
        tried = self._target - _CLEAR * np.abs(values - self._target).max() * np.arange(4)
        return float(tried[np.abs(tried[:, None] - values).min(axis=1).argmax()])

    def _factored(self, pencil: Pencil) -> Eigenpairs:
        """An eigenvalue that is far nearer to the shift than the others leaves them few digits, or none."""

        def is_enough(values: np.ndarray, radius: float) -> bool:
            is_hopeless = np.isinf(self.ranks(values)).sum() > _MOST_PASSED * (self.count + GUARDS)
            return bool(is_hopeless or self._ending(values, radius) or _is_lopsided(values - self.shift))

        for tries_left in reversed(range(_MOST_SHIFTS)):
            if self.sense:
                self._move_beyond_the_end(pencil)
            assert self.shift is not None
            found = by_factor(pencil, self.shift, self.count + 2 * GUARDS, is_enough, self.budget)
            if not tries_left:
                break
            if _is_lopsided((found.values - self.shift)[: self.count + 2 * GUARDS]):
                self.shift = self._shift_for(found.values.real[: self.count + 2 * GUARDS])
            elif len(found.values) < min(self.count + GUARDS, np.diff(pencil.mass.indptr).astype(bool).sum()):
                self.shift += (self.shift - self._target) / _CLEAR
            else:
                break
        distances = np.append(np.abs(found.values - self.shift), found.radius)
        end = self._ending(found.values, found.radius) or len(found.values)
        radius = min((distances[end - 1] + min(distances[end], found.radius)) / 2, 2 * distances[end - 1])
        return Eigenpairs(found.values[:end], found.vectors[:, :end], radius)

    def _ending(self, values: np.ndarray, radius: float) -> int | None:
        """How many to keep: the wanted ones with their guards, and then those up to a gap."""
        ranks = np.sort(self.ranks(values))
        if len(ranks) < self.count + GUARDS or np.isinf(ranks[self.count + GUARDS - 1]):
            return None
        last, near = ranks[self.count - 1], self.near or 0.0
        ends = self.statement.raised(self.sense * last if self.sense else near + last * _SIDES)
        reach = np.abs((np.maximum(ends, 0) if self._only_positive else ends) - self.shift).max()
        distances = np.abs(values - self.shift)
        following = np.minimum(np.append(distances[1:], radius), radius)
        is_end = (following > (1 + _GAP / len(values)) * distances) & (following > reach)
        is_end &= np.cumsum(np.isfinite(self.ranks(values))) >= self.count + GUARDS
        # Rigid modes alone have no scale.
        is_end &= np.abs(values) > RIGID * np.abs(values).max()
        return int(is_end.argmax()) + 1 if is_end.any() else None

    def _iterated(self, pencil: Pencil, poorer: Spectrum) -> Eigenpairs | None:
        """Random vectors sink to the lowest modes that the poorer space lacked, until none is wanted."""
        assert self.shift is not None
        known, rng = pencil.raised(poorer.vectors), np.random.default_rng(0)
        while True:
            start = np.hstack([known, rng.normal(size=(len(known), _PROBES))])
            if not (found := by_cycles(pencil, self.shift, start, self._allowed, self.budget)):
                return None
            last = (chosen := self._spectrum(found).chosen).max()
            if missed_shares(pencil.inner, found.vectors[:, chosen], known).max() < 0.5:
                # The guards are only rough, so the radius ends early in the first clear gap among them.
                distances = np.abs(found.values - self.shift)
                gaps = np.diff(distances)
                is_clear = gaps > self._allowed(found.values.real)[1:] / _ALGEBRAIC / 2
                end = last + np.argmax((is_clear & (gaps > _CLEAR * distances[1:]))[last:])
                return found._replace(radius=distances[end] + gaps[end] / 4)
            known = found.vectors

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        """A guard need only be told from the last mode that is wanted."""
        last = values[np.argsort(self.ranks(values))[self.count - 1]]
        needed = np.maximum(self.tolerance * np.abs(values), self.sense * (values - last))
        return _ALGEBRAIC * np.maximum(needed, RIGID * _CLEAR * np.ptp(values))

    def _spectrum(self, found: Eigenpairs) -> Spectrum:
        assert self.shift is not None
        ranks, name = self.ranks(found.values), self.statement.name
        if (available := np.isfinite(ranks).sum()) < self.count:
            remedy = "Ask for no more than that."
            if available < len(ranks):
                remedy = f"The others have {name!r} below zero: check its sign, or leave out positive=True."
            raise ValueError(f"Only {available} modes were found, and count is {self.count}. {remedy}")
        chosen = np.argsort(ranks, kind="stable")[: self.count]
        if self.near is not None:
            chosen = chosen[np.argsort(found.values.real[chosen], kind="stable")]
        return Spectrum(found.values, found.vectors, self.shift, found.radius, chosen)


def _is_lopsided(offsets: np.ndarray) -> bool:
    return bool(np.abs(offsets).min() < _CLEAR**2 * np.abs(offsets).max())


def mixes_of(inner: Any, vectors: Block, basis: Block) -> np.ndarray:
    """Each vector's projection, as a mix of the basis."""
    weighed = inner @ basis
    scales = np.abs(np.vecdot(basis.T, weighed.T))[:, None] ** -0.5
    gram = scales * (weighed.T @ basis) * scales.T
    return scales * np.linalg.lstsq(gram, scales * (weighed.T @ vectors))[0]


def missed_shares(inner: Any, vectors: Block, basis: Block) -> np.ndarray:
    """Of each vector's square, the share that lies outside the span of the basis."""
    rest = vectors - basis @ mixes_of(inner, vectors, basis)
    return np.vecdot(rest.T, (inner @ rest).T) / np.vecdot(vectors.T, (inner @ vectors).T)
