"""The answers that judge `jp.solve` do solve their problems, by finite differences."""

import math
from collections import Counter
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
from scipy.io import loadmat

import jaxpde as jp
from benchmarks.solving import answers, estimates, targets
from benchmarks.solving.scoring import Exact, reference_file, scattered

THICKER = {"layer_1d": partial(targets.layer_1d, 0.05), "layer_2d": partial(targets.layer_2d, 0.05)}
CASES = {f"target {name}": case for name, case in targets.CASES.items()} | estimates.cases()
CASES |= THICKER | {f"target {name}": case for name, case in THICKER.items()}
del CASES["target cavity"], CASES["target allen_cahn"]


class Differences:
    """An `at` that reads a known answer. Each number read is off by `spoil` times its natural size."""

    def __init__(self, score, sizes, point, normal=None, spoil=0.0):
        self.score, self.sizes, self.spoil = score, sizes, spoil
        self.extents = {name: np.ptp(ends) for name, ends in score.domain.bounds.items()}
        self.point = dict(zip(self.extents, point, strict=True))
        self.normals = None if normal is None else dict(zip(self.extents, normal, strict=True))

    def d(self, field, *directions):
        if "n" in directions:
            return sum(self.normal(name) * self.d(field, name) for name in self.point)
        orders, share = Counter(directions), [0, 1e-5, 2e-4, 2e-3, 4e-3][len(directions)]
        offsets = {name: np.arange(9) - 4 * (name != "t") for name in orders}
        weights = [
            np.linalg.inv(np.vander(offsets[name], increasing=True))[order]
            * math.factorial(order)
            / (share * self.extents[name]) ** order
            for name, order in orders.items()
        ]
        shifts = np.array(list(product(*offsets.values()))).T
        moved = {name: np.full(shifts.shape[1], place) for name, place in self.point.items()}
        for name, shift in zip(orders, shifts, strict=True):
            moved[name] += share * self.extents[name] * shift
        values = self.score.fields(**moved)[field]
        value = (values - values[0] * bool(directions)) @ np.prod(list(product(*weights)), axis=1)
        size = self.sizes[field] / math.prod(self.extents[name] for name in directions)
        return value + self.spoil * np.random.default_rng(len(directions)).uniform(1, 2) * (size + abs(value))

    def laplacian(self, field):
        return sum(self.d(field, name, name) for name in self.point if name != "t")

    def normal(self, name):
        return self.normals[name]

    def __getattr__(self, name):
        field, _, directions = name.partition("_")
        return self.point[name] if name in self.point else self.d(field, *directions)


def check_solves(problem, score):
    """Each residual is far smaller than that of an answer which is 1% off."""
    domain = problem.domain
    sizes = {name: column.std() for name, column in score.fields(**scattered(domain, 64)[0]).items()}
    terms = {"equation": (problem.residual, [(point,) for point in domain.sample(3)])}
    for name, condition in problem.conditions.items():
        if not isinstance(condition, jp.Periodic):
            for on in condition.on:
                terms[name, on] = condition.residual, zip(*domain.sample_boundary(on, 1), strict=True)
    for name, (residual, places) in terms.items():
        for place in places:
            with jax.enable_x64(), np.errstate(divide="ignore"):
                right, wrong = (
                    np.abs(residual(Differences(score, sizes, *place, spoil=spoil), problem.coefficients))
                    for spoil in (0, 1e-2)
                )
            assert np.max(right) <= 1e-2 * np.max(wrong), name


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_an_answer_solves_its_problem(name):
    case = CASES[name]()
    check_solves(case.problem, case.score)


def test_the_check_rejects_a_wrong_answer():
    case = targets.layer_2d(0.05)
    check_solves(case.problem, case.score)
    with pytest.raises(AssertionError):
        check_solves(
            case.problem, Exact(case.problem.domain, partial(answers.eriksson_johnson, thickness=0.051))
        )


def test_cole_hopf_has_converged_and_matches_the_published_file():
    x, t = np.linspace(-1, 1, 201)[:, None], np.linspace(0, 1, 9)
    np.testing.assert_allclose(answers.cole_hopf(x, t), answers.cole_hopf(x, t, step=0.07), atol=1e-13)
    try:
        file = loadmat(reference_file("pinn/burgers_shock.mat"))
    except FileNotFoundError as error:
        pytest.skip(str(error))
    np.testing.assert_allclose(
        answers.cole_hopf(file["x"], file["t"][::9].T), file["usol"][:, ::9], atol=1e-9
    )


def test_crowded_points_still_give_the_domains_norm():
    points, weights = scattered(jp.Box(x=(0, 1)), 2**12, {"x": [1]})
    assert np.average(np.exp((points["x"] - 1) / 1e-4), weights=weights) == pytest.approx(1e-4, rel=0.01)
