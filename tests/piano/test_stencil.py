"""The stencil that a fit finds between walls, against exact solutions."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.piano.networks.rollout import Rollout
from jaxpde.piano.steppers.kinds import stencils

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")
X, K = np.linspace(0, np.pi, 12), np.arange(1, 5)


def cooling(n, seed, frames=30):
    """Rods between cold walls. Every second one conducts three times as well."""
    rates = np.resize([0.005, 0.015], n)[:, None, None] * K**2
    sizes = np.random.default_rng(seed).normal(size=(n, 1, 4)) * np.exp(-rates * np.arange(frames)[:, None])
    return np.float32(sizes @ np.sin(np.outer(K, X)))[..., None]


def heated(n, seed, frames=30):
    """Each rod settles towards a state that its own hidden source holds."""
    start, end = np.random.default_rng(seed).normal(size=(2, n, 1, 4))
    sizes = end + (start - end) * np.exp(-0.01 * K**2 * np.arange(frames)[:, None])
    return jp.Trajectories(np.float32(sizes @ np.sin(np.outer(K, X))), "n t x")


@pytest.fixture(scope="module")
def found():
    recipe = jp.piano.Recipe(encoder_steps=2, steps=2)
    return jp.piano.fit(heated(36, 0), method="stencil", window=6, recipe=recipe)


def test_a_saved_model_forecasts_sources_that_it_never_saw(found, tmp_path):
    found.save(tmp_path / "model")
    model, fresh = jp.load(tmp_path / "model"), heated(4, 1, frames=66)
    assert model.report == found.report and model.report.method == "stencil"
    np.testing.assert_allclose(model.forecast(fresh[:, :6], 60), fresh.values[:, 6:], atol=1e-2)


@pytest.mark.slow
def test_its_gradient_is_that_of_finite_differences(found):
    history, direction = (heated(1, seed).values[:, :6] for seed in (2, 3))
    energy = jax.jit(lambda own: (found.function(own, 6) ** 2).mean())
    difference = (energy(history + 0.01 * direction) - energy(history - 0.01 * direction)) / 0.02
    np.testing.assert_allclose((jax.grad(energy)(history) * direction).sum(), difference, rtol=0.05)


@pytest.mark.slow
def test_adapting_leaves_it_no_worse(found):
    fresh = heated(3, 5)
    adapted = found.adapt(heated(6, 4))
    np.testing.assert_allclose(adapted.forecast(fresh[:, :6], 24), fresh.values[:, 6:], atol=1e-2)


def test_runs_are_sorted_into_their_two_kinds():
    groups = stencils(cooling(40, 0), np.full(40, 30), (), window=6, seed=0)
    two = next(group[-1] for group in groups if group[0].kinds == 2 and not group[0].own_force)
    fresh = cooling(4, 1, frames=66)
    forecast = Rollout(two)(fresh[:, :6], np.zeros((4, 0)), fresh[:, 6:, :, :0])
    np.testing.assert_allclose(forecast, fresh[:, 6:], atol=1e-3)


def test_two_channels_and_an_input_between_them():
    def driven(n, seed):
        """Two fields that turn into each other, one of which is pushed."""
        generator = np.random.default_rng(seed)
        frames = generator.normal(size=(n, 30, 8, 3))
        for t in range(1, 30):
            a, b = frames[:, t - 1, :, 0], frames[:, t - 1, :, 2]
            frames[:, t, :, 0], frames[:, t, :, 2] = (
                0.8 * a - 0.3 * b + 0.2 * frames[:, t, :, 1],
                0.3 * a + 0.8 * b,
            )
        return np.float32(frames)

    group, fresh = next(stencils(driven(30, 0), np.full(30, 30), (1,), 4, seed=0)), driven(2, 1)
    forecast = Rollout(group[-1])(fresh[:, :4], np.zeros((2, 0)), fresh[:, 4:, :, 1:2])
    np.testing.assert_allclose(forecast, fresh[:, 4:], atol=1e-3)


@pytest.mark.parametrize("level", [0, 300])
def test_columns_that_repeat_each_other_leave_the_weights_finite(level):
    values = np.full((16, 8, 8, 1), level, np.float32)
    found = [own for group in stencils(values, np.full(16, 8), (), 4, seed=0) for own in group]
    assert found and all(np.isfinite(own.weights).all() for own in found)
