"""The small least-squares problem in the unknowns alone, and what it says of their uncertainty.

An unknown field has a prior under which each degree is smaller than the last by a common factor. That factor
and the prior's strength are those that make the readings most likely.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

_FLAT = 1e4  # the prior's deviation, in an unknown's own sizes, where it has no say
_DECAYS = (1.15, 1.4, 1.8, 2.5, 4.0)
_STRENGTHS = np.logspace(-5, 1, 25)
_INSEPARABLE = 1e-6


@dataclass(frozen=True)
class Regression:
    """Rows in standard deviations, and their slopes in unknowns that are measured in their own sizes.

    `degrees` is that of each unknown's mode, which is zero for a constant. `count` rows are readings.
    """

    residual: Float[np.ndarray, " rows"]
    slopes: Float[np.ndarray, "rows unknowns"]
    values: Float[np.ndarray, " unknowns"]
    degrees: np.ndarray
    count: int

    def likeliest_prior(self) -> Float[np.ndarray, " unknowns"]:
        """The prior's deviations.

        The noise is scaled freely, so that a poor first fit gets a smooth field.
        """
        varies = self.degrees > 0
        if not varies.any():
            return np.full(len(varies), np.inf)
        basis = np.linalg.qr(self.slopes[:, ~varies])[0]
        slopes, data = self.slopes[:, varies], self.slopes[:, varies] @ self.values[varies] - self.residual
        slopes, data = slopes - basis @ (basis.T @ slopes), data - basis @ (basis.T @ data)
        options = []
        for decay in _DECAYS:
            shape = decay ** -self.degrees[varies].astype(float)
            left, singular, _ = np.linalg.svd(slopes * shape, full_matrices=False)
            along = left.T @ data
            rest = np.sum((data - left @ along) ** 2)
            for strength in _STRENGTHS:
                spread = 1 + (strength * singular) ** 2
                unlikely = (
                    self.count * np.log(rest + np.sum(along**2 / spread) + 1e-300) + np.log(spread).sum()
                )
                options.append((unlikely, strength * shape))
        deviations = np.full(len(varies), np.inf)
        deviations[varies] = min(options, key=lambda option: option[0])[1]
        return deviations

    def merit(self, prior: np.ndarray) -> float:
        return float(np.sum(self.residual**2) + np.sum((self.values / prior) ** 2))

    def step(self, prior: np.ndarray, damping: float = 0.0) -> Float[np.ndarray, " unknowns"]:
        """It leaves alone any combination that the rows cannot tell."""
        left, singular, right, lengths = self._decomposed(prior)
        along = left.T @ np.concatenate([self.residual, self.values / prior])
        return (
            -right.T
            @ (along * singular / (singular**2 + damping + 1e-300) * self._told(singular, prior))
            / lengths
        )

    def covariance(self, prior: np.ndarray) -> tuple[Float[np.ndarray, "unknowns unknowns"], np.ndarray]:
        """That of what the rows tell, and which unknowns have a part in a combination that they do not."""
        _, singular, right, lengths = self._decomposed(prior)
        told = self._told(singular, prior)
        root = right[told] / singular[told, None] / lengths
        free = (np.linalg.norm(right[~told], axis=0) > 0.05) | (np.linalg.norm(root, axis=0) > _FLAT)
        return root.T @ root, free

    def _told(self, singular: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return singular > (_INSEPARABLE if np.isinf(prior).all() else 1e-13)

    def _decomposed(self, prior: np.ndarray) -> tuple[np.ndarray, ...]:
        matrix = np.vstack([self.slopes, np.diag(1 / prior)])
        lengths = np.maximum(np.linalg.norm(matrix, axis=0), 1e-9 * np.abs(matrix).max() + 1e-150)
        return *np.linalg.svd(matrix / lengths, full_matrices=False), lengths
