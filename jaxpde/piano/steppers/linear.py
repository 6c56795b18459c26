"""A linear map as a forecaster: a cycle's climatology, and DMD with delays and inputs for the anomalies."""

from dataclasses import fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxpde.piano.data.scaling import filled, joined, separated


class Cycle(NamedTuple):
    """The usual amplitudes of the modes, as harmonics of a period in frames.

    `memory` is the share of an anomaly that is left a frame later. A history has one of the `phases`.
    """

    period: Any
    harmonics: Float[Any, "waves modes"]
    memory: Any
    phases: Any

    def at(self, phases: Any, library: Any) -> Any:
        return waves(phases / self.period, len(self.harmonics), library) @ self.harmonics

    def phase_of(self, history: Float[Any, "window modes"], library: Any) -> Any:
        """Of its last frame: the one under which its anomalies are the least surprising."""
        anomalies = history - self.at(self.phases[:, None] + np.arange(1 - len(history), 1), library)
        news = ((anomalies[:, 1:] - self.memory * anomalies[:, :-1]) ** 2).sum(axis=(1, 2))
        return self.phases[library.argmin(news + (1 - self.memory**2) * (anomalies[:, 0] ** 2).sum(axis=1))]


def waves(turns: Any, count: int, library: Any) -> Any:
    """1, and then the cosine and sine of each harmonic."""
    numbers = np.arange(count)
    return library.cos(
        2 * np.pi * (turns[..., None] % 1 * ((numbers + 1) // 2) - (numbers > 0) * (1 - numbers % 2) / 4)
    )


class Dynamics(NamedTuple):
    """The leading modes of the last frames are `encoded` as a state. What that omits shrinks by `decay`.

    A `step` reads 1, the inputs' modes in this frame and the next, and the state.
    """

    encoded: Float[Any, "delays leading rank"]
    step: Float[Any, "reads rank"]
    decay: Any

    def state_of(self, anomalies: Float[Any, "*lead window modes"]) -> Any:
        delays, leading, _ = self.encoded.shape
        return (anomalies[..., -delays:, :leading, None] * self.encoded).sum(axis=(-3, -2))

    def following(self, state: Any, drive: Any, library: Any) -> Any:
        return self.step[0] + library.concatenate([drive, state], axis=-1) @ self.step[1:]


class LinearState(NamedTuple):
    """Where a forecast stands. `omitted` is a flat frame, and `drive` the last inputs' modes."""

    phase: Array
    state: Array
    omitted: Array
    drive: Array


@struct.dataclass
class LinearStepper:
    """A flat frame is its `mean` plus amplitudes of the `modes`. The inputs have `input_modes`."""

    mean: Float[Array, " values"]
    modes: Float[Array, "modes values"]
    input_modes: Float[Array, "drives given"]
    cycle: Cycle
    dynamics: Dynamics
    inputs: tuple[int, ...] = struct.field(pytree_node=False)

    method = "linear"

    def begin(
        self, windows: Float[Array, "batch window *grid c"], embeddings: Array
    ) -> tuple[LinearState, Array]:
        windows, absent = filled(windows)
        absent = separated(absent[:, :1], self.inputs)[0]
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self._begin)(windows, absent), absent

    def advance(
        self, course: tuple[LinearState, Array], given: Array
    ) -> tuple[tuple[LinearState, Array], Array]:
        state, absent = course
        with jax.default_matmul_precision("highest"):
            state, frames = jax.vmap(self._advance)(state, filled(given)[0])
        frames = jnp.where(absent, jnp.nan, frames.reshape(*given.shape[:-1], -1))
        return (state, absent), joined(frames, given, self.inputs)

    def continued(self, course: Any, frames: Array) -> Any:
        return course

    def described(self, channels: list[str]) -> tuple[str, ...]:
        (delays, _, rank), period = self.dynamics.encoded.shape, float(self.cycle.period)
        parts = [f"a cycle of {period:.4g} frames"] * (period > 1)
        parts += [f"{rank} modes of the last {delays} frames"] * bool(rank)
        return (", ".join([*parts, f"anomalies that keep {float(self.dynamics.decay):.3g} a frame"]),)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Orbax refuses an empty array, so of those only the shapes are kept."""
        arrays = {own.name: getattr(self, own.name) for own in fields(self)[:3]}
        arrays |= self.cycle._asdict() | self.dynamics._asdict()
        empty = {name: own.shape for name, own in arrays.items() if not own.size}
        facts = {"method": self.method, "inputs": self.inputs, "empty": empty}
        return facts, {name: own for name, own in arrays.items() if own.size}

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, Any]) -> "LinearStepper":
        arrays = arrays | {name: np.zeros(shape, np.float32) for name, shape in description["empty"].items()}
        cycle, dynamics = (kind(*map(arrays.pop, kind._fields)) for kind in (Cycle, Dynamics))
        return cls(**arrays, cycle=cycle, dynamics=dynamics, inputs=tuple(description["inputs"]))  # type: ignore[arg-type]

    def _begin(self, window: Array, absent: Array) -> LinearState:
        states, given = separated(window, self.inputs)
        flat = jnp.where(absent.ravel(), 0, states.reshape(len(window), -1) - self.mean)
        amplitudes = flat @ self.modes.T
        phase = self.cycle.phase_of(amplitudes, jnp)
        state = self.dynamics.state_of(amplitudes - self.cycle.at(phase + np.arange(1 - len(window), 1), jnp))
        return LinearState(
            phase, state, flat[-1] - self._frame(phase, state), self.input_modes @ given[-1].ravel()
        )

    def _advance(self, start: LinearState, given: Array) -> tuple[LinearState, Array]:
        def step(now: LinearState, drive: Array) -> tuple[LinearState, Array]:
            phase, omitted = (now.phase + 1) % self.cycle.period, self.dynamics.decay * now.omitted
            state = self.dynamics.following(now.state, jnp.concatenate([now.drive, drive]), jnp)
            return LinearState(phase, state, omitted, drive), self.mean + self._frame(phase, state) + omitted

        return jax.lax.scan(step, start, given.reshape(len(given), given[0].size) @ self.input_modes.T)

    def _frame(self, phase: Array, state: Array) -> Array:
        decoder = self.dynamics.encoded[-1]
        return self.cycle.at(phase, jnp).at[: len(decoder)].add(decoder @ state) @ self.modes
