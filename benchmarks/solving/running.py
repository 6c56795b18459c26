"""The command line that the suites share. Each case runs cold: in a new process, on one core."""

import argparse
import importlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.memory import peak_megabytes

Figures = dict[str, Any]
Options = Mapping[str, Any]

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "benchmarks.md"
COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_PLATFORMS": "cpu", "MPLBACKEND": "Agg"} | dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
# A solve with no `max_seconds` is ended at this many times its time target.
PATIENCE = 4


class Clock:
    """Wall and processor seconds since it was made, or since the process began."""

    def __init__(self, of_process: bool = False) -> None:
        began = os.environ.get("BENCHMARK_BEGAN") if of_process else None
        self.wall, self.cpu = (float(began), 0.0) if began else (time.time(), time.process_time())

    def read(self) -> Figures:
        return {
            "seconds": time.time() - self.wall,
            "cpu seconds": time.process_time() - self.cpu,
            "gigabytes": peak_megabytes() / 1e3,
        }


def end_after(seconds: float) -> None:
    """End this process then, if it is a cold child. The signal works inside compiled code too."""
    if "BENCHMARK_BEGAN" in os.environ:
        signal.alarm(math.ceil(seconds) if math.isfinite(seconds) else 0)


def solved(build: Callable[[], Any], options: Options) -> Iterator[Figures]:
    """A `Case`'s figures, each as soon as it is known. The clock includes imports, and not the scoring."""
    import jaxpde as jp

    clock, case = Clock(of_process=True), build()
    allowed = case.seconds if math.isfinite(case.seconds) else None
    target = case.target or case.tolerance
    yield {
        "title": case.title,
        "tolerance": case.tolerance,
        "target": target,
        "within": allowed,
        **case.facts,
    }
    end_after(2 * options["max_seconds"] + 60 if options["max_seconds"] else PATIENCE * case.seconds)
    began = time.time()
    solution = jp.solve(case.problem, tolerance=case.tolerance, **solver_options(options))
    end_after(math.inf)
    yield clock.read() | {"solve seconds": time.time() - began} | reported(solution)
    yield {"errors": case.score(solution)}


def solver_options(options: Options) -> dict[str, Any]:
    return {name: options[name] for name in ("method", "max_seconds", "progress")}


def reported(solution: Any) -> Figures:
    report = solution.report
    return {
        "method": report.method,
        "converged": bool(report.converged),
        "reason": report.reason,
        "estimates": {name: float(value) for name, value in (report.error or {}).items()},
        "patches": [int(count) for count in solution.history.get("patches", [])][-1:],
    }


def arguments(description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", help=f"by default all of: {', '.join(names)}")
    add("--max-seconds", type=float, help="given to each solve")
    add("--method", default="auto", choices=("auto", "elements", "patches", "spectral", "network"))
    add("--progress", action="store_true", help="show the solver's progress")
    add("--again", action="store_true", help="also run the cases that have a result")
    add("--here", action="store_true", help="run in this process, with any compilation cache: not cold")
    add("--core", type=int, default=-1, help="which of this process's cores to use; by default the last")
    add("--results", type=Path, default=Path("runs"), help="published: benchmarks/results")
    add("--table", action="store_true", help="run nothing, and print the table")
    add("--docs", type=Path, nargs="?", const=PAGE, help="run nothing, and put the table in this page")
    return parser


def main(
    suite: str,
    names: Sequence[str],
    report: Callable[[dict[str, Figures]], str],
    parser: argparse.ArgumentParser,
    given: argparse.Namespace | None = None,
    folder: str | None = None,
) -> dict[str, Figures]:
    """Run the unfinished cases by `measure(name, options)` of the module `suite`, and report on all.

    A page of the docs marks the table's place by `<!-- targets -->` and `<!-- end -->`, for example.
    """
    from experiments.results import write_result

    given = given or parser.parse_args()
    if unknown := set(given.names) - set(names):
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(names)}")
    short = suite.split(".")[1 if suite.startswith("benchmarks.pinnacle") else -1]
    if suite.startswith("benchmarks.elements"):
        short = f"elements-{short}"
    paths = {name: given.results / (folder or short) / f"{name}.json" for name in names}
    apart = ("names", "again", "core", "results", "table", "docs")
    options = {name: value for name, value in vars(given).items() if name not in apart}
    for name in [] if given.table or given.docs else given.names or names:
        if given.again or not paths[name].exists():
            began = time.monotonic()
            figures = _here(suite, name, options) if given.here else _cold(suite, name, options, given.core)
            settings = {
                "case": name,
                **{key: options[key] for key in options if key not in ("pictures", "python")},
            }
            write_result(paths[name], settings, figures, time.monotonic() - began)
            print(f"{name}: {_summary(figures)}", flush=True)
    records = {name: json.loads(path.read_text("utf-8")) for name, path in paths.items() if path.exists()}
    if not records:
        parser.exit(2, f"There are no results in {paths[names[0]].parent}.\n")
    results = {name: record["figures"] for name, record in records.items()}
    text = f"{report(results)}\n\n{_provenance(records.values())}"
    if given.docs:
        block = re.compile(rf"(<!-- {short} -->\n).*?(<!-- end -->)", re.DOTALL)
        page, count = block.subn(lambda old: f"{old[1]}\n{text}\n\n{old[2]}", given.docs.read_text("utf-8"))
        if not count:
            parser.exit(2, f"{given.docs} has no lines <!-- {short} --> and <!-- end -->.\n")
        given.docs.write_text(page, encoding="utf-8")
    print(text)
    return results


def worst(errors: Mapping[str, float] | None) -> float:
    """NaN if there is none, or if one is NaN."""
    return max((errors or {}).values(), key=lambda e: math.inf if math.isnan(e) else e, default=math.nan)


def digits(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.1e}")


def outcome(found: Figures) -> list[str]:
    """The cells under `OUTCOME`."""
    if "failure" in found:
        return ["", "", f"no: {found['failure'].replace('|', '/')}", "", "", ""]
    return [
        digits(worst(found["errors"])),
        digits(worst(found["estimates"])),
        "yes" if found["converged"] else "no",
        found["method"],
        f"{found['seconds']:.1f}" if found["seconds"] < 100 else f"{found['seconds']:.0f}",
        f"{found['gigabytes']:.1f}",
    ]


OUTCOME = ["Error", "Estimate", "Converged", "Method", "Seconds", "GB"]


def outcomes(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    rows = [
        [found.get("title", name), digits(found.get("tolerance")), *outcome(found)]
        for name, found in results.items()
    ]
    return table(["Problem", "Tolerance", *OUTCOME], rows)


def _measured(suite: str, name: str, options: Options) -> Iterator[Figures]:
    try:
        yield from importlib.import_module(suite).measure(name, options)
    except Exception as error:  # a failure is a result
        traceback.print_exc()
        message = f"{type(error).__name__}: {error}".splitlines()[0]
        yield {"failure": re.sub(r"(?<!\w)/\S+", "...", message)[:200]}


def _here(suite: str, name: str, options: Options) -> Figures:
    return {key: value for part in _measured(suite, name, options) for key, value in part.items()}


def _cold(suite: str, name: str, options: Options, core: int) -> Figures:
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as lines:
        if cores:  # the child inherits it, so its libraries see one core from the start
            os.sched_setaffinity(0, {cores[core]})
        began = time.time()
        child = subprocess.run(
            [sys.executable, "-m", __name__, suite, name, json.dumps(options), lines.name],
            env=environment | COLD | {"BENCHMARK_BEGAN": repr(began)},
            cwd=ROOT,
            stdout=sys.stderr,
        )
        if cores:
            os.sched_setaffinity(0, cores)
        figures = {key: value for line in lines for key, value in json.loads(line).items()}
    if child.returncode:
        how = "stopped" if child.returncode == -signal.SIGALRM else f"died with status {child.returncode}"
        figures["failure"] = f"{how} after {time.time() - began:.0f} s"
    return figures


def _summary(found: Figures) -> str:
    if "failure" in found or "errors" not in found:
        return found.get("failure", "done")
    verdict = "converged" if found["converged"] else f"not converged ({found['reason']})"
    return (
        f"error {digits(worst(found['errors']))}, estimate {digits(worst(found['estimates']))}, "
        f"{found['seconds']:.1f} s ({found['cpu seconds']:.1f} of CPU), {found['method']}, {verdict}"
    )


def _provenance(records: Iterable[Figures]) -> str:
    def described(record: Figures) -> str:
        settings, hardware = record["settings"], record["hardware"]
        how = "in one process" if settings["here"] else "cold, on one core"
        limit = f", with `max_seconds={settings['max_seconds']:g}`" if settings["max_seconds"] else ""
        method = "" if settings["method"] == "auto" else f", with `method={settings['method']!r}`"
        return f"{how}{limit}{method} ({hardware['device']}, JAX {hardware['jax']})"

    return f"Run {'; or '.join(sorted(set(map(described, records))))}."


def _child(suite: str, name: str, options: str, path: str) -> None:
    with open(path, "w", encoding="utf-8") as lines:
        for part in _measured(suite, name, json.loads(options)):
            print(json.dumps(part), file=lines, flush=True)


if __name__ == "__main__":
    _child(*sys.argv[1:])
