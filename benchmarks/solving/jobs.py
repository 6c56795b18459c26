"""The gallery's engineering jobs: each program in `examples/` is run as it is, and its numbers are checked.

The time is that of the whole program, with its picture and its export. Pictures go to `--pictures`.
"""

import contextlib
import json
import runpy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.solving import running
from benchmarks.solving.running import ROOT, Figures

DRAWS = 20


@dataclass(frozen=True)
class Job:
    """`numbers` picks the program's answers out of its variables. Temperatures count by their rise."""

    title: str
    target: float
    seconds: float
    numbers: Callable[[dict[str, Any]], dict[str, float]]


JOBS = {
    "heat_sink": Job(
        "A chip on a finned sink",
        1e-4,
        30,
        lambda v: {"peak rise": v["hottest"] - v["AIR"], "heat flow": v["flow"]},
    ),
    "plate_with_hole": Job("A steel plate with a hole", 1e-4, 30, lambda v: {"peak stress": v["highest"]}),
    "logged_wall": Job(
        "A wall with a logged power", 1e-4, 30, lambda v: {"peak rise": v["hottest"] - v["AIR"]}
    ),
    "bracket": Job("A bracket from Gmsh", 1e-3, 60, lambda v: {"sag": v["sag"], "peak stress": v["highest"]}),
    "drum": Job("An L-shaped drum", 1e-6, 60, lambda v: {"eigenvalue": v["eigenvalue"]}),
    "cylinder": Job("A cylinder in a channel", 1e-3, 180, lambda v: {"drag": v["drag"]}),
}
NAMES = [*JOBS, "two_conductivities"]


def measure(name: str, options: running.Options) -> Iterator[Figures]:
    clock, job = running.Clock(of_process=True), JOBS.get(name)
    if job:
        yield {"title": job.title, "target": job.target, "within": job.seconds}
    running.end_after(running.PATIENCE * job.seconds if job else 1200)
    (pictures := Path(options["pictures"])).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(pictures):
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    yield clock.read() | running.reported(variables["solution"])
    yield _checked(name, variables) if job else _coverage(variables["fit"])


def _checked(name: str, variables: dict[str, Any]) -> Figures:
    from benchmarks.solving import job_answers

    truth = json.loads(job_answers.NUMBERS.read_text(encoding="utf-8"))[name]
    found = {number: float(value) for number, value in JOBS[name].numbers(variables).items()}
    errors = {number: abs(value / truth[number]["value"] - 1) for number, value in found.items()}
    if name == "logged_wall":
        rise = job_answers.wall_rise()
        rise = replace(
            rise, points=rise.points | {"t": rise.points["t"][::7]}, values={"T": rise.values["T"][:, ::7]}
        )
        errors["rise everywhere"] = rise.distance(
            {"T": variables["solution"](**rise.points)["T"] - variables["AIR"]}
        )
    return {"errors": errors, "numbers": found, "truth": truth}


def _coverage(fit: Callable) -> Figures:
    """How often two standard errors cover the truth, for the program and for exact least squares."""
    from benchmarks.solving import job_answers

    truth, ours, exact = job_answers.CONDUCTIVITIES, [], []
    for seed in range(DRAWS):
        readings, matrix = job_answers.probes(seed)
        solution = fit(readings)
        ours.append(
            [
                [part["k"][name] for name in truth]
                for part in (solution.coefficients, solution.standard_errors)
            ]
        )
        exact.append(job_answers.best_fit(readings, matrix))

    def covered(fits: list) -> dict[str, int]:
        counts = sum(np.abs(np.subtract(k, list(truth.values()))) <= 2 * np.array(error) for k, error in fits)
        return dict(zip(truth, counts.tolist(), strict=True))

    apart = np.abs(np.divide(ours, exact) - 1).max(axis=(0, 2))
    return {
        "covered": covered(ours),
        "exactly": covered(exact),
        "values apart": apart[0],
        "errors apart": apart[1],
    }


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    def row(name: str, found: Figures) -> list[str]:
        error, *rest = running.outcome(found)
        each = [
            f"{number} {running.digits(found['errors'][number])} ({running.digits(truth['own error'])})"
            for number, truth in found.get("truth", {}).items()
            if number in found.get("numbers", {})
        ]
        return [found.get("title", name), ", ".join(each) or error, *rest]

    header = ["Job", "Error (the reference's own)", *running.OUTCOME[1:]]
    parts = [table(header, [row(name, found) for name, found in results.items() if name in JOBS])]
    if (fits := results.get("two_conductivities")) and "failure" in fits:
        parts.append(f"The two conductivities failed: {fits['failure']}")
    elif fits:
        counts = " and ".join(f"{count} for the {name}" for name, count in fits["covered"].items())
        parts.append(
            f"Of {DRAWS} draws of the noise, two standard errors cover the true conductivity in "
            f"{counts}. Exact least squares "
            f"covers it in {' and '.join(map(str, fits['exactly'].values()))}. The conductivities are within "
            f"{running.digits(fits['values apart'])} of its own, and the standard errors within "
            f"{running.digits(fits['errors apart'])}. One fit takes {fits['seconds']:.0f} s."
        )
    return "\n\n".join(parts)


if __name__ == "__main__":
    parser = running.arguments(__doc__, NAMES)
    parser.add_argument("--pictures", default="runs/jobs", help="the folder in which the programs run")
    given = parser.parse_args()
    if given.max_seconds or given.method != "auto" or given.progress:
        parser.error(
            "the programs call jp.solve themselves: leave out --max-seconds, --method and --progress"
        )
    given.pictures = str(Path(given.pictures).resolve())
    running.main("benchmarks.solving.jobs", NAMES, report, parser, given)
