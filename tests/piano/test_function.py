"""The forecast as pure JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpde.piano.predict.tiling import Tiling


def test_the_function_is_the_forecast_and_has_its_slope(model, waves):
    history = waves.values[50:52, :4].astype(np.float32)
    change = np.zeros_like(history)
    change[:, -1, :, 0] = np.sin(np.arange(15))
    found, slope = jax.jvp(lambda own: model.function(own, frames=6), [jnp.asarray(history)], [change])
    np.testing.assert_allclose(found, model.forecast(history, 6), rtol=1e-4, atol=1e-7)
    central = (model.forecast(history + 0.02 * change, 6) - model.forecast(history - 0.02 * change, 6)) / 0.04
    assert np.linalg.norm(slope - central) < 0.05 * np.linalg.norm(central)
    with pytest.raises(ValueError, match=r"model\.function"):
        jax.grad(lambda own: model.forecast(own, 6).sum())(history)


def test_tiles_blend_alike_in_jax():
    tiling, frames = Tiling((11,), (4,)), np.random.default_rng(0).random((2, 3, 11, 1), np.float32)
    found = jax.jit(
        lambda own: tiling.rollout(lambda tiles, _: 2 * tiles, tiling.cut(own), np.zeros((2, 6, 11, 0)))
    )(frames)
    np.testing.assert_allclose(found, np.concatenate([2 * frames, 4 * frames], axis=1), rtol=1e-5)
