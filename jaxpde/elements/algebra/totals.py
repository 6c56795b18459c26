"""Conditions on the fields as a whole: integrals, values at a point, and the anchors of free levels."""

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import blocks
from jaxpde.elements.algebra.assembly import Integration
from jaxpde.elements.algebra.blocks import Block
from jaxpde.elements.algebra.spaces import LagrangeSpace, moments
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.form import WeakForm
from jaxpde.physics.terms import Pin, Total

_POINTS_AT_ONCE = 2**14


class Totals:
    """Each is one more row, and has a multiplier that is zero if the problem has a solution."""

    def __init__(self, form: WeakForm, space: LagrangeSpace) -> None:
        self.form, self.space, survey = form, space, form.survey
        self.parts = [
            [Integration(term.name, form.conditions([term]), block) for block in self._blocks(term)]
            for term in form.totals
        ]
        anchors = np.zeros((len(survey.free_levels), space.size, form.fields))
        for row, field in zip(anchors, survey.free_levels, strict=True):
            there = blocks.at_point(space, np.array([*survey.anchor.values()]))
            row[there.nodes[0, 0], field] = there.tables[0, 0, 0, 0]
        self.anchors = anchors.reshape(len(anchors), space.size * form.fields)
        self.names = [term.name for term in form.totals for _ in range(term.size)]
        self.names += [form.problem.equation.name] * len(survey.free_levels)

    def linearise(
        self, weights: np.ndarray, parameters: Parameters
    ) -> tuple[np.ndarray, Float[np.ndarray, "rows size"]]:
        """How far each is from holding, and its slopes in the flattened weights."""
        misses, rows, done = np.zeros(len(self.names)), np.zeros((len(self.names), *weights.shape)), 0
        for term, integrations in zip(self.form.totals, self.parts, strict=True):
            own = slice(done, done := done + term.size)
            misses[own] = -np.array(term.equals if isinstance(term, Total) else 0.0)
            for _, integrand, block in integrations:
                batch = block.batch(weights, parameters)
                values, slopes = kernels.evaluate(integrand, self.form.coefficients(parameters), batch)
                misses[own] += values[0, :, 0].sum(axis=1)
                for row, its in zip(rows[own], slopes[0, :, 0], strict=True):
                    np.add.at(row, block.nodes, block.vectors(its))
        misses[done:] = self.anchors @ weights.ravel()
        return misses, np.vstack([rows[:done].reshape(done, weights.size), self.anchors])

    def sources(self, rows: np.ndarray) -> np.ndarray:
        """What each multiplier adds to the vector: its own row or, for an anchor, the same everywhere."""
        sources, mesh = rows.reshape(len(rows), self.space.size, self.form.fields).copy(), self.space.mesh
        shares = mesh.volumes[:, None] * moments(mesh.dimension, self.space.degree)[0, :, 0].sum(axis=0)
        for number, field in enumerate(levels := self.form.survey.free_levels):
            sources[number - len(levels), :, field] = np.bincount(self.space.nodes.ravel(), shares.ravel())
        return sources.reshape(rows.shape)

    def _blocks(self, term: Total | Pin) -> list[Block]:
        problem, mesh = self.form.problem, self.space.mesh
        if isinstance(term, Pin):
            return [blocks.at_point(self.space, np.array([dict(term.fixed)[c] for c in problem.names.space]))]
        if term.where and term.where[0] not in problem.regions:
            return list(blocks.on_facets(self.space, [mesh.on_boundary(term.where)]))
        numbers = [number for number, name in enumerate(problem.regions) if name in term.where]
        cells = np.flatnonzero(np.isin(mesh.regions, numbers)) if numbers else None
        return list(blocks.in_cells(self.space, _POINTS_AT_ONCE, cells))
