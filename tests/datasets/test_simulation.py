"""A user's own problems as trajectories, against the heat equation's modes."""

import subprocess
import sys

import jax.numpy as jnp
import meshio
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.datasets import nodes, workers

HEAT = jp.Problem(
    jp.Box(t=(0, 1), x=(0, 2 * np.pi)),
    "T",
    lambda at, c: at.T_t - c["D"] * at.T_xx - c["runaway"] * at.T**2,
    coefficients={"D": 0.5, "start": np.ones(2), "runaway": 0.0},
    conditions={
        "start": jp.Condition("t_min", lambda at, c: at.T - c["start"] @ jnp.cos(jnp.arange(2) * at.x)),
        "ring": jp.Periodic("x"),
    },
)
# With no main guard. Each lambda reads `height` late, and only the last can be traced again as it was.
PROGRAM = """
import numpy as np, jaxpde as jp
problems = [
    jp.Problem(jp.Box(x=(0, 1), t=(0, 1)), "u", lambda at, c: at.u_t - c["rate"], coefficients={"rate": 1.0},
               conditions={"start": jp.Condition("t_min", lambda at, c: at.u - height)})
    for height in (1.0, 2.0)
]
problems.append(problems[1].with_coefficients(rate=3.0))
solved_here, run = [], jp.datasets.workers.Request.run
jp.datasets.workers.Request.run = lambda self, problem: solved_here.append(problem) or run(self, problem)
data = jp.datasets.simulate(problems, points=3, frames=2, workers=2)
assert np.allclose(data.values[:, :, 0, 0], [[1, 2], [2, 3], [2, 5]]), data.values
assert solved_here == problems[:1], solved_here
"""
# The first worker that begins a run dies in it.
ON_A_CLUSTER = """
import os, signal, jax.numpy as jnp, numpy as np, jaxpde as jp
from dask.distributed import Client

def residual(at, c, parent=os.getpid()):
    if os.getpid() != parent and not os.path.exists("killed"):
        os.mkdir("killed")
        os.kill(os.getpid(), signal.SIGKILL)
    return at.u_t - c["D"] * at.u_xx

if __name__ == "__main__":
    given = jp.Condition(["t_min", "x_min", "x_max"], lambda at, c: at.u - jnp.sin(np.pi * at.x))
    box = jp.Box(x=(0, 1), t=(0, 1))
    rod = jp.Problem(box, "u", residual, coefficients={"D": 1}, conditions={"all": given})
    rates, jp.datasets.workers.Request.run = np.array([0.05, 0.1, 0.2, 0.3]), None
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        runs = [rod.with_coefficients(D=own) for own in rates]
        data = jp.datasets.simulate(runs, points=3, frames=2, executor=client.get_executor())
    assert os.path.exists("killed")
    assert np.allclose(data.values[:, 1, 1, 0], np.exp(-np.pi**2 * rates), atol=1e-4), data.values
"""


def test_runs_match_the_exact_ones_and_are_solved_once(tmp_path, monkeypatch):
    starts, diffusivities = np.random.default_rng(0).normal(size=(2, 2)), np.array([0.2, 0.9])
    problems = [
        HEAT.with_coefficients(D=D, start=start) for D, start in zip(diffusivities, starts, strict=True)
    ]
    options = {"points": 8, "frames": 5, "cache_dir": tmp_path, "workers": 1}
    jp.datasets.simulate(problems[1:], **options)
    solved, run = [], workers.Request.run_all
    monkeypatch.setattr(
        workers.Request, "run_all", lambda self, own, size: solved.extend(own) or run(self, own, size)
    )
    data = jp.datasets.simulate(problems, **options)
    assert solved == problems[:1]

    t, x = np.linspace(0, 1, 5)[:, None], np.arange(8) * np.pi / 4
    exact = [a + b * np.exp(-D * t) * np.cos(x) for D, (a, b) in zip(diffusivities, starts, strict=True)]
    assert data.values[..., 0] == pytest.approx(np.array(exact), abs=1e-4)
    assert data.parameters.keys() == {"D", "start"} and np.array_equal(data.parameters["start"], starts)
    assert data.channels == ["T"] and data.to_xarray()["x"].values == pytest.approx(x)


def warming(domain):
    """The heat equation with the solution x^2 + y^2 + 4 D t."""

    def held(at, c):
        return at.T - at.x**2 - at.y**2 - 4 * c["D"] * at.t

    conditions = {name: jp.Condition(name, held) for name in domain.boundaries if name != "t_max"}
    return jp.Problem(
        domain,
        "T",
        lambda at, c: at.T_t - c["D"] * (at.T_xx + at.T_yy),
        coefficients={"D": 1.0},
        conditions=conditions,
    )


ROUND = jp.Disk({"x": 0, "y": 0}, 1.0) * jp.Box(t=(0, 1))


@pytest.mark.slow
def test_a_domain_that_is_no_box_gives_a_mesh_for_paraview(tmp_path):
    problem, options = warming(ROUND), {"points": 16, "frames": 3, "tolerance": 1e-3, "cache_dir": tmp_path}
    data = jp.datasets.simulate([problem], **options)
    exact = (data.points**2).sum(axis=1) + 4 * data.times[:, None]
    np.testing.assert_allclose(data.values[0, ..., 0], exact, atol=5e-3)
    data.export(tmp_path / "disk.pvd")
    mesh = meshio.read(tmp_path / "disk_frames" / "run0_0002.vtu")
    corners = mesh.points[mesh.cells_dict["triangle"], :2]
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert areas.min() > 0 and areas.sum() == pytest.approx(np.pi, rel=0.02)
    values = jp.datasets.simulate([problem], grid=True, **options).values[0, 0, ..., 0]
    assert values.shape == (16, 16) and np.isnan(values[0, 0]) and np.isfinite(values[8, 8])


def test_nodes_lie_within_a_domain_that_stands_still(monkeypatch):
    problem = warming(ROUND)
    for obstacle in None, "There is no mesher.":
        monkeypatch.setattr(nodes, "why_no_mesh", lambda *_, reason=obstacle: reason)
        cloud = nodes.nodes_of([problem], 64, 3)
        assert len(cloud.points) == pytest.approx(np.pi * 32**2, rel=0.3) and bool(cloud.cells) != bool(
            obstacle
        )
        assert ROUND.contains(cloud.columns | {"t": 0 * cloud.points[:, 0]}).all()
    notched = warming(ROUND - jp.Box(x=(0, 1), y=(0, 1), t=(0.3, 0.4)))
    assert nodes.nodes_of([notched], 8, 20) is None and nodes.nodes_of([problem, notched], 8, 2) is None


def test_a_run_that_fails_is_nan_and_named():
    broken = jp.Problem(
        HEAT.domain,
        "T",
        lambda at, c: at.T_t - at.T_xx + jnp.sqrt(-1 - at.x),
        conditions={"start": jp.Condition("t_min", lambda at, c: at.T), "ring": jp.Periodic("x")},
    )
    with pytest.warns(UserWarning, match=r"numbered \[1\].*not finite"):
        data = jp.datasets.simulate([HEAT, broken], points=4, frames=3, workers=1)
    assert np.isfinite(data.values[0]).all() and np.isnan(data.values[1]).all()
    with pytest.raises(ValueError, match="not finite"):
        jp.datasets.simulate([broken], points=4, frames=3)


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        ([], {}, "list of jp.Problem"),
        ([HEAT.with_coefficients(D=jp.Range(1, 2))], {}, "is a Range"),
        ([HEAT.with_coefficients(D=jp.Unknown(1.0))], {}, "unknown"),
        ([HEAT, jp.Problem(jp.Box(t=(0, 2), x=(0, 1)), "T", lambda at, c: at.T_t)], {}, "bounds"),
        ([jp.Problem(jp.Box(x=(0, 1)), "T", lambda at, c: at.T_xx)], {}, "the time t"),
        ([HEAT], {"points": 10**12}, "memory"),
        ([HEAT], {"tolerance": 2}, "relative error"),
    ],
)
def test_bad_input_is_refused(problems, options, message):
    with pytest.raises(ValueError, match=message):
        jp.datasets.simulate(problems, **options)


@pytest.mark.slow
def test_a_dask_cluster_finishes_although_a_worker_is_killed(tmp_path, python, monkeypatch):
    (tmp_path / "program.py").write_text(ON_A_CLUSTER, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    python("program.py")


@pytest.mark.slow
def test_workers_solve_what_was_stated(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
