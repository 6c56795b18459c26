"""Linear reaction and diffusion: central differences in space, exact in time."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from scipy.linalg import expm

from jaxpde.solvers.arguments import Profile, cell_faces, initial_state, intervals_between, sample
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_choice, check_positive

WALLS = ("dirichlet", "neumann", "curvature", "robin")


def reaction_diffusion(
    u0: ArrayLike,
    times: ArrayLike,
    *,
    extent: tuple[float, float],
    diffusivity: float,
    growth: Profile = 0.0,
    force: Profile = 0.0,
    walls: str = "dirichlet",
    wall_value: float = 0.0,
) -> Float[np.ndarray, "*batch times cells"]:
    """Solve u_t = D u_xx + g u + f in float64. `u0` and `times` are as in `burgers`.

    `growth` and `force` are numbers or functions of x. At both `walls`, `wall_value` is u ("dirichlet"),
    the outward derivative u_n ("neumann"), u_nn ("curvature") or u_n + u ("robin"). The scheme is second
    order in space, and first order with "curvature".
    """
    start = initial_state("u0", u0, 1)
    intervals = intervals_between(times, start)
    check_positive("diffusivity", diffusivity)
    check_choice("walls", walls, WALLS)
    if not np.isfinite(wall_value):
        raise ValueError(f"wall_value must be a finite number, not {wall_value!r}.")
    cells = start.shape[-1]
    check_fits(f"The matrix exponential of {cells:,} cells", 6 * 8 * cells**2, "Use fewer cells.")
    faces, h = cell_faces(extent, cells)
    x = faces[:-1] + h / 2

    # The state gets one more entry, always 1, through which the force and the walls' values enter.
    rates = np.zeros((cells + 1, cells + 1))
    with jax.enable_x64():
        rates[:-1] = diffusivity * np.diff(_with_ghosts(cells, h, walls, wall_value), 2, axis=0) / h**2
        rates[:-1] += np.column_stack(
            [np.diag(sample("growth", growth, x, ())), sample("force", force, x, ())]
        )
        # Even frames differ by rounding alone, and share one exponential.
        distinct, which = np.unique(
            [float(f"{interval:.11e}") for interval in intervals], return_inverse=True
        )
        state = np.concatenate([start, np.ones_like(start[..., :1])], axis=-1)
        frames = np.asarray(_propagate(state, expm(distinct[:, None, None] * rates.T), which))
    return np.moveaxis(frames[..., :-1], 0, -2).copy()


def _with_ghosts(cells: int, h: float, walls: str, value: float) -> np.ndarray:
    """The matrix from (u, 1) to u with a ghost cell beyond each wall."""
    on_wall_cell, on_next_cell, constant = {
        "dirichlet": (-1, 0, 2 * value),
        "neumann": (1, 0, h * value),
        "curvature": (2, -1, h**2 * value),
        "robin": ((2 - h) / (2 + h), 0, 2 * h * value / (2 + h)),
    }[walls]
    *inside, one = np.eye(cells + 1)
    left, right = (
        on_wall_cell * inside[wall] + on_next_cell * inside[following] + constant * one
        for wall, following in ((0, 1), (-1, -2))
    )
    return np.stack([left, *inside, right])


@jax.jit
def _propagate(state: Array, propagators: Array, which: Array) -> Array:
    return jax.lax.scan(lambda u, index: (jnp.matmul(u, propagators[index]),) * 2, state, which)[1]
