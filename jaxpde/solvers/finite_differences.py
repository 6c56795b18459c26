"""Burgers' equation by central differences on cell centres."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxpde.solvers.arguments import (
    Profile,
    cell_faces,
    check_steps,
    initial_state,
    intervals_between,
    sample,
)


def burgers(
    u0: ArrayLike,
    times: ArrayLike,
    *,
    extent: tuple[float, float],
    diffusivity: Profile,
    force: Profile = 0.0,
) -> Float[np.ndarray, "*batch times cells"]:
    """Solve u_t = -u u_x + (D u_x)_x + f with u = 0 at both walls, in float64.

    `u0` is the state at t = 0 on the cell centres of `extent`; leading axes are a batch. `diffusivity`
    and `force` are numbers or functions of x, which may return one row per member of the batch. The
    scheme is second order in space and fourth in time, and chooses a stable step itself. A front thinner
    than a cell is spread over a few cells and moves at the right speed, so D may vanish.
    """
    start = initial_state("u0", u0, 1)
    intervals = intervals_between(times, start)
    faces, spacing = cell_faces(extent, start.shape[-1])
    with jax.enable_x64():
        on_faces = sample("diffusivity", diffusivity, faces, start.shape[:-1])
        on_cells = sample("force", force, faces[:-1] + spacing / 2, start.shape[:-1])
        if on_faces.min() < -1e-12:
            raise ValueError(f"diffusivity must not be negative, and it reaches {on_faces.min():.3g}.")
        # The maximum principle bounds the speed in advance.
        speeds = np.abs(start).max() + np.cumsum(intervals) * np.abs(on_cells).max()
        rates = np.maximum(4 * on_faces.max() / spacing**2, 2 * speeds / spacing)
        check_steps(intervals @ rates)
        counts = np.maximum(np.ceil(intervals * rates), 1).astype(int)
        frames = np.asarray(_integrate(start, intervals / counts, counts, on_faces, on_cells, spacing))
    return np.moveaxis(frames, 0, -2).copy()


def _fluxes(u: Array, diffusivity: Array, h: float) -> Array:
    """Through each face. Where cells resolve the flow, their differences are plain central ones."""
    ghosted = jnp.concatenate([-u[..., :1], u, -u[..., -1:]], axis=-1)
    left, right = ghosted[..., :-1], ghosted[..., 1:]
    jump = right - left
    # Central differences oscillate, and can blow up, without this much diffusion.
    lacking = jnp.maximum(jnp.maximum(jnp.abs(left), jnp.abs(right)) * h / 2 - diffusivity, 0)
    # It is added only for the part of a jump that its neighbours do not share, which keeps the order.
    sign, beside = jnp.sign(jump), jnp.pad(jump, [(0, 0)] * (u.ndim - 1) + [(1, 1)], mode="reflect")
    shared = jnp.clip(2 * jnp.minimum(sign * beside[..., :-2], sign * beside[..., 2:]), 0, sign * jump)
    return left * right / 2 - (diffusivity * jump + lacking * (jump - sign * shared)) / h


def runge_kutta(rate: Callable[[Any], Any], dt: Any, state: Any) -> Any:
    """One classical step, of any pytree."""

    def moved(size: Any, slope: Any) -> Any:
        return jax.tree.map(lambda u, k: u + size * k, state, slope)

    k1 = rate(state)
    k2 = rate(moved(dt / 2, k1))
    k3 = rate(moved(dt / 2, k2))
    return moved(
        dt / 6, jax.tree.map(lambda a, b, c, d: a + 2 * b + 2 * c + d, k1, k2, k3, rate(moved(dt, k3)))
    )


@jax.jit
def _integrate(u0: Array, steps: Array, counts: Array, diffusivity: Array, force: Array, h: float) -> Array:
    def rate(u: Array) -> Array:
        return force - jnp.diff(_fluxes(u, diffusivity, h)) / h

    def frame(u: Array, interval: tuple[Array, Array]) -> tuple[Array, Array]:
        dt, count = interval
        u = jax.lax.fori_loop(0, count, lambda _, u: runge_kutta(rate, dt, u), u)
        return u, u

    return jax.lax.scan(frame, u0, (steps, counts))[1]
