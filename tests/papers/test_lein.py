import importlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
from experiments.lein_wake_data import CELLS

import jaxpde as jp
from experiments import cells, lein_report, lein_tuning, pages
from experiments.lein import fits, wakes
from experiments.lein.families import CONVECTION
from experiments.lein.methods import AS_SHIPPED, TUNED, chosen_weight
from experiments.results import RESULTS


@pytest.mark.parametrize("reynolds", CELLS)
def test_each_wake_sheds_at_the_published_rate_and_obeys_the_equations(reynolds):
    wake = wakes.load(reynolds)
    assert wake.strouhal == pytest.approx(wakes.expected_strouhal(reynolds), rel=0.05)
    advection, viscosity = wakes.fitted_coefficients(wake)
    assert advection == pytest.approx(1, abs=0.001)
    assert viscosity * reynolds == pytest.approx(1, abs=0.005)


def test_the_wakes_take_under_8_mb():
    assert sum(path.stat().st_size for path in wakes.SAMPLES.iterdir()) < 8e6


def test_the_fit_of_coefficients_recovers_those_of_a_taylor_green_vortex():
    t, x, y = np.ogrid[0:1:17j, 0:2:21j, 0:3:25j]
    decay = np.exp(-2 * 0.03 * t)
    u, v = np.cos(x) * np.sin(y) * decay, -np.sin(x) * np.cos(y) * decay
    p = -(np.cos(2 * x) + np.cos(2 * y)) / 4 * decay**2
    axes = {"t": t.ravel(), "x": x.ravel(), "y": y.ravel()}
    vortex = jp.solvers.Wake(reynolds=1, strouhal=0, u=u, v=v, p=p, **axes)
    assert wakes.fitted_coefficients(vortex) == pytest.approx((1, 0.03), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "only"),
    [
        ("lein_wake_data", "re100"),
        ("lein_tuning", "45-vanilla-weight0.1"),
        ("lein_convection", "45-dynamic-tuning"),
        ("lein_tables", "zero"),
        ("lein_sensitivity", "50-dynamic"),
        ("lein_ablation", "70-lein-full-seed0"),
        ("lein_wakes", "zero"),
        ("lein_collapses", "80-ungated"),
    ],
)
def test_an_experiment_runs_a_cell_of_its_smoke_preset_and_reports_it(tmp_path, capsys, name, only):
    experiment = importlib.import_module(f"experiments.{name}")
    arguments = ["--preset", "smoke", "--runs", str(tmp_path), "--only", only]
    cells.main(name, experiment.cells, experiment.report, arguments)
    printed = capsys.readouterr().out
    written = list((tmp_path / "results").rglob("*.json"))
    assert len(written) == printed.count("Running") > 0 and "nan" not in printed
    figures = json.loads(written[0].read_text())["figures"]
    assert (f"{figures['mae']:.4f}" if "mae" in figures else f"{figures['strouhal']:.3f}") in printed


def test_fits_trained_at_once_score_as_they_do_alone(tmp_path, monkeypatch):
    def errors(at_once):
        monkeypatch.setattr(fits, "trains_at_once", lambda: at_once)
        job = cells.Job("smoke", *[tmp_path / str(at_once)] * 4)
        listed = fits.over(fits.Fit(job, CONVECTION, None, "dynamic", "reduced"), "case", (50, 60))
        return [cell.measure()["mae"] for cell in fits.cells_of(listed)]

    assert errors(True) == pytest.approx(errors(False), rel=1e-3)


def test_a_start_given_the_rules_weight_equals_the_shipped_one_in_the_same_folder_of_runs(tmp_path):
    job = cells.Job("smoke", *[tmp_path] * 4)
    given, shipped = (fits.Fit(job, CONVECTION, 45, "lein", weight=weight).start() for weight in (0.03, None))
    assert given.history["loss"] == pytest.approx(shipped.history["loss"])


def test_the_data_loss_keeps_its_digits_beside_a_huge_residual(tmp_path):
    fit = fits.Fit(cells.Job("smoke", *[tmp_path] * 4), CONVECTION, 70, "dynamic")
    fit.errors_file.parent.mkdir(parents=True, exist_ok=True)
    fit.errors_file.write_text("2 0.4\n")
    terms = {
        "residual": np.float32([1e3] * 2),
        "start": np.float32([1e-6] * 2),
        "ends": np.float32([2e-6] * 2),
    }
    curves = fit.curves(SimpleNamespace(history={"loss": sum(terms.values()), **terms}))
    assert list(curves["data loss"]) == pytest.approx([3e-6])


@pytest.mark.parametrize("family", lein_tuning.FAMILIES, ids=lambda family: family.kind)
def test_every_baseline_uses_the_best_weight_that_it_tried(tmp_path, family):
    job = cells.Job("cpu", tmp_path, RESULTS, tmp_path, tmp_path)
    for method in sorted({*TUNED} - {*AS_SHIPPED}):
        best = min(lein_tuning.tries(job, family, method), key=lambda fit: fit.figures()["mae"])
        assert chosen_weight(family.kind, method) == best.weight


def test_the_published_tables_are_those_of_the_result_files(tmp_path):
    for page in (path.read_text(encoding="utf-8") for path in lein_report.PAGES):
        assert pages.BLOCK.search(page) and pages.rewritten(page, tmp_path) == page
