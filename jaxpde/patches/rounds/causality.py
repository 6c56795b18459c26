"""Whether the linearised equation can be marched: it damps ripples, and each edge has its conditions."""

import numpy as np

from jaxpde.drivers.discretisation import NewtonResult
from jaxpde.patches.rows.blocks import RowBlock
from jaxpde.patches.rows.placing import BlockBuilder
from jaxpde.physics.terms import Boundary, Pin
from jaxpde.solution.findings import Cause, NotConverged

_SLOWEST_INFLOW = 1e-3  # the share of the domain that it crosses in the whole time


def check_damping(result: NewtonResult) -> None:
    """Diffusion of the wrong sign makes a ripple grow the faster the finer it is, so no mesh converges."""
    block, (slopes,) = result.jacobian.mesh.blocks[0], result.jacobian.evaluation.blocks[0].slopes
    layout, plains = block.layout, block.expansion.plains
    in_space, in_time = block.orders[:, :-1].sum(axis=1), block.orders[:, -1]
    for own in slopes if layout.survey.evolves else ():
        felt = own.any(axis=1)
        rates = np.flatnonzero(felt & (in_time > 0) & (in_time == in_time[felt].max(initial=0)))
        order = in_space[felt].max(initial=0)
        highest = np.flatnonzero(felt & (in_space == order))
        if len(rates) != 1 or order not in (2, 4) or in_space[rates].any() or in_time[highest].any():
            continue
        field = plains[rates[0]][0]
        along = [n for n in highest if plains[n][0] == field and max(plains[n][1]) == order]
        if all(plains[n][0] == field for n in highest) and any(
            np.all(own[n] * own[rates[0]] * (3 - order) > 0) for n in along
        ):
            raise NotConverged.of(Cause.ILL_POSED, layout.names.fields[field])


def check_edges(result: NewtonResult) -> None:
    """In a short slab, a missing condition frees only a thin layer, which patches fill in smoothly.

    So each edge must have a condition for each mode of the linearised equation that enters there.
    """
    mesh, layout = result.jacobian.mesh, result.jacobian.mesh.layout
    if (
        not layout.survey.evolves
        or not layout.space_dimension
        or any(isinstance(term, Pin) for term in layout.terms)
    ):
        return
    seams = {f"{name}_{end}" for name in (*layout.problem.periodic, layout.time) for end in ("min", "max")}
    for name in set(layout.problem.domain.boundaries) - seams:
        given = sum(term.size for term in layout.terms if isinstance(term, Boundary) and name in term.where)
        if given >= np.maximum(layout.orders[:, :-1].max(axis=1) // 2, 1).sum():
            continue
        for block in BlockBuilder(layout, mesh.patches, mesh.boxes).on_edge(layout.equation, name):
            slopes = block.linearise(result.weights, result.parameters).slopes[0]
            entering = _entering(
                block, slopes, np.abs(result.jacobian.evaluation.blocks[0].slopes[0]).mean(axis=2)
            )
            if entering.max() > given:
                figures = {"fields": list(layout.names.fields), "given": given, "needed": entering.max()}
                place = layout.place(block.points[entering.argmax()])
                raise NotConverged.of(Cause.MISSING_CONDITION, None, place, boundary=name, **figures)


def _entering(block: RowBlock, slopes: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """At each point of an edge: half the order of each diffusive field, or the inward characteristics."""
    layout, counts = block.layout, np.zeros(len(block.points), int)
    assert block.normals is not None
    fields = np.array([field for field, _ in block.expansion.plains])
    in_space, in_time = block.orders[:, :-1].sum(axis=1), block.orders[:, -1]
    # A coefficient that vanishes or is singular on the edge, as on an axis of symmetry, needs no condition.
    regular = np.isfinite(slopes).all(axis=(0, 1))
    slopes = np.where(regular & (np.abs(slopes) > 1e-6 * typical[..., None]), slopes, 0)
    across = slopes * np.prod(block.normals[:, None, :-1] ** block.orders[:, :-1], axis=2).T
    owners = fields[:, None] == np.arange(layout.fields)
    if in_space.max() > 1:
        for own in owners.T:
            felt = np.any(np.abs(across[:, own]) > 1e-9 * np.abs(slopes[:, own]), axis=0)
            counts += np.max(felt * in_space[own, None], axis=0, initial=0) // 2
    elif len(slopes) == layout.fields and in_time.max() == 1:
        transport, storage = (
            np.einsum("eqm,qf->mef", across, owners * kind[:, None])
            for kind in (in_space > in_time, in_time > in_space)
        )
        speeds = np.linalg.eigvals(np.linalg.pinv(storage) @ transport).real
        counts = np.sum(
            speeds * (layout.high - layout.low)[-1]
            < -_SLOWEST_INFLOW * (layout.high - layout.low)[:-1].max(),
            axis=1,
        )
    return counts
