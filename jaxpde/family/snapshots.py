"""Members as their values at common points, so that they can be compared and combined as vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.family.members import Members, Place, Solved
from jaxpde.patches.basis import polynomials
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.basis.overlay import overlay
from jaxpde.patches.layout.plan import Plan
from jaxpde.patches.rebuilding import natural_sizes

_EVEN_POINTS_PER_AXIS, _POINTS_PER_BOX, _MOST_POINTS = 1024, 12, 40_000
# As in the error of one solve, a point at which a field is unbounded counts by the area round it.
_LARGEST_COUNTED = 10.0

Values = Float[np.ndarray, "*members fields points"]
Sizes = Float[np.ndarray, "*members fields"]


@dataclass(frozen=True, eq=False)
class Probes:
    """Random points in every box, so that none misses a thin layer. The weights sum to one."""

    points: Float[np.ndarray, "points d"]
    regions: np.ndarray
    weights: Float[np.ndarray, " points"]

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
        return cls(points[inside], boxes.regions[own[inside]], weights / weights.sum())

    def read(self, mosaic: Mosaic) -> Values:
        plains = [(field, (0,) * self.points.shape[1]) for field in range(mosaic.coefficients.shape[2])]
        return mosaic.at(plains, self.points, self.regions)

    def rms(self, values: Values, against: Sizes | float = np.inf) -> Sizes:
        """`against` is the size of the fields, if the values are their errors."""
        return np.sqrt(
            np.minimum(values**2, (_LARGEST_COUNTED * np.asarray(against)[..., None]) ** 2) @ self.weights
        )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`noise` is the member's own error. A field that cannot be told from zero `vanishes`."""

    of: Solved
    values: Values
    size: Sizes
    noise: Sizes
    vanishes: np.ndarray


class Snapshots:
    """`edition` changes whenever an earlier snapshot does. `natural` is what a vanishing field is measured by."""

    def __init__(self, members: Members) -> None:
        self.members, self.plan = members, Plan(members.problem)
        self.rng = np.random.default_rng(members.seed)
        self.boxes: Mosaic | None = None
        self.natural = np.zeros(self.plan.fields)
        self.edition = 0
        self._seen: dict[Place, Solved] = {}
        self._taken: dict[Place, Snapshot] = {}
        self._probed_boxes = 0

    @cached_property
    def probes(self) -> Probes:
        assert self.boxes
        self._probed_boxes = len(self.boxes.low)
        return Probes.within(self.plan, self.boxes, self.rng)

    def require(self, place: Place) -> None:
        """Solve a member if need be, and draw new points once the boxes have outgrown the old ones."""
        self.members.require(place)
        if (solved := self.members.solved[place]) is self._seen.get(place):
            return
        self.edition += place in self._seen
        self._seen[place] = solved
        self._taken.pop(place, None)
        self.boxes = overlay(self.boxes or solved.mosaic, solved.mosaic)
        if len(self.boxes.low) > 1.4 * self._probed_boxes:
            self.renew()
        if self.plan.fields > 1 and not self.natural.any():
            sizes = self.probes.rms(self.probes.read(solved.mosaic))
            self.natural = natural_sizes(self.members.problem_at(place), solved.mosaic, sizes)

    def renew(self) -> None:
        vars(self).pop("probes", None)
        self._taken, self.edition = {}, self.edition + 1

    def __getitem__(self, place: Place) -> Snapshot:
        if place not in self._taken:
            solved = self._seen[place]
            size = self.probes.rms(values := self.probes.read(solved.mosaic))
            vanishes = size <= np.minimum(5 * solved.errors + 1e-13, 1e-3) * self.natural
            noise = np.where(vanishes, size, solved.errors * size)
            self._taken[place] = Snapshot(solved, values, size, noise, vanishes)
        return self._taken[place]
