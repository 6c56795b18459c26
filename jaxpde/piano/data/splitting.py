"""Training and validation data: split by trajectory, or by time when trajectories are few."""

import math
from dataclasses import dataclass

import numpy as np

from jaxpde.data.lazy import Lazy, Values, select
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.pools import VALUES_PER_POOL, Pool, random_box

_VALIDATION_SHARE = 1 / 6
_FEWEST_TO_SPLIT_BY_TRAJECTORY = 6
_WINDOWS_OF_STEADY_PHYSICS = 10
_MOST_VALIDATION_CALLS = 10
_MOST_VALIDATION_CASES = 200
_FEWEST_VALIDATION_CASES = 24


@dataclass(frozen=True)
class Split:
    """No frame that a validation forecast is scored on is in `training`.

    `cases` holds a history and the frames after it, for each validation forecast. `span` is the
    number of frames over which the hidden physics is taken to stay the same. `runs` and `case_runs` are
    the trajectories that each came from.
    """

    pool: Pool
    runs: np.ndarray
    cases: np.ndarray
    case_runs: np.ndarray
    span: int
    many_trajectories: bool

    @property
    def training(self) -> Values:
        return self.pool.values


def split(values: Values, window: int, validation: Values | None, tile: Shape | None = None) -> Split:
    """Tiles are cut after the split, so that none can carry a validation frame into training."""
    n, frames = values.shape[:2]
    many, runs = n >= _FEWEST_TO_SPLIT_BY_TRAJECTORY, np.arange(n)
    if validation is not None:
        _check_length("The validation data", validation, window, windows=2)
    by_time = validation is None and not many and (n == 1 or frames >= 3 * window)
    _check_length("The data", values, window, windows=3 if by_time else 2)

    if by_time:
        end = frames - max(int(frames * _VALIDATION_SHARE), window)
        values, validation = (select(values, frames=part) for part in (slice(end), slice(end - window, None)))
    if validation is None:
        # Files are often sorted by their physics, so the last rows would be no fair sample.
        held_out = np.random.default_rng(0).permutation(n) < min(
            n * _VALIDATION_SHARE, _MOST_VALIDATION_CASES
        )
        runs, held_runs = runs[~held_out], runs[held_out]
        values, validation = select(values, runs), select(values, held_runs)
    else:
        held_runs = np.arange(len(validation))
    pool = Pool.of(values, window, tile, stream=isinstance(values, Lazy))
    span = pool.frames if many else min(pool.frames, _WINDOWS_OF_STEADY_PHYSICS * window)
    cases, sources = _cases(validation, window, pool, whole=many)
    return Split(pool, runs, cases, held_runs[sources], span, many)


def _cases(values: Values, window: int, pool: Pool, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Many trajectories are each forecast whole. A few are forecast a short way, from many frames."""
    n, frames, *space, channels = values.shape
    ahead = frames - window if whole else max((frames - window) // (4 * window), 1) * window
    length = window + min(ahead, _MOST_VALIDATION_CALLS * window)
    limited = pool.rotate or isinstance(values, Lazy)
    length = min(length, pool.frames) if limited else length
    starts = np.linspace(0, frames - length, max(_FEWEST_VALIDATION_CASES // n, 1)).astype(int)
    generator = np.random.default_rng(0)
    tiles = math.prod(space) // math.prod(pool.grid)
    places = np.array([(run, start) for start in np.unique(starts) for run in range(n)] * tiles)
    if limited:
        most = VALUES_PER_POOL // 4 // (length * math.prod(pool.grid) * channels)
        places = generator.permutation(places)[: np.clip(most, 2, _MOST_VALIDATION_CASES)]
    cases = [
        values[(run, slice(start, start + length), *random_box(generator, tuple(space), pool.grid))]
        for run, start in places
    ]
    return np.stack(cases), places[:, 0]


def _check_length(what: str, values: Values, window: int, windows: int) -> None:
    frames = values.shape[1]
    if frames < windows * window:
        uses = "a history and a target" if windows == 2 else "a history, a target and a target for validation"
        remedy = f"Use a window of at most {frames // windows}" if frames >= windows else "Check the axes"
        raise ValueError(
            f"{what} has {frames} frames, and window={window} needs {windows * window}: {uses}. "
            f"{remedy}, or give longer trajectories."
        )
