"""`jaxpde demo`: both halves, trained for real on small budgets."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpde.cli import files, runs


def demo(
    out: Annotated[Path, Option(help="The folder for the figures.")] = Path("jaxpde-demo"),
    progress: runs.Progress = True,
) -> None:
    """Solve a shock, rescue a PINN that collapses, and forecast hidden physics. Takes minutes."""
    from jaxpde.cli import demo_piano, demo_pinn, demo_solve

    files.prepare_folder(out)
    for part in demo_solve, demo_pinn, demo_piano:
        for path in part.run(out, progress):
            print(f"Wrote {path}")
