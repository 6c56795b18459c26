"""Channels that are given and not forecast."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxpde as jp
from jaxpde.cli.files import read_inputs
from jaxpde.cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")


@pytest.fixture(scope="module")
def fresh(rods):
    return rods(5, seed=1)


def test_a_forecast_follows_its_input_and_leaves_it_out(driven, fresh):
    power, truth = fresh.values[:, 4:, :, :1], fresh.values[:, 4:, :, 1:]
    found = driven.forecast(fresh[:, :4], 20, inputs=power)
    assert driven.inputs == ["power"] and found.shape == truth.shape
    assert jp.metrics.relative_l2(found - 300, truth - 300) < 0.02
    assert (
        jp.metrics.relative_l2(driven.forecast(fresh[:, :4], 20, inputs=2 - power) - 300, truth - 300) > 0.1
    )


def test_every_form_of_the_future_gives_the_same_forecast(driven, fresh):
    history, power = fresh[:1, :4], fresh.values[:1, 4:, :, :1]
    expected = driven.forecast(history, 8, inputs=power[:, :8])
    for future in (
        power,
        power[:, :, :1],
        {"power": power[0, :, 0, 0]},
        {"power": power[..., 0]},
        fresh[:1, 4:],
    ):
        np.testing.assert_array_equal(driven.forecast(history, 8, inputs=future), expected)


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "driven by power, and needs their future"),
        (np.ones((5, 7, 14, 1)), r"needs \(5, 8, 14, 1\)"),
        (np.ones((5, 8, 14)), r"needs \(5, 8, 14, 1\)"),
        ({"power": np.ones((8, 14))}, r"needs \(5, 8, 14\)"),
        ({"watts": 1}, "driven by"),
        (np.full((5, 8, 14, 1), np.nan), "NaN"),
    ],
)
def test_a_future_that_is_missing_or_unclear_is_refused(driven, fresh, future, message):
    with pytest.raises(ValueError, match=message):
        driven.forecast(fresh[:, :4], 8, inputs=future)


def test_inputs_that_a_model_or_its_data_lack_are_refused(model, waves, fresh):
    with pytest.raises(ValueError, match="without inputs"):
        model.forecast(waves[:1, :4], 4, inputs=np.ones((1, 4, 15, 1)))
    with pytest.raises(ValueError, match="no channel 'watts'"):
        jp.piano.fit(fresh, window=4, inputs="watts")
    with pytest.raises(ValueError, match="nothing to forecast"):
        jp.piano.fit(fresh, window=4, inputs=["power", "T"])


def test_the_gradient_in_the_input_is_that_of_finite_differences(driven, fresh):
    history, power = fresh.values[:1, :4], np.float32(fresh.values[0, 4:10, 0, 0])

    def rise(own):
        return (driven.function(history, 6, inputs={"power": own})[0, -1, 7, 0] - 300).sum()

    expected = driven.forecast(history, 6, inputs={"power": power})[0, -1, 7, 0] - 300
    value, slope = jax.jit(jax.value_and_grad(rise))(power)
    differences = [
        (rise(power + 0.05 * own) - rise(power - 0.05 * own)) / 0.1 for own in np.eye(6, dtype="f")
    ]
    np.testing.assert_allclose(value, expected, atol=1e-3)
    np.testing.assert_allclose(slope, differences, atol=5e-3)


def test_scores_take_the_inputs_from_the_data_and_name_the_channels(driven, fresh, tmp_path):
    driven.save(tmp_path / "model")
    table = jp.load(tmp_path / "model").evaluate(fresh, 4)
    assert table["name"].tolist() == ["T"] * 4 and table["skill"].min() > 0.9


def test_the_commands_take_inputs_by_name_and_write_bounds(rods, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, hours = rods(1, frames=200).values[0], pd.date_range("2024-01-01", periods=200, freq="h")
    variables = {"T": (("time", "x"), values[..., 1]), "other": (("time", "x"), 0 * values[..., 1])}
    log = xr.Dataset(variables | {"power": ("time", values[:, 0, 0])}, {"time": hours, "x": np.arange(14.0)})
    log.to_netcdf("log.nc")
    log[["power"]].isel(time=slice(185, None)).to_netcdf("plan.nc")
    log[["power"]].isel(time=slice(191, None)).to_netcdf("late.nc")
    log["power"][190:].to_dataframe().to_csv("plan.csv")

    def run(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    options = "--window 4 --invariant none --steps 20 --no-progress --periodic none"
    assert "Periodic axes: none" in run(f"train log.nc --variable T --input power {options} --out model")
    data = jp.read_trajectories("log.nc", variable=["T", "power"])
    history, future = data[:, 186:190], {"power": values[190:, 0, 0]}
    expected = jp.load("model").forecast(history, 6, inputs=future)
    low, _ = jp.load("model").interval(history, 6, inputs=future)
    forecast = "forecast model log.nc --time :190 --frames 6 --out next.nc"
    for source in "log.nc", "plan.nc", "plan.csv --figure next.png":
        run(f"{forecast} --inputs {source}")
        written = jp.read_trajectories("next.nc")
        np.testing.assert_allclose(written.values, expected)
        assert written.channels == ["T"] and (written.times == hours[190:196]).all()
        np.testing.assert_allclose(xr.load_dataset("next.nc")["T_low"], low[0, ..., 0])
    assert (tmp_path / "next.png").exists()
    with pytest.raises(ValueError, match="no frame for step 1"):
        run(f"{forecast} --inputs late.nc")
    with pytest.raises(ValueError, match="needs their future"):
        run(forecast)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("power\n0.5\n2\n\n", [0.5, 2]),
        ("\ufeffframe, power\r\n1, 0.5\r\n2, 2\r\n", [0.5, 2]),
        ("frame,power\n1,\n2,2\n", "no number in row 2"),
        ("power\n0.5\n\n2\n", "no number in row 3"),
        ("power\n0,5\n2\n", "decimal points"),
        ("frame;power\n1;2\n", "commas between"),
    ],
)
def test_no_row_of_a_plan_is_dropped_or_cut(driven, tmp_path, text, expected):
    (tmp_path / "plan.csv").write_text(text, encoding="utf-8")
    if isinstance(expected, list):
        assert read_inputs(driven, tmp_path / "plan.csv", None)["power"].tolist() == expected
        return
    with pytest.raises(ValueError, match=expected):
        read_inputs(driven, tmp_path / "plan.csv", None)
