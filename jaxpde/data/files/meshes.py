"""Trajectories on a mesh, from a series of VTK or XDMF files."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from jaxpde.data import clouds, limits, ragged
from jaxpde.data.clouds import Cloud
from jaxpde.data.files.source import in_natural_order
from jaxpde.data.labels import Labels, VariableLabel
from jaxpde.data.trajectories import Trajectories, labelled, real_array
from jaxpde.validation import check_choice

LISTS, XDMF, FRAMES = (".pvd", ".series"), (".xdmf", ".xmf"), (".vtu", ".vtk")
SUFFIXES = (*LISTS, *XDMF, *FRAMES)

_NUMBERED = re.compile(r"(.*?)(\d*)", re.DOTALL)
_TIME_NAMES = ("TimeValue", "TIME")


class _Frame(NamedTuple):
    """`fields` are by name: whether they belong to the cells, and their values."""

    where: str
    time: float | None
    mesh: Cloud
    fields: dict[str, tuple[bool, np.ndarray]]


def read_meshes(files: Sequence[Path], variable: Any, join: str | None) -> Trajectories:
    """Each series is a trajectory, and so are files whose names differ only in a number at their end."""
    groups: dict[Any, list[Path]] = {}
    for file in files:
        is_frame = file.suffix.lower() in FRAMES or (file.suffix.lower() in XDMF and not _collections(file))
        key = (file.parent, file.name if join == "n" else _parts(file)[0])
        groups.setdefault(key if is_frame else file, []).append(file)
    numbers = ([int(own) for file in run if (own := _parts(file)[1])] for run in groups.values())
    skips = len({step for own in numbers for step in np.diff(sorted(own))}) > 1
    runs = [_listed(key) if isinstance(key, Path) else _numbered(own, skips) for key, own in groups.items()]
    if join == "t":
        runs = [chain(*runs)]
    values, stamps, first = [], [], None
    for run in runs:
        frames, when = list[np.ndarray](), []
        for frame in run:
            if first is None:
                first, names = frame, _chosen(frame, variable)
            if (frame.time is None) != (first.time is None):
                raise ValueError(
                    f"Only one of {first.where} and {frame.where} has a time. List all frames in .pvd files, "
                    "or leave out a file that is no frame."
                )
            frames.append(_values(frame, first, names))
            when.append(frame.time)
            limits.check_memory(frame.where, 2 * len(frames) * frames[0].nbytes, "Read fewer frames.")
        if first is None or not frames:
            raise ValueError(
                f"A series among {', '.join(map(str, files[:3]))} lists no frames. Leave it out."
            )
        times = np.array([] if None in when else when, float)
        if not np.isfinite(times).all():
            raise ValueError(f"The series of {frame.where} has a time that is not finite. Correct that.")
        # Times that start again are left in the files' order, as they are for a grid.
        order = np.argsort(times) if len(set(times)) == len(frames) else np.arange(len(frames))
        values.append(np.stack([frames[at] for at in order]))
        stamps.append(times[order] if len(times) else times)
    assert first is not None
    whole, lengths = ragged.padded(values), np.array([len(run) for run in values])
    whole, quantities = _quantities(whole, first, names)
    shared = ragged.padded_times(stamps, whole.shape[1]) if all(map(len, stamps)) else None
    labels = Labels({}, quantities, times=shared).on(_cloud(first.mesh, first.fields[names[0]][0]))
    return labelled(whole, labels, {}, lengths)


def in_folder(listed: Sequence[Path], others: list[Path]) -> list[Path]:
    """What to read of a folder, given the `others` in it that are no meshes.

    A list stands for its frames, and the XDMF file of a mesh for the HDF5 files that it names.
    """

    def of_kind(suffixes: Sequence[str]) -> list[Path]:
        return [file for file in listed if file.suffix.lower() in suffixes]

    texts = {file: file.read_bytes() for file in of_kind(XDMF)}
    texts = {file: text for file, text in texts.items() if not re.search(rb"\dD\w*Mesh", text)}  # of a grid
    others = [file for file in others if not any(os.fsencode(file.name) in text for text in texts.values())]
    return others or [*of_kind(LISTS), *texts] or of_kind(FRAMES)


def _parts(file: Path) -> tuple[str, ...]:
    return _NUMBERED.fullmatch(file.stem).groups()  # type: ignore[union-attr]


def _numbered(files: Sequence[Path], skips: bool) -> Iterator[_Frame]:
    """If any run's numbering `skips`, the numbers stand in for missing times, so that the gap is known."""
    for file in sorted(files, key=lambda file: in_natural_order(file.stem)):
        frame, number = _frame(file, None), _parts(file)[1]
        if frame.time is None and re.search(r"\d\.\d+$", file.stem):
            raise ValueError(
                f"The name {file.name} may end in a time, or in a run's number and a frame's. "
                "List the files with their times in a .pvd file, or number them as in run1_0005.vtu."
            )
        yield frame._replace(time=float(number)) if frame.time is None and skips and number else frame


def _listed(file: Path) -> Iterator[_Frame]:
    if file.suffix.lower() in XDMF:
        yield from _xdmf_series(file)
        return
    with _reading(file):
        if file.suffix.lower() == ".series":
            entries = [(own["time"], own["name"]) for own in json.loads(file.read_bytes())["files"]]
        else:
            entries = [(own.attrib["timestep"], own.attrib["file"]) for own in _xml(file).iter("DataSet")]
        listed = {file.parent / name.replace("\\", "/"): float(time) for time, name in entries}
    if len(set(listed.values())) < len(entries):
        raise ValueError(
            f"{file} lists a file or a time twice, as for the parts of a parallel run. Give one file for "
            "each time: ParaView's Merge Blocks joins parts."
        )
    yield from (_frame(name, time) for name, time in listed.items())


def _frame(file: Path, time: float | None) -> _Frame:
    import meshio

    if file.suffix.lower() not in (*FRAMES, *XDMF):
        raise ValueError(
            f"The frame {file} is none of {', '.join((*FRAMES, *XDMF))}. Apply ParaView's Merge Blocks, and "
            "save the series as .vtu files."
        )
    with _reading(file):
        mesh = meshio.read(file)
        own = [float(np.ravel(mesh.field_data[name])[0]) for name in _TIME_NAMES if name in mesh.field_data]
        fields = _fields(mesh.point_data, mesh.cell_data)
    return _Frame(str(file), own[0] if time is None and own else time, _mesh(mesh.points, mesh.cells), fields)


def _xdmf_series(file: Path) -> list[_Frame]:
    """meshio reads one collection, on the first mesh. A file may have one for each field, and many meshes."""
    from meshio.xdmf import TimeSeriesReader

    frames = dict[float, _Frame]()
    with _reading(file), TimeSeriesReader(file) as reader:
        mesh = _mesh(*reader.read_points_cells())
        reader.collection = [grid for own in _collections(file) for grid in own.findall("Grid")]
        for number, grid in enumerate(reader.collection):
            if grid.find("Geometry") is not None:
                reader.mesh_grid = grid
                mesh = _mesh(*reader.read_points_cells())
            time, *data = reader.read_data(number)
            earlier = frames[time].fields if time in frames else {}
            frames[time] = _Frame(f"{file} at the time {time:g}", time, mesh, earlier | _fields(*data))
    return list(frames.values())


def _collections(file: Path) -> list[ElementTree.Element]:
    with _reading(file):
        return [grid for grid in _xml(file).iter("Grid") if grid.get("CollectionType") == "Temporal"]


def _xml(file: Path) -> ElementTree.Element:
    return ElementTree.parse(file).getroot()


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    """meshio prints its complaints, and ends the process when it cannot read a file."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            yield
    except (Exception, SystemExit) as error:
        reason = said.getvalue() if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
        raise ValueError(
            f"{file} cannot be read as fields on a mesh ({' '.join(reason.split())}). Check that it is whole."
        ) from error


def _mesh(points: Any, blocks: Any) -> Cloud:
    return Cloud(np.asarray(points, float), cells=tuple((block.type, block.data) for block in blocks))


def _fields(of_nodes: Mapping[str, Any], of_cells: Mapping[str, Any]) -> dict[str, tuple[bool, np.ndarray]]:
    found = {name: (True, np.concatenate(blocks)) for name, blocks in of_cells.items()}
    return found | {name: (False, own) for name, own in of_nodes.items()}


def _chosen(frame: _Frame, variable: Any) -> list[str]:
    """By default the nodes' fields, or else the cells'. Numberings and the bounds of a forecast are none."""
    fields = frame.fields
    if variable is None:
        bounds = {f"{name}_{end}" for name in fields for end in ("low", "high")}
        real = [name for name, (_, own) in fields.items() if own.dtype.kind == "f" and name not in bounds]
        if not real:
            raise ValueError(f"{frame.where} holds a mesh, and no field of real numbers. Check the file.")
        return [name for name in real if not fields[name][0]] or real
    names = list(variable) if isinstance(variable, list | tuple) else [variable]
    for name in names:
        check_choice("variable", name, fields)
    if len(set(names)) < len(names) or len({fields[name][0] for name in names}) != 1:
        raise ValueError(
            f"variable={variable!r} must name each field once, and all of nodes or all of cells."
        )
    return names


def _values(frame: _Frame, first: _Frame, names: Sequence[str]) -> np.ndarray:
    fault = clouds.difference(frame.mesh.points, first.mesh.points)
    pairs = zip(frame.mesh.cells, first.mesh.cells, strict=False)
    if first.fields[names[0]][0] and not all(np.array_equal(ours[1], theirs[1]) for ours, theirs in pairs):
        fault = fault or "its cells are others"
    if fault:
        raise ValueError(
            f"The mesh changes between {first.where} and {frame.where}: {fault}. Interpolate all frames "
            "to one mesh, as ParaView's Resample With Dataset does."
        )
    for name in names:
        ours, theirs = frame.fields.get(name), first.fields[name]
        if ours is None or (ours[0], ours[1].size) != (theirs[0], theirs[1].size):
            raise ValueError(
                f"{frame.where} does not hold {name} as {first.where} does. Choose with variable."
            )
    columns = [real_array(name, frame.fields[name][1]) for name in names]
    return np.hstack([own.reshape(len(own), -1) for own in columns])


def _quantities(values: np.ndarray, first: _Frame, names: Sequence[str]) -> tuple[np.ndarray, tuple]:
    """VTK fills a plane's vectors up with a third component of zero, which is no channel."""
    is_plane, kept, quantities = not first.mesh.points[:, 2:].any(), list[bool](), []
    for name in names:
        count = first.fields[name][1][0].size
        is_filled = is_plane and count == 3 and not np.nan_to_num(values[..., len(kept) + 2]).any()
        kept += [True] * (count - is_filled) + [False] * is_filled
        quantities.append(VariableLabel(name, {f"{name}_c": count - is_filled} if count > 1 else {}))
    return values if all(kept) else values[..., kept], tuple(quantities)


def _cloud(mesh: Cloud, of_cells: bool) -> Cloud:
    nodes = mesh.points[:, : 1 + np.flatnonzero(mesh.points.any(axis=0)).max(initial=0)]
    nodes = clouds.checked_points(nodes, len(nodes), "the mesh's nodes")
    if not of_cells:
        return Cloud(nodes, cells=mesh.cells)
    if any(kind.startswith("polyhedron") for kind, _ in mesh.cells):
        raise ValueError("Fields of polyhedral cells are not read. Use ParaView's Cell Data to Point Data.")
    return Cloud(
        np.vstack([nodes[rows].mean(axis=1) for _, rows in mesh.cells]), cells=mesh.cells, nodes=nodes
    )
