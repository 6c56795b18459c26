"""A user's Flax module as the backbone, here on a grid with uneven spacing."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from flax import linen

import jaxpde as jp
from jaxpde.data.resampling import is_even

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")

X = 2 * np.pi * np.linspace(0, 1, 10) ** 1.5


class Net(linen.Module):
    """Its list of widths leaves it without a hash."""

    widths: list
    activation: Callable = linen.gelu

    @linen.compact
    def __call__(self, x, embedding):
        hidden = linen.Dense(self.widths[0])(x) + linen.Dense(self.widths[0])(embedding)[:, None]
        return linen.Dense(self.widths[1])(self.activation(hidden))


class Of(linen.Module):
    function: Callable

    @linen.compact
    def __call__(self, x, embedding):
        return self.function(self, linen.Dense(3)(x))


def waves(n, seed=0, x=X):
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (n, 1, 1))
    values = np.sin(x - 0.3 * np.arange(12)[:, None] + phases)
    return jp.read_trajectories(xr.DataArray(values, {"x": x}, ("n", "t", "x")))


def fit(backbone, **options):
    recipe = jp.piano.Recipe(backbone=backbone, steps=300, encoder_steps=0, unroll=1, learning_rate=0.02)
    return jp.piano.fit(waves(36), **{"method": "network", "window": 3, "recipe": recipe} | options)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """From its checkpoints' result, which is an ordinary save."""
    folder = tmp_path_factory.mktemp("own")
    return fit(Net([16, 3]), checkpoint_dir=folder), folder


def test_it_forecasts_with_intervals_and_opens_with_an_equal_module(own):
    (model, folder), new = own, waves(16, seed=1)
    history, truth = new[:, :3], new.values[:, 3:6]
    np.testing.assert_allclose(model.forecast(history, 3), truth, atol=0.05)
    low, high = model.interval(history, 3)
    assert 0.75 < np.mean((low < truth) & (truth < high)) < 1
    opened = jp.load(folder, network=Net([16, 3]))
    np.testing.assert_allclose(opened.forecast(history, 3), model.forecast(history, 3), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"Pass it: jp.load\(path, network=Net\(widths=\[16, 3\], activation=gelu\)\)"),
        ({"network": Net([8, 3])}, "has other weights"),
        ({"network": Net([16, 3], jnp.tanh)}, "computes something else"),
        ({"network": Net}, "Give an instance"),
    ],
)
def test_a_save_opens_with_no_other_module(own, options, message):
    with pytest.raises(ValueError, match=message):
        jp.load(own[1], **options)


def test_a_checkpoint_resumes_with_no_other_module(own):
    with pytest.raises(ValueError, match="belongs to another run"):
        fit(Net([16, 3], jnp.tanh), checkpoint_dir=own[1])


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Net([4, 2]), r"returns float32 \(2, 10, 2\), and not the float32 \(2, 10, 3\)"),
        (Of(lambda self, y: y.mean(axis=1)), r"returns float32 \(2, 3\)"),
        (Of(lambda self, y: (y, y)), "returns a tuple"),
        (Of(lambda self, y: y.reshape(7, -1)), r"fails with TypeError.*inputs\) = \(2, 10, 5\)"),
        (Of(lambda self, y: linen.BatchNorm(True)(y)), "batch_stats"),
        (Of(lambda self, y: y * self.param("z", lambda key: jnp.ones(3) * 1j).real), "parameter z"),
        (linen.Dense(3), "takes no embedding"),
        (lambda x, embedding: x, "must be a flax.linen.Module"),
    ],
)
def test_a_module_of_the_wrong_shape_is_refused_before_training(module, message, monkeypatch):
    monkeypatch.delattr("jaxpde.training.trainer.Trainer.train")
    with pytest.raises(ValueError, match=message):
        fit(module)


@pytest.mark.filterwarnings("error:The backbone")
def test_a_module_that_ignores_its_embedding_is_warned_of():
    with pytest.raises(UserWarning, match="never reads its embedding"):
        fit(Of(lambda self, y: y))


def test_an_uneven_grid_is_told_to_the_network_and_is_not_taken_for_even(own):
    assert "invariant=['global']" in repr(own[0]) and not own[0].report.conserved
    for options in {"tile": 4}, {"method": "equation", "periodic": True}:
        with pytest.raises(ValueError, match="uneven spacing"):
            fit("gated", **options)
    with pytest.raises(ValueError, match="has a spacing of"):
        own[0].forecast(waves(1, x=np.linspace(0, 2 * np.pi, 10))[:, :3], 3)
    with pytest.raises(ValueError, match="resampling needs its coordinates"):
        own[0].forecast(np.zeros((1, 3, 19, 1)), 3, resample=True)


def test_rounded_coordinates_and_gaussian_latitudes_count_as_even():
    latitudes = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(64)[0]))
    even = latitudes, np.round(np.arange(7) / 3, 2), np.arange(340.0, 380, 5) % 360, np.arange(5) * 1e3
    assert all(map(is_even, even))
    assert not any(map(is_even, (X, np.array([0, 1, 2.2, 3.2]), np.array([0.0, 10, 380]))))
