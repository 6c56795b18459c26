"""The commands that generate, learn from and score trajectories."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxpde as jp
from jaxpde.cli import files, runs
from jaxpde.cli.runs import Progress, Seed
from jaxpde.validation import check_choice, check_count

app = typer.Typer()

Files = Annotated[
    list[Path], Argument(help="NumPy, MATLAB, HDF5, NetCDF, Zarr, .pt, VTK or XDMF files, or a folder.")
]
ModelFolder = Annotated[Path, Argument(help="A folder made by `jaxpde train`.")]
Variable = Annotated[list[str] | None, Option(help="The field to read; repeat it for several channels.")]
Join = Annotated[
    str | None, Option(help="t if the files are one series, n if each has its own trajectories.")
]
Axes = Annotated[str | None, Option(help='The axes in order, from n t x y z p c, as in "n t x".')]
Time = Annotated[str, Option(help="The frames to use, as START:STOP from 0, without STOP itself.")]
Resample = Annotated[bool, Option(help="Interpolate uneven times, or a forecast's other grid or step.")]
Frames = Annotated[int | None, Option(help="Frames to forecast. By default, one window.")]


@app.command()
def generate(
    name: Annotated[str, Argument(help="The data set: e1 to e6, turbulence, reaction or shallow-water.")],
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
    progress: Progress = True,
) -> None:
    """Simulate a ready-made data set, with its hidden parameters."""
    from jaxpde.data.readers import write_netcdf

    files.check_output_file(out, ".nc")
    cache_dir = cache_dir or out.with_name(runs.CACHE)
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
def inspect(
    file: Files, variable: Variable = None, axes: Axes = None, join: Join = None, time: Time = ":"
) -> None:
    """Print the shape and ranges of trajectories, and any gaps, repeated frames or uneven steps."""
    print(files.read_frames(file, variable, axes, join, time).inspect())


@app.command()
def train(
    file: Files,
    out: Annotated[Path, Option(help="The folder for the model.")],
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    window: Annotated[int, Option(help="Frames that the model reads, and predicts with each call.")] = 20,
    invariant: Annotated[
        list[str] | None,
        Option(
            help="temporal (the default), spatiotemporal, boundary or global; repeat it for several. "
            "none trains the plain backbone."
        ),
    ] = None,
    parameter: Annotated[
        list[str] | None, Option(help="A parameter in the file to use in place of an embedding; repeatable.")
    ] = None,
    input: Annotated[
        list[str] | None, Option(help="A variable that is given and not forecast; repeatable.")
    ] = None,
    periodic: Annotated[
        list[str] | None,
        Option(help="An axis that wraps round, repeatable; or all, or none. By default it is worked out."),
    ] = None,
    resample: Resample = False,
    tile: Annotated[int | None, Option(help="Train on parts of the grid with this side.")] = None,
    method: Annotated[
        str, Option(help="network, equation, stencil or linear. auto takes the one that validates best.")
    ] = "auto",
    recipe: Annotated[str, Option(help="default, or paper for the published method.")] = "default",
    backbone: Annotated[
        str | None,
        Option(help="gated, marching, fno, unet or ffno; or, with --invariant none, mwt or lordnet."),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Updates in each stage of the operator. By default, chosen from the data.")
    ] = None,
    encoder_steps: Annotated[int | None, Option(help="Updates of each encoder, likewise.")] = None,
    max_seconds: Annotated[float | None, Option(help="The time for the whole fit.")] = None,
    seed: Seed = 0,
    checkpoint_dir: runs.CheckpointDir = None,
    progress: Progress = True,
    devices: runs.Devices = 1,
) -> None:
    """Learn to forecast the trajectories in a file."""
    from jaxpde.data.files.opening import files_at
    from jaxpde.data.trajectories import labels_of

    runs.offer_devices(devices)
    recipes: dict[str, Callable[..., jp.piano.Recipe]] = {
        "default": jp.piano.Recipe,
        "paper": jp.piano.Recipe.paper,
    }
    check_choice("recipe", recipe, recipes)
    if variable and input:
        variable = list(dict.fromkeys([*variable, *(name.partition("[")[0] for name in input)]))
    data = files.read_frames(file, variable, axes, join, time)
    if checkpoint_dir and checkpoint_dir.resolve().is_relative_to(out.resolve()):
        raise ValueError(f"--checkpoint-dir {checkpoint_dir} lies in --out. Give each its own folder.")
    files.check_model_folder(out)
    chosen = {"backbone": backbone} if backbone else {}
    options: dict[str, Any] = {
        "window": window,
        "invariant": None if invariant == ["none"] else invariant or "temporal",
        "parameters": parameter or (),
        "tile": tile,
        "recipe": recipes[recipe](steps=steps, encoder_steps=encoder_steps, **chosen),
        "seed": seed,
        "method": method,
    }
    wraps = periodic == ["all"] if periodic in (["all"], ["none"]) else periodic
    later = {"inputs": input, "periodic": wraps, "resample": resample or None, "max_seconds": max_seconds}
    options |= {name: value for name, value in later.items() if value not in (None, [])}
    inputs = [found for pattern in file for found in files_at(pattern)]
    with runs.checkpoints(checkpoint_dir, out, inputs, variable, axes, join, time, options) as folder:
        model = jp.piano.fit(data, **options, checkpoint_dir=folder, progress=progress, devices=devices)
        model.save(out)
    report = model.report
    print(f"Validation error {report.validation_error:.3g}; persistence has {report.persistence_error:.3g}.")
    axes_named = [name for name, own in zip(labels_of(data).space, report.periodic, strict=True) if own]
    print(
        f"Periodic axes: {', '.join(axes_named) or 'none'}. Kept: {', '.join(report.conserved) or 'nothing'}."
    )
    print(report)
    print(f"Wrote {model} to {out}")


@app.command()
def adapt(
    model: ModelFolder,
    file: Files,
    out: Annotated[Path, Option(help="The folder for the new model.")],
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    steps: Annotated[int | None, Option(help="Updates. By default, under a minute's worth.")] = None,
    seed: Seed = 0,
    checkpoint_dir: Annotated[Path | None, Option(help="Keep checkpoints here, to resume from.")] = None,
    progress: Progress = True,
) -> None:
    """Fit a copy of a model to a few trajectories of new physics."""
    if out.resolve() == model.resolve():
        raise ValueError(f"--out {out} would overwrite the model. Choose another folder.")
    trained = files.read_model(model)
    examples = files.read_for(trained, file, variable, axes, join, time)
    files.check_model_folder(out)
    trained.adapt(examples, steps=steps, seed=seed, checkpoint_dir=checkpoint_dir, progress=progress).save(
        out
    )
    print(f"Wrote the adapted model to {out}")


@app.command()
def embed(
    model: ModelFolder,
    file: Files,
    out: Annotated[Path, Option(help="The .csv file to write, with a row for each trajectory.")],
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    every: Annotated[
        int | None, Option(help="Embed a window after each so many frames, as for one long series.")
    ] = None,
    figure: Annotated[Path | None, Option(help="Also draw the embeddings in this .png file.")] = None,
    color: Annotated[str | None, Option(help="The column that colours the figure.")] = None,
) -> None:
    """Embed the hidden physics of each trajectory, from its last frames."""
    import pandas as pd

    from jaxpde.plot.canvas import save_figure

    files.check_output_file(out, ".csv", sources=file)
    if figure:
        files.check_output_file(figure, ".png", option="--figure")
    check_count("--every", 1 if every is None else every)
    trained = files.read_model(model)
    data = files.read_for(trained, file, variable, axes, join, time)
    last = max(data.lengths.min() - trained.window, 0)
    starts = range(0, last + 1, every) if every else [last]
    rows = pd.DataFrame({"trajectory": range(len(data)), **data.parameters})
    known = pd.concat([rows.assign(frame=start) if every else rows for start in starts], ignore_index=True)
    color = color or ("frame" if every else next(iter(data.parameters), "trajectory"))
    check_choice("--color", color, known.columns)
    windows = [
        slice(start, start + trained.window) if every else slice(-trained.window, None) for start in starts
    ]
    found = [pd.DataFrame(trained.embed(data[:, own])) for own in windows]
    embeddings = pd.concat(found, ignore_index=True).add_prefix("embedding_")
    files.write_csv(pd.concat([known, embeddings], axis=1), out)
    print(f"Wrote {len(embeddings)} embeddings to {out}")
    if figure:
        if len(embeddings) < 2:
            raise ValueError("One embedding makes no figure. Embed many windows of the series with --every.")
        drawn = jp.plot.embedding(embeddings, known[color].to_numpy())
        drawn.axes[0].set_title(f"Embedding, by {color}", parse_math=False)
        save_figure(drawn, figure)  # type: ignore[arg-type]


@app.command()
def evaluate(
    model: ModelFolder,
    file: Files,
    frames: Frames = None,
    variable: Variable = None,
    axes: Axes = None,
    join: Join = None,
    time: Time = ":",
    period: Annotated[
        int | None, Option(help="Also score repeating the last so many frames, such as a day's.")
    ] = None,
    out: Annotated[Path | None, Option(help="Also write the table to this .csv file.")] = None,
) -> None:
    """Print forecast errors by lead time, beside persistence. Use frames that the model has not seen."""
    if out:
        files.check_output_file(out, ".csv", sources=file)
    trained = files.read_model(model)
    data = files.read_for(trained, file, variable, axes, join, time)
    table = trained.evaluate(data, trained.window if frames is None else frames, period=period)
    if out:
        files.write_csv(table, out)
    print(table.to_string(index=False, float_format="{:.4g}".format))
