"""A small file that declares a huge size is refused before memory is taken for it."""

import json
import struct
import sys
import zipfile

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import zarr

READ_UNDER_A_CAP = """
import json, resource, sys, psutil, zarr
import jaxpde as jp
import jaxpde.data.files.opening, jaxpde.training.machine
zarr.open(sys.argv[1] + "/runs.zarr")  # starts its threads, which reserve address space
cap = psutil.Process().memory_info().vms + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[2:]:
    try:
        jp.read_trajectories(f"{sys.argv[1]}/{name}", axes="n t x").values[:]
    except ValueError as error:
        print(json.dumps([name, str(error)]))
"""
ALONG_AN_AXIS = "declares 1,000,000,000 entries along an axis, and the limit is 10,000,000"
HDF5 = {
    "runs.h5": ((10**9, 3, 4), ALONG_AN_AXIS),
    "times.h5": ((2, 10**9, 4), ALONG_AN_AXIS),
    "frames.h5": ((10**6, 10**6, 4), "frames in all, and the limit is 100,000,000"),
    "values.h5": ((1000, 1000, 10**7), "needs at least 40,000.0 GB"),
}
EXPECTED = {name: message for name, (_, message) in HDF5.items()} | {
    "times.nc": ALONG_AN_AXIS,
    "runs.zarr": ALONG_AN_AXIS,
    "header.npz": "declares the shape (1000000, 1000, 100)",
    "header.npy": "not a NumPy array",
    "header.mat": "declares 4,000,000,000 values",
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_huge_sizes_are_refused_under_a_cap_on_memory(tmp_path, python):
    for name, (shape, _) in HDF5.items():
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("u", shape, "f4", chunks=True)
    with netCDF4.Dataset(tmp_path / "times.nc", "w") as file:
        for name, size in {"n": 2, "time": 10**9, "x": 4}.items():
            file.createDimension(name, size), file.createVariable(name, "f8", name, chunksizes=[2])
        file.createVariable("u", "f4", ("n", "time", "x"), chunksizes=[1, 1, 1])
    zarr.create_array(tmp_path / "runs.zarr", shape=(10**9, 3, 4), dtype="f4")
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 1000, 100)}
    with open(tmp_path / "header.npy", "wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
    with zipfile.ZipFile(tmp_path / "header.npz", "w") as archive:
        archive.write(tmp_path / "header.npy", "u.npy")
    scipy.io.savemat(path := tmp_path / "header.mat", {"u": np.zeros((3, 7), object)})
    path.write_bytes(path.read_bytes().replace(struct.pack("<2i", 3, 7), struct.pack("<2i", 4, 10**9), 1))

    found = dict(map(json.loads, python("-c", READ_UNDER_A_CAP, tmp_path, *EXPECTED).stdout.splitlines()))
    for name, message in EXPECTED.items():
        assert message in found[name]
