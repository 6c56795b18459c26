import importlib
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxpde as jp
from experiments import COMMANDS, cells, pages, piano_report
from experiments.piano.scores import forecast_errors

WEATHER = ["piano_era5", "piano_weather"]
FOUND = {path.stem for folder in COMMANDS for path in folder.glob("piano_*.py")}
EXPERIMENTS = sorted(FOUND - {"piano_report", *WEATHER}) + WEATHER


@pytest.mark.slow
def test_every_experiment_runs_its_smoke_preset_and_reports_its_cells(tmp_path, capsys, request):
    """In one test, since they share models and compilations."""
    for name in EXPERIMENTS:
        arguments = ["--preset", "smoke", "--runs", str(tmp_path)]
        if name in WEATHER:  # the last, which skip without their data
            arguments += ["--data", str(request.getfixturevalue("reference_data"))]
        experiment = importlib.import_module(f"experiments.{name}")
        cells.main(name, experiment.cells, experiment.report, arguments)
        printed = capsys.readouterr().out
        written = [path for path in (tmp_path / "results").rglob("*.json") if name in str(path)]
        assert len(written) == printed.count("Running") > 0 and "nan" not in printed
        assert set(json.loads(written[0].read_text())) == {
            "settings",
            "figures",
            "seconds",
            "commit",
            "hardware",
        }


@pytest.mark.slow
def test_umap_orders_a_curve():
    angle = np.random.default_rng(0).uniform(0, 4, 60)
    found = jp.piano.analysis.umap(np.column_stack([np.cos(angle), np.sin(angle), 0 * angle]), 1)
    assert jp.piano.analysis.correlations(found, angle)["rank"] > 0.95


def test_shards_cover_each_cell_once_and_finished_cells_are_skipped_unless_their_settings_differ(tmp_path):
    ran = []

    def run(shard, size=1):
        listed = [cells.Cell(f"c{i}", {"size": (size,)}, lambda i=i: ran.append(i) or {}) for i in range(7)]
        cells.main("", lambda job: listed, str, ["--runs", str(tmp_path), "--shard", shard])

    run("1/3")
    assert ran == [1, 4]
    for shard in "2/3", "3/3", "0/3", "1/1":
        run(shard)
    assert sorted(ran) == list(range(7))
    with pytest.raises(SystemExit, match="2"):
        run("1/1", size=2)


def test_errors_are_split_at_the_end_of_the_training_domain():
    values = 1 + np.random.default_rng(0).random((2, 60, 5, 4, 1))

    class Scaled:
        def forecast(self, history, frames):
            return values[:, 20:] * np.repeat([1.1, 1.5], [30, 10])[:, None, None, None]

    errors = forecast_errors(Scaled(), jp.Trajectories(values, "n t x y c"), 50)
    assert list(errors.values()) == pytest.approx([0.1, 0.1, 0.5, 0.5])


def test_the_published_tables_are_those_of_the_result_files(tmp_path):
    for page in (path.read_text(encoding="utf-8") for path in piano_report.PAGES):
        assert pages.BLOCK.search(page) and pages.rewritten(page, tmp_path) == page


def test_no_experiment_imports_the_benchmarks():
    sources = list(Path(cells.__file__).parent.rglob("*.py"))
    imports = re.compile(r"^ *(from|import) benchmarks", re.MULTILINE)
    assert sources and not [path for path in sources if imports.search(path.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", ["piano.md", "lein-pinn.md"])
def test_the_map_of_a_paper_names_files_that_exist(page):
    text = (pages.DOCS / page).read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w/.]*)`", text.split("## From the paper to the code")[1].split("##")[0])
    root = Path(jp.__file__).parent
    assert len(paths) > 5 and all((root / path).exists() for path in paths if path != "jaxpde/")


@pytest.mark.slow
def test_the_tutorial_finds_what_it_says(tmp_path):
    names = runpy.run_path(pages.DOCS / "run_forecasting_tutorial.py")["run"](tmp_path)
    model, history = names["model"], names["history"]
    assert names["errors"]["skill"].min() > 0.85 and len(list(tmp_path.glob("*.png"))) == 2
    assert np.median(model.novelty(history)) < 1 < np.median(model.novelty(1000 * history.values))
