"""The commands, examples and experiments of the solving half."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxpde as jp
from jaxpde.cli import demo_pinn, demo_solve

ROOT = Path(__file__).parent.parent.parent
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_solve_writes_the_cantilevers_exact_deflection(python, tmp_path, devices):
    done = python("-m", "jaxpde", "solve", EXAMPLES / "beam.py", "--out", tmp_path, "--devices", devices)
    table = pd.read_csv(tmp_path / "solution.csv")
    x = table["x"]
    np.testing.assert_allclose(table["w"], -5e3 * x**2 * (54 - 12 * x + x**2) / (24 * 1.6e6), atol=1e-7)
    assert "Converged" in done.stdout and (tmp_path / "solution.png").exists()
    assert jp.load(tmp_path / "solution").report.converged


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "must set `problem"),
        ("x = (", "SyntaxError"),
        ("x = 1\ny = z", "line 2: NameError"),
        (None, "not a file"),
    ],
)
def test_a_faulty_file_ends_in_one_line(python, tmp_path, text, message):
    if text:
        (tmp_path / "mine.py").write_text(text)
    done = python("-m", "jaxpde", "solve", tmp_path / "mine.py", "--out", tmp_path, check=False)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.slow
def test_the_plate_example_finds_the_conductivity_behind_its_readings():
    problem = runpy.run_path(EXAMPLES / "plate.py")["problem"]
    solution = jp.solve(problem, progress=False)
    assert abs(solution.coefficients["k"] - 45) < 3 * solution.standard_errors["k"] < 0.5


@pytest.mark.slow
def test_the_burgers_example_matches_the_reference(reference_data, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["burgers.py", str(reference_data / "pinn" / "burgers_shock.mat")])
    runpy.run_path(str(EXAMPLES / "burgers.py"), run_name="__main__")
    assert float(re.search(r"L2 error: (\S+)", capsys.readouterr().out)[1]) < 1e-8


def test_the_demo_solves_burgers_and_prints_its_true_error(tmp_path, capsys):
    (figure,) = demo_solve.run(tmp_path, progress=False, tolerance=1e-4)
    assert (
        figure.exists() and 0 < float(re.search(r"exact solution: (\S+)", capsys.readouterr().out)[1]) < 1e-4
    )


def test_solve_takes_readings_and_a_tolerance(python, tmp_path):
    readings = pd.read_csv(EXAMPLES / "plate_probes.csv", comment="#").set_axis(["x", "y", "probe"], axis=1)
    readings.to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    options = "--observations", tmp_path / "log.csv", "--column", "T=probe", "--tolerance", "1e-4"
    done = python("-m", "jaxpde", "solve", EXAMPLES / "plate.py", "--out", tmp_path / "out", *options)
    value, error = map(float, re.search(r"k = (\S+) \+/- (\S+)", done.stdout).groups())
    assert abs(value - 45) < 3 * error < 0.5 and "1.0e-04" in done.stdout


def test_the_demo_trains_from_the_shipped_start(tmp_path, capsys):
    (figure,) = demo_pinn.run(tmp_path, progress=False, steps=20)
    assert figure.stat().st_size > 10_000 and len(set(re.findall(r"MAE (\S+)", capsys.readouterr().out))) == 2


@pytest.mark.slow
def test_the_helmholtz_experiment_writes_its_result(python, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    python("-m", "experiments.lein_helmholtz", "--preset", "smoke", "--runs", tmp_path, "--results", tmp_path)
    figures = json.loads((tmp_path / "lein_helmholtz" / "smoke-seed0.json").read_text())["figures"]
    assert figures["learned"]["mae"] > 0.3 and not figures["xavier"]["converged"]
