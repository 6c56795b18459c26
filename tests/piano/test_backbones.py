from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.polynomial import legendre

import jaxpde as jp
from jaxpde.nn import FFNO, UNet, ffno, mwt
from jaxpde.nn.layers import adjacent, from_blocks, to_blocks
from jaxpde.piano.data.splitting import split
from jaxpde.piano.networks.backbones import BACKBONES
from jaxpde.piano.planning import make_plan

KEY = jax.random.key(0)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("grid", [(3,), (50,), (33, 7), (1, 6), (5, 6, 4)])
def test_every_backbone_takes_any_grid_and_several_channels(backbone, grid):
    data = split(np.zeros((6, 6, *grid, 2), np.float32), 3, None)
    invariants = ("temporal",) * BACKBONES[backbone].takes_embedding
    shape = make_plan(jp.piano.Recipe(backbone=backbone), data, 3, invariants).architecture
    x, embedding = normal(2, *grid, 6), normal(2, shape.embedding_size)
    assert jax.eval_shape(shape.operator().init_with_output, KEY, x, embedding)[0].shape == x.shape


@pytest.mark.parametrize(
    ("operator", "grid"),
    [(UNet(3, 2, depth=2, kernels=4, inputs=3), (5, 4, 3)), (FFNO(3, 4, (2, 3), depth=2, kernels=4), (7, 6))],
)
def test_each_sample_gets_its_own_mix_whether_made_beforehand_or_not(operator, grid):
    x, embedding = normal(2, *grid, 3), normal(2, 5, seed=1)
    shapes = jax.eval_shape(operator.init, KEY, x, embedding)
    weights = jax.tree.map(lambda leaf: 0.3 * normal(*leaf.shape, seed=leaf.size), shapes)
    apply = jax.jit(operator.apply)
    y = apply(weights, x, embedding)
    mixed = operator.apply(weights, embedding, method="mix")
    np.testing.assert_allclose(apply(weights, x, mixed=mixed), y, atol=1e-5)
    changed = np.asarray(apply(weights, x, embedding * np.float32([[1], [-1]])))
    assert (changed[0] == y[0]).all() and np.abs(changed[1] - y[1]).max() > 1e-4


def test_a_factorised_filter_equals_numpy_along_its_axis():
    v, kernel = normal(6, 7, 2, 4), normal(3, 2, 4, 8)
    real, imaginary = np.split(kernel, 2, axis=-1)
    spectrum = np.einsum("xmbi,mbio->xmbo", np.fft.rfft(v, axis=1)[:, :3], real + 1j * imaginary)
    along = jax.jit(ffno.filter_along, static_argnums=1)
    np.testing.assert_allclose(along(v, 1, kernel), np.fft.irfft(spectrum, 7, axis=1), atol=1e-5)
    np.testing.assert_allclose(along(v, 1, kernel[:, 0])[:, :, 0], along(v, 1, kernel)[:, :, 0], atol=1e-5)


def test_the_unets_convolution_and_pooling_equal_jaxs_own():
    x, kernel = normal(2, 4, 6, 3), normal(3, 3, 3, 5)
    v = np.moveaxis(x, 0, -2)
    layout = ("NHWC", "HWIO", "NHWC")
    expected = jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=layout, precision="highest"
    )
    np.testing.assert_allclose(
        np.moveaxis(np.asarray(adjacent(v)) @ kernel.reshape(-1, 5), -2, 0), expected, atol=1e-5
    )
    pooled = jax.lax.reduce_window(v, -np.inf, jax.lax.max, (2, 2, 1, 1), (2, 2, 1, 1), "VALID")
    np.testing.assert_array_equal(to_blocks(v).max(axis=-2), pooled)
    np.testing.assert_array_equal(from_blocks(to_blocks(v)), v)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_multiwavelets_are_orthogonal_and_find_no_detail_in_a_polynomial(order):
    matrix, norms = mwt.two_scale_matrix(order), np.sqrt(2 * np.arange(order) + 1)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(2 * order), atol=1e-12)
    whole = normal(order)
    polynomial = legendre.Legendre(whole * norms, domain=[0, 1])
    halves = [polynomial.convert(domain=half).coef / norms / np.sqrt(2) for half in ([0, 0.5], [0.5, 1])]
    np.testing.assert_allclose(matrix @ np.concatenate(halves), np.r_[whole, np.zeros(order)], atol=1e-6)


def test_the_linear_multiwavelets_are_the_published_ones():
    root = np.sqrt(3)
    expected = [[2, 0, 2, 0], [-root, 1, root, 1], [1, root, -1, root], [0, 2, 0, -2]]
    np.testing.assert_allclose(mwt.two_scale_matrix(2) * np.sqrt(8), expected, atol=1e-12)


@pytest.mark.parametrize(("backbone", "width"), [("unet", 4), ("ffno", 8), ("mwt", 2), ("lordnet", 8)])
def test_a_backbone_learns_saves_and_loads(waves, tmp_path, backbone, width):
    data = jp.Trajectories(waves.values[:, :, :4], "n t x c")
    recipe = jp.piano.Recipe(
        equation=False, backbone=backbone, steps=300, width=width, modes=2, unroll=1, learning_rate=5e-3
    )
    model = jp.piano.fit(data[:, :8], window=4, invariant=None, recipe=recipe)
    assert model.report.validation_error < 0.3 * model.report.persistence_error
    model.save(tmp_path / "model")
    history = data[:10, :4]
    np.testing.assert_array_equal(
        jp.load(tmp_path / "model").forecast(history, 4), model.forecast(history, 4)
    )


@pytest.mark.slow
def test_without_the_contrastive_stage_the_operators_loss_trains_the_encoder(waves, small_recipe):
    joint, untrained = (
        jp.piano.fit(waves[:48], window=4, recipe=replace(small_recipe, backbone="fno", **change)).embed(
            waves[48:, :4]
        )
        for change in ({"contrastive": False}, {"encoder_steps": 0})
    )
    assert np.abs(joint - untrained).max() > 0.01


def test_a_backbone_that_takes_no_embedding_says_so(waves):
    with pytest.raises(ValueError, match="takes no embedding"):
        jp.piano.fit(waves, window=4, recipe=jp.piano.Recipe(backbone="mwt"))
