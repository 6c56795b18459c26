"""Standard errors of the unknown constants, from the fit's linearisation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import traverse_util
from scipy import linalg

from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import OBSERVATIONS
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.newton.dense import DenseSquares
from jaxpde.pinn.newton.rounds import NewtonStage
from jaxpde.pinn.run import Run
from jaxpde.solution.uncertainty import standard_error

_MOST_FREE_WEIGHTS = 5500
_RIDGE = 1e-15
# Among more readings than this, those that the fit uses up make little difference to their scatter.
_FEW_READINGS = 256


def standard_errors(problem: Formulation, model: NetworkAnsatz, run: Run) -> dict[str, float]:
    """How far each unknown would move, with the network following it, under residuals drawn anew."""
    sought = [s for s in model.unknowns if not s.of]
    if not sought:
        return {}
    stage = NewtonStage(problem, model, run, "standard errors")
    found = stage.examine(model.params, 0, 1)
    rows = stage.rows(found, 0)
    with np.errstate(all="ignore"):
        residuals, responses, used = _responses(stage.algorithm.dense(rows), [s.name for s in sought])
    errors, values = {}, {name: abs(float(value)) for name, value in model.constants().items()}
    for number, (name, positive, _) in enumerate(sought):
        unit = values[name] if positive else float(model.scales.step[name])
        size = unit if positive else found.size_of(name)
        response = {term: part[number] for term, part in responses.items()}
        errors[name] = unit * standard_error(
            residuals, response, rows.get(OBSERVATIONS), max(len(sought), used), size / unit
        )
    return errors


def _free_weights(places: dict[str, Any]) -> np.ndarray:
    """The unknowns and, from the output back, as much of the network as the memory allows."""
    room, free = _MOST_FREE_WEIGHTS, []
    for path, leaf in sorted(traverse_util.flatten_dict(places).items(), reverse=True):
        if path[0] == "unknowns" or leaf.size <= room:
            room -= leaf.size
            free.append(leaf.ravel())
    return np.concatenate(free)


def _responses(
    squares: DenseSquares, names: Sequence[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], float]:
    """The weighted residuals, and their change when one unknown moves by one and all else adjusts.

    Last is the number of readings that the fit uses up, on its unknowns and on any missing conditions.
    """
    places = squares.unraveled(np.arange(squares.model.size))
    free = _free_weights(places)
    units = 1.0 * np.stack([free == places["unknowns"][name] for name in names])
    matrix = np.zeros((len(free), len(free)), order="F")
    for _, _, jacobian in squares.pieces(free):
        matrix = linalg.blas.dsyrk(1.0, jacobian.T, 1.0, matrix, lower=True, overwrite_c=True)
    # An unknown that ends far from its guess has a huge entry, which must not stiffen the rest.
    diagonal = np.diag(matrix)
    matrix[np.diag_indices(len(free))] += _RIDGE * np.maximum(diagonal, diagonal @ (1 - units.sum(axis=0)))
    factor, failed = linalg.lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    moves = linalg.cho_solve((factor, True), units.T, check_finite=False).T * (np.nan if failed else 1)
    moves /= np.sum(moves * units, axis=1, keepdims=True)
    shapes = {term.name: rows["weight"].shape for term, rows in squares.rows.items()}
    columns: dict[str, list[np.ndarray]] = {name: [] for name in shapes}
    used = 0.0
    for name, residuals, jacobian in squares.pieces(free):
        columns[name].append(np.vstack([residuals, moves @ jacobian.T]))
        if name == OBSERVATIONS and math.prod(shapes[name]) <= _FEW_READINGS and not failed:
            used = np.sum(linalg.solve_triangular(factor, jacobian.T, lower=True, check_finite=False) ** 2)
    both = {name: np.hstack(own).reshape(-1, *shapes[name]) for name, own in columns.items()}
    return {name: own[0] for name, own in both.items()}, {name: own[1:] for name, own in both.items()}, used
