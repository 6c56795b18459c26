"""Trajectories as files: NetCDF, under names that it accepts, and series of VTK files for ParaView."""

import html
import importlib.util
import numbers
import re
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from jaxpde.data import times
from jaxpde.data.labels import Labels
from jaxpde.training.drafts import replacing

if TYPE_CHECKING:
    import xarray as xr

_OWN_NAME = "jaxpde_name"
_LONGEST_NAME = 60  # of up to four bytes each, where 256 are allowed


def write(dataset: "xr.Dataset", path: Path) -> None:
    """A variable such as %RH is renamed, and keeps its own name as an attribute."""
    dataset, renamed = dataset.copy(), dict[Hashable, str]()
    taken = {*dataset.variables, *dataset.dims}
    for name in sorted(taken, key=str):
        if (legal := _legal(str(name))) != name:
            while legal in taken:
                legal += "_"
            taken.add(legal)
            renamed[name] = legal
    for name, variable in dataset.variables.items():
        variable.attrs = _writable(variable.attrs) | ({_OWN_NAME: str(name)} if name in renamed else {})
    dataset.attrs = _writable(dataset.attrs)
    has_version_4 = any(map(importlib.util.find_spec, ("netCDF4", "h5netcdf")))
    dataset.rename(renamed).to_netcdf(path, engine=None if has_version_4 else "scipy")


def with_own_names(dataset: "xr.Dataset") -> "xr.Dataset":
    own = {name: v.attrs.pop(_OWN_NAME) for name, v in dataset.variables.items() if _OWN_NAME in v.attrs}
    return dataset.rename(own) if own else dataset


def _legal(name: str) -> str:
    """SciPy's writer, which serves where netCDF4 is absent, accepts less."""
    from xarray.backends.netcdf3 import is_valid_nc3_name

    if importlib.util.find_spec("netCDF4"):
        is_legal = re.fullmatch(r"\w[^/\x00-\x1f\x7f]*(?<! )", name)
    else:
        is_legal = name and name.isascii() and is_valid_nc3_name(name)  # type: ignore[assignment]
    if is_legal and len(name.encode()) < 4 * _LONGEST_NAME:
        return name
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:_LONGEST_NAME]
    return word if word and is_valid_nc3_name(word) else f"{word}_values".lstrip("_")


def _writable(attributes: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """Text and numbers as they are, and anything else, such as a dict in a Zarr store, as text."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple) and value and all(isinstance(v, numbers.Real) for v in value):
            value = np.asarray(value)
        is_number = isinstance(value, numbers.Real | np.ndarray | np.bool_)
        if not is_number or (array := np.asarray(value)).dtype.kind not in "biuf" or array.ndim > 1:
            return str(value)
        if array.dtype.kind in "biu":  # NetCDF-3 has no wider whole numbers
            return array.astype("i4" if np.all(array.astype("i4") == array) else float)[()]
        return array.astype(np.result_type(array, np.float32))[()]

    return {_legal(str(name)): plain(value) for name, value in attributes.items()}


def frames_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_frames")


def series_files(path: Path, count: int) -> list[Path]:
    return [path.with_stem(f"{path.stem}_{run}") for run in range(count)] if count > 1 else [path]


def write_series(path: Path, labels: Labels, lengths: np.ndarray, values: Mapping[str, Any]) -> list[Path]:
    """A .pvd file for each trajectory. `values` go by the ending that their fields' names get."""
    import meshio

    cloud = labels.cloud
    if cloud is None or path.suffix.lower() != ".pvd":
        raise ValueError(
            "export writes data at points, to a .pvd file. For a grid, use to_xarray().to_netcdf."
        )
    nodes = cloud.points if cloud.nodes is None else cloud.nodes
    cells = list(cloud.cells) or [("vertex", np.arange(len(nodes))[:, None])]
    stamps = np.arange(lengths.max()) if labels.times is None else labels.times
    stamps = stamps if times.kind(stamps) == "number" else times.elapsed(stamps)
    (folder := frames_folder(path)).mkdir(parents=True, exist_ok=True)
    written = series_files(path, len(lengths))
    for run, row in enumerate(np.broadcast_to(stamps, (len(lengths), stamps.shape[-1]))):
        listing = ElementTree.Element("VTKFile", type="Collection", version="0.1")
        collection = ElementTree.SubElement(listing, "Collection")
        for frame, time in enumerate(row[: lengths[run]]):
            fields = dict(
                pair for end, own in values.items() for pair in _named(labels, own[run, frame], end)
            )
            mesh = meshio.Mesh(np.pad(nodes, [(0, 0), (0, 3 - nodes.shape[1])]), cells)
            if cloud.nodes is None:
                mesh.point_data = fields
            else:
                ends = np.cumsum([len(rows) for _, rows in cells])[:-1]
                mesh.cell_data = {name: np.split(own, ends) for name, own in fields.items()}
            with replacing(folder / (name := f"run{run}_{frame:04}.vtu")) as draft:
                mesh.write(draft, file_format="vtu")
            ElementTree.SubElement(
                collection, "DataSet", timestep=repr(float(time)), file=f"{folder.name}/{name}"
            )
        with replacing(written[run]) as draft:
            ElementTree.ElementTree(listing).write(draft, encoding="utf-8", xml_declaration=True)
    return written


def _named(labels: Labels, frame: np.ndarray, ending: str) -> Iterator[tuple[str, np.ndarray]]:
    """ParaView takes three columns for a vector, and meshio writes names as they are."""
    quantities = labels.quantities
    counts = [int(np.prod(list(one.components.values()))) for one in quantities]
    for one, own in zip(quantities, np.split(frame, np.cumsum(counts)[:-1], axis=1), strict=True):
        title = html.escape(one.name + ending).encode("ascii", "xmlcharrefreplace").decode()
        yield title, own[:, 0] if own.shape[1] == 1 else np.pad(own, [(0, 0), (0, max(3 - own.shape[1], 0))])
