"""Adam, L-BFGS, optax and users' modules, and the paper's meta-learning."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import jaxpde as jp
from jaxpde.pinn import Recipe
from jaxpde.training.loop import run_chunk

SMALL = Recipe.paper(hidden=(12, 12), points=64, boundary_points=32, steps=1500, weights={}, meta_steps=600)
X = np.linspace(0, 1, 50)
STRING = jp.Problem(
    jp.Box(x=(0, 1)),
    "u",
    lambda at, c: at.u_xx / c["k"] ** 2 + jnp.sin(c["k"] * at.x),
    coefficients={"k": 3.0},
    conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u - jnp.sin(c["k"] * at.x))},
)


class Mine(nn.Module):
    outputs: int = 1

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(nn.silu(nn.Dense(16)(3 * x)))


def solve(problem=STRING, **arguments):
    return jp.pinn.solve(problem, progress=False, **arguments)


def error(solution, k=3.0):
    return np.abs(solution(x=X)["u"] - np.sin(k * X)).max()


@pytest.fixture(scope="module")
def by_adam():
    return solve(recipe=SMALL)


def test_the_papers_recipe_solves_an_easy_problem(by_adam):
    assert error(by_adam) < 0.01


def test_a_new_coefficient_value_compiles_nothing(by_adam):
    compiled = run_chunk._cache_size()
    other = solve(STRING.with_coefficients(k=2.0), recipe=SMALL)
    assert run_chunk._cache_size() == compiled and error(other, 2.0) < 0.01


def test_a_learned_start_is_ahead_on_a_new_member(tmp_path):
    start = jp.pinn.learn_init(STRING, [{"k": k} for k in (2.0, 2.5, 3.5)], recipe=SMALL, progress=False)
    start.save(tmp_path / "start")
    brief = replace(SMALL, steps=40)
    learned, stored, xavier = (
        solve(init=init, recipe=brief) for init in (start, jp.load(tmp_path / "start"), None)
    )
    assert error(learned) < error(xavier) / 2
    assert error(learned) == error(stored)
    with pytest.raises(ValueError, match="names and their order"):
        solve(jp.equations.convection(), init=start)


def test_lbfgs_after_adam_lowers_the_loss_and_says_why_it_stopped(by_adam, capfd):
    recipe = replace(SMALL, optimizer="lbfgs", steps=3000)
    polished = jp.pinn.solve(STRING, init=by_adam, recipe=recipe)
    losses = polished.history["loss"]
    assert np.isfinite(losses).all() and losses[-1] < losses[0] / 10
    assert error(polished) < error(by_adam) and polished.report.steps < 3000
    assert "loss" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("optimizer", "steps", "limit"), [(optax.adam(1e-2), 2000, 0.05), ("gauss-newton", 60, 1e-4)]
)
def test_a_users_module_trains_saves_and_loads(tmp_path, optimizer, steps, limit):
    solution = solve(recipe=Recipe(network=Mine(), optimizer=optimizer, steps=steps, points=128))
    assert error(solution) < limit
    solution.save(tmp_path / "mine")
    assert error(jp.load(tmp_path / "mine", network=Mine())) == error(solution)
    with pytest.raises(ValueError, match="network=Mine"):
        jp.load(tmp_path / "mine")


def test_a_non_finite_term_is_named():
    problem = jp.Problem(
        jp.Box(x=(0, 1)),
        "u",
        lambda at, c: at.u_x,
        conditions={"inlet": jp.Condition("x_min", lambda at, c: jnp.log(-(at.u**2) - 1))},
    )
    for recipe in SMALL, Recipe():
        with pytest.raises(jp.DivergenceError, match="'inlet'"):
            solve(problem, recipe=recipe)


def test_products_in_derivatives_ask_for_the_highest_precision(by_adam):
    for fused in True, False:
        model = by_adam.ansatz.replace(fused=fused)
        program = str(jax.make_jaxpr(lambda p, m=model: m.read([("u", ("x", "x"))], p))(jnp.zeros(1)))
        assert 0 < program.count("dot_general") == program.count("precision=(Precision.HIGHEST")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recipe(optimizer="adma"), "adam"),
        (lambda: Recipe(precision="float32"), "float64"),
        (lambda: solve(recipe=Recipe(weights={"end": 2})), "ends"),
        (lambda: solve(recipe=Recipe(network=Mine(2))), r"returns shape \(2,\)"),
        (lambda: solve(recipe=Recipe(hidden=(100, 100))), "at most 7000 weights"),
        (lambda: solve(max_seconds=0), "max_seconds"),
        (lambda: solve(init="run"), "jp.load"),
        (lambda: jp.pinn.learn_init(STRING, []), "tasks"),
        (lambda: jp.pinn.learn_init(STRING, [{"K": 1}]), "'K'"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
