"""A found stencil as a forecaster: each point's change is a polynomial in its neighbours' last two frames.

Every point has its own weights, so it serves a line between walls, where `EquationStepper` cannot.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxpde.piano.data.scaling import joined, separated

LAGS = 2
# The steps at the end of a history that choose its weights and its force.
STEPS_READ = 10
# How far the linear, quadratic and cubic terms reach, for one channel and for more. Then that of an input.
_REACHES, _REACHES_OF_MANY, _INPUT_REACH = (10, 2, 1), (5, 1, 0), 2


def features(
    recent: Float[Array, "*lead 2 x states"],
    inputs: Float[Array, "*lead 3 x inputs"],
    limit: Any,
    library: Any,
) -> Float[Array, "*lead x features"]:
    """The inputs go one frame further than the states. The first feature is 1, and the next the latest taps.

    Products see values only up to `limit`, since a polynomial is wild beyond its data.
    """
    linear, square, cube = reaches(recent.shape[-1])

    def near(frame: Array, reach: int) -> Array:
        return frame[..., neighbours(frame.shape[-2], reach), :].reshape(*frame.shape[:-1], -1)

    def products(factors: Array, degree: int) -> Array:
        picks = np.array(list(itertools.combinations_with_replacement(range(factors.shape[-1]), degree)))
        return factors[..., picks].prod(axis=-1)

    latest, tamed = recent[..., -1, :, :], library.clip(recent[..., -1, :, :], -limit, limit)
    parts = [library.ones_like(latest[..., :1]), near(latest, linear), near(recent[..., 0, :, :], linear)]
    parts += [near(inputs[..., at, :, :], _INPUT_REACH) for at in range(3) if inputs.size]
    parts += [products(library.concatenate([near(tamed, square), inputs[..., -1, :, :]], -1), 2)]
    return library.concatenate([*parts, products(near(tamed, cube), 3)], -1)


def reaches(states: int) -> tuple[int, int, int]:
    return _REACHES if states == 1 else _REACHES_OF_MANY


def neighbours(points: int, reach: int) -> np.ndarray:
    """Near a wall they shift inward."""
    count = min(2 * reach + 1, points)
    return np.clip(np.arange(points) - reach, 0, points - count)[:, None] + np.arange(count)


def steps_of(
    frames: Float[Array | np.ndarray, "t x c"],
    ends: np.ndarray,
    inputs: tuple[int, ...],
    limit: Any,
    library: Any,
) -> tuple[Float[Array, "steps x features"], Float[Array, "steps x states"]]:
    """The features of the steps that lead to the frames `ends`, and the changes that they made."""
    states, given = separated(frames[ends[:, None] + np.arange(-LAGS, 1)], inputs)
    return features(states[:, :-1], given, limit, library), states[:, -1] - states[:, -2]


class StencilState(NamedTuple):
    """Where a forecast stands: its own weights and force, and its last two frames."""

    weights: Array
    force: Array
    recent: Array


@struct.dataclass
class StencilStepper:
    """A history takes the set of `weights` that explains it best.

    The sets are for each of `kinds` of run at several levels of noise, and some are repeats. If `own_force`
    is 1, what they leave on average is a force of that history's own.
    """

    weights: Float[Array, "sets x features states"]
    own_force: Float[Array, ""]
    limit: Float[Array, " states"]
    kinds: Array
    inputs: tuple[int, ...] = struct.field(pytree_node=False)

    method = "stencil"

    def begin(self, windows: Float[Array, "batch window x c"], embeddings: Array) -> StencilState:
        return jax.vmap(self._begin)(windows)

    def advance(
        self, course: StencilState, given: Float[Array, "batch window x inputs"]
    ) -> tuple[StencilState, Array]:
        return course, jax.vmap(self._advance)(course, given)

    def continued(self, course: StencilState, frames: Array) -> StencilState:
        return course._replace(recent=frames[:, -LAGS:])

    def described(self, channels: list[str]) -> tuple[str, ...]:
        kinds = f"one of {int(self.kinds)} stencils" if self.kinds > 1 else "a stencil"
        terms = kinds + ", a force (own)" * bool(self.own_force)
        return tuple(f"{name}_t: {terms}" for name in separated(np.array(channels), self.inputs)[0])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        names = "weights", "own_force", "limit", "kinds"
        return {"method": self.method, "inputs": self.inputs}, {name: getattr(self, name) for name in names}

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, Any]) -> "StencilStepper":
        return cls(**arrays, inputs=tuple(description["inputs"]))

    def _begin(self, window: Array) -> StencilState:
        ends = np.arange(LAGS, len(window))[-STEPS_READ:]
        columns, changes = steps_of(window, ends, self.inputs, self.limit, jnp)
        misses = changes - jnp.einsum("txf,kxfs->ktxs", columns, self.weights, precision="highest")
        forces = self.own_force * misses.mean(axis=1)
        best = jnp.argmin(jnp.sum((misses - forces[:, None]) ** 2, axis=(1, 2, 3)))
        return StencilState(jnp.asarray(self.weights)[best], forces[best], window[-LAGS:])

    def _advance(self, course: StencilState, given: Array) -> Array:
        def step(recent: Array, coming: Array) -> tuple[Array, Array]:
            states, inputs = separated(recent, self.inputs)
            columns = features(states, jnp.concatenate([inputs, coming[None]]), self.limit, jnp)
            change = (columns[..., None] * course.weights).sum(axis=1) + course.force
            frame = joined(states[-1] + change, coming, self.inputs)
            return jnp.stack([recent[-1], frame]), frame

        return jax.lax.scan(step, course.recent, given)[1]
