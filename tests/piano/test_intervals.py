"""Intervals, conserved sums, and the warning of a drift."""

import warnings

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.data.statistics import Statistics
from jaxpde.piano.data.conservation import Conserved
from jaxpde.piano.data.scaling import Units
from jaxpde.piano.predict import intervals


def walks(n, seed):
    """Random walks whose steps differ thirtyfold between trajectories, so that the best interval is known."""
    generator = np.random.default_rng(seed)
    sizes = 30 ** generator.random((n, 1, 1, 1))
    return sizes, np.cumsum(sizes * generator.normal(size=(n, 16, 24, 1)), axis=1)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_fresh_values_at_each_lead_and_follow_the_difficulty(coverage):
    def persist(histories, rows, given):
        return np.repeat(histories[:, -1:], given.shape[1], axis=1)

    found = intervals.calibrated(persist, walks(300, 0)[1], np.arange(300), 4, (), by_place=True)
    sizes, fresh = walks(400, 1)
    forecasts = persist(fresh[:, :4], None, fresh[:, 4:])
    signs = map(intervals.signs_of_difficulty, fresh[:, :4], forecasts, 0 * forecasts)
    half, errors = (
        np.stack([found.half_widths(own, coverage) for own in signs]),
        np.abs(fresh[:, 4:] - forecasts),
    )
    np.testing.assert_allclose((errors <= half).mean(axis=(0, 2, 3)), coverage, atol=0.03)
    assert np.corrcoef(np.log(sizes.ravel()), np.log(half.mean(axis=(1, 2, 3))))[0, 1] > 0.9
    if coverage == 0.9:
        assert half.mean() < 0.9 * np.quantile(errors, 0.9, axis=(0, 2, 3)).mean()


@pytest.mark.filterwarnings("ignore:.*unlike the training data")
def test_a_models_intervals_hold_survive_a_save_and_can_reach_further(driven, rods, tmp_path):
    driven.save(tmp_path / "model")
    model, fresh = jp.load(tmp_path / "model"), rods(200, frames=34, seed=2)
    history, power, truth = fresh[:, :4], fresh[:, 4:], fresh.values[:, 4:, :, 1:]
    low, high = model.interval(history, 20, inputs=power)
    covered = ((low <= truth[:, :20]) & (truth[:, :20] <= high)).mean(axis=(0, 2, 3))
    np.testing.assert_allclose(covered[[10, 19]], 0.9, atol=0.06)
    assert 0.84 < covered[0] < 0.98  # it must hold for later starts too, which are harder at this lead
    np.testing.assert_allclose((low + high) / 2, model.forecast(history, 20, inputs=power), atol=1e-4)
    with pytest.warns(UserWarning, match="calibrated up to a lead of 20"):
        model.interval(history, 30, inputs=power)
    longer = model.calibrate(rods(100, frames=34, seed=3), frames=30)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*calibrated up to")
        low, high = longer.interval(history, 30, inputs=power, coverage=0.7)
    assert abs(((low <= truth) & (truth <= high))[:, -1].mean() - 0.7) < 0.08


def test_intervals_say_that_physics_is_novel_and_refuse_a_percentage(model, travelling):
    history = travelling(np.full(2, 0.7))[:, :4]
    with pytest.warns(UserWarning, match="unlike the training data.*intervals may not hold"):
        model.interval(history, 4)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.interval(history, 4, coverage=90)


def conserved_in(values, periodic):
    statistics = Statistics.of(values)
    units = Units.of(statistics, standardize=True)
    return Conserved.of(units.to_standard(values), statistics, units, (periodic,), (), whole=True), units


def test_means_and_signs_are_found_where_they_hold_and_only_there():
    x, t = np.linspace(0, np.pi, 17), np.arange(40)[:, None]
    sizes = np.random.default_rng(0).uniform(0.5, 1, (8, 1, 1))
    insulated = sizes * (1 + np.cos(2 * x) * np.exp(-t / 10))
    leaking = -insulated * np.exp(-t / 4000)
    found, _ = conserved_in(np.stack([insulated, leaking, insulated - 1], axis=-1), periodic=False)
    assert found.described(["a", "b", "c"]) == ("mean of a", "mean of c", "sign of a", "sign of b")
    assert found.means[0] == "nodes"


def test_a_forecast_is_given_back_its_mean_and_sign_unless_its_history_lacks_that_sign():
    x = np.arange(16) * np.pi / 8
    values = (1 + np.cos(x - np.arange(20)[:, None]))[None, ..., None]
    found, units = conserved_in(values, periodic=True)
    rules, spoilt = found.rules((16,)), units.to_standard(1.3 * values[:, 4:8] - 0.5)
    kept = units.to_physical(rules.imposed(spoilt, rules.levels(units.to_standard(values[:, :4]))))
    np.testing.assert_allclose(kept.mean(axis=2), 1, atol=1e-5)
    assert kept.min() > -1e-6
    assert (
        units.to_physical(rules.imposed(spoilt, rules.levels(units.to_standard(values[:, :4] - 0.5)))).min()
        < -0.1
    )


def test_a_long_forecast_keeps_the_mean_and_one_that_outgrows_its_data_warns_with_the_frame():
    generator, x, t = np.random.default_rng(0), np.arange(12) * np.pi / 6, np.arange(16)[:, None]
    runs = generator.normal(size=(40, 1, 1)) + np.exp(t / 10) * np.sin(
        x + generator.uniform(0, 7, (40, 1, 1))
    )
    recipe = jp.piano.Recipe(equation=False, steps=200, width=4, modes=2, batch=8)
    model = jp.piano.fit(jp.Trajectories(runs, "n t x"), window=4, invariant=None, recipe=recipe)
    history = runs[:1, :4, :, None]
    with warnings.catch_warnings(action="error"):
        model.forecast(history, 12)
    with pytest.warns(
        UserWarning, match=r"drift into states unlike the training data, first at frame [12]\d "
    ):
        found = model.forecast(history, 60)
    assert model.report.conserved == ("mean of u",)
    np.testing.assert_allclose(found.mean(axis=2), history.mean(), atol=1e-4)


def test_a_static_channel_has_no_skill_to_show(waves, small_recipe):
    values = np.stack([waves.values[..., 0], np.broadcast_to(np.linspace(0.1, 7, 15), (60, 17, 15))], axis=-1)
    data = jp.Trajectories(values, "n t x c", channels=["u", "depth"])
    table = jp.piano.fit(data[:48], window=4, recipe=small_recipe).evaluate(data[48:], 2).set_index("name")
    assert table.loc["depth", "skill"].tolist() == [0, 0] and table.loc["u", "skill"].min() > 0.9
