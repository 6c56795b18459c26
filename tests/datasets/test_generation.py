import numpy as np
import pytest

import jaxpde as jp
from jaxpde.datasets import generation


def test_e1_obeys_its_equation_with_the_force_it_reports():
    data = jp.datasets.generate("e1", n=100, frames=60, seed=1)
    assert data.values.shape == (100, 60, 64, 1)
    assert data.values[:, 0].std() == pytest.approx(0.226, rel=0.1)
    assert set(data.parameters["force"]) == set(range(14))

    x = np.linspace(-3.14, 3.14, 257)[1::4]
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


def test_e2_never_exceeds_its_start_even_where_the_diffusivity_vanishes():
    data = jp.datasets.generate("e2", n=100, frames=240, points=128, solver_points=128)
    assert set(data.parameters["diffusivity"]) == set(range(10))
    peaks = np.abs(data.values).max(axis=(2, 3))
    assert (np.diff(peaks) < 1e-6).all()


def test_e3_has_the_walls_that_it_reports():
    data = jp.datasets.generate("e3", n=20, frames=40, points=128, solver_points=128)
    u0, u1, u2 = data.values[:, -1, :3, 0].astype(float).T
    value, slope = (15 * u0 - 10 * u1 + 3 * u2) / 8, 128 * (2 * u0 - 3 * u1 + u2)
    for name, found in {"dirichlet": value, "neumann": slope, "robin": slope + value}.items():
        rows = data.parameters["walls"] == jp.datasets.E3_WALLS.index(name)
        assert rows.any() and np.abs(found[rows] - 0.2).max() < 1e-3


@pytest.mark.parametrize(("name", "lowest"), [("e4", 1e-5), ("e5", 1e-5), ("e6", 1e-4)])
def test_a_flow_obeys_its_equation_with_the_physics_it_reports(name, lowest):
    data = jp.datasets.generate(name, n=24, frames=3, points=32, solver_points=32)
    known = {key: column[:, None, None] for key, column in data.parameters.items()}
    assert lowest < known["viscosity"].min() < 5 * lowest and 2e-3 < known["viscosity"].max() < 1e-2
    before, w, after = data.values[..., 0].swapaxes(0, 1)
    assert np.sqrt(np.mean(before**2)) == pytest.approx(0.185, rel=0.15)

    kx, ky = 2 * np.pi * np.array(np.meshgrid(*[np.fft.fftfreq(32, 1 / 32)] * 2, indexing="ij"))
    squares = kx**2 + ky**2

    def filtered(factor):
        return np.fft.ifft2(factor * np.fft.fft2(w)).real

    inverse = 1j / np.maximum(squares, 1)
    advection = filtered(ky * inverse) * filtered(1j * kx) - filtered(kx * inverse) * filtered(1j * ky)
    found = (after - before) / 0.2 + advection + known["viscosity"] * filtered(squares)
    x, y = 2 * np.pi * np.indices((32, 32)) / 32
    force = known.get("amplitude", 0.1) * (np.cos(4 * x) if name == "e6" else np.sin(x + y) + np.cos(x + y))
    assert np.abs(found - force).mean() < 0.005


def test_unseen_physics_lies_outside_the_usual():
    assert set(jp.datasets.generate("e1", n=8, frames=1, unseen=True).parameters["force"]) == {14, 15}
    assert (
        jp.datasets.generate("e4", n=8, frames=1, points=4, unseen=True).parameters["viscosity"].min() > 1e-2
    )


def test_a_cache_resumes_with_only_the_batches_that_are_missing_or_cut_short(tmp_path, monkeypatch):
    def generate(**options):
        return jp.datasets.generate("e1", **{"n": 150, "frames": 4, "cache_dir": tmp_path} | options).values

    whole = generate()
    missing, _, cut = sorted(tmp_path.rglob("*.npy"))
    missing.unlink()
    cut.write_bytes(cut.read_bytes()[:500])
    solve, solved = generation._solve, []
    monkeypatch.setattr(generation, "_solve", lambda *given: solved.append(given) or solve(*given))
    np.testing.assert_array_equal(generate(), whole)
    assert len(solved) == 2
    np.testing.assert_array_equal(generate(cache_dir=None), whole)
    assert not np.allclose(generate(seed=1), whole)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver_points": 100}, "multiple of points=64"),
        ({"unseen": True}, "no unseen"),
        ({"n": 0}, "n must"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jp.datasets.generate("e2", **options)
