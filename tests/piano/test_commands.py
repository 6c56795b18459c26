"""The trajectory commands, the figures and the experiment, as a user runs them."""

import csv

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from typer.testing import CliRunner

import jaxpde as jp
from jaxpde.cli import files
from jaxpde.cli.main import app
from jaxpde.data.readers import write_netcdf
from jaxpde.plot import forecasts


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run


def test_from_generated_data_to_a_forecast(command):
    command("generate e1 --n 12 --frames 16 --out e1.nc")
    network = "--invariant none --method network --backbone fno --steps 40"
    command(f"train e1.nc --window 4 --time :12 {network} --out runs/model")
    command("forecast runs/model e1.nc --time :12 --out next.npy")
    printed = command("evaluate runs/model e1.nc --time 8: --out errors.csv")

    truth = jp.datasets.generate("e1", n=12, frames=16).values[:, 12:]
    errors = pd.read_csv("errors.csv")
    expected = np.sqrt(np.mean((np.load("next.npy") - truth) ** 2, axis=(0, 2, 3)))
    np.testing.assert_allclose(errors["rmse"], expected, rtol=1e-4)
    assert (errors["rmse"] < errors["persistence_rmse"]).all()
    assert "persistence_rmse" in printed
    with pytest.raises(ValueError, match="no encoder"):
        command("embed runs/model e1.nc --out embeddings.csv")


@pytest.mark.slow
def test_train_makes_its_own_devices_and_gives_the_result_of_one(command, python):
    command("generate e1 --n 6 --frames 12 --out e1.nc")
    train = "train e1.nc --window 4 --invariant none --method network --backbone fno --steps 3"
    command(f"{train} --out alone")
    python("-m", "jaxpde", *f"{train} --out shared --devices 2".split())
    history = jp.read_trajectories("e1.nc")[:, -4:]
    alone, shared = (jp.load(name).forecast(history, 4) for name in ("alone", "shared"))
    np.testing.assert_allclose(shared, alone, atol=1e-4)


def test_from_a_file_with_dates_to_netcdf_pictures_and_an_adapted_model(command, model, waves):
    model.save("model")
    days = pd.date_range("2020-02-20", periods=21)
    coordinates = {"time": days[:17], "x": ("x", np.arange(15) / 2, {"units": "m"})}
    fields = {name: (("time", "x"), waves.values[0, ..., at], {"units": "K"}) for at, name in enumerate("ab")}
    xr.Dataset(fields, coordinates).to_netcdf("one.nc")
    both = "one.nc --variable a --variable b"
    assert "in steps of 1 days" in command(f"inspect {both}")
    for picture in "next.png", "next.gif":
        command(f"forecast model {both} --out next.nc --figure {picture}")
    written = xr.load_dataset("next.nc")
    np.testing.assert_array_equal(written["b"], model.forecast(waves[:1, -4:], 4)[0, ..., 1])
    assert (written.time == days[17:]).all() and (written.x.units, written.a.units) == ("m", "K")
    assert Image.open("next.gif").n_frames == 4 and Image.open("next.png").width > 500
    command(f"embed model {both} --every 6 --out codes.csv --figure codes.png")
    assert pd.read_csv("codes.csv")["frame"].tolist() == [0, 6, 12] and Image.open("codes.png").width > 500
    command(f"adapt model {both} --steps 2 --out adapted")
    assert "periodic_rmse" in command(f"evaluate adapted {both} --period 5")


def test_embed_writes_parameters_and_keeps_their_text_from_running(command, model, waves):
    model.save("model")
    parameters = {"label": ["=1+1", "calm"], "speed": [-0.3, 0.3]}
    write_netcdf(jp.Trajectories(waves.values[:2], "n t x c", parameters=parameters), "waves.nc")
    command("embed model waves.nc --time :4 --out embeddings.csv")
    table = pd.read_csv("embeddings.csv")
    assert table["label"].tolist() == ["'=1+1", "calm"] and table["speed"].tolist() == [-0.3, 0.3]
    np.testing.assert_allclose(table.filter(like="embedding_"), model.embed(waves[:2, :4]), atol=1e-6)


def test_no_line_break_or_semicolon_in_a_parameter_starts_a_formula(tmp_path):
    labels = ["a\r=1", "b\n=1", "c;=1", "\t=1", b"@x", "plain; text"]
    files.write_csv(pd.DataFrame({"=name": labels, "value": -1.5}), tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as stream:
        rows = list(csv.reader(stream))
    assert [row[1] for row in rows[1:]] == ["-1.5"] * len(labels) and rows[-1][0] == "plain; text"
    for separator in ",;":
        with open(tmp_path / "a.csv", newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(("=", "@"))]


def test_a_forecast_of_a_variable_that_netcdf_cannot_name(command, model, waves):
    model.save("model")
    np.savez("damp.npz", **{"%RH": waves.values[0]})
    command("forecast model damp.npz --axes txc --out next.nc")
    written = jp.read_trajectories("next.nc", axes="txc")
    assert written.channels == ["%RH[0]", "%RH[1]"]
    np.testing.assert_array_equal(written.values, model.forecast(waves.values[:1, -4:], 4))


def test_a_sensor_file_with_the_columns_of_a_command_line(tmp_path):
    (tmp_path / "a.csv").write_text("time [s];TC=1;TC2\n0,5;300;301\n")
    given = ["t=time [s]", "T @ x=0.1=TC=1", "T@x=2e-1 = #2"]
    found = files.read_readings(tmp_path / "a.csv", given, decimal=None).select("xt", "T")
    assert [column.tolist() for column in found.values()] == [[0.1, 0.2], [0.5, 0.5], [300, 301]]
    with pytest.raises(ValueError, match="NAME=HEADING"):
        files.read_readings(tmp_path / "a.csv", ["time"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train runs.npy --axes ntxc --window 4 --out runs.npy/model", "Cannot write"),
        ("train runs.npy --axes ntxc --window 4 --out .", "did not write"),
        ("train runs.npy --axes ntxc --window 4 --out m --checkpoint-dir m/c", "its own folder"),
        ("train runs.npy --axes ntxc --time 5 --out model", "START:STOP"),
        ("train runs.npy --axes ntxc --time 50: --out model", "none of the 17 frames"),
        ("train runs.npy --axes ntxc --recipe best --out model", "default, paper"),
        ("forecast model runs.npy --out runs.npy", "overwrite the input"),
        ("generate e1 --out e1.txt", "ends in .nc"),
        ("generate e9 --out e9.nc", "Choose from: e1"),
    ],
)
def test_bad_commands_stop_before_any_work(command, waves, compilations, line, message):
    np.save("runs.npy", waves.values)
    with compilations() as seen, pytest.raises(ValueError, match=message):
        command(line)
    assert not seen


def test_the_forecast_figure_shows_truth_forecast_and_error():
    truth = np.arange(24.0).reshape(2, 3, 4)
    shown = [axes.images[0].get_array() for axes in forecasts.forecast(3 * truth, truth).axes[:3]]
    np.testing.assert_array_equal(shown, [truth[-1], 3 * truth[-1], 2 * truth[-1]])


def test_the_embedding_figure_keeps_distances_in_a_plane():
    (axes,) = forecasts.embedding([[0, 0, 1], [3, 4, 1], [0, 0, 1]], ["a", "b", "a"]).axes
    first, second = (points.get_offsets()[0] for points in axes.collections)
    assert np.linalg.norm(first - second) == pytest.approx(5)
