"""The `jaxpde` command. Commands import JAX when they run, so that `--help` is instant."""

import sys
import warnings

import typer

from jaxpde.cli import demo, discover, forecast, solve, trajectories
from jaxpde.cli.compilation import keep_compiled_code

app = typer.Typer(
    help="Solve, identify and forecast families of PDEs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(solve.solve)
app.command()(discover.discover)
app.add_typer(trajectories.app)
app.add_typer(forecast.app)


def main() -> None:
    """Run a command. Bad input ends in one line and status 2, a diverged run in status 1."""
    warnings.formatwarning = lambda message, *_, **__: f"jaxpde: warning: {message}\n"
    if sys.argv[1:] and "--help" not in sys.argv:
        keep_compiled_code()
    try:
        app()
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        print("jaxpde:", *str(error).split(), file=sys.stderr)
        sys.exit(1 if isinstance(error, FloatingPointError) else 2)
