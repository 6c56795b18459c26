"""Heat that radiates, thermal strain, and one solution as the load of the next problem."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxpde as jp

eq = jp.equations
TUBE, YOUNG, POISSON, EXPANSION = jp.Box(r=(1, 2)), 210e9, 0.3, 1.2e-5


def solve(problem, **options):
    solution = jp.solve(problem, progress=False, **options)
    assert solution.report.converged, solution.report.reason
    return solution


def hoop(at, c):
    return eq.stress(at, c)[1, 1]


def test_a_tube_whose_conductivity_rises_radiates_what_it_conducts():
    problem = eq.conduction(
        TUBE, lambda at, c: 15 + 0.01 * at.T, temperatures={"r_min": 900}, radiation={"r_max": (0.9, 293)}
    )

    def imbalance(skin):
        conducted = (15 * (900 - skin) + 0.005 * (900**2 - skin**2)) / np.log(2)
        return conducted - 2 * 0.9 * 5.670374419e-8 * (skin**4 - 293**4)

    assert solve(problem)(r=2)["T"] == pytest.approx(brentq(imbalance, 293, 900), rel=1e-6)


@pytest.fixture(scope="module")
def heated():
    return solve(eq.conduction(TUBE, 40.0, temperatures={"r_min": 400, "r_max": 300}))


def expanding(temperature, domain=TUBE):
    options = {"expansion": EXPANSION, "temperature": temperature, "reference": 300}
    return eq.elasticity(domain, YOUNG, POISSON, displacements={}, **options)


@pytest.mark.parametrize("kind", ["solution", pytest.param("function", marks=pytest.mark.slow)])
def test_a_heated_tube_has_timoshenkos_stress_also_when_loaded(heated, kind, tmp_path):
    temperature = heated if kind == "solution" else lambda at, c: 400 - 100 * jnp.log2(at.r)
    solution, r = solve(expanding(temperature)), np.linspace(1, 2, 5)
    scale = EXPANSION * YOUNG * 100 / (2 * (1 - POISSON) * np.log(2))
    exact = scale * (1 - np.log(2 / r) - (1 + 4 / r**2) * np.log(2) / 3)
    solution.save(tmp_path)
    for own in solution, jp.load(tmp_path):
        np.testing.assert_allclose(own.evaluate(hoop, r=r), exact, atol=1e-4 * scale)


@pytest.mark.slow
@pytest.mark.parametrize(("plane", "factor"), [("stress", 1), ("strain", 1 + POISSON)])
def test_a_plate_that_is_free_to_expand_has_no_stress_in_its_plane(plane, factor):
    rollers = {"x_min": {"u": 0}, "y_min": {"v": 0}}
    options = {"displacements": rollers, "expansion": EXPANSION, "temperature": 50, "plane": plane}
    solution = solve(eq.elasticity(jp.Box(x=(0, 2), y=(0, 1)), YOUNG, POISSON, **options))
    assert solution(x=2, y=0.3)["u"] == pytest.approx(factor * EXPANSION * 100)
    across = -YOUNG * EXPANSION * 50 * (plane == "strain")
    found = solution.evaluate(lambda at, c: tuple(jnp.diag(eq.stress(at, c))), x=1, y=0.5)
    assert found == pytest.approx((0, 0, across), abs=10)


def test_bad_loads_are_refused(heated):
    with pytest.raises(ValueError, match="reads the solution 'temperature' outside its domain"):
        expanding(heated, jp.Box(r=(1, 3)))
    with pytest.raises(ValueError, match="both expansion and temperature"):
        eq.elasticity(TUBE, YOUNG, POISSON, displacements={}, temperature=heated)
    with pytest.raises(ValueError, match="of the place that gives one number"):
        expanding(lambda at, c: at.T)
    with pytest.raises(ValueError, match="between 0 and 1"):
        eq.conduction(TUBE, 1.0, radiation={"r_max": (293, 0.9)})
    with pytest.raises(ValueError, match="needs kelvin"):
        eq.conduction(TUBE, 1.0, radiation={"r_max": (0.9, -20)})
    with pytest.raises(ValueError, match="in both temperatures and radiation"):
        eq.conduction(TUBE, 1.0, temperatures={"r_max": 300}, radiation={"r_max": (0.9, 293)})
