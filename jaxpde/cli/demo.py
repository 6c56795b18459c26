"""`jaxpde demo`: both halves, trained for real on small budgets."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpde.cli import files, runs


def demo(
    out: Annotated[Path, Option(help="The folder for the figures.")] = Path("jaxpde-demo"),
    progress: runs.Progress = True,
) -> None:
    """Solve an equation on which an ordinary PINN collapses, and forecast hidden physics. Takes minutes."""
    from jaxpde.cli import demo_piano, demo_pinn

    files.prepare_folder(out)
    for half in demo_pinn, demo_piano:
        for path in half.run(out, progress):
            print(f"Wrote {path}")
