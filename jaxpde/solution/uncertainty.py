"""The standard error of an unknown, from the linearisation of a least-squares fit."""

from collections.abc import Mapping

import numpy as np

from jaxpde.physics.terms import OBSERVATIONS

ByTerm = Mapping[str, np.ndarray]


def standard_error(
    residuals: ByTerm, response: ByTerm, seen: np.ndarray | None, count: int, size: float
) -> float:
    """How far one of `count` unknowns would move under weighted `residuals` that were drawn anew.

    `response` is their change when it moves by one and all else adjusts, and `seen` marks the readings.
    The error is infinite if moving the unknown by its own `size` costs no more than the fit's own error.
    """
    physics = sum(np.sum(part**2) for name, part in residuals.items() if name != OBSERVATIONS)
    scatter = {name: part**2 for name, part in residuals.items()}
    if seen is not None:  # one noise level for each field, less the freedom that the unknowns took
        freedom = max(seen.sum() - count, 1) / seen.sum()
        scatter[OBSERVATIONS] = seen * scatter[OBSERVATIONS].sum(0) / np.maximum(seen.sum(0), 1) / freedom
    effect = sum(np.sum(part**2) for part in response.values())
    variance = sum(np.sum(part**2 * scatter[name]) for name, part in response.items())
    return float(np.sqrt(variance) / effect) if effect * size**2 > 10 * physics + 1e-18 else np.inf
