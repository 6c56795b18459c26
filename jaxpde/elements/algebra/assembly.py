"""The weak form's vector and sparse matrix on one space, before any value is fixed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde.drivers.budget import Budget
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import blocks
from jaxpde.elements.algebra.blocks import Block
from jaxpde.elements.algebra.spaces import LagrangeSpace, moments
from jaxpde.elements.algebra.stabilisation import stabilisation
from jaxpde.elements.algebra.unassembled import CellSlopes, UnassembledMatrix, regrouped
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.edges import EdgeFlux
from jaxpde.elements.weak.form import EdgeGroup, WeakForm
from jaxpde.geometry.mesh import Facets, Mesh
from jaxpde.solution.findings import Cause, Finding, NotConverged

# In a solid, a factor of more unknowns than this takes longer than cycles do.
MOST_TO_FACTOR = 6000


class Integration(NamedTuple):
    """An integrand over a block. `name` is its term's."""

    name: str
    integrand: Any
    block: Block


class _Linearised(NamedTuple):
    weights: np.ndarray
    parameters: Parameters
    vector: np.ndarray
    matrix: Any


class Assembler:
    """Vectors have a row for each node and a column for each field, and matrices take them flattened."""

    def __init__(self, form: WeakForm, space: LagrangeSpace, budget: Budget) -> None:
        self.form, self.space, self.budget = form, space, budget
        self._is_stabilised = form.has_wind or (bool(form.pressures) and space.degree == 1)
        self._latest: _Linearised | None = None
        self._is_unassembled = (
            space.mesh.dimension == 3
            and space.degree > 1
            and space.size * form.fields > MOST_TO_FACTOR
            and not (self._is_stabilised or form.pressures)
        )

    @cached_property
    def integrations(self) -> list[Integration]:
        form, space = self.form, self.space
        inside = blocks.in_cells(space, kernels.chunk_of(form.interior))
        found = [Integration(form.problem.equation.name, form.interior, block) for block in inside]
        for edge in (edge for edge in form.edges if edge.has_flux):
            each = blocks.on_facets(space, facets_of(space.mesh, edge))
            found += [Integration(edge.name, edge.integrand, block) for block in each]
        for term, integrand in form.at_points.items():
            place = np.array([dict(term.fixed)[name] for name in form.problem.names.space])  # type: ignore[union-attr]
            found.append(Integration(term.name, integrand, blocks.at_point(space, place)))
        return found

    def assemble(
        self, weights: np.ndarray, parameters: Parameters, with_matrix: bool
    ) -> tuple[np.ndarray, Any]:
        """It raises `NotConverged` where a value is not finite."""
        if not self._is_unassembled:
            return self._assembled(weights, parameters, with_matrix, self.integrations)
        if not self.form.is_linear:
            if with_matrix:
                return self._unassembled(weights, parameters)
            return self._assembled(weights, parameters, False, self.integrations)
        # A linear form is its first vector and its matrix, whose product loses no more digits than it does.
        if not self._latest or self._latest.parameters is not parameters:
            self._latest = _Linearised(weights.copy(), parameters, *self._unassembled(weights, parameters))
        start, _, vector, matrix = self._latest
        return vector + (matrix @ (weights - start).ravel()).reshape(vector.shape), matrix

    def matrix(self, weights: np.ndarray, parameters: Parameters) -> Any:
        """Always a sparse one, which is the quicker for products with many vectors at once."""
        return self._assembled(weights, parameters, True, self.integrations)[1]

    @cached_property
    def mass(self) -> Any:
        """That of one field, with the cells taken as straight."""
        local = moments(self.space.mesh.dimension, self.space.degree)[0, :, 0]
        return self.from_cells(np.multiply.outer(self.space.mesh.volumes, local)[..., None, None])

    def from_cells(self, local: Float[np.ndarray, "cells nodes nodes m m"]) -> Any:
        columns = local.reshape(-1, local.shape[-1] ** 2).T
        entries = [np.bincount(self._cell_positions, own, self._pattern.nnz) for own in columns]
        return self._matrix(np.stack(entries, axis=1).reshape(-1, *local.shape[-2:]))

    def cell_slopes(
        self, weights: np.ndarray, parameters: Parameters
    ) -> Float[np.ndarray, "m 1+d m 1+d cells"]:
        """The interior's, summed over each cell."""
        return np.concatenate([summed(*own) for own in self.in_cells(weights, parameters)], axis=-1)

    def in_cells(self, weights: np.ndarray, parameters: Parameters) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block of cells, with the interior's slopes at its points."""
        inside = [own for own in self.integrations if own.integrand is self.form.interior]
        for (_, _, block), slopes in self._slopes(weights, parameters, inside, np.zeros(weights.shape)):
            yield block, np.asarray(slopes)[..., : len(block.geometry.weights)]

    def from_slopes(self, parts: Iterable[tuple[Block, np.ndarray]]) -> Any:
        entries = np.zeros((self._pattern.nnz, self.form.fields, self.form.fields))
        for block, slopes in parts:
            self._add(entries, block, slopes)
        return self._matrix(entries)

    def _add(self, entries: np.ndarray, block: Block, slopes: Any) -> np.ndarray:
        """It gives the positions of the block's entries."""
        positions = self._positions(block.nodes).astype(np.intp)
        for tested, tried, own in block.matrices(slopes):
            np.add.at(entries[:, tested, tried], positions, own.ravel())
        return positions

    def _assembled(
        self, weights: np.ndarray, parameters: Parameters, with_matrix: bool, parts: Sequence[Integration]
    ) -> tuple[np.ndarray, Any]:
        fields, vector = self.form.fields, np.zeros(weights.shape)
        entries = np.zeros((self._pattern.nnz, fields, fields)) if with_matrix else None
        for (_, integrand, block), slopes in self._slopes(weights, parameters, parts, vector, with_matrix):
            damping = None
            if self._is_stabilised and integrand is self.form.interior:
                damping = stabilisation(summed(block, slopes), self.space.degree, self.form.pressures)
                local = weights[block.nodes[:, 0]]
                _scatter(vector, block.nodes, np.einsum("cijm,cjm->cim", damping, local - local[:, :1]))
            if entries is not None and (integrand is self.form.interior or slopes.any()):
                positions = self._add(entries, block, slopes)
                if damping is not None:
                    for field in range(fields):
                        np.add.at(entries[:, field, field], positions, damping[..., field].ravel())
        return vector, None if entries is None else self._matrix(entries)

    def _unassembled(self, weights: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, Any]:
        form, vector = self.form, np.zeros(weights.shape)
        inside = [own for own in self.integrations if own.integrand is form.interior]
        each = self._slopes(weights, parameters, inside, vector)
        groups = list(
            regrouped(part for own, slopes in each for part in CellSlopes.of(own.block, np.asarray(slopes)))
        )
        rest = sparse.csr_array((weights.size,) * 2)
        for own, slopes in self._slopes(weights, parameters, self.integrations[len(inside) :], vector):
            first = own.block.nodes.reshape(len(own.block.nodes), -1) * form.fields
            for tested, tried, entries in own.block.matrices(slopes):
                rest += sparse.csr_array((entries.ravel(), _pairs(first + tested, first + tried)), rest.shape)
        # Another assembler, since this one holds the matrix, and a circle would keep both in memory.
        again = Assembler(form, self.space, self.budget)
        return vector, UnassembledMatrix(
            groups, rest, lambda: again._assembled(weights, parameters, True, inside)[1]
        )

    def _slopes(
        self,
        weights: np.ndarray,
        parameters: Parameters,
        parts: Sequence[Integration],
        vector: np.ndarray,
        needs_slopes: bool = True,
    ) -> Iterator[tuple[Integration, Any]]:
        """It adds each part to the `vector` on the way."""
        form, data = self.form, self.form.coefficients(parameters, self.space.degree)
        for integration in parts:
            self.budget.check_time()
            _, integrand, block = integration
            batch = block.batch(weights, parameters)
            if integrand is form.interior:
                values, slopes = kernels.linearise(
                    integrand, data, *kernels.pieces(batch, kernels.chunk_of(integrand))
                )
            elif isinstance(integrand, EdgeFlux):
                values, slopes = integrand.evaluate(data, batch)
            else:
                values, slopes = kernels.evaluate(integrand, data, batch)
            vectors = block.vectors(np.asarray(values))
            if not np.isfinite(vectors.sum() + (np.asarray(slopes).sum() if needs_slopes else 0)):
                raise NotConverged(flaw(form, integration, np.asarray(values), np.asarray(slopes)))
            _scatter(vector, block.nodes, vectors)
            yield integration, slopes

    @cached_property
    def _pattern(self) -> Any:
        """Which nodes meet. Each entry is its own number."""
        joints = (own.block.nodes for own in self.integrations if own.block.nodes.shape[1] > 1)
        incidence = sparse.vstack(
            [incidence_of(nodes, self.space.size) for nodes in (self.space.nodes, *joints)]
        )
        pattern = sparse.csr_array(incidence.T.tocsr() @ incidence)
        pattern.sort_indices()
        pattern.data = np.arange(pattern.nnz, dtype=pattern.indices.dtype)
        self.budget.check_room(pattern.nnz * (self.form.fields**2 + 1))
        return pattern

    @cached_property
    def _cell_positions(self) -> np.ndarray:
        return self._positions(self.space.nodes)

    def _positions(self, nodes: np.ndarray) -> np.ndarray:
        nodes = nodes.reshape(len(nodes), -1)
        return self._pattern[_pairs(nodes, nodes)]

    def _matrix(self, entries: Float[np.ndarray, "entries m m"]) -> Any:
        structure, shape = (
            (self._pattern.indices, self._pattern.indptr),
            (self.space.size * entries.shape[1],) * 2,
        )
        if entries.shape[1] == 1:
            return sparse.csr_array((entries.ravel(), *structure), shape)
        return sparse.bsr_array((entries, *structure), shape)


def facets_of(mesh: Mesh, edge: EdgeGroup) -> Sequence[Facets]:
    """Those of each side."""
    if not edge.joints:
        return [mesh.on_boundary(edge.boundaries)]
    return [Facets(*own) for own in np.concatenate([mesh.between(*pair) for pair in edge.joints], axis=2)]


def incidence_of(nodes: np.ndarray, size: int) -> Any:
    starts = np.arange(len(nodes) + 1, dtype=np.int32) * nodes[:1].size
    return sparse.csr_array((np.ones(nodes.size, bool), nodes.ravel(), starts), (len(nodes), size))


def flaw(form: WeakForm, integration: Integration, values: np.ndarray, slopes: np.ndarray) -> Finding:
    places = integration.block.geometry.places
    bad = [
        ~np.isfinite(own.reshape(-1, own.shape[-1])[:, : places.shape[1]]).all(axis=0)
        for own in (values, slopes)
    ]
    place = form.place(places[:, np.argmax(bad[0] if bad[0].any() else bad[1])])
    cause = Cause.NO_FINITE_SLOPE if bad[1].any() and not bad[0].any() else Cause.NOT_FINITE
    return Finding.of(cause, place=place, term=integration.name)


def summed(block: Block, slopes: Any) -> np.ndarray:
    own = np.asarray(slopes)[0, :, :, 0, ..., : block.geometry.weights.size]
    return own.reshape(*own.shape[:4], -1, block.count) @ np.ones(block.count)


def _pairs(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of an item's rows with each of its columns."""
    return np.repeat(rows, rows.shape[1]), np.tile(columns, rows.shape[1]).ravel()


def _scatter(target: Float[np.ndarray, "size m"], nodes: np.ndarray, values: np.ndarray) -> None:
    """NumPy adds at repeated indices quickly only in one dimension."""
    for column, own in zip(target.T, values.reshape(-1, target.shape[1]).T, strict=True):
        np.add.at(column, nodes.ravel(), own)
