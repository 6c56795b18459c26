"""Members as their values at common points, so that they can be compared and combined as vectors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.family.members import Members, Place, Solved
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.basis.overlay import overlay
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rebuilding import natural_sizes

_EVEN_POINTS_PER_AXIS, _POINTS_PER_BOX, _MOST_POINTS = 1024, 12, 40_000
_OUTGROWN = 1.4
_FAR_ABOVE = 5.0

Values = Float[np.ndarray, "*members fields points"]
Sizes = Float[np.ndarray, "*members fields"]


@dataclass(frozen=True, eq=False)
class Probes:
    """Random points in every box, so that none misses a thin layer. The weights sum to one.

    Errors have the weights `counted`, and count up to `ceilings` times their field's size.
    """

    points: Float[np.ndarray, "points d"]
    regions: np.ndarray
    weights: Float[np.ndarray, " points"]
    counted: Float[np.ndarray, "fields points"]
    ceilings: Float[np.ndarray, " fields"]

    @classmethod
    def within(cls, plan: Plan, boxes: Mosaic, rng: np.random.Generator) -> "Probes":
        volumes = np.prod((boxes.high - boxes.low) / (plan.high - plan.low), axis=1)
        expected = min(_POINTS_PER_BOX, _MOST_POINTS / len(volumes))
        expected += _EVEN_POINTS_PER_AXIS * plan.dimension * volumes / volumes.sum()
        own = np.repeat(np.arange(len(volumes)), (expected + rng.random(len(volumes))).astype(int))
        unit = rng.uniform(-1, 1, (len(own), plan.dimension))
        points = polynomials.from_unit(unit, boxes.low[own], boxes.high[own])
        inside = plan.problem.domain.contains(dict(zip(plan.axes, points.T, strict=True)))
        inside &= plan.locate(points) == boxes.regions[own]
        weights = (volumes / expected)[own[inside]]
        counted, ceilings = np.tile(weights / weights.sum(), (plan.fields, 1)), np.full(plan.fields, np.inf)
        return cls(points[inside], boxes.regions[own[inside]], counted[0], counted, ceilings)

    def read(self, mosaic: Mosaic) -> Values:
        plains = [(field, (0,) * self.points.shape[1]) for field in range(mosaic.coefficients.shape[2])]
        return mosaic.at(plains, self.points, self.regions)

    def size(self, values: Values) -> Sizes:
        return np.sqrt(values**2 @ self.weights)

    def rms(self, errors: Values, against: Sizes) -> Sizes:
        """Of errors in fields of the sizes `against`."""
        squares = np.minimum(errors**2, (self.ceilings * against)[..., None] ** 2)
        return np.sqrt(np.einsum("...fp,fp->...f", squares, self.counted))

    def discounted(self, field: int, mosaic: Mosaic) -> "Probes":
        """For a field with no L2 norm, as in one solve: where it is large, errors count relative to it."""
        values, counted, ceilings = self.read(mosaic)[field], self.counted.copy(), self.ceilings.copy()
        counted[field] = self.weights / np.maximum(np.abs(values) / (_FAR_ABOVE * self.size(values)), 1) ** 2
        ceilings[field] = _FAR_ABOVE
        return replace(self, counted=counted, ceilings=ceilings)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`noise` is the member's own error. A field that cannot be told from zero `vanishes`."""

    of: Solved
    values: Values
    size: Sizes
    noise: Sizes
    vanishes: np.ndarray


class Snapshots:
    """`edition` changes whenever an earlier snapshot does. A vanishing field is measured by `natural`."""

    def __init__(self, members: Members) -> None:
        self.members, self.plan = members, Plan(members.problem)
        self.rng = np.random.default_rng(members.seed)
        self.boxes: Mosaic | None = None
        self.natural = np.zeros(self.plan.fields)
        self.edition = 0
        self._seen: dict[Place, Solved] = {}
        self._taken: dict[Place, Snapshot] = {}
        self._unbounded: dict[int, Mosaic] = {}
        self._probed_boxes = 0

    @cached_property
    def probes(self) -> Probes:
        assert self.boxes
        self._probed_boxes = len(self.boxes.low)
        return self.draw(self.rng)

    def draw(self, rng: np.random.Generator) -> Probes:
        assert self.boxes
        probes = Probes.within(self.plan, self.boxes, rng)
        for field, mosaic in self._unbounded.items():
            probes = probes.discounted(field, mosaic)
        return probes

    def require(self, place: Place, in_full: bool = False) -> None:
        """Solve a member if need be, and draw new points once the boxes have outgrown the old ones."""
        self.members.require(place, in_full)
        if (solved := self.members.solved[place]) is self._seen.get(place):
            return
        self.edition += place in self._seen
        self._seen[place] = solved
        self._taken.pop(place, None)
        self.boxes = overlay(self.boxes or solved.mosaic, solved.mosaic)
        unbounded = set(np.flatnonzero(solved.unbounded).tolist()) - self._unbounded.keys()
        self._unbounded |= dict.fromkeys(unbounded, solved.mosaic)
        if unbounded or len(self.boxes.low) > _OUTGROWN * self._probed_boxes:
            self.renew()
        if self.plan.fields > 1 and not self.natural.any():
            sizes = self.probes.size(self.probes.read(solved.mosaic))
            self.natural = natural_sizes(self.members.problem_at(place), solved.mosaic, sizes)

    def renew(self) -> None:
        vars(self).pop("probes", None)
        self._taken, self.edition = {}, self.edition + 1

    def __getitem__(self, place: Place) -> Snapshot:
        if place not in self._taken:
            solved = self._seen[place]
            size = self.probes.size(values := self.probes.read(solved.mosaic))
            vanishes = size <= np.minimum(5 * solved.errors + 1e-13, 1e-3) * self.natural
            noise = np.where(vanishes, size, solved.errors * size)
            self._taken[place] = Snapshot(solved, values, size, noise, vanishes)
        return self._taken[place]
