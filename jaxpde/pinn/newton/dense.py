"""Weighted residuals of a network and their whole Jacobian, on the host."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import linalg

from jaxpde.optim.gauss_newton import GaussNewtonState, LinearModel, damped_step
from jaxpde.physics.scales.linearised import Linearised, linearise
from jaxpde.physics.terms import OBSERVATIONS, Term
from jaxpde.physics.terms.rows import Rows, take
from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.network.slopes import raveled, unraveled, write_slopes
from jaxpde.pinn.newton import prior

_NUMBERINGS = "region", "other"
_ROWS_IN_A_PIECE = 512


@dataclass(frozen=True)
class DenseSquares:
    """Each row has a "weight". For the built-in network, only the terms' formulas are compiled."""

    model: NetworkAnsatz
    known: Mapping[str, Any]
    rows: Mapping[Term, Rows]

    def step(self, state: GaussNewtonState) -> tuple[GaussNewtonState, dict[str, Any]]:
        """As `gauss_newton_step`."""
        weights = raveled(state.params)
        with np.errstate(all="ignore"):
            shares, jacobian = self.linearised(weights)
            held, start = prior.held_weights(self.model, list(self.rows)), raveled(self.model.params)
            pull = prior.stiffness(shares[OBSERVATIONS]) if len(held) else 0.0
            if len(held):
                jacobian = np.vstack([jacobian, pull * (held[:, None] == np.arange(len(weights)))])
            model = _linear_model(
                np.concatenate([*shares.values(), pull * (weights - start)[held]]),
                jacobian,
                lambda step: np.r_[self.residuals(weights + step), pull * (weights + step - start)[held]],
            )
            step, damping = damped_step(model, state.damping, np)
            info = {name: own @ own for name, own in shares.items()}
        return GaussNewtonState(self.unraveled(weights + step), damping), info

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        model = self.model.with_params(self.unraveled(weights))
        return np.concatenate([self._weighted(self._part(model, term)) for term in self.rows])

    def linearised(self, weights: np.ndarray) -> tuple[dict[str, np.ndarray], Float[np.ndarray, "m weights"]]:
        """The residuals by term, and the Jacobian of them all."""
        model = self.model.with_params(self.unraveled(weights))
        parts = [self._part(model, term) for term in self.rows]
        shares = {part.term.name: self._weighted(part) for part in parts}
        ends = np.cumsum([len(own) for own in shares.values()])
        jacobian = np.zeros((ends[-1], len(weights)))
        for part, block in zip(parts, np.split(jacobian, ends[:-1]), strict=True):
            weight = self.rows[part.term]["weight"]
            if part.term.is_global:
                nodes, share = np.zeros((*part.residuals.shape, len(weights))), part.rows["measure"]
                self._write(model, part, weight * share[:, None] / share.sum(), nodes)
                block[:] = nodes.sum(axis=0)
            else:
                self._write(model, part, weight, block.reshape(*part.residuals.shape, -1))
        return shares, jacobian

    def pieces(self, columns: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """A term's name, some of its residuals, and these columns of their Jacobian: all, a few at a time."""
        for term, rows in self.rows.items():
            for start in range(0, len(rows["weight"]), _ROWS_IN_A_PIECE):
                some = {term: take(rows, slice(start, start + _ROWS_IN_A_PIECE))}
                shares, jacobian = replace(self, rows=some).linearised(raveled(self.model.params))
                yield term.name, shares[term.name], jacobian[:, columns]

    def unraveled(self, flat: np.ndarray) -> dict[str, Any]:
        return unraveled(flat, self.model.params)

    def _part(self, model: NetworkAnsatz, term: Term) -> Linearised:
        rows = {
            name: column.astype(int) if name in _NUMBERINGS else column
            for name, column in self.rows[term].items()
            if name != "weight"
        }
        rows = take(rows, 0) if term.is_global else rows
        values = term.read(lambda *place: model.values(*place).T, rows).T
        return linearise(term, values, rows, {**self.known, **model.constants()})

    def _weighted(self, part: Linearised) -> np.ndarray:
        weight = self.rows[part.term]["weight"]
        return (part.residuals[: len(weight)] * weight).ravel()

    def _write(self, model: NetworkAnsatz, part: Linearised, weight: np.ndarray, block: np.ndarray) -> None:
        write_slopes(model, part.term, part.rows, part.slopes * weight[..., None], block)
        constants, views = model.constants(), self.unraveled(block)["unknowns"]
        for name, positive, _ in (own for own in model.unknowns if not own.of):
            unit = float(constants[name] if positive else model.scales.step[name])
            views[name][...] = part.constant_slopes[name] * weight * unit


def _linear_model(residuals: np.ndarray, jacobian: np.ndarray, after: Callable[[Any], Any]) -> LinearModel:
    matrix = linalg.blas.dsyrk(1.0, jacobian.T, lower=True)

    def factorised(shift: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        shifted = matrix.copy("F")
        shifted[np.diag_indices(len(matrix))] += shift
        factor, failed = linalg.lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)

        def solve(r: np.ndarray, step: np.ndarray) -> np.ndarray:
            if failed:
                return np.full_like(step, np.nan)
            return linalg.cho_solve((factor, True), r @ jacobian + shift * step, check_finite=False)

        return solve

    return LinearModel(residuals, after, lambda r: r @ jacobian, np.diag(matrix).max(), factorised)
