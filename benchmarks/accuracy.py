"""Error, time and memory of the default recipe, with no setting of its own for any problem.

    python -m benchmarks.accuracy --data FOLDER [PROBLEM ...] [--max-seconds 600] [--seeds 0 1 2]

Each solve has a process of its own, so it pays for its compilation. Finished ones are skipped.
"""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import jaxpde as jp
from benchmarks.problems import CASES
from experiments.memory import peak_megabytes
from experiments.results import write_result

RESULTS = Path(__file__).parent / "results"


def measure(name: str, data: Path, seed: int, max_seconds: float | None, result: Path) -> None:
    case = CASES[name](data)
    began = time.monotonic()
    solution = jp.pinn.solve(case.problem, seed=seed, max_seconds=max_seconds, progress=False)
    seconds = time.monotonic() - began
    figures = {
        "errors": case.score(solution),
        "converged": solution.report.converged,
        "steps": solution.report.steps,
        "gigabytes": peak_megabytes() * 1e6 / 2**30,
    }
    write_result(result, {"problem": name, "seed": seed, "max_seconds": max_seconds}, figures, seconds)


def table_row(name: str, data: Path, results: list[Path]) -> str:
    case, records = CASES[name](data), [json.loads(path.read_text()) for path in results]
    figures = [record["figures"] for record in records]
    errors = {measure: [f["errors"][measure] for f in figures] for measure in case.targets}
    cells = [
        name,
        ", ".join(f"{measure} {median(values):.1e}" for measure, values in errors.items()),
        ", ".join(f"{max(values):.1e}" for values in errors.values()),
        f"{median(record['seconds'] for record in records):.0f}",
        f"{max(f['gigabytes'] for f in figures):.1f}",
        f"{sum(f['converged'] for f in figures)} of {len(figures)}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("JAXPDE_REFERENCE_DATA", "."), help="the reference data"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--max-seconds", type=float)
    parser.add_argument(
        "--results", type=Path, default=Path("runs"), help=f"the published ones are in {RESULTS}"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.problems) - set(CASES):
        parser.error(f"there is no problem {unknown.pop()!r}; choose from {', '.join(CASES)}")
    folder = arguments.results / (
        "accuracy" + (f"-{arguments.max_seconds:g}s" if arguments.max_seconds else "")
    )

    print("| Problem | Median error | Worst | Seconds | GB | Converged |\n|" + " --- |" * 6)
    for name in arguments.problems or CASES:
        try:
            CASES[name](arguments.data)
        except OSError:
            print(f"| {name} | skipped: its reference is not in {arguments.data / 'pinn'} |")
            continue
        results = {seed: folder / f"{name}-{seed}.json" for seed in arguments.seeds}
        for seed in (seed for seed, path in results.items() if not path.exists()):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(
                    measure, name, arguments.data, seed, arguments.max_seconds, results[seed]
                ).result()
        print(table_row(name, arguments.data, list(results.values())), flush=True)


if __name__ == "__main__":
    main()
