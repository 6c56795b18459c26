"""`jaxpde solve`: from a Python file that defines a problem to a saved, exported and drawn solution."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxpde as jp
from jaxpde.cli import files, runs


def solve(
    file: Annotated[Path, Argument(help="A Python file that defines `problem`, and optionally `recipe`.")],
    out: Annotated[Path | None, Option(help="The folder for the results. By default, runs/NAME.")] = None,
    max_seconds: Annotated[float | None, Option(help="Keep improving for up to this long.")] = None,
    init: Annotated[Path | None, Option(help="A saved start or solution to begin from.")] = None,
    seed: runs.Seed = 0,
    checkpoint_dir: runs.CheckpointDir = None,
    progress: runs.Progress = True,
    devices: runs.Devices = 1,
) -> None:
    """Solve the problem in a file, and write solution/, solution.csv and solution.png.

    The exit status is 1 if the fit did not converge.
    """
    from jaxpde.pinn.solution import KIND
    from jaxpde.pinn.tasks import identity
    from jaxpde.training.storage import check_writable

    runs.offer_devices(devices)
    defined = _run(file)
    problem, recipe = _problem(defined, file), defined.get("recipe")
    out = out or Path("runs", file.stem)
    files.prepare_folder(out)
    check_writable(out / "solution", KIND)
    if not (out / "solution").exists() and (taken := [*out.glob("solution.csv"), *out.glob("solution.png")]):
        raise ValueError(f"{taken[0]} exists and was not written by jaxpde solve. Choose another --out.")

    start, inputs = (_read_start(init, recipe), [file, init]) if init else (None, [file])
    # The file may read others, which can change without it.
    with runs.checkpoints(checkpoint_dir, out, inputs, seed, max_seconds, identity(problem)) as folder:
        solution = jp.pinn.solve(
            problem,
            init=start,
            recipe=recipe,
            seed=seed,
            checkpoint_dir=folder,
            progress=progress,
            max_seconds=max_seconds,
            devices=devices,
        )
        solution.save(out / "solution")
    print(solution.report)
    for name, error in solution.standard_errors.items():
        print(f"{name} = {solution.coefficients[name]:.6g} +/- {error:.2g}")
    solution.export(out / "solution.csv")
    solution.plot(out / "solution.png")
    print(f"Wrote solution/, solution.csv and solution.png to {out}")
    if not solution.report.converged:
        raise typer.Exit(1)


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
