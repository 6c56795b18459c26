"""The paper's three families of problems, and how a solution of each is scored."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from experiments.cells import Figures
from experiments.lein import wakes

Grid = dict[str, np.ndarray]


class Family:
    """A case names one member. `tasks` are learned from, and `validation` lies outside every table."""

    name: str
    tasks: tuple
    validation: Any
    field = "u"
    space: tuple[int, ...] = (0, 1)
    changes: ClassVar[dict[str, Any]] = {}

    @property
    def kind(self) -> str:
        return self.name.split("-")[0]

    def problem(self, case: Any) -> jp.Problem:
        raise NotImplementedError

    def truth(self, case: Any) -> tuple[Grid, np.ndarray]:
        """The points at which `field` is scored, with `space` among their axes, and its values there."""
        raise NotImplementedError

    def easier(self, case: Any) -> list:
        """The curriculum's path to a case."""
        raise NotImplementedError

    def task(self, case: Any) -> jp.Problem:
        return self.problem(case)

    def compared(self, case: Any, solution: jp.pinn.Solution | None) -> tuple[np.ndarray, np.ndarray]:
        """The prediction and the truth. No solution predicts zero."""
        grid, truth = self.truth(case)
        return solution(**grid)[self.field] if solution else 0 * truth, truth

    def scores(self, case: Any, solution: jp.pinn.Solution | None) -> Figures:
        return {"mae": float(jp.metrics.mae(*self.compared(case, solution)))}


class Convection(Family):
    name, tasks, validation, space = "convection", (5, 10, 15, 20, 25), 45, (0,)
    family = jp.equations.convection()

    def problem(self, case: float) -> jp.Problem:
        return self.family.with_coefficients(beta=case)

    def truth(self, case: float) -> tuple[Grid, np.ndarray]:
        grid = {"x": np.linspace(0, 2 * np.pi, 256, endpoint=False)[:, None], "t": np.linspace(0, 1, 100)}
        return grid, jp.equations.convection_solution(**grid, beta=case)

    def easier(self, case: float) -> list:
        return np.arange(5, case, 5).tolist()


class ScaledConvection(Convection):
    """The same residuals, over coordinates that run from -1 to 1."""

    name = "convection-scaled"
    family = jp.Problem(
        jp.Box(x=(-1, 1), t=(-1, 1)),
        "u",
        lambda at, c: 2 * at.u_t + c["beta"] / np.pi * at.u_x,
        coefficients={"beta": 1},
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(np.pi * at.x)),
            "periodic": jp.Periodic("x"),
        },
    )

    def truth(self, case: float) -> tuple[Grid, np.ndarray]:
        grid, values = super().truth(case)
        return {"x": grid["x"] / np.pi - 1, "t": 2 * grid["t"] - 1}, values


class Helmholtz(Family):
    name, tasks, validation = "helmholtz", tuple((1, a2) for a2 in range(1, 6)), (3, 6)
    family = jp.equations.helmholtz()

    def problem(self, case: tuple[int, int]) -> jp.Problem:
        return self.family.with_coefficients(a1=case[0], a2=case[1])

    def truth(self, case: tuple[int, int]) -> tuple[Grid, np.ndarray]:
        axis = np.linspace(-1, 1, 256)
        return {"x": axis[:, None], "y": axis}, jp.equations.helmholtz_solution(axis[:, None], axis, *case)

    def easier(self, case: tuple[int, int]) -> list:
        return [(min(k, case[0]), min(k, case[1])) for k in range(1, max(case))]


@dataclass(frozen=True)
class Wake(Family):
    """Velocity is read at 5,000 random points of a sample, and pressure is scored at all of them."""

    name: str
    inverse: bool
    tasks, validation, field, space = (100, 200, 300, 400, 500), 500, "p", (1, 2)
    changes: ClassVar[dict[str, Any]] = {"standard_errors": False}

    def problem(self, case: int) -> jp.Problem:
        sought = {"advection": jp.Unknown(0.0), "viscosity": jp.Unknown(0.0)} if self.inverse else {}
        return self.task(case).with_coefficients(**sought)

    def task(self, case: int) -> jp.Problem:
        return _observed_wake(case)

    def truth(self, case: int) -> tuple[Grid, np.ndarray]:
        wake = wakes.load(case)
        return {"t": wake.t[:, None, None], "x": wake.x[:, None], "y": wake.y}, wake.p

    def easier(self, case: int) -> list:
        return [reynolds for reynolds in self.tasks if reynolds < case]

    def compared(self, case: int, solution: jp.pinn.Solution | None) -> tuple[np.ndarray, np.ndarray]:
        """Without each frame's mean, which the equations leave open."""
        return tuple(p - p.mean(self.space, keepdims=True) for p in super().compared(case, solution))

    def scores(self, case: int, solution: jp.pinn.Solution | None) -> Figures:
        pressures = self.compared(case, solution)
        scores = {"mae": float(jp.metrics.mae(*pressures)), "l2": float(jp.metrics.relative_l2(*pressures))}
        if self.inverse:
            found = solution.coefficients if solution else {"advection": 0, "viscosity": 0}
            scores["advection"] = abs(found["advection"] - 1)
            scores["viscosity"] = abs(found["viscosity"] * case - 1)
        return scores


@cache
def _observed_wake(reynolds: int) -> jp.Problem:
    wake = wakes.load(reynolds)
    domain = jp.Box(**{name: getattr(wake, name)[[0, -1]] for name in "xyt"})
    at = np.unravel_index(np.random.default_rng(0).choice(wake.u.size, 5000, replace=False), wake.u.shape)
    readings = {"t": wake.t[at[0]], "x": wake.x[at[1]], "y": wake.y[at[2]], "u": wake.u[at], "v": wake.v[at]}
    return jp.equations.navier_stokes(domain, 1 / reynolds).with_observations(readings)


CONVECTION, SCALED_CONVECTION, HELMHOLTZ = Convection(), ScaledConvection(), Helmholtz()
FORWARD_WAKE, INVERSE_WAKE = Wake("wake-forward", False), Wake("wake-inverse", True)
