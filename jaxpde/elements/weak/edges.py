"""The flux through an edge, less the multiples of the conditions that cancel its normal derivatives.

That covers given fluxes, convection, radiation, tractions, open outlets and contacts alike. The normal
derivative of a field, or the value of a pressure, is called its bend. Where a condition fixes a value
instead, the test functions are zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.integrands import Conditions, Interior
from jaxpde.elements.weak.kernels import KernelData, PointBatch
from jaxpde.geometry.mesh import simplex

# A row that keeps less than this share of its length, once the earlier ones are taken out, adds nothing.
DEPENDENT = 1e-7
# A slope that falls to this share is only rounding. Most conditions leave no other, and so need no matrix.
_CANCELLED = 1e-13


@dataclass(frozen=True)
class EdgeFlux:
    """It joins the kernels of the interior and of the conditions, so it compiles nothing of its own."""

    interior: Interior
    conditions: Conditions
    pressures: tuple[int, ...]

    def evaluate(self, data: KernelData, batch: PointBatch) -> tuple[np.ndarray, np.ndarray]:
        """As `kernels.evaluate`. The slopes leave out those of the multiples, whose conditions are zero."""
        flux, flux_slopes, misses, miss_slopes, multiples = self._parts(data, batch)
        values = flux - np.einsum("smkq,kq->smq", multiples, misses)
        slopes = flux_slopes - np.einsum("smkq,ktnbq->smtnbq", multiples, miss_slopes)
        in_gradients, before = slopes[..., 1:, :], np.abs(flux_slopes[..., 1:, :])
        in_gradients *= np.abs(in_gradients) > _CANCELLED * before.max(axis=(2, 3, 4), keepdims=True)
        return batch.weights * values[:, :, None], batch.weights * slopes[:, :, None]

    def values(self, data: KernelData, batch: PointBatch, multiples: np.ndarray) -> np.ndarray:
        """As `kernels.values_of`, with `multiples` that are known."""
        plain = batch._replace(weights=np.ones_like(batch.weights))
        inside = [(kernels.values_of(self.interior, data, side)[0], across) for side, across in _sides(plain)]
        flux = [np.einsum("maq,aq->mq", own[:, 1:], across) for own, across in inside]
        misses = np.vstack(
            [kernels.values_of(self.conditions, data, plain)[0, :, 0], inside[0][0][self._kept(batch), 0]]
        )
        return batch.weights * (flux - np.einsum("smkq,kq->smq", multiples, misses))[:, :, None]

    def multiples(self, data: KernelData, batch: PointBatch) -> Float[np.ndarray, "sides m rows n"]:
        return self._parts(data, batch._replace(stored=None))[-1]

    def pull_back(
        self, data: KernelData, batch: PointBatch, factors: Float[np.ndarray, "sides m 1 n"]
    ) -> dict[str, Any]:
        """As `kernels.pull_back`."""
        on_rows, kept = (
            -np.einsum("smkq,smq->kq", self.multiples(data, batch), factors[:, :, 0]),
            self._kept(batch),
        )
        on_misses, on_kept = np.split(on_rows, [len(on_rows) - len(kept)])
        found = kernels.pull_back(self.conditions, data, batch, on_misses[None, :, None])
        for number, (side, across) in enumerate(_sides(batch)):
            on_flux = factors[number] * np.vstack([np.zeros_like(across[0]), across])
            on_flux[kept, 0] = on_kept
            own = kernels.pull_back(self.interior, data, side, on_flux[None])
            found = {name: value + own[name] for name, value in found.items()}
        return found

    def own_flux(self, data: KernelData, batch: PointBatch) -> tuple[np.ndarray, Float[np.ndarray, "m m n"]]:
        """On a boundary, with its slopes in the bends. A pressure's equation gives its own slopes."""
        ((side, across),) = _sides(batch := batch._replace(weights=np.ones_like(batch.weights)))
        values, slopes = kernels.evaluate(self.interior, data, side)
        rows = np.einsum("manbq,aq->mnbq", slopes[0, :, 1:, 0], across)
        rows[list(self.pressures)] = slopes[0, list(self.pressures), 0, 0]
        return np.einsum("maq,aq->mq", values[0, :, 1:], across), np.sum(rows * self._bends(batch)[0], axis=2)

    def _kept(self, batch: PointBatch) -> list[int]:
        """The equations that serve as further conditions on a boundary, as a given pressure needs."""
        return list(self.pressures) * (len(batch.jets) == 1)

    def _bends(self, batch: PointBatch) -> Float[np.ndarray, "sides m 1+d n"]:
        """What a unit of each bend adds to the jets."""
        bends = np.zeros(batch.jets.shape)
        bends[:, :, 1:] = _along_edges(batch)[:, None]
        bends[:, self.pressures] = np.eye(batch.jets.shape[2])[0, :, None]
        return bends

    def _parts(self, data: KernelData, batch: PointBatch) -> tuple[np.ndarray, ...]:
        batch = batch._replace(weights=np.ones_like(batch.weights))
        sides, fields, jet, count = batch.jets.shape
        flux, slopes = np.empty((sides, fields, count)), np.zeros((sides, fields, sides, fields, jet, count))
        for number, (side, across) in enumerate(_sides(batch)):
            values, own = kernels.evaluate(self.interior, data, side)
            flux[number] = np.einsum("maq,aq->mq", values[0, :, 1:], across)
            slopes[number, :, number] = np.einsum("manbq,aq->mnbq", own[0, :, 1:, 0], across)
        misses, miss_slopes = (own[0, :, 0] for own in kernels.evaluate(self.conditions, data, batch))
        misses = np.vstack([misses, values[0, kept := self._kept(batch), 0]])
        miss_slopes = np.concatenate([miss_slopes, own[0, kept, 0]]) if kept else miss_slopes
        bends = self._bends(batch)
        by_flux, by_miss = (
            np.sum(own * bends, axis=-2).reshape(-1, sides * fields, count) for own in (slopes, miss_slopes)
        )
        return (
            flux,
            slopes,
            misses,
            miss_slopes,
            _multiples(by_flux, by_miss).reshape(sides, fields, -1, count),
        )


def _sides(batch: PointBatch) -> list[tuple[PointBatch, Float[np.ndarray, "d n"]]]:
    """Each side alone, with the factors that take the interior's values to its outward flux."""
    found = []
    for number, (along, sign) in enumerate(zip(_along_edges(batch), (1, -1), strict=False)):
        own = slice(number, number + 1)
        side = batch._replace(regions=batch.regions[own], inverses=batch.inverses[own], jets=batch.jets[own])
        side = side._replace(rates=None if batch.rates is None else batch.rates[own], stored=None)
        found.append((side, -sign * along))
    return found


def _along_edges(batch: PointBatch) -> Float[np.ndarray, "sides d n"]:
    """The normal's product with each edge of the cell."""
    return np.einsum("sqab,bq->saq", simplex.inverted(batch.inverses.transpose(0, 3, 1, 2))[0], batch.normals)


def _multiples(by_flux: np.ndarray, by_miss: np.ndarray) -> Float[np.ndarray, "fluxes rows n"]:
    """By Gram-Schmidt on the conditions' slopes, in units in which each bend moves the flux alike."""
    lengths = np.linalg.norm(by_flux, axis=0)
    units = 1 / np.where(lengths > 0, lengths, np.inf)
    basis, mixes = by_miss * units, np.eye(len(by_miss))[..., None] * np.ones(by_flux.shape[-1])
    for number, (row, mix) in enumerate(zip(basis, mixes, strict=True)):
        whole, shares = np.linalg.norm(row, axis=0), np.sum(basis[:number] * row, axis=1, keepdims=True)
        row -= np.sum(shares * basis[:number], axis=0)
        mix -= np.sum(shares * mixes[:number], axis=0)
        left = np.where((left := np.linalg.norm(row, axis=0)) > DEPENDENT * whole, left, np.inf)
        row /= left
        mix /= left
    return np.einsum("fkq,krq->frq", np.einsum("fbq,kbq->fkq", by_flux * units, basis), mixes)
