"""Even points in the unit cube, and drawing them until enough are kept."""

from collections.abc import Callable

import numpy as np

from jaxpde.validation import check_choice, check_count

SAMPLINGS = ("halton", "uniform")

Seed = int | np.random.Generator

_MOST_REJECTED = 2**22
_BATCH = 2**18
# The most numbers that one sample may hold: 1.6 GB.
MOST_NUMBERS = 2 * 10**8


def unit_points(dimension: int, seed: Seed, method: str) -> Callable[[int], np.ndarray]:
    from scipy.stats import qmc

    check_choice("sampling method", method, SAMPLINGS)
    rng = np.random.default_rng(seed)
    return (
        qmc.Halton(dimension, rng=rng).random if method == "halton" else lambda n: rng.random((n, dimension))
    )


def draw(
    place: Callable[[np.ndarray], np.ndarray],
    count: int,
    dimension: int,
    columns: int,
    seed: Seed,
    method: str,
    empty: str,
) -> np.ndarray:
    """Rejection sampling that keeps the order, so that any run of Halton points is itself even."""
    check_count("The number of points", count)
    more = unit_points(dimension, seed, method)
    if count > MOST_NUMBERS // columns:
        raise ValueError(
            f"{count:,} points are too many for one sample of this domain: the limit is "
            f"{MOST_NUMBERS // columns:,}. Draw them in batches, each with its own seed."
        )
    rows, filled, drawn = np.empty((count, columns)), 0, 0
    while filled < count:
        if not filled and drawn > _MOST_REJECTED:
            raise ValueError(f"{empty}, or too thin to sample.")
        batch = min(drawn, _MOST_REJECTED) or count
        for start in range(0, batch, _BATCH):
            kept = place(more(min(_BATCH, batch - start)))[: count - filled]
            rows[filled : (filled := filled + len(kept))] = kept
        drawn += batch
    return rows


def in_ball(unit: np.ndarray) -> np.ndarray:
    """Maps the unit cube evenly to the unit ball, by way of the normal distribution."""
    if unit.shape[1] == 1:
        return 2 * unit - 1
    from scipy.special import gammainc, ndtri

    normal = ndtri(unit.clip(1e-16, 1 - 1e-16))
    square = np.sum(normal**2, axis=1, keepdims=True).clip(1e-30)
    return normal * gammainc(unit.shape[1] / 2, square / 2) ** (1 / unit.shape[1]) / np.sqrt(square)
