"""Three sets in which what is seen obeys no equation of its own: eddies, a species or a bed are hidden."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpde.datasets.distribution import Distribution, Draw
from jaxpde.solvers import vorticity
from jaxpde.solvers.finite_differences import runge_kutta

_DIFFUSIVITY = 5e-4
_MOUND_WIDTH, _EDDY_VISCOSITY = 0.15, 3e-4


def _turbulent(starts: np.ndarray, times: np.ndarray, viscosity: np.ndarray) -> np.ndarray:
    x = np.indices(starts.shape[1:])[0] / starts.shape[1]
    return vorticity(starts, times, viscosity=viscosity, force=np.cos(8 * np.pi * x))


def _reacting(starts: np.ndarray, times: np.ndarray, recovery: np.ndarray) -> np.ndarray:
    """The activator of FitzHugh and Nagumo's medium, on the periodic unit square."""
    fastest = 8 * _DIFFUSIVITY * starts.shape[-1] ** 2 + 20
    return _frames(_reaction_rates, (starts[:, 0], starts[:, 1]), recovery, times, fastest)[0]


def _reaction_rates(state: tuple[Array, ...], recovery: Array) -> tuple[Array, ...]:
    u, v = state
    around = sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1))
    return _DIFFUSIVITY * len(u) ** 2 * (around - 4 * u) + u - u**3 - v, recovery * (u - v / 2)


def _sloshing(
    starts: np.ndarray, times: np.ndarray, mound_x: np.ndarray, mound_y: np.ndarray, mound_height: np.ndarray
) -> np.ndarray:
    """The surface and the velocities in a closed unit basin, whose depth and gravity are 1, from rest."""
    n, cells = starts.shape[:2]
    x, y = (np.indices((cells, cells)) + 0.5) / cells
    distances = (x - mound_x[:, None, None]) ** 2 + (y - mound_y[:, None, None]) ** 2
    depth = 1 - mound_height[:, None, None] * np.exp(-distances / (2 * _MOUND_WIDTH**2))
    level_at_walls = starts * (np.sin(np.pi * x) * np.sin(np.pi * y)) ** 2
    rest = np.zeros((n, cells - 1, cells))
    fastest = 4 * cells + 8 * _EDDY_VISCOSITY * cells**2
    surface, u, v = _frames(_water_rates, (level_at_walls, rest, rest.mT), depth, times, fastest)
    return np.stack([surface, _between(_walled(u, -2), -2), _between(_walled(v, -1), -1)], axis=-1)


def _water_rates(state: tuple[Array, ...], depth: Array) -> tuple[Array, ...]:
    """On a staggered grid. The flow has no curl, so Bernoulli's function drives it."""
    (surface, *speeds), cells = state, len(depth)

    def divergence(on_faces: list[Array]) -> Any:
        return cells * sum(jnp.diff(_walled(own, axis), axis=axis) for axis, own in enumerate(on_faces))

    fluxes = [own * _between(depth + surface, axis) for axis, own in enumerate(speeds)]
    kinetic = sum(_between(_walled(own**2, axis), axis) for axis, own in enumerate(speeds)) / 2
    head = surface + kinetic - _EDDY_VISCOSITY * divergence(speeds)
    return -divergence(fluxes), *(-cells * jnp.diff(head, axis=axis) for axis in range(2))


def _walled(on_faces: Any, axis: int) -> Array:
    return jnp.pad(on_faces, [(int(own == axis % on_faces.ndim),) * 2 for own in range(on_faces.ndim)])


def _between(values: Array, axis: int) -> Array:
    return (
        jax.lax.slice_in_dim(values, 1, None, axis=axis) + jax.lax.slice_in_dim(values, 0, -1, axis=axis)
    ) / 2


def _frames(
    rates: Callable[..., Any], starts: tuple[np.ndarray, ...], hidden: np.ndarray, times: Any, fastest: float
) -> tuple[np.ndarray, ...]:
    """Each field as (n, frames, ...), at even times. No rate of the equation exceeds `fastest`."""
    with jax.enable_x64():
        count = int(np.ceil(times[0] * fastest / 2))
        return jax.device_get(_integrate(rates, len(times), starts, hidden, times[0] / count, count))


@partial(jax.jit, static_argnums=(0, 1))
def _integrate(
    rates: Callable[..., Any], frames: int, starts: Any, hidden: Array, dt: float, count: int
) -> Any:
    def run(member: tuple[Any, Array]) -> Any:
        def frame(state: Any, _: None) -> tuple[Any, Any]:
            step = partial(runge_kutta, lambda own: rates(own, member[1]), dt)
            return (jax.lax.fori_loop(0, count, lambda _, own: step(own), state),) * 2

        return jax.lax.scan(frame, member[0], length=frames)[1]

    return jax.lax.map(run, (starts, hidden))


def _uniform(**ranges: tuple[float, float]) -> Draw:
    low, high = np.transpose(list(ranges.values()))
    return lambda generator, n: dict(zip(ranges, generator.uniform(low, high, (n, len(low))).T, strict=True))


_family = partial(Distribution, dimensions=2, refinement=2, batch=8, averaged=True)
FAMILIES = {
    "turbulence": _family(
        frame_interval=0.05,
        refinement=8,
        batch=4,
        dealiased=True,
        spectrum=lambda squares: 0.1 * np.sqrt(squares) * np.exp(-squares / 50),
        draw=_uniform(viscosity=(5e-5, 2e-4)),
        solve=_turbulent,
    ),
    "reaction": _family(
        frame_interval=0.5,
        fields=2,
        spectrum=lambda squares: 0.1 * np.exp(-squares / 12),
        draw=_uniform(recovery=(0.1, 0.3)),
        solve=_reacting,
    ),
    "shallow-water": _family(
        frame_interval=0.025,
        channels=3,
        spectrum=lambda squares: 0.01 * np.exp(-squares / 4),
        draw=_uniform(mound_x=(0.2, 0.8), mound_y=(0.2, 0.8), mound_height=(0.2, 0.6)),
        solve=_sloshing,
    ),
}
