"""Finding the planes across which a function jumps or kinks, such as the time at which a heater starts."""

from collections.abc import Callable

import numpy as np

# A break must cross one of these lines, and lie a few points from the next.
_LINES, _POINTS_PER_LINE = 12, 1024
_MOST_CANDIDATES = 48  # more are a rough texture, which no cuts could follow
_ZOOM = np.linspace(0, 1, 21)  # each zoom narrows a window fivefold
_SIDESTEP = 1e-4  # a break that moves when the line does by this share of the domain is no plane

# The function at points, each on a line through the probe of the given number.
Along = Callable[[np.ndarray, np.ndarray], np.ndarray]


def find_breaks(
    along: Along, probes: np.ndarray, values: np.ndarray, axis: int, low: np.ndarray, high: np.ndarray
) -> list[float]:
    """The places on `axis`. `values` are the function's at the probes, and its outliers get a line too."""
    length = high[axis] - low[axis]

    def sample(origins: np.ndarray, places: np.ndarray, shift: float = 0) -> np.ndarray:
        points = np.repeat(probes[origins] + shift * (high - low), places.shape[1], axis=0)
        points[:, axis] = places.ravel()
        return along(points, np.repeat(origins, places.shape[1])).reshape(places.shape)

    origins = np.unique([*range(min(_LINES, len(probes))), values.argmin(), values.argmax()])
    grid = np.linspace(low[axis], high[axis], _POINTS_PER_LINE)
    found = sample(origins, np.tile(grid, (len(origins), 1)))
    bends = np.pad(np.abs(np.diff(found, 2)), [(0, 0), (3, 3)])
    middle = bends[:, 2:-2]
    stands_out = middle > 8 * np.minimum(bends[:, :-4], bends[:, 4:]) + 1e-11 * (np.abs(found).max() + 1)
    stands_out &= (
        (middle >= bends[:, 1:-3])
        & (middle > bends[:, 3:-1])
        & (middle > 4 * np.maximum(bends[:, :-4], bends[:, 4:]))
    )
    lines, nodes = np.nonzero(stands_out)
    nodes, first = np.unique(nodes, return_index=True)
    if not 0 < len(nodes) <= _MOST_CANDIDATES:
        return []
    windows = grid[nodes - 1], grid[nodes + 1]
    (place, doubt), (beside, _) = (
        _zoomed(lambda places, s=shift: sample(origins[lines[first]], places, s), *windows)  # type: ignore[misc]
        for shift in (0, _SIDESTEP)
    )
    is_plane = (doubt < 1e-6 * length) & (np.abs(place - beside) <= 2 * doubt + 1e-12 * length)
    is_plane &= np.minimum(place - low[axis], high[axis] - place) > 1e-6 * length
    return [_shortest(*pair) for pair in zip(place[is_plane], doubt[is_plane], strict=True)]


def _zoomed(
    sample: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Narrow each window round its sharpest bend, while that stands out. Its middle, and half its width."""
    rows = np.arange(len(low))
    for _ in range(20):
        margin = (high - low) / 2
        places = (low - margin)[:, None] + 4 * margin[:, None] * _ZOOM
        found = sample(places)
        bends = np.abs(np.diff(found, 2))
        peak = bends.argmax(axis=1)
        sharp = bends[rows, peak] > 10 * np.median(bends, axis=1) + 2e-15 * np.abs(found).max(axis=1)
        sharp &= margin > 8 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
        if not sharp.any():
            break
        low, high = np.where(sharp, places[rows, peak], low), np.where(sharp, places[rows, peak + 2], high)
    return (low + high) / 2, (high - low) / 2


def _shortest(place: float, doubt: float) -> float:
    """The shortest decimal within the doubt, which is most likely the number that the user typed."""
    return next(
        (r for digits in range(-9, 30) if abs((r := round(float(place), digits)) - place) <= doubt), place
    )
