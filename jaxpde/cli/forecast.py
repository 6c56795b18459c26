"""The command that forecasts."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import jaxpde as jp
from jaxpde.cli import files
from jaxpde.cli.trajectories import Axes, Files, Frames, Join, ModelFolder, Resample, Time, Variable
from jaxpde.training.drafts import replacing

app = typer.Typer()

_COVERAGE = 0.9


@app.command()
def forecast(
    model: ModelFolder,
    file: Files,
    out: Annotated[
        Path,
        Option(
            help="A .nc file with the input's coordinates and units, a .pvd file of points for ParaView, "
            "or a .npy of (n, frames, *space, c)."
        ),
    ],
    frames: Frames = None,
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    inputs: Annotated[
        Path | None,
        Option(help="The future of the model's inputs: a file with their variables, or a .csv of frames."),
    ] = None,
    coverage: Annotated[
        float | None,
        Option(help="The share of true values between the bounds. By default 0.9; 0 omits them."),
    ] = None,
    resample: Resample = False,
    figure: Annotated[
        Path | None, Option(help="Also draw the first trajectory, as a .png picture or a .gif animation.")
    ] = None,
) -> None:
    """Forecast what follows the last frames of each trajectory."""
    import numpy as np

    from jaxpde.data.readers import write_netcdf
    from jaxpde.piano.model import trained_of
    from jaxpde.plot.canvas import save_animation, save_figure

    files.check_output_file(out, ".nc", ".pvd", ".npy", sources=[*file, *[inputs] * bool(inputs)])  # type: ignore[list-item]
    if figure:
        files.check_output_file(figure, ".png", ".gif", option="--figure")
    kind = out.suffix.lower()
    labelled, drawn = kind != ".npy", bool(figure and figure.suffix.lower() == ".png")
    if coverage and not (labelled or drawn):
        raise ValueError(f"--out {out} has no room for bounds. Choose a .nc file, or leave out --coverage.")
    trained = files.read_model(model)
    data = files.read_for(trained, file, variable, axes, join, time)
    if kind == ".nc":
        files.check_writes(data, out)
    elif kind == ".pvd":
        files.check_exports(data, out, file)
    if resample:
        data = trained_of(trained).reader.at_own_step(data)  # type: ignore[assignment]
    history, frames = data[:, -trained.window :], trained.window if frames is None else frames
    options: dict[str, Any] = {
        "inputs": inputs and files.read_inputs(trained, inputs, axes),
        "resample": resample,
    }
    values, bounds = trained.forecast(history, frames, **options), {}
    if coverage is None and trained_of(trained).calibration and (labelled or drawn):
        coverage = _COVERAGE
    given = [data.channels[at] for at in trained_of(trained).shape.inputs]
    if coverage:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(unlike the training data|blew up)")  # said once already
            both = trained.interval(history, frames, coverage=coverage, **options)
        bounds = {
            name: data.following(own, without=given) for name, own in zip(("low", "high"), both, strict=True)
        }
    following = data.following(values, without=given) if labelled or figure else None
    written = [out]
    if following and kind == ".pvd":
        written = following.export(out, bounds=both if bounds else None)
    elif following and labelled:
        write_netcdf(following, out, bounds)
    else:
        with replacing(out) as draft, draft.open("wb") as stream:
            np.save(stream, values)
    with_bounds = f", with its {coverage:.0%} bounds as NAME_low and NAME_high" if bounds and labelled else ""
    where = f"{written[0]} and {len(written) - 1} more" if len(written) > 1 else out
    print(f"Wrote a forecast (n, frames, *space, c) = {values.shape} to {where}{with_bounds}")
    if following and figure and drawn:
        save_figure(jp.plot.frames(following, bounds=both if bounds else None), figure)
    elif following and figure:
        save_animation(jp.plot.animation(following), figure)
