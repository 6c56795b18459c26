"""Work that cannot fit in memory is refused, with the estimate and the remedy."""

from pathlib import Path

import numpy as np
import pytest
from programs.small_runs import PROBLEM, RUNS, waves

import jaxpde as jp
from jaxpde.training import machine

FIXTURES = Path(__file__).parent / "fixtures"
LONG = np.linspace(0, 1, 10**6)
TOO_LARGE = {
    "trajectories": lambda: jp.datasets.generate("e4", n=10**9),
    "solver's grid": lambda: jp.datasets.generate("e4", n=1, solver_points=2**20),
    "frames of a solver": lambda: jp.solvers.vorticity(np.zeros((999, 999)), LONG, viscosity=1),
    "cells": lambda: jp.solvers.reaction_diffusion(LONG, [1], extent=(0, 1), diffusivity=1),
    "points": lambda: jp.pinn.solve(PROBLEM, recipe=jp.pinn.Recipe(points=10**12)),
    "layers": lambda: jp.pinn.learn_init(
        PROBLEM, [{"rate": 1}], recipe=jp.pinn.Recipe.paper(hidden=(10**6,) * 2)
    ),
    "width": lambda: jp.piano.fit(waves(), window=2, recipe=jp.piano.Recipe(width=10**6)),
    "forecast": lambda: jp.load(FIXTURES / "runs-0.1/gated").forecast(np.zeros((1, 2, 8, 1)), 10**12),
    "export": lambda: jp.load(FIXTURES / "pinn-0.1/solution").export("never.csv", points=10**6),
    "evaluation": lambda: jp.load(FIXTURES / "pinn-0.1/solution")(x=LONG[:, None], y=LONG),
}


@pytest.mark.parametrize("what", TOO_LARGE)
def test_too_large_a_request_is_refused(what):
    with pytest.raises(ValueError, match=r"needs at least [\d,.]+ GB of memory, and there are [\d,.]+\. \w+"):
        TOO_LARGE[what]()


def test_a_step_that_the_first_estimate_lets_through_is_refused_by_the_compilers(monkeypatch):
    sizes = iter([1e9, 100])
    monkeypatch.setattr(machine, "memory", lambda of_device: next(sizes))
    with pytest.raises(ValueError, match=r"A step of training \(solve\) needs"):
        RUNS["adam"]()
