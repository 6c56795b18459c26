"""Two-dimensional Navier-Stokes on the periodic unit square, from arrays, by the spectral stepper."""

from collections.abc import Mapping
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Box
from jaxpde.physics.at import At
from jaxpde.physics.problem import Problem
from jaxpde.solvers.arguments import check_steps, initial_state, intervals_between
from jaxpde.spectral.etdrk import COURANT, etdrk4
from jaxpde.spectral.grid import FourierGrid
from jaxpde.spectral.rates import Rates
from jaxpde.spectral.system import EvolutionSystem
from jaxpde.validation import check_positive

_DEALIASED = 1 / 3


def vorticity(
    w0: ArrayLike,
    times: ArrayLike,
    *,
    viscosity: ArrayLike,
    force: ArrayLike = 0.0,
    courant: float = 2.0,
) -> Float[np.ndarray, "*batch times x y"]:
    """Solve w_t + v . grad w = viscosity * Laplacian w + force, where w is the curl of v, in float64.

    `w0` is the state at t = 0 on the nodes (i / nx, j / ny); leading axes are a batch. `viscosity` is a
    number and `force` an array on the grid, or either has one for each member of the batch.

    Diffusion is integrated exactly and the rest to fourth order, with two-thirds dealiasing. Each step is
    `courant` over the fastest rate of advection at that moment; steps are stable up to about 2.8.
    """
    start = initial_state("w0", w0, 2)
    intervals = intervals_between(times, start)
    batch, grid = start.shape[:-2], start.shape[-2:]
    viscosities = _for_each("viscosity", viscosity, batch, ())
    forces = _for_each("force", force, batch, grid)
    check_positive("courant", courant)
    if courant > COURANT:
        raise ValueError(f"courant={courant} is unstable. Use at most {COURANT}.")
    if viscosities.min() < 0:
        raise ValueError(f"viscosity must not be negative, and it reaches {viscosities.min():.3g}.")
    check_steps(intervals.sum() * start.std(axis=(-2, -1)).max() / courant)  # far fewer than it takes
    with jax.enable_x64():
        # One flow at a time stays in a CPU's cache, and takes only the steps that it needs.
        together = None if jax.default_backend() == "cpu" else len(forces)
        members = start.reshape(-1, *grid), viscosities, forces
        frames = np.array(_integrate_all(_flow(), members, intervals, courant, together))
    return frames.reshape(*batch, len(intervals), *grid)


def _for_each(name: str, given: ArrayLike, batch: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(given, float)
    allowed = dict.fromkeys([(), shape, (*batch, *shape)])
    if values.shape not in allowed or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must be finite, with the shape {' or '.join(map(str, allowed))}, not {values.shape}."
        )
    return np.broadcast_to(values, (*batch, *shape)).reshape(-1, *shape)


@partial(jax.jit, static_argnames=("system", "together"))
def _integrate_all(
    system: EvolutionSystem,
    members: tuple[Array, ...],
    intervals: Array,
    courant: float,
    together: int | None,
) -> Array:
    one = partial(_integrate, system, intervals, courant)
    return jax.lax.map(lambda member: one(*member), members, batch_size=together)


def _integrate(
    system: EvolutionSystem, intervals: Array, courant: float, w0: Array, viscosity: Array, force: Array
) -> Array:
    """Modes that take no part in products are not driven by them either, so they only fade."""
    grid = FourierGrid(w0.shape, (1.0, 1.0))
    rates, forcing = Rates(system, grid, {"viscosity": viscosity}, _DEALIASED), grid.to_spectra(force)
    linear, highest = rates.linear.real, 2 * np.pi * _DEALIASED * np.array(grid.points)

    def rate(w: Array, time: Array) -> Array:
        return rates.kept * (rates.change(w, time) - linear * w) + forcing

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        w, left = state
        u, v = (rates.values(("psi", (axis,)), w, left) for axis in "yx")
        sweep = jnp.max(highest[0] * jnp.abs(u) + highest[1] * jnp.abs(v))
        # From rest, it is the force that sets the time scale.
        pace = jnp.maximum(sweep, 20 * jnp.sqrt(jnp.abs(force).max()))
        dt = left / jnp.maximum(jnp.ceil(left * pace / courant), 1)
        return etdrk4(linear, rate, dt)(w, 0.0, 1), left - dt

    def frame(w: Array, interval: Array) -> tuple[Array, Array]:
        w, _ = jax.lax.while_loop(lambda state: state[1] > 0, step, (w, interval))
        return w, grid.to_values(w[0])

    return jax.lax.scan(frame, grid.to_spectra(w0[None]), intervals)[1]


@cache
def _flow() -> EvolutionSystem:
    def residual(at: At, c: Mapping[str, Array]) -> tuple[Array, Array]:
        """With the curl of the divergence of v v, which takes one transform fewer than v . grad w."""
        u, v = at.psi_y, -at.psi_x
        advection = at.d(v**2 - u**2, "x", "y") + at.d(u * v, "x", "x") - at.d(u * v, "y", "y")
        return at.w_t + advection - c["viscosity"] * at.laplacian("w"), at.laplacian("psi") + at.w

    square = Box(x=(0, 1), y=(0, 1), t=(0, 1))
    return EvolutionSystem.of(
        Problem(square, ("w", "psi"), residual, coefficients={"viscosity": 0.0}).formulation
    )
