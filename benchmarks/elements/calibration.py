"""Whether the elements' `report.error` can be believed: the true error over the estimate, on random problems.

The estimate's constants were chosen on the seeds 100 and 101, so those prove nothing.
"""

from collections.abc import Iterator, Mapping

import jaxpde as jp
from benchmarks.elements.drawn import drawn
from benchmarks.solving import running
from benchmarks.solving.estimates import ratios, report, true_errors, wrongly_converged
from benchmarks.solving.running import Figures
from experiments.cells import table


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    case = drawn(options["seed"], int(name))
    yield {"title": case.title, "tolerance": case.tolerance}
    clock = running.Clock()
    solution = jp.solve(case.problem, tolerance=case.tolerance, **running.solver_options(options))
    yield clock.read() | running.reported(solution)
    yield {"errors": true_errors(case, solution)}


def summary(results: Mapping[str, Figures]) -> str:
    checks = {
        "Converged": lambda found: found.get("converged", False),
        "The estimate is within 3 times of the true error": lambda found: 1 / 3 <= max(ratios(found)) <= 3,
        "It is more than 3 times too low": lambda found: max(ratios(found)) > 3,
        "Called converged at more than 10 times the tolerance": wrongly_converged,
    }
    rows = [
        [check, f"{sum(map(holds, results.values()))} of {len(results)}"] for check, holds in checks.items()
    ]
    return table(["Check", "Problems"], rows)


if __name__ == "__main__":
    parser = running.arguments(__doc__, ["0", "...", "199"])
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(here=True, max_seconds=30.0, method="elements")
    given = parser.parse_args()
    shown = summary if given.docs else report
    running.main("benchmarks.elements.calibration", [str(n) for n in range(200)], shown, parser, given)
