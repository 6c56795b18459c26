"""Burgers' equation by central differences on cell centres."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

Profile = Callable[[np.ndarray], ArrayLike] | float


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
    scheme is second order in space and fourth in time, and chooses a stable step itself.
    """
    start, times = np.asarray(u0, float), np.asarray(times, float)
    if start.ndim == 0 or start.shape[-1] < 2 or not start.size or not np.isfinite(start).all():
        raise ValueError(f"u0 must hold finite values on at least 2 cells; its shape is {start.shape}.")
    intervals = np.diff(times.ravel(), prepend=0.0)
    if times.ndim != 1 or not times.size or not np.all(np.isfinite(times) & (intervals >= 0)):
        raise ValueError("times must be a list of finite times from 0 on, in rising order.")
    if np.shape(extent) != (2,) or not -np.inf < extent[0] < extent[1] < np.inf:
        raise ValueError(f"extent must be (left, right) with left < right, not {extent!r}.")

    faces, spacing = np.linspace(*extent, start.shape[-1] + 1, retstep=True)
    with jax.enable_x64():
        on_faces = _sample("diffusivity", diffusivity, faces, start.shape[:-1])
        on_cells = _sample("force", force, faces[:-1] + spacing / 2, start.shape[:-1])
        if on_faces.min() < -1e-12:
            raise ValueError(f"diffusivity must not be negative, and it reaches {on_faces.min():.3g}.")
        # The maximum principle bounds the speed in advance.
        speeds = np.abs(start).max() + times * np.abs(on_cells).max()
        rates = np.maximum(4 * on_faces.max() / spacing**2, 2 * speeds / spacing)
        counts = np.maximum(np.ceil(intervals * rates), 1).astype(int)
        frames = np.asarray(_integrate(start, intervals / counts, counts, on_faces, on_cells, spacing))
    if not np.abs(frames).max() <= 10 * speeds[-1]:
        raise FloatingPointError(
            "The solution blew up at a front that the grid does not resolve. "
            "Use more cells or a larger diffusivity."
        )
    return np.moveaxis(frames, 0, -2).copy()


def _sample(name: str, profile: Profile, x: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(profile(x) if callable(profile) else profile, float)
    if values.shape not in ((), x.shape, (*batch, len(x))) or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must be a number, or a function that gives a finite value for each x. "
            f"For {len(x)} points it gave the shape {values.shape}."
        )
    return values * np.ones_like(x)


@jax.jit
def _integrate(u0: Array, steps: Array, counts: Array, diffusivity: Array, force: Array, h: float) -> Array:
    def rate(u: Array) -> Array:
        ghosted = jnp.concatenate([-u[..., :1], u, -u[..., -1:]], axis=-1)
        advection = u * (ghosted[..., 2:] - ghosted[..., :-2]) / (2 * h)
        return jnp.diff(diffusivity * jnp.diff(ghosted)) / h**2 - advection + force

    def runge_kutta(u: Array, dt: Array) -> Array:
        k1 = rate(u)
        k2 = rate(u + dt / 2 * k1)
        k3 = rate(u + dt / 2 * k2)
        return u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(u + dt * k3))

    def frame(u: Array, interval: tuple[Array, Array]) -> tuple[Array, Array]:
        dt, count = interval
        u = jax.lax.fori_loop(0, count, lambda _, u: runge_kutta(u, dt), u)
        return u, u

    return jax.lax.scan(frame, u0, (steps, counts))[1]
