"""The solvers that only large solids reach, on small ones."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.drivers import budget
from jaxpde.elements.algebra import assembly, linear, system

CUBE = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))


@pytest.fixture
def factored(monkeypatch):
    """The sizes of the factors, with every solid counted as large."""
    sizes, factor = [], linear.SparseFactor
    for module in assembly, system:
        monkeypatch.setattr(module, "MOST_TO_FACTOR", 50)
    monkeypatch.setattr(system, "_UNKNOWNS_IN_A_SUBDOMAIN", 100)
    monkeypatch.setattr(
        linear, "SparseFactor", lambda matrix, *rest: sizes.append(matrix.shape[0]) or factor(matrix, *rest)
    )
    return sizes


def test_an_unassembled_matrix_has_even_and_uneven_cells_and_a_cooled_wall(factored):
    def residual(at, c):
        conductivity = 1 + jnp.maximum(at.x - 0.5, 0)
        flux = sum(at.d(conductivity * at.d("u", axis), axis) for axis in "xyz")
        return flux - 2 * conductivity - at.u + 300 + at.y**2 + at.z

    conditions = {
        "held": jp.Condition(["z_min", "z_max"], lambda at, c: at.u - 300 - at.y**2 - at.z),
        "insulated": jp.Condition(["x_min", "x_max", "y_min"], lambda at, c: at.u_n),
        "cooled": jp.Condition("y_max", lambda at, c: at.u_n + 3 * (at.u - 301 - at.z) - 2),
    }
    problem = jp.Problem(CUBE, "u", residual, conditions=conditions)
    solution = jp.solve(problem, method="elements", tolerance=1e-6, progress=False)
    x, y, z = CUBE.sample(200).T
    np.testing.assert_allclose(solution(x=x, y=y, z=z)["u"], 300 + y**2 + z, rtol=0, atol=1e-7)
    assert max(factored) < 50


def test_a_flow_in_a_solid_needs_no_factor_of_the_whole(factored, monkeypatch):
    monkeypatch.setattr(linear, "_ROWS_AT_ONCE", 500)

    def poiseuille(at, c):
        return at.y * (1 - at.y), 0, 0

    driven = dict.fromkeys(["x_min", "x_max", "z_min", "z_max"], poiseuille)
    problem = jp.equations.steady_flow(jp.Box(x=(0, 2), y=(0, 1), z=(0, 1)), 0.05, inlets=driven)
    solution = jp.solve(problem, method="elements", tolerance=1e-3, progress=False)
    found = solution(x=np.array([0.2, 0.7]), y=0.3, z=0.4)
    np.testing.assert_allclose(found["u"], 0.21, atol=1e-4)
    np.testing.assert_allclose(np.diff(found["p"]), -0.05, atol=1e-4)
    assert max(factored) < 2500  # of some 2,900 unknowns


def test_a_mesh_too_large_for_memory_is_refused_before_any_assembly(monkeypatch):
    monkeypatch.setattr(budget, "memory", lambda: 1e5)
    monkeypatch.setattr(system, "Assembler", None)
    problem = jp.equations.conduction(CUBE, 1.0, temperatures={"x_min": 0, "x_max": 1})
    with pytest.raises(ValueError, match=r"The mesh needs .* GB of memory"):
        jp.solve(problem, method="elements", progress=False)
