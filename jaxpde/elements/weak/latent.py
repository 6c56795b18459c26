"""A capacity with a peak or a jump, as in c(T) T_t, is taken as the rate of its integral.

That is conserved, so no step can pass over a latent heat, however narrow its band.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import legendre

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.recorded.recording import Axis, Fetch, Input, Recording
from jaxpde.physics.scales.planes import thresholds
from jaxpde.physics.scales.survey import Survey

# Thresholds are sought within these multiples of a field's size from its level. More knots are too dear.
_REACHES, _MOST_KNOTS = (0.1, 1.0, 10.0, 1e3), 64
# The points of Gauss's rule, and the most parts into which it cuts the space between two thresholds.
_POINTS, _MOST_PARTS = 8, 4


class LatentHeat(NamedTuple):
    """The factor on the field's rate in that `row` is smooth between the `knots`."""

    field: str
    row: int
    knots: tuple[float, ...]

    @property
    def rate(self) -> Input:
        return self.field, (TIME,)

    @classmethod
    def of(
        cls, survey: Survey, number: int, row: int, reads_time: Callable[[Input], bool]
    ) -> "LatentHeat | None":
        """None unless that factor changes with the field, and otherwise only from place to place."""
        problem, level, name = survey.problem, survey.levels[number], survey.problem.fields[number]
        assert problem.equation.formula
        recording, plain = problem.equation.formula.recording, (name, ())
        if (rate := (name, (TIME,))) not in recording.needs(-1) or plain not in (
            inputs := recording.factors(-1, [rate])[0]
        ):
            return None
        if any(reads_time(key) or not (key == plain or isinstance(key, str | Axis)) for key in inputs):
            return None
        size = max(abs(level), 100 * survey.driven[number], 1.0)
        knots = np.unique(
            np.concatenate(
                [thresholds(survey, number, level - own * size, level + own * size) for own in _REACHES]
            )
        )
        knots = knots[np.diff(knots, prepend=-np.inf) > 1e-9 * size]
        if not 0 < len(knots) <= _MOST_KNOTS:
            return None
        steps = np.arange(0, len(knots) - 1 + 1e-9, 1 / min(_MOST_KNOTS // len(knots), _MOST_PARTS))
        return cls(name, row, tuple(np.interp(steps, np.arange(len(knots)), knots).tolist()))

    def capacity(self, recording: Recording, fetch: Fetch, value: Array) -> Array:
        def row(rate: Array) -> Array:
            given = {(self.field, ()): value, self.rate: rate}
            own = recording.expression(
                -1, lambda key: given.get(key, 0.0) if _is_of_fields(key) else fetch(key)
            )
            return own[self.row]

        return jax.jvp(row, (0.0,), (1.0,))[1]

    def stored(self, recording: Recording, fetch: Fetch) -> Array:
        """The integral up to the field's value, by Gauss's rule between each knot and the next."""
        value, knots, (shares, weights) = (
            fetch((self.field, ())),
            jnp.array(self.knots),
            legendre.leggauss(_POINTS),
        )

        def integral(low: Array, high: Array) -> Array:
            found = jax.vmap(partial(self.capacity, recording, fetch))(low + (high - low) * (shares + 1) / 2)
            return (high - low) * jnp.sum(found * weights / 2)

        passed = jnp.sum(jnp.where(value >= knots[1:], jax.vmap(integral)(knots[:-1], knots[1:]), 0))
        return passed + integral(jnp.max(jnp.where(value >= knots, knots, knots[0])), value)


def _is_of_fields(key: Input) -> bool:
    return not isinstance(key, str | Axis)
