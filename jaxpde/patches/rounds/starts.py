"""The fields from which the first round begins."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.cells import PatchCell
from jaxpde.patches.layout.samples import Samples, over_time
from jaxpde.patches.rows.mesh import Coefficients, PatchMesh

# The fields at points, each in the given region.
Fields = Callable[[Float[np.ndarray, "m d"], np.ndarray], Float[np.ndarray, "fields m"]]


def fields_of(piecewise: Piecewise, count: int) -> Fields:
    return partial(piecewise.at, [(number, (0,) * piecewise.low.shape[1]) for number in range(count)])


def first_fields(mesh: PatchMesh, parameters: Parameters, guess: Guess | None) -> Coefficients:
    layout = mesh.layout
    if guess:
        same = list(getattr(guess.ansatz, "regions", ())) == list(layout.regions) and len(layout.regions) > 1

        def guessed(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
            return guess.values(layout.names.fields, layout.to_problem(points), regions if same else None)

        return _projected(mesh, guessed)
    return _held(mesh, fields_of(mesh.before, layout.fields)) if mesh.before else _level(mesh, parameters)


def _level(mesh: PatchMesh, parameters: Parameters) -> Coefficients:
    """Constant fields at the conditions' levels, unless a term has no value or no slope there."""
    levels, layout = mesh.layout.survey.levels, mesh.layout
    constant = np.zeros((len(mesh), mesh.modes, layout.fields))
    constant[:, 0] = levels
    if _is_regular(mesh, constant, parameters):
        return constant
    sizes = np.where(
        levels != 0,
        np.abs(levels),
        np.where(mesh.layout.survey.driven > 0, 100 * mesh.layout.survey.driven, 1),
    )
    tilt = np.random.default_rng(0).uniform(0.5, 1, (layout.fields, layout.dimension)) / layout.dimension

    def tilted(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return (
            levels[:, None]
            + sizes[:, None] * (0.3 + tilt @ ((points - layout.low) / (layout.high - layout.low)).T) / 2
        )

    return _projected(mesh, tilted)


def _projected(mesh: PatchMesh, fields: Fields) -> Coefficients:
    degree, cells = mesh.boxes.degree, [patch.cell for patch in mesh.patches]
    own = np.zeros((len(mesh), mesh.modes, mesh.layout.fields))
    for start in range(0, len(mesh), 64):
        mesh.layout.budget.check_time()
        part = slice(start, start + 64)
        samples = [cell.inside(degree).samples for cell in cells[part]]
        samples = [over_time(space, None) for space in samples] if mesh.layout.time else samples
        own[part] = _moments(
            cells[part], samples, mesh.low[part], mesh.high[part], fields, bool(mesh.layout.time)
        )
    own[:, mesh.low_modes :] = 0
    return mesh.to_legendre(own)


def in_space(
    cells: Sequence[PatchCell], degree: int, time: float, fields: Fields
) -> Float[np.ndarray, "cells modes fields"]:
    """The fields at one time, in each cell's own modes."""

    def at_that_time(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return fields(np.column_stack([points, np.full(len(points), time)]), regions)

    low, high = np.array([cell.low for cell in cells]), np.array([cell.high for cell in cells])
    return _moments(cells, [cell.inside(degree).samples for cell in cells], low, high, at_that_time, False)


def _held(mesh: PatchMesh, fields: Fields) -> Coefficients:
    """The fields as they are at the mesh's first time, all through it."""
    steady = polynomials.exponents(mesh.layout.dimension, mesh.degree)[:, -1] == 0
    own = np.zeros((len(mesh), mesh.modes, mesh.layout.fields))
    now = in_space([patch.cell for patch in mesh.patches], mesh.boxes.degree, mesh.low[:, -1].min(), fields)
    own[:, np.flatnonzero(steady)] = now[:, : steady.sum()]
    return mesh.to_legendre(own)


def _moments(
    cells: Sequence[PatchCell],
    samples: Sequence[Samples],
    low: np.ndarray,
    high: np.ndarray,
    fields: Fields,
    timed: bool,
) -> np.ndarray:
    sizes = [len(own) for own in samples]
    points = polynomials.from_unit(
        np.concatenate([own.unit for own in samples]), *(np.repeat(e, sizes, 0) for e in (low, high))
    )
    values = np.split(
        fields(points, np.repeat([cell.region for cell in cells], sizes)), np.cumsum(sizes)[:-1], axis=1
    )
    moments = []
    for cell, own, found in zip(cells, samples, values, strict=True):
        frame = cell.frame(own.degree, timed)
        modes = frame.to_legendre.T @ own.values if frame else own.values
        moments.append(modes @ (found * own.weights).T)
    return np.array(moments)


def _is_regular(mesh: PatchMesh, coefficients: Coefficients, parameters: Parameters) -> bool:
    """Whether all is finite, and the equation's highest derivatives and each integral have slopes."""
    evaluation = mesh.evaluate(coefficients, parameters)
    if evaluation.flaw:
        return False
    felt = np.abs(evaluation.blocks[0].slopes[0]).max(axis=2) > 0
    orders = mesh.blocks[0].orders.sum(axis=1)
    integrals = (linear for block, linear in zip(mesh.blocks, evaluation.blocks, strict=True) if block.summed)
    has_slopes = all(linear.slopes[0].any(axis=(1, 2)).all() for linear in integrals)
    return bool(has_slopes and felt.any(axis=1).all() and felt[:, orders == orders.max()].any())
