"""Error, time and memory of problems that evolve, with nothing set but the tolerance."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.elements import parts, stiff
from benchmarks.solving import running
from benchmarks.solving.running import Figures, Options, digits
from benchmarks.solving.scoring import Case

eq = jp.equations


def driven_bar() -> Case:
    walls = {"x_min": 0.0, "x_max": lambda at, c: 100 * jnp.sin(jnp.pi * at.t / 40)}
    domain = jp.Box(x=(0, 0.1), t=(0, 32))
    problem = eq.conduction(domain, 35.0, capacity=7200 * 440.5, initial=0.0, temperatures=walls)
    score = parts.against(T=(lambda solution: solution(x=0.08, t=32)["T"], 36.6031))
    return Case("NAFEMS T3", problem, 1e-6, score, 10, 1e-3)


def pulsed_die() -> Case:
    base, die = (
        jp.Box(x=(-0.01, 0.01), y=(0, 0.004)),
        jp.Box(x=(-0.0025, 0.0025), y=(0.004, 0.006), name="die"),
    )
    problem = eq.conduction(
        (base | die) * jp.Box(t=(0, 25)),
        jp.ByRegion(base=200.0, die=25.0),
        source=jp.ByRegion(base=0.0, die=lambda at, c: jnp.where(at.t % 10 < 5, 1e8, 0.0)),
        convection={"y_min": (2000.0, 0.0)},
        capacity=jp.ByRegion(base=2.43e6, die=3.1e6),
        initial=0.0,
        regions={"base": base, "die": die},
    )
    score = parts.against(
        early=(lambda solution: solution(x=0, y=0.006, t=2.5)["T"], 17.722),
        late=(lambda solution: solution(x=0, y=0.006, t=25)["T"], 27.53),
    )
    return Case("A pulsed die", problem, 1e-3, score, 10, 1e-3)


def shedding_cylinder(tolerance: float = 2e-3) -> Case:
    """Schäfer and Turek's 2D-3, against John's values."""

    def inflow(at: Any, c: Mapping) -> tuple:
        return 6 * jnp.sin(jnp.pi * at.t / 8) * at.y * (0.41 - at.y) / 0.41**2, 0

    def largest(solution: Any, axis: int, times: np.ndarray) -> float:
        return 20 * solution.integral(eq.fluid_force, on="cylinder", t=times)[axis].max()

    channel = jp.Box(x=(0, 2.2), y=(0, 0.41)) - jp.Disk({"x": 0.2, "y": 0.2}, 0.05, name="cylinder")
    problem = eq.flow(channel * jp.Box(t=(0, 8)), 1e-3, inlets={"x_min": inflow}, outlets="x_max")
    score = parts.against(
        drag=(lambda solution: largest(solution, 0, np.linspace(3.5, 4.5, 51)), 2.95092),
        lift=(lambda solution: largest(solution, 1, np.linspace(5, 6.5, 301)), 0.47795),
        pressure=(lambda solution: np.diff(solution(x=[0.25, 0.15], y=0.2, t=8)["p"])[0], -0.1116),
    )
    bounds = {"drag": 3e-3, "lift": 2e-2, "pressure": 1e-2}
    return Case("A cylinder that sheds, 2D-3", problem, tolerance, score, 180, facts={"bounds": bounds})


def holes() -> Case:
    """Its reference begins after the first thin layers, which most of a tighter tolerance would go to."""
    from benchmarks.pinnacle import unsteady

    return replace(unsteady.holes(), title="PINNacle 9", tolerance=5e-4, seconds=15, target=1e-4)


CASES: dict[str, Callable[[], Case]] = {
    "t3": driven_bar,
    "die": pulsed_die,
    "holes": holes,
    "cylinder": shedding_cylinder,
    **{case.__name__: case for case in stiff.CASES},
}


def measure(name: str, options: Options) -> Iterator[Figures]:
    return running.solved(CASES[name], options)


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(name: str, found: Figures) -> list[str]:
        error, *rest = running.outcome(found)
        if error and "bounds" in found:
            error = "; ".join(f"{own} {digits(found['errors'][own])}" for own in found["bounds"])
        return [found.get("title", name), digits(found.get("tolerance")), error, *rest]

    return table(["Problem", "Tolerance", *running.OUTCOME], [row(*each) for each in results.items()])


if __name__ == "__main__":
    running.main("benchmarks.elements.stepping", list(CASES), report, running.arguments(__doc__, CASES))
