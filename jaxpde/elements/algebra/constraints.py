"""Conditions that read no derivative, imposed at the nodes: given values, sliding walls, and ties at joints.

Whatever its conditions, a site has some directions that they fix and some that they leave free. The free ones
span both the changes that are solved for and the test functions.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import blocks
from jaxpde.elements.algebra.assembly import Integration, facets_of, flaw
from jaxpde.elements.algebra.spaces import LagrangeSpace
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.form import RowKinds, WeakForm
from jaxpde.geometry.mesh import simplex
from jaxpde.solution.findings import NotConverged

# Rows at a site whose directions differ by less than some ten degrees are one, as on the facets of a curve.
_DISTINCT = 0.01
# It parts the fields, so that no free direction mixes those that no condition ties together.
_PARTING = 1e-8


class Reduction(NamedTuple):
    """A change is `lift @ misses + trial @ y`, and `test.T` takes a vector to the equations for y.

    `restriction` is a left inverse of `trial`.
    """

    lift: Any
    trial: Any
    test: Any
    restriction: Any


class _AtNodes(NamedTuple):
    integration: Integration
    nodes: Int[np.ndarray, "n sides"]
    kinds: RowKinds


class Constraints:
    def __init__(
        self, form: WeakForm, space: LagrangeSpace, lower: LagrangeSpace | None, time: float | None
    ) -> None:
        """`lower` is the pressures' space. Which rows fix values is decided at that `time`."""
        self.form, self.space, self.lower, self.parts = form, space, lower, list[_AtNodes]()
        self._latest: tuple[list[np.ndarray], Reduction] | None = None
        on_side = [np.flatnonzero(own == 0) for own in simplex.indices(space.mesh.dimension, space.degree).T]
        for edge in (edge for edge in form.edges if edge.has_values):
            sides, done = facets_of(space.mesh, edge), 0
            nodes = np.stack(
                [space.nodes[cells[:, None], np.take(on_side, own, 0)].ravel() for cells, own in sides], 1
            )
            for block in blocks.on_facets(space, sides, at_nodes=True):
                places, normals, weights, regions = block.geometry[:4]
                weights[:], conditions = 1, edge.integrand.conditions
                kinds = form.kinds(conditions, places.T, normals.T, regions, time)
                self.parts.append(
                    _AtNodes(Integration(edge.name, conditions, block), nodes[done:][: len(weights)], kinds)
                )
                done += len(weights)

    def hold_at(self, time: float) -> bool:
        """Whether the same rows fix values then."""
        for (_, conditions, block), _, kinds in self.parts:
            places, normals, _, regions = block.geometry[:4]
            if (self.form.kinds(conditions, places.T, normals.T, regions, time).fixes != kinds.fixes).any():
                return False
        return True

    def misses(self, weights: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, list[np.ndarray]]:
        """How far each row is from holding, and each part's slopes (n, rows, sides, m) in the values."""
        misses, slopes = [np.zeros(0)], []
        for integration, _, kinds in self.parts:
            batch = integration.block.batch(weights, parameters)
            values, own = kernels.evaluate(integration.integrand, self.form.coefficients(parameters), batch)
            values = np.where(kinds.fixes, values[0, :, 0], 0)
            own = np.where(kinds.fixes[:, None, None], own[0, :, 0, :, :, 0], 0)
            if not np.isfinite(values.sum() + own.sum()):
                raise NotConverged(flaw(self.form, integration, values, own))
            misses.append(values.T.ravel())
            slopes.append(np.moveaxis(own, -1, 0))
        return np.concatenate(misses), slopes

    def reduction(self, slopes: list[np.ndarray]) -> Reduction:
        if not (self._latest and all(map(np.array_equal, slopes, self._latest[0]))):
            self._latest = slopes, self._reduction(slopes)
        return self._latest[1]

    def _reduction(self, slopes: list[np.ndarray]) -> Reduction:
        fields, size = self.form.fields, self.space.size * self.form.fields
        rows, tests, scalings = ([sparse.csr_array((0, width))] for width in (size, size, 0))
        for (_, nodes, kinds), own in zip(self.parts, slopes, strict=True):
            scaling, directions = kinds.normalised(own)
            columns = (nodes[:, :, None] * fields + np.arange(fields)).reshape(len(own), 1, -1)
            index = np.arange(own[..., 0, 0].size).reshape(len(own), -1)
            rows.append(
                _sparse(scaling @ own.reshape(directions.shape), index[..., None], columns, index.size, size)
            )
            tests.append(_sparse(directions, index[..., None], columns, index.size, size))
            scalings.append(_sparse(scaling, index[..., None], index[:, None], index.size, index.size))
        matrix, test = (sparse.vstack(own, "csr") for own in (rows, tests))
        members, is_pressure = self._sites(test), np.isin(np.arange(size) % fields, self.form.pressures)
        untouched = np.flatnonzero(
            self._present(self.space) & ~is_pressure & ~np.isin(np.arange(size), members)
        )

        def free_and_lift(test: Any, matrix: Any) -> tuple[Any, Any]:
            directions, is_free, inverse = _directions(members, test, matrix, fields)
            numbers = np.cumsum(is_free).reshape(is_free.shape) - 1
            free = _sparse(
                directions * is_free[:, None], members[..., None], numbers[:, None], size, is_free.sum()
            )
            free = sparse.hstack([sparse.eye_array(size, format="csc")[:, untouched], free], "csr")
            return free, -_sparse(inverse, members[..., None], members[:, None], size, size) @ test.T

        if self.form.has_clamps:
            free, (trial, lift) = free_and_lift(test, test)[0], free_and_lift(matrix, matrix)
            restriction = trial.T
        else:
            free, lift = free_and_lift(test, matrix)
            is_symmetric = not matrix.nnz or abs(matrix - test).max() < _PARTING
            trial, restriction = free if is_symmetric else free + lift @ (matrix @ free), free.T
        for field in self.form.lumped:
            lift, trial, free, restriction = _lumped(Reduction(lift, trial, free, restriction), field, fields)
        if self.lower:
            picked = sparse.eye_array(fields, format="csc")[:, list(self.form.pressures)]
            kept = self._present(self.lower).reshape(-1, fields)[:, self.form.pressures].ravel()
            up = sparse.kron(self.space.interpolation(self.lower), picked, "csc")[:, kept]
            free, trial = (sparse.hstack([own, up], "csr") for own in (free, trial))
            restriction = sparse.vstack(
                [restriction, sparse.kron(self.lower.interpolation(self.space), picked.T, "csr")[kept]]
            )
        return Reduction(lift @ sparse.block_diag(scalings, "csr"), trial, free, restriction.tocsr())

    def _present(self, space: LagrangeSpace) -> Bool[np.ndarray, " entries"]:
        """A field has no unknowns outside its own regions."""
        return self.form.problem.scope.presence[space.regions].ravel()

    def _sites(self, test: Any) -> Int[np.ndarray, "sites slots"]:
        """The entries of a vector at each site that has a condition, filled up with -1."""
        fields, sites = self.form.fields, self.space.sites
        nodes = np.unique(test.indices // fields)
        nodes = nodes[np.argsort(sites[nodes], kind="stable")]
        _, first, site = np.unique(sites[nodes], return_index=True, return_inverse=True)
        copy, own = np.arange(len(nodes)) - first[site], np.delete(np.arange(fields), self.form.pressures)
        members = np.full((len(first), copy.max(initial=0) + 1, len(own)), -1)
        entries = nodes[:, None] * fields + own
        members[site, copy] = np.where(self._present(self.space)[entries], entries, -1)
        return members.reshape(len(first), members.shape[1] * len(own))


def _lumped(each: Reduction, field: int, fields: int) -> Reduction:
    """With one direction in place of all that move that field, in which it moves alike at every node."""
    is_own = np.arange(each.trial.shape[0]) % fields == field
    own, others = (sparse.diags_array(1.0 * mask, format="csr") for mask in (is_own, ~is_own))
    moves = sparse.csr_array(own @ each.trial)
    squares = moves.multiply(moves).sum(axis=0)
    inverse = sparse.diags_array(1 / np.where(squares > 0, squares, np.inf)) @ moves.T
    shares, kept = inverse @ is_own, np.flatnonzero(squares == 0)

    def merged(matrix: Any, column: np.ndarray) -> Any:
        return sparse.hstack([matrix.tocsc()[:, kept], sparse.csc_array(column[:, None])], "csr")

    return Reduction(
        others @ (each.lift - each.trial @ (inverse @ each.lift)),
        merged(each.trial, np.where(is_own, 1, each.trial @ shares)),
        merged(each.test, each.test @ shares),
        merged(each.restriction.T, is_own / is_own.sum()).T,
    )


def _directions(
    members: np.ndarray, test: Any, matrix: Any, fields: int
) -> tuple[Float[np.ndarray, "sites slots slots"], Bool[np.ndarray, "sites slots"], np.ndarray]:
    """Each site's directions as columns, which of them are free, and its rows' inverse on the others."""
    slots, where = members.shape[1], np.zeros(test.shape[1] + 1, int)
    where[members] = np.arange(members.size).reshape(members.shape)

    def by_site(product: Any) -> np.ndarray:
        dense, entries = np.zeros((members.size, slots)), product.tocoo()
        dense[where[entries.row], where[entries.col] % slots] = entries.data
        return dense.reshape(-1, slots, slots)

    gram, crossed = by_site(test.T @ test), by_site(test.T @ matrix)
    padding = (members < 0)[..., None] * np.eye(slots)
    sizes, directions = np.linalg.eigh(
        gram + padding + _PARTING * (members % fields)[..., None] * np.eye(slots)
    )
    directions *= np.abs(directions) > 10 * _PARTING
    is_free = sizes < np.minimum(_DISTINCT * sizes[:, -1:], 0.5)
    fixed = (directions * ~is_free[:, None]) @ directions.swapaxes(1, 2)
    return (
        directions,
        is_free,
        np.linalg.solve(fixed @ (crossed + padding) @ fixed + np.eye(slots) - fixed, fixed),
    )


def _sparse(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, *shape: int) -> Any:
    """Zeros are left out, and so are the entries of rows or columns that are -1."""
    values, rows, columns = np.broadcast_arrays(values, rows, columns)
    kept = (values != 0) & (rows >= 0) & (columns >= 0)
    return sparse.csr_array((values[kept], (rows[kept], columns[kept])), shape)
