"""Slips that a new user makes. Those of one module are tested beside it."""

from pathlib import Path

import numpy as np
import pytest
from programs.small_runs import PROBLEM, X, waves

import jaxpde as jp

FIXTURES = Path(__file__).parent / "fixtures" / "pinn-0.1"
WALLS = {"extent": (0, 1), "diffusivity": 1}
paper = jp.pinn.Recipe.paper


@pytest.fixture(scope="module")
def solution():
    return jp.load(FIXTURES / "solution")


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda _: jp.Box(x=(0, 1), t=(0, 1)).contains({"x": 0.5}), "each of x, t"),
        (lambda _: jp.Problem(PROBLEM.domain, None, lambda at, c: at.u), "at least one field"),
        (lambda _: paper(weights=0.1), "weights must be a dict"),
        (lambda _: paper(fused="no"), "True or False"),
        (lambda _: paper(learning_rate=None), "learning_rate"),
        (lambda _: jp.pinn.learn_init(PROBLEM, [{"rate": 1}], recipe=paper(gate=True)), "gate must"),
        (lambda _: jp.pinn.solve(PROBLEM, checkpoint_dir=True), "Give the path"),
        (lambda solution: solution(x=None, y=0), "x must be real"),
        (lambda solution: solution(x=0, y=np.array([1j])), "y must be real"),
        (lambda solution: solution.export("never.csv", x="a"), "x must be real"),
        (lambda _: jp.load(FIXTURES), "These in it are: solution, start"),
        (lambda _: jp.load(FIXTURES / "start", net=None), "Did you mean 'network'"),
        (lambda _: jp.Trajectories("runs.npy", "t x"), "read_trajectories"),
        (lambda _: jp.Trajectories(np.ones((2, 2, 2)), "n t x", parameters=[1, 2]), "must be a dict"),
        (lambda _: jp.datasets.generate("e1", n=1, cache_dir=__file__), "is a file"),
        (lambda _: jp.solvers.burgers(X, [1], **WALLS, force=lambda x, t: x), "x alone"),
        (lambda _: jp.solvers.burgers(X, [1], **WALLS | {"extent": (0, 1e-9)}), "time steps"),
        (lambda _: jp.solvers.vorticity(1e12 * np.eye(8), [1], viscosity=0), "time steps"),
        (lambda _: jp.metrics.rmse(1j * X, X), "complex"),
        (lambda _: jp.metrics.mae(waves(), waves()), "data.values"),
        (lambda _: jp.plot.frames(np.ones((2, 2))), "must be Trajectories"),
        (lambda solution: jp.plot.loss_curves(solution.history), "a label"),
        (lambda solution: jp.plot.loss_curves({"mine": solution}), "solution.history"),
        (lambda _: jp.plot.box_plots({"mine": [1, 2]}), "a task"),
        (lambda _: jp.plot.spectra(X), "a label"),
    ],
)
def test_a_slip_is_named(slip, message, solution):
    with pytest.raises(ValueError, match=message):
        slip(solution)


def test_values_beyond_the_domain_come_with_a_warning(solution, recwarn):
    solution(x=[0, 1 + 1e-6], y=1)
    assert not recwarn
    with pytest.warns(UserWarning, match="y = 2 lies beyond the domain's 0 to 1"):
        solution(x=0.1, y=[0.5, 2])


def test_a_tilde_is_the_home_folder_unless_a_folder_has_that_name(solution, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "chez Zoé"))
    monkeypatch.chdir(tmp_path)
    solution.save("~/run")
    solution.export("~/run.csv", points=3)
    assert sorted(path.name for path in tmp_path.glob("chez Zoé/*")) == ["run", "run.csv"]
    assert len(jp.read_observations("~/run.csv")["T"]) == 8
    (tmp_path / "chez Zoé").rename("~")
    assert jp.load("~/run").report == solution.report
