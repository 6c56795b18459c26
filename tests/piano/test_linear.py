"""The linear map against exact solutions, and the choice among steppers."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.networks.rollout import Rollout
from jaxpde.piano.steppers.dmd import linear_maps
from jaxpde.piano.train.search import Trial
from jaxpde.piano.train.validation import Validation

pytestmark = pytest.mark.filterwarnings("ignore:.*(unlike the training data|calibrated up to)")
X, T = np.linspace(-5, 5, 16), np.arange(600.0)[:, None]
PULSE = np.exp(-((X - 2 * np.sin(0.11 * T)) ** 2))[None, ..., None]


def forecast(runs, history, frames, inputs=(), given=None):
    stepper = linear_maps([(0, np.float32(run)) for run in runs], history.shape[1], inputs)[0]
    given = np.zeros((len(history), frames, *history.shape[2:-1], 0)) if given is None else given
    return stepper, Rollout(stepper)(np.float32(history), np.zeros((len(history), 0)), np.float32(given))


@pytest.fixture(scope="module")
def swinging():
    noisy = PULSE[:, :300] + 1e-4 * np.random.default_rng(0).normal(size=PULSE[:, :300].shape)
    recipe = jp.piano.Recipe(width=2, modes=2)
    return jp.piano.fit(
        jp.Trajectories(noisy, "n t x c"), method="linear", window=8, invariant=None, recipe=recipe
    ), noisy


def test_a_saved_map_follows_a_swinging_pulse_within_its_intervals(swinging, tmp_path):
    swinging[0].save(tmp_path)
    model, history = jp.load(tmp_path), swinging[1][:, -8:]
    assert model.report == swinging[0].report and model.report.method == "linear"
    assert jp.metrics.relative_l2(model.forecast(history, 300), PULSE[:, 300:]) < 0.01
    low, high = model.interval(history, 300)
    assert np.mean((low <= PULSE[:, 300:]) & (PULSE[:, 300:] <= high)) > 0.85 and np.mean(high - low) < 0.05


def test_the_report_shows_the_candidates_side_by_side(swinging):
    errors = swinging[0].report.candidates
    assert errors["linear"] < 0.01 < errors["climatology"] < errors["persistence"]
    assert all(name in str(swinging[0].report) for name in errors)


def test_scoring_frames_that_were_trained_on_is_noticed(swinging, recwarn):
    model, seen = swinging
    model.evaluate(jp.Trajectories(np.concatenate([seen[:, -8:], PULSE[:, 300:320]], 1), "n t x c"), 8)
    assert not recwarn
    with pytest.warns(UserWarning, match="trained or validated on 50%"):
        model.evaluate(jp.Trajectories(np.concatenate([seen[:, -28:], PULSE[:, 300:320]], 1), "n t x c"), 8)


def test_its_gradient_is_that_of_finite_differences(swinging):
    history, direction = np.float32(PULSE[:, :8]), np.float32(PULSE[:, 3:11] - PULSE[:, :8])
    energy = jax.jit(lambda own: (swinging[0].function(own, 6) ** 2).mean())
    difference = (energy(history + 0.01 * direction) - energy(history - 0.01 * direction)) / 0.02
    np.testing.assert_allclose((jax.grad(energy)(history) * direction).sum(), difference, rtol=0.05)


def test_a_stepper_that_grows_where_the_data_does_not_has_no_score(swinging):
    trained = swinging[0]._trained
    law, cases = trained.predictor.law, trained.units.to_standard(PULSE)
    short = Validation(trained.predictor.forecaster, None, cases[:, :16], np.zeros((1, 0)), Conserved())
    growing = replace(law, dynamics=law.dynamics._replace(step=1.005 * law.dynamics.step))
    assert Trial(short, short).score(growing) < 0.05
    trial = Trial(short, short, replace(short, cases=cases))
    assert trial.score(growing) == np.inf and trial.score(law) < 0.01


def test_anomalies_decay_to_the_cycle_and_land_stays_missing():
    generator, cycle = np.random.default_rng(0), 3 * np.sin(np.pi * T / 6 + X) + np.cos(np.pi * T / 3)
    anomalies = np.tril(0.8 ** np.abs(T - T.T)) @ generator.normal(0, 0.3, (600, 16))
    values = np.where(X < 4, cycle + anomalies, np.nan)[None, ..., None]
    stepper, found = forecast(values[:, :500], values[:, 511:517], 24)
    assert stepper.cycle.period == 12
    best = np.where(X < 4, cycle[517:541] + 0.8 ** T[1:25] * anomalies[516], np.nan)
    np.testing.assert_allclose(found[0, ..., 0], best, atol=0.4)


def test_growth_is_followed_only_where_the_data_grows():
    wave = (np.exp(0.006 * T) * np.sin(X - 0.2 * T))[None, ..., None]
    assert jp.metrics.relative_l2(forecast(wave[:, :300], wave[:, 296:300], 100)[1], wave[:, 300:400]) < 1e-3
    noise = np.random.default_rng(0).normal(size=(1, 40, 16, 1))
    assert np.abs(forecast(noise, noise[:, -4:], 2000)[1]).max() < 5


def test_inputs_drive_it(rods):
    values = rods(30).values - [0, 300]
    found = forecast(values[:28], values[28:, :4], 20, (0,), values[28:, 4:, :, :1])[1]
    np.testing.assert_allclose(found, values[28:, 4:], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"tile": 8}, {"window": 1}])
def test_it_is_a_candidate_of_every_fit_and_can_be_adapted(options):
    def waves(speed):
        values = np.sin(X - speed * T[:30] + np.arange(12)[:, None, None])
        values[:, :, 3] = np.nan
        return jp.Trajectories(values, "n t x")

    recipe = jp.piano.Recipe(steps=2, width=2, modes=2)
    model = jp.piano.fit(waves(0.3), **{"window": 3} | options, invariant=None, recipe=recipe)
    assert model.report.method == "linear" and model.report.validation_error < 0.01
    assert model.adapt(waves(-0.2)[:8], steps=2).report.validation_error < 0.01
