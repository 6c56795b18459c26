"""The problem linearised about a fit, as the rows of a least-squares problem for a small change in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxpde.physics.scales.linearised import Linearised
from jaxpde.solution.examination import Examination


def weighted_rows(
    part: Linearised,
    found: Examination,
    changes: Float[np.ndarray, "n size columns"],
    unknowns: Sequence[str],
) -> Float[np.ndarray, "residuals columns+unknowns+1"]:
    """The residuals' `changes` under some functions, then under each unknown, and last the residuals.

    A smooth change as large as the fields' variation gives a column whose norm is about one.
    """
    spreads = {name: np.max(spread) for name, spread in found.scales.spreads.items()}
    sizes = np.einsum(
        "nmr,nr->nm", np.abs(part.slopes), part.least_magnitudes(replace(found.scales, spreads=spreads))
    )
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    last = [*(part.constant_slopes[name] * found.size_of(name) for name in unknowns), part.residuals]
    rows = np.concatenate([changes, np.stack(last, axis=2)], axis=2)
    rows[~np.isfinite(rows)] = 0
    for own, _ in part.by_region():
        rows[own] /= np.where(sizes[own].any(axis=0), sizes[own].mean(axis=0), 1.0)[:, None]
    if part.term.is_global:
        return np.average(rows, axis=0, weights=part.rows["measure"])
    return rows.reshape(-1, rows.shape[2]) / np.sqrt(len(rows))
