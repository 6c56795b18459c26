"""The standard error of an unknown, from the linearisation of a least-squares fit."""

from collections.abc import Mapping

import numpy as np

from jaxpde.physics.terms import OBSERVATIONS

ByTerm = Mapping[str, np.ndarray]


def standard_error(
    residuals: ByTerm, response: ByTerm, readings: ByTerm | None, count: float, size: float
) -> float:
    """How far an unknown would move under weighted `residuals` that were drawn anew.

    The fit has used up `count` of the readings. If that is all, only a stated uncertainty can tell their
    noise, and without one the error is NaN.

    `response` is their change when it moves by one and all else adjusts. `readings` has the weighted
    rows of the observations, whose stated uncertainty is believed unless their scatter is larger.
    The error is infinite if moving the unknown by its own `size` costs no more than the fit's own error.
    """
    physics = sum(np.sum(part**2) for name, part in residuals.items() if name != OBSERVATIONS)
    scatter = {name: part**2 for name, part in residuals.items()}
    is_known = True
    if readings is not None:
        seen = readings["seen"] > 0
        freedom = max(seen.sum() - count, 1) / seen.sum()
        is_known = "noise" in readings or seen.sum() - count > 0.5
        if "noise" in readings:
            stated = seen * (readings["noise"] * readings["weight"]) ** 2
            scatter[OBSERVATIONS] = stated * max(
                1, np.mean(scatter[OBSERVATIONS][seen] / stated[seen]) / freedom
            )
        else:  # one level for each field, and alike before weighting
            raw = scatter[OBSERVATIONS] / readings["weight"] ** 2
            scatter[OBSERVATIONS] = (
                seen * readings["weight"] ** 2 * raw.sum(0) / np.maximum(seen.sum(0), 1) / freedom
            )
    effect = sum(np.sum(part**2) for part in response.values())
    variance = sum(np.sum(part**2 * scatter[name]) for name, part in response.items())
    if not effect * size**2 > 10 * physics + 1e-18:
        return np.inf
    return float(np.sqrt(variance) / effect) if is_known else np.nan
