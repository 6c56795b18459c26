"""The gallery's programs for modes, waves and two kinds of physics reach their independent answers."""

import pytest

import jaxpde as jp
from benchmarks.elements import everyday

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["tapered_membrane", "hot_vessel", "schrodinger", "free_block"])
def test_a_program(name):
    case = everyday.CASES[name]()
    options = {"tolerance": case.tolerance, "progress": False}
    is_modal = "modes" in case.facts
    found = (
        jp.modes(case.problem, case.facts["modes"], **options)
        if is_modal
        else jp.solve(case.problem, **options)
    )
    assert max(case.score(found).values()) < (case.target or case.tolerance)
