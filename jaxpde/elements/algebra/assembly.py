"""The weak form's vector and sparse matrix on one space, before any value is fixed."""

from collections.abc import Iterator, Sequence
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
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.form import EdgeGroup, WeakForm
from jaxpde.geometry.mesh import Facets, Mesh
from jaxpde.solution.findings import Cause, Finding, NotConverged


class Integration(NamedTuple):
    """An integrand over a block. `name` is its term's."""

    name: str
    integrand: Any
    block: Block


class Assembler:
    """Vectors have a row for each node and a column for each field, and matrices take them flattened."""

    def __init__(self, form: WeakForm, space: LagrangeSpace, budget: Budget) -> None:
        self.form, self.space, self.budget = form, space, budget

    @cached_property
    def integrations(self) -> list[Integration]:
        form, space = self.form, self.space
        inside = blocks.in_cells(space, kernels.chunk_of(form.interior))
        return [Integration(form.problem.equation.name, form.interior, block) for block in inside] + [
            Integration(edge.name, edge.integrand, block)
            for edge in form.edges
            if edge.has_flux
            for block in blocks.on_facets(space, facets_of(space.mesh, edge))
        ]

    def assemble(
        self, weights: np.ndarray, parameters: Parameters, with_matrix: bool
    ) -> tuple[np.ndarray, Any]:
        """It raises `NotConverged` where a value is not finite."""
        fields, vector = self.form.fields, np.zeros(weights.shape)
        entries = np.zeros((self._pattern.nnz, fields, fields)) if with_matrix else None
        for block, vectors, matrices in self._local(weights, parameters, with_matrix):
            _scatter(vector, block.nodes, vectors)
            if entries is not None:
                _scatter(entries, self._positions(block.nodes), matrices)
        return vector, None if entries is None else self._matrix(entries)

    @cached_property
    def mass(self) -> Any:
        """That of one field, with the cells taken as straight."""
        entries, local = (
            np.zeros((self._pattern.nnz, 1, 1)),
            moments(self.space.mesh.dimension, self.space.degree),
        )
        _scatter(
            entries,
            self._positions(self.space.nodes),
            self.space.mesh.volumes[:, None, None] * local[0, :, 0],
        )
        return self._matrix(entries)

    def _local(self, weights: np.ndarray, parameters: Parameters, with_matrix: bool) -> Iterator[Any]:
        form, data = self.form, self.form.coefficients(parameters, self.space.degree)
        is_stabilised = form.has_wind or (bool(form.pressures) and self.space.degree == 1)
        for integration in self.integrations:
            self.budget.check_time()
            _, integrand, block = integration
            batch, is_inside = block.batch(weights, parameters), integrand is form.interior
            if is_inside:
                values, slopes = kernels.linearise(
                    integrand, data, *kernels.pieces(batch, kernels.chunk_of(integrand))
                )
            else:
                values, slopes = integrand.evaluate(data, batch)
            vectors, matrices = (
                block.vectors(np.asarray(values)),
                block.matrices(slopes) if with_matrix else 0.0,
            )
            if not np.isfinite(vectors.sum() + np.sum(matrices)):
                raise NotConverged(flaw(form, integration, np.asarray(values), np.asarray(slopes)))
            if is_inside and is_stabilised:
                own = np.asarray(slopes)[0, :, :, 0, ..., : block.geometry.weights.size]
                summed = own.reshape(*own.shape[:4], -1, block.count).sum(axis=-1)
                damping = stabilisation(summed, self.space.degree, form.pressures)
                local = weights[block.nodes[:, 0]]
                vectors[:, 0] += np.einsum("cijm,cjm->cim", damping, local - local[:, :1])
                if with_matrix:
                    matrices = matrices + damping[:, None, :, None, :, :, None] * np.eye(form.fields)
            yield block, vectors, matrices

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

    def _positions(self, nodes: np.ndarray) -> np.ndarray:
        nodes = nodes.reshape(len(nodes), -1)
        return self._pattern[np.repeat(nodes, nodes.shape[1]), np.tile(nodes, nodes.shape[1]).ravel()]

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


def _scatter(target: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """NumPy adds at repeated indices quickly only in one dimension."""
    width = target[0].size
    index = (
        rows.ravel()
        if width == 1
        else (rows.reshape(-1, 1).astype(np.int64) * width + np.arange(width)).ravel()
    )
    np.add.at(target.reshape(-1), index, values.ravel())
