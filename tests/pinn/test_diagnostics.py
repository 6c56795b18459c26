import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import jaxpde as jp
from jaxpde.pinn import Recipe, diagnostics

LINE = jp.Problem(
    jp.Box(x=(0, 1)),
    "u",
    lambda at, c: at.u_x - 2,
    conditions={"end": jp.Condition("x_max", lambda at, c: 3 * at.u)},
)


class Parabola(nn.Module):
    """a + b x + c x^2, under which the loss is a known quadratic."""

    @nn.compact
    def __call__(self, x):
        a, b, c = self.param("abc", nn.initializers.zeros, (3,))
        return a + b * x + c * x * x


HESSIANS = {"residual": 2 * np.array([[0, 0, 0], [0, 1, 1], [0, 1, 4 / 3]]), "data": 18 * np.ones((3, 3))}


@pytest.fixture(scope="module")
def solution():
    return jp.pinn.solve(
        LINE, recipe=Recipe.paper(network=Parabola(), optimizer="lbfgs", steps=30), progress=False
    )


def test_eigenpairs_are_the_largest_in_value_not_in_magnitude(x64):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30))).Q
    matrix = basis @ np.diag([7, 5, -20, *np.linspace(0, 4, 27)]) @ basis.T

    def loss(tree):
        flat = jnp.concatenate([tree["a"], tree["b"].ravel()])
        return flat @ matrix @ flat / 2

    params = {"a": jnp.ones(10), "b": jnp.ones((4, 5))}
    values, (first, _) = jp.optim.top_eigenpairs(loss, params)
    np.testing.assert_allclose(values, [7, 5])
    assert abs(np.append(first["a"], first["b"]) @ basis[:, 0]) == pytest.approx(1)
    assert not jp.optim.top_eigenpairs(lambda tree: tree["a"].sum(), params)[0].any()


def test_the_total_hessian_has_the_recipes_weights(solution):
    recipe = Recipe.paper(weights={"residual": 5})
    values, vectors = diagnostics.hessian_eigenpairs(LINE, solution, recipe=recipe)
    expected = np.linalg.eigh(5 * HESSIANS["residual"] + HESSIANS["data"])
    np.testing.assert_allclose(values, expected.eigenvalues[:0:-1], rtol=5e-3)
    assert abs(jax.tree.leaves(vectors[0])[0] @ expected.eigenvectors[:, -1]) == pytest.approx(1, abs=1e-4)


def test_a_landscape_at_a_minimum_is_the_paraboloid_of_its_part(solution):
    found = [diagnostics.landscape(LINE, solution, part, radius=2, steps=5) for part in HESSIANS]
    for one, hessian in zip(found, HESSIANS.values(), strict=True):
        second, first = np.linalg.eigvalsh(hessian)[1:]
        expected = (first * one.offsets[:, None] ** 2 + second * one.offsets**2) / 2
        np.testing.assert_allclose(one.loss, expected, rtol=0.01, atol=0.01)
    assert "residual" in jp.plot.landscapes(found).axes[0].get_title()
    with pytest.raises(ValueError, match="total, data, residual"):
        diagnostics.landscape(LINE, solution, "boundary")


def test_a_spectrum_shows_each_wave_of_the_absolute_error():
    x = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    error = -(3 + 2 * np.cos(5 * x))[:, None] * np.ones(7)
    expected = np.zeros(17)
    expected[[0, 5]] = 3, 1
    np.testing.assert_allclose(jp.metrics.error_spectrum(error, 0 * error, axis=0), expected, atol=1e-12)
    slanted = 3 + np.cos(3 * x[:, None] + 4 * x)
    assert np.flatnonzero(jp.metrics.error_spectrum(slanted, 0 * slanted) > 1e-12).tolist() == [0, 5]
    spike = 3.2 * (np.arange(32) == 4)  # 0.1 at every frequency
    assert jp.metrics.mean_log_energy(spike, 0 * spike) == pytest.approx(-2)
    assert jp.metrics.mae(error, 0 * error) == pytest.approx(3)


def test_figures_show_the_values_given():
    runs = {"a": [{"loss": [1, 100]}, {"loss": [4, 1]}], "b": {"step": [5, 9], "loss": [3, 2]}}
    lines = {line.get_label(): line for line in jp.plot.loss_curves(runs).axes[0].lines}
    np.testing.assert_allclose(lines["a"].get_xydata(), [[1, 2], [2, 10]])
    np.testing.assert_allclose(lines["b"].get_xydata(), [[5, 3], [9, 2]])
    assert list(jp.plot.spectra({"a": [3, 1]}).axes[0].lines[0].get_ydata()) == [3, 1]
    axes = jp.plot.box_plots({"a": {"easy": [1, 2, 9], "hard": [5]}, "b": {"hard": [7, 8]}}).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["easy", "hard"]
    dots = [line for line in axes.lines if line.get_marker() == "."]
    assert [(round(d.get_xdata()[0]), *d.get_ydata()) for d in dots] == [(0, 1, 2, 9), (1, 5), (1, 7, 8)]
    with pytest.raises(ValueError, match="no 'walls', only loss"):
        jp.plot.loss_curves(runs, "walls")
