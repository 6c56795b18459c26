"""The guide's programs and the gallery's run as they are printed."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_guide():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/families.md").read_text("utf-8"), re.DOTALL):
        exec(code, names)
    m = np.array([1, 2, 3])
    assert names["efficiency"] == pytest.approx(np.tanh(m) / m, rel=1e-4)
    assert np.array(names["slopes"]) == pytest.approx(-np.tanh(m) / np.cosh(m), rel=1e-3)
    assert names["data"].values.shape == (4, 100, 64, 1)


def test_the_best_fin_is_the_best_of_a_sweep():
    found = example("fin_design.py")
    assert found["heat"](found["path"][-1]) == pytest.approx(found["heats"].max(), rel=1e-4)


def test_the_posterior_holds_the_true_values():
    pytest.importorskip("blackjax")
    found = example("posterior.py")
    for name, true in {"D": 0.1, "loss": 0.5}.items():
        assert abs(found[name].mean() - true) < 3 * found[name].std() < 0.2 * true
