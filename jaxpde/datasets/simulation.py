"""`simulate`: a user's own problems, solved and sampled on a grid or a mesh."""

import hashlib
import os
import sys
import time
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np

from jaxpde.data.axes import SPACE
from jaxpde.data.labels import Labels, VariableLabel
from jaxpde.data.trajectories import Trajectories, labelled
from jaxpde.datasets.nodes import nodes_of
from jaxpde.datasets.workers import Request, solve_all
from jaxpde.geometry.pointset import TIME, Columns
from jaxpde.physics.problem import Problem
from jaxpde.solving import check_tolerance
from jaxpde.training.drafts import replacing
from jaxpde.training.interruptions import resumable
from jaxpde.training.machine import check_fits, cores, memory
from jaxpde.validation import as_path, check_count

_SECONDS_BETWEEN_LINES = 5.0
_BYTES_PER_WORKER = 1.5e9
# So many failures before any success mean a fault in the problem as stated.
_FAILURES_TO_STOP = 5


def simulate(
    problems: Iterable[Problem],
    *,
    points: int = 64,
    frames: int = 100,
    grid: bool = False,
    tolerance: float = 1e-4,
    cache_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Trajectories:
    """Solve time-dependent problems on one domain. The coefficients that vary are in `.parameters`.

    Each field is a channel. A run that fails is NaN, with a warning. Smooth members of one family that is
    periodic along every axis are solved many at a time.

    Args:
        points: Even steps along each coordinate in space. A periodic one leaves out its last end.
            A domain that is no box gives data at the nodes of a mesh with about such steps.
        frames: Even steps in time, from the first to the last.
        grid: Sample any domain on a grid, with NaN outside it. One that moves or varies always is.
        tolerance: The relative error of each run, as for `jp.solve`.
        cache_dir: A folder that keeps each finished run. A later call solves only those that it lacks.
        workers: How many processes solve at once. By default, one for each core.
        executor: A `concurrent.futures.Executor` to solve on in their place, such as Dask's
            `client.get_executor()`. It is left open.
    """
    import xarray as xr

    problems = _checked(problems)
    check_count("points", points, minimum=2)
    check_count("frames", frames, minimum=2)
    check_count("workers", 1 if workers is None else workers)
    check_tolerance(tolerance)
    if not isinstance(executor, Executor | None):
        raise ValueError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. For a Dask "
            "client, pass client.get_executor()."
        )
    if executor and workers:
        raise ValueError("An executor has workers of its own. Leave out workers=.")
    first, dtype = problems[0], np.float32 if tolerance >= 1e-6 else np.float64
    fields = first.formulation.fields
    nodes = None if grid else nodes_of(problems, int(points), int(frames))
    sides = [len(nodes.points)] if nodes else [int(points)] * len(first.formulation.names.space)
    shape = len(problems), int(frames), *sides, len(fields)
    needed = np.prod(shape, dtype=float) * np.dtype(dtype).itemsize
    check_fits(f"A data set of the shape {shape}", needed, "Lower points or frames, or pass fewer problems.")
    request = Request(_axes(first, points, frames), float(tolerance), dtype, nodes)
    files = _files(problems, request, cache_dir)

    values = np.full(shape, np.nan, dtype)
    missing = [number for number, file in enumerate(files) if not _read(file, values[number])]
    workers = workers or max(min(cores(), int(memory() / _BYTES_PER_WORKER)), 1)
    failures, began = {}, time.monotonic()
    printed = began
    runs = solve_all({number: problems[number] for number in missing}, request, workers, executor)
    with resumable(cache_dir, shared=True), closing(runs):
        for done, (number, found) in enumerate(runs, start=1):
            if isinstance(found, str):
                failures[number] = found
                if len(failures) == done >= min(_FAILURES_TO_STOP, len(problems)) and len(missing) == len(
                    problems
                ):
                    raise ValueError(
                        f"None of {done} problems could be solved. For problems[{number}]: {found}"
                    )
            else:
                values[number] = found
                _write(files[number], found)
            if progress and (now := time.monotonic()) > printed + _SECONDS_BETWEEN_LINES:
                left = timedelta(seconds=round((now - began) * (len(missing) - done) / done))
                print(
                    f"{len(problems) - len(missing) + done} of {len(problems)} runs, {left} left",
                    file=sys.stderr,
                )
                printed = now
    if failures:
        warnings.warn(
            f"The runs numbered {sorted(failures)} did not converge, and are NaN. "
            f"For problems[{min(failures)}]: {failures[min(failures)]}",
            stacklevel=2,
        )

    space = first.formulation.names.space
    labels = Labels(
        {"n": "n", "t": TIME, **dict(zip(SPACE, space, strict=False))},
        tuple(VariableLabel(name, {}) for name in fields),
        {name: xr.Variable(name, request.axes[name]) for name in space if not nodes},
        request.axes[TIME],
    )
    return labelled(values, labels.on(nodes) if nodes else labels, _varying(problems))


def _checked(problems: Iterable[Problem]) -> list[Problem]:
    listed = list(problems) if isinstance(problems, Iterable) else [problems]
    if not listed or not all(isinstance(problem, Problem) for problem in listed):
        raise ValueError("problems must be a list of jp.Problem, such as with_coefficients makes from one.")
    first = listed[0]
    if TIME not in first.domain.coordinates or not 1 <= len(first.formulation.names.space) <= len(SPACE):
        raise ValueError(
            f"A trajectory has the time t and one to three other coordinates, not {first.domain.coordinates}."
        )
    for number, problem in enumerate(listed):
        problem.formulation.refuse_ranges(
            f"Give problems[{number}] a value for it, and list one problem for each run."
        )
        if unknowns := list(problem.formulation.unknowns):
            raise ValueError(f"problems[{number}] leaves {unknowns[0]!r} unknown. Give it a value.")
        traits = {
            "fields": lambda own: own.fields,
            "domain's bounds": lambda own: list(own.domain.bounds.items()),
            "periodic coordinates": lambda own: set(own.formulation.periodic),
        }
        for name, trait in traits.items():
            if trait(problem) != trait(first):
                raise ValueError(
                    f"problems[{number}] differs from problems[0] in its {name}, so they share no grid. "
                    "Simulate each kind apart."
                )
    return listed


def _axes(problem: Problem, points: int, frames: int) -> Columns:
    bounds = problem.domain.bounds
    space = {
        c: np.linspace(*bounds[c], points, endpoint=c not in problem.formulation.periodic)
        for c in problem.formulation.names.space
    }
    return {TIME: np.linspace(*bounds[TIME], frames), **space}


def _varying(problems: Sequence[Problem]) -> dict[str, np.ndarray]:
    """Those that all problems have, in one shape. A region's value is named as "k[chip]"."""
    found = {}
    for name in problems[0].formulation.scope.given:
        values = [problem.formulation.known.get(name) for problem in problems]
        shapes = {None if own is None else own.shape for own in values}
        if len(shapes) == 1 and np.any((column := np.array(values)) != column[0]):
            found[name] = column
    return found


def _files(
    problems: Sequence[Problem], request: Request, cache_dir: str | os.PathLike[str] | None
) -> Sequence[Path | None]:
    """A run's file is named by all that decides its values, so no change can meet an old result."""
    if cache_dir is None:
        return [None] * len(problems)
    if (folder := as_path(cache_dir)).is_file():
        raise ValueError(f"cache_dir {cache_dir} is a file. Choose a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    settings: tuple = [len(axis) for axis in request.axes.values()], request.tolerance
    if request.nodes:
        settings += (hashlib.sha256(request.nodes.points.tobytes()).hexdigest(),)
    names = (
        hashlib.sha256(repr((p.formulation.identity, p.fields, settings)).encode()).hexdigest()
        for p in problems
    )
    return [folder / f"run-{name[:24]}.npy" for name in names]


def _read(file: Path | None, into: np.ndarray) -> bool:
    with suppress(FileNotFoundError, EOFError, ValueError):  # not made yet, or cut short
        if file:
            into[:] = np.load(file)
            return True
    return False


def _write(file: Path | None, values: np.ndarray) -> None:
    if file:
        with replacing(file) as draft:
            np.save(draft, values)
