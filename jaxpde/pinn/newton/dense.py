"""Weighted residuals of the built-in network and their whole Jacobian, in NumPy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from scipy import linalg

from jaxpde.optim.gauss_newton import GaussNewtonState, LinearModel, damped_step
from jaxpde.physics.scales.linearised import Linearised, linearise
from jaxpde.physics.terms import Term
from jaxpde.physics.terms.rows import Rows, take
from jaxpde.pinn.network import host
from jaxpde.pinn.network.model import NetworkAnsatz

_NUMBERINGS = "region", "other"


@dataclass(frozen=True)
class DenseSquares:
    """Each row has a "weight". Only the terms' own formulas are compiled, and those know no width."""

    model: NetworkAnsatz
    known: Mapping[str, Any]
    rows: Mapping[Term, Rows]

    def step(self, state: GaussNewtonState) -> tuple[GaussNewtonState, dict[str, Any]]:
        """As `gauss_newton_step`."""
        weights = raveled(state.params)
        with np.errstate(all="ignore"):
            shares, jacobian = self.linearised(weights)
            model = linear_model(
                np.concatenate(list(shares.values())), jacobian, lambda step: self.residuals(weights + step)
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

    def unraveled(self, flat: np.ndarray) -> dict[str, Any]:
        """Views like the params, of an array whose last axis is the weights."""
        leaves, tree = jax.tree.flatten(self.model.params)
        pieces = np.split(flat, np.cumsum([np.size(leaf) for leaf in leaves])[:-1], axis=-1)
        return tree.unflatten(
            own.reshape(flat.shape[:-1] + np.shape(leaf)) for own, leaf in zip(pieces, leaves, strict=True)
        )

    def _part(self, model: NetworkAnsatz, term: Term) -> Linearised:
        rows = {
            name: column.astype(int) if name in _NUMBERINGS else column
            for name, column in self.rows[term].items()
            if name != "weight"
        }
        rows = take(rows, 0) if term.is_global else rows  # type: ignore[arg-type]
        values = term.read(lambda *place: host.values(model, *place).T, rows).T
        return linearise(term, values, rows, {**self.known, **model.constants()})

    def _weighted(self, part: Linearised) -> np.ndarray:
        weight = self.rows[part.term]["weight"]
        return (part.residuals[: len(weight)] * weight).ravel()

    def _write(self, model: NetworkAnsatz, part: Linearised, weight: np.ndarray, block: np.ndarray) -> None:
        slopes = part.slopes * weight[..., None]
        for number, (place, mixing) in enumerate(_places(part.term, part.rows)):
            own = np.zeros_like(block) if number else block
            host.write_slopes(model, place, slopes @ mixing, self.unraveled(own))
            if number:
                block += own
        constants, views = model.constants(), self.unraveled(block)["unknowns"]
        for name, positive, _ in (own for own in model.unknowns if not own.of):
            unit = float(constants[name] if positive else model.scales.step[name])
            views[name][...] = part.constant_slopes[name] * weight * unit


def raveled(params: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def linear_model(residuals: np.ndarray, jacobian: np.ndarray, after: Callable[[Any], Any]) -> LinearModel:
    """With fewer residuals than weights, the equations are solved in the space of the residuals."""
    is_dual = len(jacobian) < jacobian.shape[1]
    matrix = linalg.blas.dsyrk(1.0, jacobian.T, trans=is_dual, lower=True)

    def factorised(shift: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        shifted = matrix.copy("F")
        shifted[np.diag_indices(len(matrix))] += shift
        factor, failed = linalg.lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)

        def solve(r: np.ndarray, step: np.ndarray) -> np.ndarray:
            if failed:
                return np.full_like(step, np.nan)
            right = r - jacobian @ step if is_dual else r @ jacobian + shift * step
            found = linalg.cho_solve((factor, True), right, check_finite=False)
            return step + found @ jacobian if is_dual else found

        return solve

    squares = np.einsum("ij,ij->j", jacobian, jacobian) if is_dual else np.diag(matrix)
    return LinearModel(residuals, after, lambda r: r @ jacobian, squares.max(), factorised)


def _places(term: Term, rows: Rows) -> list[tuple[tuple[Any, ...], np.ndarray]]:
    """Each place where a term reads, with the matrix from what is read there to the term's values."""
    places: list[tuple[Any, ...]] = []

    def recorded(*place: Any) -> np.ndarray:
        places.append(place)
        return np.zeros(len(place[0]))

    def mixing(which: int) -> np.ndarray:
        factors = iter(np.eye(len(places))[which])
        return term.read(lambda reads, *_: next(factors) * np.eye(len(reads)), rows)

    term.read(recorded, rows)
    return [(place, mixing(number)) for number, place in enumerate(places)]
