"""The command line that experiments share: presets, shards, and cells that are each run once."""

import argparse
import fcntl
import json
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from experiments.results import write_result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """`runs` is for data, checkpoints and models, `results` for JSON, and `pictures` for PNG files."""

    preset: str
    runs: Path
    results: Path
    pictures: Path
    reference_data: Path

    def result(self, cell: str) -> Path:
        return self.results / self.preset / f"{cell}.json"

    def checkpoints(self, name: str) -> Path:
        return self.runs / "checkpoints" / self.preset / name

    def figures(self, cells: Iterable[str]) -> list[Figures]:
        """Of those cells that have finished."""
        paths = filter(Path.exists, map(self.result, cells))
        return [json.loads(path.read_text(encoding="utf-8"))["figures"] for path in paths]

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Keep other processes from the same work. Without `wait`, this is false if one is at it."""
        path = self.runs / "locks" / self.preset / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
            except BlockingIOError:
                held = False
            yield held

    def save(self, figure: "Figure", name: str) -> None:
        self.pictures.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.pictures / f"{name}-{self.preset}.png", dpi=90)


@dataclass(frozen=True)
class Cell:
    """One result file's work. `settings` must hold all that decides the figures."""

    name: str
    settings: Mapping[str, Any]
    measure: Callable[[], Figures]


def main(
    description: str | None,
    cells: Callable[[Job], Sequence[Cell]],
    report: Callable[[Job], str],
    arguments: Sequence[str] | None = None,
    one_per_core: bool = False,
) -> None:
    """Run this shard's unfinished cells, then print the tables and draw the figures of all finished ones.

    `one_per_core` is for cells that a second core would barely speed up.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--preset", choices=("smoke", "cpu", "paper"), default="cpu")
    parser.add_argument("--shard", type=_shard, default="1/1", metavar="I/N", help="run one share of N")
    parser.add_argument("--only", default="", help="run the cells whose names contain this")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="for data, checkpoints and models")
    parser.add_argument("--results", type=Path, help="for result files; by default RUNS/results")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("JAXPDE_REFERENCE_DATA", "."), help="the reference data"
    )
    parser.add_argument("--workers", type=int, help="processes that run cells, each on a core of its own")
    given = parser.parse_args(arguments)
    job = Job(given.preset, given.runs, given.results or given.runs / "results", given.runs, given.data)
    if given.only and not any(given.only in cell.name for cell in cells(job)):
        parser.error(f"no cell's name contains {given.only!r}")
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if given.workers is None and not (one_per_core and jax.default_backend() == "cpu"):
        given.workers = 1
    cores, work = cores[: given.workers], partial(_work, cells, job, given.only, given.shard)
    try:
        if len(cores) < 2:
            work()
        else:
            with ProcessPoolExecutor(len(cores), multiprocessing.get_context("spawn")) as pool:
                list(pool.map(work, cores))
    except (ValueError, FileNotFoundError) as error:
        parser.exit(2, f"{error}\n")
    print(report(job))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def over_seeds(runs: Sequence[Figures], key: str, scale: float = 1, digits: int = 3) -> str:
    """The mean, with the deviation if there are several runs."""
    values = scale * np.array([run[key] for run in runs if key in run], float)
    if not values.size:
        return ""
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if values.size > 1 else "")


def _work(
    cells: Callable[[Job], Sequence[Cell]], job: Job, only: str, shard: slice, core: int | None = None
) -> None:
    if core is not None:
        os.sched_setaffinity(0, {core})
    for cell in [cell for cell in cells(job) if only in cell.name][shard]:
        with job.lock(cell.name, wait=False) as mine:
            if mine:
                _run(cell, job.result(cell.name))


def _run(cell: Cell, result: Path) -> None:
    if result.exists():
        if json.loads(result.read_text(encoding="utf-8"))["settings"] != json.loads(
            json.dumps(cell.settings)
        ):
            raise ValueError(f"{result} was made with other settings. Remove it, or choose other --results.")
        return
    print(f"Running {cell.name}", flush=True)
    began = time.monotonic()
    figures = cell.measure()
    write_result(result, cell.settings, figures, time.monotonic() - began)


def _shard(text: str) -> slice:
    """Job arrays count from 0 or from 1, so shard N is shard 0."""
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError("write I/N, with I from 1 to N or from 0 to N - 1")
    return slice(int(match[1]) % int(match[2]), None, int(match[2]))
