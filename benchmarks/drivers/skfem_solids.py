"""scikit-fem on the solids of `benchmarks.elements.race`. Its highest order in three dimensions is two.

Each function meshes and solves at one fineness, and returns a function that measures the error.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyamg
import skfem
from skfem.models.elasticity import linear_elasticity

from benchmarks.drivers.ngsolve_race import cube_axes, octant
from benchmarks.drivers.skfem_race import Measure, laplace
from benchmarks.elements import courses


def heat(order: int, fineness: float, answer: Callable) -> Measure:
    basis = skfem.Basis(skfem.MeshTet.init_tensor(*cube_axes(2 * fineness)), skfem.ElementTetP2(), intorder=2)
    u = _solved(laplace.assemble(basis), basis.zeros(), _given(basis, answer), basis.get_dofs().all(), None)
    return lambda: _error(basis, u, answer)


def force(order: int, fineness: float, answer: Callable) -> Measure:
    basis = _displacements(skfem.MeshTet.init_tensor(*cube_axes(2 * fineness)), 2)
    u = _solved(
        _stiffness(basis), basis.zeros(), _given(basis, answer), basis.get_dofs().all(), _rigid(basis)
    )
    return lambda: _error(basis, u, answer)


def sphere(order: int, fineness: float, answer: Callable) -> Measure:
    """Netgen's mesh, with the middles of its edges moved onto the two spheres."""
    found = octant(2 * fineness)
    cells = found.Elements3D().NumPy()["nodes"][:, :4] - 1
    mesh = skfem.MeshTet2.from_mesh(skfem.MeshTet(found.Coordinates().T.copy(), cells.T.copy()))
    places, outer, facets = mesh.doflocs.copy(), mesh.boundary_facets(), {}
    for radius in courses.BORE, 1:
        radii = np.linalg.norm(mesh.p[:, mesh.facets[:, outer]], axis=0)
        facets[radius] = outer[(np.abs(radii - radius) < 1e-6).all(axis=0)]
        nodes = mesh.dofs.get_facet_dofs(facets[radius]).flatten()
        places[:, nodes] *= radius / np.linalg.norm(places[:, nodes], axis=0)
    basis = _displacements(replace(mesh, doflocs=places), 3)
    bore = skfem.FacetBasis(basis.mesh, basis.elem, facets=facets[courses.BORE], intorder=4)
    load = skfem.LinearForm(lambda v, w: -courses.PRESSURE * np.sum(w.n * v, axis=0)).assemble(bore)
    fixed = np.concatenate(
        [own[np.abs(basis.doflocs[k, own]) < 1e-9] for k, own in enumerate(basis.split_indices())]
    )
    u = _solved(_stiffness(basis), load, basis.zeros(), fixed, _rigid(basis))
    return lambda: _error(basis, u, answer)


def _displacements(mesh: skfem.Mesh, intorder: int) -> skfem.Basis:
    return skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP2()), intorder=intorder)


def _stiffness(basis: skfem.Basis):
    return linear_elasticity(courses.LAME, courses.SHEAR).assemble(basis)


def _given(basis: skfem.Basis, answer: Callable) -> np.ndarray:
    fields = np.array(list(answer(**dict(zip("xyz", basis.doflocs, strict=True))).values()))
    return fields[np.arange(basis.N) % len(fields), np.arange(basis.N)]


def _rigid(basis: skfem.Basis) -> np.ndarray:
    along = np.eye(3)[np.arange(basis.N) % 3]
    return np.hstack([along, np.cross(basis.doflocs.T, along)])


def _solved(matrix, load: np.ndarray, values: np.ndarray, fixed: np.ndarray, modes: np.ndarray | None):
    """By conjugate gradients with algebraic multigrid, which overtakes a factor on the smallest solids."""
    matrix, load, values, free = skfem.condense(matrix, load, x=values, D=fixed)
    cycle = pyamg.smoothed_aggregation_solver(matrix, None if modes is None else modes[free])
    values[free] = cycle.solve(load, tol=1e-7, accel="cg", maxiter=500)
    return values


def _error(basis: skfem.Basis, u: np.ndarray, answer: Callable) -> float:
    finer = skfem.Basis(basis.mesh, skfem.ElementTetP2(), intorder=6)
    true = answer(**dict(zip("xyz", np.asarray(finer.global_coordinates()), strict=True))).values()
    each = zip(u.reshape(finer.N, -1).T, true, strict=True)
    return max(
        float(np.sqrt(np.sum(finer.dx * (finer.interpolate(own) - exact) ** 2) / np.sum(finer.dx * exact**2)))
        for own, exact in each
    )
