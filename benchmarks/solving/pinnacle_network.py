"""`jp.pinn.solve` on every case of PINNacle, with nothing set but its time.

A classical method only judges a finished fit. The files that the cases need are as for `benchmarks.pinnacle`.
"""

from collections.abc import Iterator, Mapping

import jaxpde as jp
from benchmarks.pinnacle.suite import CASES
from benchmarks.solving import running
from benchmarks.solving.running import Figures, digits


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    clock, case = running.Clock(of_process=True), CASES[name]()
    yield {"title": case.title, **case.facts}
    running.end_after(2 * options["max_seconds"] + 60)
    solution = jp.pinn.solve(case.problem, max_seconds=options["max_seconds"], progress=options["progress"])
    yield clock.read() | running.reported(solution) | {"weights": solution.ansatz.size}
    yield {"errors": case.score(solution)}


def _ratio(value: float) -> str:
    return digits(value) if value >= 100 else f"{value:.2g}"


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(name: str, found: Figures) -> list[str]:
        first = [f"{name} {found.get('title', '')}", digits(found.get("published"))]
        if "failure" in found:
            return [*first, found["failure"], "", "", "", ""]
        error = found["errors"].get("file", found["errors"]["own"])
        shown = digits(error) + f" (own: {digits(found['errors']['own'])})" * ("file" in found["errors"])
        verdict = "yes" if found["converged"] else "no"
        return [
            *first,
            shown,
            _ratio(found["published"] / error),
            f"{found['weights']:,}",
            verdict,
            f"{found['seconds']:.0f}",
        ]

    headings = ["Case", "Best published", "Error", "Theirs over ours", "Weights", "Converged", "Seconds"]
    return table(headings, [row(name, found) for name, found in results.items()])


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.set_defaults(max_seconds=590)
    running.main("benchmarks.solving.pinnacle_network", list(CASES), report, parser)
