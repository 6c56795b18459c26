"""Sparse regression over many windows at once, with coefficients that are shared or are each window's own.

A window's problem is a matrix whose last column is to be matched by the others. A fit is judged by the mean
logarithm of the windows' misses, so a violent window counts no more than a calm one.
"""

import numpy as np
from jaxtyping import Bool, Float

Problems = Float[np.ndarray, "windows rows columns"]
Chosen = Bool[np.ndarray, " terms"]

# The rise in that mean which a term, or a coefficient of each window's own, must prevent.
_WORTH_A_TERM, _WORTH_VARYING = 0.1, 0.25
# A miss below this share of the change, in power, is as good as none.
_NEGLIGIBLE, _RIDGE = 1e-8, 1e-13


def needed_terms(problems: Problems) -> Chosen:
    """Drop the least useful term while it is worth too little."""
    columns, needed = _unit(problems)[0], np.ones(problems.shape[-1] - 1, bool)
    gram = columns.swapaxes(1, 2) @ columns
    while needed.any():
        own = np.flatnonzero(needed)
        inverse = np.linalg.inv(gram[:, own[:, None], own] + _RIDGE * np.eye(len(own)))
        found = inverse @ gram[:, own, -1:]
        misses = np.sum((columns[..., -1:] - columns[..., own] @ found) ** 2, axis=1) + _NEGLIGIBLE
        rises = np.log1p(found[..., 0] ** 2 / np.abs(inverse.diagonal(0, 1, 2)) / misses).mean(axis=0)
        if rises.min() > _WORTH_A_TERM:
            break
        needed[own[rises.argmin()]] = False
    return needed


def varying_terms(problems: Problems, needed: Chosen) -> Chosen:
    """Share the coefficient that it costs least to share, while that costs little."""
    varies, score = needed.copy(), fitted(problems, needed, needed)[1]
    while varies.any():
        tries = [varies & (np.arange(len(varies)) != term) for term in np.flatnonzero(varies)]
        scores = [fitted(problems, needed, own)[1] for own in tries]
        if min(scores) - score > _WORTH_VARYING:
            break
        varies, score = tries[np.argmin(scores)], min(scores)
    return varies


def fitted(
    problems: Problems, needed: Chosen, varies: Chosen
) -> tuple[Float[np.ndarray, "windows terms"], float]:
    """The coefficients, and the mean logarithm of the misses."""
    shared, own_sizes = (
        needed & ~varies,
        np.linalg.norm(problems[..., :-1][..., varies], axis=1, keepdims=True),
    )
    own, rest = problems[..., :-1][..., varies], problems[..., np.append(shared, True)]
    solver = np.linalg.pinv(own / (own_sizes + 1e-30), rtol=1e-7) / (own_sizes + 1e-30).swapaxes(1, 2)
    left = rest - own @ (solver @ rest)
    misses, common = np.ones(len(problems)), np.zeros(shared.sum())
    for _ in range(4):
        rows, sizes = _unit((left / np.sqrt(misses)[:, None, None]).reshape(1, -1, left.shape[-1]))
        common = (
            np.linalg.lstsq(rows[0, :, :-1], rows[0, :, -1], 1e-7)[0] * sizes[0, 0, -1] / sizes[0, 0, :-1]
        )
        misses = np.sum((left @ np.append(-common, 1)) ** 2, axis=1) + 1e-30
    found = np.zeros((len(problems), len(needed)))
    found[:, shared], found[:, varies] = common, solver @ rest @ np.append(-common, 1)
    return found, float(np.log(misses).mean())


def _unit(problems: Problems) -> tuple[Problems, np.ndarray]:
    sizes = np.linalg.norm(problems, axis=1, keepdims=True) + 1e-30
    return problems / sizes, sizes
