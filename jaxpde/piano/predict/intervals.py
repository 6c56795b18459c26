"""Intervals: a regression tells where a forecast is hard, and held-out errors tell how wide that makes it.

All is in standard units, and for the channels that are forecast.
"""

import itertools
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

from jaxpde.piano.data.scaling import held, latest, mean_where_known, separated

# From histories, the rows of the cases that they belong to, and the inputs' future, to all channels.
Forecast = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_LEVELS = 1 - np.linspace(1, 0, 101) ** 2
_VALUES_PER_CHANNEL, _FLOOR, _USUAL = 2**19, 1e-7, 0.9
_POWERS, _CAPS = (0.3, 0.5, 0.75, 1.0), (0.5, 0.7, 0.9, 1.0)
# Errors are taken to grow at least as a random walk does, and at most as a steady acceleration.
_LEAST_GROWTH, _MOST_GROWTH = 0.5, 2.0
# With fewer trajectories than this, the cases are overlapping parts of series.
_FEWEST_RUNS = 6


class Calibration(NamedTuple):
    """The logarithm of a width is linear in `signs_of_difficulty`, up to a cap, and `quantiles` scale it.

    `places` is what each point adds, `slopes` are for the first lead and their change up to the last, and
    `cases` is the number of independent forecasts behind each lead. Later widths go as the lead to the
    power `growth`.
    """

    centres: Float[np.ndarray, "leads c signs"]
    slopes: Float[np.ndarray, "c 2 signs"]
    places: Float[np.ndarray, "*grid c"]
    caps: Float[np.ndarray, "leads c"]
    quantiles: Float[np.ndarray, "leads c levels"]
    cases: Float[np.ndarray, " leads"]
    growth: np.ndarray = np.full((), _LEAST_GROWTH)

    @property
    def leads(self) -> int:
        return len(self.quantiles)

    def half_widths(self, signs: Float[np.ndarray, "frames *space c signs"], coverage: float) -> np.ndarray:
        frames, ones = len(signs), [1] * (signs.ndim - 3)
        leads = np.minimum(np.arange(frames), self.leads - 1)
        slopes = np.einsum("lk,cks->lcs", _by_lead(self.leads)[leads], self.slopes)
        centred = signs - self.centres[leads].reshape(frames, *ones, *slopes.shape[1:])
        difficulty = np.einsum("l...cs,lcs->l...c", centred, slopes) + self.places
        # Few cases cover a fresh one less often than they cover themselves.
        levels = np.minimum(coverage * (1 + 0.5 / self.cases[leads]), (1 + coverage) / 2)
        scales = [
            [np.interp(at, _LEVELS, own) for own in rows]
            for at, rows in zip(levels, self.quantiles[leads], strict=True)
        ]
        grown = np.array(scales) * ((np.arange(frames) + 1) / (leads + 1))[:, None] ** self.growth
        capped = np.minimum(difficulty, self.caps[leads].reshape(frames, *ones, -1))
        return np.exp(capped) * grown.reshape(frames, *ones, -1)


def second_opinion(
    forecast: Forecast, histories: np.ndarray, rows: np.ndarray, first: np.ndarray, inputs: tuple[int, ...]
) -> np.ndarray:
    """How a forecast differs from one that starts again half a window into it. An exact model would agree."""
    window, frames = histories.shape[1], first.shape[1]
    shift = min((window + 1) // 2, frames - 1)
    restart = np.concatenate([histories, first[:, :shift]], axis=1)[:, shift:]
    apart = forecast(restart, rows, separated(first[:, shift:], inputs)[1]) - first[:, shift:]
    return separated(apart[:, np.maximum(np.arange(frames) - shift, 0)], inputs)[0]


def signs_of_difficulty(
    history: np.ndarray, forecast: np.ndarray, apart: np.ndarray, points: Any = None
) -> np.ndarray:
    """For one trajectory, as (frames, *space, c, signs): logarithms of sizes, near each point and overall.

    Flat indices of some `points` take the place of space.
    """
    from scipy.ndimage import uniform_filter

    space, last = tuple(range(1, forecast.ndim - 1)), latest(history[None])[0]

    def roughness(frames: np.ndarray) -> np.ndarray:
        return np.abs(frames - uniform_filter(frames, 3, axes=space, mode="nearest"))

    def overall(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(values**2, space, keepdims=True))

    def nearby(values: np.ndarray) -> np.ndarray:
        return np.abs(uniform_filter(np.abs(values), (5, *[3] * len(space), 1), mode="nearest"))

    history, forecast, apart, last = (
        np.nan_to_num(own, posinf=0, neginf=0) for own in (history, forecast, apart, last)
    )
    speed, rough = np.diff(forecast, axis=0, prepend=last), roughness(forecast)
    parts = [(each, values) for values in (apart, speed, rough) for each in (overall, nearby)]
    parts += [(overall, forecast - last), (overall, roughness(history).max(axis=0, keepdims=True))]
    parts += [(overall, history[-1:] - history[:1]), (nearby, roughness(last))]
    sizes = (np.broadcast_to(each(values), forecast.shape) for each, values in parts)
    where = (...,) if points is None else (slice(None), *np.unravel_index(points, forecast.shape[1:-1]))
    return np.stack([np.log(own[where] + _FLOOR, dtype=np.float32) for own in sizes], axis=-1)


def calibrated(
    forecast: Forecast,
    cases: np.ndarray,
    runs: np.ndarray,
    window: int,
    inputs: tuple[int, ...],
    by_place: bool,
    later: np.ndarray | None = None,
) -> Calibration | None:
    """`cases` are histories and what followed, from the trajectories `runs`. None if they give no errors.

    The intervals hold both for the cases that are marked as `later` starts, and for the others.
    """
    generator, (count, length, *grid, _) = np.random.default_rng(0), cases.shape
    points = int(np.clip(_VALUES_PER_CHANNEL // (count * (length - window)), 1, np.prod(grid)))
    signs, errors, where = [], [], []
    for rows in np.array_split(np.arange(count), -(-count // max(2**21 // cases[0].size, 1))):
        histories, futures = np.split(cases[rows], [window], axis=1)
        first = forecast(histories, rows, held(separated(futures, inputs)[1]))
        apart = second_opinion(forecast, histories, rows, first, inputs)
        for history, own, truth, other in zip(
            *(separated(x, inputs)[0] for x in (histories, first, futures)), apart, strict=True
        ):
            chosen = generator.permutation(np.prod(grid))[:points]
            signs.append(signs_of_difficulty(history, own, other, chosen))
            blown = ~np.isfinite(own) & ~np.isnan(latest(history[None])[0])
            errors.append(
                np.abs(np.where(blown, 1e6, own) - truth).reshape(len(own), -1, own.shape[-1])[:, chosen]
            )
            where.append(chosen)
    return _fitted(np.stack(signs), np.stack(errors), np.stack(where), grid, by_place, runs, later)


def of_samples(
    signs: Float[np.ndarray, "n *space c signs"], errors: np.ndarray, by_place: bool
) -> Calibration | None:
    """For a steady map, whose samples count as forecasts of one frame."""
    (count, *grid, _), rows = errors.shape, np.arange(len(errors))
    order = np.random.default_rng(0).random((count, np.prod(grid))).argsort(axis=1)
    where = order[:, : max(_VALUES_PER_CHANNEL // count, 1)]
    signs, errors = (
        own.reshape(count, -1, *own.shape[len(grid) + 1 :])[rows[:, None], where] for own in (signs, errors)
    )
    return _fitted(signs[:, None], errors[:, None], where, grid, by_place, rows, np.zeros(count, bool))


def check_coverage(coverage: Any) -> None:
    if isinstance(coverage, bool) or not isinstance(coverage, numbers.Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


def _fitted(
    sampled: Float[np.ndarray, "cases leads points c signs"],
    missed: np.ndarray,
    where: np.ndarray,
    grid: list[int],
    by_place: bool,
    runs: np.ndarray,
    later: np.ndarray | None,
) -> Calibration | None:
    """From the signs and the errors at the flat indices `where`."""
    seen = ~np.isnan(missed).all(axis=(2, 3))
    if not (leads := int(np.argmin(np.append((~np.isnan(missed)).any(axis=(0, 2)).all(axis=1), False)))):
        return None
    if is_series := later is None and len(set(runs)) < _FEWEST_RUNS:
        leads = min(
            leads, max(int(np.quantile(seen.sum(axis=1), 0.75)), 1)
        )  # the last leads have too few cases
    places = where * by_place
    size, shape = (int(np.prod(grid)), grid) if by_place else (1, [1] * len(grid))
    channels = range(missed.shape[-1])
    later = np.zeros(len(runs), bool) if later is None else later
    parts = [
        _of_channel(sampled[:, :leads, :, c], missed[:, :leads, :, c], places, size, later) for c in channels
    ]
    centres, slopes, added, caps, quantiles = (
        np.stack(own, axis) for own, axis in zip(zip(*parts, strict=True), (1, 0, -1, 1, 1), strict=True)
    )
    # Forecasts from one trajectory are alike, unless there are so few that they lie far apart in time.
    independent = np.array([max(len(set(runs[own])), min(own.sum(), 12)) for own in seen.T[:leads]], float)
    if is_series:
        # A series holds only so many forecasts of a lead that do not overlap. Their quantiles are widened as
        # Student's t widens a normal one, and no later lead is taken for easier than an earlier one.
        spans = sum(seen[runs == run].sum(axis=1).max() for run in set(runs))
        independent = np.minimum(independent, spans / np.arange(1, leads + 1))
        quantiles = (
            np.maximum.accumulate(quantiles) * (stdtrit(independent + 2, 0.95) / ndtri(0.95))[:, None, None]
        )
    sizes = np.log(mean_where_known(missed[:, :leads], (0, 2, 3)) + _FLOOR)[leads // 3 :]
    growth = np.polyfit(np.log(np.arange(leads // 3, leads) + 1), sizes, 1)[0] if len(sizes) > 2 else 0
    growth = np.asarray(np.clip(growth, _LEAST_GROWTH, _MOST_GROWTH))
    return Calibration(centres, slopes, added.reshape(*shape, -1), caps, quantiles, independent, growth)


def _by_lead(leads: int) -> np.ndarray:
    return np.stack([np.ones(leads), np.log(np.arange(leads) + 1) / np.log(leads + 1)], axis=1)


def _of_channel(
    signs: Float[np.ndarray, "cases leads points signs"],
    errors: np.ndarray,
    places: np.ndarray,
    size: int,
    later: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Each half of the cases is scored by a regression on the other, so that the quantiles are honest."""
    known, leads = ~np.isnan(errors), errors.shape[1]
    centres = mean_where_known(np.where(known[..., None], signs, np.nan), (0, 2))
    columns = (signs - centres[:, None])[..., None, :] * _by_lead(leads)[:, None, :, None]
    columns = columns.reshape(*errors.shape, -1).astype(np.float32)
    logs = np.log(errors + _FLOOR)
    logs, where = (
        logs - mean_where_known(logs, (0, 2))[:, None],
        np.broadcast_to(places[:, None], errors.shape),
    )

    def fitted(cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used = known & cases[:, None, None]
        rows, wanted = columns[used].astype(float), logs[used]
        # Most signs are the same over a whole forecast, so the penalty goes by the number of those.
        ridge = (len(rows) + 1) * 0.3 / max(cases.sum(), 1) * np.eye(rows.shape[1])
        slopes = np.linalg.solve(rows.T @ rows + ridge, rows.T @ wanted)
        sums, counts = (np.bincount(where[used], own, size) for own in (wanted - rows @ slopes, None))
        return slopes, sums / (counts + 2 * leads)

    halves, difficulty = np.arange(len(errors)) < len(errors) / 2, np.zeros(errors.shape)
    for half in halves, ~halves:
        slopes, added = fitted(~half)
        difficulty[half] = columns[half] @ slopes + added[where[half]]

    def scaled(power: float, cap: float, lead: int) -> tuple[float, float, np.ndarray]:
        """The cap on the logarithm, the mean of the scale, and the quantiles of the errors over it."""
        there, own = known[:, lead], power * difficulty[:, lead]
        scale = np.exp(np.minimum(own, most := np.quantile(own[there], cap)))
        # Later starts count by themselves as long as half of them reach this lead.
        groups = [
            there & group[:, None]
            for group in (~later, later)
            if 2 * there[group].any(axis=1).sum() > group.sum()
        ]
        ratios = [np.quantile((errors[:, lead] / scale)[group], _LEVELS) for group in groups or [there]]
        return most, scale[there & ~later[:, None]].mean(), np.max(ratios, axis=0)

    def width(choice: tuple[float, float]) -> float:
        found = [scaled(*choice, lead) for lead in range(0, leads, max(leads // 12, 1))]
        return float(
            np.mean([np.log(mean * np.interp(_USUAL, _LEVELS, own) + _FLOOR) for _, mean, own in found])
        )

    # Following the difficulty in full can cost more width on the hardest values than it saves on the rest.
    power, cap = min(itertools.product(_POWERS, _CAPS), key=width)
    caps, _, quantiles = zip(*(scaled(power, cap, lead) for lead in range(leads)), strict=True)
    slopes, added = fitted(np.ones(len(errors), bool))
    return centres, power * slopes.reshape(2, -1), power * added, np.array(caps), np.array(quantiles)


def with_later_starts(cases: np.ndarray, lengths: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    """The cases, and again each from a later frame on; the row that each came from; and which are later."""
    rows = np.flatnonzero(lengths >= 3 * window)
    later = np.full((len(rows), *cases.shape[1:]), np.nan, cases.dtype)
    for own, row, share in zip(later, rows, np.random.default_rng(0).random(len(rows)), strict=True):
        start = 1 + int(share * (lengths[row] - 2 * window))
        own[: cases.shape[1] - start] = cases[row, start:]
    order = np.argsort(sources := np.append(np.arange(len(cases)), rows), kind="stable")
    return np.concatenate([cases, later])[order], sources[order], order >= len(cases)
