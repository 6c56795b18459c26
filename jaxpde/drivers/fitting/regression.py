"""The small least-squares problem in the unknowns alone, and what it says of their uncertainty.

An unknown field has a prior under which each degree is smaller than the last by a common factor. That factor
and the prior's strength are those that make the readings most likely.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

_FLAT = 1e4  # the prior's deviation, in an unknown's own sizes, where it has no say
# The priors that are tried: from a rough field to a nearly flat one, and from no change to tenfold.
_DECAYS, _STRENGTHS = (1.15, 1.4, 1.8, 2.5, 4.0), np.logspace(-5, 1, 25)
# A combination whose effect is this small beside its parts' is not determined. A prior leaves only rounding.
_INSEPARABLE, _ROUNDING = 1e-6, 1e-13
_PART = 0.05  # the least share of such a combination for which an unknown is named


@dataclass(frozen=True)
class Regression:
    """Rows in standard deviations, and their slopes in unknowns that are measured in their own sizes.

    `degrees` is that of each unknown's mode, which is zero for a constant, and the modes of one field have
    one of the `owners`. `count` rows are readings.
    """

    residual: Float[np.ndarray, " rows"]
    slopes: Float[np.ndarray, "rows unknowns"]
    values: Float[np.ndarray, " unknowns"]
    degrees: np.ndarray
    owners: np.ndarray
    count: int

    def likeliest_prior(self) -> Float[np.ndarray, " unknowns"]:
        """The prior's deviations.

        The noise is scaled freely, so that a poor first fit gets a smooth field.
        """
        varies, prior = self.degrees > 0, np.full(len(self.degrees), np.inf)
        fields = np.unique(self.owners[varies])
        if len(fields):
            rows: Any = np.linalg.qr(
                np.column_stack([self.slopes, self.slopes @ self.values - self.residual]), "r"
            )
            prior[varies] = 0.1 * 2.0 ** -self.degrees[varies]
            for field in np.tile(fields, min(len(fields), 2)):
                own = varies & (self.owners == field)
                prior[own] = self._likeliest_for(own, rows, prior)
        return prior

    def _likeliest_for(self, own: np.ndarray, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """For one field's modes, with what all other unknowns can explain taken out of the rows."""
        rows = np.vstack([rows, np.pad(np.diag(1 / prior), [(0, 0), (0, 1)])[~own]])
        basis = np.linalg.qr(rows[:, :-1][:, ~own])[0]
        rows = rows - basis @ (basis.T @ rows)
        slopes, data, options = rows[:, :-1][:, own], rows[:, -1], []
        for decay in _DECAYS:
            shape = decay ** -self.degrees[own].astype(float)
            left, singular, _ = np.linalg.svd(slopes * shape, full_matrices=False)
            along = left.T @ data
            rest = np.sum((data - left @ along) ** 2)
            for strength in _STRENGTHS:
                spread = 1 + (strength * singular) ** 2
                unexplained = rest + np.sum(along**2 / spread) + 1e-300
                options.append((self.count * np.log(unexplained) + np.log(spread).sum(), strength * shape))
        return min(options, key=lambda option: option[0])[1]

    def merit(self, prior: np.ndarray) -> float:
        return float(np.sum(self.residual**2) + np.sum((self.values / prior) ** 2))

    def step(self, prior: np.ndarray, damping: float = 0.0) -> Float[np.ndarray, " unknowns"]:
        """It leaves alone any combination that the rows do not determine."""
        left, singular, right, lengths = self._decomposed(prior)
        along = left.T @ np.concatenate([self.residual, self.values / prior])
        return (
            -right.T
            @ (along * singular / (singular**2 + damping + 1e-300) * self._determined(singular, prior))
            / lengths
        )

    def covariance(self, prior: np.ndarray) -> tuple[Float[np.ndarray, "unknowns unknowns"], np.ndarray]:
        """That of what the rows tell, and which unknowns have a part in a combination that they do not."""
        _, singular, right, lengths = self._decomposed(prior)
        determined = self._determined(singular, prior)
        root = right[determined] / singular[determined, None] / lengths
        free = (np.linalg.norm(right[~determined], axis=0) > _PART) | (np.linalg.norm(root, axis=0) > _FLAT)
        return root.T @ root, free

    def _determined(self, singular: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return singular > (_INSEPARABLE if np.isinf(prior).all() else _ROUNDING)

    def _decomposed(self, prior: np.ndarray) -> tuple[np.ndarray, ...]:
        matrix = np.vstack([self.slopes, np.diag(1 / prior)])
        lengths = np.maximum(np.linalg.norm(matrix, axis=0), 1e-9 * np.abs(matrix).max() + 1e-150)
        return *np.linalg.svd(matrix / lengths, full_matrices=False), lengths
