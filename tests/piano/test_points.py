"""Trajectories on meshes and at scattered points: their files, a fit, and the way back to ParaView."""

import json
from pathlib import Path

import jax
import meshio
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import Delaunay
from typer.testing import CliRunner

import jaxpde as jp
from jaxpde.cli.main import app
from jaxpde.nn import SliceOperator

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")

XY = np.random.default_rng(0).uniform(0, [2, 1], (30, 2))
NODES, CELLS = np.pad(XY, [(0, 0), (0, 1)]), [("triangle", Delaunay(XY).simplices)]


def waves(n, seed=0):
    """They travel to the left or to the right."""
    generator = np.random.default_rng(seed)
    speed, phase = generator.choice([-0.3, 0.3], n), generator.uniform(0, 2 * np.pi, (n, 1, 1))
    values = np.sin(3 * XY[:, 0] - speed[:, None, None] * np.arange(12)[:, None] + phase) * (1 + XY[:, 1])
    return jp.Trajectories(values, "n t p", points=XY, channels=["h"], parameters={"speed": speed})


def fields(time):
    return {"p": XY[:, 0] + time, "u": NODES * time, "id": np.arange(len(XY))}


def expected(times):
    return np.stack([np.column_stack([XY[:, 0] + time, XY * time]) for time in times])


def write_frames(names, times, nodes=lambda time: NODES):
    for name, time in zip(names, times, strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        meshio.Mesh(nodes(time), CELLS, fields(time)).write(name)


def write_pvd(path, names, times):
    rows = "".join(f'<DataSet timestep="{t}" file="{name}"/>' for name, t in zip(names, times, strict=True))
    Path(path).write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fitted():
    recipe = jp.piano.Recipe(
        steps=200, encoder_steps=40, encoder_batch=8, width=8, modes=6, batch=4, unroll=1, plain_first=False
    )
    return jp.piano.fit(waves(48), method="network", window=3, recipe=recipe)


@pytest.mark.slow
def test_a_model_of_points_forecasts_new_runs_and_opens_again(fitted):
    new = waves(8, seed=1)
    forecast, truth = fitted.forecast(new[:, :3], 3), new.values[:, 3:6]
    assert np.abs(forecast - truth).mean() < 0.2 * np.abs(new.values[:, 2:3] - truth).mean()
    fitted.save("model")
    np.testing.assert_array_equal(jp.load("model").forecast(new.values[:, :3], 3), forecast)
    with pytest.raises(ValueError, match="not at the training data's points: point 0 lies at"):
        jp.load("model").forecast(jp.Trajectories(new.values[:, :3, ::-1], "n t p c", points=XY[::-1]), 3)


@pytest.mark.slow
def test_the_command_forecasts_from_paraviews_files_into_them(fitted):
    history = waves(8, seed=1)[:, :3]
    fitted.save("model")
    history.export("past.pvd")
    line = "forecast model past_*.pvd --frames 3 --figure next.png --out {}.pvd"
    done = CliRunner().invoke(app, line.format("next").split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    following = jp.read_trajectories("next_*.pvd")
    np.testing.assert_allclose(following.values, fitted.forecast(history, 3))
    assert following.times.tolist() == [3, 4, 5]
    frame = meshio.read("next_frames/run0_0000.vtu").point_data
    assert (frame["h_low"] < frame["h"]).all() and (frame["h"] < frame["h_high"]).all()
    with pytest.raises(ValueError, match="would overwrite the input"):
        CliRunner().invoke(app, line.format("past").split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("axes", "points", "message"),
    [
        ("n t p", None, "go together"),
        ("n t x", XY, "go together"),
        ("t x p", XY, "both points and an axis of a grid"),
        ("n t p", XY[1:], r"\(29, 2\), and the values lie at 30 points"),
        ("n t p", XY.T, "Transpose"),
        ("n t p", np.stack([XY] * 4), "a mesh that changes"),
        ("n t p", np.where(XY > 1.9, np.nan, XY), "Leave that point out"),
    ],
)
def test_points_that_do_not_match_the_values_are_refused(axes, points, message):
    with pytest.raises(ValueError, match=message):
        jp.Trajectories(np.ones((2, 4, 30)), axes, points=points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 8}, "lies at points"),
        ({"periodic": True}, "no axis that could wrap"),
        ({"method": "stencil"}, "data at points"),
        ({"recipe": jp.piano.Recipe(backbone="fno")}, "needs a grid"),
        ({"recipe": jp.piano.Recipe(encoder="regression")}, "needs a grid"),
        ({"validation": jp.Trajectories(waves(2).values, "n t p c", points=XY + 0.01)}, "point 0 lies at"),
    ],
)
def test_what_needs_a_grid_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jp.piano.fit(waves(8), window=4, **options)


def test_slices_depend_neither_on_the_order_of_points_nor_on_padding():
    network, generator = SliceOperator(2, 4, 2, slices=5, depth=1, masked=True), np.random.default_rng(0)
    x = np.float32(np.dstack([generator.normal(size=(1, 30, 1)), np.ones((1, 30, 1)), XY[None] - 0.5]))
    shapes = jax.eval_shape(network.init, jax.random.key(0), x)
    weights = jax.tree.map(lambda leaf: np.float32(generator.normal(0, 0.5, leaf.shape)), shapes)
    apply, order = jax.jit(network.apply), generator.permutation(30)
    padded = apply(weights, np.pad(x[:, order], [(0, 0), (0, 7), (0, 0)]))
    np.testing.assert_allclose(padded[:, :30], np.asarray(apply(weights, x))[:, order], atol=1e-4)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".xdmf"])
def test_numbered_files_are_frames_and_each_name_is_a_run(suffix):
    write_frames([f"out/a_{k}{suffix}" for k in (9, 10, 11)], [1, 2, 3])
    write_frames([f"out/b_{k}{suffix}" for k in (9, 10)], [4, 5])
    data = jp.read_trajectories("out")
    assert (data.channels, data.lengths.tolist(), data.times) == (["p", "u[0]", "u[1]"], [3, 2], None)
    np.testing.assert_allclose(data.values[0], expected([1, 2, 3]))
    np.testing.assert_allclose(data.points, XY)


def test_a_missing_number_is_a_gap_and_a_decimal_one_is_refused():
    write_frames([f"a{k}.vtu" for k in (0, 10, 30)], [1, 2, 3])
    assert jp.read_trajectories("a*.vtu").times.tolist() == [0, 10, 30]
    write_frames([f"b{k}.vtu" for k in (0, 10, 20)], [1, 2, 3])
    assert jp.read_trajectories("*.vtu").times.tolist() == [[0, 10, 30], [0, 10, 20]]
    write_pvd("b.pvd", ["b0.vtu", "b10.vtu"], [0, 1])
    with pytest.raises(ValueError, match=r"Only one of .* has a time"):
        jp.read_trajectories(["b.pvd", "a0.vtu", "a10.vtu"])
    write_frames(["t_0.25.vtu", "t_0.5.vtu"], [1, 2])
    with pytest.raises(ValueError, match="may end in a time"):
        jp.read_trajectories("t_*.vtu")


def test_a_list_gives_the_frames_their_times():
    write_frames(names := ["f/z.vtu", "f/a.vtu"], times := [0.5, 0.25])
    write_pvd("run.pvd", ["f\\z.vtu", "f/a.vtu"], times)
    files = [{"name": name, "time": time} for name, time in zip(names, times, strict=True)]
    Path("run.vtu.series").write_text(json.dumps({"files": files}))
    data = jp.read_trajectories(".", variable="p")
    assert data.times.tolist() == [0.25, 0.5]
    np.testing.assert_allclose(data.values, [expected([0.25, 0.5])[..., :1]] * 2)
    write_pvd("unknown.pvd", names, ["nan", 0])
    with pytest.raises(ValueError, match="a time that is not finite"):
        jp.read_trajectories("unknown.pvd")
    write_pvd("parts.pvd", names, [0, 0])
    with pytest.raises(ValueError, match="parts of a parallel run"):
        jp.read_trajectories("parts.pvd")


def xdmf_series(collections):
    """Each collection is (name, [(time, nodes, values)]), with a mesh in every frame."""

    def item(array, kind="Float"):
        shape, numbers = " ".join(map(str, array.shape)), " ".join(map(str, array.ravel()))
        form = f'DataType="{kind}" Precision="8" Format="XML" Dimensions="{shape}"'
        return f"<DataItem {form}>{numbers}</DataItem>"

    def grid(name, time, nodes, values):
        return (
            f'<Grid GridType="Uniform"><Topology Type="Triangle">{item(CELLS[0][1], "Int")}</Topology>'
            f'<Geometry GeometryType="XY">{item(nodes)}</Geometry><Time Value="{time}"/>'
            f'<Attribute Name="{name}" Center="Node">{item(values)}</Attribute></Grid>'
        )

    opening = '<Grid GridType="Collection" CollectionType="Temporal">'
    parts = [
        opening + "".join(grid(name, *own) for own in frames) + "</Grid>" for name, frames in collections
    ]
    Path("run.xdmf").write_text(f'<Xdmf Version="3.0"><Domain>{"".join(parts)}</Domain></Xdmf>')
    return "run.xdmf"


def test_an_xdmf_series_is_read_whether_its_fields_lie_together_or_apart():
    with meshio.xdmf.TimeSeriesWriter("together.xdmf") as writer:
        writer.write_points_cells(XY, CELLS)
        for time in 0.5, 1.0:
            writer.write_data(time, point_data=fields(time))
    together = jp.read_trajectories(".")
    apart = xdmf_series([(name, [(t, XY, fields(t)[name]) for t in (0.5, 1.0)]) for name in "pu"])
    for data in together, jp.read_trajectories(apart):
        assert data.times.tolist() == [0.5, 1.0]
        np.testing.assert_allclose(data.values[0], expected([0.5, 1.0]))


def test_a_mesh_that_changes_is_refused_with_its_frame():
    write_frames(["a0.vtu", "a1.vtu", "a2.vtu"], [0, 0, 1], lambda time: NODES * (1 + 0.01 * time))
    with pytest.raises(ValueError, match=r"mesh changes between a0\.vtu and a2\.vtu: point 0"):
        jp.read_trajectories("a*.vtu")
    with pytest.raises(ValueError, match=r"mesh changes between .* at the time 1: point 0"):
        jp.read_trajectories(xdmf_series([("p", [(t, XY + t, XY[:, 0]) for t in (0, 1)])]))


def test_a_damaged_or_missing_frame_is_named():
    write_frames(["a0.vtu", "a1.vtu"], [0, 1])
    Path("a1.vtu").write_bytes(Path("a1.vtu").read_bytes()[:500])
    write_pvd("run.pvd", ["a0.vtu", "a2.vtu"], [0, 1])
    for path, name in ("a*.vtu", "a1"), ("run.pvd", "a2"):
        with pytest.raises(ValueError, match=rf"{name}\.vtu cannot be read"):
            jp.read_trajectories(path)


def test_fields_of_cells_lie_at_their_centres_and_return_to_the_cells():
    centres = XY[CELLS[0][1]].mean(axis=1)
    for k in range(2):
        meshio.Mesh(NODES, CELLS, cell_data={"T": [centres[:, 0] + k]}).write(f"a{k}.vtu")
    data = jp.read_trajectories("a*.vtu")
    np.testing.assert_allclose(data.points, centres)
    data.following(data.values + 2).export("next.pvd")
    frame = meshio.read("next_frames/run0_0001.vtu")
    np.testing.assert_array_equal(frame.cells[0].data, CELLS[0][1])
    np.testing.assert_allclose(frame.cell_data["T"][0], centres[:, 0] + 3)


def test_stations_and_arrays_of_points_are_read_from_other_files():
    data = waves(2)
    data.to_xarray().to_netcdf("own.nc")
    np.savez("arrays.npz", h=data.values[..., 0], points=XY)
    places = {"lon": ("station", XY[:, 0]), "lat": ("station", XY[:, 1])}
    stations = xr.DataArray(data.values[..., 0], places, ("run", "time", "station"))
    arrays = jp.read_trajectories("arrays.npz", variable="h", axes="n t p")
    for own in jp.read_trajectories("own.nc"), jp.read_trajectories(stations), arrays:
        np.testing.assert_array_equal(own.points, XY)
        np.testing.assert_array_equal(own.values, data.values)
    assert "at 30 points" in str(arrays.inspect())
    with pytest.raises(ValueError, match="The points change"):
        jp.read_trajectories([stations, stations.assign_coords(lon=stations["lon"] + 0.1)])
    with pytest.raises(ValueError, match="lies at points"):
        jp.discover(data)
