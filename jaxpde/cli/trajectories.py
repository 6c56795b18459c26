"""The commands that work on trajectories."""

import typer

app = typer.Typer()
