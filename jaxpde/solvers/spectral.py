"""Two-dimensional Navier-Stokes on the periodic unit square: pseudo-spectral, with ETDRK4 steps."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxpde.solvers.arguments import check_steps, initial_state, intervals_between
from jaxpde.solvers.etdrk import etdrk4
from jaxpde.validation import check_positive

_STABLE_COURANT = 2.8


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
    if courant > _STABLE_COURANT:
        raise ValueError(f"courant={courant} is unstable. Use at most {_STABLE_COURANT}.")
    if viscosities.min() < 0:
        raise ValueError(f"viscosity must not be negative, and it reaches {viscosities.min():.3g}.")
    check_steps(intervals.sum() * start.std(axis=(-2, -1)).max() / courant)  # far fewer than it takes
    with jax.enable_x64():
        # One flow at a time stays in a CPU's cache, and takes only the steps that it needs.
        together = None if jax.default_backend() == "cpu" else len(forces)
        members = start.reshape(-1, *grid), viscosities, forces
        frames = np.array(_integrate_all(members, intervals, courant, together))
    return frames.reshape(*batch, len(intervals), *grid)


def _for_each(name: str, given: ArrayLike, batch: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(given, float)
    allowed = dict.fromkeys([(), shape, (*batch, *shape)])
    if values.shape not in allowed or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must be finite, with the shape {' or '.join(map(str, allowed))}, not {values.shape}."
        )
    return np.broadcast_to(values, (*batch, *shape)).reshape(-1, *shape)


@partial(jax.jit, static_argnames="together")
def _integrate_all(
    members: tuple[Array, ...], intervals: Array, courant: float, together: int | None
) -> Array:
    one = partial(_integrate, intervals, courant)
    return jax.lax.map(lambda member: one(*member), members, batch_size=together)


def _integrate(intervals: Array, courant: float, w0: Array, viscosity: Array, force: Array) -> Array:
    grid = w0.shape
    i, j = np.fft.fftfreq(grid[0], 1 / grid[0])[:, None], np.fft.rfftfreq(grid[1], 1 / grid[1])
    kept = (3 * np.abs(i) < grid[0]) & (3 * j < grid[1])
    kx, ky = 2 * np.pi * i, 2 * np.pi * j
    squares = kx**2 + ky**2
    to_velocity = 1j * np.stack(np.broadcast_arrays(ky, -kx)) * kept / np.where(squares, squares, 1)
    highest, forcing = 2 * np.pi * np.array(grid) / 3, jnp.fft.rfft2(force)

    def velocity(w: Array) -> Array:
        return jnp.fft.irfft2(to_velocity * w, grid)

    def rate(v: Array) -> Array:
        """The curl of the divergence of v v, which takes one transform fewer than v . grad w."""
        stretch, shear = jnp.fft.rfft2(jnp.stack([v[1] ** 2 - v[0] ** 2, v[0] * v[1]]))
        return kept * (kx * ky * stretch + (kx**2 - ky**2) * shear) + forcing

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        w, left = state
        v = velocity(w)
        sweep = jnp.max(highest[0] * jnp.abs(v[0]) + highest[1] * jnp.abs(v[1]))
        # From rest, it is the force that sets the time scale.
        pace = jnp.maximum(sweep, 20 * jnp.sqrt(jnp.abs(force).max()))
        dt = left / jnp.maximum(jnp.ceil(left * pace / courant), 1)
        w = etdrk4(-viscosity * squares, dt)(w, rate(v), lambda w, _: rate(velocity(w)))
        return w, left - dt

    def frame(w: Array, interval: Array) -> tuple[Array, Array]:
        w, _ = jax.lax.while_loop(lambda state: state[1] > 0, step, (w, interval))
        return w, jnp.fft.irfft2(w, grid)

    return jax.lax.scan(frame, jnp.fft.rfft2(w0), intervals)[1]
