"""Which member to solve next, until every piece of the ranges passes its checks."""

from collections.abc import Iterator

import numpy as np

from jaxpde import polynomials
from jaxpde.family.members import Members
from jaxpde.family.pieces import SMALLEST_SHARE, Piece, Review
from jaxpde.family.snapshots import Snapshots
from jaxpde.patches.algebra.budget import Budget, OutOfMemory
from jaxpde.patches.rounds.endings import Cause, Ending, out_of_memory

# Shares of the tolerance. A few checks must stand for all members, so they are held well within it.
FOR_MEMBERS, _FOR_CHECKS, _FOR_NOISE = 1 / 30, 0.3, 0.2
_NODES_PER_CHECK, _LATE_CHECKS = 5, 3
_NARROWEST = 2.0**-17
_MOST_MEMBERS = 3000
_USUAL_RANK = 50


class Growth:
    """Its course depends only on the members' solutions, so a run resumes by going over them again.

    `goal` is the tolerance, or more if the members themselves cannot get there.
    """

    def __init__(self, members: Members, tolerance: float) -> None:
        self.members, self.snapshots, self.goal = members, Snapshots(members), tolerance
        self.ranges = list(members.problem.ranges.items())
        self.pieces = [Piece(self.snapshots, -np.ones(len(self.ranges)), np.ones(len(self.ranges)))]
        self.reviews: dict[Piece, Review] = {}
        self.budget = Budget()

    @property
    def error(self) -> float:
        return max((review.error for review in self.reviews.values()), default=np.inf)

    def run(self) -> Iterator[None]:
        """Yields after each step. It ends with all checks within the goal, or raises an `Ending`."""
        for index in self.pieces[0].first_indices():
            self.pieces[0].add(index)
            yield
        while True:
            self.reviews = {piece: self.reviews.get(piece) or piece.review() for piece in self.pieces}
            yield
            if not (waiting := [piece for piece in self.pieces if not self._is_finished(piece)]):
                return
            self._check_size()
            piece = max(waiting, key=lambda own: max(self.reviews[own].error, self.reviews[own].pending))
            self._improve(piece, self.reviews[piece])
            self.reviews.pop(piece, None)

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
            raise Ending(
                Cause.SHOCK,
                f"The solution jumps near {name} = {own.from_unit(piece.low[axis]):.5g}, as it does "
                "between two branches or at a resonance. Solve one family on each side of that value.",
            )
        halves = piece.halves(axis)
        for half in halves:
            for index in half.first_indices():
                half.add(index)
            if not half.checks:
                half.add_check()
        self.pieces = [*(other for other in self.pieces if other is not piece), *halves]

    def _check_size(self) -> None:
        boxes, plan, solved = self.snapshots.boxes, self.snapshots.plan, self.members.solved.values()
        assert boxes
        if len(solved) > _MOST_MEMBERS:
            raise Ending(
                Cause.STALLED,
                f"Even {_MOST_MEMBERS:,} members are too few. Narrow the ranges, fix some coefficients, "
                "or ask for a looser tolerance.",
            )
        common = (
            len(boxes.low) * polynomials.count(plan.dimension, boxes.degree) * min(len(solved), _USUAL_RANK)
        )
        snapshots = 3 * len(solved) * len(self.snapshots.probes.weights)
        numbers = plan.fields * (common + snapshots) + sum(each.mosaic.coefficients.size for each in solved)
        try:
            self.budget.check_room(numbers, len(boxes.low))
        except OutOfMemory as error:
            raise out_of_memory(error) from None
