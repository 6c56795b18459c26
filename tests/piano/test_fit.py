import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.piano import Recipe
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pacing import TimedSchedule
from jaxpde.piano.train.validation import Validation

FIXTURE = Path(__file__).parents[1] / "fixtures" / "piano-0.1"


def test_forecasts_beat_persistence_in_each_channels_own_units(model, waves):
    history, truth = waves.values[48:, :4], waves.values[48:, 4:]
    forecast = model.forecast(history, frames=13)
    assert forecast.shape == truth.shape and forecast.dtype == np.float64
    errors = np.sqrt(np.mean((forecast - truth) ** 2, axis=(0, 1, 2)))
    persistence = np.sqrt(np.mean((history[:, -1:] - truth) ** 2, axis=(0, 1, 2)))
    assert (errors < 0.25 * persistence).all()
    assert model.report.validation_error < 0.25 * model.report.persistence_error


def test_the_nearest_embedding_has_the_same_hidden_speed(model, waves):
    embeddings = model.embed(waves[:, :4])
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-5)
    speed = waves.parameters["speed"]
    centres = np.stack([embeddings[:48][speed[:48] == value].mean(axis=0) for value in (-0.3, 0.3)])
    nearest = np.linalg.norm(embeddings[48:, None] - centres, axis=-1).argmin(axis=1)
    np.testing.assert_array_equal(nearest, speed[48:] > 0)


def test_a_forecast_does_not_depend_on_its_batch_or_the_array_type(model, waves):
    together = model.forecast(waves[:12, :4], frames=13)
    alone = model.forecast(jnp.asarray(waves.values[3:8, :4]), frames=13)
    assert alone.dtype == np.float32
    np.testing.assert_allclose((alone - together[3:8]) / [5, 1e-3], 0, atol=1e-3)


def test_evaluate_equals_a_direct_computation(model, waves):
    table = model.evaluate(waves[48:54, 2:], frames=10)
    cases = np.concatenate([waves.values[48:54, start : start + 14] for start in (2, 3)])
    history, truth = cases[:, :4], cases[:, 4:]
    for column, guess in {"rmse": model.forecast(history, 10), "persistence_rmse": history[:, -1:]}.items():
        expected = np.sqrt(np.mean((guess - truth) ** 2, axis=(0, 2)))
        np.testing.assert_allclose(table.pivot(index="lead", columns="channel")[column], expected, rtol=1e-4)
    assert table["lead"].min() == 1


def test_a_saved_model_gives_the_same_answers_in_a_new_process(model, waves, python, tmp_path):
    history = waves.values[48:, :4]
    model.save(tmp_path / "model")
    np.save(tmp_path / "history.npy", history)
    script = """
import os, sys, numpy as np, jaxpde as jp
os.chdir(sys.argv[1])
model, history = jp.load("model"), np.load("history.npy")
np.savez("answers.npz", forecast=model.forecast(history, 13), embedding=model.embed(history))
"""
    python("-c", script, tmp_path)
    answers = np.load(tmp_path / "answers.npz")
    np.testing.assert_array_equal(answers["forecast"], model.forecast(history, 13))
    np.testing.assert_array_equal(answers["embedding"], model.embed(history))


def test_a_model_saved_by_the_first_release_still_gives_its_answers():
    model = jp.load(FIXTURE / "model")
    answers = json.loads((FIXTURE / "answers.json").read_text())
    np.testing.assert_allclose(model.forecast(answers["history"], 3), answers["forecast"], atol=1e-4)
    np.testing.assert_allclose(model.embed(answers["history"])[:, ::16], answers["embedding"], atol=1e-4)


def test_checkpoints_of_the_first_release_resume_though_the_default_backbone_is_another(tmp_path):
    shutil.copytree(FIXTURE / "checkpoints", tmp_path / "run")
    n, t, x = np.ogrid[:8, :8, :3]
    data, recipe = (
        jp.Trajectories((x + n * t) % 5, "n t x"),
        Recipe(steps=20, width=2, modes=2, encoder_steps=0),
    )
    expected = json.loads((FIXTURE / "resumed.json").read_text())
    for _ in "from the first release's save", "from the one that this made":
        model = jp.piano.fit(data, window=2, recipe=recipe, checkpoint_dir=tmp_path / "run")
        np.testing.assert_allclose(model.forecast(data[:1, :2], 2), expected, atol=1e-5)


def test_the_embedding_never_loses_to_the_plain_backbone(model, waves, small_recipe):
    plain = jp.piano.fit(waves[:48], window=4, invariant=None, recipe=small_recipe)
    assert model.report.validation_error <= model.report.plain_error == plain.report.validation_error


def test_an_interrupted_run_resumes_bit_for_bit(model, waves, small_recipe, tmp_path, monkeypatch):
    def run(data=waves[:48]):
        return jp.piano.fit(data, window=4, recipe=small_recipe, checkpoint_dir=tmp_path)

    validate, steps = Validation.__call__, []

    def interrupt_once(self, step, state):
        steps.append(step)
        if steps.count(150) == 1 and step == 150:
            raise KeyboardInterrupt
        return validate(self, step, state)

    monkeypatch.setattr(Validation, "__call__", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run()
    resumed = run()
    assert steps.count(15) == 2  # once in each of the operator's stages
    np.testing.assert_array_equal(resumed.forecast(waves[48:, :4], 13), model.forecast(waves[48:, :4], 13))
    with pytest.raises(ValueError, match="another run: data"):
        run(waves[1:49])


def test_new_data_with_a_constant_channel_trains_without_compiling(model, waves, small_recipe, compilations):
    values = waves.values[12:] * [1, 0] + [0, 0.1]
    with compilations() as seen:
        other = jp.piano.fit(jp.Trajectories(values, "n t x c"), window=4, recipe=small_recipe)
    assert not seen
    np.testing.assert_allclose(other.forecast(values[:12, :4], 13)[..., 1], 0.1, rtol=1e-12)


@pytest.mark.slow
def test_the_paper_recipe_with_two_encoders_on_one_series_of_an_odd_grid():
    t, x, y = np.ogrid[:30, :5, :7]
    data = jp.Trajectories(np.int8(3 * np.sin(x + y - t)), "t x y")
    recipe = Recipe.paper(steps=40, width=4, batch=4, encoder_steps=0, unroll=1)
    model = jp.piano.fit(data, window=2, invariant=["global", "spatiotemporal"], recipe=recipe)
    assert model.embed(data[:, :2]).shape == (1, 5 * 64)
    assert model.forecast(data[:, :2], frames=3).shape == (1, 3, 5, 7, 1)
    assert model.report.best_step == 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": np.zeros((8, 12, 5))}, "must be Trajectories"),
        ({"data": jp.Trajectories(np.ones((8, 12, 5)), "ntx")}, "constant in time"),
        ({"data": jp.Trajectories(np.where(np.eye(12, 5, -3), np.inf, 0), "tx")}, "infinity.*frame 3"),
        ({"data": jp.Trajectories(np.full((12, 5), np.nan), "tx")}, "u is all NaN"),
        ({"parameters": "sped"}, "Did you mean 'speed'"),
        ({"parameters": "speed", "invariant": "global"}, "Leave out the invariant"),
        ({"tile": (4, 4)}, "one for each axis"),
        ({"data": jp.Trajectories(np.eye(11), "tx")}, "needs 12.*at most 3"),
        ({"window": 9}, "needs 18.*at most 8"),
        ({"window": 2.5}, "whole number"),
        ({"invariant": "temporl"}, "Did you mean 'temporal'"),
        ({"invariant": ["global", "global"]}, "repeats"),
        ({"validation": jp.Trajectories(np.eye(11), "tx")}, "same grid"),
        ({"recipe": "paper"}, "must be a jp.piano.Recipe"),
    ],
)
def test_bad_training_input_is_refused_before_any_compilation(waves, compilations, change, message):
    with compilations() as seen, pytest.raises(ValueError, match=message):
        jp.piano.fit(**{"data": waves, "window": 4} | change)
    assert not seen


@pytest.mark.parametrize(
    ("history", "frames", "message"),
    [
        (np.zeros((1, 5, 15, 2)), 1, r"history\[:, -4:\]"),
        (np.zeros((1, 3, 15, 2)), 1, "more frames"),
        (np.zeros((1, 4, 16, 2)), 1, "grid and channels of the training data"),
        (np.zeros((4, 15, 2)), 1, "Name its axes"),
        (np.full((1, 4, 15, 2), np.nan), 1, "NaN"),
        (np.zeros((1, 4, 15, 2)), 0, "frames must be"),
    ],
)
def test_a_bad_history_is_refused(model, history, frames, message):
    with pytest.raises(ValueError, match=message):
        model.forecast(history, frames)


def test_recipes_are_frozen_checked_and_take_overrides():
    recipe = Recipe.paper(steps=np.int64(7), differences=True)
    assert json.loads(json.dumps(dataclasses.asdict(recipe)))["steps"] == 7
    assert recipe.differences and not recipe.standardize
    with pytest.raises(dataclasses.FrozenInstanceError):
        recipe.steps = 8
    for wrong in ({"steps": 0}, {"learning_rate": -1.0}, {"schedule": "linear"}, {"differences": "no"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            Recipe(**wrong)


def test_a_stage_that_follows_the_clock_ends_on_time_with_its_rate_at_zero():
    clock, settings = [0.0], OptimizerSettings("cosine", 1.0, 1000, 1, 1, 0.9)
    pace, rates = TimedSchedule(lambda: clock[0], end=50.0, steps=1000), []
    look = pace.callback()
    for step in itertools.count(look.every, look.every):
        clock[0] += 20 if step == look.every else 1  # the first steps compile
        stops = look.function(step, None)[1]
        rates.append(float(settings.rates()(1000 * pace.share(step))))
        if stops:
            break
    assert clock[0] == 50 and max(rates) > 0.99 and rates[-1] < 1e-4


@pytest.mark.slow
def test_max_seconds_ends_a_fit_of_many_steps(waves):
    recipe = jp.piano.Recipe(steps=10**8, width=8, modes=4)
    options = {"window": 4, "invariant": None, "recipe": recipe, "max_seconds": 45, "method": "network"}
    report = jp.piano.fit(waves[:48], **options).report
    assert 0 < report.steps < 10**6 and report.validation_error < report.persistence_error / 5
