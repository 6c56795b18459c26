"""What a release saved gives the numbers that it gave then. Its checkpoints are in test_nothing_lost.py."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxpde as jp

FIXTURES = Path(__file__).parent.parent / "fixtures"


def answers(folder):
    return json.loads((FIXTURES / folder / "answers.json").read_text())


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_solution(saved_again, tmp_path):
    solution, then = jp.load(FIXTURES / "pinn-0.1/solution"), answers("pinn-0.1")
    if saved_again:
        solution.save(tmp_path)
        solution = jp.load(tmp_path)
    for name, values in solution(x=then["x"], y=then["y"]).items():
        np.testing.assert_allclose(values, then[name], rtol=1e-12)
    np.testing.assert_allclose(solution.coefficients["source"](x=then["x"]), then["source"], rtol=1e-12)
    assert solution.coefficients["level"] == pytest.approx(then["level"], rel=1e-12)
    assert solution.coefficients["k"] == 2 and solution.standard_errors == {"level": then["standard error"]}
    assert solution.report.steps == len(solution.history["loss"]) == 60


def test_a_family_by_one_network():
    family, then = jp.load(FIXTURES / "network-family-0.2/family"), answers("network-family-0.2")
    np.testing.assert_allclose(family(**then["arguments"])["u"], then["u"], rtol=1e-12)


@pytest.mark.parametrize("path", ["piano-0.1/model", "runs-0.1/gated"])
def test_a_released_forecaster(path):
    then = answers(Path(path).parent)
    forecast = jp.load(FIXTURES / path).forecast(np.array(then["history"]), 3)
    np.testing.assert_allclose(forecast, then["forecast"], atol=1e-4)
