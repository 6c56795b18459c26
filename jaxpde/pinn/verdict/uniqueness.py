"""Whether a fit is the only answer: can a smooth function be added to it that no term notices?

The candidates are polynomials as large as the fields' variation, with less of each higher degree. Those that
the linearised problem feels are taken out, as a Gaussian prior is conditioned on data. What remains is free.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg

from jaxpde.physics.at import Read
from jaxpde.physics.expansion import expand
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.posedness import pressures
from jaxpde.physics.scales.linearised import Linearised, linearise
from jaxpde.pinn.verdict.perturbation import weighted_rows
from jaxpde.polynomials import Orders, derivative, lines
from jaxpde.solution.examination import Examination

# Together these keep the test to about a second.
_MOST_POLYNOMIALS, _HIGHEST_DEGREE, _POINTS = 700, 24, 1536
# A function counts as unnoticed below this relative residual. Conditions hold exactly, so only rounding
# hides one from them. A free function that readings should pin down is rough, and polynomials only come near.
EXACTLY, ROUGHLY = 1e-9, 1e-4


class FreeChange(NamedTuple):
    """How far a field or an unknown can move unnoticed, relative to its variation or size, and where most."""

    share: float
    point: np.ndarray | None = None


@dataclass(frozen=True)
class Perturbations:
    problem: Formulation
    found: Examination

    def free_changes(self, unnoticed: float) -> dict[str, FreeChange]:
        """For each field and unknown. A pressure's level, at each time, does not count."""
        names, inside = self.problem.names, self.found.parts[0].at(slice(_POINTS)).rows
        prior = np.eye(self._factor.shape[1])
        posterior = linalg.solve_triangular(np.linalg.qr(np.r_[self._factor / unnoticed, prior], "r"), prior)
        changes = {}
        for name in names.fields + names.unknown_fields:
            at = partial(self._read, [(name, ())], normals=None, regions=inside.get("region"))
            values = at(inside["point"])[0]
            if name in pressures(self.problem):
                in_space = np.isin(names.coordinates, names.space)
                values -= at(np.where(in_space, inside["point"][0], inside["point"]))[0]
            variances = np.sum((values @ posterior[: values.shape[1]]) ** 2, axis=1)
            share = np.sqrt(variances.mean()) / np.max(self.found.scales.spreads[name])
            changes[name] = FreeChange(float(share), inside["point"][variances.argmax()])
        for name, row in zip(reversed(self.problem.scope.sought), posterior[::-1], strict=False):
            changes[name] = FreeChange(float(np.linalg.norm(row)))
        return changes

    @cached_property
    def _factor(self) -> np.ndarray:
        """The triangular factor of the linearised problem, in the polynomials and then the unknowns."""
        blocks = []
        for part in self._parts():
            changes = np.einsum("nmr,rnc->nmc", part.slopes, part.term.read(self._read, part.rows))
            blocks.append(weighted_rows(part, self.found, changes, self.problem.scope.sought)[:, :-1])
        return np.asarray(np.linalg.qr(np.concatenate(blocks), "r"))

    def _parts(self) -> Iterator[Linearised]:
        """The network is periodic or smooth by construction where the polynomials are not."""
        examined = {part.term: part for part in self.found.parts}
        for term in (*self.problem.terms, *self.problem.smooth_joints):
            if term in examined:
                yield examined[term].at(slice(_POINTS))
            else:
                rows = term.draw(self.problem, _POINTS, np.random.default_rng(0))
                yield linearise(term, np.zeros((_POINTS, len(term.reads))), rows, self.found.constants)

    @cached_property
    def _exponents(self) -> dict[tuple[str, int | None], np.ndarray]:
        """A row for each polynomial, by field and region."""
        names = self.problem.names
        regions: Sequence[int | None] = range(len(self.problem.regions)) or [None]
        spans: dict[tuple[str, int | None], Sequence[str]] = dict.fromkeys(
            product(names.fields, regions), names.coordinates
        )
        spans |= {(name, None): self.problem.unknowns[name].of for name in names.unknown_fields}
        degree = _HIGHEST_DEGREE
        while (
            degree > 1
            and sum(math.comb(degree + len(of), degree) for of in spans.values()) > _MOST_POLYNOMIALS
        ):
            degree -= 1
        return {
            key: np.array(
                [
                    [factors.count(name) for name in names.coordinates]
                    for order in range(degree + 1)
                    for factors in combinations_with_replacement(of, order)
                ]
            )
            for key, of in spans.items()
        }

    def _read(
        self, reads: Sequence[Read], points: np.ndarray, normals: Any, regions: Any
    ) -> Float[np.ndarray, "reads n polynomials"]:
        low, high = np.transpose(list(self.problem.domain.bounds.values()))
        unit, half = (2 * points - low - high) / (high - low), (high - low) / 2
        names = self.problem.names
        expansion, blocks = expand(tuple(reads), names, names.coordinates), []
        for (field, region), exponents in self._exponents.items():
            block = np.zeros((len(reads), len(points), len(exponents)))
            for read, plain, along in expansion.entries:
                if reads[read][0] == field:
                    orders = expansion.plains[plain][1]
                    share = normals[:, along].prod(axis=1, keepdims=True) if along else 1
                    block[read] += share / np.prod(half**orders) * _legendre(exponents, orders, unit)
            # All the polynomials of degree n together are 1 / (1 + n) as large as the field's variation.
            degrees, spread = exponents.sum(axis=1), np.max(self.found.scales.spreads[field])
            block *= spread / (1 + degrees) / np.sqrt(np.bincount(degrees))[degrees]
            blocks.append(block if region is None else block * (regions == region)[:, None])
        return np.concatenate(blocks, axis=2)


def _legendre(
    exponents: np.ndarray, orders: Orders, points: np.ndarray
) -> Float[np.ndarray, "n polynomials"]:
    """As `polynomials.table`, but passing over the constant factors, which in many dimensions are most."""
    values, degree = np.ones((len(points), len(exponents))), int(exponents.max())
    for own, order, line in zip(exponents.T, orders, lines(points, degree), strict=True):
        varies = np.flatnonzero(own + order)
        values[:, varies] *= (line.T @ derivative(degree, order))[:, own[varies]]
    return values
