"""The von Mises stress in pulled plates, each with a hole of its own shape and with its own points.

The hole is three disks that overlap. `jp.solve` makes the data, and each finished plate is kept.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import meshio
import numpy as np

import jaxpde as jp
from benchmarks import operators
from benchmarks.solving import running
from benchmarks.solving.running import Figures
from experiments.cells import table
from jaxpde.training.drafts import replacing

CASES = ["plates"]
TOLERANCE, POINTS = 1e-3, 24


def plate(seed: int) -> jp.Problem:
    generator, domain = np.random.default_rng(seed), jp.Box(x=(-1, 1), y=(-1, 1))
    for angle in 2 * np.pi * (generator.random() + np.arange(3) / 3):
        radius = generator.uniform(0.25, 0.4)
        x, y = radius * generator.uniform(0.4, 0.8) * np.array([np.cos(angle), np.sin(angle)])
        domain = domain - jp.Disk({"x": x, "y": y}, radius, name="hole")
    rollers = {"x_min": {"u": 0}, "y_min": {"v": 0}}
    return jp.equations.elasticity(domain, 1.0, 0.3, displacements=rollers, tractions={"x_max": (1, 0)})


def solved(seed: int, work: Path) -> np.ndarray:
    """Rows of x, y and the stress."""
    if not (kept := work / f"plate-{seed}.npy").exists():
        solution = jp.solve(plate(seed), tolerance=TOLERANCE, progress=False)
        if not solution.report.converged:
            raise RuntimeError(f"Plate {seed}: {solution.report.reason}")
        with tempfile.TemporaryDirectory() as folder, replacing(kept) as draft:
            solution.export(file := Path(folder, "plate.vtu"), POINTS, {"stress": jp.equations.von_mises})
            mesh = meshio.read(file)
            np.save(draft, np.column_stack([mesh.points[:, :2], mesh.point_data["stress"]]))
    return np.load(kept)


def measure(case: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    (work := Path(options["work"])).mkdir(parents=True, exist_ok=True)
    # Odd seeds test, so that more training plates leave the test's as they were.
    parts = range(0, 2 * options["plates"], 2), range(1, 2 * options["tests"], 2)
    training, test = ([np.hsplit(solved(seed, work), [2]) for seed in seeds] for seeds in parts)
    (points, stresses), learn = zip(*training, strict=True), jp.learn_operator
    with operators.on_processor_time():
        clock = running.Clock()
        operator = learn(None, stresses, points=points, max_seconds=options["max_seconds"])
    yield clock.read() | {"plates": len(training), "points": round(np.mean([len(own) for own in points]))}
    points, stresses = zip(*test, strict=True)
    yield {
        "updates": operator.report.steps,
        "baseline": operator.report.baseline_error,
        "error": operators.relative_l2(operator(points=points), stresses),
        "covered": operators.covered(operator.interval(points=points), stresses),
    }


def report(results: Mapping[str, Figures]) -> str:
    rows = [
        [
            *(str(own.get(key, own.get("failure"))) for key in ("plates", "points")),
            *(operators.share(own.get(key)) for key in ("baseline", "error", "covered")),
        ]
        for own in results.values()
    ]
    return table(
        ["Plates", "Points in each", "Error of the mean", "Error, new shapes", "In the 90% interval"], rows
    )


if __name__ == "__main__":
    parser = operators.arguments(__doc__, CASES, 1800)
    parser.add_argument("--plates", type=int, default=1000, help="to train and validate on")
    parser.add_argument("--tests", type=int, default=100, help="further plates, to score on")
    running.main("benchmarks.operators.plates", CASES, report, parser)
