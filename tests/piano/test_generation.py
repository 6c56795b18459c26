import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import jaxpde as jp


def centres(cells, left, right):
    return left + (np.arange(cells) + 0.5) * (right - left) / cells


def reference_start(reference):
    angles = 2 * np.pi * np.outer(centres(128, 0, 1), [1, 2, 3])
    return np.cos(angles) @ reference["ic_cos"] + np.sin(angles) @ reference["ic_sin"]


@pytest.mark.parametrize(
    ("name", "force"),
    [
        ("f_0", lambda x: 0),
        ("f_1", lambda x: 0.1),
        ("f_sin3x", lambda x: 0.1 * np.sin(3 * x)),
        ("f_neg_tanh2x", lambda x: -0.1 * jnp.tanh(2 * x)),
        ("f_cosx", lambda x: 0.1 * jnp.cos(x)),
    ],
)
def test_the_solver_matches_the_e1_reference(reference_data, name, force):
    reference = np.load(reference_data / "piano" / "e1.npz")
    u = jp.solvers.burgers(
        reference_start(reference),
        reference["t"],
        extent=(-3.14, 3.14),
        diffusivity=lambda x: 0.1,
        force=force,
    )
    # The reference's Euler steps err by up to 1e-4 while the start adjusts to the walls.
    np.testing.assert_allclose(u[:, ::2], reference[name], atol=1.2e-4, rtol=0)
    np.testing.assert_allclose(u[10:, ::2], reference[name][10:], atol=1e-5, rtol=0)


def test_the_time_steps_match_scipys_at_a_tight_tolerance():
    h = 6.28 / 128

    def rate(t, u):
        left, right = np.r_[-u[0], u[:-1]], np.r_[u[1:], -u[-1]]
        return -u * (right - left) / (2 * h) + 0.1 * (left - 2 * u + right) / h**2

    start, times = 0.12 + 0.2 * np.sin(centres(128, -3.14, 3.14)), 0.025 * np.arange(1, 21)
    expected = solve_ivp(rate, (0, times[-1]), start, t_eval=times, rtol=1e-10, atol=1e-12).y.T
    u = jp.solvers.burgers(start, times, extent=(-3.14, 3.14), diffusivity=0.1)
    np.testing.assert_allclose(u, expected, atol=2e-5, rtol=0)


def test_the_solver_is_second_order_with_a_varying_diffusivity():
    def force(x):  # keeps u = sin x steady under D = 0.2 + 0.1 x
        return np.sin(x) * np.cos(x) + (0.2 + 0.1 * x) * np.sin(x) - 0.1 * np.cos(x)

    errors = []
    for cells in (32, 64):
        steady = np.sin(centres(cells, 0, np.pi))
        u = jp.solvers.burgers(
            steady, [2.0], extent=(0, np.pi), diffusivity=lambda x: 0.2 + 0.1 * x, force=force
        )
        errors.append(np.abs(u[0] - steady).max())
    assert errors[1] < 1e-3
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [1.0, 0.5]}, "rising order"),
        ({"u0": [0.0, np.nan]}, "finite"),
        ({"extent": (1, 0)}, "left < right"),
        ({"diffusivity": lambda x: x - 0.5}, "negative"),
        ({"force": lambda x: x[:3]}, "force must be"),
    ],
)
def test_the_solver_refuses_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        jp.solvers.burgers(
            **{"u0": np.ones(8), "times": [1.0], "extent": (0, 1), "diffusivity": 0.1} | change
        )


def test_an_unresolved_front_is_an_error():
    with pytest.raises(FloatingPointError, match="more cells"):
        jp.solvers.burgers(np.cos(centres(32, 0, 6)) + 0.5, [50.0], extent=(0, 6), diffusivity=0.0)


def test_e1_obeys_its_equation_with_the_force_it_reports():
    data = jp.datasets.generate("e1", n=100, frames=60, seed=1)
    assert data.values.shape == (100, 60, 64, 1)
    assert data.values[:, 0].std() == pytest.approx(0.226, rel=0.1)
    assert set(data.parameters["force"]) == set(range(14))

    x = centres(128, -3.14, 3.14)[::2]
    before, u, after = data.values[:, -3:, :, 0].swapaxes(0, 1)
    u_x = np.gradient(u, x, axis=1)
    recovered = 10 * ((after - before) / 0.05 + u * u_x - 0.1 * np.gradient(u_x, x, axis=1))
    for name, force in {"1": 1 + 0 * x, "cos 2x": np.cos(2 * x), "-tanh x": -np.tanh(x)}.items():
        rows = data.parameters["force"] == jp.datasets.E1_FORCES.index(name)
        assert np.abs(recovered[rows] - force)[:, 8:-8].mean() < 0.02


def test_a_larger_data_set_extends_a_smaller_one():
    small, large, other = (
        jp.datasets.generate("e1", n=n, frames=4, seed=seed) for n, seed in ((2, 3), (52, 3), (2, 4))
    )
    np.testing.assert_array_equal(small.values, large.values[:2])
    assert not np.allclose(small.values, other.values)
