"""The equation that a fit finds, against exact solutions."""

import jax
import numpy as np
import pytest

import jaxpde as jp
from benchmarks.forecasting.known_laws import allen_cahn, kdv
from benchmarks.forecasting.systems import kuramoto_sivashinsky
from jaxpde.discovery.periodic.integrator import Integrator
from jaxpde.discovery.periodic.refinement import periodic_laws
from jaxpde.discovery.periodic.terms import Derivative
from jaxpde.piano.networks.rollout import Rollout
from jaxpde.piano.steppers.equation import EquationStepper

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training data")
RECIPE = jp.piano.Recipe(encoder_steps=2)


def drifting(n, seed, frames=24, diffusivities=(0.002, 0.02)):
    """Exact advection and diffusion, in which only the diffusivity differs between runs."""
    generator, k = np.random.default_rng(seed), np.arange(1, 6)
    rates = -generator.uniform(*diffusivities, (n, 1, 1)) * k**2 - 0.1j * k
    modes = generator.normal(size=(n, 1, 5, 2)) @ [1, 1j] * np.exp(rates * np.arange(frames)[:, None])
    return jp.Trajectories((modes @ np.exp(2j * np.pi * np.outer(k, np.arange(24)) / 24)).real, "n t x")


def first_law(values):
    laws = periodic_laws(values, 0, np.zeros(1), np.full(len(values), values.shape[1]), (1.0,), seed=0)
    return EquationStepper.of(next(laws), ())


@pytest.fixture(scope="module")
def found():
    return jp.piano.fit(drifting(18, 0), window=4, recipe=RECIPE)


def test_the_terms_are_found_and_a_saved_model_fits_each_history_its_own_diffusivity(found, tmp_path):
    found.save(tmp_path / "model")
    model, fresh = jp.load(tmp_path / "model"), drifting(4, 1, frames=64)
    assert model.report == found.report and model.report.method == "equation"
    assert model.report.equation == ("u_t: u_x, u_xx (own)",)
    np.testing.assert_allclose(model.forecast(fresh[:, :4], 60), fresh.values[:, 4:], atol=2e-3)
    assert model.embed(fresh[:, :4]).shape[0] == 4


def test_a_history_gets_its_own_diffusivity_far_beyond_those_of_training(found):
    fresh = drifting(4, 1, diffusivities=(0.2, 0.4))
    np.testing.assert_allclose(found.forecast(fresh[:, :4], 20), fresh.values[:, 4:], atol=2e-3)


def test_adapting_to_examples_that_end_at_rest_keeps_an_equation_that_explains_them(found):
    examples, fresh = (drifting(3, seed, frames=60, diffusivities=(0.2, 0.4)) for seed in (2, 3))
    adapted = found.adapt(examples)
    assert adapted.report.equation == found.report.equation
    np.testing.assert_allclose(adapted.forecast(fresh[:, :4], 56), fresh.values[:, 4:], atol=2e-3)


@pytest.mark.slow
def test_its_gradient_is_that_of_finite_differences(found):
    history = np.float32(drifting(1, 2).values[:, :4])
    direction = np.float32(drifting(1, 3).values[:, :4])
    energy = jax.jit(lambda own: (found.function(own, 6) ** 2).mean())
    difference = (energy(history + 0.01 * direction) - energy(history - 0.01 * direction)) / 0.02
    np.testing.assert_allclose((jax.grad(energy)(history) * direction).sum(), difference, rtol=0.05)


@pytest.mark.slow
def test_adapting_finds_the_equation_of_the_examples(found):
    def backwards(data):
        return jp.Trajectories(data.values[:, :, ::-1], "n t x c")

    fresh = backwards(drifting(3, 5))
    adapted = found.adapt(backwards(drifting(6, 4)))
    np.testing.assert_allclose(adapted.forecast(fresh[:, :4], 20), fresh.values[:, 4:], atol=5e-3)


@pytest.mark.slow
def test_burgers_is_found_from_its_cole_hopf_solution():
    generator, x, t, k = (
        np.random.default_rng(0),
        np.arange(48) * np.pi / 24,
        0.05 * np.arange(40),
        np.arange(1, 3),
    )
    modes = 0.4 * np.exp(1j * generator.uniform(0, 7, (16, 1, 2)) - 0.3 * np.outer(t, k**2))
    waves = np.exp(1j * np.outer(k, x))
    values = np.float32(-0.6 * (1j * k * modes @ waves).real / (1 + (modes @ waves).real))[..., None]
    law = first_law(values[:12])
    assert law.described(["u"]) == ("u_t: u_xx, u * u_x",)
    forecast = Rollout(law)(values[12:, :4], np.zeros((4, 0)), values[12:, 4:, :, :0])
    np.testing.assert_allclose(forecast, values[12:, 4:], atol=1e-3)


@pytest.mark.slow
def test_a_stiff_equation_is_found_with_its_coefficients():
    values = kuramoto_sivashinsky(12, 40, seed=5).values
    law, cell, interval = first_law(values), 50 / 64, 0.5
    assert law.described(["u"]) == ("u_t: u_xx, u_xxxx, u * u_x",)
    np.testing.assert_allclose(law.coefficients[0], -interval / cell ** np.array([2, 4, 1]), rtol=3e-3)


def test_a_flow_far_faster_than_its_substeps_were_chosen_for_stays_bounded():
    value, slope, bend = (Derivative(0, (order,)) for order in range(3))
    burgers = Integrator((32,), (1.0,), 1, ((bend,), (value, slope)))
    start = burgers.to_spectra(20 + np.sin(np.arange(32, dtype=np.float32) * np.pi / 16)[:, None])
    drive = burgers.drives(np.zeros((3, 32, 0)))[0]

    def farthest(braked):
        step = burgers.stepper(np.float32([[0.1, -1]]), 0 * start, 2, braked)
        end = jax.lax.fori_loop(0, 50, lambda _, state: step(state, drive), start)
        return np.abs(burgers.to_frames(end) - 20).max()

    assert farthest(True) < 1.5 and not farthest(False) < 1e3


def test_an_equation_is_refused_where_it_cannot_be_sought():
    plates = jp.Trajectories(np.random.default_rng(0).normal(size=(8, 12, 8, 8)), "n t x y")
    with pytest.raises(ValueError, match="axes that do not all wrap round"):
        jp.piano.fit(plates, method="equation", window=4, periodic=False, recipe=RECIPE)


@pytest.mark.slow
def test_a_linear_map_forecasts_what_no_equation_explains():
    starts = np.random.default_rng(0).normal(size=(40, 1, 16))
    flipping = jp.Trajectories(np.concatenate([starts, starts[..., ::-1]] * 8, axis=1), "n t x")
    recipe = jp.piano.Recipe(steps=400, width=4)
    report = jp.piano.fit(flipping, window=3, invariant=None, periodic=True, recipe=recipe).report
    assert report.method == "linear" and report.validation_error < report.persistence_error / 4


@pytest.mark.slow
def test_kdv_is_found_in_one_run():
    values = kdv().fields["u"][None, :, ::2]
    model = jp.piano.fit(
        jp.Trajectories(values[:, :150], "n t x"), method="equation", window=6, invariant=None
    )
    assert set(model.report.equation[0].removeprefix("u_t: ").split(", ")) >= {"u * u_x", "u_xxx"}
    np.testing.assert_allclose(
        model.forecast(values[:, 144:150, :, None], 50)[..., 0], values[:, 150:], atol=2e-3
    )


@pytest.mark.slow
def test_an_axis_that_only_looks_as_if_it_had_walls_gets_its_equation(reference_data):
    values = allen_cahn(reference_data).fields["u"][None]
    model = jp.piano.fit(jp.Trajectories(values[:, :120], "n t x"), window=10, invariant=None)
    assert model.report.method == "equation" and model.report.periodic == (True,)
    assert (
        jp.metrics.relative_l2(model.forecast(values[:, 110:120, :, None], 80)[..., 0], values[:, 120:200])
        < 2e-3
    )
