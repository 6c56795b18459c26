"""Resampling, loss balancing, curricula, tasks with observations, and many fits at once."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxpde as jp
from jaxpde.pinn import Recipe
from jaxpde.pinn.gradient.annealing import annealed
from jaxpde.pinn.gradient.descent import GradientDescent
from jaxpde.pinn.lein.meta import MetaDescent
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.run import Run
from jaxpde.pinn.sampling.resampling import RAD_EVERY, draw_by_residual, retain_and_resample
from jaxpde.training.loop import run_chunk

SMALL = Recipe.paper(hidden=(12,), points=32, boundary_points=8, steps=1500, weights={}, learning_rate=0.02)
X = np.linspace(0, 1, 50)
GROWTH = jp.Problem(
    jp.Box(x=(0, 1)),
    "u",
    lambda at, c: at.u_x - c["k"] * at.u,
    coefficients={"k": 1.0},
    conditions={"start": jp.Condition("x_min", lambda at, c: at.u - 1)},
)


def solve(problem=GROWTH, **arguments):
    return jp.pinn.solve(problem, progress=False, **arguments)


def error(solution, k=1.0):
    return np.abs(solution(x=X)["u"] - np.exp(k * X)).max()


def observed(k, count=40):
    x = np.linspace(0, 1, count)
    return GROWTH.with_coefficients(k=k).with_observations({"x": x, "u": np.exp(k * x)})


def frozen_steps(problem, count, **changes):
    """The algorithm, its state and its losses after steps that leave the weights where they are."""
    problem = problem.formulation
    run = Run.begin(problem, replace(SMALL, optimizer=optax.sgd(0.0), **changes), 0)
    with jax.enable_x64():
        algorithm = GradientDescent.of(problem, fresh_model(problem, run), run, count)
    return algorithm, *run_chunk(algorithm, algorithm.init(), jax.random.key(0), 0, count, count)


def test_r3_keeps_the_points_above_the_mean_magnitude_and_redraws_the_rest():
    # 4 is above the mean, though its square is below the mean square; 3 equals the mean.
    magnitudes, chosen = jnp.array([0.0, 0, 1, 3, 4, 10]), jnp.arange(100, 106)
    after = retain_and_resample(jax.random.key(0), chosen, magnitudes, pool=50)
    assert after[4:].tolist() == [104, 105] and (after[:4] < 50).all()


def test_rad_draws_without_replacement_at_the_published_odds():
    magnitudes = jnp.repeat(jnp.array([0.0, 2.0]), 50_000)  # odds of 1 to 3
    chosen = np.asarray(draw_by_residual(jax.random.key(0), magnitudes, 2000))
    assert len(set(chosen)) == 2000 and np.mean(chosen >= 50_000) == pytest.approx(0.75, abs=0.03)
    assert len(set(np.asarray(draw_by_residual(jax.random.key(0), 0 * magnitudes, 9)))) == 9


@pytest.mark.parametrize(("resampling", "least"), [("r3", 0.9), ("rad", 0.35)])
def test_adaptive_points_gather_where_the_residual_is(resampling, least):
    spike = jp.Problem(jp.Box(x=(0, 1)), "u", lambda at, c: at.u - jnp.where(at.x < 0.1, 1e3, 0))
    algorithm, state, _ = frozen_steps(spike, RAD_EVERY + 1, resampling=resampling, points=256)
    assert np.mean(algorithm.objective.pools["residual"]["point"][state.chosen] < 0.1) > least


def test_fixed_points_never_change_but_every_reading_takes_its_turn():
    _, _, losses = frozen_steps(observed(1.0, 200), 5, resampling="fixed")
    assert np.ptp(losses["residual"]) == 0 < np.ptp(losses["observations"])


@pytest.mark.parametrize(("damped", "settled"), [(False, 16.0), (True, 4.0)])
def test_annealing_settles_at_the_ratio_of_the_gradients_or_at_its_root(damped, settled):
    def gradient(first, second):
        return {"network": {"a": jnp.array(first), "b": jnp.array(second), "bias": jnp.array([1e3])}}

    gradients = {
        "residual": gradient([[-32.0, 1.0]], [[2.0]]),
        "wall": gradient([[1.0, -1.0]], [[3.0]]),
        "met": gradient([[0.0, 0.0]], [[0.0]]),
    }
    weights = {"wall": 1.0, "met": 1.0}
    assert annealed(weights, gradients, damped)["wall"] == pytest.approx(0.9 + 1.6)
    for _ in range(100):
        weights = annealed(weights, gradients, damped)
    assert weights == {"wall": pytest.approx(settled, rel=1e-3), "met": 1}


def test_balancing_rescues_a_condition_that_the_equation_drowns():
    drowned = replace(SMALL, weights={"residual": 1e4})
    assert error(solve(recipe=replace(drowned, balancing="annealing"))) < error(solve(recipe=drowned)) / 5


def test_the_options_compose_and_fits_at_once_equal_fits_alone(tmp_path):
    recipe = replace(
        SMALL, resampling="r3", balancing="damped-annealing", curriculum=[{"k": 0.2}], precision="float64"
    )
    brief, problems, seen = replace(recipe, steps=100), [GROWTH, GROWTH.with_coefficients(k=-1.0)], []
    arguments = {"recipe": brief, "seed": [0, 3], "checkpoint_dir": tmp_path, "progress": False}
    many = jp.pinn.solve_many(problems, monitor=[None, lambda *look: seen.append(look)], **arguments)
    for together, problem, seed in zip(many, problems, (0, 3), strict=True):
        alone = solve(problem, recipe=brief, seed=seed)
        np.testing.assert_allclose(together(x=X)["u"], alone(x=X)["u"], atol=1e-9)
        np.testing.assert_allclose(together.history["start"], alone.history["start"], atol=1e-9)
        assert together.report.steps == 100
    assert [step for step, _ in seen] == list(range(1, 51)) and error(seen[-1][1]) == error(many[1])
    assert error(jp.pinn.solve_many(problems, **arguments)[1]) == error(many[1])
    with pytest.raises(ValueError, match="another run"):
        jp.pinn.solve_many(problems, **arguments | {"seed": [0, 4]})


def test_a_curriculum_is_a_chain_of_solves_and_its_tasks_may_lack_the_observations():
    fixed = replace(SMALL, resampling="fixed", steps=300)
    sought = observed(1.0, 32).with_coefficients(k=jp.Unknown(0.5))
    whole = solve(sought, recipe=replace(fixed, steps=600, curriculum=[{"k": 0.7}], standard_errors=False))
    first = solve(GROWTH.with_coefficients(k=0.7), recipe=fixed)
    np.testing.assert_array_equal(whole.history["residual"][:300], first.history["residual"])
    assert np.isnan(whole.history["observations"]).tolist() == [True] * 300 + [False] * 300
    assert whole.history["observations"][300] == pytest.approx(
        np.mean((first(x=sought.observations["x"])["u"] - sought.observations["u"]) ** 2), rel=1e-3
    )
    assert whole.coefficients["k"] == pytest.approx(1, abs=0.1) and not whole.standard_errors


def test_each_task_is_scored_on_its_own_observations():
    members = [observed(-1.0, 16).formulation, observed(2.0, 32).formulation]
    run = Run.begin(GROWTH.formulation, SMALL, 0)
    with jax.enable_x64():
        model = fresh_model(GROWTH.formulation, run)
        meta = jax.device_put(MetaDescent.of(members, model, run))
    silent = jax.tree.map(jnp.zeros_like, meta.objective.model.params)
    for task, member in enumerate(members):
        _, shares = meta._task_loss(silent, task, jax.random.key(task))
        assert shares["observations"] == pytest.approx(np.mean(member.observations["u"] ** 2), rel=1e-5)


def test_a_start_keeps_its_recipes_options_when_stored(tmp_path):
    recipe = replace(SMALL, meta_steps=2, inner_steps=0, resampling="rad", curriculum=[{"k": 0.5}])
    jp.pinn.learn_init(GROWTH, [observed(0.5)], recipe=recipe, progress=False).save(tmp_path / "start")
    assert jp.load(tmp_path / "start").recipe == recipe


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recipe.paper(resampling="R3"), "Did you mean 'r3'"),
        (lambda: Recipe.paper(balancing=True), "annealing"),
        (lambda: Recipe(resampling="rad"), 'optimizer="adam"'),
        (lambda: Recipe(optimizer="lbfgs", balancing="annealing"), 'optimizer="adam"'),
        (lambda: Recipe(curriculum=[5, 10]), "curriculum must list"),
        (lambda: Recipe(curriculum={"k": 5}), "curriculum must list"),
        (lambda: Recipe(curriculum=[{"k": 1}] * 3, steps=3), "cannot be shared"),
        (lambda: Recipe(outer_optimizer="sgd"), "optax"),
        (lambda: solve(recipe=replace(SMALL, curriculum=[{"K": 1}])), "'K'"),
        (lambda: solve(monitor=print), "gradient optimiser"),
        (lambda: jp.pinn.learn_init(GROWTH, [observed(1.0), {"k": 2}]), "Task 2 .* observed fields"),
        (lambda: jp.pinn.learn_init(GROWTH, [jp.equations.convection()]), "not of the family"),
        (lambda: jp.pinn.solve_many(GROWTH, recipe=SMALL), "a list"),
        (lambda: jp.pinn.solve_many([GROWTH], recipe=Recipe(optimizer="lbfgs")), "lbfgs"),
        (lambda: jp.pinn.solve_many([GROWTH] * 2, recipe=SMALL, seed=[0, 1, 2]), "seed lists 3 for 2"),
        (lambda: jp.pinn.solve_many([GROWTH, jp.equations.convection()], recipe=SMALL), "Problem 2"),
        (lambda: jp.pinn.solve_many([observed(1, 40), observed(1, 50)], recipe=SMALL), "number of readings"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
