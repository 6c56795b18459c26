"""What a term is given at one point, and its recorded function evaluated on that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.elements.weak.latent import LatentHeat
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Names
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.recorded.recording import Axis, Derived, Fetch, Input, Recording
from jaxpde.physics.terms import Term
from jaxpde.physics.terms.lookups import Lookup
from jaxpde.physics.terms.scope import Scope

# It stands for the integral of a capacity among what is stored.
_LATENT = Derived(-2, (TIME,))


class Point(NamedTuple):
    """The place, the normal and the gradients are in space. `values` and `gradients` are those of the fields,
    of the unknown fields, and then of the fields' derivatives in time, one order after another.

    `nearby` has each field's change to the next node along each edge. `given` has inputs of the recordings,
    by their digest, that are not to be worked out from the fields.
    """

    place: Float[Array, " d"]
    normal: Float[Array, " d"]
    time: Array | None
    region: Array
    values: list[Array]
    gradients: list[Float[Array, " d"]]
    constants: Mapping[str, Array]
    nearby: list[list[Array]]
    given: Mapping[tuple[str, Input], Array]


@dataclass(frozen=True)
class Pointwise:
    """A term's function. Those that compute the same are equal, and share their compiled code."""

    digest: str
    size: int
    names: Names
    recording: Recording = field(compare=False)
    lookups: Mapping[str, Lookup] = field(compare=False)
    latent: LatentHeat | None = None

    @classmethod
    def of(cls, term: Term, scope: Scope) -> "Pointwise":
        assert term.formula
        digest = f"{term.formula.digest} {term.reads}"
        return cls(digest, term.formula.size, scope.names, term.formula.recording, scope.lookups)

    @property
    def stored(self) -> list[Derived]:
        """Each `at.d(expression, "t")` that stands in no other `at.d`. Its expression is conserved."""
        derived = [key for key in self.recording.inputs if isinstance(key, Derived)]
        inner = {own for key in derived for own in self.recording.needs(key.number)}
        return [key for key in derived if key.directions == (TIME,) and key not in inner] + [_LATENT] * bool(
            self.latent
        )

    @property
    def unknown_fields(self) -> set[str]:
        """Those that it reads."""
        read = [key[0] for key in self.recording.inputs if isinstance(key, tuple)]
        for key in (key for key in self.recording.inputs if isinstance(key, str)):
            read += [own.name for own in self.lookups[key].parts or [self.lookups[key]]]
        return {*self.names.unknown_fields} & {*read}

    def __call__(self, point: Point, number: int = -1, given: Mapping[Input, Array] | None = None) -> Array:
        """The result or an inner expression. Inputs beyond first derivatives in space must be `given`.

        A jump with a field is blurred over the space between nodes. Otherwise the residual would jump
        whenever the field passed it at one quadrature point, and might have no zero.
        """
        latent, fetch = self.latent, self.fetcher(point, given)
        if not latent or number >= 0:
            return self._blurred(point, number, given)
        if number == _LATENT.number:
            return latent.stored(self.recording, fetch)
        if (gain := point.given.get((self.digest, _LATENT))) is None:
            gain = latent.capacity(self.recording, fetch, fetch((latent.field, ()))) * fetch(latent.rate)
        still = self._blurred(point, number, {**(given or {}), latent.rate: 0.0})[latent.row]
        return self._blurred(point, number, given).at[latent.row].set(still + gain)

    def _blurred(self, point: Point, number: int, given: Mapping[Input, Any] | None) -> Array:
        jumps = any(own.jumps and own.sources.fields for own in self.recording.switches)
        nearby = [
            point._replace(values=[*map(jnp.add, point.values, own), *point.values[len(own) :]])
            for own in point.nearby
            if jumps
        ]
        return self.recording.expression(
            number, self.fetcher(point, given), [self.fetcher(own, given) for own in nearby]
        )

    def fetcher(self, point: Point, given: Mapping[Input, Array] | None = None) -> Fetch:
        known = {key: own for (digest, key), own in point.given.items() if digest == self.digest}
        known |= given or {}
        return cache(lambda key: known[key] if key in known else self._fetch(point, key))

    def along(self, function: Callable[[Point], Array], point: Point, direction: str) -> Array:
        """The derivative of a function of the place and of the fields' values, or in time of anything."""
        changes: dict[str, Any]
        if direction == TIME:
            changes = {name: self._rates(getattr(point, name)) for name in ("values", "gradients")}
            changes["time"] = np.ones(())
        else:
            heading = point.normal if direction == NORMAL else 1.0 * np.equal(self.names.space, direction)
            slopes = [self._slope(point, gradient, direction) for gradient in point.gradients]
            changes = {"place": heading, "values": slopes}
        now = {name: getattr(point, name) for name in changes}
        return jax.jvp(lambda moved: function(point._replace(**moved)), (now,), (changes,))[1]

    def _fetch(self, point: Point, key: Input) -> Any:
        fields = self.names.fields + self.names.unknown_fields
        if isinstance(key, str):

            def leaf(name: str) -> Array:
                return point.constants[name] if name in point.constants else point.values[fields.index(name)]

            place = point.place
            if point.time is not None:
                place = jnp.stack([self._fetch(point, Axis(name, False)) for name in self.names.coordinates])
            return self.lookups[key](leaf, place, point.region)
        if isinstance(key, Axis):
            if key.name == TIME:
                return 0.0 if key.of_normal else point.time
            return (point.normal if key.of_normal else point.place)[self.names.space.index(key.name)]
        if isinstance(key, Derived):
            return self.derived(point, key.number, key.directions)
        values, gradients, number = point.values, point.gradients, fields.index(key[0])
        for _ in range(key[1].count(TIME)):
            values, gradients = self._rates(values), self._rates(gradients)
        in_space = [direction for direction in key[1] if direction != TIME]
        return self._slope(point, gradients[number], *in_space) if in_space else values[number]

    def derived(self, point: Point, number: int, directions: tuple[str, ...]) -> Array:
        """An inner expression's derivative, by the chain rule."""
        if not directions:
            return self(point, number)
        return self.along(lambda moved: self.derived(moved, number, directions[1:]), point, directions[0])

    def _rates(self, entries: list[Array]) -> list[Array]:
        """The derivative in time of each of a point's values or gradients. No term reads those it lacks."""
        count, unknown = len(self.names.fields), len(self.names.unknown_fields)
        later, nothing = entries[count + unknown :], jnp.zeros_like(entries[0])
        return [*later[:count], *[nothing] * unknown, *later[count:], *[nothing] * count]

    def _slope(self, point: Point, gradient: Array, direction: str) -> Array:
        if direction == NORMAL:
            return jnp.sum(gradient * point.normal)
        return gradient[self.names.space.index(direction)]
