"""The flux through a wall with a given value, from the residual of its nodes.

That is what balances the loads exactly, and it converges twice as fast as the fields' own slopes there.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import cg

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import blocks
from jaxpde.elements.algebra.spaces import moments
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.ansatz import WallBends
from jaxpde.geometry.mesh import Facets, simplex


def wall_bends(system: GalerkinSystem, weights: np.ndarray, parameters: Parameters) -> WallBends | None:
    """What the outward derivatives, and the pressures, lack on those walls."""
    form, space, dimension = system.form, system.space, system.mesh.dimension
    walls = [(edge, system.mesh.on_boundary(edge.boundaries)) for edge in form.edges if edge.has_values]
    if not (walls := [(edge, facets) for edge, facets in walls if len(facets.cells)]):
        return None
    data, areas, stiffness, is_held = form.coefficients(parameters, system.degree), [], [], []
    excess = system.assembler.assemble(weights, parameters, with_matrix=False)[0]
    for edge, facets in walls:
        for block in blocks.on_facets(space, [facets]):
            areas.append(block.geometry.weights.reshape(-1, block.count).sum(axis=1))
            if not edge.has_flux:  # which the weak form has then left out
                flux = edge.integrand.own_flux(data, block.batch(weights, parameters))[0]
                np.add.at(excess, block.nodes, block.vectors((block.geometry.weights * flux)[None, :, None]))
        for block in blocks.on_facets(space, [facets], at_nodes=True):
            places, normals, _, regions = block.geometry[:4]
            stiffness.append(
                np.moveaxis(edge.integrand.own_flux(data, block.batch(weights, parameters))[1], -1, 0)
            )
            fixes, _, spare = form.kinds(edge.integrand.conditions, places.T, normals.T, regions)
            # A wall that holds a mix of the fields, as a sliding one does, leaves no one field spare.
            held = (spare | ~spare.any(axis=0)) & fixes.any(axis=0)
            is_held.append(held.reshape(form.fields, -1, block.count).all(axis=2).T)

    cells, sides = Facets(*np.concatenate([facets for _, facets in walls], axis=1))
    local = np.array([np.flatnonzero(own == 0) for own in simplex.indices(dimension, space.degree).T])[sides]
    mass = moments(dimension - 1, space.degree)[0, :, 0] if dimension > 1 else np.ones((1, 1))
    masses, lacking = np.concatenate(areas)[:, None, None] * mass, np.zeros((*local.shape, form.fields))
    for field, held in enumerate(np.concatenate(is_held).T):
        if held.any() and field not in form.pressures:
            lacking[held, :, field] = -_spread(
                excess[:, field], space.nodes[cells[:, None], local][held], masses[held]
            )
    bends = np.zeros((len(cells), space.nodes.shape[1], form.fields))
    bends[np.arange(len(cells))[:, None], local] = _solved(np.concatenate(stiffness), lacking)
    order = np.argsort(numbers := cells * (dimension + 1) + sides)
    is_value = np.isin(range(form.fields), form.pressures)
    return WallBends(numbers[order], simplex.from_nodes(dimension, space.degree) @ bends[order], is_value)


def _spread(
    sums: np.ndarray, nodes: Int[np.ndarray, "facets n"], masses: Float[np.ndarray, "facets n n"]
) -> np.ndarray:
    """The function on the facets whose products with the shape functions have these integrals."""
    used, own = np.unique(nodes, return_inverse=True)
    rows, columns = np.broadcast_arrays(own[:, :, None], own[:, None])
    matrix = sparse.csr_array((masses.ravel(), (rows.ravel(), columns.ravel())))
    return cg(matrix, sums[used], rtol=1e-10, maxiter=500, M=sparse.diags_array(1 / matrix.diagonal()))[0][
        own
    ]


def _solved(matrices: Float[np.ndarray, "n m m"], vectors: np.ndarray) -> np.ndarray:
    """In any units. Where there is no stiffness, as on an axis, nothing is added."""
    matrices = np.nan_to_num(matrices, posinf=0, neginf=0)
    columns = np.abs(matrices).max(axis=1, keepdims=True) + 1e-300
    rows = np.abs(matrices / columns).max(axis=2, keepdims=True) + 1e-300
    found = np.linalg.pinv(matrices / columns / rows, 1e-10) @ (vectors.reshape(rows.shape) / rows)
    return np.nan_to_num(found / columns.swapaxes(1, 2), posinf=0, neginf=0).reshape(vectors.shape)
