import numpy as np
import pytest

import jaxpde as jp


@pytest.fixture(scope="session")
def stated():
    """A problem from functions of `at` and `c`, with conditions keyed by their boundaries."""

    def state(domain, residual, conditions, fields="u", **others):
        named = {
            str(on): row if not callable(row) else jp.Condition(on, row) for on, row in conditions.items()
        }
        return jp.Problem(domain, tuple(fields), residual, conditions=named, **others)

    return state


@pytest.fixture(scope="session")
def true_error():
    """The relative L2 error of a field, on even points."""

    def error(solution, exact, field="u"):
        points = dict(zip(solution.domain.coordinates, solution.domain.sample(20_000).T, strict=True))
        truth = exact(**points)
        return np.linalg.norm(solution(**points)[field] - truth) / np.linalg.norm(truth)

    return error
