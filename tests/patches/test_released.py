"""What the last release stored of patches and families still opens, and its runs resume."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxpde as jp

STORED = Path(__file__).parents[1] / "fixtures" / "checkpoints-0.2"
X = np.linspace(0, 1, 401)


@pytest.fixture(scope="module")
def made():
    return runpy.run_path(str(STORED / "make.py"))


@pytest.mark.parametrize(
    ("name", "at", "m"),
    [("steady", {}, 900), ("march", {"t": 0.02}, None), ("fit", {}, 3), ("family", {"m": 2.2}, 2.2)],
)
def test_a_released_checkpoint_resumes(made, tmp_path, name, at, m):
    exact = made["in_layer"](X, m) if m else 300 + np.sin(np.pi * X) * np.exp(-0.02 * np.pi**2)
    folder, problem = shutil.copytree(STORED / name, tmp_path / name), made["PROBLEMS"][name]
    then = jp.load(folder)
    hurried = jp.solve(problem, checkpoint_dir=folder, max_seconds=1e-4, progress=False)
    assert not then.report.findings
    np.testing.assert_allclose(hurried(x=X, **at)["T"], then(x=X, **at)["T"], rtol=1e-9, equal_nan=False)
    if name == "steady":  # its error was measured against the level of 300
        assert hurried.report.error["T"] > 100 * then.report.error["T"]
    resumed = jp.solve(problem, checkpoint_dir=folder, progress=False)
    assert resumed.report.converged and np.abs(resumed(x=X, **at)["T"] - exact).max() < 3e-6


def test_a_released_family_opens(made):
    family, m = jp.load(STORED / "saved-family"), np.array([1.0, 2.2, 4.0])
    exact = made["in_layer"](X[:, None], m)
    assert family.report.converged and family.coefficients == {"m": jp.Range(1, 4)}
    np.testing.assert_allclose(family(x=X[:, None], m=m)["T"], exact, rtol=1e-6)
    np.testing.assert_allclose(family.function(x=X[:, None], m=m)["T"], exact, rtol=2e-6)
