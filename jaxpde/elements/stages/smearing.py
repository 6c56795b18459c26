"""A diffusion of what is conserved, which widens a front until its cells can hold it.

It is in proportion to the cells' highest modes, so it leaves smooth fields their order of accuracy.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra.assembly import facets_of, summed
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.stages.following import Ripples
from jaxpde.elements.stages.judging import Course

Strengths = Float[np.ndarray, " cells"]

# Ripples of this share of a field's range call for the full strength, and a far smaller one is left out.
_FULL, _NEGLIGIBLE = 0.01, 0.01
# At full strength, the diffusivity is this times the speed and the distance between nodes.
_DIFFUSIVITY = 0.5
# The share of its strength that a cell keeps for the next step, and gives to its neighbours.
_KEPT, _SHARED = 0.5, 0.7
# What the diffusion takes from a cell at full strength, beside the variation within it.
_ERROR = 0.3
# A field that varies by less than this share of its level has no front.
_FLAT = 1e-5


def strengths_for(system: GalerkinSystem, stages: np.ndarray, earlier: Strengths | None) -> Strengths:
    """With no `earlier` ones, a wall may be about to jump to its value."""
    mesh, form = system.mesh, system.form
    squares = Ripples.of(system, stages, np.full(len(stages), 1 / len(stages))).squares
    heights = np.sqrt(squares / mesh.volumes[:, None]) / _ranges(stages)
    own = np.minimum(heights[:, form.pairing.orders > 0].max(axis=1) / _FULL, 1)
    for edge in (edge for edge in form.edges if edge.has_values and earlier is None):
        own[facets_of(mesh, edge)[0].cells] = 1
    at_vertices = np.zeros(mesh.cells.max() + 1)
    np.maximum.at(at_vertices, mesh.cells, own[:, None])
    own = np.maximum(own, _SHARED * at_vertices[mesh.cells].max(axis=1))
    own = own if earlier is None else np.maximum(own, _KEPT * earlier)
    return own * (own > _NEGLIGIBLE)


def _ranges(stages: np.ndarray) -> np.ndarray:
    return np.ptp(stages, axis=(0, 1)) + _FLAT * np.abs(stages).max(axis=(0, 1)) + 1e-300


def smeared(ripples: Ripples, system: GalerkinSystem, stages: np.ndarray, strengths: Strengths) -> Ripples:
    """With the error of the diffusion, which hides the ripples that called for it."""
    last = stages[-1] - stages[-1, 0]
    within = (system.squares(last) - system.mesh.volumes[:, None] * system.means(last) ** 2).clip(0)
    return ripples.plus((_ERROR * strengths[:, None]) ** 2 * within)


def crossings(system: GalerkinSystem, course: Course, strengths: Strengths) -> float:
    """How far a front has outrun its smearing within a step, which it may up to one."""
    return float(np.max(strengths_for(system, course.stages[-1:], strengths) / (3 * strengths + 0.5)))


def viscosity(
    system: GalerkinSystem, weights: np.ndarray, parameters: Parameters, strengths: Strengths
) -> Any:
    """Its matrix. The speed is that of the fastest wave, or that at which the fields are seen to move."""
    assembler, instant = system.assembler, parameters.instant
    assert instant
    moving = np.flatnonzero(system.form.pairing.orders > 0)
    still = replace(parameters, instant=instant._replace(shift=0.0))
    parts = []
    for (block, slopes), (_, steady) in zip(
        assembler.in_cells(weights, parameters), assembler.in_cells(weights, still), strict=True
    ):
        cells, count = block.cells[:, 0], len(block.geometry.weights)
        inertia = (slopes[0, :, 0, 0, :, 0] - steady[0, :, 0, 0, :, 0]) / instant.shift
        by_cell = summed(block, steady)
        winds = by_cell[:, 0, :, 1:].transpose(3, 2, 0, 1) - by_cell[:, 1:, :, 0].transpose(3, 1, 0, 2)
        masses = np.moveaxis(inertia.reshape(*inertia.shape[:2], len(cells), -1).sum(axis=-1), 2, 0)
        waves = np.linalg.pinv(masses[..., moving], 1e-300)[:, None] @ winds[..., moving]
        heights = np.ptp(weights[block.nodes[:, 0]], axis=1) + _FULL * _ranges(weights[None])
        seen = np.abs(instant.rates[cells]).mean(axis=1) / heights
        speeds = np.maximum(np.abs(np.linalg.eigvals(waves)).max(axis=(1, 2)), seen[:, moving].max(axis=1))
        metric = np.einsum("abq,cbq->acq", block.geometry.inverses[0], block.geometry.inverses[0])
        metric *= np.repeat(_DIFFUSIVITY * strengths[cells] * speeds / system.degree, block.count)
        metric *= len(metric) / np.einsum("abq,abq->q", *[block.geometry.inverses[0]] * 2)
        own = np.zeros((*steady.shape[:-1], count))
        own[0, :, 1:, 0, :, 1:] = np.einsum("mnq,abq->manbq", inertia, metric)
        parts.append((block, own))
    return assembler.from_slopes(parts).tocsr()
