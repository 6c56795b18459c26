"""A residual as a source plus the divergence of a flux, which is what can be integrated by parts.

The residual is linear in its second derivatives and in each `at.d(expression, axis)`. Each of those is the
derivative of something, which goes into the flux whole, so it is conserved even where it jumps. A factor in
front goes in with it, and the factor's own derivative goes to the source.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpde.elements.weak.points import Point, Pointwise
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.recorded.programs import staged
from jaxpde.physics.recorded.recording import Axis, Derived, Input, Recording


@dataclass(frozen=True)
class Divergence:
    """The inputs `by_parts` are those that go into the flux. `order` has the equation for each field.

    If it is `divided`, each equation is first divided by the factor in front of its own.
    """

    function: Pointwise
    order: tuple[int, ...]
    by_parts: tuple[Input, ...]
    divided: bool = False

    def __call__(self, point: Point, diffusion: Any = 1.0) -> tuple[Float[Array, " m"], Float[Array, "m d"]]:
        """The source and the flux. `diffusion` multiplies the gradients within the flux."""
        steeper = point._replace(gradients=[diffusion * own for own in point.gradients])
        inside = [dict(self._inside(steeper, key)) for key in self.by_parts]
        zeros: list[Any] = [np.zeros(())] * len(inside)
        residual = staged(self._residual, point, zeros)
        change = staged(lambda at, slots: jax.jvp(partial(residual, at), (zeros,), (slots,))[1], point, zeros)
        source, fluxes = residual(point, zeros), []
        for axis in self.function.names.space:
            flux = partial(lambda slots, at: change(at, slots), [own.get(axis, zeros[0]) for own in inside])
            fluxes.append(flux(point))
            source = source - self.function.along(flux, point, axis)
        return source[np.array(self.order)], jnp.stack(fluxes, axis=1)[np.array(self.order)]

    def _residual(self, point: Point, slots: Sequence[Array]) -> Array:
        """With these values for the inputs `by_parts`."""

        def residual(slots: Sequence[Array]) -> Array:
            return self.function(point, -1, dict(zip(self.by_parts, slots, strict=True)))

        if not self.divided:
            return residual(slots)
        zeros, ones = ([np.full((), own)] * len(slots) for own in (0.0, 1.0))
        factors = jnp.abs(jax.jvp(residual, (zeros,), (ones,))[1])
        return residual(slots) / jnp.where(factors > 0, factors, 1)

    def _inside(self, point: Point, key: Any) -> Iterator[tuple[str, Array]]:
        """Each axis, with what is differentiated along it. A mixed derivative is shared by its two."""
        fetch = self.function.fetcher(point)
        if key[1] == LAPLACIAN:
            yield from ((axis, fetch((key[0], (axis,)))) for axis in self.function.names.space)
            return
        for axis in (outer := dict.fromkeys(own for own in key[1] if own != TIME)):
            rest = key[1][: (place := key[1].index(axis))] + key[1][place + 1 :]
            own = (
                self.function.derived(point, key.number, rest)
                if isinstance(key, Derived)
                else fetch((key[0], rest))
            )
            yield axis, own / len(outer)


def by_parts(recording: Recording, pressures: Collection[str]) -> tuple[Input, ...] | None:
    """The inputs to integrate by parts, with the gradient of each of the `pressures`, as in a stress.

    None if the residual is not linear in its second derivatives, or a factor on one reads a gradient or
    jumps with a field.
    """
    needs = [key for key in recording.needs(-1) if not isinstance(key, str | Axis)]
    if any(set(key[1]) == {TIME} and recording.order(key, TIME) > 1 for key in needs):
        return None
    slots = [
        key
        for key in needs
        if set(key[1]) - {TIME}
        and recording.order(key, TIME) > (not isinstance(key, Derived) and key[0] not in pressures)
    ]
    # A first derivative may have to stay where it is, as in at.d(k, "x") * at.T_x or behind a jump.
    firsts, seconds = ([k for k in slots if (recording.order(k, TIME) > 1) is own] for own in (False, True))
    is_behind_a_jump = firsts and any(own.jumps for own in recording.factors(-1, firsts)[1])
    for tried in [seconds] if is_behind_a_jump else [slots, seconds]:
        inputs, switches = recording.factors(-1, tried)
        if not any(map(recording.order, inputs)) and not any(
            own.jumps and own.sources.fields for own in switches
        ):
            return tuple(tried)
    return None
