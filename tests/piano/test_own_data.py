"""Land, gaps, tiles, streaming and known parameters."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import xarray as xr

import jaxpde as jp
from jaxpde.data import readers
from jaxpde.piano import Recipe
from jaxpde.piano.data.known import KnownParameter, encode
from jaxpde.piano.data.periodicity import settled
from jaxpde.piano.data.scaling import Units, filled
from jaxpde.piano.data.splitting import split
from jaxpde.piano.predict.tiling import Tiling
from jaxpde.training import loop

QUICK = Recipe(
    equation=False, backbone="fno", steps=400, width=8, modes=3, unroll=1, learning_rate=5e-3, loss="relative"
)


@pytest.fixture(scope="module")
def sea():
    """One series of a drifting pattern, with land, and a cloud in some frames."""
    t, x, y = np.ogrid[:120, :9, :11]
    values = 290 + np.sin(0.5 * x + 0.3 * y - 0.4 * t)
    values[:, :3, :4] = values[::7, 6, 6] = np.nan
    coordinates = {"time": np.arange(120.0), "lat": -np.arange(9.0), "lon": np.arange(11.0)}
    return xr.DataArray(values, coordinates, name="sst", attrs={"units": "K"})


def fit_in_tiles(sea, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readers, "_MOST_BYTES_TO_LOAD", 0)
        patch.setattr("jaxpde.piano.data.pools.VALUES_PER_POOL", 10_000)
        data = jp.read_trajectories(sea)[:, :96]
        return jp.piano.fit(data, window=3, tile=(6, 7), invariant=None, recipe=QUICK, **options)


@pytest.fixture(scope="module")
def tiled(sea):
    return fit_in_tiles(sea)


@pytest.mark.slow
def test_streamed_tiles_forecast_the_whole_sea_and_land_stays_nan(tiled, sea, tmp_path):
    tiled.save(tmp_path / "model")
    later, model = jp.read_trajectories(sea)[:, 96:], jp.load(tmp_path / "model")
    forecast = model.forecast(later[:, :3], 6)  # the history's last frame has the cloud
    assert (np.isnan(forecast[0, ..., 0]) == sea.isnull().all("time").values).all()
    errors = model.evaluate(later, 6, period=4)
    assert errors["skill"].min() > 0.7
    earlier = np.nanmean((later.values[:, 4:19] - later.values[:, :15]) ** 2) ** 0.5
    assert errors["periodic_rmse"][0] == pytest.approx(earlier, rel=0.01)


def test_a_streamed_run_resumes_in_the_middle_of_a_round(tiled, sea, tmp_path, monkeypatch):
    def interrupt(before, *rest, after_chunk=loop._after_chunk):
        if before.step >= 130:
            raise KeyboardInterrupt
        return after_chunk(before, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_after_chunk", interrupt)
        fit_in_tiles(sea, checkpoint_dir=tmp_path)
    assert fit_in_tiles(sea, checkpoint_dir=tmp_path).report == tiled.report


def test_a_history_that_runs_the_other_way_or_has_other_units_is_noticed(tiled, sea):
    with pytest.raises(ValueError, match="along lat the other way"):
        tiled.forecast(jp.read_trajectories(sea[:3, ::-1]), 6)
    with pytest.warns(UserWarning, match="sst in degC"):
        tiled.forecast(jp.read_trajectories(sea[:3].assign_attrs(units="degC")), 6)


def test_channels_in_another_order_are_refused(sea):
    both = xr.Dataset({"u": sea, "v": -sea})
    data, swapped = (jp.read_trajectories(both, variable=list(order)) for order in ("uv", "vu"))
    with pytest.raises(ValueError, match=r"order \['v', 'u'\]"):
        jp.piano.fit(data, validation=swapped)


def test_no_tile_carries_a_validation_frame_into_training():
    frames = np.broadcast_to(np.arange(120.0)[:, None, None], (1, 120, 20, 1))
    parts = split(frames, 4, None, tile=(5,))
    pieces = np.stack([parts.pool.draw(Units(np.zeros(1), np.ones(1)), 0, number)[0] for number in range(9)])
    assert pieces.shape[-2] == 5 and pieces.max() == 99 and parts.cases.values[:, 4:].min() == 100


def test_tiles_blend_back_into_the_field_they_were_cut_from():
    field, tiling = np.random.default_rng(0).random((2, 3, 33, 49, 2)), Tiling((33, 49), (16, 49))
    np.testing.assert_allclose(tiling.blend(tiling.cut(field)), field, rtol=1e-12)


def test_a_gap_takes_the_frame_before_it_or_else_the_one_after():
    nan = np.nan
    values, absent = jax.jit(filled)(np.array([[nan, 1, nan, 3, nan], [nan] * 5]))
    assert values.tolist() == [[1, 1, 1, 3, 3], [0] * 5] and absent.sum(axis=1).tolist() == [0, 5]


def test_periodic_axes_are_told_from_walls_even_where_those_are_equal():
    x, y = np.ogrid[0:1:32j, 0:1:24j]
    field = np.sin(2 * np.pi * x * 31 / 32 + 1) * np.sin(np.pi * y)
    assert settled((None, None), field[None, ..., None]) == (True, False)


@pytest.mark.slow
def test_known_parameters_decide_what_one_frame_cannot_show(travelling, tmp_path):
    data = travelling(np.tile([-0.3, 0.3], 15))
    jp.piano.fit(
        data[:24], window=1, parameters="speed", recipe=replace(QUICK, backbone="gated", plain_first=False)
    ).save(tmp_path)
    model, test = jp.load(tmp_path), data[24:]
    assert model.evaluate(test, 1)["skill"].min() > 0.8
    turned = model.forecast(test.values[:, 1:2], 1, parameters={"speed": -test.parameters["speed"]})
    np.testing.assert_allclose(turned[..., 0], test.values[:, :1, :, 0], atol=0.4)
    assert (model.novelty(test[:, :1], parameters={"speed": 0.9}) > 1).all()
    with pytest.raises(ValueError, match="needs the parameter 'speed'"):
        model.forecast(test.values[:, :1], 1)

    # Fitting the context alone can undo a wrong label, and the shift is saved.
    mislabelled = jp.Trajectories(test.values[::2], "n t x c", parameters={"speed": [0.3] * 3})
    model.adapt(mislabelled[:1], part="context", steps=500).save(tmp_path)
    before, after = (own.evaluate(mislabelled[1:], 1)["skill"].min() for own in (model, jp.load(tmp_path)))
    assert before < 0 and after > 0.7


def test_text_is_a_class_and_numbers_over_decades_count_by_their_logarithm():
    given = {"wall": np.array(["open", "shut", "open"]), "nu": np.array([1e-4, 1e-3, 1e-2])}
    known = [KnownParameter.of(*pair) for pair in given.items()]
    rows = encode(known, given, 3)
    assert (rows[:, :2] > 0).tolist() == [[True, False], [False, True], [True, False]]
    np.testing.assert_allclose(rows[:, 2] / rows[2, 2], [-1, 0, 1], atol=1e-6)
    with pytest.raises(ValueError, match="Choose from: open, shut"):
        encode(known, given | {"wall": "ajar"}, 3)
