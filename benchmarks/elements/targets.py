"""Error, time and memory of elements on engineering parts, with nothing set but the tolerance."""

import resource
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import jaxpde as jp
from benchmarks.elements import parts
from benchmarks.solving import running
from benchmarks.solving.running import Figures, Options, digits
from benchmarks.solving.scoring import Case


def pinnacle() -> Case:
    from benchmarks.pinnacle.steady import poisson_3d

    return replace(poisson_3d(), title="PINNacle 5", tolerance=1e-3, seconds=60, facts={"room": 3})


CASES: dict[str, Callable[[], Case]] = {
    "bracket-step": lambda: parts.bracket("step"),
    "bracket-mesh": lambda: parts.bracket("msh"),
    "plate": parts.plate,
    "t2": parts.radiating_bar,
    "t4": parts.cooled_plate,
    "le1": parts.membrane,
    "pinnacle-5": pinnacle,
    "flow": lambda: parts.channel(0.1),
    "tenth": lambda: parts.block((11, 11, 10)),
    "million": lambda: parts.block((23, 23, 23)),
}


def cpu_seconds() -> float:
    """Of this process and of those that it has waited for, as it does for the mesher."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(name: str, options: Options) -> Iterator[Figures]:
    from jaxpde.elements.algebra.spaces import LagrangeSpace

    clock, case = running.Clock(of_process=True), CASES[name]()
    yield {"title": case.title, "tolerance": case.tolerance, "within": case.seconds, **case.facts}
    solution = jp.solve(case.problem, tolerance=case.tolerance, **running.solver_options(options))
    yield clock.read() | {"cpu seconds": cpu_seconds()} | running.reported(solution)
    fields = solution.ansatz
    yield {
        "rounds": [int(count) for count in solution.history["elements"]],
        "degree": fields.degree,
        "unknowns": LagrangeSpace(fields.mesh, fields.degree).size * len(solution.fields),
        "errors": case.score(solution),
    }


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(found: Figures) -> list[str]:
        if "failure" in found:
            return [f"failed: {found['failure']}", *[""] * 4]
        errors = found["errors"] | {"L2": running.worst(found["errors"])}
        return [
            "; ".join(f"{name} {digits(errors[name])}" for name in found.get("bounds", ["L2"])),
            "yes" if found["converged"] else "no",
            f"{found['unknowns']:,}",
            f"{found['cpu seconds']:.1f}",
            f"{found['gigabytes']:.1f}",
        ]

    rows = [
        [own.get("title", name), digits(own.get("tolerance")), *row(own)] for name, own in results.items()
    ]
    return table(["Problem", "Tolerance", "Error", "Converged", "Unknowns", "CPU seconds", "GB"], rows)


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.set_defaults(method="elements")
    running.main("benchmarks.elements.targets", list(CASES), report, parser)
