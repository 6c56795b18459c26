"""Physics that training never saw: noticing it, and adapting to it."""

import warnings

import numpy as np
import pytest

import jaxpde as jp


@pytest.fixture(scope="module")
def faster(travelling):
    return travelling(np.full(13, 0.7), seed=1)


def error(model, data):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return jp.metrics.rmse(model.forecast(data[:, :4], 13)[..., 0], data.values[:, 4:, :, 0])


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"examples": np.zeros((1, 8, 15, 2))}, "must be Trajectories"),
        ({"examples": jp.Trajectories(np.zeros((7, 15, 2)), "txc")}, "has 7 frames.*needs 8"),
        ({"examples": jp.Trajectories(np.zeros((8, 16, 2)), "txc")}, "grid and channels"),
        ({"examples": jp.Trajectories(np.full((8, 15, 2), np.nan), "txc")}, "NaN"),
        ({"part": "all"}, "weights, context"),
        ({"steps": 0}, "whole number"),
    ],
)
def test_bad_examples_are_refused(model, faster, change, message):
    with pytest.raises(ValueError, match=message):
        model.adapt(**{"examples": faster} | change)
