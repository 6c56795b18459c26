import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpde.nn import FNO, DyConv, SpectralConv, fourier
from jaxpde.nn.layers import gelu, neighbourhoods

KEY = jax.random.key(0)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def random_weights(module, *inputs):
    shapes = jax.eval_shape(module.init, KEY, *inputs)
    return jax.tree.map(lambda leaf: 0.3 * normal(*leaf.shape, seed=leaf.size), shapes)


def numpy_convolution(x, kernel, modes):
    grid, axes = x.shape[1:-1], tuple(range(1, x.ndim - 1))
    real, imaginary = np.split(kernel, 2, axis=-1)
    spectrum = np.fft.rfftn(x.astype(float), axes=axes)
    output = np.zeros((*spectrum.shape[:-1], real.shape[-1]), complex)
    for index in np.ndindex(spectrum.shape[1:-1]):
        signed = [i if 2 * i < size else i - size for i, size in zip(index[:-1], grid, strict=False)]
        k = (*signed, index[-1])
        if all(-count <= number < count for number, count in zip(k, modes, strict=True)):
            output[:, *index] = spectrum[:, *index] @ (real[k] + 1j * imaginary[k])
    return np.fft.irfftn(output, grid, axes)


@pytest.mark.parametrize("method", ["fft", "matmul"])
@pytest.mark.parametrize(
    ("grid", "modes"),
    [
        ((15,), (4,)),
        ((16,), (9,)),
        ((8192,), (20,)),
        ((15, 16), (3, 5)),
        ((33, 49), (8, 8)),
        ((8, 6), (32, 32)),
        ((7, 5), (32, 32)),
        ((5, 6, 7), (2, 3, 2)),
    ],
)
def test_the_spectral_layer_equals_numpy(grid, modes, method):
    x, layer = normal(2, *grid, 3), SpectralConv(4, modes, method)
    weights = random_weights(layer, x)
    expected = numpy_convolution(x, weights["params"]["kernel"], modes)
    np.testing.assert_allclose(jax.jit(layer.apply)(weights, x), expected, atol=1e-5)


def test_a_band_limited_field_gives_the_same_output_at_twice_the_resolution():
    fine = np.cos(2 * np.pi * 7 * np.arange(30) / 30 + 1, dtype=np.float32)[None, :, None]
    layer = SpectralConv(2, (8,))
    apply, weights = jax.jit(layer.apply), random_weights(layer, fine)
    np.testing.assert_allclose(apply(weights, fine)[:, ::2], apply(weights, fine[:, ::2]), atol=1e-5)


@pytest.mark.parametrize(("modes", "uses_fft"), [(16, False), (1024, True)])
def test_products_serve_few_modes_and_the_fft_many(modes, uses_fft):
    x, layer = normal(1, 4096, 2), SpectralConv(2, (modes,))
    assert ("fft" in str(jax.make_jaxpr(layer.apply)(random_weights(layer, x), x))) == uses_fft


def test_a_one_hot_dyconv_equals_the_plain_layer():
    x, embedding, layer = normal(2, 9, 8, 3), normal(2, 5), DyConv(3, (2, 3))
    weights = random_weights(layer, x, embedding)
    weights["params"]["logits"]["bias"] = np.float32([0, 0, 1e4, 0])
    plain = {"params": {"kernel": weights["params"]["kernel"][..., 2, :, :]}}
    expected = jax.jit(SpectralConv(3, (2, 3)).apply)(plain, x)
    np.testing.assert_allclose(jax.jit(layer.apply)(weights, x, embedding), expected, atol=1e-6)


def test_kernels_mixed_beforehand_give_the_same_operator():
    x, embedding = normal(3, 7, 5, 2), normal(3, 5)
    operator = FNO(2, 4, (2, 4), depth=2, padding=0, kernels=4)
    weights = random_weights(operator, x, embedding)
    apply = jax.jit(operator.apply, static_argnames="method")
    direct = apply(weights, x, embedding)
    mixed = apply(weights, embedding, method="mix")
    np.testing.assert_allclose(apply(weights, x, mixed=mixed), direct, atol=1e-5)
    assert np.abs(apply(weights, x, embedding[::-1]) - direct).max() > 1e-3


def test_the_encoders_convolution_equals_xlas():
    x, kernel = normal(2, 11, 9, 3), normal(4, 4, 3, 5)
    expected = jax.lax.conv_general_dilated(
        x, kernel, (2, 2), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"), precision="highest"
    )
    seen = np.asarray(jax.jit(neighbourhoods, static_argnums=(1, 2))(np.moveaxis(x, 0, -2), 4, 2))
    np.testing.assert_allclose(np.moveaxis(seen @ kernel.reshape(-1, 5), -2, 0), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("grid", "modes", "method"),
    [
        ((64,), (16,), "matmul"),
        ((4096,), (1024,), "fft"),
        ((64, 64), (12, 12), "matmul"),
        ((256, 256), (64, 64), "fft"),
    ],
)
def test_the_method_chosen_is_the_one_that_benchmarks_found_faster(grid, modes, method):
    assert fourier.faster_method(fourier.wavenumbers(grid, modes)) == method


def test_gelu_is_the_exact_form():
    x = jnp.linspace(-6, 6, 101)
    np.testing.assert_allclose(gelu(x), jax.nn.gelu(x, approximate=False), atol=2e-6)
