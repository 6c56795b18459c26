"""`jaxpde solve`: from a Python file that defines a problem to a saved, exported and drawn solution."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxpde as jp
from jaxpde.cli import files, runs


def solve(
    file: Annotated[Path, Argument(help="A Python file that defines `problem`, and optionally `recipe`.")],
    out: Annotated[Path | None, Option(help="The folder for the results. By default, runs/NAME.")] = None,
    max_seconds: Annotated[float | None, Option(help="Return the best solution after this long.")] = None,
    init: Annotated[Path | None, Option(help="A saved start or solution to begin from.")] = None,
    seed: runs.Seed = 0,
    checkpoint_dir: runs.CheckpointDir = None,
    progress: runs.Progress = True,
    devices: runs.Devices = 1,
    tolerance: Annotated[
        float | None,
        Option(help="The relative error wanted: by default 1e-6, or 1e-3 beyond two coordinates."),
    ] = None,
    method: Annotated[str, Option(help="auto, elements, patches or network.")] = "auto",
    observations: Annotated[Path | None, Option(help="A file of sensor readings for the problem.")] = None,
    column: Annotated[
        list[str] | None,
        Option(help='Which column is which, as in "t=time [s]", "T @ x=0.1=TC1" or "x=#0". Repeat it.'),
    ] = None,
    unit: Annotated[
        list[str] | None, Option(help='The unit to convert readings to, as in "t=s". Repeat it.')
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark of the readings: . or ,")] = None,
    encoding: Annotated[str | None, Option(help="The text encoding of the readings, such as cp1252.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook that has the readings.")] = None,
    missing: Annotated[
        list[str] | None, Option(help="A value that marks a missing reading. Repeat it.")
    ] = None,
    start: Annotated[str | None, Option(help="The timestamp that is time zero.")] = None,
    dayfirst: Annotated[bool | None, Option(help="Whether a date such as 01/02 begins with the day.")] = None,
) -> None:
    """Solve the problem in a file, and write solution/, solution.csv and solution.png.

    A file that defines `recipe`, or more than one device, asks for the network of jp.pinn.solve.
    The exit status is 1 if the solution did not converge.
    """
    from jaxpde.training.checkpoints import fingerprint
    from jaxpde.training.storage import check_writable

    runs.offer_devices(devices)
    defined = _run(file)
    problem, recipe = _problem(defined, file), defined.get("recipe")
    reading = {"decimal": decimal, "encoding": encoding, "sheet": sheet, "start": start, "dayfirst": dayfirst}
    if observations:
        problem = problem.with_observations(
            files.read_readings(observations, column, unit, missing=missing, **reading)
        )
    elif column or unit or missing or any(value is not None for value in reading.values()):
        raise ValueError("Options such as --column describe the file of --observations. Give that file.")
    out = out or Path("runs", file.stem)
    files.prepare_folder(out)
    check_writable(out / "solution", "any.solution")
    if not (out / "solution").exists() and (taken := [*out.glob("solution.csv"), *out.glob("solution.png")]):
        raise ValueError(f"{taken[0]} exists and was not written by jaxpde solve. Choose another --out.")

    first, inputs = (_read_start(init, recipe), [file, init]) if init else (None, [file])
    solver = _solver(recipe, devices, tolerance, method)
    # The file may read others, which can change without it.
    values = fingerprint([problem.formulation.known, dict(problem.observations or {})])
    with runs.checkpoints(
        checkpoint_dir, out, inputs, seed, max_seconds, values, tolerance, method
    ) as folder:
        solution = solver(
            problem, init=first, seed=seed, checkpoint_dir=folder, progress=progress, max_seconds=max_seconds
        )
        solution.save(out / "solution")
    print(solution.report)
    for line in _unknowns(solution.coefficients, solution.standard_errors):
        print(line)
    solution.export(out / "solution.csv")
    solution.plot(out / "solution.png")
    print(f"Wrote solution/, solution.csv and solution.png to {out}")
    if not solution.report.converged:
        raise typer.Exit(1)


def _solver(recipe: Any, devices: int, tolerance: float | None, method: str) -> Callable[..., Any]:
    if recipe is None and devices == 1:
        return partial(jp.solve, tolerance=tolerance, method=method)
    if tolerance is not None or method not in ("auto", "network"):
        raise ValueError(
            "A recipe, or --devices above 1, means the network, which takes neither --tolerance nor --method "
            f"{method}. Set Recipe(tolerance=...) in the file, or leave the recipe and --devices out."
        )
    if method != "network":
        print("A recipe, or --devices above 1, means the network of jp.pinn.solve.", file=sys.stderr)
    return partial(jp.pinn.solve, recipe=recipe, devices=devices)


def _unknowns(values: Mapping[str, Any], errors: Mapping[str, Any], whole: str = "") -> Iterator[str]:
    for name, error in errors.items():
        label = f"{whole}[{name}]" if whole else name
        if isinstance(error, Mapping):
            yield from _unknowns(values[name], error, name)
        elif callable(values[name]):
            yield f"{label} is a field, with a standard error of {error:.2g} on average"
        else:
            yield f"{label} = {values[name]:.6g} +/- {error:.2g}"


def _run(file: Path) -> dict[str, Any]:
    """The file's names, as `python FILE` would make them, less its `if __name__ == "__main__"` part."""
    if not file.is_file():
        raise FileNotFoundError(f"{file} is not a file. Give a Python file that defines `problem`.")
    sys.path.insert(0, str(file.parent))
    try:
        return runpy.run_path(str(file))
    except Exception as error:  # whatever a user's file raises is a fault in their input
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from error


def _read_start(folder: Path, recipe: Any) -> Any:
    network = getattr(recipe, "network", None)
    return jp.load(folder, network=network) if network else jp.load(folder)


def _problem(defined: dict[str, Any], file: Path) -> "jp.Problem":
    problems = {name: value for name, value in defined.items() if isinstance(value, jp.Problem)}
    if "problem" in problems or len(problems) == 1:
        return problems.get("problem") or problems.popitem()[1]
    found = f"several: {', '.join(problems)}" if problems else "none"
    raise ValueError(f"{file} must set `problem = jp.Problem(...)` at its top level. It defines {found}.")
