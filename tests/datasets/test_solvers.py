import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import resample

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
    np.testing.assert_allclose(u, expected, atol=3e-5, rtol=0)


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


def test_a_shock_without_diffusion_moves_at_its_true_speed_and_does_not_ring():
    x = centres(200, 0, 4)
    (u,) = jp.solvers.burgers(np.where(x < 2, 1.0, 0.0), [1.5], extent=(0, 4), diffusivity=0.0)
    # Averages over cells of a fan from the wall, and of a shock at speed 1/2, which halves one cell.
    exact = np.minimum(x / 1.5, 1) * np.clip(0.5 + (2.75 - x) / (x[1] - x[0]), 0, 1)
    assert 2.5 + u[x > 2.5].sum() * (x[1] - x[0]) == pytest.approx(2.75, abs=1e-3)
    assert np.abs(u - exact).mean() < 0.005 and -1e-6 < u.min() < u.max() < 1 + 1e-6


@pytest.mark.parametrize(
    ("name", "diffusivity", "stated_error"),
    [
        ("D_1", lambda x: 0.1, 3.6e-4),
        ("D_2", lambda x: 0.2, 2.4e-4),
        ("D_1_plus_cosx", lambda x: 0.1 + 0.1 * np.cos(x), 2.7e-4),
        ("D_1_minus_sin2x", lambda x: 0.1 - 0.1 * np.sin(2 * x), 1.4e-3),
    ],
)
def test_the_solver_matches_the_e2_reference(reference_data, name, diffusivity, stated_error):
    reference = np.load(reference_data / "piano" / "e2.npz")
    u = jp.solvers.burgers(
        reference_start(reference), reference["t"], extent=(-3.14, 3.14), diffusivity=diffusivity
    )[:, ::2]
    assert jp.metrics.relative_l2(u, reference[f"{name}_fine"], axis=1)[1:].mean() < 1.1 * stated_error
    if name in ("D_1", "D_2"):
        np.testing.assert_allclose(u, reference[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("walls", jp.datasets.E3_WALLS)
def test_reaction_diffusion_matches_the_e3_reference(reference_data, walls):
    reference = np.load(reference_data / "piano" / "e3.npz")
    u = jp.solvers.reaction_diffusion(
        reference_start(reference),
        reference["t"],
        extent=(0, 1),
        diffusivity=0.1,
        growth=0.1,
        force=lambda x: 0.1 * np.sin(6.28 * x),
        walls=walls,
        wall_value=0.2,
    )
    # What differs is the error of the reference's Euler steps, which dies out with the transient.
    np.testing.assert_allclose(u[:, ::2], reference[walls], atol=7e-5, rtol=0)
    np.testing.assert_allclose(u[80:, ::2], reference[walls][80:], atol=1e-5, rtol=0)


def test_reaction_diffusion_is_second_order():
    errors = []
    for cells in (16, 32):
        mode, times = np.cos(np.pi * centres(cells, 0, 1)), np.array([0.3, 1.0])
        u = jp.solvers.reaction_diffusion(
            mode, times, extent=(0, 1), diffusivity=0.1, growth=0.4, walls="neumann"
        )
        errors.append(np.abs(u - np.outer(np.exp((0.4 - 0.1 * np.pi**2) * times), mode)).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("name", ["e4", "e5", "e6"])
def test_vorticity_matches_the_reference(reference_data, name):
    reference = np.load(reference_data / "piano" / "e4_e5_e6.npz")
    x, y = 2 * np.pi * np.indices((128, 128)) / 128
    force = reference[f"{name}_amplitude"] * (
        np.cos(4 * x) if name == "e6" else np.sin(x + y) + np.cos(x + y)
    )
    w = jp.solvers.vorticity(
        reference["w0_128"], reference["t"], viscosity=reference[f"{name}_nu"], force=force
    )
    np.testing.assert_allclose(w[:, ::2, ::2], reference[name], atol=1e-6, rtol=0)


def test_a_forced_mode_is_exact_for_each_viscosity_of_a_batch_on_an_odd_grid():
    x, y = np.meshgrid(np.arange(15) / 15, np.arange(12) / 12, indexing="ij")
    mode, viscosity = np.sin(2 * np.pi * x) * np.cos(4 * np.pi * y), np.array([1e-5, 1e-2, 1.0])
    w = jp.solvers.vorticity([mode] * 3, [0, 2], viscosity=viscosity, force=0.3 * mode)
    rate = 20 * np.pi**2 * viscosity
    amplitude = np.exp(-2 * rate) - 0.3 * np.expm1(-2 * rate) / rate
    np.testing.assert_allclose(w, np.multiply.outer(np.column_stack([[1] * 3, amplitude]), mode), atol=1e-11)


def test_vorticity_is_fourth_order_in_time_at_the_smallest_viscosity():
    coarse = np.random.default_rng(0).standard_normal((5, 5))
    w0 = resample(resample(coarse - coarse.mean(), 32, axis=0), 32, axis=1)
    exact, *rough = (
        jp.solvers.vorticity(w0, [4.0], viscosity=1e-5, courant=step) for step in (0.1, 1.0, 0.5)
    )
    errors = [np.abs(w - exact).max() for w in rough]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w0": np.ones(8)}, "2 space axes"),
        ({"viscosity": -1}, "negative"),
        ({"viscosity": [1, 2]}, "viscosity must be finite, with the shape"),
        ({"force": np.ones(8)}, r"\(8, 8\)"),
        ({"courant": 5}, "unstable"),
    ],
)
def test_vorticity_refuses_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        jp.solvers.vorticity(**{"w0": np.ones((8, 8)), "times": [1.0], "viscosity": 0.1} | change)
