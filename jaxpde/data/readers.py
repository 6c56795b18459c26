"""Read trajectories from files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.data.writing import write
from jaxpde.training.drafts import replacing
from jaxpde.validation import check_choice

if TYPE_CHECKING:
    import xarray as xr

_MOST_BYTES_TO_LOAD = 2**29


def read_trajectories(
    path: "str | os.PathLike[str] | xr.Dataset | xr.DataArray | Iterable[str | os.PathLike[str]]",
    *,
    variable: str | Sequence[str] | None = None,
    axes: str | None = None,
    join: str | None = None,
) -> Trajectories:
    """Read NumPy, MATLAB, HDF5, NetCDF, Zarr, PyTorch, VTK or XDMF files, or an xarray object.

    Up to 512 MB are loaded at once. Larger data stays in its files, and is read as it is needed.
    A series on a mesh is always loaded whole.

    Args:
        path: A file, a folder of files, a pattern such as "era5_*.nc", or a list of them.
        variable: The field to read, or several, which become channels. It is needed where a file
            holds several and its layout does not say which belong together.
        axes: As in `Trajectories`. It is needed where a file does not say what its dimensions are.
        join: "t" if the files are parts of one series, or "n" if each holds trajectories of its own.
            By default their times decide, and files without times are joined along n. Files at
            different levels become channels, unless it is "n".
    """
    return read_variables(path, variable, axes, join, fields=True)


def read_variables(
    path: Any, variable: Any, axes: str | None, join: str | None, fields: bool
) -> Trajectories:
    """Unless they must be `fields`, they may lack time or space, as the future of an input may."""
    from jaxpde.data.files.choosing import choose_pieces
    from jaxpde.data.files.joining import joined
    from jaxpde.data.files.meshes import read_meshes
    from jaxpde.data.files.opening import mesh_files, open_sources

    if join is not None:
        check_choice("join", join, ("n", "t"))
    path = list(path) if isinstance(path, Iterator) else path
    if files := mesh_files(path):
        if axes is not None and "".join(filter(str.isalpha, axes)) not in ("tp", "tpc", "ntp", "ntpc"):
            raise ValueError(f'Files of a mesh are read as "n t p c", and not as {axes!r}. Leave out axes.')
        return read_meshes(files, variable, join)
    sources = open_sources(path)
    try:
        lazy, labels, parameters, lengths = joined(choose_pieces(sources, variable, axes, fields), join)
        values = np.asarray(lazy) if lazy.nbytes <= _MOST_BYTES_TO_LOAD else lazy
        return Trajectories._labelled(values, labels, parameters, lengths)
    finally:
        for source in sources:
            source.dataset.close()  # a later read opens the file again


def write_netcdf(
    data: Trajectories, path: str | os.PathLike[str], bounds: Mapping[str, Trajectories] | None = None
) -> None:
    """Write `data` with its coordinates and parameters, so that it reads back as it is.

    Each of `bounds` adds variables with that ending. As coordinates, they are not read as fields.
    """
    dataset = data.to_xarray()
    for ending, bound in (bounds or {}).items():
        for one in data._labels.quantities:
            dataset = dataset.assign_coords({f"{one.name}_{ending}": bound.to_xarray()[one.name].variable})
    with replacing(path) as draft:
        write(dataset, draft)
