"""A model knows its time step and spacing, and its data may be ragged."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxpde as jp
from jaxpde.piano.data.layout import check_step, layout_of
from jaxpde.piano.data.periodicity import may_wrap, settled, stated
from jaxpde.piano.data.scaling import Units
from jaxpde.piano.data.splitting import split
from jaxpde.piano.data.stretches import Stretches, evenly_stepped, time_step
from jaxpde.piano.networks.forecaster import Forecaster
from jaxpde.piano.planning import make_plan
from jaxpde.piano.train.contrastive import Contrastive
from jaxpde.piano.train.pushforward import Pushforward

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")


def wave(times, points=16, phases=(0.0,), length=2 * np.pi, stamps=None, **attributes):
    x = np.arange(points) * length / points
    values = np.sin(x - 0.3 * np.reshape(times, (-1, 1)) + np.reshape(phases, (-1, 1, 1)))
    coordinates = {"time": ("time", times if stamps is None else stamps, attributes), "x": x}
    return jp.read_trajectories(xr.DataArray(values, coordinates, ("n", "time", "x"), "u"))


def stretched(data):
    """With one wide cell, so that the median spacing stays."""
    field = data.to_xarray()["u"]
    return jp.read_trajectories(field.assign_coords(x=field["x"] + 0.2 * (field["x"] > 3)))


@pytest.fixture(scope="module")
def timed():
    whole = wave(np.delete(np.arange(30.0), 13), phases=np.arange(24.0), units="s")
    recipe = jp.piano.Recipe(equation=False, steps=600, width=4, modes=2, batch=8, learning_rate=0.03)
    return jp.piano.fit(whole, window=4, invariant=None, recipe=recipe)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (wave(2.0 * np.arange(4), units="s"), "time step of 2 s, and the training data had 1 s"),
        (wave(np.arange(4.0), units="ms"), "time step of 1 ms"),
        (wave(np.array([0.0, 1, 3, 4])), "skips a time step after frame 1 of trajectory 0"),
        (wave(np.array([0.0, 1, 2.4, 3.4])), "1 at frame 1 is followed by 2.4"),
        (wave(np.arange(4.0), length=3), "spacing of 0.1875 along x"),
        (stretched(wave(np.arange(4.0))), "spacing of .* along x, at"),
        (wave(np.arange(4.0), points=24), "resample=True"),
    ],
)
def test_another_step_or_spacing_is_refused_by_a_saved_model(timed, tmp_path, history, message):
    timed.save(tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        jp.load(tmp_path / "model").forecast(history, 4)


def test_the_same_step_in_other_units_is_taken(timed):
    history = wave(np.arange(4.0), stamps=1000.0 * np.arange(4), units="ms")
    np.testing.assert_allclose(timed.forecast(history, 4), wave(4 + np.arange(4.0)).values, atol=0.02)


def test_a_history_is_resampled_and_its_forecast_comes_on_its_grid(timed):
    history = wave(np.array([0, 0.4, 1.1, 1.5, 2.3, 2.9, 3.5]), points=24)
    expected = wave(3.5 + np.arange(1.0, 7), points=24).values
    np.testing.assert_allclose(timed.forecast(history, 6, resample=True), expected, atol=0.02)
    low, high = timed.interval(wave(np.arange(4.0), points=10).values, 6, resample=True)
    assert low.shape == (1, 6, 10, 1) and (low <= high).all()
    with pytest.raises(ValueError, match="same domain"):
        timed.forecast(wave(np.arange(4.0), length=3), 4, resample=True)


def test_calendar_months_are_even_steps_and_a_skipped_one_is_seen():
    months = pd.date_range("2001-01-01", periods=30, freq="MS")
    data = wave(np.arange(30.0), stamps=months)
    for first in range(12):
        check_step("It", data[:, first : first + 2], layout_of(data))
    assert Stretches.of("It", data, time_step(data)).lengths.tolist() == [30]
    skipping = wave(np.arange(29.0), stamps=months.delete(10))
    assert Stretches.of("It", skipping, time_step(skipping)).lengths.tolist() == [10, 19]


def test_uneven_training_steps_are_refused_with_their_place_or_resampled():
    times = np.arange(30.0) + 0.3 * (np.arange(30) > 11)
    with pytest.raises(ValueError, match=r"11 at frame 11 is followed by 12\.3.*resample=True"):
        jp.piano.fit(wave(times), window=4)
    np.testing.assert_allclose(
        evenly_stepped(wave(times), 1.0).values, wave(np.arange(30.0)).values, atol=1e-3
    )


@pytest.mark.parametrize("tile", [None, (6,)])
@pytest.mark.parametrize("lengths", [[9, 30, 3, 14, 200, 8, 12, 25], [60, 17]])
def test_every_sample_of_ragged_runs_is_frames_in_a_row_that_validation_does_not_score(lengths, tile):
    runs = [
        np.broadcast_to((1000 * run + np.arange(count))[:, None], (count, 8))
        for run, count in enumerate(lengths)
    ]
    data = jp.Trajectories(runs, "t x")
    parts = split((data.values, Stretches.whole(data.lengths)), 4, None, tile)
    values, _, ends = parts.pool.draw(Units(np.zeros(1), np.ones(1)), 0, 0)
    plan = make_plan(jp.piano.Recipe(backbone="gated", batch=64), parts, 4, ("temporal",))
    assert not np.intersect1d(values, parts.cases.values[:, 4:]).size
    ends = None if ends is None else jax.numpy.asarray(ends)
    blank = jax.numpy.zeros((len(values), 1, 1))
    stage = Pushforward(values, blank, Forecaster(plan.architecture, None), plan.operator, lengths=ends)
    batch = stage.sample(jax.random.key(0))
    history, target = stage.frames(batch)
    assert (target - history == 4 * batch.calls).all()
    pairs = Contrastive(values, plan.architecture.encoders[0], plan.encoders[0], ends).pairs(
        jax.random.key(0)
    )
    assert (np.diff(pairs, axis=1) == 1).all()


@pytest.mark.slow
def test_a_list_of_runs_trains_is_scored_and_is_forecast_from_each_end():
    phases = np.arange(20.0)
    runs = [wave(np.arange(8.0 + run), phases=phase).values[0] for run, phase in enumerate(phases)]
    data, recipe = (
        jp.Trajectories(runs, "t x c"),
        jp.piano.Recipe(equation=False, steps=600, width=4, modes=2, encoder_steps=5, learning_rate=0.03),
    )
    model = jp.piano.fit(data, window=4, recipe=recipe)
    expected = [wave(8.0 + run + np.arange(3), phases=phase).values[0] for run, phase in enumerate(phases)]
    np.testing.assert_allclose(model.forecast(data[:, -4:], 3), expected, atol=0.03)
    assert model.evaluate(data, 6)["rmse"].max() < 0.02
    assert np.isfinite(model.interval(data[:, -4:], 3)).all()


def test_files_of_different_lengths_are_runs(tmp_path):
    for name, frames in {"a": 7, "b": 5}.items():
        np.save(tmp_path / name, np.ones((frames, 6)))
    data = jp.read_trajectories(tmp_path, axes="t x")
    assert data.lengths.tolist() == [7, 5] and not data.inspect().empty_frames


@pytest.mark.parametrize("noise", [0, 0.01, 0.05, 0.2])
@pytest.mark.parametrize(
    ("shape", "wraps"), [(np.sin, False), (np.cos, False), (lambda x: np.sin(2 * x + 1), True)]
)
def test_periodicity_is_told_through_noise(shape, wraps, noise):
    generator, x = np.random.default_rng(0), np.pi * (np.arange(64) + 0.5) / 64
    fields = generator.normal(size=(1000, 3)) / [1, 2, 3] @ shape(np.outer([1, 2, 3], x))
    noisy = fields + noise * fields.std() * generator.normal(size=fields.shape)
    assert settled((None,), noisy[..., None]) == (wraps,)


def test_the_users_word_on_periodicity_comes_first_and_then_the_files(timed):
    field = xr.DataArray(
        np.ones((3, 4, 5)), {"lon": ("lon", 72 * np.arange(5.0), {"modulo": "360"})}, ("time", "lat", "lon")
    )
    data = jp.read_trajectories(field)
    assert stated(None, data, None) == (None, True) and stated(None, data, (4, 3)) == (None, False)
    assert stated("lat", data, None) == stated([True, False], data, None) == (True, False)
    assert timed.report.periodic == (True,)
    with pytest.raises(ValueError, match="names of the axes"):
        stated("depth", data, None)


def test_a_new_length_does_not_compile(model, waves, compilations):
    model.forecast(waves[:3, :4], 4)
    with compilations() as seen:
        model.forecast(waves[:3, :4], 37)
    assert not seen


def test_a_kink_at_the_ends_may_wrap_round_and_a_jump_may_not():
    x = np.linspace(-1, 1, 32, endpoint=False)[None, :, None]
    assert settled((None,), x**2) == (False,) and may_wrap((None,), x**2)
    assert not may_wrap((None,), x) and not may_wrap((False,), x**2)
