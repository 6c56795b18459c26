"""What a term is given at one point, and its recorded function evaluated on that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.physics.at import Names
from jaxpde.physics.derivatives import NORMAL
from jaxpde.physics.terms import Term
from jaxpde.physics.terms.lookups import Lookup
from jaxpde.physics.terms.recording import Axis, Derived, Fetch, Input, Recording
from jaxpde.physics.terms.scope import Scope


class Point(NamedTuple):
    """The unknown fields come after the others. `nearby` has the values at the next node along each edge."""

    place: Float[Array, " d"]
    normal: Float[Array, " d"]
    region: Array
    values: list[Array]
    gradients: list[Float[Array, " d"]]
    constants: Mapping[str, Array]
    nearby: list[list[Array]]


@dataclass(frozen=True)
class Pointwise:
    """A term's function. Those that compute the same are equal, and share their compiled code."""

    digest: str
    size: int
    names: Names
    recording: Recording = field(compare=False)
    lookups: Mapping[str, Lookup] = field(compare=False)

    @classmethod
    def of(cls, term: Term, scope: Scope) -> "Pointwise":
        assert term.formula
        digest = f"{term.formula.digest} {term.reads}"
        return cls(digest, term.formula.size, scope.names, term.formula.recording, scope.lookups)

    def __call__(self, point: Point, number: int = -1, given: Mapping[Input, Array] | None = None) -> Array:
        """The result or an inner expression. Inputs beyond first derivatives must be `given`.

        A jump with a field is blurred over the space between nodes. Otherwise the residual would jump
        whenever the field passed it at one quadrature point, and might have no zero.
        """
        jumps = any(own.jumps and own.sources.fields for own in self.recording.switches)
        nearby = [point._replace(values=own) for own in point.nearby if jumps]
        return self.recording.expression(
            number, self.fetcher(point, given), [self.fetcher(own, given) for own in nearby]
        )

    def fetcher(self, point: Point, given: Mapping[Input, Array] | None = None) -> Fetch:
        return cache(lambda key: given[key] if given and key in given else self._fetch(point, key))

    def along(self, function: Callable[[Point], Array], point: Point, direction: str) -> Array:
        """The derivative of a function of the place and of the fields' values."""
        heading = point.normal if direction == NORMAL else 1.0 * np.equal(self.names.coordinates, direction)
        slopes = [self._slope(point, gradient, direction) for gradient in point.gradients]

        def moved(place: Array, values: list[Array]) -> Array:
            return function(point._replace(place=place, values=values))

        return jax.jvp(moved, (point.place, point.values), (heading, slopes))[1]

    def _fetch(self, point: Point, key: Input) -> Array:
        fields = self.names.fields + self.names.unknown_fields
        if isinstance(key, str):

            def leaf(name: str) -> Array:
                return point.constants[name] if name in point.constants else point.values[fields.index(name)]

            return self.lookups[key](leaf, point.place, point.region)
        if isinstance(key, Axis):
            return (point.normal if key.of_normal else point.place)[self.names.coordinates.index(key.name)]
        if isinstance(key, Derived):
            return self.derived(point, key.number, key.directions)
        number = fields.index(key[0])
        return self._slope(point, point.gradients[number], *key[1]) if key[1] else point.values[number]

    def derived(self, point: Point, number: int, directions: tuple[str, ...]) -> Array:
        """An inner expression's derivative, by the chain rule."""
        if not directions:
            return self(point, number)
        return self.along(lambda moved: self.derived(moved, number, directions[1:]), point, directions[0])

    def _slope(self, point: Point, gradient: Array, direction: str) -> Array:
        if direction == NORMAL:
            return jnp.sum(gradient * point.normal)
        return gradient[self.names.coordinates.index(direction)]
