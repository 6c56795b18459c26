"""Error against time on six problems: `jp.solve`, `jp.pinn.solve`, scikit-fem, DeepXDE and jinns.

The peers come with: pip install ".[peers]". A name may be a whole case, a problem or a library.
"""

import importlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path

import numpy as np

import jaxpde as jp
from benchmarks.solving import running
from benchmarks.solving.courses import COURSES, Points
from benchmarks.solving.running import Figures, Options, digits, worst

LIBRARIES = {
    "jaxpde": "jaxpde",
    "network": "jaxpde's network",
    "skfem": "scikit-fem",
    "deepxde": "DeepXDE",
    "jinns": "jinns",
}
ORDERS = 1, 2, 3, 4, 6, 8, 10
# Each tolerance of ours has a process of its own, so that each is cold.
ENTRIES = [*(f"jaxpde-{places}" for places in (2, 4, 6, 8, 9)), "network", "skfem", "deepxde", "jinns"]
CASES = [
    f"{course}-{entry}" for course in COURSES for entry in ENTRIES if (course, entry) != ("holes", "skfem")
]


def measure(name: str, options: Options) -> Iterator[Figures]:
    """Each of the `runs` has an error, and its seconds both cold and compiled."""
    course, library, *places = name.split("-")
    case = COURSES[course].case()
    yield {"title": case.title}
    if library == "jaxpde":
        runs = _ours(case, 10.0 ** -int(places[0]), options)
    elif library == "network":
        clock = running.Clock(of_process=True)
        solution = jp.pinn.solve(case.problem, max_seconds=options["pinn_seconds"], progress=False)
        seconds = clock.read()["seconds"]
        runs = [{"error": worst(case.score(solution)), "cold": seconds, "compiled": seconds}]
    else:
        clock = running.Clock()
        driver = importlib.import_module(f"benchmarks.drivers.{library}_race")
        imports = clock.read()["seconds"]
        if library == "skfem":
            runs = _meshes(getattr(driver, course), case.score.fields, options["mesh_seconds"])
        else:
            runs = _training(driver, course, case, options["pinn_seconds"])
        runs = [run | {"cold": run["cold"] + imports} for run in runs]
    yield {"runs": runs}


def _ours(case, tolerance: float, options: Options) -> list[Figures]:
    running.end_after(600)
    seconds = []
    for first in True, False:
        clock = running.Clock(of_process=first)
        solution = jp.solve(case.problem, tolerance=tolerance, **running.solver_options(options))
        seconds.append(clock.read()["seconds"])
    cold, compiled = seconds
    return [
        {
            "error": worst(case.score(solution)),
            "cold": cold,
            "compiled": compiled,
            **running.reported(solution),
        }
    ]


def _meshes(solve: Callable, answer: Callable, most_seconds: float) -> list[Figures]:
    """Finer and finer at each order, until that is slow, exact enough, or far behind another order."""
    runs: list[Figures] = []
    for order in reversed(ORDERS):
        for step in count():
            began, fineness = time.perf_counter(), 2 ** (step / 2)
            error = solve(order, fineness, answer)
            seconds = time.perf_counter() - began
            runs.append({"error": error(), "cold": seconds, "compiled": seconds, "order": order})
            beaten = seconds > 0.1 and seconds > 5 * _time_to(runs, runs[-1]["error"], "compiled")
            if beaten or seconds > most_seconds / 2 or runs[-1]["error"] < 1e-9:
                break
    return runs


def _training(driver, course: str, case, seconds: float) -> list[Figures]:
    sample, points = case.score.sample(), Points.of(case, *driver.POINTS)
    places = np.column_stack(list(sample.points.values()))
    network, laps, errors = driver.train(COURSES[course].residuals, points), [], []
    while len(laps) < 2 or sum(laps) < seconds:
        began = time.perf_counter()
        predict = next(network)
        laps.append(time.perf_counter() - began)
        found = dict(zip(case.problem.fields, np.asarray(predict(places)).T, strict=True))
        errors.append(max(sample.distance(found, [name]) for name in found))
    compiling = max(laps[0] - laps[1], 0)
    return [
        {"error": error, "cold": cold, "compiled": cold - compiling}
        for error, cold in zip(errors, np.cumsum(laps).tolist(), strict=True)
        if math.isfinite(error)
    ]


def _time_to(runs: list[Figures], error: float, clock: str) -> float:
    return min((run[clock] for run in runs if run["error"] <= error), default=math.inf)


def _gathered(results: Mapping[str, Figures]) -> dict[str, dict[str, list[Figures]]]:
    """The runs of each library on each problem, by its title."""
    courses: dict[str, dict[str, list[Figures]]] = {}
    for name, found in results.items():
        runs = courses.setdefault(found.get("title", name), {library: [] for library in LIBRARIES})
        runs[name.split("-")[1]] += found.get("runs", [])
    return courses


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def seconds(runs: list[Figures], error: float) -> str:
        times = [_time_to(runs, error, clock) for clock in ("compiled", "cold")]
        return "{:.3g} ({:.3g})".format(*times) if math.isfinite(times[0]) else "not reached"

    meshes, networks, trained = [], [], ("network", "deepxde", "jinns")
    for title, runs in _gathered(results).items():
        if runs["skfem"]:
            times = (
                seconds(runs[library], error) for error in (1e-4, 1e-8) for library in ("jaxpde", "skfem")
            )
            meshes.append([title, *times])
        least = [min((run["error"] for run in runs[library]), default=math.nan) for library in trained]
        best = min((error for error in least if not math.isnan(error)), default=math.inf)
        networks.append([title, *map(digits, least), seconds(runs["jaxpde"], best)])
    failures = [
        f"`{name}` failed: {found['failure']}" for name, found in results.items() if "failure" in found
    ]
    return "\n\n".join(
        [
            table(["Seconds", "jaxpde to 1e-4", "scikit-fem", "jaxpde to 1e-8", "scikit-fem"], meshes),
            table(["Least error", *map(LIBRARIES.get, trained), "Seconds for `jp.solve` to match"], networks),
            "Seconds are once compiled, with those of a cold process in brackets.",
            *failures,
        ]
    )


def draw(results: Mapping[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    courses = _gathered(results)
    figure = Figure((2.9 * len(courses), 6), layout="constrained")
    axes = figure.subplots(2, len(courses), sharex=True, sharey=True, squeeze=False)
    for column, (title, runs) in zip(axes.T, courses.items(), strict=True):
        column[0].set_title(title, fontsize=9)
        column[1].set_xlabel("seconds")
        for panel, clock in zip(column, ("cold", "compiled"), strict=True):
            for library, label in LIBRARIES.items():
                best = [r for r in runs[library] if r[clock] == _time_to(runs[library], r["error"], clock)]
                front = np.reshape(sorted((run[clock], run["error"]) for run in best), (-1, 2))
                panel.plot(*front.T, ".-", label=label, linewidth=2.5 if library == "jaxpde" else 1.2)
            panel.set(xscale="log", yscale="log")
            panel.grid(alpha=0.3)
    axes[0, 0].set_ylabel("relative L2 error, cold")
    axes[1, 0].set_ylabel("relative L2 error, once compiled")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(LIBRARIES))
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = running.arguments(__doc__, [*COURSES, *LIBRARIES, "corner-jaxpde-8"])
    parser.add_argument(
        "--pinn-seconds", type=float, default=300, help="for each network; 30 for a short race"
    )
    parser.add_argument("--mesh-seconds", type=float, default=10, help="about the most for one mesh")
    given = parser.parse_args()
    chosen = [[case for case in CASES if f"-{name}-" in f"-{case}-"] or [name] for name in given.names]
    given.names = [case for cases in chosen for case in cases]
    results = running.main("benchmarks.solving.race", CASES, report, parser, given)
    draw(results, (given.docs.parent / "figures" if given.docs else given.results / "race") / "race.png")
