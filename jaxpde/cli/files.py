"""What the trajectory commands read and write."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxpde as jp
from jaxpde.training.drafts import replacing

if TYPE_CHECKING:
    import pandas as pd

    from jaxpde.data.observations import Observations
    from jaxpde.data.trajectories import Trajectories
    from jaxpde.piano import Model

# Where commas are decimal, a spreadsheet splits at semicolons, and then sees no quotes in later columns.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff1d\uff0b\uff0d\uff20])")


def read_frames(
    paths: Sequence[Path], variable: list[str] | None, axes: str | None, join: str | None, time: str
) -> "Trajectories":
    """The frames START:STOP of the joined files."""
    bounds = re.fullmatch(r"(-?\d+)?:(-?\d+)?", time.strip())
    if not bounds:
        raise ValueError(f"--time {time} is not a range of frames. Write START:STOP, as in :500 or 500:.")
    frames = slice(*(int(bound) if bound else None for bound in bounds.groups()))
    data = jp.read_trajectories(paths, variable=variable or None, axes=axes, join=join)
    count = data.values.shape[1]
    if not range(count)[frames]:
        raise ValueError(f"--time {time} selects none of the {count} frames. Widen it.")
    return data[:, frames]


def read_for(
    model: "Model",
    paths: Sequence[Path],
    variable: list[str] | None,
    axes: str | None,
    join: str | None,
    time: str,
) -> "Trajectories":
    """By default the variables that the model was trained on, if the files have those."""
    from jaxpde.piano.model import trained_of

    reader = trained_of(model).reader
    if not variable and (names := reader.layout.get("variables") or _variables(reader.channels)):
        with suppress(ValueError):
            data = read_frames(paths, names, axes, join, time)
            if len(data.channels) == reader.shape.channels:
                return data
    return read_frames(paths, variable, axes, join, time)


def read_inputs(model: "Model", path: Path, axes: str | None) -> Any:
    """The future of a model's inputs: a sheet with a row for each frame, or any file of trajectories."""
    import numpy as np

    from jaxpde.data.readers import read_variables

    if not model.inputs:
        raise ValueError("This model was trained without inputs. Leave out --inputs.")
    if path.suffix.lower() == ".npy" and axes is None:
        return np.load(path)
    if path.suffix.lower() != ".csv":
        names = None if path.suffix.lower() == ".npy" else _variables(model.inputs)
        return read_variables(path, names, axes, None, fields=False)
    return _plan(path, model.inputs)


def _plan(path: Path, names: Sequence[str]) -> dict[str, Any]:
    """A row's place is its frame, so none is passed over, as it may be in a sensor file."""
    import pandas as pd

    form = "It needs a row of headings and then a row for each frame, with commas between and decimal points."
    try:
        cells = pd.read_csv(path, header=None, dtype=str, skip_blank_lines=False, encoding="utf-8-sig")
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}. {form}") from error
    headings = [str(heading).strip() for heading in cells.iloc[0]]
    if unclear := [name for name in names if headings.count(name) != 1]:
        raise ValueError(f"{path} has the columns {headings}, and not just one called {unclear[0]}. {form}")
    columns = {name: cells.iloc[1 : cells.last_valid_index() + 1, headings.index(name)] for name in names}
    numbers = {name: pd.to_numeric(column, errors="coerce") for name, column in columns.items()}
    for name, own in numbers.items():
        if own.isna().any():
            raise ValueError(
                f"Column {name} of {path} has no number in row {own.isna().idxmax() + 1}. {form}"
            )
    return {name: own.to_numpy(float) for name, own in numbers.items()}


def _variables(channels: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.partition("[")[0] for name in channels))


def read_readings(
    path: Path, column: list[str] | None, unit: list[str] | None = None, **options: Any
) -> "Observations":
    """A sensor file. Each of `column` is NAME=HEADING, or NAME=#2 by number, and of `unit` NAME=UNIT."""
    from jaxpde.data.sensors.headings import SETTINGS

    columns: dict[str, str | int] = {}
    for pair in column or ():
        found = re.fullmatch(rf"\s*([^=@]+?(?:@ ?{SETTINGS})?)\s*=\s*(?P<heading>.+)", pair)
        if not found:
            raise ValueError(f'--column {pair} must be NAME=HEADING, as in "t=time" or "T @ x=0.1=TC1".')
        name, heading = found[1], found["heading"]
        if name in columns:
            raise ValueError(f"--column gives {name} twice. Give it once.")
        columns[name] = int(heading[1:]) if re.fullmatch(r"#\d+", heading) else heading
    units = {name.strip(): wanted.strip() for name, _, wanted in (pair.partition("=") for pair in unit or ())}
    if not all(units.values()) or len(units) < len(unit or ()):
        raise ValueError('--unit must be NAME=UNIT, as in "t=s", once for each name.')
    given = {name: value for name, value in options.items() if value is not None}
    return jp.read_observations(path, columns=columns, units=units, **given)


def read_model(folder: Path) -> "Model":
    model = jp.load(folder)
    if not isinstance(model, jp.piano.Model):
        raise ValueError(f"{folder} is not a forecasting model. Give a folder made by `jaxpde train`.")
    return model


def check_model_folder(folder: Path) -> None:
    from jaxpde.piano.model import KIND
    from jaxpde.training.storage import check_writable

    check_writable(folder, KIND)
    prepare_folder(folder if folder.exists() else folder.parent)


def check_output_file(
    path: Path, *suffixes: str, sources: Sequence[Path] = (), option: str = "--out"
) -> None:
    from jaxpde.data.files.opening import files_at

    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ValueError(f"{option} {path} must be a file whose name ends in {' or '.join(suffixes)}.")
    if path.exists() and any(path.samefile(file) for source in sources for file in files_at(source)):
        raise ValueError(f"{option} {path} would overwrite the input. Choose another name.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"{option} {path} is read-only. Choose another name.")
    prepare_folder(path.parent)


def check_writes(data: "Trajectories", path: Path) -> None:
    """Write one frame with the labels of `data`, to find out before a forecast what NetCDF refuses."""
    from jaxpde.data.readers import write_netcdf

    with tempfile.TemporaryDirectory(prefix=".jaxpde-", dir=path.parent) as folder:
        try:
            write_netcdf(data[:1].following(data.values[:1, -1:]), Path(folder, path.name))
        except (ValueError, TypeError, OSError) as error:
            raise ValueError(
                f"A forecast cannot be written to {path}: {error} Choose a .npy file."
            ) from error


def check_exports(data: "Trajectories", path: Path, sources: Sequence[Path]) -> None:
    """Several trajectories are written under numbered names, and all their frames into one folder."""
    from jaxpde.data.files.opening import files_at
    from jaxpde.data.writing import frames_folder, series_files

    if data.points is None:
        raise ValueError(f"--out {path} takes data at points, and this is on a grid. Choose a .nc file.")
    taken = {own.resolve() for own in (*series_files(path, len(data)), frames_folder(path))}
    if any({file.resolve(), file.resolve().parent} & taken for own in sources for file in files_at(own)):
        raise ValueError(f"--out {path} would overwrite the input. Choose another name.")


def prepare_folder(folder: Path) -> None:
    """Make `folder`, and find out before any long work whether it takes files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from error


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table in which no text can run as a spreadsheet's formula."""
    with replacing(path) as draft:
        # With these line ends, a cell that holds either of the two characters is quoted.
        table.map(_as_text).rename(columns=_as_text).to_csv(draft, index=False, lineterminator="\r\n")


def _as_text(cell: Any) -> Any:
    cell = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
