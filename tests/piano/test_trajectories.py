import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, strategies

import jaxpde as jp
from jaxpde.data.readers import write_netcdf

VALUES = np.arange(2 * 3 * 4 * 5 * 6, dtype=np.float32).reshape(2, 3, 4, 5, 6)


@given(strategies.permutations(range(5)))
def test_any_order_of_axes_gives_the_same_values(order):
    data = jp.Trajectories(VALUES.transpose(order), " ".join("ntxyc"[axis] for axis in order))
    np.testing.assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize("convert", [jnp.asarray, np.ndarray.tolist, np.int16, lambda a: a.astype(">f4")])
def test_any_real_array_becomes_floats_with_n_and_c_added(convert):
    values = jp.Trajectories(convert(VALUES[0, :, :, 0, 0]), "t x").values
    assert values.dtype in (np.float32, np.float64)
    np.testing.assert_array_equal(values, VALUES[:1, :, :, 0, :1])


def test_masked_entries_become_nan():
    assert np.isnan(jp.Trajectories(np.ma.masked_equal(VALUES, 7), "ntxyc").values).sum() == 1


@pytest.mark.parametrize(
    ("axes", "message"),
    [("n t x", "names 3 axes"), ("n t x x c", "repeats"), ("n x y z c", "no time"), ("batch", "other than")],
)
def test_wrong_axes_are_explained(axes, message):
    with pytest.raises(ValueError, match=message):
        jp.Trajectories(VALUES, axes)


def test_a_complex_field_becomes_two_channels():
    values = jp.Trajectories((VALUES + 2j * VALUES).T, "cyxtn").values
    np.testing.assert_array_equal(values[..., ::2], VALUES, strict=True)
    np.testing.assert_array_equal(values[..., 1::2], 2 * VALUES)


def test_selection_keeps_axes_and_parameters():
    data = jp.Trajectories(VALUES, "ntxyc", parameters={"nu": [0.1, 0.2]})[-1, 1:]
    np.testing.assert_array_equal(data.values, VALUES[1:, 1:])
    assert data.parameters["nu"].tolist() == [0.2]


def test_npy_needs_its_axes_and_is_never_unpickled(tmp_path):
    path = tmp_path / "runs.npy"
    np.save(path, VALUES.T)
    np.testing.assert_array_equal(jp.read_trajectories(path, axes="c y x t n").values, VALUES)
    with pytest.raises(ValueError, match=r"\(6, 5, 4, 3, 2\)"):
        jp.read_trajectories(path)
    np.save(path, np.array([{}]))
    with pytest.raises(ValueError, match="not a NumPy array of numbers"):
        jp.read_trajectories(path, axes="t x")


def test_netcdf_keeps_values_and_parameters(tmp_path):
    write_netcdf(jp.Trajectories(VALUES, "ntxyc", parameters={"nu": [0.1, 0.2]}), tmp_path / "runs.nc")
    data = jp.read_trajectories(tmp_path / "runs.nc")
    np.testing.assert_array_equal(data.values, VALUES)
    assert data.parameters["nu"].tolist() == [0.1, 0.2]


def test_netcdf_asks_where_it_cannot_know(tmp_path):
    path, field = tmp_path / "two.nc", (("a", "b"), VALUES[0, :, :, 0, 0])
    xr.Dataset({"u": field, "v": field}).to_netcdf(path)
    with pytest.raises(ValueError, match="one of: u, v"):
        jp.read_trajectories(path)
    with pytest.raises(ValueError, match="Choose from: u, v"):
        jp.read_trajectories(path, variable="w")
    with pytest.raises(ValueError, match="'a': 3, 'b': 4"):
        jp.read_trajectories(path, variable="u")
    assert jp.read_trajectories(path, variable="u", axes="x t").values.shape == (1, 4, 3, 1)


def test_missing_and_damaged_files(tmp_path, monkeypatch):
    path = tmp_path / "runs.nc"
    with pytest.raises(FileNotFoundError, match=r"runs\.nc"):
        jp.read_trajectories(path)
    path.write_text("not NetCDF")
    with pytest.raises(ValueError, match="could not be opened"):
        jp.read_trajectories(path)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"pip install .\.\[netcdf\]"):
        jp.read_trajectories(path)


def test_metrics():
    prediction, truth = np.array([[3.0, 0.0], [0.0, 0.0]]), np.array([[3.0, 4.0], [0.0, 0.0]])
    assert jp.metrics.rmse(prediction, truth) == 2
    assert jp.metrics.relative_l2(prediction, truth, axis=1) == pytest.approx([0.8, 0])
    assert jp.metrics.relative_linf(truth, prediction) == pytest.approx(4 / 3)
    assert jp.metrics.relative_l2(0 * truth, truth) == 1
    with pytest.raises(ValueError, match="same shape"):
        jp.metrics.rmse(prediction[0], truth)
