"""The three sets that hide a part of their state."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import jaxpde as jp
from jaxpde.datasets.unclosed import FAMILIES
from jaxpde.solvers import vorticity


def test_an_even_medium_follows_its_two_ordinary_equations():
    times, starts = 0.5 * np.arange(1, 41), np.multiply.outer([[0.5, -0.2]], np.ones((4, 4)))
    found = FAMILIES["reaction"].solve(starts, times, np.array([0.2]))
    rates = lambda t, y: [y[0] - y[0] ** 3 - y[1], 0.2 * (y[0] - y[1] / 2)]  # noqa: E731
    expected = solve_ivp(rates, (0, 20), [0.5, -0.2], t_eval=times, rtol=1e-10, atol=1e-12).y[0]
    np.testing.assert_allclose(found[0, :, 0, 0], expected, atol=1e-4)


def test_a_basin_rings_at_its_own_frequency_and_a_mound_slows_it():
    x = (np.arange(32) + 0.5) / 32
    wave, taper = 1e-5 * np.cos(np.pi * x)[:, None], np.outer(*[np.sin(np.pi * x) ** 2] * 2)
    times, middle = 0.025 * np.arange(1, 31), np.full(2, 0.5)
    flat, mound = FAMILIES["shallow-water"].solve(
        np.stack([wave / taper] * 2), times, middle, middle, np.array([0, 0.5])
    )
    np.testing.assert_allclose(
        flat[..., 0], np.cos(np.pi * times)[:, None, None] * wave + 0 * taper, atol=3e-8
    )
    np.testing.assert_allclose(flat[:, 16, 0, 1], 1e-5 * np.sin(np.pi * times), atol=5e-8)
    assert flat[19, 0, 0, 0] < 2e-8 < 2e-7 < mound[19, 0, 0, 0]


def test_the_basin_keeps_its_water():
    data = jp.datasets.generate("shallow-water", n=2, frames=20, points=8)
    assert data.values.shape == (2, 20, 8, 8, 3) and len(data.parameters) == 3
    assert (
        np.ptp(data.values[..., 0].mean(axis=(2, 3)), axis=1).max()
        < 1e-8
        < np.ptp(data.values[..., 0], axis=1).min()
    )


@pytest.mark.slow
def test_turbulence_is_seen_as_the_means_of_eight_by_eight_cells():
    data, family = jp.datasets.generate("turbulence", n=1, frames=2, points=4), FAMILIES["turbulence"]
    start = family.random_starts(np.random.default_rng(0).spawn(2)[0], 1, 32)
    force = np.cos(8 * np.pi * np.arange(32) / 32)[:, None] * np.ones(32)
    fine = vorticity(start, [0.05, 0.1], viscosity=data.parameters["viscosity"], force=force)
    np.testing.assert_allclose(
        data.values[..., 0], fine.reshape(1, 2, 4, 8, 4, 8).mean(axis=(3, 5)), atol=1e-5
    )
