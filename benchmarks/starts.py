"""The time to 1e-4 within a family: from cold, from the nearest solved member, and from a learned start.

Eight members are spread evenly over each family's range, and two new ones lie between them. The learned start
solves those eight roughly. For the nearest member they are solved in full, as `solve_many` does.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving import running
from benchmarks.solving.running import Figures, digits
from benchmarks.solving.scoring import SIDES

WANTED, SOLVED, NEW = 1e-4, np.linspace(-1, 1, 8), (-0.35, 0.8)
RECIPE = jp.pinn.Recipe(tolerance=WANTED / 4)
WAYS = "cold", "nearest", "learned"


@dataclass(frozen=True)
class Family:
    """The coefficient "p" varies within `values`. `posed` makes a member into the problem that is solved."""

    problem: jp.Problem
    values: jp.Range
    posed: Callable[[jp.Problem], jp.Problem] = lambda member: member

    def member(self, unit: float) -> jp.Problem:
        return self.posed(self.problem.with_coefficients(p=float(self.values.from_unit(unit))))


def front() -> Family:
    """Fisher's equation, whose rate of growth sets the front's speed and width."""
    conditions = {
        "start": jp.Condition("t_min", lambda at, c: at.u - jnp.cos(jnp.pi * at.x / 2) ** 16),
        "ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u_x),
    }

    def residual(at, c):
        return at.u_t - 0.005 * at.u_xx - c["p"] * at.u * (1 - at.u)

    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)), "u", residual, coefficients={"p": 5.0}, conditions=conditions
    )
    return Family(problem, jp.Range(4, 8))


def hot_spot() -> Family:
    """A radiating plate, under a source that moves across it."""

    def residual(at, c):
        return (
            at.laplacian("u") - 5 * at.u**4 + 60 * jnp.exp(-40 * ((at.x - c["p"]) ** 2 + (at.y - 0.5) ** 2))
        )

    conditions = {"edge": jp.Condition(SIDES, lambda at, c: at.u_n + at.u)}
    return Family(
        jp.Problem(jp.Box(x=(0, 1), y=(0, 1)), "u", residual, coefficients={"p": 0.5}, conditions=conditions),
        jp.Range(0.3, 0.7),
    )


def tracer() -> Family:
    """A pulse in a stream. Its speed is unknown, and 200 readings of it are given."""
    conditions = {
        "start": jp.Condition("t_min", lambda at, c: at.u - jnp.exp(8 * (jnp.cos(2 * jnp.pi * at.x) - 1))),
        "seam": jp.Periodic("x"),
    }

    def residual(at, c):
        return at.u_t + c["p"] * at.u_x - 0.004 * at.u_xx + at.u**2

    def posed(member: jp.Problem) -> jp.Problem:
        points = dict(zip("xt", np.random.default_rng(0).random((2, 200)), strict=True))
        readings = jp.solve(member, tolerance=1e-8, progress=False)(**points)
        return member.with_coefficients(p=jp.Unknown(0.45)).with_observations(points | readings)

    problem = jp.Problem(
        jp.Box(x=(0, 1), t=(0, 1)), "u", residual, coefficients={"p": 0.5}, conditions=conditions
    )
    return Family(problem, jp.Range(0.3, 0.6), posed)


CASES = {"front": front, "hot spot": hot_spot, "tracer": tracer}


def until_accurate(member: jp.Problem, start: Any) -> Figures:
    """A residual is no error bound, so a fit that the verdict finds too rough goes on to a lower one."""
    seconds, steps = 0.0, 0
    for share in 1, 0.1, 0.01:
        start = jp.pinn.solve(
            member, init=start, recipe=jp.pinn.Recipe(tolerance=share * RECIPE.tolerance), progress=False
        )
        seconds, steps = seconds + start.report.seconds, steps + start.report.steps
        if (error := start.report.error["u"]) <= WANTED:
            break
    return {"seconds": seconds, "steps": steps, "error": error}


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    """Each time has its verdict in it, and no compilation."""
    family = CASES[name]()
    known = [family.member(unit) for unit in SOLVED]
    solved = jp.pinn.solve_many(known, recipe=RECIPE, progress=False)
    yield {"in turn": [own.report.seconds for own in solved]}
    began = time.monotonic()
    learned = jp.pinn.learn_init(family.problem, {"p": family.values}, progress=False)
    yield {"learning": time.monotonic() - began}
    runs: dict[str, list[Figures]] = {way: [] for way in WAYS}
    for unit in NEW:
        member, starts = family.member(unit), (None, solved[np.abs(SOLVED - unit).argmin()], learned)
        for way, start in zip(WAYS, starts, strict=True):
            runs[way].append(until_accurate(member, start))
    yield runs


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(name: str, found: Figures) -> list[str]:
        seconds, steps = (
            {way: np.mean([run[key] for run in found[way]]) for way in WAYS} for key in ("seconds", "steps")
        )
        saved, worst = (
            seconds["cold"] - seconds["learned"],
            max(run["error"] for way in WAYS for run in found[way]),
        )
        return [
            name.capitalize(),
            *(f"{seconds[way]:.1f} ({steps[way]:.0f})" for way in WAYS),
            f"{found['learning']:.0f}",
            f"{np.ceil(found['learning'] / saved):.0f}" if saved > 0 else "never",
            digits(worst),
        ]

    headings = [
        "Family",
        "Cold",
        "From the nearest",
        "Learned start",
        "Learning",
        "Members to repay it",
        "Worst error",
    ]
    return table(headings, [row(name, found) for name, found in results.items()])


if __name__ == "__main__":
    running.main("benchmarks.starts", list(CASES), report, running.arguments(__doc__, CASES))
