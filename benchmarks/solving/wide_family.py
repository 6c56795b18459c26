"""Diffusion with 20 ranges, by one network: its error on members that it has never seen.

The conductivity is 1 plus twenty modes whose heights fall with the square of their wavenumber, as in a
Karhunen-Loeve expansion. It varies by a factor of up to nine. Each held-out member is solved classically.
"""

from collections.abc import Iterator, Mapping
from itertools import product

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving import running
from benchmarks.solving.running import Figures, digits
from benchmarks.solving.scoring import SIDES

CASES = ["diffusion"]
MODES = sorted(product(range(5), repeat=2), key=lambda ij: np.hypot(*ij))[1:21]
HEIGHTS = np.hypot(*np.transpose(MODES)) ** -2
HEIGHTS *= 0.8 / HEIGHTS.sum()
HELD_OUT = 16


def diffusion() -> jp.Problem:
    def conductivity(at, c):
        modes = (c[f"a{i}{j}"] * jnp.cos(i * jnp.pi * at.x) * jnp.cos(j * jnp.pi * at.y) for i, j in MODES)
        return 1 + sum(height * mode for height, mode in zip(HEIGHTS, modes, strict=True))

    def residual(at, c):
        k = conductivity(at, c)
        return at.d(k * at.u_x, "x") + at.d(k * at.u_y, "y") + 1

    return jp.Problem(
        jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u",),
        residual=residual,
        coefficients={f"a{i}{j}": jp.Range(-1, 1) for i, j in MODES},
        conditions={"edge": jp.Condition(SIDES, lambda at, c: at.u)},
    )


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    clock, problem = running.Clock(of_process=True), diffusion()
    family = jp.solve(problem, **running.solver_options(options))
    yield clock.read() | running.reported(family)
    rng, errors = np.random.default_rng(1), []
    points = dict(zip("xy", rng.random((2, 4096)), strict=True))
    for _ in range(HELD_OUT):
        values = {name: rng.uniform(-1, 1) for name in problem.coefficients}
        right = jp.solve(problem.with_coefficients(**values), tolerance=1e-5, progress=False)(**points)["u"]
        errors.append(
            float(np.std(right) ** -1 * np.sqrt(np.mean((family(**points, **values)["u"] - right) ** 2)))
        )
    yield {"held out": errors}


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    rows = [
        [
            *(digits(of(own["held out"])) for of in (np.mean, np.max)),
            digits(running.worst(own["estimates"])),
            "yes" if own["converged"] else "no",
            f"{own['seconds']:.0f} ({own['cpu seconds']:.0f})",
        ]
        for own in results.values()
    ]
    return table(
        [f"Mean error of {HELD_OUT} members", "Worst", "`report.error`", "Converged", "Seconds (of CPU)"],
        rows,
    )


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.set_defaults(method="network", max_seconds=590)
    running.main("benchmarks.solving.wide_family", CASES, report, parser)
