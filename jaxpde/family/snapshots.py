"""Members as their values at common points, so that they can be compared and combined as vectors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.drivers.accuracy import ERRORS_TO_BE_SEEN, FAR_ABOVE, ROUNDING, Norms, references
from jaxpde.family.members import Member, Members, Place
from jaxpde.physics.fields import pooled
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.findings import Cause, NotConverged

_OUTGROWN = 1.4  # the growth of the common mesh at which the old points may miss a member's layer
_USUAL_RANK = 50  # a guess at the members that will be kept, for their memory

Values = Float[np.ndarray, "*members fields points"]
Sizes = Float[np.ndarray, "*members fields"]


@dataclass(frozen=True, eq=False)
class Cubature:
    """Random points in every cell, so that none misses a thin layer. The weights sum to one.

    Errors have the weights `counted`, and count up to `ceilings` times their field's size. A field counts
    only where it is `present`.
    """

    points: Float[np.ndarray, "points d"]
    regions: np.ndarray
    weights: Float[np.ndarray, " points"]
    counted: Float[np.ndarray, "fields points"]
    ceilings: Float[np.ndarray, " fields"]
    present: Bool[np.ndarray, "fields points"]

    def read(self, member: Ansatz) -> Values:
        return member.values([(name, ()) for name in member.names.fields], self.points, None, self.regions).T

    def norms(self, values: Values) -> Norms:
        mean = values @ self.weights / (self.present @ self.weights)
        return Norms(mean, np.sqrt((values - mean[..., None] * self.present) ** 2 @ self.weights))

    def rms(self, errors: Values, against: Sizes) -> Sizes:
        """Of errors in fields of the sizes `against`."""
        squares = np.minimum(errors**2, (self.ceilings * against)[..., None] ** 2)
        return np.sqrt(np.einsum("...fp,fp->...f", squares, self.counted))

    def discounted(self, field: int, member: Ansatz) -> "Cubature":
        """For a field with no L2 norm, as in one solve: where it is large, errors count relative to it."""
        every, counted, ceilings = self.read(member), self.counted.copy(), self.ceilings.copy()
        values, (mean, variation) = every[field], np.array(self.norms(every))[:, field]
        counted[field] = self.weights / np.maximum(np.abs(values - mean) / (FAR_ABOVE * variation), 1) ** 2
        ceilings[field] = FAR_ABOVE
        return replace(self, counted=counted, ceilings=ceilings)


@dataclass(frozen=True, eq=False)
class MemberSnapshot:
    """`size` is what its errors are measured against, and `noise` is its own error.

    A field that cannot be told from a constant `is_flat`, and its size is not its variation.
    """

    of: Member
    values: Values
    size: Sizes
    noise: Sizes
    is_flat: np.ndarray


class Snapshots:
    """`edition` changes whenever an earlier snapshot does."""

    def __init__(self, members: Members) -> None:
        self.members, self.space = members, members.space
        self.rng = np.random.default_rng(members.survey.seed)
        self.edition = 0
        self._seen: dict[Place, Member] = {}
        self._taken: dict[Place, MemberSnapshot] = {}
        self._unbounded: dict[int, Ansatz] = {}
        self._sampled_cells = 0

    @cached_property
    def cubature(self) -> Cubature:
        self._sampled_cells = len(self.space)
        return self.draw(self.rng)

    def draw(self, rng: np.random.Generator) -> Cubature:
        (points, regions, volumes), fields = self.space.sample(rng), len(self.members.problem.fields)
        counted = np.tile(volumes / volumes.sum(), (fields, 1))
        present = self.members.problem.scope.presence[regions].T
        cubature = Cubature(points, regions, counted[0], counted, np.full(fields, np.inf), present)
        for field, member in self._unbounded.items():
            cubature = cubature.discounted(field, member)
        return cubature

    def require(self, place: Place, in_full: bool = False) -> None:
        """Solve a member if need be, and draw new points once the mesh has outgrown the old ones."""
        self.members.require(place, in_full)
        if (member := self.members.solved[place]) is self._seen.get(place):
            return
        self.edition += place in self._seen
        self._seen[place] = member
        self._taken.pop(place, None)
        self.space.include(member.ansatz)
        unbounded = set(np.flatnonzero(member.unbounded).tolist()) - self._unbounded.keys()
        self._unbounded |= dict.fromkeys(unbounded, member.ansatz)
        if unbounded or len(self.space) > _OUTGROWN * self._sampled_cells:
            vars(self).pop("cubature", None)
            self._taken, self.edition = {}, self.edition + 1

    def check_size(self, most: int) -> None:
        """Raises `NotConverged` if there are more members than that, or than there is room for."""
        space, solved = self.space, self.members.solved.values()
        if len(solved) > most:
            raise NotConverged.of(Cause.TOO_MANY_MEMBERS, members=most)
        common = space.numbers() * min(len(solved), _USUAL_RANK)
        own = sum(space.numbers(each.ansatz) for each in solved)
        self.members.budget.check_room(common + own + 3 * len(solved) * self.cubature.counted.size)

    def __getitem__(self, place: Place) -> MemberSnapshot:
        if place not in self._taken:
            member = self._seen[place]
            norms = self.cubature.norms(values := self.cubature.read(member.ansatz))
            norms = norms._replace(variation=pooled(norms.variation, self.members.problem.fields))
            if_flat = references(norms, norms.variation, self.members.survey.couplings)
            is_flat = norms.variation <= (ERRORS_TO_BE_SEEN * member.errors + ROUNDING) * if_flat
            size = np.where(is_flat, if_flat, norms.variation)
            noise = norms.variation * np.where(is_flat, 1, member.errors)
            self._taken[place] = MemberSnapshot(member, values, size, noise, is_flat)
        return self._taken[place]
