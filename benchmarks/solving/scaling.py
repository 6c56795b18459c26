"""What ten times the patches cost in two dimensions.

Each case is Poisson's equation on a square with more ripples than the last, so that only the number of
patches grows. Compilation is left out of the time.
"""

from collections.abc import Iterator, Mapping

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving import running
from benchmarks.solving.running import Figures, digits, worst
from benchmarks.solving.scoring import Case, Exact
from experiments.cells import table

# Patches go as the square of the ripples, so each case has ten times those of the one before the last.
CASES = {f"ripples-{count}": count for count in (6, 11, 19, 35, 60)}


def rippled(count: float) -> Case:
    def answer(x, y, wave, library=np):
        return library.sin(wave * x + 1) * library.cos(wave * y + 2)

    def residual(at, c):
        return at.laplacian("u") / c["wave"] ** 2 + 2 * answer(at.x, at.y, c["wave"], jnp)

    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1), name="edges"),
        fields=("u",),
        coefficients={"wave": np.pi * count},
        residual=residual,
        conditions={"edges": jp.Condition("edges", lambda at, c: at.u - answer(at.x, at.y, c["wave"], jnp))},
    )
    score = Exact(problem.domain, lambda x, y: answer(x, y, np.pi * count))
    return Case(f"{count:g} ripples", problem, 1e-8, score)


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    case, settings = rippled(CASES[name]), running.solver_options(options)
    running.end_after(900)
    jp.solve(case.problem.with_coefficients(wave=10.0), tolerance=case.tolerance, **settings)
    clock = running.Clock()
    solution = jp.solve(case.problem, tolerance=case.tolerance, **settings)
    yield clock.read() | running.reported(solution)
    yield {"errors": case.score(solution)}


def report(results: Mapping[str, Figures]) -> str:
    rows = [
        [name, found["failure"], "", "", ""]
        if "failure" in found
        else [
            name,
            "".join(f"{count:,}" for count in found["patches"]),
            digits(worst(found["errors"])),
            f"{found['seconds']:.2f}",
            f"{found['gigabytes']:.1f}",
        ]
        for name, found in results.items()
    ]
    text = table(["Case", "Patches", "Error", "Seconds", "GB"], rows)
    runs = sorted((f["patches"][0], f["seconds"]) for f in results.values() if f.get("patches"))
    # From the largest case down, since small ones would hide the growth behind fixed costs.
    smaller = [run for run in runs if 4 * run[0] <= runs[-1][0]]
    if not smaller:
        return text
    few, many = min(smaller, key=lambda run: abs(np.log(10 * run[0] / runs[-1][0]))), runs[-1]
    power = np.log(many[1] / few[1]) / np.log(many[0] / few[0])
    return (
        f"{text}\n\nFrom {few[0]:,} to {many[0]:,} patches the time grows as their number to the power "
        f"{power:.2f}: ten times the patches cost {10**power:.0f} times the time."
    )


if __name__ == "__main__":
    running.main("benchmarks.solving.scaling", list(CASES), report, running.arguments(__doc__, CASES))
