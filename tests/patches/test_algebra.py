"""The elimination across faces, against a dense least-squares solve of the same rows."""

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.algebra.system import System, Workspace
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Cutter, Patch
from jaxpde.patches.rows.mesh import PatchMesh
from jaxpde.physics.scales.survey import Survey


@pytest.mark.parametrize("orthogonal", [False, True])
@pytest.mark.parametrize("rich", [False, True])
def test_a_step_is_the_least_squares_one_and_the_rows_are_its_slopes(stated, x64, rich, orthogonal):
    square = jp.Box(x=(0, 1), y=(0, 1), name="edge")
    problem = stated(
        square - jp.Disk({"x": 0, "y": 0}, 0.3, "edge"),
        lambda at, c: (c["k"] * at.laplacian("u") + at.v * at.u_x + 1, at.laplacian("v") - at.u**2),
        {
            "edge": lambda at, c: (at.u_n + at.u - at.x, at.v - 1),
            "joint": jp.Interface("left", "right", lambda at, c: (at.u, c["k"] * at.u_n, at.v, at.v_n)),
            "mean": jp.Integral(lambda at, c: at.u * at.v, equals=0.5),
        },
        "uv",
        regions={"left": square, "right": jp.Disk({"x": 1, "y": 1}, 0.6)},
        coefficients={"k": jp.ByRegion(left=1.0, right=7.0)},
    )
    parameters, layout = Parameters.first(problem.formulation), Layout(Survey(problem.formulation))
    cutter = Cutter(layout)
    first, *others = map(Patch, cutter.first_cells(1))
    mesh = PatchMesh(layout, [*(part for part, _ in cutter.split(first, [0, 1])), *others], 3)
    rng = np.random.default_rng(0)
    own = np.eye(mesh.modes, 1) + 0.1 * rng.normal(size=(len(mesh), mesh.modes, 2))
    evaluation = mesh.evaluate(mesh.to_legendre(own), parameters)
    system = System(evaluation, Workspace(orthogonal=orthogonal))

    change = 1e-5 * rng.normal(size=own.shape)
    above, below = (mesh.evaluate(mesh.to_legendre(own + s * change), parameters).residual for s in (1, -1))
    predicted = system.times(change.reshape(len(mesh), -1, 1))[:, 0]
    np.testing.assert_allclose(
        system.weights(above - below) / 2, predicted, atol=1e-7 * np.abs(predicted).max()
    )

    matrix = system.times(np.eye(own.size).reshape(len(mesh), -1, own.size), rich)
    residual = system.weights(evaluation.residual)
    dense = np.linalg.lstsq(matrix, -residual, rcond=1e-13)[0].reshape(own.shape)
    assert np.linalg.norm(system.cancel(residual, rich) - dense) < 2e-3 * np.linalg.norm(dense)
