"""Training and validation data: split by trajectory, or by time when trajectories are few."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxpde.data.lazy import LazyArray, Values, select
from jaxpde.data.ragged import padded
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.pools import VALUES_PER_POOL, Pool, random_box
from jaxpde.piano.data.stretches import RESAMPLE, Stretches

Cut = tuple[Values, Stretches]

VALIDATION_SHARE = 1 / 6
FEWEST_TO_SPLIT_BY_TRAJECTORY = 6
_WINDOWS_OF_STEADY_PHYSICS = 10
_MOST_VALIDATION_CALLS = 10
_MOST_VALIDATION_CASES = 200
_FEWEST_VALIDATION_CASES = 24
# The most frames in a rollout that chooses among steppers, and the most values in all such rollouts.
LONGEST_ROLLOUT, VALUES_IN_ROLLOUTS = 1000, 2**22


class Cases(NamedTuple):
    """A history and the frames after it, for each validation forecast. NaN follows the shorter ones."""

    values: np.ndarray
    runs: np.ndarray
    lengths: np.ndarray

    @property
    def have_gaps(self) -> bool:
        return any(np.isnan(case[:end]).any() for case, end in zip(self.values, self.lengths, strict=True))


@dataclass(frozen=True)
class Split:
    """No frame that a validation forecast is scored on is in `training`.

    `span` is the number of frames over which the hidden physics is taken to stay the same. `runs` are the
    trajectories that train, and `ends` the frames that each gives to training. `longest` are a few
    more cases, each to the end of what is held out.
    """

    pool: Pool
    runs: np.ndarray
    ends: np.ndarray
    cases: Cases
    longest: Cases
    span: int
    many_trajectories: bool

    @property
    def training(self) -> Values:
        return self.pool.values


def split(given: Values | Cut, window: int, held: Values | Cut | None, tile: Shape | None = None) -> Split:
    """Tiles are cut after the split, so that none can carry a validation frame into training."""
    data, validation = _as_cut(given), None if held is None else _as_cut(held)
    values, stretches = data
    n, ends = len(values), np.zeros(len(values), int)
    np.maximum.at(ends, stretches.runs, stretches.firsts + stretches.lengths)
    runs = np.unique(stretches.at_least(2 * window).runs)
    many = len(runs) >= FEWEST_TO_SPLIT_BY_TRAJECTORY
    if validation is not None:
        _check_length("The validation data", validation, window, windows=2)
    by_time = validation is None and not many and (len(runs) <= 1 or ends.max() >= 3 * window)
    _check_length(
        "The data",
        data,
        window,
        windows=3 if by_time and len(stretches) == n < FEWEST_TO_SPLIT_BY_TRAJECTORY else 2,
    )

    if by_time:
        whole, ends = ends, ends - np.maximum((ends * VALIDATION_SHARE).astype(int), window)
        validation = values, stretches.between(ends - window, whole).at_least(window + 1)
        values, stretches = select(values, frames=slice(ends.max())), stretches.between(0 * ends, ends)
        if not len(validation[1]) or stretches.lengths.max() < 2 * window:
            raise ValueError(
                f"The data skips so many frames that window={window} leaves nothing to train or to validate "
                f"on. Use a shorter window, or {RESAMPLE}."
            )
    held_runs = np.arange(n if validation is None else len(validation[0]))
    if validation is None:
        validates = held_out(len(runs))
        runs, held_runs = runs[~validates], runs[validates]
        validation = select(values, held_runs), stretches.of_runs(held_runs)
    runs = np.intersect1d(runs, stretches.at_least(2 * window).runs)
    values = values if len(runs) == n else select(values, runs)
    pool = Pool.of(
        values, stretches.of_runs(runs).at_least(2 * window), window, tile, isinstance(values, LazyArray)
    )
    span = pool.frames if many else min(pool.frames, _WINDOWS_OF_STEADY_PHYSICS * window)
    cases = _validation_cases(validation, window, pool, whole=many)
    both = (
        own._replace(runs=held_runs[own.runs])
        for own in (cases, _longest_cases(validation, window, pool.grid))
    )
    return Split(pool, runs, ends[runs], next(both), next(both), span, many)


def held_out(count: int) -> np.ndarray:
    """Which rows validate. Files are often sorted by their physics, so the last would be no fair sample."""
    return np.random.default_rng(0).permutation(count) < min(count * VALIDATION_SHARE, _MOST_VALIDATION_CASES)


def _as_cut(given: Values | Cut) -> Cut:
    return (
        given if isinstance(given, tuple) else (given, Stretches.whole(np.full(len(given), given.shape[1])))
    )


def _validation_cases(data: Cut, window: int, pool: Pool, whole: bool) -> Cases:
    """Many trajectories are each forecast whole. A few are forecast a short way, from many frames."""
    values, stretches = data[0], data[1].at_least(window + 1)
    frames = int(stretches.lengths.max())
    ahead = frames - window if whole else max((frames - window) // (4 * window), 1) * window
    length, most = min(window + min(ahead, _MOST_VALIDATION_CALLS * window), frames), None
    if pool.rotate or isinstance(values, LazyArray):
        length = min(length, pool.frames)
        most = VALUES_PER_POOL // 4 // (length * math.prod(pool.grid) * values.shape[-1])
        most = min(max(most, 2), _MOST_VALIDATION_CASES)
    return cases_of((values, stretches), length, pool.grid, _FEWEST_VALIDATION_CASES, most)


def _longest_cases(data: Cut, window: int, grid: Shape) -> Cases:
    """From the start of each stretch and, if those are few, from later frames too."""
    values, own = data[0], data[1].at_least(window + 1)
    frames = VALUES_IN_ROLLOUTS // (math.prod(grid) * values.shape[-1])
    length = min(int(own.lengths.max()), window + LONGEST_ROLLOUT, max(frames // 4, 2 * window))
    count = int(np.clip(frames // length, 2, _FEWEST_VALIDATION_CASES))
    starts = np.linspace(0, 0.75 * (own.lengths - window), max(count // len(own), 1)).astype(int)
    rows, starts = np.unique(
        [np.broadcast_to(np.arange(len(own)), starts.shape).ravel(), starts.ravel()], axis=1
    )
    later = Stretches(own.runs[rows], own.firsts[rows] + starts, own.lengths[rows] - starts)
    is_few = len(later) <= count and grid == values.shape[2:-1]
    return cases_of((values, later), length, grid, 1, None if is_few else count)


def cases_of(data: Cut, length: int, grid: Shape, wanted: int, most: int | None, apart: int = 1) -> Cases:
    """Of at most `length` frames: one of each stretch, or up to `wanted` in all, some frames `apart`."""
    (values, stretches), space = data, data[0].shape[2:-1]
    spare = np.maximum(stretches.lengths - length, 0)
    starts = np.linspace(0, spare, max(wanted // len(stretches), 1)).astype(int) // apart * apart
    generator = np.random.default_rng(0)
    tiles = math.prod(space) // math.prod(grid)
    places = np.array(sorted({(start, row) for each in starts for row, start in enumerate(each)}) * tiles)
    if most is not None:
        places = generator.permutation(places)[:most]
    offsets, rows = places.T
    runs, lengths = stretches.runs[rows], np.minimum(stretches.lengths[rows], length)
    cases = [
        values[(run, slice(first, first + count), *random_box(generator, space, grid))]
        for run, first, count in zip(runs, stretches.firsts[rows] + offsets, lengths, strict=True)
    ]
    return Cases(padded(cases), runs, lengths)


def _check_length(what: str, data: Cut, window: int, windows: int) -> None:
    frames, skips = data[1].lengths.max(), len(data[1]) > len(data[0])
    if frames < windows * window:
        uses = "a history and a target" if windows == 2 else "a history, a target and a target for validation"
        remedy = f"Use a window of at most {frames // windows}" if frames >= windows else "Check the axes"
        second = data[1].firsts.astype(bool).argmax()
        run, end = data[1].runs[second], data[1].firsts[second] - 1
        found = (
            f"skips frames, first after frame {end} of trajectory {run}. In a row it has" if skips else "has"
        )
        raise ValueError(
            f"{what} {found} {frames} frames, and window={window} needs {windows * window}: {uses}. "
            f"{remedy}, or {RESAMPLE if skips else 'give longer trajectories'}."
        )
