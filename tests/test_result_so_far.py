"""What `jp.load` makes of the checkpoints of a run that was stopped."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from programs.small_runs import ADAM, GAUSS_NEWTON, PIANO, PROBLEM, X, waves

import jaxpde as jp
from jaxpde.training import loop, storage


@contextmanager
def ctrl_c(stage, step):
    """Stop the call within, once that stage has taken so many steps."""

    def save(keeper, run, after_seconds=0):
        if after_seconds and keeper.stage == stage and run.step >= step:
            raise KeyboardInterrupt
        keep(keeper, run, after_seconds)

    keep = loop._CheckpointWriter.save
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop._CheckpointWriter, "save", save)
        patch.setattr(loop, "_SECONDS_PER_CHUNK", 0)
        yield


@pytest.mark.parametrize(
    "recipe, stage",
    [
        (ADAM, "solve"),
        (replace(GAUSS_NEWTON, steps=200), "solve"),
        pytest.param(replace(ADAM, curriculum=[{"rate": 1.0}]), "task 1", marks=pytest.mark.slow),
        pytest.param(jp.pinn.Recipe(tolerance=1e-30, points=25), "width 28", marks=pytest.mark.slow),
    ],
    ids=["adam", "gauss_newton", "curriculum", "widened"],
)
def test_a_stopped_solve_opens_and_resumes_with_no_time_to_its_furthest_fit(recipe, stage, tmp_path):
    folder = tmp_path / "Project [2024]"
    solve = partial(jp.pinn.solve, PROBLEM, recipe=recipe, checkpoint_dir=folder, progress=False)
    with ctrl_c(stage, 3):
        solve()
    stopped = jp.load(folder)
    stages = [storage.read(each) for each in folder.iterdir()]
    steps = sum(each.description["step"] for each in stages if each.kind == "checkpoint")
    assert not stopped.report.converged and "not finished" in stopped.report.reason
    assert stopped.report.steps == len(stopped.history["loss"]) == steps
    resumed = solve(max_seconds=1e-9)
    assert resumed.report.steps == steps
    np.testing.assert_array_equal(resumed(x=X)["u"], stopped(x=X)["u"])
    assert jp.load(folder).report.reason == resumed.report.reason


def test_a_stopped_start_holds_the_members_reached(tmp_path):
    tasks = [{"rate": 1.0}, {"rate": 1.5}, {"rate": 2.0}]
    with ctrl_c("task 2 trial", 3):
        jp.pinn.learn_init(PROBLEM, tasks, recipe=GAUSS_NEWTON, checkpoint_dir=tmp_path, progress=False)
    assert len(jp.load(tmp_path)._models) == 2


@pytest.mark.slow
def test_stopped_members_of_a_family_open_one_by_one(tmp_path):
    problems = [PROBLEM, PROBLEM.with_coefficients(rate=1.0)]
    with ctrl_c("solve", 3):
        jp.pinn.solve_many(problems, recipe=ADAM, checkpoint_dir=tmp_path, progress=False)
    with pytest.raises(ValueError, match="jaxpde-result-1, jaxpde-result-2"):
        jp.load(tmp_path)
    second = jp.load(tmp_path / "jaxpde-result-2")
    assert (second.coefficients["rate"], second.report.steps) == (1, 3)


@pytest.mark.slow
def test_a_stopped_fit_opens_as_its_best_model_so_far(tmp_path):
    recipe = replace(PIANO, backbone="gated", plain_first=True)
    fit = partial(jp.piano.fit, waves(), window=2, recipe=recipe, checkpoint_dir=tmp_path)
    errors = []
    for stage in "plain operator", "operator":
        with ctrl_c(stage, 3):
            fit()
        model = jp.load(tmp_path)
        assert model.report.steps == 3 and np.isfinite(model.forecast(waves()[:2, :2], 3)).all()
        errors.append(model.report.validation_error)
    assert fit().report == jp.load(tmp_path).report
    assert errors[0] >= errors[1] >= jp.load(tmp_path).report.validation_error
