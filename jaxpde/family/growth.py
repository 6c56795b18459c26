"""Which member to solve next, until every piece of the ranges passes its checks."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from jaxpde.family.forcing import Forcing
from jaxpde.family.members import Members
from jaxpde.family.pieces import SMALLEST_SHARE, Piece, Review
from jaxpde.family.snapshots import Snapshots
from jaxpde.solution.findings import Cause, NotConverged

# Shares of the tolerance. A few checks must stand for all members, so they are held well within it.
FOR_MEMBERS, _FOR_CHECKS, _FOR_NOISE = 1 / 30, 0.3, 0.2
_NODES_PER_CHECK, _LATE_CHECKS = 5, 3
_NARROWEST = 2.0**-17  # a piece that is still rough at this share of a range has a jump in it
_MOST_MEMBERS = 3000  # beyond which the interpolation itself takes longer than they do
_USUAL_RANK = 50  # a guess at the members that will be kept, for their memory


class Growth:
    """Its course depends only on the members' solutions, so a run resumes by going over them again.

    `goal` is the tolerance, or more if the members themselves cannot get there.
    """

    def __init__(self, members: Members, tolerance: float) -> None:
        self.members, self.snapshots, self.goal = members, Snapshots(members), tolerance
        self.ranges = list(members.problem.ranges.items())
        self.pieces = [Piece(self.snapshots, -np.ones(len(self.ranges)), np.ones(len(self.ranges)))]
        self.reviews: dict[Piece, Review] = {}
        self.cleared: set[Piece] = set()

    @property
    def error(self) -> float:
        return max((review.error for review in self.reviews.values()), default=np.inf)

    def run(self) -> Iterator[None]:
        """Yields after each step. It ends with all checks within the goal, or raises `NotConverged`."""
        for index in self.pieces[0].first_indices():
            self.pieces[0].add(index)
            yield
        while True:
            self.reviews = {piece: self.reviews.get(piece) or piece.review() for piece in self.pieces}
            yield
            if not (waiting := [piece for piece in self.pieces if not self._is_finished(piece)]):
                if not self._check_suspects():
                    return
                continue
            self._check_size()
            piece = max(waiting, key=lambda own: max(self.reviews[own].error, self.reviews[own].pending))
            self._improve(piece, self.reviews[piece])
            self.reviews.pop(piece, None)

    @cached_property
    def forcing(self) -> Forcing:
        return Forcing(self.members.survey)

    def _check_suspects(self) -> bool:
        """Whether it added a check, as it does where the terms do what a piece's members have not seen."""
        for piece in self.pieces:
            if piece in self.cleared:
                continue
            inside = np.all((piece.low <= self.forcing.places) & (self.forcing.places < piece.high), axis=1)
            nodes = list(piece.nodes.values())
            if place := self.forcing.suspect(inside, piece.cardinal, nodes, piece.checks, self.goal):
                piece.add_check(place)
                del self.reviews[piece]
            else:
                self.cleared.add(piece)
        return len(self.reviews.keys() & set(self.pieces)) < len(self.pieces)

    def _is_accurate(self, review: Review) -> bool:
        return review.error <= _FOR_CHECKS * self.goal and review.pending <= self.goal

    def _is_finished(self, piece: Piece) -> bool:
        review = self.reviews[piece]
        return self._is_accurate(review) and len(piece.checks) >= self._checks_wanted(piece, review)

    def _checks_wanted(self, piece: Piece, review: Review) -> int:
        """Some come early, so that a run that is cut short has an error. The last have guided nothing."""
        full = max(round((7 + 3 * len(self.ranges)) * piece.share), 2 + len(self.ranges))
        if self._is_accurate(review):
            return full
        return max(min(full - _LATE_CHECKS, 1 + len(piece.nodes) // _NODES_PER_CHECK), 1)

    def _improve(self, piece: Piece, review: Review) -> None:
        if (axis := self._uneven_axis(piece)) is not None:
            self._split(piece, axis)
        elif len(piece.checks) < self._checks_wanted(piece, review):
            piece.add_check()
        elif review.noise > _FOR_NOISE * self.goal:
            self._quieten(piece, review.noise)
        elif (axis := piece.rough_axis(review.wanted, self.goal)) is not None:
            self._split(piece, axis)
        else:
            piece.add(review.wanted)

    def _uneven_axis(self, piece: Piece) -> int | None:
        """Over decades, the largest members' errors would swamp the smallest members."""
        for axis, (_, own) in enumerate(self.ranges):
            spans_a_decade = own.log and own.from_unit(piece.high[axis]) > 10 * own.from_unit(piece.low[axis])
            if spans_a_decade and piece.contrast(axis) * SMALLEST_SHARE > 1.001:
                return axis
        return None

    def _quieten(self, piece: Piece, noise: float) -> None:
        """Solve the piece's members more accurately or, if they allow no more, settle for less."""
        places = [*piece.nodes.values(), *piece.checks]
        solved = [self.members.solved[place] for place in places]
        is_stale = any(min(each.asked, each.errors.max()) > self.members.tolerance for each in solved)
        if is_stale or self.members.tighten(np.clip(0.3 * _FOR_NOISE * self.goal / noise, 0.01, 0.3)):
            for place in places:
                self.snapshots.require(place, in_full=place in piece.checks)
        else:
            self.goal = 1.5 * noise / _FOR_NOISE

    def _split(self, piece: Piece, axis: int) -> None:
        if piece.high[axis] - piece.low[axis] < 2 * _NARROWEST:
            name, own = self.ranges[axis]
            raise NotConverged.of(Cause.BRANCH_JUMP, place={name: own.from_unit(piece.low[axis])})
        halves = piece.halves(axis)
        for half in halves:
            for index in half.first_indices():
                half.add(index)
            if not half.checks:
                half.add_check()
        self.pieces = [*(other for other in self.pieces if other is not piece), *halves]

    def _check_size(self) -> None:
        space, solved = self.members.space, self.members.solved.values()
        if len(solved) > _MOST_MEMBERS:
            raise NotConverged.of(Cause.TOO_MANY_MEMBERS, members=_MOST_MEMBERS)
        common, own = (
            space.numbers() * min(len(solved), _USUAL_RANK),
            sum(space.numbers(each.ansatz) for each in solved),
        )
        self.members.budget.check_room(common + own + 3 * len(solved) * self.snapshots.cubature.counted.size)
