"""The code in the guides runs, on small budgets, and what is generated is up to date."""

import re
import runpy
import shlex
from functools import partial, partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxpde as jp
from benchmarks.__main__ import PAGE, rewritten
from benchmarks.operators import on_processor_time
from jaxpde.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "benchmarks/*.md", "experiments/*/*.md")
    for page in ROOT.glob(pattern)
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run(page):
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    return names


@pytest.fixture
def small_budgets(monkeypatch, tmp_path):
    def fit(data, fit=jp.piano.fit, **options):
        recipe = jp.piano.Recipe(
            equation=False, backbone="fno", width=8, modes=4, steps=300, encoder_steps=0, unroll=1
        )
        return fit(data, **options | {"recipe": recipe})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        jp.pinn, "solve", partial(jp.pinn.solve, recipe=jp.pinn.Recipe(steps=40, hidden=(8, 8)))
    )
    monkeypatch.setattr(jp.piano, "fit", fit)
    monkeypatch.setattr(jp.piano.Model, "adapt", partialmethod(jp.piano.Model.adapt, steps=2))


def test_the_solving_guide_finds_the_decaying_sine(small_budgets):
    found = run("docs/solving.md")["solution"](x=0.5, t=1)["u"]
    assert found == pytest.approx(np.exp(-0.1 * np.pi**2), abs=1e-6)


def test_the_guide_to_real_problems_prints_what_it_says():
    names = run("docs/real-problems.md")
    assert names["solution"](x=0)["T"] == pytest.approx(301 + 400 / 3)
    assert names["heat"] == pytest.approx(2 * np.pi * 15 * 100 / np.log(5), rel=1e-4)


@pytest.mark.slow
def test_the_guide_to_more_physics_prints_what_it_says():
    names, damped = run("docs/more-physics.md"), np.pi / 2 * np.sqrt(1 - 0.02j)
    assert [mode.coefficients["load"] for mode in names["buckled"]] == pytest.approx(
        [20.19, 59.68], abs=0.005
    )
    assert names["sweep"](x=1.0, k=np.pi / 2)["p"] == pytest.approx(1 / np.cos(damped), rel=1e-3)
    assert names["power"] == pytest.approx(2, rel=1e-4) and names["expanded"].report.converged


@pytest.mark.filterwarnings("ignore:.*unlike the training data")
@pytest.mark.slow
def test_the_forecasting_guide_beats_persistence(small_budgets):
    names = run("docs/forecasting.md")
    values, forecast = names["data"].values[500:], names["forecast"]
    assert np.abs(forecast - values[:, 20:]).mean() < np.abs(values[:, 19:20] - values[:, 20:]).mean()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unlike the training data")
def test_the_guide_to_operators_learns_the_string_and_the_wave(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks("docs/operators.md", "python"):
        with on_processor_time():
            exec(re.sub(r"max_seconds=\d+", "max_seconds=10", code), names)
    assert names["operator"].report.validation_error < names["operator"].report.baseline_error / 2
    np.testing.assert_allclose(
        jp.read_trajectories("next.pvd").values[0, ..., 0], names["values"][36, 4:24], atol=0.2
    )
    assert "backbone='Net(features=4)'" in repr(names["own"])


def test_the_guide_to_laws_prints_what_it_says():
    assert str(run("docs/laws.md")["law"]) == "u_t = -0.5 u_x + 0.1 u_xx"


@pytest.mark.slow
def test_the_guides_commands_forecast_the_day_after_a_file(small_budgets):
    hours, phase = (
        pd.date_range("2019-03-01", periods=744, freq="h"),
        np.add.outer(np.arange(3), np.arange(4)),
    )
    values = 280 + np.sin(np.pi / 12 * np.arange(744)[:, None, None] + phase)
    dimensions = "time", "latitude", "longitude"
    month = xr.Dataset({"t2m": (dimensions, values)}, {"time": hours})
    month.to_netcdf("era5.nc")
    for line in "".join(blocks("docs/forecasting.md", "sh")).splitlines():
        done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    with xr.open_dataset("next.nc") as following:
        np.testing.assert_allclose(following["t2m"].squeeze(), values[:24], atol=0.2)
    assert not Path("jaxpde-cache").exists()

    month.assign(msl=month["t2m"] * 360).to_netcdf("era5_03.nc")
    assert run("docs/files.md")["data"].values.shape == (1, 744, 3, 4, 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_row_of_a_table_has_its_headers_columns(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(encoding="utf-8"), re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table


def test_the_reference_matches_the_docstrings():
    script = runpy.run_path(ROOT / "docs" / "reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run: python docs/reference.py"


def test_the_speeds_match_the_published_results():
    page = PAGE.read_text(encoding="utf-8")
    assert page == rewritten(page, ROOT / "benchmarks/results/speed"), "Run: python -m benchmarks --docs"
