"""A box of the ranges with one polynomial over it: how good it is, and which member it needs next."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxpde import polynomials
from jaxpde.family import leja
from jaxpde.family.leja import Index
from jaxpde.family.members import Place
from jaxpde.family.snapshots import Sizes, Snapshots

# A member smaller than this share of its subrange's largest is measured against that share.
SMALLEST_SHARE = 0.01
# By symmetry every other surplus may vanish, so the one before it counts too, by this share.
_MEMORY = 0.2
# Checks this far above every surplus show something that the surpluses have missed.
_UNEXPLAINED = 30.0
# From the first degree on, the surpluses foretell whether the second would do. If not, halves are cheaper.
_DEGREE_TO_JUDGE, _MOST_WORTHWHILE_DEGREE = 8, 36


class Review(NamedTuple):
    """Relative errors, of the worst field.

    `error` is the worst check's, and `noise` the part of it that the members' own errors may explain.
    `pending` is the likely size of the largest missing polynomial, and `wanted` the next to add.
    """

    error: float
    noise: float
    pending: float
    wanted: Index


@dataclass(eq=False)
class Subrange:
    """`checks` are members within it that are never fitted."""

    snapshots: Snapshots
    low: np.ndarray
    high: np.ndarray
    checks: list[Place] = field(default_factory=list)
    nodes: dict[Index, Place] = field(default_factory=dict)
    candidates: dict[Index, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._surpluses: dict[Index, tuple[Sizes, Sizes]] = {}
        self._edition = self.snapshots.edition

    @property
    def indices(self) -> np.ndarray:
        return np.array(list(self.nodes))

    @property
    def share(self) -> float:
        return float(np.prod((self.high - self.low) / 2))

    def axis_index(self, axis: int, degree: int) -> Index:
        return leja.moved((0,) * len(self.low), axis, degree)

    def first_indices(self) -> Iterator[Index]:
        """The middle, and both ends of each range."""
        yield self.axis_index(0, 0)
        yield from (self.axis_index(axis, degree) for axis in range(len(self.low)) for degree in (1, 2))

    def add(self, index: Index) -> None:
        place = self._place(leja.nodes()[list(index)])
        self.snapshots.require(place)
        self.nodes[index] = place
        self.candidates.pop(index, None)
        self.candidates |= dict.fromkeys(leja.following(index, self.nodes))

    def add_check(self, place: Place | None = None) -> None:
        """By default they are evenly spread, but denser towards the ends, where polynomials err most."""
        (shares,) = leja.spread(
            np.array([len(self.checks)]), len(self.low), self.snapshots.members.survey.seed
        )
        self.snapshots.require(place := place or self._place(-np.cos(np.pi * shares)), in_full=True)
        self.checks.append(place)

    def cardinal(self, places: np.ndarray) -> np.ndarray:
        """The weight of each node's member at these places."""
        return leja.cardinal(polynomials.to_unit(places, self.low, self.high), self.indices)

    def halves(self, axis: int) -> list["Subrange"]:
        across, middle = np.arange(len(self.low)) == axis, (self.low + self.high) / 2
        boxes = (
            (self.low, np.where(across, middle, self.high)),
            (np.where(across, middle, self.low), self.high),
        )
        return [
            Subrange(self.snapshots, low, high, [c for c in self.checks if low[axis] <= c[axis] < high[axis]])
            for low, high in boxes
        ]

    def references(self, places: list[Place]) -> Sizes:
        """What the error of each of these members is measured against."""
        own = [self.snapshots[place] for place in (*self.nodes.values(), *self.checks)]
        # A flat field's size is its level, which says nothing of how the other members vary.
        is_flat = np.all([each.is_flat for each in own], axis=0)
        least = SMALLEST_SHARE * np.max([each.size * (each.is_flat == is_flat) for each in own], axis=0)
        sizes = [each.size * (each.is_flat == is_flat) for each in map(self.snapshots.__getitem__, places)]
        return np.maximum(sizes, least + 1e-150)

    def review(self) -> Review:
        error, noise = self._checked()
        raw, clear = self._heights()

        def likely(index: Index, heights: dict[Index, float]) -> float:
            return min(
                max(
                    heights[leja.moved(index, axis, -1)],
                    _MEMORY * heights.get(leja.moved(index, axis, -2), 0),
                )
                for axis, degree in enumerate(index)
                if degree
            )

        wanted = max(self.candidates, key=lambda index: likely(index, raw))
        if np.inf > error > _UNEXPLAINED * likely(wanted, raw):
            wanted = min(self.candidates, key=lambda index: (sum(index), max(index)))
        return Review(error, noise, max(likely(index, clear) for index in self.candidates), wanted)

    def rough_axis(self, wanted: Index, goal: float) -> int | None:
        """The axis of this index, if the surpluses along it fall too slowly for one polynomial to do."""
        axis, degree = int(np.argmax(wanted)), max(wanted)
        if degree > leja.HIGHEST_DEGREE:
            return axis
        if degree <= _DEGREE_TO_JUDGE or degree < sum(wanted):
            return None
        _, clear = self._heights()
        line = [clear[self.axis_index(axis, lower)] for lower in range(degree)]
        recent, earlier = max(line[-3:]), max(line[-7:-4])
        reachable = recent * (recent / (earlier + 1e-300)) ** max((_MOST_WORTHWHILE_DEGREE - degree) / 4, 0)
        return axis if recent > goal and reachable > goal else None

    def contrast(self, axis: int) -> float:
        """The ratio of the fields' sizes at the two ends of an axis."""
        ends = [self.snapshots[self.nodes[self.axis_index(axis, degree)]] for degree in (1, 2)]
        sizes, seen = np.array([end.size for end in ends]), ~(ends[0].is_flat | ends[1].is_flat)
        return float(np.max(sizes.max(axis=0)[seen] / sizes.min(axis=0)[seen], initial=1))

    def _place(self, unit: np.ndarray) -> Place:
        return tuple(polynomials.from_unit(unit, self.low, self.high).tolist())

    def _checked(self) -> tuple[float, float]:
        if not self.checks:
            return np.inf, 0.0
        fitted, checks = (
            [self.snapshots[p] for p in places] for places in (self.nodes.values(), self.checks)
        )
        weights = self.cardinal(np.array(self.checks))
        gaps = np.tensordot(weights, [each.values for each in fitted], 1) - [each.values for each in checks]
        noises = weights**2 @ [each.noise**2 for each in fitted] + [each.noise**2 for each in checks]
        references = self.references(self.checks)
        errors = self.snapshots.cubature.rms(gaps, references) / references
        return float(errors.max()), float(np.max(np.sqrt(noises) / references))

    def _heights(self) -> tuple[dict[Index, float], dict[Index, float]]:
        """Each surplus beside the smallest member: as it is, and less the members' own errors."""
        if self._edition != self.snapshots.edition:
            self._surpluses, self._edition = {}, self.snapshots.edition
        places, indices = list(self.nodes.values()), self.indices
        references = self.references(places)
        for index in self.nodes.keys() - self._surpluses.keys():
            (weights,) = leja.surpluses(np.array([index]), indices)
            used = [(weights[n], self.snapshots[places[n]]) for n in np.flatnonzero(weights)]
            surplus = np.sum([weight * each.values for weight, each in used], axis=0)
            noise = np.linalg.norm([weight * each.noise for weight, each in used], axis=0)
            self._surpluses[index] = self.snapshots.cubature.rms(surplus, references.max(axis=0)), noise
        sizes, noises = np.array([self._surpluses[index] for index in self.nodes]).swapaxes(0, 1)
        raw, clear = (np.max(own / references.min(axis=0), axis=1).clip(0) for own in (sizes, sizes - noises))
        return dict(zip(self.nodes, raw.tolist(), strict=True)), dict(
            zip(self.nodes, clear.tolist(), strict=True)
        )
