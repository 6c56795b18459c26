"""Whether `report.error` can be believed: the true error over the estimate, on varied problems.

Half are from textbooks, and half are drawn at random; `--seed` draws those afresh.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import jax
import numpy as np

import jaxpde as jp
from benchmarks.solving import classics, manufactured, running
from benchmarks.solving.running import Figures, digits, worst
from benchmarks.solving.scoring import Case, scattered
from experiments.cells import table

# Below this the references are no better, so errors and estimates count as equal to it.
FLOOR = 1e-13


def cases(seed: int = 0) -> dict[str, Callable[[], Case]]:
    drawn = {f"drawn-{seed}-{i}": partial(manufactured.drawn, seed, i) for i in range(len(classics.CASES))}
    return classics.CASES | drawn


def true_errors(case: Case, solution: jp.Solution) -> dict[str, float]:
    """Against each field's variation, as the estimates are. A case's score is against the whole field."""
    points, _ = scattered(case.problem.domain, 2**15)
    ratios = {name: np.sqrt(np.mean(own**2)) / own.std() for name, own in solution(**points).items()}
    return {name: float(error * ratios[name]) for name, error in case.score(solution).items()}


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    case = cases(options["seed"])[name]()
    yield {"title": case.title, "tolerance": case.tolerance}
    clock = running.Clock()
    solution = jp.solve(case.problem, tolerance=case.tolerance, **running.solver_options(options))
    yield clock.read() | running.reported(solution)
    yield {"errors": true_errors(case, solution)}
    jax.clear_caches()


def ratios(found: Figures) -> list[float]:
    """True error over estimate, for each field. One with no estimate has an infinite ratio."""
    if "failure" in found:
        return [math.inf]
    pairs = ((error, found["estimates"].get(name, math.nan)) for name, error in found["errors"].items())
    return [math.inf if math.isnan(a + b) else max(a, FLOOR) / max(b, FLOOR) for a, b in pairs]


def wrongly_converged(found: Figures) -> bool:
    return "errors" in found and found["converged"] and not worst(found["errors"]) <= 10 * found["tolerance"]


def summary(results: Mapping[str, Figures]) -> str:
    checks = {
        "Converged": lambda found: found.get("converged", False),
        "The true error is at most 3 times the estimate": lambda found: max(ratios(found)) <= 3,
        "The estimate is at most 30 times the true error": lambda found: (
            1 / 30 <= min(ratios(found)) < math.inf
        ),
        "Called converged at more than 10 times the tolerance": wrongly_converged,
    }
    rows = [
        [check, f"{sum(map(holds, results.values()))} of {len(results)}"] for check, holds in checks.items()
    ]
    return table(["Check, on every field", "Problems"], rows)


def report(results: Mapping[str, Figures]) -> str:
    def row(name: str, found: Figures) -> list[str]:
        start = [name, found.get("title", ""), digits(found.get("tolerance"))]
        if "failure" in found:
            return [*start, "", "", "", found["failure"], ""]
        furthest = max(
            ratios(found), key=lambda ratio: max(ratio / 3, 1 / (30 * ratio) if ratio else math.inf)
        )
        verdict = "wrongly" if wrongly_converged(found) else "yes" if found["converged"] else "no"
        errors = digits(worst(found["errors"])), digits(worst(found["estimates"]))
        return [*start, *errors, f"{furthest:.2g}", verdict, f"{found['seconds']:.1f}"]

    header = ["Name", "Problem", "Tolerance", "Error", "Estimate", "Their ratio", "Converged", "Seconds"]
    return f"{table(header, [row(name, found) for name, found in results.items()])}\n\n{summary(results)}"


if __name__ == "__main__":
    parser = running.arguments(__doc__, [*classics.CASES, "drawn-SEED-NUMBER"])
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(here=True, max_seconds=30.0)
    given = parser.parse_args()
    shown = summary if given.docs else report
    running.main("benchmarks.solving.estimates", list(cases(given.seed)), shown, parser, given)
