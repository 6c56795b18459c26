"""The commands that generate, learn from and forecast trajectories."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import jaxpde as jp
from jaxpde.cli import files
from jaxpde.validation import check_choice

app = typer.Typer()

File = Annotated[Path, Argument(help="Trajectories, as .npy or NetCDF.")]
ModelFolder = Annotated[Path, Argument(help="A folder made by `jaxpde train`.")]
Variable = Annotated[str | None, Option(help="The NetCDF variable, if the file has several.")]
Axes = Annotated[str | None, Option(help='The axes in order, from n t x y z c, as in "n t x".')]
Time = Annotated[str, Option(help="The frames to use, as START:STOP from 0, without STOP itself.")]
Frames = Annotated[int | None, Option(help="Frames to forecast. By default, one window.")]
Seed = Annotated[int, Option(help="The random seed.")]


@app.command()
def generate(
    name: Annotated[str, Argument(help="The data set: e1 to e6.")],
    out: Annotated[Path, Option(help="The .nc file to write.")],
    n: Annotated[int, Option(help="Trajectories.")] = 1000,
    frames: Annotated[int, Option(help="Frames in each.")] = 200,
    seed: Seed = 0,
    points: Annotated[int, Option(help="Grid points kept on each axis.")] = 64,
    solver_points: Annotated[
        int | None, Option(help="Points solved on. By default the paper's: 2 x in 1-D, a slow 4 x in 2-D.")
    ] = None,
    cache_dir: Annotated[
        Path | None, Option(help="Keeps finished batches, to resume. By default jaxpde-cache beside --out.")
    ] = None,
    progress: Annotated[bool, Option(help="Show progress.")] = True,
) -> None:
    """Simulate one of the PIANO paper's data sets, with its hidden parameters."""
    from jaxpde.data.readers import write_netcdf

    files.check_output_file(out, ".nc")
    cache_dir = cache_dir or out.with_name("jaxpde-cache")
    data = jp.datasets.generate(
        name,
        n=n,
        frames=frames,
        seed=seed,
        points=points,
        solver_points=solver_points,
        cache_dir=cache_dir,
        progress=progress,
    )
    write_netcdf(data, out)
    print(f"Wrote {data} to {out}. The cache {cache_dir} can be deleted.")


@app.command()
def train(
    file: File,
    out: Annotated[Path, Option(help="The folder for the model.")],
    variable: Variable = None,
    axes: Axes = None,
    time: Time = ":",
    window: Annotated[int, Option(help="Frames that the model reads, and predicts with each call.")] = 20,
    invariant: Annotated[
        list[str] | None,
        Option(
            help="temporal (the default), spatiotemporal, boundary or global; repeat it for several. "
            "none trains the plain backbone."
        ),
    ] = None,
    recipe: Annotated[str, Option(help="default, or paper for the published method.")] = "default",
    backbone: Annotated[
        str, Option(help="fno, unet or ffno; or, with --invariant none, mwt or lordnet.")
    ] = "fno",
    steps: Annotated[
        int | None, Option(help="Updates of the operator. By default, chosen from the data.")
    ] = None,
    encoder_steps: Annotated[int | None, Option(help="Updates of each encoder, likewise.")] = None,
    seed: Seed = 0,
    checkpoint_dir: Annotated[
        Path | None, Option(help="Keep checkpoints here, and resume from them.")
    ] = None,
    progress: Annotated[bool, Option(help="Show progress.")] = True,
) -> None:
    """Learn to forecast the trajectories in a file."""
    from jaxpde.piano.model import KIND
    from jaxpde.training.storage import check_writable

    recipes: dict[str, Callable[..., jp.piano.Recipe]] = {
        "default": jp.piano.Recipe,
        "paper": jp.piano.Recipe.paper,
    }
    check_choice("recipe", recipe, recipes)
    data = files.read_frames(file, variable, axes, time)
    check_writable(out, KIND)
    if checkpoint_dir and checkpoint_dir.resolve().is_relative_to(out.resolve()):
        raise ValueError(f"--checkpoint-dir {checkpoint_dir} lies in --out. Give each its own folder.")
    files.prepare_folder(out if out.exists() else out.parent)
    model = jp.piano.fit(
        data,
        window=window,
        invariant=None if invariant == ["none"] else invariant or "temporal",
        recipe=recipes[recipe](backbone=backbone, steps=steps, encoder_steps=encoder_steps),
        seed=seed,
        checkpoint_dir=checkpoint_dir,
        progress=progress,
    )
    model.save(out)
    report = model.report
    print(f"Validation error {report.validation_error:.3g}; persistence has {report.persistence_error:.3g}.")
    print(f"Wrote {model} to {out}")


@app.command()
def forecast(
    model: ModelFolder,
    file: File,
    out: Annotated[Path, Option(help="The .npy file to write, with axes (n, frames, *space, c).")],
    frames: Frames = None,
    variable: Variable = None,
    axes: Axes = None,
    time: Time = ":",
) -> None:
    """Forecast what follows the last frames of each trajectory."""
    import numpy as np

    files.check_output_file(out, ".npy", source=file)
    trained = files.read_model(model)
    history = files.read_frames(file, variable, axes, time)[:, -trained.window :]
    values = trained.forecast(history, trained.window if frames is None else frames)
    with out.open("wb") as stream:
        np.save(stream, values)
    print(f"Wrote an array (n, frames, *space, c) = {values.shape} to {out}")


@app.command()
def embed(
    model: ModelFolder,
    file: File,
    out: Annotated[Path, Option(help="The .csv file to write, with a row for each trajectory.")],
    variable: Variable = None,
    axes: Axes = None,
    time: Time = ":",
) -> None:
    """Embed the hidden physics of each trajectory, from its last frames."""
    import pandas as pd

    files.check_output_file(out, ".csv", source=file)
    trained = files.read_model(model)
    history = files.read_frames(file, variable, axes, time)[:, -trained.window :]
    embeddings = pd.DataFrame(trained.embed(history)).add_prefix("embedding_")
    known = pd.DataFrame({"trajectory": range(len(history)), **history.parameters})
    files.write_csv(pd.concat([known, embeddings], axis=1), out)
    print(f"Wrote {len(embeddings)} embeddings to {out}")


@app.command()
def evaluate(
    model: ModelFolder,
    file: File,
    frames: Frames = None,
    variable: Variable = None,
    axes: Axes = None,
    time: Time = ":",
    out: Annotated[Path | None, Option(help="Also write the table to this .csv file.")] = None,
) -> None:
    """Print forecast errors by lead time, beside persistence. Use frames that the model has not seen."""
    if out:
        files.check_output_file(out, ".csv", source=file)
    trained = files.read_model(model)
    data = files.read_frames(file, variable, axes, time)
    table = trained.evaluate(data, trained.window if frames is None else frames)
    if out:
        files.write_csv(table, out)
    print(table.to_string(index=False, float_format="{:.4g}".format))
