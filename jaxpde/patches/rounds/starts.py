"""The fields from which the first round begins."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from jaxpde import polynomials
from jaxpde.drivers.parameters import Parameters
from jaxpde.drivers.scheme import Guess
from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.layout.cells import Cell
from jaxpde.patches.layout.samples import Samples, over_time
from jaxpde.patches.rows.grid import Coefficients, Grid

# The fields at points, each in the given region.
Fields = Callable[[Float[np.ndarray, "m d"], np.ndarray], Float[np.ndarray, "fields m"]]


def fields_of(mosaic: Mosaic, count: int) -> Fields:
    return partial(mosaic.at, [(number, (0,) * mosaic.low.shape[1]) for number in range(count)])


def first_fields(grid: Grid, parameters: Parameters, guess: Guess | None) -> Coefficients:
    plan = grid.plan
    if guess:
        same = list(getattr(guess.ansatz, "regions", ())) == list(plan.regions) and len(plan.regions) > 1

        def guessed(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
            return guess.values(plan.names.fields, plan.to_problem(points), regions if same else None)

        return _projected(grid, guessed)
    return _held(grid, fields_of(grid.before, plan.fields)) if grid.before else _level(grid, parameters)


def _level(grid: Grid, parameters: Parameters) -> Coefficients:
    """Constant fields at the conditions' levels, unless a term has no value or no slope there."""
    levels, plan = grid.plan.survey.levels, grid.plan
    constant = grid.constant(levels)
    if _is_regular(grid, constant, parameters):
        return constant
    sizes = np.where(
        levels != 0, np.abs(levels), np.where(grid.plan.survey.driven > 0, 100 * grid.plan.survey.driven, 1)
    )
    tilt = np.random.default_rng(0).uniform(0.5, 1, (plan.fields, plan.dimension)) / plan.dimension

    def tilted(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return (
            levels[:, None]
            + sizes[:, None] * (0.3 + tilt @ ((points - plan.low) / (plan.high - plan.low)).T) / 2
        )

    return _projected(grid, tilted)


def _projected(grid: Grid, fields: Fields) -> Coefficients:
    degree, cells = grid.boxes.degree, [patch.cell for patch in grid.patches]
    own = np.zeros((len(grid), grid.modes, grid.plan.fields))
    for start in range(0, len(grid), 64):
        grid.plan.budget.check_time()
        part = slice(start, start + 64)
        samples = [cell.inside(degree).samples for cell in cells[part]]
        samples = [over_time(space, None) for space in samples] if grid.plan.time else samples
        own[part] = _moments(
            cells[part], samples, grid.low[part], grid.high[part], fields, bool(grid.plan.time)
        )
    own[:, grid.low_modes :] = 0
    return grid.to_legendre(own)


def in_space(
    cells: Sequence[Cell], degree: int, time: float, fields: Fields
) -> Float[np.ndarray, "cells modes fields"]:
    """The fields at one time, in each cell's own modes."""

    def at_that_time(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        return fields(np.column_stack([points, np.full(len(points), time)]), regions)

    low, high = np.array([cell.low for cell in cells]), np.array([cell.high for cell in cells])
    return _moments(cells, [cell.inside(degree).samples for cell in cells], low, high, at_that_time, False)


def _held(grid: Grid, fields: Fields) -> Coefficients:
    """The fields as they are at the grid's first time, all through it."""
    steady = polynomials.exponents(grid.plan.dimension, grid.degree)[:, -1] == 0
    own = np.zeros((len(grid), grid.modes, grid.plan.fields))
    now = in_space([patch.cell for patch in grid.patches], grid.boxes.degree, grid.low[:, -1].min(), fields)
    own[:, np.flatnonzero(steady)] = now[:, : steady.sum()]
    return grid.to_legendre(own)


def _moments(
    cells: Sequence[Cell],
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


def _is_regular(grid: Grid, coefficients: Coefficients, parameters: Parameters) -> bool:
    """Whether all terms are finite, the equation has its highest derivatives, and each integral has
    a slope.
    """
    evaluation = grid.evaluate(coefficients, parameters)
    if evaluation.flaw:
        return False
    felt = np.abs(evaluation.blocks[0].slopes[0]).max(axis=2) > 0
    orders = grid.blocks[0].orders.sum(axis=1)
    integrals = (linear for block, linear in zip(grid.blocks, evaluation.blocks, strict=True) if block.summed)
    has_slopes = all(linear.slopes[0].any(axis=(1, 2)).all() for linear in integrals)
    return bool(has_slopes and felt.any(axis=1).all() and felt[:, orders == orders.max()].any())
