"""Members blended by a rational function of one range, which has poles where they resonate.

It is the barycentric form: the sum of q u / (z - node) over that of q / (z - node). The factors q are fitted
as in the AAA algorithm, with one denominator for all points and fields.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import eigvals

from jaxpde import polynomials


@dataclass(frozen=True, eq=False)
class Quotient:
    """As a `Blend`, with the values `series` at the `nodes`. If it is complex, a blend is its real part."""

    nodes: Float[np.ndarray, " nodes"]
    factors: Float[np.ndarray, " nodes"]
    series: Float[np.ndarray, "nodes *values"]

    @classmethod
    def fitted(cls, places: np.ndarray, values: np.ndarray, sizes: np.ndarray, own: list[int]) -> "Quotient":
        """Through the rows `own`, and near the others, each of which counts relative to its size."""
        rest = np.delete(np.arange(len(places)), own)
        steps = (places[rest, None] - places[own]) * sizes[rest, None]
        loewner = ((values[rest, :, None] - values[own].T) / steps[:, None]).reshape(-1, len(own))
        lengths = np.linalg.norm(loewner, axis=0) + 1e-300
        factors = np.linalg.svd(np.linalg.qr(loewner / lengths, "r"))[2][-1].conj() / lengths
        return cls(places[own], factors / np.abs(factors).max(), values[own])

    def at(self, unit: Float[np.ndarray, "n 1"], maps: Mapping[int, Any] | None = None) -> np.ndarray:
        return self.whole(unit, maps).real

    def whole(self, unit: Float[np.ndarray, "n 1"], maps: Mapping[int, Any] | None = None) -> np.ndarray:
        """`maps` may give a polynomial in the derivative, the lowest order first."""
        (terms, gaps, nearest), found = self._terms(unit, self.nodes, self.factors, np), list[np.ndarray]()
        # The derivatives of the terms, and from those, by Leibniz's rule, the derivatives of the weights.
        slopes, polynomial = [terms], (maps or {}).get(0, [1.0])
        for order in range(1, len(polynomial)):
            slopes.append(
                math.factorial(order) * self.factors * (self.nodes - nearest) / (-gaps) ** order / gaps
            )
        totals = [own.sum(axis=1, keepdims=True) for own in slopes]
        for order, own in enumerate(slopes):
            lower = sum(math.comb(order, k) * found[k] * totals[order - k] for k in range(order))
            found.append((own - lower) / totals[0])
        return np.tensordot(np.tensordot(polynomial, found, 1), self.series, 1)

    def traced(self, unit: Float[Array, "n 1"]) -> Array:
        nodes, factors, series = (
            jnp.asarray(polynomials.fresh(own)) for own in (self.nodes, self.factors, self.series)
        )
        terms = self._terms(unit, nodes, factors, jnp)[0]
        return jnp.tensordot(terms / terms.sum(axis=1, keepdims=True), series, 1, precision="highest").real

    @property
    def poles(self) -> np.ndarray:
        """Those of a real one come in conjugate pairs, of which it gives one."""
        arrow = np.diag([0, *self.nodes]).astype(self.factors.dtype)
        arrow[0, 1:], arrow[1:, 0] = self.factors, 1
        found = eigvals(arrow, np.diag([0.0, *np.ones(len(self.nodes))]))
        return np.sort(found[np.isfinite(found) & ((found.imag >= 0) | np.iscomplexobj(arrow))])

    def without(self, pole: complex) -> "Quotient":
        """With its other poles as they are. It does without the nearest node too."""
        kept = np.arange(len(self.nodes)) != np.abs(self.nodes - pole).argmin()
        pole = pole if pole.imag else pole.real
        factors = self.factors * (self.nodes - self.nodes[~kept]) / (self.nodes - pole)
        return Quotient(self.nodes[kept], factors[kept], self.series[kept])

    @staticmethod
    def _terms(unit: Any, nodes: Any, factors: Any, library: Any) -> tuple[Any, Any, Any]:
        """Times the way from the nearest node, so that they are smooth there; the gaps; and that node."""
        number = library.abs(unit - nodes).argmin(axis=1)[:, None]
        is_nearest, nearest = library.arange(len(nodes)) == number, nodes[number]
        gaps = library.where(is_nearest, 1, unit - nodes)
        return factors * library.where(is_nearest, 1, (unit - nearest) / gaps), gaps, nearest
