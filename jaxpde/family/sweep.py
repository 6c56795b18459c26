"""A family over one range in which it may resonate, as over a frequency: which member to solve next.

Polynomials converge slowly near a pole and never across one, so the members are blended by a `Quotient`.
Each new member is first a check of it. If one fails, all the checks join the fit, and checking begins again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.family import leja
from jaxpde.family.forcing import Forcing
from jaxpde.family.growth import FOR_CHECKS
from jaxpde.family.members import Members, Place
from jaxpde.family.rational import Quotient
from jaxpde.family.snapshots import Sizes, Snapshots, Values
from jaxpde.family.subranges import SMALLEST_SHARE
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.posedness import is_linear
from jaxpde.physics.scales.survey import Survey
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, Finding

# Shares of the tolerance: the members' own errors, and how near the fit must come to them. Members are looser
# than for polynomials, since most inherit one mesh, on which their errors are as rational as they are.
_FOR_MEMBERS, _FOR_FIT = 0.1, 0.15
_CHECKS, _FIRST_MEMBERS, _MOST_MEMBERS = 8, 4, 500
# In a range from -1 to 1, no member lies nearer than this to a pole, where it would hardly be defined.
_CLEARANCE = 1e-3
_CANDIDATES = 2048
# The fit sees each field by so many random sums of its values.
_SKETCH = 256


def may_resonate(survey: Survey) -> bool:
    """Whether a linear, steady problem has one range, and free waves at either end of it."""
    problem = survey.problem
    if len(problem.ranges) != 1 or TIME in problem.domain.bounds or not is_linear(problem):
        return False
    ((name, own),) = problem.ranges.items()
    for end in own.low, own.high:
        slopes = Survey(problem, {name: np.asarray(end)}, survey.seed).slopes
        for (field, orders), leading in slopes.items():
            if max(orders) == sum(orders) and sum(orders) in (2, 4):
                on_value = slopes.get((field, (0,) * len(orders)), 0)
                if np.any((-1) ** (sum(orders) // 2) * leading * on_value < 0):
                    return True
    return False


class FrequencySweep:
    """It stands for a `Growth`, and for the one `Subrange` of that. The fit goes through the `support`.

    If every field is complex, so is the fit, and it needs half as many members. Each then also stands in the
    basis times i.
    """

    def __init__(self, members: Members, tolerance: float) -> None:
        self.members, self.snapshots, self.tolerance = members, Snapshots(members), tolerance
        members.tolerance = max(members.tolerance, _FOR_MEMBERS * tolerance)
        self.ranges, self.subranges = list(members.problem.ranges.items()), [self]
        self.nodes: dict[int, Place] = {}
        self.checks: list[Place] = []
        self.support, self.error = [0], np.inf
        self.is_complex = all(own.complex for own in members.problem.declared)
        self.fit = Quotient(np.zeros(1), np.ones(1), np.ones((1, 1)))

    @property
    def goal(self) -> float:
        """The tolerance, or more if the members themselves cannot get there."""
        return max(self.tolerance, self.members.tolerance / _FOR_MEMBERS)

    def run(self) -> Iterator[None]:
        """Yields after each member. It ends with all checks within the goal, or raises `NotConverged`."""
        # A round number may well be a resonance. The lowest comes first, since short waves hide where a
        # mesh should be graded.
        shares = leja.spread(np.arange(_FIRST_MEMBERS), 1, self.members.survey.seed)[:, 0]
        for place in (2 * (np.arange(_FIRST_MEMBERS) + shares) / _FIRST_MEMBERS - 1).tolist():
            self.snapshots.require((place,), in_full=True)
            self._refit([(place,)])
            yield
        while (place := self._next()) is not None:
            self.snapshots.check_size(_MOST_MEMBERS)
            self.snapshots.require((place,), in_full=True)
            self.error = max(self._error_at((place,)), self.error if self.checks else 0.0)
            self.checks.append((place,))
            if not self.error <= FOR_CHECKS * self.goal:
                self._refit(self.checks)
            yield

    def references(self, places: Sequence[Place]) -> Sizes:
        """As a `Subrange`'s, but beside the usual member, since the largest may have any size."""
        usual = np.median([self.snapshots[place].size for place in self.nodes.values()], axis=0)
        return np.maximum([self.snapshots[place].size for place in places], SMALLEST_SHARE * usual + 1e-150)

    def fitted(self) -> Iterator[tuple[Ansatz, Values, Sizes]]:
        """What the basis must span: members, their values, and what their errors are measured against."""
        places = [(node,) for node in self.fit.nodes.tolist()]
        turn = np.kron(np.eye(len(self.members.problem.declared)), [[0, 1], [-1, 0]])
        for place, reference in zip(places, self.references(places), strict=True):
            member, values = self.snapshots[place].of.ansatz, self.snapshots[place].values
            yield member, values, reference
            if self.is_complex:
                yield self.members.space.mixed(member, turn), turn.T @ values, reference

    def blend(self, shares: Float[np.ndarray, "fitted fields rank"]) -> Quotient:
        return replace(self.fit, series=shares[::2] - 1j * shares[1::2] if self.is_complex else shares)

    def remarks(self) -> Iterator[Finding]:
        ((name, own),) = self.ranges
        if len(poles := self._sharp_poles(self.fit).real):
            values = ", ".join(f"{value:.7g}" for value in own.from_unit(poles))
            yield Finding.of(Cause.RESONANCE, range=name, values=values, share=_CLEARANCE / 2)

    @cached_property
    def _forcing(self) -> Forcing:
        return Forcing(self.members.survey)

    def _next(self) -> float | None:
        """Where the fit is least sure, then at each peak, in the widest gaps, and where a term is steep."""
        from scipy.interpolate import CubicSpline

        solved = np.sort([place for (place,) in (*self.nodes.values(), *self.checks)])
        angles = np.pi * (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
        free = (
            np.abs(np.cos(angles)[:, None] - self._sharp_poles(self.fit)).min(axis=1, initial=1) > _CLEARANCE
        )
        places, gaps = np.cos(angles[free]), np.abs(angles[free, None] - np.arccos(solved)).min(axis=1)
        if not self.checks:
            # The equation's residual goes as one over the denominator, and so its share of u as this does.
            numerators = self.fit.factors / (places[:, None] - self.fit.nodes + 1e-300) @ self.fit.series
            doubts = np.minimum(gaps / gaps.max(), 0.25) / (np.linalg.norm(numerators, axis=1) + 1e-300)
            return float(places[doubts.argmax()])
        for pole in self.fit.poles:
            width = max(abs(pole.imag), _CLEARANCE)
            if abs(pole.real) < 1 and np.abs(solved - pole.real).min() > 2 * width:
                return float(pole.real - np.copysign(1.5 * _CLEARANCE, pole.real) * (width == _CLEARANCE))
        if len(self.checks) < _CHECKS:
            return float(places[gaps.argmax()])
        nodes = sorted(self.nodes.values())
        spline, everywhere = (
            CubicSpline(np.ravel(nodes), np.eye(len(nodes))),
            np.ones(len(self._forcing.places), bool),
        )
        suspect = self._forcing.suspect(
            everywhere, lambda at: spline(at[:, 0]), nodes, self.checks, self.goal
        )
        return suspect[0] if suspect else None

    def _error_at(self, place: Place) -> float:
        values = np.array([self._values((node,)) for node in self.fit.nodes.tolist()])
        gap = replace(self.fit, series=values).whole(np.array([place]))[0] - self._values(place)
        gap = np.stack([gap.real, gap.imag], axis=1).reshape(-1, gap.shape[1]) if self.is_complex else gap
        (reference,) = self.references([place])
        return float(np.max(self.snapshots.cubature.rms(gap, reference) / reference))

    def _values(self, place: Place) -> np.ndarray:
        values = self.snapshots[place].values
        return values[::2] + 1j * values[1::2] if self.is_complex else values

    def _refit(self, new: list[Place]) -> None:
        """The support grows by the worst member until all are met, so the degree stays as low as it can."""
        self.nodes, self.checks = dict(enumerate([*self.nodes.values(), *new])), []
        places, (values, sizes) = np.ravel([*self.nodes.values()]), self._sketches()
        self.fit = Quotient(places[:1], np.ones(1), values[:1])

        def misfits(fit: Quotient) -> np.ndarray:
            return (
                np.linalg.norm(fit.whole(places[:, None]) - values, axis=1) / sizes / (_FOR_FIT * self.goal)
            )

        while len(self.support) < len(places):
            self.fit = Quotient.fitted(places, values, sizes, self.support)
            if (found := misfits(self.fit)).max() <= 1 or len(self.support) == len(places) - 1:
                break
            self.support.append(int(np.argmax(np.where(np.isin(range(len(found)), self.support), -1, found))))
        # The members' errors can make a pole with a zero just beside it, which none of them needs.
        for pole in self._sharp_poles(self.fit):
            if (self.is_complex or not pole.imag) and misfits(simpler := self.fit.without(pole)).max() <= 1:
                self.fit = simpler

    def _sketches(self) -> tuple[Float[np.ndarray, "nodes k"], Float[np.ndarray, " nodes"]]:
        """Short vectors as far apart as the members, in units of the usual one; and each member's size."""
        from scipy import sparse

        places, step, rng = list(self.nodes.values()), 1 + self.is_complex, np.random.default_rng(0)
        references = self.references(places)[:, ::step] * step**0.5
        roots = np.sqrt(self.snapshots.cubature.counted[::step])
        usual, count = np.median(references, axis=0), roots.size
        entries = rng.choice([-1, 1], count) * (roots / usual[:, None]).ravel()
        sketch = sparse.csr_array((entries, (rng.integers(_SKETCH * len(usual), size=count), range(count))))
        table = np.array([sketch @ self._values(place).ravel() for place in places])
        return np.transpose(np.linalg.qr(table.T, "r")), np.min(references / usual, axis=1)

    @staticmethod
    def _sharp_poles(fit: Quotient) -> np.ndarray:
        return (poles := fit.poles)[(np.abs(poles.imag) < _CLEARANCE) & (np.abs(poles.real) < 1 + _CLEARANCE)]
