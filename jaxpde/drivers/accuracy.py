"""What an error is measured against: how much its field varies, so that kelvin and Celsius are alike."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpde.physics.scales.balance import natural_sizes

Sizes = Float[np.ndarray, " fields"]
# The change in each equation when a field rises by one and falls again across the domain.
Couplings = Float[np.ndarray, "equations fields"]

# A variation within so many times its own error, or this share of the level, may be none at all.
ERRORS_TO_BE_SEEN, ROUNDING = 5.0, 1e-12
# If so, and it is below this share of what would matter beside the other fields, it is measured by that.
NEGLIGIBLE_FIELD = 1e-3
# Or if it is below this share of its level, the field is a constant, and is measured by that level.
_CONSTANT = 1e-10
# Where a field with no L2 norm is above so many times its variation, its error counts relative to its value.
FAR_ABOVE = 5.0


class DefaultTolerance(float):
    """One that the user has not asked for, and that gives way at a shock."""


class Goal(NamedTuple):
    """A relative error. A field that varies by less than `least` is measured against that instead."""

    tolerance: float
    least: Sizes | float = 0.0


class Norms(NamedTuple):
    """Each field's mean over the domain, and the root mean square of its difference from that.

    Subtract the mean before squaring, or a high level leaves the variation no digits.
    """

    mean: Sizes
    variation: Sizes

    @property
    def rms(self) -> Sizes:
        return np.hypot(self.mean, self.variation)

    def joined(self, other: "Norms", share: float) -> "Norms":
        """Over its own times and the other's, which are this share of them all."""
        gap = other.mean - self.mean
        variance = (1 - share) * (self.variation**2 + share * gap**2) + share * other.variation**2
        return Norms(self.mean + share * gap, np.sqrt(variance))


def references(norms: Norms, error: Sizes, couplings: Couplings, least: Sizes | float = 0.0) -> Sizes:
    """What the root mean square `error` of each field is divided by, to give its relative error."""
    variation, beside_others = norms.variation, natural_sizes(couplings, norms.variation)
    level = np.maximum(norms.rms, natural_sizes(couplings, norms.rms))
    is_hidden = variation <= ERRORS_TO_BE_SEEN * error + ROUNDING * level
    sizes = np.where(is_hidden & (variation < NEGLIGIBLE_FIELD * beside_others), beside_others, variation)
    is_constant = is_hidden & (np.maximum(sizes, error) < _CONSTANT * level)
    sizes = np.where(is_constant, level, np.maximum(sizes, np.finfo(float).eps * level))
    return np.maximum(sizes, least) + 1e-290
