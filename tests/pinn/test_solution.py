"""Evaluating, exporting, storing and resuming."""

import json
import runpy
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxpde as jp

FIXTURES = Path(__file__).parent.parent / "fixtures" / "pinn-0.1"

RUN = """
import sys, numpy as np, jaxpde as jp
t = np.linspace(0.1, 2, 15)
problem = jp.Problem(
    jp.Box(t=(0, 2)), "u", lambda at, c: at.u_t + c["rate"] * at.u, coefficients={"rate": jp.Unknown(1)},
    observations={"t": t, "u": np.exp(-2 * t) + 0.01 * np.sin(50 * t)},
)
def solve(steps, folder=None, seed=3):
    recipe = jp.pinn.Recipe(hidden=(6, 6), steps=steps)
    return jp.pinn.solve(problem, recipe=recipe, seed=seed, checkpoint_dir=folder, progress=False)
if __name__ == "__main__":
    solve(30, sys.argv[1])
"""


@pytest.mark.slow
def test_a_run_begun_in_another_process_resumes_to_the_unbroken_result(python, tmp_path):
    (tmp_path / "run.py").write_text(RUN)
    python(tmp_path / "run.py", tmp_path / "checkpoints")
    solve = runpy.run_path(tmp_path / "run.py")["solve"]
    unbroken, resumed = solve(70), solve(70, tmp_path / "checkpoints")
    assert resumed.coefficients == unbroken.coefficients and resumed.report.steps == 70
    np.testing.assert_array_equal(resumed.history["loss"], unbroken.history["loss"])
    with pytest.raises(ValueError, match="seed was 3"):
        solve(70, tmp_path / "checkpoints", seed=4)


@pytest.fixture(scope="module")
def stored():
    return jp.load(FIXTURES / "solution")


def test_what_the_first_release_stored_still_loads(stored):
    answers = json.loads((FIXTURES / "answers.json").read_text())
    found = stored(x=answers["x"], y=answers["y"])
    for name in "T", "source":
        np.testing.assert_allclose(found[name], answers[name], rtol=1e-12)
    assert stored.coefficients["level"] == pytest.approx(answers["level"], rel=1e-12)
    assert stored.standard_errors["level"] == answers["standard error"]
    start = jp.load(FIXTURES / "start")
    solution = jp.pinn.solve(jp.equations.convection(beta=2), init=start, max_seconds=1e-3, progress=False)
    assert solution(x=1, t=0.3)["u"] == pytest.approx(np.sin(1 - 0.6), abs=1e-3)


def test_a_saved_solution_gives_the_same_answers_in_a_new_process(stored, python, tmp_path):
    stored.save(tmp_path / "copy")
    script = f"import jaxpde as jp; print(jp.load({str(tmp_path / 'copy')!r})(x=0.9, y=0.1)['T'].item())"
    assert float(python("-c", script).stdout) == stored(x=0.9, y=0.1)["T"]


def test_arguments_broadcast_in_float64(stored):
    values = stored(x=np.array([[0.9], [0.9 + 1e-12]]), y=[0.1, 0.2, 0.3])["T"]
    assert values.shape == (2, 3) and values.dtype == np.float64 and (values[0] != values[1]).all()
    slope = (stored(x=0.9 + 1e-6, y=0.1)["T"] - stored(x=0.9 - 1e-6, y=0.1)["T"]) / 2e-6
    assert stored.derivative("T", "x", x=0.9, y=0.1) == pytest.approx(slope, rel=1e-5)
    with pytest.raises(ValueError, match="'y' is missing"):
        stored(x=0.9)


def test_exports_hold_the_solution_and_leave_out_the_hole(stored, tmp_path):
    stored.export(tmp_path / "out.csv", points=11)
    stored.export(tmp_path / "out.npz", points=11)
    table, archive = pd.read_csv(tmp_path / "out.csv"), np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(table["T"], stored(x=table["x"], y=table["y"])["T"], rtol=1e-12)
    assert np.hypot(table["x"] - 0.5, table["y"] - 0.5).min() > 0.24
    assert np.isnan(archive["T"][5, 5]) and np.isfinite(archive["T"]).sum() == len(table)
    assert archive["T"][9, 1] == pytest.approx(stored(x=archive["x"][9], y=archive["y"][1])["T"])


def test_a_plot_shows_the_solutions_values(stored, tmp_path):
    x, values = stored.plot(tmp_path / "line.png", y=0.1).axes[0].lines[0].get_data()
    np.testing.assert_allclose(values, stored(x=x, y=0.1)["T"])
    image = stored.plot(tmp_path / "map.png").axes[0].collections[0].get_array()
    assert image[40, 360] == pytest.approx(stored(x=0.9, y=0.1)["T"]) and image.mask[200, 200]
    with pytest.raises(ValueError, match="'z'"):
        stored.plot(z=1)


def test_names_stay_text_in_an_archive_and_in_figures(stored, tmp_path):
    names = replace(stored.ansatz.names, fields=("file",))
    renamed = replace(stored.approximation, ansatz=stored.ansatz.replace(names=names))
    replace(stored, approximation=renamed).export(tmp_path / "out.npz", x=[0.9], y=[0.1])
    assert np.load(tmp_path / "out.npz")["file"].item() == stored(x=0.9, y=0.1)["T"]
    name = "$x_{$"
    for figure in (
        jp.plot.loss_curves({name: {name: [1, 2]}}, [name]),
        jp.plot.spectra({name: [1, 2]}),
        jp.plot.box_plots({name: {name: [1, 2]}}),
    ):
        figure.draw_without_rendering()
        assert figure.axes[0].get_legend().get_texts()[0].get_text() == r"\$x_{\$"


def test_a_huge_grid_is_refused_before_it_is_allocated(stored, tmp_path):
    tracemalloc.start()
    with pytest.raises(ValueError, match="1,000,000,000"):
        stored.export(tmp_path / "out.csv", points=10**9, y=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7
