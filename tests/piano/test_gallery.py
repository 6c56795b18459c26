"""The gallery's programs about forecasts and laws run as they are printed."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxpde as jp

pytestmark = pytest.mark.slow


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))


def test_a_start_is_recovered(example):
    found = example("recover_start.py")
    assert jp.metrics.relative_l2(found["start"], found["truth"][0]) < 0.1


def test_the_chosen_input_reaches_the_target(example):
    found = example("choose_input.py")
    assert np.abs(found["reached"] - found["target"]).max() < 1


def test_a_law_is_found_and_solved(example):
    found = example("find_law.py")
    assert found["law"].coefficients["u"] == pytest.approx({"u*u_x": -1, "u_xx": 0.1}, rel=0.01)
    assert found["solution"].report.converged
