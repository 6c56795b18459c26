"""Files in the layouts that users hold. Every axis has its own size, so that none can pass for another."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from hypothesis import given, strategies

import jaxpde as jp
from jaxpde.data import readers
from jaxpde.data.lazy import LazyArray

N, T, X, Y, C = SHAPE = (3, 7, 4, 5, 2)
VALUES = np.random.default_rng(0).random(SHAPE, np.float32)
U, LINE = VALUES[..., 0], VALUES[:, :, :, 0, 0]
HOURS = pd.date_range("2020-01-01", periods=T, freq="h")


def write_hdf5(path, arrays, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        for name, array in arrays.items():
            file[name] = array
        for name, own in dict(attributes).items():
            file.require_group(name).attrs.update(own) if name not in file else file[name].attrs.update(own)
    return path


def weather(values=U[0], name="t2m", times=HOURS, units="K", **coordinates):
    coordinates = {
        "time": times,
        "latitude": 50.0 - np.arange(X),
        "longitude": np.arange(Y) / 4,
    } | coordinates
    return xr.DataArray(values, coordinates, ("time", "latitude", "longitude"), name, {"units": units})


def equal(data, expected):
    np.testing.assert_array_equal(data.values, np.reshape(expected, data.values.shape))
    assert data.values.shape[: expected.ndim] == expected.shape


@pytest.fixture(params=["loaded", "streamed"])
def read(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(readers, "_MOST_BYTES_TO_LOAD", 0)
    return jp.read_trajectories


@pytest.mark.parametrize("kind", ["npz", "h5", "v5.mat", "v73.mat"])
def test_time_last_arrays_need_their_variable_and_axes(read, tmp_path, kind):
    path, arrays = (
        tmp_path / f"flow.{kind}",
        {"u": np.moveaxis(U, 1, -1), "a": U[:, 0], "t": np.arange(T)[None] / 2},
    )
    if kind == "npz":
        np.savez(path, **arrays, settings={"nu": 1})
    elif kind == "v5.mat":
        scipy.io.savemat(path, arrays | {"note": "text"})
    elif kind == "v73.mat":
        write_hdf5(path, {name: array.T for name, array in arrays.items()}, userblock_size=512)
    else:
        write_hdf5(path, arrays)
    with pytest.raises(ValueError, match=r"one of: (u, a|a, u)\."):
        read(path)
    with pytest.raises(ValueError, match=r"axes \(3, 4, 5, 7\) of u"):
        read(path, variable="u")
    with pytest.raises(ValueError, match="names 3 axes"):
        read(path, variable="u", axes="n x t")
    data = read(path, variable="u", axes="n x y t")
    equal(data, U)
    np.testing.assert_array_equal(data.times, np.arange(T) / 2)


@pytest.mark.parametrize("lead", [(), (1,)])
def test_pdebench_tensors_with_a_spare_time_join_with_their_parameters(read, tmp_path, lead):
    arrays = {"x-coordinate": np.arange(X), "t-coordinate": np.arange(T + 1) / 10}
    for number, part in (10, LINE[1:]), (9, LINE[:1]):
        own = arrays | {"tensor": part.reshape(*lead, *part.shape)}
        write_hdf5(tmp_path / f"run{number}.hdf5", own, {"/": {"Nu": number / 100}})
    data = read(tmp_path)
    equal(data, LINE)
    assert data.parameters["Nu"].tolist() == [0.09, 0.1, 0.1] and len(data.times) == T


def test_a_tensor_that_disagrees_with_its_coordinates_is_not_guessed_at(tmp_path):
    arrays = {"x-coordinate": np.arange(X), "t-coordinate": np.arange(T), "tensor": LINE.swapaxes(1, 2)}
    with pytest.raises(ValueError, match="Give axes"):
        jp.read_trajectories(write_hdf5(tmp_path / "a.h5", arrays))
    equal(jp.read_trajectories(tmp_path / "a.h5", axes="n x t"), LINE)


def test_pdebench_compressible_fields_come_in_its_loaders_order(read, tmp_path):
    names = ["density", "pressure", "Vx", "Vy"]
    arrays = {f"{axis}-coordinate": np.arange(size) for axis, size in zip("txy", (T, X, Y), strict=True)}
    path = write_hdf5(tmp_path / "a.hdf5", arrays | {name: U + at for at, name in enumerate(names)})
    assert read(path).channels == names
    equal(read(path), U[..., None] + np.float32([0, 1, 2, 3]))
    equal(read(path, variable=["Vy", "density"]), U[..., None] + np.float32([3, 0]))


def test_a_group_for_each_trajectory(read, tmp_path):
    grid = {"grid/t": np.arange(T), "grid/x": np.arange(X), "grid/y": np.arange(Y)}
    arrays = {
        f"{run:04}/{name}": own for run in range(N) for name, own in (grid | {"data": VALUES[run]}).items()
    }
    equal(read(write_hdf5(tmp_path / "pdebench.h5", arrays)), VALUES)
    own = write_hdf5(tmp_path / "own.h5", {f"run_{run + 8}/w": U[run].T for run in range(N)})
    equal(read(own, axes="y x t"), U)


def test_pdebench_incompressible_and_pdearena(read, tmp_path):
    times = np.tile(np.arange(T), (N, 1))
    arrays = {"velocity": VALUES, "particles": U[..., None], "force": VALUES[:, 0], "t": times}
    path = write_hdf5(tmp_path / "ns_incom.h5", arrays)
    equal(read(path), VALUES[..., [0, 1, 0]])
    equal(
        read(path, variable=["particles", "force"])[:, -1:], np.r_["-1", U[:, -1:, ..., None], VALUES[:, :1]]
    )
    arrays = {"u": U, "vx": U + 1, "vy": U + 2, "t": times, "x": np.ones((N, X)), "y": np.ones((N, Y))}
    arena = read(
        write_hdf5(
            tmp_path / "a.h5", {f"train/{k}": a for k, a in (arrays | {"buo_y": U[:, 0, 0, 0]}).items()}
        )
    )
    equal(arena, U[..., None] + np.float32([0, 1, 2]))
    np.testing.assert_array_equal(arena.parameters["buo_y"], U[:, 0, 0, 0])


def test_the_well_is_read_by_its_flags(read, tmp_path):
    def flags(sample=True, time=True, space=(True, True)):
        return {"sample_varying": sample, "time_varying": time, "dim_varying": space}

    fields = {
        "t0_fields/shared": (U[0], flags(sample=False)),
        "t0_fields/narrow": (U[..., :1], flags(space=(True, False))),
        "t0_fields/flat": (U[:, :, 0], flags(space=(False, True))),
        "t0_fields/still": (U[:, 0], flags(time=False)),
        "t1_fields/velocity": (VALUES, flags()),
        "t2_fields/stress": (np.stack([VALUES, 2 * VALUES], -2), flags()),
        "scalars/nu": (np.arange(N), flags(time=False)),
    }
    arrays = {
        f"dimensions/{name}": np.arange(size) for name, size in {"time": T, "theta": X, "phi": Y}.items()
    }
    attributes = {name: own for name, (_, own) in fields.items()} | {
        "dimensions": {"spatial_dims": ["theta", "phi"]}
    }
    for group in "t0_fields", "t1_fields", "t2_fields", "scalars":
        attributes[group] = {"field_names": [name.split("/")[1] for name in fields if name.startswith(group)]}
    path = write_hdf5(
        tmp_path / "well.hdf5", arrays | {name: own for name, (own, _) in fields.items()}, attributes
    )
    scalars = np.stack(np.broadcast_arrays(U[:1], U[..., :1], U[:, :, :1]), -1)
    equal(read(path), np.concatenate([scalars, VALUES, VALUES, 2 * VALUES], -1))
    assert read(path).parameters["nu"].tolist() == [0, 1, 2]
    equal(read(path, variable=["still", "velocity"]), np.r_["-1", U[:, [0] * T, ..., None], VALUES])


def test_old_era5_files_are_each_unpacked_merged_and_put_in_order(read, tmp_path):
    final = np.arange(T)[:, None, None] < 5
    both = xr.concat(
        [weather(np.where(final, U[0], np.nan)), weather(np.where(final, np.nan, U[0]))], "expver"
    )
    for name, frames, scale in ("b", slice(3), 1e-4), ("a", slice(3, None), 2e-4):
        packing = {"dtype": "int16", "scale_factor": scale, "add_offset": 100 * scale, "_FillValue": -32767}
        part = both.transpose("time", "expver", ...)[frames]
        part.to_netcdf(tmp_path / f"era5_{name}.nc", engine="scipy", encoding={"t2m": packing})
    data = read(tmp_path / "era5_*.nc")
    np.testing.assert_allclose(data.values[0, ..., 0], U[0], atol=1.1e-4)
    np.testing.assert_array_equal(data.times, HOURS)


def test_variables_in_files_of_their_own_become_channels(read, tmp_path):
    parts = (
        weather()[:4],
        weather()[4:],
        weather(U[1], "tp", units="m"),
        weather(U[2], "lsm")[0].drop_vars("time"),
    )
    for number, part in enumerate(parts):
        part.to_netcdf(tmp_path / f"{number}.nc")
    with pytest.raises(ValueError, match=r"one of: t2m, tp\."):
        read(tmp_path)
    equal(read(tmp_path, variable=["t2m", "tp", "lsm"]), np.stack([U[0], U[1], U[2, [0] * T]], -1)[None])


def test_files_without_times_or_with_the_same_times_are_trajectories(read, tmp_path):
    for run in range(N):
        np.save(tmp_path / f"{run}.npy", U[run])
    equal(read(tmp_path, axes="t x y"), U)
    equal(read(tmp_path, axes="t x y", join="t"), U.reshape(1, -1, X, Y))
    equal(read([weather(own) for own in U]), U)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (weather(times=HOURS + pd.Timedelta(hours=3)), "overlap in time, from 2020-01-01 03"),
        (weather(latitude=47.0 + np.arange(X)), "latitude differs"),
        (weather(units="degC"), "units"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        jp.read_trajectories([weather(), other])


@pytest.mark.parametrize("missing_package", [None, "netCDF4"])
def test_cf_attributes_calendars_and_levels(tmp_path, monkeypatch, missing_package):
    coordinates = {
        "when": ("when", 30.0 * np.arange(T), {"units": "days since 2000-01-01", "calendar": "360_day"}),
        "row": ("row", np.arange(X), {"units": "degrees_north"}),
        "column": ("column", np.arange(Y), {"axis": "X"}),
        "plev": [500, 850],
    }
    values = np.where(VALUES[0] < 0.1, 1e20, VALUES[0]).astype("f4")
    field = (("when", "row", "column", "plev"), values, {"missing_value": np.float32(1e20)})
    xr.Dataset({"ta": field}, coordinates).to_netcdf(tmp_path / "a.nc", encoding={"ta": {"_FillValue": None}})
    if missing_package:
        monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    data = jp.read_trajectories(tmp_path / "a.nc")
    equal(data, np.where(VALUES < 0.1, np.nan, VALUES)[:1])
    assert data.channels == ["ta[plev=500]", "ta[plev=850]"]
    assert str(data.following(data.values[:, :2]).times[-1]) == "2000-09-01 00:00:00"


def test_a_forecast_keeps_names_order_units_and_the_calendars_rule(tmp_path):
    months = pd.date_range("2020-01-01", periods=T + 2, freq="MS")
    field = weather(times=months[:T]).rename(latitude="y", longitude="x")
    field.to_dataset().to_zarr(tmp_path / "store", consolidated=False)
    data = jp.read_trajectories(tmp_path / "store")
    readers.write_netcdf(data.following(data.values[:, :2]), tmp_path / "next.nc")
    xr.testing.assert_identical(
        xr.load_dataarray(tmp_path / "next.nc"), field[:2].assign_coords(time=months[T:])
    )


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5", ".nc"])
@pytest.mark.parametrize("content", [b"", b"not data at all" * 20])
def test_a_damaged_file_is_named(tmp_path, suffix, content):
    (path := tmp_path / f"mesuré 1{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match="mesuré 1"):
        jp.read_trajectories(path, axes="t x")


def keys_of(size):
    integers = strategies.integers(-size, size - 1)
    return integers | strategies.slices(size) | strategies.lists(integers, min_size=2, max_size=2)


@pytest.fixture(scope="module")
def lazy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readers, "_MOST_BYTES_TO_LOAD", 0)
        field = xr.DataArray(VALUES, dims=list("ntxyc")).transpose(*"cytxn")
        return jp.read_trajectories([field.isel(t=slice(3)), field.isel(t=slice(3, None))], join="t").values


@given(keys=strategies.tuples(*map(keys_of, SHAPE)), count=strategies.integers(1, 5))
def test_lazy_values_index_as_an_array_does(lazy, keys, count):
    for index in keys[:count], (..., *keys[-count:]):
        np.testing.assert_array_equal(lazy[index], VALUES[index], strict=True)


def test_lazy_values_serve_programs_written_for_arrays(lazy):
    assert isinstance(lazy, LazyArray)
    np.testing.assert_array_equal((2 * lazy).max(axis=0), 2 * lazy.max(axis=0))
    np.testing.assert_array_equal(lazy[VALUES > 0.5], VALUES[VALUES > 0.5])


def test_equal_walls_are_no_repeated_end_point():
    t, x = np.ogrid[1:4, 0:1:30j]
    assert not jp.Trajectories(t * np.sin(np.pi * x), "t x").inspect().repeated_ends
    assert jp.Trajectories(t * np.sin(2 * np.pi * x), "t x").inspect().repeated_ends == ["x"]


def test_inspection_finds_each_fault_and_passes_clean_data(monkeypatch):
    monkeypatch.setattr("jaxpde.data.lazy._BYTES_PER_BLOCK", 3 * U[0, 0].nbytes)
    clean = jp.read_trajectories(weather(280 + U[0])).inspect()
    assert "No faults" in str(clean) and f"mean {np.mean(280 + U[0], dtype=float):.6g}" in str(clean)
    assert f"deviation {U[0].std():.3g}" in str(clean)
    values = U[0].copy()
    values[:, -1], values[:, :, 0], values[2] = values[:, 0], np.nan, np.nan
    values[5] = values[1]
    found = jp.read_trajectories(weather(values, times=HOURS.delete(4).append(HOURS[-1:].shift(1)))).inspect()
    assert (found.repeated_frames, found.empty_frames, found.uneven_steps) == ([(0, 5)], [(0, 2)], [3])
    assert (found.repeated_ends, found.missing) == (["latitude"], np.isnan(values).sum())
    assert "4 cells are always missing and 16 at times" in str(found)


@pytest.mark.parametrize(
    ("name", "options", "shape", "mean"),
    [
        ("era5_t2m_uk_2019-03.nc", {}, (1, 744, 33, 49, 1), 280.774059),
        ("era5_newcds_java_instant.nc", {}, (1, 9497, 2, 3, 1), 301.004410),
        ("ostia_monthly.nc", {}, (1, 54, 18, 432, 1), 300.808438),
        ("test_zarr", {"variable": "t"}, (1, 1, 181, 360, 2), 263.015700),
        ("well_layout_random.hdf5", {}, (2, 10, 32, 32, 2), 0.49789915),
        ("testhdf5_7.4_GLNX86.mat", {"axes": "x t"}, (1, 9, 1, 1), np.pi),
    ],
)
def test_real_files(read, reference_data, name, options, shape, mean):
    data = read(reference_data / "files" / name, **options)
    assert data.values.shape == shape
    assert np.nanmean(data.values, dtype=float) == pytest.approx(mean, abs=1e-5)
    assert not data.inspect().uneven_steps


def test_real_era5_files_keep_their_own_packing(reference_data):
    values = jp.read_trajectories([reference_data / f"files/era5_2t_{n}.nc" for n in (2, 1)]).values
    assert values.mean(axis=(0, 2, 3, 4)) == pytest.approx([277.145872, 276.930999], abs=1e-6)


def test_a_real_matlab_file_repeats_its_end_point(reference_data):
    data = jp.read_trajectories(reference_data / "files/KS.mat", axes="x t")
    assert data.values[0, 50, 100, 0] == pytest.approx(0.4509889693)
    assert data.inspect().repeated_ends == ["x"]
