"""Which member to solve next, until every subrange of the ranges passes its checks."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.family import leja
from jaxpde.family.ansatz import Blend
from jaxpde.family.forcing import Forcing
from jaxpde.family.members import Members
from jaxpde.family.snapshots import Sizes, Snapshots, Values
from jaxpde.family.subranges import SMALLEST_SHARE, Review, Subrange
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, Finding, NotConverged

# Shares of the tolerance. A few checks must stand for all members, so they are held well within it.
FOR_MEMBERS, FOR_CHECKS, _FOR_NOISE = 1 / 30, 0.3, 0.2
_NODES_PER_CHECK, _LATE_CHECKS = 5, 3  # checks cost a full solve, and the late ones have guided nothing
# Tighter members aim for this share of the noise that is allowed, but gain at most two digits at once.
_AIM, _MOST_TIGHTENING = 0.3, 0.01
_NARROWEST = 2.0**-17  # a subrange that is still rough at this share of a range has a jump in it
_MOST_MEMBERS = 3000  # beyond which the interpolation itself takes longer than they do


class Growth:
    """Its course depends only on the members' solutions, so a run resumes by going over them again.

    `goal` is the tolerance, or more if the members themselves cannot get there.
    """

    def __init__(self, members: Members, tolerance: float) -> None:
        self.members, self.snapshots, self.goal = members, Snapshots(members), tolerance
        self.ranges = list(members.problem.ranges.items())
        self.subranges = [Subrange(self.snapshots, -np.ones(len(self.ranges)), np.ones(len(self.ranges)))]
        self.reviews: dict[Subrange, Review] = {}
        self.cleared: set[Subrange] = set()

    @property
    def error(self) -> float:
        return max((review.error for review in self.reviews.values()), default=np.inf)

    def run(self) -> Iterator[None]:
        """Yields after each step. It ends with all checks within the goal, or raises `NotConverged`."""
        for index in self.subranges[0].first_indices():
            self.subranges[0].add(index)
            yield
        while True:
            self.reviews = {
                subrange: self.reviews.get(subrange) or subrange.review() for subrange in self.subranges
            }
            yield
            if not (waiting := [subrange for subrange in self.subranges if not self._is_finished(subrange)]):
                if not self._check_suspects():
                    return
                continue
            self.snapshots.check_size(_MOST_MEMBERS)
            subrange = max(waiting, key=lambda own: max(self.reviews[own].error, self.reviews[own].pending))
            self._improve(subrange, self.reviews[subrange])
            self.reviews.pop(subrange, None)

    def fitted(self) -> Iterator[tuple[Ansatz, Values, Sizes]]:
        """What the basis must span: members, their values, and what their errors are measured against."""
        for subrange in self.subranges:
            places = list(subrange.nodes.values())
            for place, reference in zip(places, subrange.references(places), strict=True):
                yield self.snapshots[place].of.ansatz, self.snapshots[place].values, reference

    def blend(self, shares: Float[np.ndarray, "fitted fields rank"]) -> Blend:
        subranges = self.subranges
        powers = list(dict.fromkeys(index for subrange in subranges for index in subrange.nodes))
        series = np.zeros((len(subranges), len(powers), *shares.shape[1:]))
        by_subrange = np.split(shares, np.cumsum([len(subrange.nodes) for subrange in subranges])[:-1])
        for own, subrange, part in zip(series, subranges, by_subrange, strict=True):
            own[list(map(powers.index, subrange.nodes))] = np.tensordot(
                leja.to_legendre(subrange.indices), part, 1
            )
        low, high = np.array([(subrange.low, subrange.high) for subrange in subranges]).swapaxes(0, 1)
        return Blend(low, high, np.array(powers), series)

    def remarks(self) -> Iterator[Finding]:
        yield from ()

    @cached_property
    def forcing(self) -> Forcing:
        return Forcing(self.members.survey)

    def _check_suspects(self) -> bool:
        """Whether it added a check, as it does where the terms do what a subrange's members have not seen."""
        for subrange in self.subranges:
            if subrange in self.cleared:
                continue
            inside = np.all(
                (subrange.low <= self.forcing.places) & (self.forcing.places < subrange.high), axis=1
            )
            nodes = list(subrange.nodes.values())
            if place := self.forcing.suspect(inside, subrange.cardinal, nodes, subrange.checks, self.goal):
                subrange.add_check(place)
                del self.reviews[subrange]
            else:
                self.cleared.add(subrange)
        return len(self.reviews.keys() & set(self.subranges)) < len(self.subranges)

    def _is_accurate(self, review: Review) -> bool:
        return review.error <= FOR_CHECKS * self.goal and review.pending <= self.goal

    def _is_finished(self, subrange: Subrange) -> bool:
        review = self.reviews[subrange]
        return self._is_accurate(review) and len(subrange.checks) >= self._checks_wanted(subrange, review)

    def _checks_wanted(self, subrange: Subrange, review: Review) -> int:
        """Some come early, so that a run that is cut short has an error. The last have guided nothing."""
        full = max(round((7 + 3 * len(self.ranges)) * subrange.share), 2 + len(self.ranges))
        if self._is_accurate(review):
            return full
        return max(min(full - _LATE_CHECKS, 1 + len(subrange.nodes) // _NODES_PER_CHECK), 1)

    def _improve(self, subrange: Subrange, review: Review) -> None:
        if (axis := self._uneven_axis(subrange)) is not None:
            self._split(subrange, axis)
        elif len(subrange.checks) < self._checks_wanted(subrange, review):
            subrange.add_check()
        elif review.noise > _FOR_NOISE * self.goal:
            self._quieten(subrange, review.noise)
        elif (axis := subrange.rough_axis(review.wanted, self.goal)) is not None:
            self._split(subrange, axis)
        else:
            subrange.add(review.wanted)

    def _uneven_axis(self, subrange: Subrange) -> int | None:
        """Over decades, the largest members' errors would swamp the smallest members."""
        for axis, (_, own) in enumerate(self.ranges):
            spans_a_decade = own.log and own.from_unit(subrange.high[axis]) > 10 * own.from_unit(
                subrange.low[axis]
            )
            if spans_a_decade and subrange.contrast(axis) * SMALLEST_SHARE > 1.001:
                return axis
        return None

    def _quieten(self, subrange: Subrange, noise: float) -> None:
        """Solve the subrange's members more accurately or, if they allow no more, settle for less."""
        places = [*subrange.nodes.values(), *subrange.checks]
        solved = [self.members.solved[place] for place in places]
        is_stale = any(min(each.asked, each.errors.max()) > self.members.tolerance for each in solved)
        if is_stale or self.members.tighten(
            np.clip(_AIM * _FOR_NOISE * self.goal / noise, _MOST_TIGHTENING, _AIM)
        ):
            for place in places:
                self.snapshots.require(place, in_full=place in subrange.checks)
        else:
            self.goal = 1.5 * noise / _FOR_NOISE

    def _split(self, subrange: Subrange, axis: int) -> None:
        if subrange.high[axis] - subrange.low[axis] < 2 * _NARROWEST:
            name, own = self.ranges[axis]
            raise NotConverged.of(Cause.BRANCH_JUMP, place={name: own.from_unit(subrange.low[axis])})
        halves = subrange.halves(axis)
        for half in halves:
            for index in half.first_indices():
                half.add(index)
            if not half.checks:
                half.add_check()
        self.subranges = [*(other for other in self.subranges if other is not subrange), *halves]
