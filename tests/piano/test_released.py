"""Each kind of model that version 0.2 can save gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxpde as jp

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")
FOLDER = Path(__file__).parents[1] / "fixtures" / "piano-0.2"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("method", ["equation", "stencil", "network"])
def test_a_model_with_a_regression_encoder_opens_and_can_be_saved_again(method, tmp_path):
    jp.load(FOLDER / method).save(tmp_path)
    then = ANSWERS[method]
    for model in jp.load(FOLDER / method), jp.load(tmp_path):
        assert model.report.method == method
        np.testing.assert_allclose(model.forecast(then["history"], 6), then["forecast"], atol=1e-4)
        np.testing.assert_allclose(model.interval(then["history"], 6)[1], then["high"], atol=1e-3)
        np.testing.assert_allclose(model.embed(then["history"]), then["embedding"], atol=1e-4)


def test_a_marching_model_opens():
    folder = FOLDER.with_name("marching-0.2")
    model, then = jp.load(folder / "model"), json.loads((folder / "answers.json").read_text())
    np.testing.assert_allclose(model.forecast(then["history"], 6), then["forecast"], atol=1e-4)
    np.testing.assert_allclose(model.embed(then["history"]), then["embedding"], atol=1e-4)


def test_a_run_that_sought_no_equation_resumes_without_one(tmp_path):
    folder = shutil.copytree(FOLDER / "checkpoints", tmp_path / "run")
    n, t, x = np.ogrid[:8, :8, :8]
    data, recipe = jp.Trajectories((x + n * t) % 5, "n t x"), jp.piano.Recipe(width=2, modes=2, steps=20)
    model = jp.piano.fit(data, window=4, invariant=None, recipe=recipe, checkpoint_dir=folder)
    assert model.report.method == "network" and model.report.equation_error is None
    np.testing.assert_allclose(model.forecast(data[:1, :4], 2), ANSWERS["checkpoints"]["forecast"], atol=1e-5)
