"""The command that finds a law."""

import warnings
from typing import Annotated

from typer import Exit, Option

import jaxpde as jp
from jaxpde.cli import files
from jaxpde.cli.trajectories import Axes, Files, Join, Time, Variable


def discover(
    file: Files,
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    term: Annotated[
        list[str] | None, Option(help='A candidate, as "u*u_x"; repeatable. "..." stands for the usual ones.')
    ] = None,
    known: Annotated[list[str] | None, Option(help="A term that the law must hold; repeatable.")] = None,
    input: Annotated[
        list[str] | None, Option(help="A variable whose own law is not sought; repeatable.")
    ] = None,
    spacing: Annotated[
        list[str] | None, Option(help="The step of an axis without coordinates, as t=0.1; repeatable.")
    ] = None,
) -> None:
    """Find the PDE behind the frames in a file. The status is 1 if no short law fits."""
    import numpy as np

    try:
        steps = {axis.strip(): float(step) for axis, step in (own.split("=") for own in spacing or ())}
    except ValueError as error:
        raise ValueError(
            f"--spacing must be AXIS=STEP, as in t=0.1, not {' '.join(spacing or ())}."
        ) from error
    if variable and input:
        variable = list(dict.fromkeys([*variable, *(name.partition("[")[0] for name in input)]))
    data = files.read_frames(file, variable, axes, join, time)
    terms = [... if own == "..." else own for own in term or ["..."]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the law's own text says it
        law = jp.discover(data, terms=terms, known=known or (), inputs=input or (), spacing=steps)
    print(law)
    for field, own in law.coefficients.items():
        print(f"\nThe coefficients for {field}, with their standard errors:")
        for name, values in own.items():
            pairs = zip(np.ravel(values), np.ravel(law.standard_errors[field][name]), strict=True)
            print(f"  {name:<12}", ", ".join(f"{value:.6g} +- {error:.2g}" for value, error in pairs))
    if not law:
        raise Exit(1)
