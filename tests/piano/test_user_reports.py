"""What users of other operator libraries ran into, each with the behaviour that they expected.

Their reports on files are in test_files.py: axes guessed from rank, ERA5's change of format, faulty data.
Those on a forgotten normaliser and on resuming are in test_fit.py.
"""

from dataclasses import replace

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxpde as jp
from jaxpde.nn import SpectralConv, fourier
from jaxpde.nn.layers import crop_to, pad_to
from jaxpde.piano.data.splitting import split
from jaxpde.piano.data.stretches import Stretches
from jaxpde.piano.networks.backbones import BACKBONES
from jaxpde.piano.networks.forecaster import Forecaster, NetworkWeights
from jaxpde.piano.planning import make_plan
from jaxpde.piano.predict import evaluation
from jaxpde.piano.train.losses import errors_of, loss_of, mean_squares
from jaxpde.piano.train.pushforward import Pushforward, PushforwardSettings

KEY = jax.random.key(0)
both_methods = pytest.mark.parametrize("method", ["fft", "matmul"])


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def filtered(field, modes, method, kernel=(1, 0)):
    """One channel through a spectral layer, whose weights are all 1 unless given."""
    kernel = np.broadcast_to(np.float32(kernel), (*(2 * m for m in modes[:-1]), modes[-1], 1, 2))
    apply = jax.jit(SpectralConv(1, modes, method).apply)
    return apply({"params": {"kernel": kernel}}, np.float32(field)[None, ..., None])[0, ..., 0]


def wave(*grid):
    x, y = np.ogrid[: grid[0], : grid[1]]
    return np.cos(2 * np.pi * (x / grid[0] + 2 * y / grid[1]))


@both_methods
@pytest.mark.parametrize("grid", [(15, 15), (15, 16), (33, 49), (16, 16), (16, 15)])
def test_odd_grids_do_not_shift_the_modes(grid, method):
    np.testing.assert_allclose(filtered(wave(*grid), (4, 4), method), wave(*grid), atol=1e-5)


def test_a_transposed_field_with_transposed_weights_gives_the_transposed_output():
    def padded_layer(field, padding, gains):
        """`gains` are by the wavenumbers' sizes. The lone -m of the first axis has no mirror image."""
        rows = np.abs(np.r_[: len(gains), -len(gains) : 0])
        kernel = np.pad(gains, [(0, 1), (0, 0)])[rows][..., None, None] * [1, 0]
        padded = pad_to(field[..., None, None], np.add(field.shape, padding))[..., 0, 0]
        return crop_to(filtered(padded, gains.shape, "auto", kernel), field.shape)

    field, gains = normal(12, 20), normal(3, 5)
    output = padded_layer(field, (0, 5), gains)
    assert output.shape == (12, 20)
    np.testing.assert_allclose(padded_layer(field.T, (5, 0), gains.T).T, output, atol=1e-5)


@both_methods
def test_more_modes_than_the_grid_holds_are_clipped_and_never_overlap(method):
    np.testing.assert_allclose(filtered(normal(16, 16), (32, 32), method), normal(16, 16), atol=1e-5)


@both_methods
@pytest.mark.parametrize(("grid", "modes"), [((64, 64), (32, 33)), ((8192,), (4097,))])
def test_imaginary_parts_at_the_mean_and_nyquist_modes_are_dropped_as_numpy_does(grid, modes, method):
    modes = (3,) if method == "matmul" and len(grid) == 1 else modes
    spectrum = normal(*grid[:-1], modes[-1], 2, 1, 1)
    found = jax.jit(lambda z: fourier.invert(z, fourier.wavenumbers(grid, modes), grid, method))(spectrum)
    expected = np.fft.irfftn(spectrum[..., 0, 0].astype(float) @ [1, 1j], grid, range(len(grid)))
    np.testing.assert_allclose(found[..., 0, 0], expected, atol=1e-6)


def test_a_finer_grid_agrees_on_shared_points_and_a_model_refuses_it(model):
    coarse, fine = (filtered(wave(size, size), (4, 4), "auto", normal(8, 4, 1, 2)) for size in (32, 64))
    np.testing.assert_allclose(fine[::2, ::2], coarse, atol=1e-5)
    with pytest.raises(ValueError, match="grid and channels of the training data"):
        model.embed(np.zeros((1, 4, 30, 2)))


def test_adam_finds_both_parts_of_a_complex_weight():
    phase, adam = np.exp(2j * np.pi * np.arange(8) / 8)[None, :, None], optax.adam(0.05)

    def loss(weights):
        return jnp.mean((SpectralConv(1, (2,)).apply(weights, phase.real) - ((1 + 2j) * phase).real) ** 2)

    def step(_, state):
        updates, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    start = {"params": {"kernel": jnp.zeros((2, 1, 2))}}
    found = jax.lax.fori_loop(0, 400, step, (start, adam.init(start)))[0]["params"]["kernel"]
    np.testing.assert_allclose(found[1, 0], [1, 2], atol=1e-4)


@pytest.mark.parametrize("kind", ["relative", "absolute"])
def test_zero_constant_and_exact_targets_give_a_finite_loss_and_gradient(kind):
    field = normal(2, 3, 5, 2)
    loss = jax.jit(
        jax.value_and_grad(lambda *pair: loss_of(errors_of(mean_squares(*pair, None), kind).mean(), kind))
    )
    for pair in (field, 0 * field), (field, field * [1, 0]), (field, field), (0 * field, 0 * field):
        assert all(np.isfinite(part).all() for part in loss(*pair))


@pytest.mark.parametrize("window", [1, 4])
def test_scores_leave_out_the_history_and_do_not_depend_on_the_batch(monkeypatch, window):
    values = normal(10, window + 2, 5, 1) * np.arange(1, 11)[:, None, None, None]
    whole = values, Stretches.whole(np.full(10, window + 2))

    def scores(gain, batch):
        monkeypatch.setattr(evaluation, "_VALUES_PER_BATCH", batch * values[0].size)
        return evaluation.errors_by_lead(lambda h, *_: gain * h[:, [-1, -1]], whole, window, 2, None)

    assert scores(0, 3)["relative_l2"].tolist() == [1, 1]
    expected = jp.metrics.relative_l2(values[:, [-3, -3]], values[:, -2:], axis=(2, 3)).mean(axis=0)
    for batch in 1, 3, 7:
        np.testing.assert_allclose(scores(1, batch)["relative_l2"], expected, rtol=1e-12)


@pytest.mark.slow
def test_a_sparse_file_of_8_gb_trains_in_under_1_gb(tmp_path, python):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        field = file.create_dataset("u", (2000, 1000, 1024), "f4", chunks=(1, 1000, 1024))
        field[::500] = np.sin(np.arange(1024) / 50 - np.arange(1000)[:, None] / 9)
    script = """
import re, sys, jaxpde as jp
data = jp.read_trajectories(sys.argv[1], axes="n t x")
recipe = jp.piano.Recipe(equation=False, backbone="fno", steps=2, width=2, modes=2, unroll=1)
print(data.values.nbytes, jp.piano.fit(data, window=4, invariant=None, recipe=recipe).report.steps)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    size, steps, kilobytes = map(int, python("-c", script, tmp_path / "large.h5").stdout.split())
    assert size > 8e9 and steps == 2
    assert kilobytes < 1e6 or jax.default_backend() != "cpu"  # a GPU's libraries alone take more


def test_a_gradient_taken_in_parts_equals_the_whole_batchs():
    values = normal(6, 8, 5, 1)
    plan = make_plan(jp.piano.Recipe(backbone="gated", width=3), split(values, 2, None), 2, ())
    shape = replace(plan.architecture, depth=1)
    settings = PushforwardSettings(plan.operator.descent, batch=6, span=8, unroll=1)
    whole = Pushforward(jnp.asarray(values), jnp.zeros((6, 1, 0)), Forecaster(shape, None), settings)
    blanks = jax.eval_shape(whole.init, KEY).weights.operator
    weights = NetworkWeights(jax.tree.map(lambda leaf: 0.3 * normal(*leaf.shape), blanks))
    plain = jax.jit(lambda own: jax.value_and_grad(own.loss)(weights, own.sample(KEY)))
    summed = jax.jit(lambda own: own.loss_and_gradient(weights, own.sample(KEY)))
    at_once, in_pairs = plain(whole), whole.replace(settings=replace(settings, microbatch=2))
    assert jax.tree.leaves(at_once[1])[0].any()
    for in_parts in plain(in_pairs), summed(in_pairs):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6, rtol=1e-5), in_parts, at_once)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_takes_33_by_49_points_and_keeps_half_precision_from_its_transforms(backbone):
    plan = make_plan(jp.piano.Recipe(backbone=backbone), split(np.zeros((6, 4, 33, 49, 1)), 2, None), 2, ())
    x = jnp.zeros((1, 33, 49, 2), jnp.bfloat16)
    output = jax.eval_shape(plan.architecture.operator().init_with_output, KEY, x)[0]
    assert (output.shape, output.dtype) == (x.shape, jnp.float32)
