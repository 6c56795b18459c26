"""The default solver's descent, where a field of three coordinates is too rich for Gauss-Newton."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.pinn import Recipe, deepening
from jaxpde.pinn.network.initial import fresh_model
from jaxpde.pinn.newton import growth
from jaxpde.pinn.newton.rounds import ScoredNetwork
from jaxpde.pinn.run import Run

DIFFUSIVITY = 0.05


def spreading_spot(noise=0.0, conditions=None):
    rng = np.random.default_rng(0)
    x, y, t = rng.uniform([-1, -1, 0], 1, (2000, 3)).T
    spread = 0.1 + 4 * DIFFUSIVITY * t
    u = 0.1 / spread * np.exp(-(x**2 + y**2) / spread) + noise * rng.normal(size=len(x))
    return jp.Problem(
        jp.Box(x=(-1, 1), y=(-1, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t - c["k"] * (at.u_xx + at.u_yy),
        coefficients={"k": jp.Unknown(0.2, positive=True)},
        conditions=conditions or {},
    ).with_observations({"x": x, "y": y, "t": t, "u": u})


@pytest.fixture
def after_a_poor_first_network(monkeypatch):
    def two_steps(search, start):
        return growth.NewtonStage(
            search.problem, fresh_model(search.problem, search.run), search.run, "trial"
        ).fit(2, None)

    monkeypatch.setattr(growth._Search, "tried", two_steps)
    monkeypatch.setattr(growth._Search, "first_fit", lambda search, fit: fit)
    for name, value in {"_FIRST_STEPS": 2000, "_STAGES_FOR_READINGS": 3, "WIDTHS": (16,) * 3}.items():
        monkeypatch.setattr(deepening, name, value)


@pytest.mark.slow
def test_descent_finds_a_diffusivity_within_its_error_and_resumes(after_a_poor_first_network, tmp_path):
    solution, again = (jp.pinn.solve(spreading_spot(noise=0.01), checkpoint_dir=tmp_path) for _ in range(2))
    found, error = solution.coefficients["k"], solution.standard_errors["k"]
    assert solution.report.converged and solution.report.steps == 2 + 2000 + 4000 + 8000
    assert found == pytest.approx(DIFFUSIVITY, rel=0.03)
    assert abs(found - DIFFUSIVITY) < 2 * error < 0.2 * DIFFUSIVITY
    assert (again.coefficients, again.standard_errors) == (solution.coefficients, solution.standard_errors)


@pytest.mark.slow
def test_descent_takes_over_from_a_failed_trial_and_goes_on_from_its_own_solution(monkeypatch):
    def heat(x, y, t, library=np):
        return library.sin(np.pi * x) * library.sin(np.pi * y) * library.exp(-0.2 * np.pi**2 * t)

    given = jp.Condition(
        ["t_min", "x_min", "x_max", "y_min", "y_max"], lambda at, c: at.u - heat(at.x, at.y, at.t, jnp)
    )
    problem = jp.Problem(
        jp.Box(x=(0, 1), y=(0, 1), t=(0, 1)),
        "u",
        lambda at, c: at.u_t - 0.1 * at.laplacian("u"),
        conditions={"given": given},
    )
    for name, value in {"_TRIAL_STEPS": 1, "_MOST_WEIGHTS": 620}.items():
        monkeypatch.setattr(growth, name, value)
    for name, value in {"_FIRST_STEPS": 1000, "_POINTS": 64, "WIDTHS": (18,) * 3}.items():
        monkeypatch.setattr(deepening, name, value)
    first = jp.pinn.solve(problem, progress=False)
    second = jp.pinn.solve(problem, init=first, progress=False)
    x, y, t = np.random.default_rng(0).random((3, 500))
    errors = [np.abs(own(x=x, y=y, t=t)["u"] - heat(x, y, t)).mean() for own in (first, second)]
    assert (first.report.steps, second.report.steps) == (3001, 3000)
    assert errors[1] <= errors[0] < 3e-3


WALLS = {"all": jp.Condition(["t_min", "x_min", "x_max", "y_min", "y_max"], lambda at, c: at.u)}


@pytest.mark.parametrize(
    ("conditions", "recipe", "error"),
    [
        (WALLS, Recipe(), 0.01),
        (None, Recipe(), 1e-4),
        (None, Recipe(hidden=(8, 8)), 0.1),
        (None, Recipe(steps=50), 0.1),
    ],
)
def test_gauss_newton_goes_on_where_it_does_well_or_descent_does_not_fit_the_recipe(
    conditions, recipe, error
):
    problem = spreading_spot(conditions=conditions).formulation
    assert (
        deepening.Deepening(problem, Run.begin(problem, recipe, 0))(
            ScoredNetwork(SimpleNamespace(network=None), error, error)
        )
        is None
    )
