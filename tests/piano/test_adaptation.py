"""Physics that training never saw: noticing it, and adapting to it."""

import warnings

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.piano.adapting import _held_back
from jaxpde.piano.data.pools import Pieces


@pytest.fixture(scope="module")
def faster(travelling):
    return travelling(np.full(13, 0.7), seed=1)


def error(model, data):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return jp.metrics.rmse(model.forecast(data[:, :4], 13)[..., 0], data.values[:, 4:, :, 0])


@pytest.mark.slow
def test_novelty_flags_other_physics_and_other_units_and_forecast_warns(model, waves, faster):
    assert (model.novelty(waves[48:, :4]) < 1).all()
    with warnings.catch_warnings(action="error"):
        model.forecast(waves[48:, :4], 13)
    assert (model.novelty(waves.values[48:, :4] - [273, 0]) > 1).all()
    with pytest.warns(UserWarning, match="12 of 12 histories are unlike"):
        model.forecast(faster[1:, :4], 13)


def test_one_example_teaches_a_new_model_and_leaves_the_old_one(model, faster):
    before = error(model, faster[1:])
    adapted = model.adapt(faster[:1], steps=300)
    assert error(adapted, faster[1:]) < before / 3
    assert error(model, faster[1:]) == before
    assert (adapted.novelty(faster[:1, :4]) < 1).all() and (model.novelty(faster[:1, :4]) > 1).all()
    assert np.mean(adapted.novelty(faster[1:, :4]) < 1) > 0.9
    assert (adapted.novelty(faster.values[1:, :4] - [273, 0]) > 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"examples": np.zeros((1, 8, 15, 2))}, "must be Trajectories"),
        ({"examples": jp.Trajectories(np.zeros((7, 15, 2)), "txc")}, "has 7 frames.*needs 8"),
        ({"examples": jp.Trajectories(np.zeros((8, 16, 2)), "txc")}, "grid and channels"),
        ({"examples": jp.Trajectories(np.full((8, 15, 2), np.nan), "txc")}, "NaN"),
        ({"part": "all"}, "weights, context"),
        ({"recipe": jp.piano.Recipe(width=3)}, "cannot honour the recipe's width"),
        ({"steps": 0}, "whole number"),
    ],
)
def test_bad_examples_are_refused(model, faster, change, message):
    with pytest.raises(ValueError, match=message):
        model.adapt(**{"examples": faster} | change)


def test_a_rate_that_spoils_the_weights_gives_back_the_start(model, waves):
    recipe = jp.piano.Recipe(learning_rate=0.5, steps=20)
    adapted = model.adapt(waves[48:49, :8], recipe=recipe)
    assert (adapted.report.steps, adapted.report.best_step) == (20, 0)
    assert error(adapted, waves[49:]) == pytest.approx(error(model, waves[49:]), rel=1e-3)


@pytest.mark.parametrize("lengths", [[8], [17, 9], [17] * 7])
def test_no_frame_that_is_held_back_trains(lengths):
    values = np.arange(len(lengths) * 17, dtype=np.float32).reshape(-1, 17, 1, 1)
    values[np.arange(17) >= np.array(lengths)[:, None]] = np.nan
    whole = Pieces(values[:, : max(lengths)], np.arange(len(lengths)), np.array(lengths))
    training, _, cases, _ = _held_back(whole, 4, ())
    assert np.isfinite(cases[:, :5]).all() and not np.intersect1d(training.values, cases[:, 4:]).size


@pytest.mark.parametrize("call", ["adapt", pytest.param("meta_train", marks=pytest.mark.slow)])
def test_a_finished_run_is_read_from_its_checkpoint_and_another_is_refused(model, faster, tmp_path, call):
    first = getattr(model, call)(faster[:1], steps=20, checkpoint_dir=tmp_path)
    stamps = [file.stat().st_mtime_ns for file in tmp_path.glob("[am]*/*.json")]
    again = getattr(model, call)(faster[:1], steps=20, checkpoint_dir=tmp_path)
    assert error(first, faster) == error(again, faster) == error(jp.load(tmp_path), faster)
    assert stamps and stamps == [file.stat().st_mtime_ns for file in tmp_path.glob("[am]*/*.json")]
    with pytest.raises(ValueError, match="another run"):
        getattr(model, call)(faster[1:2], steps=20, checkpoint_dir=tmp_path)
