"""The problems of the accuracy benchmark, written as a user would, each with its score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy.io import loadmat

import jaxpde as jp

SIDES = ["x_min", "x_max", "y_min", "y_max"]


@dataclass(frozen=True)
class Case:
    """`score` gives errors by name; `targets` are the most that they, and `seconds` the time, may be."""

    problem: jp.Problem
    score: Callable[[jp.pinn.Solution], dict[str, float]]
    targets: dict[str, float]
    seconds: float


def relative_l2(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def convection(data: Path, beta: float = 80) -> Case:
    x, t = np.meshgrid(np.linspace(0, 2 * np.pi, 256), np.linspace(0, 1, 200))
    truth = jp.equations.convection_solution(x, t, beta)
    problem = jp.equations.convection(beta=beta)
    return Case(
        problem, lambda s: {"MAE": float(np.abs(s(x=x, t=t)["u"] - truth).mean())}, {"MAE": 1e-4}, 120
    )


def helmholtz(data: Path, a1: int = 6, a2: int = 6) -> Case:
    x, y = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(-1, 1, 256))
    truth = jp.equations.helmholtz_solution(x, y, a1, a2)
    problem = jp.equations.helmholtz(a1=a1, a2=a2)
    return Case(
        problem, lambda s: {"MAE": float(np.abs(s(x=x, y=y)["u"] - truth).mean())}, {"MAE": 1e-4}, 120
    )


def burgers(data: Path) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), t=(0, 1)),
        fields=("u",),
        coefficients={"nu": 0.01 / np.pi},
        residual=lambda at, c: at.u_t + at.u * at.u_x - c["nu"] * at.u_xx,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(jnp.pi * at.x)),
            "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
        },
    )
    file = loadmat(data / "pinn/burgers_shock.mat")
    return Case(problem, _against(file["usol"], x=file["x"], t=file["t"].T), {"relative L2": 1e-4}, 300)


def allen_cahn(data: Path) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_t - 1e-4 * at.u_xx - 5 * at.u + 5 * at.u**3,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u - at.x**2 * jnp.cos(jnp.pi * at.x)),
            "periodic": jp.Periodic("x"),
        },
    )
    file = loadmat(data / "pinn/AC.mat")
    return Case(problem, _against(file["uu"], x=file["x"].T, t=file["tt"]), {"relative L2": 1e-3}, 600)


def holes(data: Path) -> Case:
    domain = jp.Box(x=(-0.5, 0.5), y=(-0.5, 0.5))
    for x, y in (-0.3, -0.3), (-0.3, 0.3), (0.3, -0.3), (0.3, 0.3):
        domain = domain - jp.Disk(center={"x": x, "y": y}, radius=0.1, name="holes")
    problem = jp.Problem(
        domain=domain,
        fields=("u",),
        residual=lambda at, c: at.laplacian("u"),
        conditions={
            "outside": jp.Condition(SIDES, lambda at, c: at.u - 1),
            "holes": jp.Condition("holes", lambda at, c: at.u),
        },
    )
    xs, ys, truth = np.loadtxt(data / "pinn/poisson1_cg_data.dat", comments="%", encoding="utf-8").T
    return Case(problem, _against(truth, x=xs, y=ys), {"relative L2": 1e-2}, 120)


def cavity(data: Path) -> Case:
    def navier_stokes(at, c):
        return (
            at.u * at.u_x + at.v * at.u_y + at.p_x - at.laplacian("u") / c["Re"],
            at.u * at.v_x + at.v * at.v_y + at.p_y - at.laplacian("v") / c["Re"],
            at.u_x + at.v_y,
        )

    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u", "v", "p"),
        coefficients={"Re": 100},
        residual=navier_stokes,
        conditions={
            "lid": jp.Condition("y_max", lambda at, c: (at.u - 1, at.v)),
            "walls": jp.Condition(["x_min", "x_max", "y_min"], lambda at, c: (at.u, at.v)),
        },
    )
    y, u, x, v = np.loadtxt(data / "pinn/ghia_et_al_1982_lid_driven_cavity.dat", usecols=(0, 1, 6, 7)).T

    def score(solution: jp.pinn.Solution) -> dict[str, float]:
        errors = solution(x=0.5, y=y)["u"] - u, solution(x=x, y=0.5)["v"] - v
        return {"largest on the centre lines": float(np.abs(errors).max())}

    return Case(problem, score, {"largest on the centre lines": 0.015}, 600)


def wake(data: Path) -> Case:
    file = loadmat(data / "pinn/cylinder_nektar_wake.mat")
    (x, y), t, velocity, pressure = file["X_star"].T, file["t"].ravel(), file["U_star"], file["p_star"]
    place, frame = np.unravel_index(
        np.random.default_rng(0).choice(pressure.size, 5000, False), pressure.shape
    )
    u, v = velocity[place, :, frame].T
    problem = jp.equations.navier_stokes(
        jp.Box(x=(1, 8), y=(-2, 2), t=(0, t[-1])), viscosity=jp.Unknown(0.0), advection=jp.Unknown(0.0)
    ).with_observations({"x": x[place], "y": y[place], "t": t[frame], "u": u, "v": v})

    def score(solution: jp.pinn.Solution) -> dict[str, float]:
        found = solution(x=x[:, None], y=y[:, None], t=t)["p"]
        return {
            "advection": abs(solution.coefficients["advection"] - 1),
            "viscosity": abs(solution.coefficients["viscosity"] / 0.01 - 1),
            # Pressure is defined up to a function of time.
            "pressure": relative_l2(found - found.mean(axis=0), pressure - pressure.mean(axis=0)),
        }

    return Case(problem, score, {"advection": 0.02, "viscosity": 0.02, "pressure": 0.05}, 1200)


def _against(truth: np.ndarray, **points: np.ndarray) -> Callable[[jp.pinn.Solution], dict[str, float]]:
    return lambda solution: {"relative L2": relative_l2(solution(**points)["u"], truth)}


CASES = {case.__name__: case for case in (convection, helmholtz, burgers, allen_cahn, holes, cavity, wake)}
