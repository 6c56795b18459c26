"""The encoder whose code is the coefficients of a law that it has learned."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.nn.regression import RegressionEncoder, coefficients


def diffusing(n, seed):
    """Exact solutions of the heat equation on a ring, each with a diffusivity of its own."""
    rng, waves = np.random.default_rng(seed), np.arange(1, 4)
    diffusivity, phases = rng.uniform(0.002, 0.02, n), rng.uniform(0, 2 * np.pi, (n, 3, 1))
    modes = rng.uniform(0.5, 1, (n, 3, 1)) * np.sin(np.outer(waves, np.arange(16)) * np.pi / 8 + phases)
    decay = np.exp(-diffusivity[:, None, None] * np.arange(18)[:, None] * waves**2)
    return jp.Trajectories(decay @ modes, "n t x"), diffusivity


def test_the_code_is_the_ridge_regression_of_the_changes_on_the_terms():
    rows = np.random.default_rng(0).normal(size=(2, 30, 5)).astype(np.float32)
    stacked = np.vstack([rows[1, :, 2:], np.eye(3)]), np.r_[rows[1, :, 0], 0, 0, 0]
    np.testing.assert_allclose(coefficients(rows)[1], np.linalg.lstsq(*stacked)[0], atol=1e-5)


@pytest.mark.parametrize("frames", [2, 3, 7, 20])
def test_a_steady_rise_is_read_as_its_rate_in_any_window(frames):
    encoder = RegressionEncoder(4, 2, (2, 2), (True, False), 3)
    window = np.broadcast_to(np.outer(np.arange(frames), [0.5, -2]).ravel(), (1, 4, 5, 2 * frames))
    shapes = jax.eval_shape(encoder.init, jax.random.key(0), window)
    params = jax.tree.map(lambda own: np.zeros(own.shape), shapes)
    params["params"] |= {"step": np.ones(2), "roughness": np.ones(10)}
    rows = jax.jit(lambda: encoder.apply(params, window, method="rows"))()
    rates = (rows[..., 0] / np.exp(rows[..., 1])).reshape(-1, 2)
    np.testing.assert_allclose(rates, np.broadcast_to([0.5, -2], rates.shape), rtol=1e-5)


@pytest.mark.slow
def test_a_diffusivity_is_read_from_new_histories_also_after_saving(tmp_path):
    (data, known), (new, truth) = diffusing(120, 0), diffusing(30, 1)
    recipe = jp.piano.Recipe(
        equation=False, encoder="regression", encoder_steps=1000, encoder_batch=16, steps=10, width=4
    )
    jp.piano.fit(data, window=6, invariant=["temporal", "spatiotemporal"], recipe=recipe).save(tmp_path / "m")
    model = jp.load(tmp_path / "m")
    codes, new_codes = (model.embed(own[:, :6]) for own in (data, new))
    line = np.linalg.lstsq(codes / codes[:, -1:], known)[0]
    assert np.std(new_codes / new_codes[:, -1:] @ line - truth) < 0.05 * truth.std()


def test_a_window_of_one_frame_is_refused():
    with pytest.raises(ValueError, match="window of 2 or more"):
        jp.piano.fit(diffusing(12, 0)[0], window=1, recipe=jp.piano.Recipe(encoder="regression"))


TINY = jp.piano.Recipe(equation=False, encoder="regression", encoder_steps=3, steps=3, width=4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:15 frames are all NaN")
@pytest.mark.parametrize("kind", ["gaps", "ragged", "tiles", "plane"])
def test_it_forecasts_and_embeds_other_kinds_of_data(kind):
    values = np.array(diffusing(12, 0)[0].values[..., 0])
    if kind == "gaps":
        values[:, :, 3] = np.nan
    if kind == "ragged":
        values[::2, 15:] = np.nan
    if kind == "plane":
        values = values[..., None] * np.linspace(1, 2, 8)
    data = jp.Trajectories(values, "n t x y" if kind == "plane" else "n t x")
    model = jp.piano.fit(data, window=4, recipe=TINY, tile=8 if kind == "tiles" else None)
    np.testing.assert_allclose(np.linalg.norm(model.embed(data[:, :4]), axis=1), 1, rtol=1e-4)
    np.testing.assert_array_equal(np.isnan(model.forecast(data[:, :4], 4)), np.isnan(data.values[:, 4:8]))


@pytest.mark.slow
@pytest.mark.parametrize(("invariant", "regresses"), [("temporal", True), ("boundary", False)])
def test_a_timed_fit_takes_it_for_physics_that_is_fixed_in_time(invariant, regresses):
    data, recipe = diffusing(12, 0)[0], jp.piano.Recipe(equation=False)
    model = jp.piano.fit(data, window=4, invariant=invariant, recipe=recipe, max_seconds=1)
    assert (model.embed(data[:, :4]).shape[1] == 9) == regresses
    assert (model.report.plain_error is None) == regresses
