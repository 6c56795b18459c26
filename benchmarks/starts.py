"""Whether a learned start pays under the default recipe: python -m benchmarks.starts --data FOLDER

Both sides run in one process after compilation, which a family pays once either way. Each is timed
to the loosest of a ladder of tolerances that reaches the error wanted.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import median

import jaxpde as jp
from benchmarks.problems import CASES, Case
from experiments.results import write_result

TASKS = {
    "convection": [{"beta": beta} for beta in (5, 10, 15, 20, 25)],
    "helmholtz": [{"a1": 1, "a2": a2} for a2 in range(1, 6)],
    "burgers": [{"nu": nu} for nu in (0.1, 0.03, 0.01, 0.005)],
}
WANTED_ERROR = 1e-3
TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4)


def seconds_to_error(case: Case, init: jp.pinn.LearnedStart | None, seed: int) -> float:
    for tolerance in TOLERANCES:
        recipe = jp.pinn.Recipe(tolerance=tolerance)
        solution = jp.pinn.solve(case.problem, init=init, recipe=recipe, seed=seed, progress=False)
        if max(case.score(solution).values()) <= WANTED_ERROR:
            return solution.report.seconds
    return float("inf")


def measure(case: Case, tasks: list[dict], seed: int) -> dict[str, float]:
    began = time.monotonic()
    start = jp.pinn.learn_init(case.problem, tasks, seed=seed, progress=False)
    return {
        "learning": time.monotonic() - began,
        "without": seconds_to_error(case, None, seed),
        "with": seconds_to_error(case, start, seed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("JAXPDE_REFERENCE_DATA", "."))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path("runs"))
    arguments = parser.parse_args()

    print("| Family | Learning, s | Without, s | With, s | Sooner by | Solves to repay |\n|" + " --- |" * 6)
    for name, tasks in TASKS.items():
        case, began = CASES[name](arguments.data), time.monotonic()
        jp.pinn.solve(case.problem, recipe=jp.pinn.Recipe(steps=1), progress=False)
        runs = [measure(case, tasks, seed) for seed in arguments.seeds]
        settings = {"tasks": tasks, "seeds": arguments.seeds, "error": WANTED_ERROR}
        write_result(
            arguments.results / "starts" / f"{name}.json", settings, {"runs": runs}, time.monotonic() - began
        )
        learning, without, with_start = (median(run[key] for run in runs) for key in runs[0])
        repaid = f"{learning / (without - with_start):.1f}" if with_start < without else "never"
        figures = " | ".join(
            f"{value:.1f}" for value in (learning, without, with_start, without / with_start)
        )
        print(f"| {name} | {figures} | {repaid} |", flush=True)


if __name__ == "__main__":
    main()
