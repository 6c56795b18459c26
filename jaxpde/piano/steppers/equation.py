"""A found equation as a forecaster: fit what is open in it to the history, and then integrate."""

from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxpde.discovery.periodic.integrator import Integrator
from jaxpde.discovery.periodic.misfit import InBand, Pairs, misfit, on_all_modes
from jaxpde.discovery.periodic.terms import Derivative, spelled
from jaxpde.piano.data.scaling import joined, separated
from jaxpde.training.storage import with_tuples

# For each correction, the prior's width over the spread of the training runs. It only settles what a history
# leaves undecided. A history that is missed by far counts for little, so the first ones are all but free.
_LOOSENESS = (1000, 1000, 1000, 10, 10)
# Well above rounding, so that the fit is smooth in the history and its gradient is of use.
_FLOOR = 3e-3


class EquationState(NamedTuple):
    """Where a forecast stands: its spectra, its own coefficients and force, and its last two inputs."""

    state: Array
    coefficients: Array
    force: Array
    inputs: Array


@struct.dataclass
class EquationStepper:
    """A coefficient with a `spread` above zero differs between runs, as the force does in its `free` modes.

    It holds for the fields less their `zeros`, of which the `inputs`' come last.
    `fits_history` is whether anything differs.
    """

    coefficients: Float[Array, "states terms"]
    spread: Float[Array, "states terms"]
    force: InBand
    free: Bool[Array, "states band"]
    zeros: Float[Array, " c"]
    substeps: int = struct.field(pytree_node=False)
    integrator: Integrator = struct.field(pytree_node=False)
    inputs: tuple[int, ...] = struct.field(pytree_node=False)
    fits_history: bool = struct.field(pytree_node=False)

    method = "equation"

    @classmethod
    def of(cls, law: Any, inputs: tuple[int, ...]) -> "EquationStepper":
        """From a `PeriodicLaw`."""
        return cls(*law, inputs, bool(law.free.any() or law.spread.any()))  # type: ignore[call-arg]

    def begin(self, windows: Float[Array, "batch window *grid c"], embeddings: Array) -> EquationState:
        return jax.vmap(self._begin)(windows)

    def advance(
        self, course: EquationState, given: Float[Array, "batch window *grid inputs"]
    ) -> tuple[EquationState, Array]:
        return jax.vmap(self._advance)(course, given)

    def continued(self, course: EquationState, frames: Array) -> EquationState:
        """Its own state is finer than the frames."""
        return course

    def described(self, channels: list[str]) -> tuple[str, ...]:
        """The terms of each rate of change. What is "own" is fitted to a history."""
        states, inputs = (own.tolist() for own in separated(np.array(channels), self.inputs))
        found = []
        for name, coefficients, spread, force, free in zip(
            states, self.coefficients, self.spread, self.force, self.free, strict=True
        ):
            terms = [
                spelled(self.integrator.terms[at], states, inputs) + " (own)" * bool(spread[at])
                for at in np.flatnonzero(coefficients)
            ]
            terms += ["a force" + " (own)" * bool(free.any())] * bool(force.any() or free.any())
            found.append(f"{name}_t: {', '.join(terms) or 0}")
        return tuple(found)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        facts = {"inputs": self.inputs, "fits_history": self.fits_history, "substeps": self.substeps}
        arrays = {name: getattr(self, name) for name in ("coefficients", "spread", "free", "zeros")}
        parts = np.stack([np.real(self.force), np.imag(self.force)])
        return facts | {"method": self.method, "integrator": asdict(self.integrator)}, arrays | {
            "force": parts
        }

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, Any]) -> "EquationStepper":
        facts, (real, imaginary) = with_tuples(description), arrays["force"]
        del facts["method"]
        terms = tuple(tuple(Derivative(*factor) for factor in term) for term in facts["integrator"]["terms"])
        integrator = Integrator(**facts["integrator"] | {"terms": terms})
        return cls(**facts | arrays | {"integrator": integrator, "force": real + 1j * imaginary})

    @property
    def _zeros(self) -> list[Array]:
        return jnp.split(self.zeros, [self.integrator.states])

    def _begin(self, window: Array) -> EquationState:
        states, inputs = map(jnp.subtract, separated(window, self.inputs), self._zeros)
        found = jnp.asarray(self.coefficients), jnp.asarray(self.force)
        if self.fits_history:
            correct = partial(self._corrected, Pairs.of(self.integrator, states, inputs))
            found = jax.lax.scan(
                lambda so_far, own: (correct(*so_far, own), None), found, jnp.array(_LOOSENESS, jnp.float32)
            )[0]
        latest = inputs[np.array([max(len(inputs) - 2, 0), -1])]
        return EquationState(self.integrator.to_spectra(states[-1]), *found, latest)

    def _corrected(
        self, pairs: Pairs, coefficients: Array, force: Array, looseness: Array
    ) -> tuple[Array, Array]:
        found = misfit(self.integrator, pairs, coefficients, force, self.free, self.substeps, _FLOOR)
        scale = looseness * self.spread
        rows = found.rows * jnp.pad(scale, ((0, 0), (0, 1)), constant_values=1)[:, None]
        gram = jnp.einsum("sri,srj->sij", rows[..., :-1], rows, precision="highest")
        strayed = (coefficients - self.coefficients) / jnp.where(scale > 0, scale, 1)
        matrix = gram[..., :-1] + jnp.eye(scale.shape[1], dtype=gram.dtype) * (1 + 1e-5 * gram[..., :-1])
        change = scale * jnp.linalg.solve(matrix, (gram[..., -1] - strayed)[..., None])[..., 0]
        return coefficients + change, force + found.force_change(change)

    def _advance(self, course: EquationState, given: Array) -> tuple[EquationState, Array]:
        integrator, inputs = self.integrator, jnp.concatenate([course.inputs, given - self._zeros[1]])
        force = on_all_modes(integrator, course.force)
        step = integrator.stepper(course.coefficients, force, self.substeps, braked=True)
        # A gradient keeps the frames, and computes again what lies between them.
        advance = jax.checkpoint(lambda state, drive: (step(state, drive),) * 2)
        state, spectra = jax.lax.scan(advance, course.state, integrator.drives(inputs))
        frames = joined(integrator.to_frames(spectra) + self._zeros[0], given, self.inputs)
        return course._replace(state=state, inputs=inputs[-2:]), frames
