"""Work that cannot fit in memory is refused, with the estimate and the remedy."""

from pathlib import Path

import numpy as np
import psutil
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


VERSION_1 = "5:cpu,cpuacct:/jobs/7\n4:memory:/jobs/7\n1:name=systemd:/other\n0::/other\n"
GROUPS = {
    "version 2": ("0::/jobs/7\n", {"jobs/memory.max": 10**8, "jobs/7/cpu.max": "250000 100000"}, 10**8, 3),
    "version 2, no limits": ("0::/\n", {"memory.max": "max", "cpu.max": "max 100000"}, None, 64),
    "version 1": (
        VERSION_1,
        {
            "memory/jobs/7/memory.limit_in_bytes": 10**8,
            "memory/other/memory.limit_in_bytes": 10**6,
            "cpu/jobs/cpu.cfs_quota_us": 50_000,
            "cpu/jobs/cpu.cfs_period_us": 100_000,
        },
        10**8,
        1,
    ),
    "version 1, from inside a container": (
        VERSION_1,
        {"memory/memory.limit_in_bytes": 10**8, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000},
        10**8,
        64,
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_the_limits_of_a_container_are_honoured(tmp_path, monkeypatch, kind):
    own, files, memory, cores = GROUPS[kind]
    for name, content in (files | {"own": own.strip()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUP", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    assert (machine.memory(), machine.cores()) == (memory or psutil.virtual_memory().total, cores)
