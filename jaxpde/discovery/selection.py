"""The best few terms of each number, by a beam search on each run's Gram matrix.

The last column is the one that the others are to match.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

Grams = Float[np.ndarray, "runs columns columns"]
Subset = tuple[int, ...]

_BEAM, _KEPT = 40, 10
# A column of which others leave less than this share of the power adds only rounding.
_DEPENDENT = 1e-11


def subsets(grams: Grams, candidates: Iterable[int], known: Subset, most: int) -> set[Subset]:
    """Sets of up to `most` candidates beside the `known` ones. Each run has its own coefficients."""
    sizes = np.sqrt(np.abs(grams.diagonal(0, 1, 2))) + 1e-150
    sizes[:, -1] = 1
    unit = grams / sizes[:, :, None] / sizes[:, None]

    def eliminated(matrices: Grams, column: int) -> Grams:
        pivots = matrices[:, column, column, None, None]
        outer = matrices[:, :, column, None] * matrices[:, None, column]
        return matrices - outer / np.where(pivots > _DEPENDENT, pivots, np.inf)

    for column in known:
        unit = eliminated(unit, column)
    beam, found = {known: unit}, {known}
    for _ in range(most):
        grown = {}
        for subset, left in beam.items():
            pivots = left.diagonal(0, 1, 2)
            misses = (pivots[:, -1:] - left[:, -1] ** 2 / np.where(pivots > _DEPENDENT, pivots, np.inf)).sum(
                0
            )
            for column in set(candidates) - set(subset):
                grown[tuple(sorted((*subset, column)))] = misses[column], subset, column
        best = sorted(grown, key=grown.__getitem__)[:_BEAM]
        beam = {subset: eliminated(beam[grown[subset][1]], grown[subset][2]) for subset in best}
        # Terms that only work together enter with stand-ins, which can then be dropped again.
        found |= {
            *best[:_KEPT],
            *(tuple(sorted({*own} - {gone} | {*known})) for own in best[:2] for gone in own),
        }
    return found
