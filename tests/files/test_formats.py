"""What each format's own conventions mean. Every axis has its own size, so that none can pass for another."""

import sys

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
import zarr

import jaxpde as jp
from jaxpde.data import readers
from jaxpde.data.readers import write_netcdf

N, T, X, Y = SHAPE = (3, 7, 4, 5)
U = np.random.default_rng(0).random(SHAPE, np.float32)
LINE = U[..., 0]
STEPS = np.arange(T)


@pytest.fixture(params=["loaded", "streamed"])
def read(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(readers, "_MOST_BYTES_TO_LOAD", 0)
    return jp.read_trajectories


def equal(data, expected):
    """`expected` may lack the axis of a single channel."""
    np.testing.assert_array_equal(data.values, expected.reshape(*expected.shape[: data.values.ndim - 1], -1))


def write_hdf5(path, arrays, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
        for name, own in dict(attributes).items():
            (file[name] if name in file else file.create_group(name)).attrs.update(own)
    return path


def write_mat(path, version, arrays):
    """`arrays` go by paths, which are the fields of structs."""
    if version == 7.3:
        return write_hdf5(path, {name: np.atleast_2d(a).T for name, a in arrays.items()}, userblock_size=512)
    structs = {}
    for name, array in arrays.items():
        *parents, last = name.split("/")
        struct = structs
        for parent in parents:
            struct = struct.setdefault(parent, {})
        struct[last] = array
    scipy.io.savemat(path, structs)
    return path


def line(values=LINE[0], name="u", times=STEPS, **coordinates):
    return xr.DataArray(values, {"time": times, "x": np.arange(X), **coordinates}, ("time", "x"), name)


MASKS = {
    "no fill value": ("f4", {}),
    "no fill value, packed": ("i2", {"scale_factor": 0.01, "add_offset": 50.0}),
    "a missing value beside the default fill": ("f8", {"missing_value": -999.0}),
    "a valid range": ("f4", {"valid_range": np.float32([0, 100])}),
    "a least and a greatest": ("i4", {"valid_min": np.int32(0), "valid_max": np.int32(60)}),
    "a packed range": ("i2", {"scale_factor": 0.5, "valid_range": np.int16([0, 150])}),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("form", "has_library"), [("NETCDF4", True), ("NETCDF4", False), ("NETCDF3_CLASSIC", False)]
)
def test_missing_cells_are_those_that_netcdf4_masks(tmp_path, monkeypatch, mask, form, has_library):
    dtype, attributes = MASKS[mask]
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=form) as file:
        file.createDimension("time", T), file.createDimension("x", X)
        variable = file.createVariable("sst", dtype, ("time", "x"))
        variable.setncatts(attributes)
        values = np.round(100 * LINE[0])
        values[:, 0] = -999 if "valid" in str(attributes) else 0
        variable[:-1] = np.ma.masked_equal(values, 0)[:-1]
        expected = variable[:].astype(float).filled(np.nan)
    assert np.isnan(expected[:, 0]).all() and not np.isnan(expected).all()
    if not has_library:
        monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    np.testing.assert_allclose(jp.read_trajectories(tmp_path / "a.nc").values[0, ..., 0], expected, rtol=1e-6)


def test_a_range_holds_for_an_opened_file_and_not_after_arithmetic(tmp_path):
    field = line(np.where(LINE[0] < 0.2, -999, 280 + LINE[0])).assign_attrs(valid_range=[270.0, 290.0])
    field.to_netcdf(tmp_path / "a.nc", encoding={"u": {"dtype": "i2", "scale_factor": 0.1, "_FillValue": 0}})
    opened = xr.load_dataarray(tmp_path / "a.nc")
    for given in tmp_path / "a.nc", opened:
        equal(jp.read_trajectories(given), opened.where(opened > 0).values[None])
    assert not np.isnan(jp.read_trajectories((opened - 273).assign_attrs(opened.attrs)).values).any()


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_as_zarr_and_as_xarray_write_it(read, tmp_path, version):
    values = np.where(LINE < 0.5, 0, LINE)
    named = (
        {"attributes": {"_ARRAY_DIMENSIONS": ["n", "t", "x"]}} if version == 2 else {"dimension_names": "ntx"}
    )
    zarr.open_group(tmp_path / "named", zarr_format=version).create_array("u", data=values, **named)
    equal(read(tmp_path / "named"), values)

    zarr.create_array(tmp_path / "lone.zarr", data=values.T, zarr_format=version)
    equal(read(tmp_path / "lone.zarr", axes="x t n"), values)
    group = zarr.open_group(tmp_path / "runs.zarr", zarr_format=version)
    for run in range(N):
        group.create_array(f"run{run}/u", data=values[run]), group.create_array(f"run{run}/t", data=STEPS / 2)
    with pytest.raises(ValueError, match="Give axes"):
        read(tmp_path / "runs.zarr")
    data = read(tmp_path / "runs.zarr", axes="t x")
    equal(data, values)
    assert data.times.tolist() == (STEPS / 2).tolist()

    gaps = line(np.where(LINE[0] < 0.2, np.nan, values[0]), label=("x", np.array(list("abcd"), object)))
    for fill in -999.0, np.nan:
        options = {"zarr_format": version, "consolidated": False, "encoding": {"u": {"_FillValue": fill}}}
        gaps.to_dataset().to_zarr(tmp_path / "xarray", mode="w", **options)
        equal(read(tmp_path / "xarray"), gaps.values[None])


@pytest.mark.parametrize("version", [5, 7.3])
@pytest.mark.parametrize("struct", ["sim", "sim1", "out/sim"])
def test_a_matlab_struct_under_any_name(read, tmp_path, version, struct):
    path = write_mat(tmp_path / "a.mat", version, {f"{struct}/u": LINE[0].T, f"{struct}/t": STEPS / 2})
    for variable in None, "u", f"{struct}/u":
        data = read(path, variable=variable, axes="x t")
        equal(data, LINE[:1])
        assert data.times.tolist() == (STEPS / 2).tolist()
    equal(read(write_mat(path, version, {f"{struct}/u": LINE}), axes="n t x"), LINE)


@pytest.mark.parametrize("version", [5, 7.3])
def test_numbered_structs_and_struct_arrays_are_trajectories(read, tmp_path, version):
    runs = [{"u": LINE[run].T, "nu": run / 10} for run in range(N)]
    numbered = {f"sim{at + 8}/{name}": value for at, run in enumerate(runs) for name, value in run.items()}
    paths = [write_mat(tmp_path / "numbered.mat", version, numbered), tmp_path / "array.mat"]
    if version == 5:
        array = np.array([tuple(run.values()) for run in runs], [("u", "O"), ("nu", "O")])
        scipy.io.savemat(paths[1], {"runs": array})
    else:
        write_mat(paths[1], version, {f"#refs#/{name}": value for name, value in numbered.items()})
        with h5py.File(paths[1], "r+") as file:
            for name in "u", "nu":
                references = [[file[f"#refs#/sim{run + 8}/{name}"].ref] for run in range(N)]
                file.create_dataset(f"runs/{name}", data=references, dtype=h5py.ref_dtype)
    for path in paths:
        data = read(path, axes="x t")
        equal(data, LINE)
        assert data.parameters["nu"].tolist() == [0, 0.1, 0.2]


def test_groups_of_unequal_length_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"\(7, 4\) and run1/u has \(5, 4\)"):
        jp.read_trajectories(
            write_hdf5(tmp_path / "a.h5", {"run0/u": LINE[0], "run1/u": LINE[1, :5]}), axes="t x"
        )


@pytest.mark.parametrize("kind", ["npz", "h5", "v5.mat", "v73.mat", "nc"])
def test_a_complex_field_becomes_two_channels(read, tmp_path, kind):
    path, psi = tmp_path / f"a.{kind}", LINE + 2j * LINE
    if kind == "npz":
        np.savez(path, psi=psi)
    elif kind == "h5":
        write_hdf5(path, {"psi": psi})
    elif kind == "nc":
        xr.DataArray(psi, dims=list("ntx"), name="psi").to_netcdf(path, auto_complex=True)
    else:
        pairs = np.rec.fromarrays([psi.real, psi.imag], names="real,imag")
        write_mat(path, *((5, {"psi": psi}) if kind == "v5.mat" else (7.3, {"psi": pairs})))
    data = read(path, axes="n t x")
    write_netcdf(data, tmp_path / "again.nc")
    for own in data, read(tmp_path / "again.nc"):
        equal(own, np.stack([LINE, 2 * LINE], -1))
        assert own.channels == ["psi[part=real]", "psi[part=imag]"]


def test_neuraloperators_sets_are_read_and_no_stored_code_runs(read, tmp_path):
    torch = pytest.importorskip("torch")
    path, frames = tmp_path / "burgers_train_16.pt", torch.tensor(LINE)
    torch.save({"x": frames[:, 0], "y": frames, "visc": 0.01}, path)
    equal(read(path), LINE)
    assert read(path).parameters["visc"].tolist() == [0.01] * N
    torch.save({"x": frames[:, 1], "y": frames}, path)
    with pytest.raises(ValueError, match="Give axes"):
        read(path)
    equal(read(path, axes="n t x"), LINE)
    torch.save({"x": torch.tensor(U[:, 0]), "y": torch.tensor(U[:, 1])}, path)
    equal(read(path, variable="pair", axes="n t x y"), U[:, :2])
    torch.save(list(frames), path)
    equal(read(path, axes="t x"), LINE)
    torch.save({"y": frames, "settings": range(3)}, path)
    with pytest.raises(ValueError, match="only tensors"):
        read(path)


def test_without_torch_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.pt").write_bytes(b"")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"\[torch\]"):
        jp.read_trajectories(tmp_path / "a.pt")


CONFIG = "work_dir: ${{hydra:runtime.cwd}}\nsim:\n  Du: {}\n  t: 5\n\n  k: 5E-3\n  name: a\nplot:\n  dim: 2\n"


def test_pdebench_single_runs_and_the_constants_in_its_config(read, tmp_path):
    grid = {"grid/t": STEPS, "grid/x": np.arange(X)}
    runs = [grid | {"data": LINE[run, ..., None]} for run in range(N)]
    configs = [{"config": CONFIG.format(run + 1)} for run in range(N)]
    arrays = {f"{run:04}/{name}": own for run in range(N) for name, own in runs[run].items()}
    write_hdf5(tmp_path / "all.h5", arrays, {f"{run:04}": configs[run] for run in range(N)})
    for run in range(N):
        write_hdf5(tmp_path / f"one{run}.h5", runs[run], {"/": configs[run]})
        single = {"t-coordinate": np.arange(T + 1), "x-coordinate": np.arange(X), "tensor": LINE[run]}
        write_hdf5(tmp_path / f"tensor{run}.h5", single, {"/": {"Du": run + 1, "k": 0.005}})
    for pattern in "all.h5", "one*.h5", "tensor*.h5":
        data = read(tmp_path / pattern)
        equal(data, LINE)
        assert {k: own.tolist() for k, own in data.parameters.items()} == {"Du": [1, 2, 3], "k": [0.005] * N}


def well(path, times, nu):
    flags = {"sample_varying": True, "time_varying": True, "dim_varying": [True]}
    arrays = {"dimensions/time": times, "dimensions/x": np.arange(X), "t0_fields/u": LINE, "scalars/nu": nu}
    attributes = {
        "/": {"nu": 1, "gravity": 9.8},
        "dimensions": {"spatial_dims": ["x"]},
        "t0_fields": {"field_names": ["u"]},
        "t0_fields/u": flags,
        "scalars": {"field_names": ["nu"]},
        "scalars/nu": flags | {"time_varying": False, "sample_varying": bool(np.ndim(nu))},
    }
    return write_hdf5(path, arrays, attributes)


@pytest.mark.parametrize("nu", [[1, 2, 3], 2])
def test_the_wells_scalars_come_before_its_attributes(tmp_path, nu):
    parameters = jp.read_trajectories(well(tmp_path / "a.h5", STEPS, nu)).parameters
    assert (parameters["nu"] == nu).all() and parameters["gravity"].tolist() == [9.8] * N


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("kind", ["files", "well", "groups", "matrix", "variable"])
def test_each_trajectory_keeps_its_own_times(tmp_path, kind, first):
    times = np.outer([0.1, 1, 1], STEPS + first)
    groups = {f"run{n}/{name}": own[n] for n in range(N) for name, own in {"u": LINE, "t": times}.items()}
    given, axes = {
        "files": lambda: ([line(LINE[run], times=times[run]) for run in range(N)], None),
        "well": lambda: (well(tmp_path / "a.h5", times, 1), None),
        "groups": lambda: (write_hdf5(tmp_path / "a.h5", groups), "t x"),
        "matrix": lambda: (write_hdf5(tmp_path / "a.h5", {"u": LINE, "t": times}), "n t x"),
        "variable": lambda: (xr.Dataset({"u": (list("ntx"), LINE), "time": (list("nt"), times)}), None),
    }[kind]()
    write_netcdf(data := jp.read_trajectories(given, axes=axes), tmp_path / "again.nc")
    for own in data, jp.read_trajectories(tmp_path / "again.nc"):
        equal(own, LINE)
        np.testing.assert_array_equal(own.times, times)
    np.testing.assert_array_equal(data[1:, 2:].times, times[1, 2:])
    np.testing.assert_allclose(data.following(data.values[:, :1]).times[:, 0], np.r_[0.1, 1, 1] * (T + first))
    assert "different time steps: 0.1 in trajectory 0, and 1 in trajectory 1" in str(data.inspect())
    assert "No faults" in str(data[1:].inspect())


@pytest.mark.filterwarnings("error")
def test_fit_says_that_steps_differ():
    data = jp.read_trajectories([line(LINE[run], times=STEPS * (run + 1)) for run in range(N)])
    with pytest.raises(ValueError, match="different time steps: 1 in trajectory 0, and 2 in trajectory 1"):
        jp.piano.fit(data, window=2)


def test_runs_that_start_at_other_dates_have_no_fault_and_other_units_are_noticed():
    days = [pd.date_range(start, periods=T) for start in ("2020-01-01", "2021-06-01")]
    data = jp.read_trajectories([line(LINE[run], times=days[run]) for run in range(2)], join="n")
    assert (data[1].times == days[1]).all() and "No faults" in str(data.inspect())
    with pytest.warns(UserWarning, match="different units"):
        jp.read_trajectories([line(times=("time", STEPS, {"units": u})) for u in ("s", "ms")], join="n")


def test_trajectories_on_different_grids_in_one_file_are_noticed(tmp_path):
    arrays = {
        f"run{n}/{name}": own for n in (1, 2) for name, own in {"u": LINE[n], "x": n * np.arange(X)}.items()
    }
    with pytest.warns(UserWarning, match="grids that differ in x"):
        jp.read_trajectories(write_hdf5(tmp_path / "a.h5", arrays), axes="t x")


@pytest.mark.parametrize("as_dimension", [False, True])
def test_a_file_for_each_level_gives_channels(read, tmp_path, as_dimension):
    for run, level in enumerate([500, 850]):
        field = line(LINE[run], "ta", pd.date_range("2020", periods=T), level=level)
        field = field.expand_dims("level", 1) if as_dimension else field
        field[:4].to_netcdf(tmp_path / f"ta{level}a.nc"), field[4:].to_netcdf(tmp_path / f"ta{level}b.nc")
    write_netcdf(data := read(tmp_path), tmp_path / "both.nc")
    for own in data, read(tmp_path / "both.nc"):
        equal(own, np.stack(LINE[:2], -1)[None])
        assert own.channels == ["ta[level=500]", "ta[level=850]"]
    runs = read(tmp_path / "ta*a.nc", join="n")
    equal(runs, LINE[:2, :4])
    assert runs.parameters["level"].tolist() == [500, 850]
    with pytest.raises(ValueError, match="same for each variable and level"):
        read([tmp_path / name for name in ("ta500a.nc", "ta500b.nc", "ta850a.nc")])


def test_each_variable_keeps_its_levels_and_a_member_is_no_level():
    def at(name, levels):
        return line(name=name).expand_dims(level=levels)

    data = jp.read_trajectories([at("a", [1, 2]), at("a", [3]), at("b", [5, 6, 7])], variable=["a", "b"])
    assert data.channels == [*(f"a[level={v}]" for v in (1, 2, 3)), *(f"b[level_b={v}]" for v in (5, 6, 7))]
    assert data.to_xarray()["b"].level_b.values.tolist() == [5, 6, 7]
    with pytest.raises(ValueError, match="levels that overlap"):
        jp.read_trajectories([at("a", [1, 2]), at("a", [2, 3])])
    members = jp.read_trajectories([line(LINE[run], number=run) for run in range(N)])
    equal(members, LINE)
    assert members.parameters["number"].tolist() == [0, 1, 2]


def test_a_forecast_keeps_the_projection_and_the_global_attributes(tmp_path):
    crs = {"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": np.array([25.0, 60.0])}
    attributes = {"title": "Météo", "Conventions": "CF-1.8", "version": 3}
    dataset = xr.Dataset({"u": line(height=2.0).assign_attrs(grid_mapping="crs"), "crs": ((), 0, crs)})
    dataset.assign_attrs(attributes, time_coverage_end="2020").to_netcdf(tmp_path / "a.nc")
    data = jp.read_trajectories(tmp_path / "a.nc")
    write_netcdf(data.following(data.values), tmp_path / "next.nc")
    with netCDF4.Dataset(tmp_path / "next.nc") as file:
        assert file["u"].grid_mapping == "crs" and file["height"][:] == 2
        np.testing.assert_equal(file["crs"].__dict__, crs)
        assert file.__dict__ == attributes


def months(day, count, stride=1):
    """From July: on a day of each month, or at its middle."""
    starts = pd.date_range("2019-07-01", periods=count * stride + 1, freq="MS")
    first, end = starts[:-1:stride], starts[1::stride]
    if day in ("middle", "middle day"):
        middle = first + (end - first) / 2
        return middle if day == "middle" else middle.floor("D")
    return pd.DatetimeIndex(np.minimum(first + pd.Timedelta(days=day - 1), end - pd.Timedelta(days=1)))


@pytest.mark.parametrize(
    ("day", "known", "stride"),
    [
        (1, 2, 1),
        (15, 3, 1),
        (31, 2, 1),
        (30, 4, 1),
        ("middle", 2, 1),
        ("middle day", 12, 1),
        (16, 3, 3),
        (2, 2, 12),
    ],
)
def test_monthly_dates_stay_on_the_calendar(day, known, stride):
    dates = months(day, known + 20, stride)
    data = jp.read_trajectories(line(np.zeros((known, X)), times=dates[:known]))
    later = data.following(np.zeros((1, len(dates) - known, X, 1))).times
    np.testing.assert_array_equal(later, dates[known:])


def test_steps_of_thirty_days_and_other_calendars_continue_by_their_own_rule():
    middles = xr.date_range("2001-01-01", periods=T + 2, freq="MS", calendar="noleap").shift(14, "D")
    for dates in pd.date_range("2020-03-15", periods=T + 2, freq="30D"), middles:
        data = jp.read_trajectories(line(times=dates[:T]))
        assert (data.following(data.values[:, :2]).times == dates[T:]).all()


@pytest.mark.parametrize("has_library", [True, False])
def test_any_name_and_parameter_can_be_written_and_read_back(tmp_path, monkeypatch, has_library):
    names = ["%RH", "RH", "a\tb", "wind speed ", "µ", "float"]
    dataset = xr.Dataset(
        {name: (list("ntx"), LINE + at) for at, name in enumerate(names)}, {"#": ("n", [4, 5, 6])}
    )
    data = jp.read_trajectories(
        dataset.assign_attrs({"?": {"a": 1}, "big": 2**40, "on": True}), variable=names
    )
    if not has_library:
        monkeypatch.setitem(sys.modules, "netCDF4", None)
    write_netcdf(data, tmp_path / "a.nc")
    again = jp.read_trajectories(tmp_path / "a.nc", variable=names)
    equal(again, data.values)
    assert again.channels == names and again.parameters["#"].tolist() == [4, 5, 6]
    write_netcdf(
        jp.Trajectories(LINE, "ntx", parameters={"t": [1, 2, 3], "force": LINE[:, 0]}), tmp_path / "b.nc"
    )
    monkeypatch.undo()
    assert xr.load_dataset(tmp_path / "b.nc").force.shape == (N, X)


@pytest.mark.parametrize("folder", ["Project [2024]", "50%20", "a#b?", "é *", "a::b", "$HOME"])
def test_any_legal_path(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / folder).mkdir()
    write_netcdf(jp.read_trajectories(xr.DataArray(LINE, dims=list("ntx"))), f"{folder}/run [1].nc")
    write_hdf5(f"{folder}/run.h5", {"u": LINE})
    zarr.create_array(zarr.storage.LocalStore(tmp_path / folder / "run.zarr"), data=LINE)
    for name in "run [1].nc", "run*.nc", "run [1]*.nc", "ru[mn].h5", "run.zarr":
        equal(jp.read_trajectories(f"{folder}/{name}", axes="n t x"), LINE)


def test_a_download_that_broke_off_is_refused(tmp_path):
    xr.DataArray(U, dims=list("ntxy")).to_netcdf(path := tmp_path / "a.nc", engine="scipy")
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="declares 1,680 bytes of values, and holds 1,000"):
        jp.read_trajectories(path)


@pytest.mark.parametrize(
    ("dtype", "attributes", "missing"),
    [
        ("u1", {}, []),
        ("i1", {}, []),
        ("i1", {"_Unsigned": "true"}, []),
        ("u1", {"missing_value": np.uint8(7)}, [7]),
        ("u1", {"valid_range": np.uint8([2, 255])}, [0, 1]),
        ("i1", {"_Unsigned": "true", "valid_min": np.int8(2)}, [0, 1]),
    ],
)
def test_every_byte_is_a_value_unless_the_file_says_otherwise(read, tmp_path, dtype, attributes, missing):
    stored = np.arange(256).astype(dtype).reshape(32, 8)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 32), file.createDimension("x", 8)
        file.createVariable("u", dtype, ("time", "x"))[:] = stored
        file["u"].setncatts(attributes)
    meant = stored.view("u1") if "_Unsigned" in attributes else stored
    equal(read(tmp_path / "a.nc"), np.where(np.isin(meant, missing), np.nan, meant)[None])


@pytest.mark.parametrize("named", [{}, {"_ARRAY_DIMENSIONS": ["t", "x"]}])
@pytest.mark.parametrize(("fill", "is_gap"), [(1, False), (293.15, False), (-999.9, True), (1e20, True)])
def test_zarrs_fill_value_is_a_gap_only_if_it_is_a_code(tmp_path, named, fill, is_gap):
    values = np.where(LINE[0] < 0.5, np.float32(fill), LINE[0])
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("u", data=values, fill_value=fill, attributes=named)
    expected = np.where(is_gap & (LINE[0] < 0.5), np.nan, values)
    equal(jp.read_trajectories(tmp_path / "a.zarr", axes="t x"), expected[None])


@pytest.mark.parametrize(
    ("north", "east"),
    [
        *(
            ({"units": f"degree{n}"}, {"units": f"degree{e}"})
            for n, e in [("_north", "_east"), ("s_N", "s_E")]
        ),
        *(({"units": f"degree{n}"}, {"units": f"degree{e}"}) for n, e in [("_N", "_E"), ("sN", "sE"), "NE"]),
        tuple({"units": "degrees", "standard_name": name} for name in ("latitude", "longitude")),
    ],
)
def test_latitude_and_longitude_in_any_of_cfs_spellings(north, east):
    axes = {"time": STEPS, "i": ("i", 72 * np.arange(Y), east), "j": ("j", 10 * np.arange(X), north)}
    data = jp.read_trajectories(xr.DataArray(U[0].swapaxes(1, 2), axes, ("time", "i", "j")))
    equal(data, U[:1])
    assert data._labels.periodic == {"j": False, "i": True}


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2"])
def test_an_axis_of_small_whole_numbers_does_not_wrap_around(tmp_path, dtype):
    times = (np.iinfo(dtype).max - 10 * STEPS[::-1]).astype(dtype)
    line(times=times, x=np.array([30, 20, 10, 0], dtype)).to_netcdf(tmp_path / "a.nc")
    data = jp.read_trajectories(tmp_path / "a.nc")
    assert "x: 30 to 0 in steps of -10" in str(data.inspect())
    assert data.following(data.values[:, :2]).times.tolist() == [int(times[-1]) + 10, int(times[-1]) + 20]
