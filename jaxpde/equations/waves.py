"""The two families on which LeIn-PINN shows ordinary PINNs collapse."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Box
from jaxpde.physics.at import At
from jaxpde.physics.conditions import Condition, Periodic
from jaxpde.physics.problem import Coefficient, Problem


def convection(beta: Coefficient = 30.0) -> Problem:
    """u_t + beta u_x = 0 for x in [0, 2 pi], periodic, and t in [0, 1], from u = sin x."""
    return Problem(
        domain=Box(x=(0, 2 * np.pi), t=(0, 1)),
        fields=("u",),
        coefficients={"beta": beta},
        residual=lambda at, c: at.u_t + c["beta"] * at.u_x,
        conditions={
            "start": Condition("t_min", lambda at, c: at.u - jnp.sin(at.x)),
            "periodic": Periodic("x"),
        },
    )


def convection_solution(x: ArrayLike, t: ArrayLike, beta: float) -> np.ndarray:
    """The exact solution, sin(x - beta t)."""
    return np.sin(np.asarray(x) - beta * np.asarray(t))


def helmholtz(a1: Coefficient = 1, a2: Coefficient = 4, k: Coefficient = 1.0) -> Problem:
    """Laplacian u + k^2 u = q on [-1, 1]^2 with u = 0 on the walls.

    For whole a1 and a2, q makes sin(a1 pi x) sin(a2 pi y) the solution.
    """

    def residual(at: At, c: Mapping[str, Array]) -> Array:
        wave_x, wave_y = c["a1"] * jnp.pi, c["a2"] * jnp.pi
        source = (c["k"] ** 2 - wave_x**2 - wave_y**2) * jnp.sin(wave_x * at.x) * jnp.sin(wave_y * at.y)
        return at.laplacian("u") + c["k"] ** 2 * at.u - source

    return Problem(
        domain=Box(x=(-1, 1), y=(-1, 1)),
        fields=("u",),
        coefficients={"a1": a1, "a2": a2, "k": k},
        residual=residual,
        conditions={"walls": Condition(["x_min", "x_max", "y_min", "y_max"], lambda at, c: at.u)},
    )


def helmholtz_solution(x: ArrayLike, y: ArrayLike, a1: int, a2: int) -> np.ndarray:
    """The exact solution for whole a1 and a2."""
    return np.sin(a1 * np.pi * np.asarray(x)) * np.sin(a2 * np.pi * np.asarray(y))
