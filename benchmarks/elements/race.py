"""CPU seconds to reach one error on six problems: elements, NGSolve and scikit-fem, with meshing included.

The peers come with: pip install ".[peers,wake]".
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks.elements.courses import COURSES
from benchmarks.elements.targets import cpu_seconds
from benchmarks.solving import running
from benchmarks.solving.running import Figures, Options, digits, worst
from benchmarks.solving.scoring import Case, Sample

LIBRARIES = {"jaxpde": "jaxpde", "ngsolve": "NGSolve", "skfem": "scikit-fem"}
CASES = [f"{course}-{library}" for course in COURSES for library in LIBRARIES]
# Our tolerances, as multiples of the error that is wanted.
LOOSER = 30, 10, 3, 1, 0.3
# The steps of a peer's fineness, by dimension. Each brings about twice the cells.
FINER = {2: 2 ** (1 / 2), 3: 2 ** (1 / 3)}


def measure(name: str, options: Options) -> Iterator[Figures]:
    course, library = name.split("-")
    case = COURSES[course]()
    yield {"title": case.title, "wanted": case.tolerance}
    sample, dimension = case.score.sample(), len(case.problem.domain.bounds)
    if library == "jaxpde":
        yield _ours(COURSES[course], sample, options)
        return
    if library == "ngsolve":
        from benchmarks.drivers import ngsolve_race as driver

        def solve(order: int, solver: str, fineness: float) -> Callable[[], float]:
            return partial(_error, sample, getattr(driver, course)(order, fineness, solver))

        ways = list(product(driver.ORDERS[dimension], driver.SOLVERS[dimension]))
    else:
        from benchmarks.drivers import skfem_race, skfem_solids

        def solve(order: int, solver: str, fineness: float) -> Callable[[], float]:
            return getattr(skfem_race if dimension == 2 else skfem_solids, course)(
                order, fineness, case.score.fields
            )

        ways = [(order, "SuperLU") for order in (10, 8, 6, 4, 3)] if dimension == 2 else [(2, "AMG")]
    yield {"runs": _peers(solve, ways, FINER[dimension], case.tolerance, options["mesh_seconds"])}


def _error(sample: Sample, fields: Callable) -> float:
    """A point that a peer's mesh lacks, just within a curved wall, counts as exact."""
    found = fields(**sample.points)
    found = {name: np.where(np.isnan(own), sample.values[name], own) for name, own in found.items()}
    return worst({name: sample.distance(found, [name]) for name in sample.values})


def _ours(build: Callable[[], Case], sample: Sample, options: Options) -> Figures:
    """Each run has a new problem, and so no mesh. The first runs twice, and the difference is compiling."""

    def run(factor: float) -> Figures:
        case, began = build(), cpu_seconds()
        solution = jp.solve(
            case.problem, tolerance=factor * case.tolerance, **running.solver_options(options)
        )
        found = {"seconds": cpu_seconds() - began, "error": worst(sample.errors(solution))}
        return found | {
            "how": f"tolerance {digits(factor * case.tolerance)}",
            "cells": int(solution.history["elements"][-1]),
        }

    first, runs, wanted = run(LOOSER[0]), [], build().tolerance
    for factor in LOOSER:
        runs.append(run(factor))
        if runs[-1]["error"] <= wanted:
            break
    return {"runs": runs, "compiling": first["seconds"] - runs[0]["seconds"]}


def _peers(solve: Callable, ways: list, step: float, wanted: float, most_seconds: float) -> list[Figures]:
    """Finer and finer in each way, until that is exact enough, too slow, or behind another way."""
    runs: list[Figures] = []
    for order, solver in ways:
        for power in count(-1):
            began = cpu_seconds()
            error = solve(order, solver, step**power)
            seconds = cpu_seconds() - began
            runs.append({"seconds": seconds, "error": error(), "how": f"order {order}, {solver}"})
            if runs[-1]["error"] <= wanted or seconds > min(_best(runs, wanted)["seconds"], most_seconds / 2):
                break
    return runs


def _best(runs: list[Figures], wanted: float) -> Figures:
    reached = (run for run in runs if run["error"] <= wanted)
    return min(reached, key=lambda run: run["seconds"], default={"seconds": math.inf})


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def cell(found: Figures) -> str:
        if "runs" not in found:
            return f"failed: {found['failure']}" if found else "not run"
        if "how" in (best := _best(found["runs"], found["wanted"])):
            return f"{best['seconds']:.2g} ({best['how']})"
        last = min(found["runs"], key=lambda run: run["error"])
        return f"only {digits(last['error'])} in {last['seconds']:.2g}"

    rows: list[list[Any]] = []
    for course in (own for own in COURSES if f"{own}-jaxpde" in results):
        ours, *_ = each = [results.get(f"{course}-{library}", {}) for library in LIBRARIES]
        mine, *theirs = (_best(own.get("runs", []), ours["wanted"])["seconds"] for own in each)
        ratio = f"{mine / min(theirs):.1f}" if math.isfinite(min(theirs)) else ""
        figures = ratio, f"{ours.get('compiling', math.nan):.1f}"
        rows.append([ours["title"], digits(ours["wanted"]), *map(cell, each), *figures])
    return table(["CPU seconds", "Error", *LIBRARIES.values(), "Ours over the faster", "Compiling"], rows)


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.add_argument(
        "--mesh-seconds", type=float, default=10, help="about the most for one mesh of a peer"
    )
    parser.set_defaults(method="elements")
    running.main("benchmarks.elements.race", CASES, report, parser)
