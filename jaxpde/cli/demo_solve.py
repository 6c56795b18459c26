"""The first part of `jaxpde demo`: Burgers' shock by `jp.solve`, beside its exact solution."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxpde as jp

_VISCOSITY = 0.01 / np.pi


def run(folder: Path, progress: bool, tolerance: float = 1e-9) -> list[Path]:
    """Solve, print the report and the true error, and return the figure written."""
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_t + at.u * at.u_x - _VISCOSITY * at.u_xx,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(jnp.pi * at.x)),
            "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
        },
    )
    solution = jp.solve(problem, tolerance=tolerance, progress=progress)
    x, t = problem.domain.sample(5000).T
    exact = _cole_hopf(x, t)
    error = np.linalg.norm(solution(x=x, t=t)["u"] - exact) / np.linalg.norm(exact - exact.mean())
    print(f"Burgers' shock. {solution.report}\n  error against the exact solution: {error:.1e}")
    solution.plot(path := folder / "burgers.png")
    return [path]


def _cole_hopf(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    spread = np.linspace(-14, 14, 561)
    origins = x[:, None] - np.sqrt(4 * _VISCOSITY * t)[:, None] * spread
    weights = np.exp(-np.cos(np.pi * origins) / (2 * np.pi * _VISCOSITY) - spread**2)
    return -np.sum(np.sin(np.pi * origins) * weights, axis=1) / weights.sum(axis=1)
