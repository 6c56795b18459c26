"""The marching network, on waves that drift, fade and are driven, each run at its own rates."""

import jax
import numpy as np
import pytest
from scipy.stats import spearmanr

import jaxpde as jp
from jaxpde.piano import planning
from jaxpde.piano.networks.marching import marched
from jaxpde.piano.networks.rates import RateLaw, RateNetwork, RateShape

pytestmark = pytest.mark.filterwarnings("ignore:.*(unlike the training data|calibrated up to)")

X, K, TIMES = 2 * np.pi * np.arange(24) / 24, np.arange(1, 5), np.arange(30)
MARCHING = jp.piano.Recipe(backbone="marching", width=4, encoder_steps=1500, steps=40, unroll=1)


def driven(n, seed):
    """Exact solutions of u_t + 0.1 u_x = viscosity * u_xx + amplitude * cos 2x."""
    generator = np.random.default_rng(seed)
    viscosity, amplitude = generator.uniform((0.002, -0.05), (0.02, 0.05), (n, 2)).T
    rates = (-0.1j * K - viscosity[:, None] * K**2)[:, None]
    steady = -amplitude[:, None, None] * (K == 2) / rates
    starts = generator.normal(size=(n, 1, len(K), 2)) @ [1, 1j]
    values = (
        (steady + (starts - steady) * np.exp(rates * TIMES[:, None])) @ np.exp(1j * np.outer(K, X))
    ).real
    return jp.Trajectories(values, axes="n t x", parameters={"viscosity": viscosity})


def error(model, data):
    found, truth = model.forecast(data[:, :5], 25), data.values[:, 5:]
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def fit(folder=None, recipe=MARCHING, **options):
    options = {"method": "network", "window": 5, "periodic": True, "recipe": recipe} | options
    return jp.piano.fit(driven(36, 0), checkpoint_dir=folder, **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marching")
    return fit(folder), folder


def test_a_law_that_is_set_by_hand_marches_as_burgers_equation_does():
    """Against Cole and Hopf's solution, with a frame for each 0.2 of time."""
    x, viscosity, shape = 2 * np.pi * np.arange(64) / 64, 0.3, RateShape((64,), (1.0,), 1, 2, 0)

    def exact(t):
        fading = np.exp(-viscosity * t)
        return 2 * viscosity * fading * np.sin(x) / (1.5 + fading * np.cos(x))

    weights = shape.first_weights(jax.random.key(0), np.array([[[exact(0)], [exact(0.2)]]]))
    weights["params"]["products"] = np.float32([[1, 0, 0, 0, 0]] * 2)  # u^2 / 2 is the sixth feature
    sizes, head = weights["params"]["sizes"], np.zeros((2, 8), np.float32)
    head[1, 5] = -0.2 * 32 / (sizes["change"][0] * sizes["flux"])
    law = RateLaw(
        head, np.zeros((1, 33), np.complex64), np.float32(-0.2 * viscosity * np.arange(33)[None] ** 2)
    )
    found = marched(RateNetwork(shape, weights), law, np.float32([exact(0)]), 10)
    np.testing.assert_allclose(found[:, 0], [exact(0.2 * frame) for frame in range(1, 11)], atol=2e-5)


@pytest.mark.slow
def test_it_reads_the_physics_of_new_runs_and_forecasts_them(trained):
    model, new = trained[0], driven(20, 1)
    assert model.report.backbone == "marching" and error(model, new) < 0.02
    codes = model.embed(new[:, :5])
    np.testing.assert_allclose(np.linalg.norm(codes, axis=1), 1, rtol=1e-5)
    assert max(abs(spearmanr(own, new.parameters["viscosity"])[0]) for own in codes.T[:3]) > 0.95
    low, high = model.interval(new[:, :5], 25)
    assert 0.75 < np.mean((low <= new.values[:, 5:]) & (new.values[:, 5:] <= high)) < 0.99


@pytest.mark.slow
def test_it_opens_resumes_and_has_a_gradient(trained):
    (model, folder), history = trained, driven(2, 1).values[:, :5]
    expected = model.forecast(history, 7)
    for again in jp.load(folder), fit(folder):
        np.testing.assert_array_equal(again.forecast(history, 7), expected)
    np.testing.assert_allclose(model.function(history, 7), expected, atol=1e-4)
    # A small multiple of a whole run is a run too, with that multiple of the force.
    slope = jax.grad(lambda size: (model.function(size * history, 7) ** 2).sum())(1.0)
    assert slope == pytest.approx(2 * (expected**2).sum(), rel=0.05)


@pytest.mark.slow
def test_adapting_does_no_harm_and_a_wild_history_stays_finite(trained):
    model, new = trained[0], driven(6, 2)
    assert error(model.adapt(new[:2], steps=10), new) < 1.5 * error(model, new)
    with pytest.warns(UserWarning):
        wild = model.forecast(1e3 * np.random.default_rng(0).normal(size=(1, 5, 24, 1)), 100)
    assert np.isfinite(wild).all()


@pytest.mark.slow
def test_the_default_marches_with_memory_where_waves_run_both_ways():
    """One frame cannot tell their rate of change."""
    phases = np.random.default_rng(0).uniform(0, 7, (2, 36, 1, 1, len(K)))
    values = sum(
        np.sin(K * (X[:, None] + way * 0.1 * TIMES[:, None, None]) + own)
        for way, own in zip((1, -1), phases, strict=True)
    )
    report = jp.piano.fit(
        jp.Trajectories(values.sum(-1), "n t x"), method="network", window=5, periodic=True
    ).report
    assert report.backbone == "marching" and report.validation_error < 0.05 * report.persistence_error


@pytest.mark.slow
def test_the_default_is_gated_where_frames_lie_too_far_apart_for_a_rate(monkeypatch):
    """Each frame is the one before, shifted by a third of the line."""
    monkeypatch.setattr(planning, "budget", lambda *_: 200)
    starts = driven(36, 0).values[:, 0]
    data = jp.Trajectories(np.stack([np.roll(starts, 8 * t, axis=1) for t in TIMES], axis=1), "n t x c")
    report = jp.piano.fit(data, method="network", window=5, periodic=True, invariant=None).report
    assert report.backbone == "gated" and report.validation_error < 0.2 * report.persistence_error


@pytest.mark.slow
def test_a_stiff_diffusion_in_the_head_is_integrated_exactly():
    """An explicit step would multiply the shortest waves by thousands."""
    shape, start = RateShape((24,), (1.0,), 1, 2, 0), np.float32([np.sin(X) + 1e-3 * np.sin(9 * X)])
    weights, head = (
        shape.first_weights(jax.random.key(0), np.array([[start, 0.9 * start]])),
        np.zeros((2, 8), np.float32),
    )
    own, sizes = weights["params"], weights["params"]["sizes"]
    own["values"] = np.float32(np.eye(2, 9, 2) / sizes["values"])  # the second feature is -u_xx / 12^2
    head[0, 1] = -0.5 * 144 / sizes["change"][0]
    law = RateLaw(head, np.zeros((1, 13), np.complex64), np.zeros((1, 13), np.float32))
    found = marched(RateNetwork(shape, weights), law, start, 2)
    np.testing.assert_allclose(found[-1, 0], np.exp(-1) * np.sin(X), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"periodic": False}, "wrap round"),
        ({"window": 2}, "a window below 3"),
        ({"parameters": "viscosity"}, "known parameters"),
        ({"recipe": jp.piano.Recipe(backbone="marching", modes=4)}, "the recipe's modes"),
        ({"recipe": jp.piano.Recipe(backbone="marching", unroll=6)}, "longer than a window"),
    ],
)
def test_what_it_cannot_serve_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**options)


def test_a_steady_map_refuses_it():
    with pytest.raises(ValueError, match="steps in time"):
        jp.learn_operator(np.ones((9, 8, 1)), np.ones((9, 8, 1)), recipe=jp.piano.Recipe(backbone="marching"))


@pytest.mark.slow
def test_it_takes_two_channels_on_an_odd_grid_in_three_dimensions_on_several_devices(x64):
    """Each run fades at its own rate. Three devices give the result of one."""
    generator = np.random.default_rng(0)
    fading = np.exp(-np.outer(generator.uniform(0.02, 0.1, 12), np.arange(9)))
    phases = np.tensordot(2 * np.pi / np.array([5, 4, 6]), np.indices((5, 4, 6)), 1)[..., None]
    values = np.einsum("nt,nxyzc->ntxyzc", fading, np.sin(phases + generator.uniform(0, 6, (12, 1, 1, 1, 2))))
    recipe = jp.piano.Recipe(
        backbone="marching", width=2, encoder_steps=200, steps=1, batch=4, encoder_batch=4, optimizer="adam"
    )
    options = {"method": "network", "window": 3, "periodic": True, "recipe": recipe}
    one, three = (
        jp.piano.fit(jp.Trajectories(values, "ntxyzc"), devices=n, **options).report for n in (1, 3)
    )
    assert one.validation_error == pytest.approx(three.validation_error, rel=0.02)
    assert one.validation_error < 0.8 * one.persistence_error
